"""Which of the user's variables a process gets."""

from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from keiyaku.system.secrets import may_give_access, names_a_model_key

_PLACES_IN_HOME = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME")


def passed_on(env: Mapping[str, str], allowed: Iterable[str]) -> dict[str, str]:
    """What a confined process gets. `allowed` holds globs for the secrets that it may have."""
    return _without(may_give_access, env, allowed)


def without_model_keys(env: Mapping[str, str], allowed: Iterable[str]) -> dict[str, str]:
    """What an unconfined agent gets, so that no other account pays for it by accident."""
    return _without(names_a_model_key, env, allowed)


def with_private_home(env: Mapping[str, str], home: Path) -> dict[str, str]:
    kept = {name: value for name, value in env.items() if name not in _PLACES_IN_HOME}
    return kept | {"HOME": str(home)}


def _without(
    is_secret: Callable[[str], bool], env: Mapping[str, str], kept: Iterable[str]
) -> dict[str, str]:
    """The variables that are not secrets, or that match one of the `kept` globs."""
    globs = list(kept)
    return {
        name: value
        for name, value in env.items()
        if not is_secret(name) or any(fnmatchcase(name, glob) for glob in globs)
    }
