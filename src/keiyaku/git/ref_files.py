"""Refs, read from their files as gitrepository-layout(5) gives them.

Git must not run in a directory that a worker wrote, and a sandbox's start has no time for it.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from keiyaku.git.run import Git
from keiyaku.git.untrusted import Untrusted
from keiyaku.system.patterns import lazy_pattern

SHARED = ("refs/heads", "refs/tags", "refs/remotes")  # What our checkouts get a copy of.
SYMBOLIC = "ref: "
_OBJECT_ID = lazy_pattern("[0-9a-f]{40}|[0-9a-f]{64}")


class Position(Struct, frozen=True):
    """Where a worktree stands. A field is empty if what it names is missing or makes no sense."""

    head: str = ""  # The text of HEAD: a symbolic ref, or an id.
    commit: str = ""  # What HEAD leads to.
    tip: str = ""  # Of the worktree's own branch.
    merging: str = ""  # MERGE_HEAD.

    @property
    def commits(self) -> set[str]:
        return {self.commit, self.tip, self.merging} - {""}


def is_reftable(git_dir: Path) -> bool:
    return (git_dir / "reftable").is_dir()


def packed(directory: Untrusted) -> dict[str, str]:
    found = {}
    for line in os.fsdecode(directory.read("packed-refs")).split("\n"):
        id, _, name = line.partition(" ")
        if _OBJECT_ID.fullmatch(id):
            found[name] = id
    return found


def as_packed(refs: Mapping[str, str]) -> bytes:
    lines = [f"{id} {name}\n" for name, id in refs.items() if not id.startswith(SYMBOLIC)]
    return os.fsencode("".join(lines))


def shared_refs(git_dir: Path) -> dict[str, str]:
    """The branches and tags of the user's repository, each with an id or a symbolic ref."""
    found = {}
    if is_reftable(git_dir):
        listing = Git(git_dir)("for-each-ref", "--format=%(refname) %(objectname)", *SHARED)
        for line in listing.splitlines():
            name, _, id = line.partition(" ")
            found[name] = id
        return found
    # Loose refs come first, because `git pack-refs` removes them only after it has packed them.
    loose = Untrusted((git_dir / "refs").resolve())
    for top in SHARED:
        for name in loose.files(top.removeprefix("refs/")):
            value = loose.line(name)
            if not name.endswith(".lock") and (_id(value) or value.startswith(SYMBOLIC)):
                found[f"refs/{name}"] = value
    prefixes = tuple(f"{top}/" for top in SHARED)
    for name, id in packed(Untrusted(git_dir)).items():
        if name.startswith(prefixes):
            found.setdefault(name, id)
    return found


def head_of(git_dir: Path, admin: Path) -> str:
    """The text of a linked worktree's HEAD."""
    if not is_reftable(git_dir) or not admin.is_dir():
        return Untrusted(admin).line("HEAD")
    git = Git(git_dir)
    name = f"worktrees/{admin.name}/HEAD"
    branch = git.attempt("symbolic-ref", "--quiet", name).stdout.strip()
    if branch:
        return SYMBOLIC + branch
    return git.attempt("rev-parse", "--quiet", "--verify", name).stdout.strip()


def real_position(git_dir: Path, admin: Path, branch: str, refs: Mapping[str, str]) -> Position:
    head = head_of(git_dir, admin)
    commit = refs.get(head.removeprefix(SYMBOLIC), head)
    merging = Untrusted(admin).line("MERGE_HEAD")
    return Position(head, _id(commit), _id(refs.get(branch, "")), _id(merging))


def private_position(directory: Untrusted, branch: str) -> Position:
    head = directory.line("HEAD")
    tip = _value(directory, branch)
    commit = head
    if head == SYMBOLIC + branch:
        commit = tip
    elif head.startswith(f"{SYMBOLIC}refs/"):
        commit = _value(directory, head.removeprefix(SYMBOLIC))
    return Position(head, _id(commit), _id(tip), _id(directory.line("MERGE_HEAD")))


def _value(directory: Untrusted, name: str) -> str:
    if "\0" in name:
        return ""
    return directory.line(name) or packed(directory).get(name, "")


def _id(text: str) -> str:
    if _OBJECT_ID.fullmatch(text):
        return text
    return ""
