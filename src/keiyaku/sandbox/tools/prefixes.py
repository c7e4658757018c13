"""Telling an install from any other directory that has a `bin`, and showing it safely."""

import re

from keiyaku.sandbox import credentials
from keiyaku.sandbox.tools.outfit import Outfit, names_in

_OF_A_PROJECT = frozenset(
    """
    .git .hg .svn .jj .keiyaku .env .envrc pyproject.toml setup.py package.json Cargo.toml go.mod
    Gemfile pom.xml build.gradle build.gradle.kts CMakeLists.txt Makefile
    """.split()
)
# What only an installer leaves, by the directory of the prefix in which it is found.
_OF_AN_INSTALL = {
    "lib": r"(python|pypy)\d.*|node_modules|rustlib|jvm\.cfg|gcc|pkgconfig|.*\.(jar|so|dylib)",
    "pkg": r"tool",
    "share": r"cmake-.*|man",
}
# The files in an install where a package manager may keep a login.
_SETTINGS = """
    etc/npmrc .npmrc lib/node_modules/npm/npmrc .condarc condarc .mambarc pip.conf
    conf/settings.xml gradle.properties conda-meta/state pkgs/urls.txt pkgs/urls .git/config
""".split()
_SETTINGS_DIRECTORIES = ("condarc.d", "etc/conda/activate.d", "init.d")


def is_project(directory: str) -> bool:
    return not _OF_A_PROJECT.isdisjoint(names_in(directory))


def is_named_for_a_version(directory: str) -> bool:
    return bool(re.search(r"(^|[-_v])\d+\.\d+", directory.rpartition("/")[2]))


def is_install(prefix: str) -> bool:
    names = names_in(prefix)
    if "Cellar" in names or "conda-meta" in names:
        return True
    if not _OF_A_PROJECT.isdisjoint(names):
        return False
    for part, pattern in _OF_AN_INSTALL.items():
        if part in names and re.search(
            f"(?m)^({pattern})$", "\n".join(names_in(f"{prefix}/{part}"))
        ):
            return True
    return is_named_for_a_version(prefix)


def show_whole(outfit: Outfit, prefix: str) -> str | None:
    """Show an install, less the logins in it. Returns its real path if it is shown."""
    real = outfit.show(prefix)
    if real is None:
        return None
    hide_logins(outfit, real)
    for name in names_in(f"{real}/envs"):
        hide_logins(outfit, f"{real}/envs/{name}")
    if outfit.resolve(f"{real}/Cellar"):
        outfit.hide(f"{real}/var")  # Homebrew's databases keep their data here.
    return real


def hide_logins(outfit: Outfit, prefix: str) -> None:
    present = set(names_in(prefix))
    names = [name for name in _SETTINGS if name.partition("/")[0] in present]
    for directory in _SETTINGS_DIRECTORIES:
        if directory.partition("/")[0] in present:
            names += [f"{directory}/{name}" for name in names_in(f"{prefix}/{directory}")]
    for name in names:
        hide_if_login(outfit, f"{prefix}/{name}")


def hide_if_login(outfit: Outfit, path: str) -> None:
    text = outfit.read(path)
    if text and credentials.holds_a_login(text):
        outfit.hide(path)
