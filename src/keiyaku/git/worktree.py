"""A linked worktree that somebody else writes to.

A confined worker commits in a private git directory, which is imported before anything is read.
The worktree's `.git` file may be within its reach, and an agent in a sandbox of its own can write
the directory under `worktrees/` too. So git is always run from the common directory, on a copy of
the index, and files are put there only by rename, which replaces a link and does not follow it.
"""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from keiyaku.git import lfs, plumbing, ref_files, submodules
from keiyaku.git.commits import Merge, changes, resolve
from keiyaku.git.private_directory import UNFINISHED, PrivateDirectory
from keiyaku.git.run import Git, GitError
from keiyaku.git.staging import Staged, stage_everything
from keiyaku.git.trees import Tree
from keiyaku.git.untrusted import Untrusted
from keiyaku.system.files import remove_tree, set_aside, write_atomically


def branch_of(slug: str) -> str:
    # A directory of its own, so that an agent's own sandbox can open this one branch for writing.
    return f"refs/heads/kei/{slug}/work"


class Capture(Struct, frozen=True):
    tree: str  # Every file that is tracked or not ignored, as it is on disk.
    staged: Staged


class Worktree(Struct, frozen=True):
    git_dir: Path
    path: Path
    name: str  # Of its directory under `worktrees/`.
    branch: str  # A full ref name.

    @classmethod
    def add(cls, git_dir: Path, path: Path, branch: str) -> "Worktree":
        """Register a worktree on an existing branch. `fill` gives it its files."""
        short = branch.removeprefix("refs/heads/")
        Git(git_dir)("worktree", "add", "--quiet", "--no-checkout", "--", str(path), short)
        name = Path(os.fsdecode((path / ".git").read_bytes()).removesuffix("\n")).name
        worktree = cls(git_dir, path, name, branch)
        # Git copies the main checkout's sparse patterns here, and a worker needs every file.
        (worktree.admin / "info/sparse-checkout").unlink(missing_ok=True)
        (worktree.admin / "config.worktree").write_text("")
        worktree.private.remove()  # An earlier worktree by this name may have left one.
        return worktree

    @property
    def admin(self) -> Path:
        """The directory where git keeps this worktree's HEAD and index."""
        return self.git_dir / "worktrees" / self.name

    @property
    def private(self) -> PrivateDirectory:
        return PrivateDirectory(self.git_dir, self.admin, self.path, self.branch)

    def fill(self, commit: str) -> None:
        plumbing.write_files(self.git_dir, self.path, self.admin / "index", commit)
        submodules.fill(self.git_dir, self.path, commit, trusted=commit)

    @property
    def exists(self) -> bool:
        return self.path.is_dir() and not self.path.is_symlink()

    def heads(self, fallback: str) -> list[str]:
        """The parents that a commit made here would have, or `fallback` if they were deleted."""
        self.private.exchange()
        git = Git(self.git_dir)
        head = resolve(git, f"worktrees/{self.name}/HEAD") or resolve(git, self.branch) or fallback
        merging = Untrusted(self.admin).line("MERGE_HEAD")
        if merging.isalnum():
            other = resolve(git, merging)
            if other:
                return [head, other]
        return [head]

    def capture(
        self, head: str, withheld: Collection[str] = (), *, store_large: bool = True
    ) -> Capture:
        """Without `store_large`, the tree names large new content that git does not hold."""
        lfs.collect_inbox(self.git_dir, self.name)
        try:
            return self._capture(head, withheld, store_large, fresh=False)
        except GitError:  # The index may name objects that have been deleted.
            return self._capture(head, withheld, store_large, fresh=True)

    def _capture(
        self, head: str, withheld: Collection[str], store_large: bool, *, fresh: bool
    ) -> Capture:
        with self._copy_of_index(head) as (git, index):
            if fresh:
                index.unlink()
                git("read-tree", head)
            staged = stage_everything(git, withheld, store_large=store_large)
            if staged.unstored:
                return Capture(git("write-tree", "--missing-ok"), staged)
            return Capture(git("write-tree"), staged)

    def blob_of(self, path: str) -> str:
        """The id that git gives a file, once it has applied its filters and line endings."""
        git = plumbing.on_tree(self.git_dir, self.path, self.admin / "no-index")
        return git("hash-object", "--", path)

    @property
    def is_rebasing(self) -> bool:
        self.private.exchange()
        return self.private.is_rebasing or any((self.admin / name).exists() for name in UNFINISHED)

    def staged_tree(self, head: str) -> str | None:
        """What the index holds, unless it holds conflicts."""
        with self._copy_of_index(head) as (git, _):
            code, stdout, _ = git.attempt("write-tree")
        if code:
            return None
        return stdout.strip()

    def begin_merge(self, own: str, other: str, merge: Merge, withheld: Collection[str]) -> None:
        """Leave the worktree as `git merge` would. `own` is a commit of all the work in it."""
        with self.private.changing():
            self._begin_merge(own, other, merge, withheld)
        submodules.fill(self.git_dir, self.path, merge.tree, trusted=other, before=own)

    def _begin_merge(self, own: str, other: str, merge: Merge, withheld: Collection[str]) -> None:
        with self._copy_of_index(own) as (git, index):
            stage_everything(git, withheld)
            # What setup made is on disk and not in `own`. It stays, unless the merge changes it.
            merged = {change.path for change in changes(git, own, merge.tree)}
            on_disk = Tree(git, git("write-tree"))
            wanted = Tree(git, merge.tree).entries
            result = on_disk.edited({path: wanted.get(path) for path in merged})
            git("read-tree", "-m", "-u", "--no-recurse-submodules", on_disk.name, result)
            cleared = [f"0 {'0' * len(own)} 0\t{path}" for path in merge.conflicts]
            entries = "".join(f"{entry}\0" for entry in (*cleared, *merge.stages))
            git("update-index", "-z", "--index-info", stdin=entries)
            write_atomically(self.admin / "index", index.read_bytes())
        write_atomically(self.admin / "MERGE_HEAD", f"{other}\n".encode())
        write_atomically(self.admin / "MERGE_MSG", b"Merge the target\n")
        if ref_files.is_reftable(self.git_dir):
            Git(self.git_dir)("symbolic-ref", f"worktrees/{self.name}/HEAD", self.branch)
        else:
            write_atomically(self.admin / "HEAD", os.fsencode(f"ref: {self.branch}\n"))
        unlogged = Git(self.git_dir).configured({"core.logAllRefUpdates": "false"})
        remove_tree(self.git_dir / "logs" / self.branch.rpartition("/")[0])
        unlogged("update-ref", "--no-deref", self.branch, own)

    def remove(self) -> None:
        """Its files are only set aside. Call `remove_set_aside` once nobody is waiting."""
        # A crash must not leave half a worktree, which would look like deleted files.
        set_aside(self.path)
        self.private.remove()
        remove_tree(self.admin)
        lfs.collect_inbox(self.git_dir, self.name)
        for top in (self.git_dir, self.git_dir / "logs"):  # With whatever a worker put there.
            remove_tree((top / self.branch).parent)
        Git(self.git_dir)("update-ref", "--no-deref", "-d", self.branch)

    @contextmanager
    def _copy_of_index(self, head: str) -> Iterator[tuple[Git, Path]]:
        with TemporaryDirectory(prefix="keiyaku-index-") as directory:
            index = Path(directory, "index")
            git = plumbing.on_tree(self.git_dir, self.path, index)
            # The copies keep their times, because git compares those with the files' times.
            for part in (*self.admin.glob("index"), *self.admin.glob("sharedindex.*")):
                shutil.copy2(part, directory)
            if not index.exists():
                git("read-tree", head)
            yield git, index
