"""Libraries that come only with an extra."""

from importlib.util import find_spec

from keiyaku.errors import Refused


def require(extra: str, *modules: str, code: str = "extra-missing") -> None:
    """Refuse unless these modules are installed. They are not imported, since some are slow."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        message = f"this needs {' and '.join(missing)}, which is not installed"
        raise Refused(code, message, how_to_add(extra))


def how_to_add(extra: str) -> str:
    """The command that adds an extra to this very installation."""
    from keiyaku.system import installation  # Only a refusal needs it, and it is slow to load.

    return installation.command_to_add(extra, installation.current())
