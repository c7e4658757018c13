"""Libraries that come only with an extra."""

from importlib.util import find_spec

from keiyaku.errors import Refused


def require(extra: str, *modules: str, code: str = "extra-missing") -> None:
    """Without importing them: some take over a second."""
    if missing := [module for module in modules if find_spec(module) is None]:
        message = f"this needs {' and '.join(missing)}, which is not installed"
        raise Refused(code, message, f"pip install 'keiyaku[{extra}]'")
