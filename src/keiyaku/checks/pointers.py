"""Whether an environment would load code from a checkout. It is asked at each worker's start."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

_INSTALLED = {"site-packages", "dist-packages", "node_modules"}
_PYTHON_POINTERS = ("*.pth", "*.egg-link", "__editable__*.py", "_editable_impl_*.py")


def lead_into(checkout: Path, tree: Path, env: Mapping[str, str]) -> bool:
    """`tree` is the checkout in which the programs are to run."""
    prefixes = {path.parent for path in paths_in(env, "PATH")}
    prefixes.update(paths_in(env, "VIRTUAL_ENV", "CONDA_PREFIX"))
    prefixes.update((checkout / ".venv", checkout / "venv"))
    modules = {checkout / "node_modules", tree / "node_modules", *paths_in(env, "NODE_PATH")}
    modules.update(prefix / "lib/node_modules" for prefix in prefixes)

    places = paths_in(env, "PYTHONPATH", "NODE_PATH")
    for directory in modules:
        places += _linked_packages(directory)
    for place in places:
        if place.is_relative_to(checkout) and _INSTALLED.isdisjoint(place.parts):
            return True
    return any(_has_editable_install(prefix, checkout) for prefix in prefixes)


def paths_in(env: Mapping[str, str], *names: str) -> list[Path]:
    found = []
    for name in names:
        for entry in env.get(name, "").split(os.pathsep):
            if entry.startswith("/"):
                found.append(Path(os.path.realpath(entry)))
    return found


def _linked_packages(directory: Path, in_scope: bool = False) -> Iterator[Path]:
    with suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            if entry.is_symlink():
                yield Path(os.path.realpath(entry))
            elif entry.name.startswith("@") and not in_scope:
                yield from _linked_packages(Path(entry), in_scope=True)


def _has_editable_install(prefix: Path, checkout: Path) -> bool:
    for packages in prefix.glob("lib/python*/*-packages"):
        with suppress(OSError):
            for name in os.listdir(packages):
                if not any(fnmatchcase(name, pattern) for pattern in _PYTHON_POINTERS):
                    continue
                file = packages / name
                if file.is_file() and bytes(checkout) in file.read_bytes():
                    return True
    return False
