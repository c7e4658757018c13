"""The files of a checkout that its test runners loaded, and their configuration files."""

import os
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from keiyaku.evidence.runners.names import path_within
from keiyaku.evidence.runners.protocol import WrittenFile
from keiyaku.evidence.tests.reports import MOST_LOADED, Test
from keiyaku.system.patterns import lazy_pattern

_NOT_THE_PROJECTS = {".git", ".pytest_cache", "__pycache__", "node_modules", "site-packages"}
_BYTECODE = lazy_pattern(r"__pycache__/([^/.]+)\.[^/]*\.pyc$")


def loaded_files(
    tree: str, lists: Iterable[WrittenFile], tests: Sequence[Test], configuration: Sequence[str]
) -> tuple[str, ...]:
    """Paths from the checkout's root. Of too many, those nearest to a test are kept."""
    test_files = {test.file for test in tests if test.file}
    test_directories = {posixpath.dirname(file) for file in test_files}
    settings = set(_configuration_files(tree, test_directories, configuration))
    beside_tests = tuple(f"{directory}/" for directory in test_directories)

    def importance(path: str) -> tuple[bool, bool, str]:
        return path not in settings, not path.startswith(beside_tests), path

    kept: list[str] = []
    for path in sorted(settings | set(_listed(tree, lists)), key=importance):
        if len(kept) == MOST_LOADED:
            break
        # Runners also try files that are not there, and open directories.
        whole = os.path.join(tree, path)
        if os.path.lexists(whole) and not os.path.isdir(whole):
            kept.append(path)
    return tuple(sorted(kept))


def _listed(tree: str, lists: Iterable[WrittenFile]) -> Iterator[str]:
    for written in lists:
        for entry in written.data.decode(errors="replace").split("\0"):
            # Python does not open a module's source when it has the bytecode.
            path = path_within(tree, _BYTECODE.sub(r"\1.py", entry))
            if path and _NOT_THE_PROJECTS.isdisjoint(path.split("/")):
                yield path


def _configuration_files(tree: str, starts: Iterable[str], globs: Sequence[str]) -> Iterator[str]:
    if not globs:
        return
    directories = {""}
    for directory in starts:
        while directory not in directories:
            directories.add(directory)
            directory = posixpath.dirname(directory)
    for directory in directories:
        whole = os.path.normpath(os.path.join(tree, directory))
        try:
            if os.path.realpath(whole) != whole:
                continue  # The check may have left a link to anywhere.
            names = os.listdir(whole)
        except (OSError, ValueError):
            continue
        for name in names:
            if name.isprintable() and any(fnmatchcase(name, glob) for glob in globs):
                yield posixpath.join(directory, name)
