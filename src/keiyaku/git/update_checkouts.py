"""Keeping the user's checkouts of a branch in step when we move that branch.

From before the branch moves until a checkout has followed, we hold that checkout's `index.lock`.
Otherwise a commit made in between, from the old index on the new branch, would undo the landing.
The lock names us, so that after a crash we know it for ours.
"""

import os
import shlex
import shutil
import time
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from keiyaku.git.commits import GITLINK, Change, changes
from keiyaku.git.discover import Checkout, checkouts, git_dir_of, is_rebasing
from keiyaku.git.run import MOST_ARGUMENTS, Git
from keiyaku.system.units import Deadline

LOCK_TEXT = b"Keiyaku is landing a contract. If it was stopped, run: keiyaku status\n"
LOCK_PATIENCE_SECONDS = 5


class InTheWay(Exception):
    """A checkout cannot follow. Without `paths`, it could follow no change at all."""

    def __init__(self, checkout: Path, reason: str, paths: Sequence[str] = ()) -> None:
        super().__init__(f"{checkout} {reason}")
        self.paths = tuple(paths)


class Follower:
    """One checkout of the branch."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.index_only: set[str] = set()  # Paths whose files on disk stay as they are.
        self._admin = git_dir_of(path).resolve()
        self._lock = self._admin / "index.lock"
        self._draft = self._admin / "index.keiyaku"
        self._git = Git(path, GIT_INDEX_FILE=str(self._draft))

    def hold(self) -> None:
        """Take the checkout's index lock, and make a draft of its index to work on."""
        self._take_lock()
        self._draft.with_suffix(".keiyaku.lock").unlink(missing_ok=True)
        self._draft.unlink(missing_ok=True)
        if (self._admin / "index").exists():
            shutil.copy2(self._admin / "index", self._draft)

    def _take_lock(self) -> None:
        claim = self._admin / "index.claim"
        claim.write_bytes(LOCK_TEXT)
        deadline = Deadline(LOCK_PATIENCE_SECONDS)
        try:
            while not self.is_held():
                try:
                    os.link(claim, self._lock)  # It appears with its text, or not at all.
                except FileExistsError:
                    if deadline.passed:
                        raise InTheWay(self.path, f"is in use by git ({self._lock})") from None
                    time.sleep(0.05)  # Editors run `git status` all the time.
        finally:
            claim.unlink()

    def is_held(self) -> bool:
        try:
            with self._lock.open("rb") as lock:
                return lock.read(len(LOCK_TEXT)) == LOCK_TEXT
        except FileNotFoundError:
            return False

    def release(self) -> None:
        if self.is_held():
            self._draft.unlink(missing_ok=True)
            self._lock.unlink()

    def rehearse(self, old: str, new: str) -> None:
        """Raise `InTheWay` if the checkout could not move from `old` to `new`. No file changes."""
        for marker in ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-apply"):
            if (self._admin / marker).exists():
                raise InTheWay(self.path, "is in the middle of a merge, cherry-pick or revert")
        written = self._to_write(old, new)
        paths = self._edited(old, written)
        if paths:  # Some may only have been touched. To find out, git looks at every file.
            self._refresh()
            paths = self._edited(old, written)
        # `read-tree` would overwrite an ignored file without a word.
        paths += self._untracked_in_the_way(written)
        paths += self._submodules_in_the_way(written)
        if paths:
            raise InTheWay(self.path, "has local changes to", list(dict.fromkeys(paths)))
        code, _, stderr = self._git.attempt(
            "read-tree", "-n", "-m", "-u", "--no-recurse-submodules", old, new
        )
        if code:
            raise InTheWay(self.path, f"cannot follow: {stderr.strip()}")

    def _edited(self, old: str, written: Sequence[Change]) -> list[str]:
        among = []
        if len(written) <= MOST_ARGUMENTS:  # Then git need not look at every file.
            among = [change.path for change in written]
        comparison = ("diff-index", "-z", "--name-only", "--ignore-submodules", old, "--", *among)
        edited = set(self._git.fields(*comparison))
        return [change.path for change in written if change.path in edited]

    def _to_write(self, old: str, new: str) -> list[Change]:
        """Git leaves a file alone whose new content is staged, so `index_only` is staged here."""
        changed = changes(self._git, old, new)
        spared = [change for change in changed if change.path in self.index_only]
        if spared:
            self._stage(f"{c.new_mode} {c.new}\t{c.path}" for c in spared)
        return [change for change in changed if change.path not in self.index_only]

    def follow(self, old: str, new: str) -> None:
        self._git("read-tree", "-m", "-u", "--no-recurse-submodules", old, new)
        self._draft.replace(self._admin / "index")

    def left_to_do(self, old: str, new: str) -> list[str]:
        """A submodule is the user's own repository, on a branch perhaps, so we do not move it."""
        if not (self.path / ".gitmodules").exists():
            return []
        moved = [c.path for c in changes(self._git, old, new) if c.new_mode == GITLINK]
        if not moved:
            return []
        command = f"git submodule update --init --recursive -- {shlex.join(moved)}"
        return [f"submodules have moved; in {self.path}, run: {command}"]

    def resume(self, old: str, new: str) -> None:
        """Follow after a crash, when some files may be new already and others newly edited."""
        written = self._to_write(old, new)
        self._stage(f"{c.new_mode} {c.new}\t{c.path}" for c in written)
        differing = set(self._git.fields("diff-files", "-z", "--name-only"))
        behind = [
            change
            for change in written
            if change.path in differing
            or (change.status == "D" and not (self.path / change.path).is_dir())
        ]
        self._stage(f"{c.old_mode} {c.old}\t{c.path}" for c in behind)
        self._remove_half_written(behind, new)
        paths = self._untracked_in_the_way(behind)
        if paths:
            raise InTheWay(self.path, "has local changes to", paths)
        self.follow(old, new)

    def _remove_half_written(self, behind: Sequence[Change], new: str) -> None:
        """A file that is just the start of its new content holds nothing that could be lost."""
        edited = set(self._git.fields("diff-files", "-z", "--name-only"))
        for change in behind:
            file = self.path / change.path
            suspect = change.status == "A" or change.path in edited
            plain = file.is_file() and file.resolve() == self.path.resolve() / change.path
            if suspect and plain and change.new_mode.startswith("100"):
                whole = self._git.attempt("cat-file", "--filters", f"{new}:{change.path}").stdout
                if os.fsencode(whole).startswith(file.read_bytes()):
                    file.unlink()

    def _stage(self, entries: Iterable[str]) -> None:
        self._git("update-index", "-z", "--index-info", stdin="".join(f"{e}\0" for e in entries))
        self._refresh()

    def _refresh(self) -> None:
        self._git.attempt("update-index", "-q", "--ignore-submodules", "--refresh")

    def _submodules_in_the_way(self, written: Sequence[Change]) -> list[str]:
        """Git would write over what is inside a submodule that becomes ordinary files."""
        found = []
        for change in written:
            if change.old_mode != GITLINK or change.new_mode == GITLINK:
                continue
            inside = f"{change.path}/"
            replaced = any(c.status != "D" and f"{c.path}/".startswith(inside) for c in written)
            if replaced and any((self.path / change.path).glob("*")):
                found.append(change.path)
        return found

    def _untracked_in_the_way(self, written: Sequence[Change]) -> list[str]:
        removed = {change.path for change in written if change.status == "D"}
        found = []
        for change in written:
            if change.status == "A":
                found += self._obstacles_to(change, removed)
        return found

    def _obstacles_to(self, added: Change, removed: set[str]) -> list[str]:
        """The untracked files that lie where a new path, or a directory above it, has to go."""
        path = PurePosixPath(added.path)
        for name in map(str, (*reversed(path.parents[:-1]), path)):
            place = self.path / name
            if name in removed or not os.path.lexists(place):
                return []
            if self._is_removed_in_another_case(name, removed):
                return []
            if place.is_symlink() or not place.is_dir():
                return [name]
        if added.new_mode == GITLINK:
            return []
        return self._git.fields("ls-files", "-z", "--others", "--", added.path)

    def _is_removed_in_another_case(self, name: str, removed: set[str]) -> bool:
        """Where the file system ignores case, the new name of a renamed file finds the old file."""
        for other in removed:
            if other.casefold() == name.casefold() and os.path.lexists(self.path / other):
                return os.path.samestat((self.path / other).lstat(), (self.path / name).lstat())
        return False


def followers(git: Git, branch: str, not_under: Path) -> list[Follower]:
    """The user's checkouts of the branch.

    Workers' checkouts lie in `not_under`, and are left out so that none can hold up a landing.
    """
    found = []
    for checkout in _own_checkouts(git, not_under):
        if checkout.branch == branch:
            found.append(Follower(checkout.path))
        elif checkout.branch is None and is_rebasing(checkout.path, branch):
            raise InTheWay(checkout.path, "is in the middle of a rebase")
    return found


def left_held(git: Git, branch: str, not_under: Path) -> list[Follower]:
    """The checkouts of the branch whose lock a crashed landing still holds."""
    on_branch = (Follower(c.path) for c in _own_checkouts(git, not_under) if c.branch == branch)
    return [follower for follower in on_branch if follower.is_held()]


def _own_checkouts(git: Git, not_under: Path) -> list[Checkout]:
    present = (c for c in checkouts(git) if not c.bare and (c.path / ".git").exists())
    return [checkout for checkout in present if not checkout.path.is_relative_to(not_under)]
