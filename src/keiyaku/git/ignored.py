"""The files of a checkout that git ignores, and which of them a build would make again."""

import os
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from keiyaku.git.run import Git
from keiyaku.system.patterns import lazy_pattern

_BUILT_DIRECTORIES = lazy_pattern(
    r"node_modules|bower_components|__pycache__|__pypackages__|htmlcov|_build|zig-out|DerivedData"
    r"|.*\.egg-info|cmake-build-.*|\.[\w.-]*cache"
    r"|\.(venv|tox|nox|eggs|hypothesis|gradle|next|nuxt|svelte-kit|turbo|vite|angular|nyc_output"
    r"|dart_tool|terraform|stack-work|build|direnv|pnpm-store)"
)
_BUILT_FILES = lazy_pattern(
    r".*\.(py[co]|o|obj|a|so|dylib|class|tsbuildinfo|gcda|gcno)"
    r"|\.coverage(\..*)?|coverage\.(xml|out)|\.DS_Store|\.\w*cache"
)
# A directory that holds one of these was made by a tool, whatever its name.
_MARKS_OF_A_TOOL = ("pyvenv.cfg", "CACHEDIR.TAG", "CMakeCache.txt", "conda-meta")
# People also keep source under these names. They count as built only beside a build's own file.
_BUILT_BESIDE = {
    "target": "Cargo.toml pom.xml build.sbt project.clj",
    "build": "package.json pyproject.toml setup.py build.gradle* CMakeLists.txt meson.build",
    "dist": "package.json pyproject.toml setup.py",
    "coverage": "package.json Gemfile",
    "vendor": "composer.json Gemfile",
    "deps": "mix.exs",
    "bin": "*.csproj *.fsproj",
    "obj": "*.csproj *.fsproj",
}
_ENV_FILE = lazy_pattern(r"\.env([.-].*)?|.*\.env|\.envrc(\..*)?|\.flaskenv|\.dev\.vars")


def is_env_file(path: str) -> bool:
    """Whether it is named like a file of variables, which is where people keep their keys."""
    return bool(_ENV_FILE.fullmatch(path.rpartition("/")[2]))


def ignored_entries(git: Git) -> list[str]:
    """Ignored files, and directories that hold nothing else. Git does not look inside those."""
    listed = git.fields("ls-files", "-z", "-o", "-i", "--exclude-standard", "--directory")
    entries: list[str] = []
    for name in sorted(listed):
        inside_the_last = entries and entries[-1].endswith("/") and name.startswith(entries[-1])
        if not inside_the_last:
            entries.append(name)
    return [name.removesuffix("/") for name in entries]


def is_built(root: Path, name: str) -> bool:
    """Whether a known build or package manager made this file or directory."""
    leaf = name.rpartition("/")[2]
    if _BUILT_DIRECTORIES.fullmatch(leaf):
        return True
    path = os.path.join(root, name)
    if not os.path.isdir(path):
        return _is_a_built_file(leaf)
    if any(os.path.lexists(os.path.join(path, mark)) for mark in _MARKS_OF_A_TOOL):
        return True
    beside = _BUILT_BESIDE.get(leaf, "").split()
    return any(any(Path(path).parent.glob(pattern)) for pattern in beside)


def _is_a_built_file(leaf: str) -> bool:
    return bool(_BUILT_DIRECTORIES.fullmatch(leaf) or _BUILT_FILES.fullmatch(leaf))


def unbuilt_files(root: Path, entries: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
    """The files and links at or beneath `entries` that no known build made, shallow ones first."""
    top = str(root)
    pending = deque(entries)
    while pending:
        name = pending.popleft()
        path = f"{top}/{name}"
        try:
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode):  # There are many of these, so each gets one look.
                if not _is_a_built_file(name.rpartition("/")[2]):
                    yield name, status
            elif is_built(root, name):
                continue
            elif stat.S_ISLNK(status.st_mode):
                yield name, status
            elif stat.S_ISDIR(status.st_mode):
                pending.extend(f"{name}/{child}" for child in sorted(os.listdir(path)))
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            continue  # It has just been removed, or it is another user's, such as a container's.
