"""Where each tool keeps what it downloads, within a sandbox's cache.

What a venv or node_modules links to belongs here too, since a setup command's private home is
thrown away.
"""

from pathlib import Path

_PLACES = {
    "XDG_CACHE_HOME": "xdg",  # For pre-commit, Poetry's venvs and many others.
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "UV_PYTHON_INSTALL_DIR": "uv-python",
    "WORKON_HOME": "virtualenvs",
    "npm_config_cache": "npm",
    "COREPACK_HOME": "corepack",
    "PNPM_HOME": "pnpm",
    "YARN_CACHE_FOLDER": "yarn",
    "YARN_GLOBAL_FOLDER": "yarn-global",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "CARGO_HOME": "cargo",
    "CARGO_INSTALL_ROOT": "cargo",
    "GOCACHE": "go-build",
    "GOPATH": "go",
    "GOMODCACHE": "go/pkg/mod",
    "GRADLE_USER_HOME": "gradle",
}


def cache_variables(cache: Path) -> dict[str, str]:
    """These point package managers at a cache. An unconfined hidden check gets them too."""
    found = {name: str(cache / place) for name, place in _PLACES.items()}
    # Through a hard link in its venv, a worker could change a file of the shared cache.
    found["UV_LINK_MODE"] = "copy"
    return found
