"""Staging all that is in a directory.

We avoid `git add`, which runs `git status` in each submodule under the submodule's own config.
"""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec import Struct

from keiyaku.git.commits import GITLINK
from keiyaku.git.run import Git

# Running a project's tests leaves these behind, also where no .gitignore says so.
BY_PRODUCTS = ("__pycache__/", "*.egg-info/", "node_modules/", ".DS_Store")
BINARY_PROBE = 8000  # Git takes a file for binary if this much of it holds a NUL.
LARGE_BYTES = 16 << 20


class Staged(Struct, frozen=True):
    nested: tuple[str, ...]  # Repositories that are no submodules. No tree holds their files.
    unresolved: tuple[str, ...]  # Conflicts that are still as a merge left them.
    as_it_was: bool  # The index held all of it already.
    unstored: tuple[str, ...] = ()  # Large files that have an id in the index, and no object.


class _IndexSurvey(Struct, frozen=True):
    submodules: list[str]
    unwatched: list[str]  # Git has been told not to look at these, and would miss an edit.
    conflicts: dict[str, dict[str, str]]  # For each path, the blob of each stage.


def stage_everything(git: Git, withheld: Collection[str], *, store_large: bool = True) -> Staged:
    """Stage every file that is tracked or not ignored, and leave the `withheld` paths out."""
    index = _survey_index(git)
    _update(git, index.unwatched, "--no-assume-unchanged")
    _update(git, index.unwatched, "--no-skip-worktree")
    unresolved = [path for path, stages in index.conflicts.items() if _untouched(git, path, stages)]

    fields = git.fields("diff-files", "-z", "--name-status", "--ignore-submodules=dirty")
    edited = dict(zip(fields[1::2], fields[::2], strict=True))
    gone = {path for path, status in edited.items() if status == "D"} | set(withheld)
    _update(git, gone, "--force-remove")
    excluded = [f"--exclude={pattern}" for pattern in BY_PRODUCTS]
    new = git.fields("ls-files", "-z", "--others", "--exclude-standard", *excluded)
    nested = [path for path in new if path.endswith("/")]
    to_stage = {*edited, *new} - {*gone, *nested}
    unstored: set[str] = set()
    if not store_large:
        unstored = {path for path in to_stage if _is_large(git.directory / path)}
    _update(git, to_stage - unstored, "--add", "--remove", "--replace")
    _update(git, unstored, "--add", "--remove", "--replace", "--info-only")
    return Staged(
        nested=(*nested, *_undeclared(git, index.submodules)),
        unresolved=tuple(unresolved),
        as_it_was=not (edited or new or gone),
        unstored=tuple(sorted(unstored)),
    )


def _is_large(file: Path) -> bool:
    try:
        return file.lstat().st_size >= LARGE_BYTES
    except OSError:
        return False


def _survey_index(git: Git) -> _IndexSurvey:
    index = _IndexSurvey(submodules=[], unwatched=[], conflicts={})
    entries = git.fields("ls-files", "-z", "-v", "--stage")
    # Nearly all are ordinary files. One with a conflict has the tag M.
    for entry in [entry for entry in entries if not entry.startswith("H 100")]:
        details, _, path = entry.partition("\t")
        # The tag is H for an ordinary file, h for assume-unchanged, and S or s for skip-worktree.
        tag, mode, blob, stage = details.split()
        if stage != "0":
            index.conflicts.setdefault(path, {})[stage] = blob
        elif mode == GITLINK:
            index.submodules.append(path)
        elif tag == "h" or (tag != "H" and os.path.lexists(git.directory / path)):
            index.unwatched.append(path)
    return index


def _update(git: Git, paths: Iterable[str], *options: str) -> None:
    listed = "".join(f"{path}\0" for path in sorted(paths))
    if listed:
        git("update-index", "-z", *options, "--stdin", stdin=listed)


def _untouched(git: Git, path: str, stages: dict[str, str]) -> bool:
    """An edited file counts as resolved without `git add`, unless markers remain in it."""
    file: Path = git.directory / path
    if file.is_symlink():
        return True
    if not file.is_file():
        return False
    binary = any("\0" in git("cat-file", "blob", blob)[:BINARY_PROBE] for blob in stages.values())
    if {"2", "3"} <= stages.keys() and not binary:
        return bool(re.search(rb"(?m)^(<{7,}|>{7,}) ", file.read_bytes()))
    return git("hash-object", "--", path) == stages.get("2", stages.get("3"))


def _undeclared(git: Git, links: list[str]) -> list[str]:
    present = [path for path in links if (git.directory / path / ".git").exists()]
    if not present:
        return []
    listed = git.attempt("config", "-z", "--file", ".gitmodules", "--get-regexp", r"\.path$")
    declared = {entry.partition("\n")[2] for entry in listed.stdout.split("\0")}
    return [path for path in present if path not in declared]
