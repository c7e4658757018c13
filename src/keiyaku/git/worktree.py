"""A linked worktree that somebody else writes to.

Its `.git` file and its directory under `worktrees/` are within a worker's reach. So git is always
run from the common directory, on a copy of the index, and files are put there only by rename,
which replaces a link where a write would follow it.
"""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from keiyaku.git import checkout
from keiyaku.git.commits import Merge, resolve
from keiyaku.git.run import Git
from keiyaku.system.files import remove_tree, write_atomically

# Running a project's tests leaves these behind, also where no .gitignore says so.
BY_PRODUCTS = ("__pycache__/", "*.egg-info/", "node_modules/", ".DS_Store")


class Capture(Struct, frozen=True):
    tree: str  # Every file that is tracked or not ignored, as it is on disk.
    nested: tuple[str, ...]  # Repositories inside, whose files the tree cannot hold.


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
        # Git hands the main checkout's sparse patterns on.
        (worktree.admin / "info/sparse-checkout").unlink(missing_ok=True)
        (worktree.admin / "config.worktree").write_text("")
        return worktree

    @property
    def admin(self) -> Path:
        return self.git_dir / "worktrees" / self.name

    def fill(self, commit: str) -> None:
        checkout.fill(self.git_dir, self.path, self.admin / "index", commit)

    def heads(self) -> list[str]:
        """The parents that a commit made here would have."""
        git = Git(self.git_dir)
        head = resolve(git, f"worktrees/{self.name}/HEAD") or git("rev-parse", self.branch)
        merging = (self.admin / "MERGE_HEAD").exists()
        other = resolve(git, f"worktrees/{self.name}/MERGE_HEAD") if merging else None
        return [head, other] if other else [head]

    def capture(self, head: str, withheld: Collection[str] = ()) -> Capture:
        with self._copy_of_index(head) as (git, _):
            nested = _stage_everything(git, withheld)
            return Capture(git("write-tree"), nested)

    def staged_tree(self, head: str) -> str | None:
        """What the index holds, unless it holds conflicts."""
        with self._copy_of_index(head) as (git, _):
            code, stdout, _ = git.attempt("write-tree")
            return None if code else stdout.strip()

    def begin_merge(self, own: str, other: str, merge: Merge, withheld: Collection[str]) -> None:
        """Leave the worktree as `git merge` would. `own` is a commit of all that it holds."""
        with self._copy_of_index(own) as (git, index):
            _stage_everything(git, withheld)
            git("read-tree", "-m", "-u", own, merge.tree)
            cleared = [f"0 {'0' * len(own)} 0\t{path}" for path in merge.conflicts]
            entries = "".join(f"{entry}\0" for entry in (*cleared, *merge.stages))
            git("update-index", "-z", "--index-info", stdin=entries)
            write_atomically(self.admin / "index", index.read_bytes())
        write_atomically(self.admin / "MERGE_HEAD", f"{other}\n".encode())
        write_atomically(self.admin / "MERGE_MSG", b"Merge the target\n")
        write_atomically(self.admin / "HEAD", os.fsencode(f"ref: {self.branch}\n"))
        unlogged = Git(self.git_dir).configured({"core.logAllRefUpdates": "false"})
        remove_tree(self.git_dir / "logs" / self.branch.rpartition("/")[0])
        unlogged("update-ref", "--no-deref", self.branch, own)

    def remove(self) -> None:
        # Renamed first: a crash must not leave half a worktree that looks like deleted files.
        doomed = self.path.with_name(f".removing-{self.path.name}")
        remove_tree(doomed)
        if self.path.exists():
            self.path.rename(doomed)
        remove_tree(self.admin)
        Git(self.git_dir)("update-ref", "--no-deref", "-d", self.branch)
        remove_tree(doomed)

    @contextmanager
    def _copy_of_index(self, head: str) -> Iterator[tuple[Git, Path]]:
        index = self.git_dir / "keiyaku" / f"index-{os.urandom(6).hex()}"
        git = checkout.on_tree(self.git_dir, self.path, index)
        try:
            if (self.admin / "index").is_file():
                shutil.copy2(self.admin / "index", index)  # Git compares its time with the files'.
            else:
                git("read-tree", head)
            yield git, index
        finally:
            index.unlink(missing_ok=True)


def _stage_everything(git: Git, withheld: Collection[str]) -> tuple[str, ...]:
    # Not `git add`: that runs `git status` in each submodule, under the submodule's own config.
    fields = git.fields("diff-files", "-z", "--name-status", "--ignore-submodules=dirty")
    edited = dict(zip(fields[1::2], fields[::2], strict=True))
    if gone := [path for path, status in edited.items() if status == "D"] + list(withheld):
        git("update-index", "-z", "--force-remove", "--stdin", stdin="\0".join(gone) + "\0")
    excluded = [f"--exclude={pattern}" for pattern in BY_PRODUCTS]
    new = git.fields("ls-files", "-z", "--others", "--exclude-standard", *excluded)
    nested = tuple(path for path in new if path.endswith("/"))
    present = [path for path, status in edited.items() if status != "D"] + new
    if paths := set(present) - {*nested, *withheld}:
        listed = "".join(f"{path}\0" for path in sorted(paths))
        git("update-index", "-z", "--add", "--remove", "--replace", "--stdin", stdin=listed)
    return nested
