"""What the user's toolchains need in order to work inside a sandbox."""

import os
from pathlib import Path

from keiyaku.sandbox.model import Needs, Room, Rule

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


def needs(room: Room) -> Needs:
    on_path = [Path(entry) for entry in room.user_env.get("PATH", "").split(os.pathsep)]
    on_path = [path for path in on_path if path.is_absolute()]
    named = [Path(word) for word in room.grant.programs if word.startswith("/")]
    rules = [Rule("read", path) for path in (*on_path, *named)]
    rules += [Rule("read", path.parent) for path in on_path if path.parent.name != ".local"]
    rules = [rule for rule in rules if rule.path != Path("/")]
    return Needs(rules=rules, env=cache_variables(room.cache))


def cache_variables(cache: Path) -> dict[str, str]:
    """These point package managers at a cache. An unconfined hidden check gets them too."""
    own = {name: str(cache / at) for name, at in _VARIABLES.items()}
    return {**own, "UV_LINK_MODE": "copy"}  # uv cannot link from its cache across mounts.
