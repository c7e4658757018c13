"""Package caches of the World's own, so that builds work and the user's caches stay clean."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_VARIABLES = {
    "XDG_CACHE_HOME": "xdg",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "npm_config_cache": "npm",
    "YARN_CACHE_FOLDER": "yarn",
    "YARN_GLOBAL_FOLDER": "yarn-global",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "CARGO_HOME": "cargo",
    "GOCACHE": "go-build",
    "GOPATH": "go",
    "GOMODCACHE": "go/pkg/mod",
    "GRADLE_USER_HOME": "gradle",
}
# Downloaded once by the user, and only read by a test run.
_BORROWED = {"PLAYWRIGHT_BROWSERS_PATH": ".cache/ms-playwright"}


def variables(cache: Path, env: Mapping[str, str]) -> dict[str, str]:
    home = Path(env.get("HOME", "/"))
    (cache / "cargo").mkdir(parents=True, exist_ok=True)
    # Cargo keeps its settings, such as a mirror, beside its cache.
    settings = Path(env.get("CARGO_HOME", home / ".cargo"), "config.toml")
    if settings.exists() and not (cache / "cargo").is_symlink():
        with suppress(FileExistsError):
            (cache / "cargo/config.toml").symlink_to(settings)
    borrowed = {name: str(home / at) for name, at in _BORROWED.items() if (home / at).exists()}
    own = {name: str(cache / at) for name, at in _VARIABLES.items()}
    # uv links from its cache, which cannot be done across mounts.
    return {**borrowed, **env, **own, "UV_LINK_MODE": "copy"}
