"""What differs in a worktree though no worker changed it. It is kept out of the work.

Setup may rewrite a lock file or leave a stamp. Such a file counts as unchanged for as long as it is
just what setup made, whether or not the worker has committed it. Git itself makes a difference
where a file was committed before a rule on line endings, or a filter, applied to it. The copy
of the terms is no work either, even if the worker has committed it.
"""

import hashlib
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from msgspec import Struct, msgpack

from keiyaku.contract.record.store import Repository
from keiyaku.contract.worktree import terms_file
from keiyaku.git.commits import GITLINK, Change, changes
from keiyaku.git.trees import Entries, Entry, Tree
from keiyaku.git.untrusted import Untrusted
from keiyaku.git.worktree import Worktree
from keiyaku.system.files import write_atomically
from keiyaku.system.text import MIB

_FILE_MODES = ("100644", "100755")
_SHA1_LENGTH = 40


class _Made(Struct, frozen=True):
    """What one run of setup did to one path. None stands for no file."""

    path: bytes
    entry: Entry | None
    over_work: bool  # The worker had changed the file before, and `work` is what it had made.
    work: Entry | None


class _Record(Struct, frozen=True):
    files: list[_Made] = []  # Oldest first.
    repositories: list[bytes] = []  # Those that setup cloned into the worktree.


@contextmanager
def noting_setup(
    repo: Repository, slug: str, worktree: Worktree, base: str, withheld: Collection[str]
) -> Iterator[None]:
    """Remember what happens meanwhile to the files that git sees, even if setup fails."""
    head = worktree.heads(base)[0]
    before = worktree.capture(head, withheld)
    try:
        yield
    finally:
        after = worktree.capture(head, withheld)
        leftovers = Leftovers(repo, slug, worktree, base)
        work = Tree(repo.git, leftovers.taken_out_of(before.tree)).entries
        targets = Tree(repo.git, base).entries
        record = _read(repo, slug)
        for change in changes(repo.git, before.tree, after.tree):
            own = work.get(change.path)
            over_work = own != targets.get(change.path)
            record.files.append(_Made(os.fsencode(change.path), _new(change), over_work, own))
        for path in set(after.staged.nested) - set(before.staged.nested):
            record.repositories.append(os.fsencode(path.removesuffix("/")))
        if record.files or record.repositories:
            write_atomically(_file(repo, slug), msgpack.encode(record))


def forget(repo: Repository, slug: str) -> None:
    _file(repo, slug).unlink(missing_ok=True)


class Leftovers:
    """Those of one worktree, whose work builds on the commit `base`."""

    def __init__(self, repo: Repository, slug: str, worktree: Worktree, base: str) -> None:
        self._git = repo.git
        self._worktree = worktree
        self._base = base
        self._record = _read(repo, slug)

    def others_among(self, nested: Sequence[str]) -> list[str]:
        """The nested repositories that setup did not make."""
        made = self._record.repositories
        return [path for path in nested if os.fsencode(path.removesuffix("/")) not in made]

    def taken_out_of(self, tree: str) -> str:
        """The id of a tree that has only the worker's changes. `tree` is a tree's id."""
        changed = changes(self._git, self._base, tree)
        edits = self._undoing_git(changed) | self._undoing_setup(tree)
        edits |= dict.fromkeys(terms_file.added_among(changed))
        if not edits:
            return tree
        return Tree(self._git, tree).edited(edits)

    @cached_property
    def _targets(self) -> Entries:
        return Tree(self._git, self._base).entries

    def _undoing_setup(self, tree: str) -> dict[str, Entry | None]:
        edits: dict[str, Entry | None] = {}
        if not self._record.files and not self._record.repositories:
            return edits
        entries = Tree(self._git, tree).entries
        for made in self._record.files:
            path = os.fsdecode(made.path)
            if entries.get(path) != made.entry:
                continue
            if made.entry is None and entries.directory(path):
                continue  # A directory has taken the file's place.
            if made.over_work:
                edits[path] = made.work
            else:
                edits[path] = self._targets.get(path)
        for path in map(os.fsdecode, self._record.repositories):
            if path in entries and entries[path][0] == GITLINK:  # `git add -A` does that.
                edits[path] = self._targets.get(path)
        return edits

    def _undoing_git(self, changed: Sequence[Change]) -> dict[str, Entry | None]:
        """A file that still has the target's very bytes is unchanged, however git stores it."""
        edits: dict[str, Entry | None] = {}
        if any(Path(change.path).name == ".gitattributes" for change in changed):
            return edits  # To store files in a new way may be the work.
        for change in changed:
            if change.old_mode != change.new_mode or change.new_mode not in _FILE_MODES:
                continue
            if self._has_bytes_of(change.path, change.old) and self._is_stored_as(change):
                edits[change.path] = (change.old_mode, change.old)
        return edits

    def _has_bytes_of(self, path: str, blob: str) -> bool:
        algorithm = "sha256"
        if len(blob) == _SHA1_LENGTH:
            algorithm = "sha1"
        try:
            with Untrusted(self._worktree.path).open(path) as file:
                header = b"blob %d\0" % os.fstat(file.fileno()).st_size
                found = hashlib.new(algorithm, header)
                for block in iter(lambda: file.read(MIB), b""):
                    found.update(block)
        except OSError:
            return False
        return found.hexdigest() == blob

    def _is_stored_as(self, change: Change) -> bool:
        """Otherwise the tree has a real change, which has since been undone on disk."""
        return self._worktree.blob_of(change.path) == change.new


def _new(change: Change) -> Entry | None:
    if change.status == "D":
        return None
    return change.new_mode, change.new


def _read(repo: Repository, slug: str) -> _Record:
    try:
        return msgpack.decode(_file(repo, slug).read_bytes(), type=_Record)
    except FileNotFoundError:
        return _Record()


def _file(repo: Repository, slug: str) -> Path:
    return repo.directory / "made-by-setup" / slug
