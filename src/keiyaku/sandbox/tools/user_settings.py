"""Package managers' settings, copied into the private home without their credentials."""

import os
import re
import sys
from collections.abc import Callable
from functools import partial

from keiyaku.sandbox.tools import installs, prefixes
from keiyaku.sandbox.tools.cleaning import Cleaner, expand_home, local_paths
from keiyaku.sandbox.tools.outfit import Outfit

_NAMES_PACKAGES = (
    r"(?i).*(index|index.url|find.links|registry|mirror|constraints?)|url|directory|GOPROXY"
)
_NAMES_CERTIFICATES = r"(?i)cert|cafile|cainfo|(https)?CaFilePath"
_IN_CONFIG = ".config"
if sys.platform == "darwin":
    _IN_CONFIG = "Library/Application Support"


def add(outfit: Outfit) -> None:
    env = outfit.room.user_env
    home = outfit.user_home
    config = outfit.place("XDG_CONFIG_HOME", ".config")
    clean = cleaner(outfit)

    copy(outfit, ".pip/pip.conf", f"{home}/.pip/pip.conf", clean.ini)
    copy(outfit, f"{_IN_CONFIG}/pip/pip.conf", f"{home}/{_IN_CONFIG}/pip/pip.conf", clean.ini)
    copy(outfit, ".config/pip/pip.conf", f"{config}/pip/pip.conf", clean.ini)
    copy(outfit, ".config/uv/uv.toml", f"{config}/uv/uv.toml", clean.toml)
    _copy_named(outfit, "PIP_CONFIG_FILE", ".config/pip/named.conf", clean.ini)
    _copy_named(outfit, "UV_CONFIG_FILE", ".config/uv/named.toml", clean.toml)

    copy(outfit, ".npmrc", npmrc_of(outfit), clean.lines)
    copy(outfit, ".yarnrc", f"{home}/.yarnrc", clean.lines)
    copy(outfit, ".yarnrc.yml", f"{home}/.yarnrc.yml", clean.yaml)

    go_env = env.get("GOENV") or f"{config}/go/env"
    copy(outfit, f"{_IN_CONFIG}/go/env", f"{home}/{_IN_CONFIG}/go/env", clean.lines)
    copy(outfit, f"{_IN_CONFIG}/go/env", go_env, clean.lines)

    _add_cargo(outfit)
    copy(outfit, ".tool-versions", f"{home}/.tool-versions", clean.lines)
    copy(outfit, ".config/mise/config.toml", f"{config}/mise/config.toml", _mise_tools)

    for name, value in env.items():
        if name.upper().startswith(("PIP_", "UV_", "NPM_CONFIG_", "YARN_", "GOPROXY")):
            _show_what_is_named(outfit, name, value)


def cleaner(outfit: Outfit) -> Cleaner:
    return Cleaner(partial(_show_what_is_named, outfit))


def npmrc_of(outfit: Outfit) -> str:
    named = outfit.room.user_env.get("npm_config_userconfig")
    return named or outfit.place("NPM_CONFIG_USERCONFIG", ".npmrc")


def copy(outfit: Outfit, name: str, source: str, clean: Callable[[str], str]) -> None:
    text = outfit.read(source)
    if text is not None:
        outfit.home_files[name] = clean(text).encode()


def show_index(outfit: Outfit, value: str) -> None:
    """Show the local directories that a setting names as a source of packages."""
    for path in local_paths(value):
        real = outfit.resolve(path)
        if real is None or outfit.is_among_credentials(real) or prefixes.is_project(real):
            continue
        outfit.show(path)
        if os.path.basename(path) == "simple":  # Its pages link to files beside it.
            outfit.show(f"{os.path.dirname(path)}/packages")


def _show_what_is_named(outfit: Outfit, name: str, value: str) -> str:
    value = expand_home(value, outfit.user_home)
    if re.fullmatch(_NAMES_PACKAGES, name):
        show_index(outfit, value)
    elif re.fullmatch(_NAMES_CERTIFICATES, name):
        installs.show_certificates(outfit, value.strip("\"'"))
    return value


def _copy_named(outfit: Outfit, variable: str, name: str, clean: Callable[[str], str]) -> None:
    source = outfit.room.user_env.get(variable)
    if source is None:
        return
    if source == os.devnull or not os.path.isabs(source) or outfit.is_untrusted(source):
        outfit.env[variable] = source  # The tool reads it for itself, from inside.
        return
    copy(outfit, name, source, clean)
    if name in outfit.home_files:
        outfit.env[variable] = str(outfit.room.home / name)


def _add_cargo(outfit: Outfit) -> None:
    """Cargo keeps its settings and its downloads in one directory, so the downloads are links."""
    users = outfit.place("CARGO_HOME", ".cargo")

    def on_value(name: str, value: str) -> str:
        if name in ("directory", "local-registry"):
            value = os.path.join(os.path.dirname(users), value)
        return _show_what_is_named(outfit, name, value)

    for name in ("config.toml", "config"):  # Cargo prefers the older name.
        copy(outfit, ".cargo/config.toml", f"{users}/{name}", Cleaner(on_value).toml)
    if ".cargo/config.toml" not in outfit.home_files:
        return
    outfit.env["CARGO_HOME"] = str(outfit.room.home / ".cargo")
    for name in ("registry", "git"):
        outfit.link_to_cache(f".cargo/{name}", f"cargo/{name}")
    for lock in (".package-cache", ".package-cache-mutate"):
        outfit.home_links[f".cargo/{lock}"] = outfit.room.cache / "cargo" / lock


def _mise_tools(text: str) -> str:
    """Only the versions are kept. The rest of the file sets variables, which may be secrets."""
    section = re.search(r"(?ms)^\[tools\].*?(?=^\[|\Z)", text)
    if not section:
        return ""
    return Cleaner(lambda _, value: value).toml(section[0])
