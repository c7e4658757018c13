"""Libraries that come only with an extra."""

from importlib.util import find_spec

from keiyaku.errors import Refused


def require(extra: str, *modules: str, code: str = "extra-missing") -> None:
    """Refuse unless these modules are installed. They are not imported, since some are slow."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        message = f"this needs {' and '.join(missing)}, which is not installed"
        raise Refused(code, message, f"pip install 'keiyaku[{extra}]'")
