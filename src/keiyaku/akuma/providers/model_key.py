"""An API key that stays outside the sandbox. The proxy adds it to each call to the model."""

from collections.abc import Mapping

from msgspec import Struct

STAND_IN_VARIABLE = "KEIYAKU_MODEL_KEY"


class ModelKey(Struct, frozen=True):
    url: str
    value: str
    variables: tuple[str, ...]  # Those that hold it, and so are withheld.


def find(url: str | None, value: str | None, env: Mapping[str, str]) -> ModelKey | None:
    """None unless both the key and the address that it is for are known."""
    if not value or not url or not is_url(url):
        return None
    holders = [name for name, held in env.items() if held == value and _may_hold_a_key(name)]
    return ModelKey(url, value, tuple(holders))


def withheld(key: ModelKey | None) -> tuple[str, ...]:
    if key is None:
        return ()
    return key.variables


def is_url(text: object) -> bool:
    """An address with a placeholder left in it is not one."""
    return isinstance(text, str) and text.startswith(("http://", "https://")) and "{" not in text


def _may_hold_a_key(name: str) -> bool:
    """A local model's key is often a plain word, which may also be the user's name."""
    return name not in ("USER", "LOGNAME", "HOSTNAME")
