"""Which of the user's variables a process gets."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from keiyaku.system.secrets import may_give_access, names_a_model_key, without_logins

# These name places of the user's that a process could not read or write. Without them, a tool
# turns to the private home or to the sandbox's cache.
_USERS_PLACES = frozenset(
    """
    XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_CACHE_HOME XDG_BIN_HOME PYTHONUSERBASE
    PYTHONPYCACHEPREFIX PIP_CONFIG_FILE UV_CONFIG_FILE UV_TOOL_DIR UV_TOOL_BIN_DIR
    UV_PYTHON_BIN_DIR PIPX_HOME PIPX_BIN_DIR PRE_COMMIT_HOME POETRY_CACHE_DIR
    POETRY_VIRTUALENVS_PATH NPM_CONFIG_USERCONFIG NPM_CONFIG_CACHE NPM_CONFIG_STORE_DIR
    CARGO_TARGET_DIR CARGO_BUILD_TARGET_DIR GOBIN GOENV GOTMPDIR CCACHE_DIR SCCACHE_DIR
    MAVEN_USER_HOME
    """.split()
)
_NAMES_AN_INDEX = (
    r"(?i)(PIP|UV|PDM|NPM|PNPM|YARN|COREPACK|CARGO)_.*(INDEX|REGISTRY|LINKS).*|GOPROXY"
)


def passed_on(env: Mapping[str, str], allowed: Iterable[str]) -> dict[str, str]:
    """What a confined process gets. `allowed` holds globs for the secrets that it may have."""
    globs = list(allowed)
    kept = {}
    for name, value in env.items():
        if not may_give_access(name, value) or _matches(name, globs):
            kept[name] = value
        elif re.fullmatch(_NAMES_AN_INDEX, name):
            # With no index at all, a tool would ask the public one for a private package's name.
            address = without_logins(value)
            if not may_give_access(name, address):
                kept[name] = address
    return kept


def without_model_keys(env: Mapping[str, str], allowed: Iterable[str]) -> dict[str, str]:
    """What an unconfined agent gets, so that no other account pays for it by accident."""
    globs = list(allowed)
    return {
        name: value
        for name, value in env.items()
        if not names_a_model_key(name) or _matches(name, globs)
    }


def with_private_home(env: Mapping[str, str], home: Path) -> dict[str, str]:
    kept = {name: value for name, value in env.items() if name.upper() not in _USERS_PLACES}
    return kept | {"HOME": str(home)}


def _matches(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)
