"""The git directory that confined processes use in a contract's worktree.

It borrows the real objects, and has a copy of the refs. The user's repository keeps its own HEAD,
index and branch for the worktree, and never reads this one. `exchange` compares each side with
what it was the last time, and carries the changes of one to the other.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import DecodeError, Struct, msgpack

from keiyaku.git import importing, lfs, plumbing, private_place, ref_files
from keiyaku.git.commits import is_ancestor
from keiyaku.git.ref_files import SYMBOLIC, Position
from keiyaku.git.run import Git, GitError
from keiyaku.git.untrusted import Untrusted
from keiyaku.system.files import remove_tree, write_atomically
from keiyaku.system.locks import Lock, is_held
from keiyaku.system.text import storable

UNFINISHED = ("rebase-merge", "rebase-apply", "sequencer")
_ABOUT_AN_OPERATION = ("MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "CHERRY_PICK_HEAD", "REVERT_HEAD")
_NOT_IMPORTED = "not-imported"
_INCLUDE = b"[include]\n\tpath = ../settings\n"


class _Exchanged(Struct):
    """Each side as the last exchange left it."""

    real: Position = Position()
    private: Position = Position()
    real_index: str = ""
    private_index: str = ""


class PrivateDirectory:
    def __init__(self, git_dir: Path, admin: Path, worktree: Path, branch: str) -> None:
        self._git_dir = git_dir
        self._admin = admin
        self._worktree = worktree
        self._branch = branch
        self.place = private_place.beside(worktree)
        self.path = self.place / "git"
        self.pointer = self.place / "pointer"  # What the worktree's `.git` file says inside.
        self._files = Untrusted(self.path)

    def lend(self, main_checkout: Path, settings: bytes, format: bytes, *, repoint: bool) -> Lock:
        """Make it ready for a sandbox, which must `give_back` the lock when it ends.

        With `repoint`, the worktree's real `.git` file leads here until then.
        """
        with Lock(self.place / "lock"):
            alone = not self._in_use()
            if alone and self.path.exists():
                self._exchange(alone=True)  # The last sandbox may have crashed.
            Untrusted(self.place).ensure("settings", settings)
            Untrusted(self.place).ensure("pointer", _pointer_to(self.path))
            try:
                self._furnish(format, alone=alone)
            except PermissionError:  # The last worker took our rights away.
                self._set_aside("the worker's git directory could not be written")
                self._furnish(format, alone=alone)
            self._exchange(alone=alone, renew=alone)
            loan = Lock(self.place / "users" / os.urandom(6).hex())
            loan.try_acquire()
            private_place.note_owner(self._worktree, main_checkout, self._admin)
            if repoint:
                Untrusted(self._worktree).ensure(".git", _pointer_to(self.path))
            elif alone:  # A mount goes over this file, so it must not be a link.
                Untrusted(self._worktree).ensure(".git", _pointer_to(self._admin))
            return loan

    def give_back(self, loan: Lock) -> None:
        loan.release()
        self.exchange()

    def exchange(self) -> None:
        """Bring both sides up to date. It does nothing where no sandbox has ever been."""
        with self.changing():
            pass

    @contextmanager
    def changing(self) -> Iterator[None]:
        """What is done to the real side meanwhile builds on the worker's work, and reaches it."""
        if not self.path.exists():
            self._stop_pointing_here()
            yield
            return
        with Lock(self.place / "lock"):
            alone = not self._in_use()
            if alone:
                self._stop_pointing_here()
            self._exchange(alone=alone)
            index = Untrusted(self._admin).version("index")
            yield
            if Untrusted(self._admin).version("index") != index:
                self._exchange(alone=alone)

    @property
    def is_rebasing(self) -> bool:
        return any(self._files.version(name) for name in UNFINISHED)

    @property
    def not_imported(self) -> str:
        """Why the worker's last commits did not reach the repository. Empty if they did."""
        return Untrusted(self.place).read(_NOT_IMPORTED).decode()

    def remove(self) -> None:
        if self.place.exists():
            with Lock(self.place / "lock"):
                remove_tree(self.path)
            remove_tree(self.place)

    def _in_use(self) -> bool:
        found = False
        for loan in self.place.glob("users/*"):
            if is_held(loan):
                found = True
            else:
                loan.unlink()
        return found

    def _stop_pointing_here(self) -> None:
        if not (self.place / private_place.OWNER).exists():
            return
        if self._worktree.is_dir() and not self._worktree.is_symlink():
            files = Untrusted(self._worktree)
            if (self._worktree / ".git/HEAD").is_file():  # The worker made a repository there.
                remove_tree(self.place / "replaced")
                (self._worktree / ".git").rename(self.place / "replaced")
            files.ensure(".git", _pointer_to(self._admin))
        private_place.forget_owner(self._worktree)

    def _furnish(self, format: bytes, *, alone: bool) -> None:
        """Put back what git needs, and keep what setup or a worker has added."""
        files = self._files
        new = not self.path.exists()
        if new:
            (self.place / "exchanged").unlink(missing_ok=True)
            self.path.mkdir()
        for name in ("refs/heads", "objects/pack", "hooks"):
            files.make_directory(name)
        files.ensure("objects/info/alternates", bytes(self._git_dir / "objects") + b"\n")
        if _INCLUDE not in files.read("config"):
            files.write("config", _INCLUDE + format)
        for name in ("shallow", "info/exclude", "info/attributes"):
            if (self._git_dir / name).is_file() and (name == "shallow" or not files.version(name)):
                files.ensure(name, (self._git_dir / name).read_bytes())
        if new:
            self._copy_hooks()
        if not os.access(self.path, os.R_OK | os.W_OK | os.X_OK):
            raise PermissionError(f"{self.path} cannot be written")
        if alone:  # A git that was killed leaves its locks behind.
            for name in ("index", "HEAD", "config", "packed-refs", self._branch):
                files.remove(f"{name}.lock")

    def _copy_hooks(self) -> None:
        for hook in self._git_dir.glob("hooks/*"):
            if hook.is_symlink():  # The sandbox decides whether what it leads to can be read.
                (self.path / "hooks" / hook.name).symlink_to(hook.resolve())
            elif hook.is_file() and hook.suffix != ".sample":
                self._files.write(f"hooks/{hook.name}", hook.read_bytes(), hook.stat().st_mode)

    def _exchange(self, *, alone: bool, renew: bool = False) -> None:
        """`alone` says that no sandbox is using it. `renew` undoes changes to the copied refs."""
        refs = ref_files.shared_refs(self._git_dir)
        real = ref_files.real_position(self._git_dir, self._admin, self._branch, refs)
        if not (real.commit and real.tip and self.path.exists()):
            return  # It waits for `reconcile`, or has just been removed.
        seen = self._last_exchange()
        before = msgpack.encode(seen)
        try:
            self._carry_changes(seen, real, alone=alone)
            self._copy_refs(refs, renew=renew)
        except (importing.Unsound, PermissionError) as error:
            # While a sandbox lives, its git may only be halfway through something.
            if alone:
                self._set_aside(str(error))
            else:
                self._note_not_imported(str(error))
        if msgpack.encode(seen) != before:
            write_atomically(self.place / "exchanged", msgpack.encode(seen), durable=False)

    def _carry_changes(self, seen: _Exchanged, real: Position, *, alone: bool) -> None:
        lfs.collect(self._git_dir, self._files, "lfs/objects")
        private = ref_files.private_position(self._files, self._branch)
        if seen.real.commit and private != seen.private:
            real = self._import_position(seen, real, private)
            (self.place / _NOT_IMPORTED).unlink(missing_ok=True)
        needs_mending = alone and not (private.commit and private.tip)
        if real != seen.real or needs_mending:
            self._export_position(seen, real)
        elif self._worktree.is_dir():
            self._exchange_index(seen, real, alone=alone)

    def _last_exchange(self) -> _Exchanged:
        with suppress(FileNotFoundError, DecodeError):
            return msgpack.decode((self.place / "exchanged").read_bytes(), type=_Exchanged)
        return _Exchanged()

    def _set_aside(self, reason: str) -> None:
        """The next sandbox starts afresh from the last sound commit. The files are untouched."""
        damaged = self.place / f"damaged-{os.urandom(4).hex()}"
        self._note_not_imported(f"{reason}; its git directory is kept in {damaged}")
        self.path.chmod(0o700)
        self.path.rename(damaged)

    def _note_not_imported(self, reason: str) -> None:
        Untrusted(self.place).ensure(_NOT_IMPORTED, storable(reason).encode())

    def _import_position(self, seen: _Exchanged, real: Position, private: Position) -> Position:
        """Returns where the real side stands afterwards."""
        commit = private.commit or private.tip  # HEAD may be on a branch with no commit yet.
        if not commit:
            raise importing.Unsound("HEAD leads to no commit")
        with importing.quarantine(self._git_dir, self._files) as quarantine:
            quarantine.take_commits(private.commits - real.commits)
        git = Git(self._git_dir)
        if real != seen.real and not is_ancestor(git, real.commit, commit):
            # Both sides have moved. The user's stands, and the worker's commits stay reachable.
            slug = self._worktree.name
            git("update-ref", f"refs/keiyaku/displaced/{slug}/{commit[:12]}", commit)
            return real
        tip = private.tip or real.tip
        head = commit  # The worker's other branches are not the user's.
        if private.head == SYMBOLIC + self._branch or not private.commit:
            head = SYMBOLIC + self._branch
        wanted = Position(head, commit, tip, private.merging)
        self._move_real(real, wanted)
        seen.real = wanted
        seen.private = private
        return wanted

    def _move_real(self, old: Position, new: Position) -> None:
        git = Git(self._git_dir)
        head = f"worktrees/{self._admin.name}/HEAD"
        update = ("update-ref", "--create-reflog", "-m", "keiyaku: from the sandbox")
        moved = self._branch
        if new.head.startswith(SYMBOLIC):
            moved = head  # This way the worktree's own reflog has the move too.
            if old.head != new.head:
                git("symbolic-ref", head, self._branch)
        elif old.head != new.head:
            git(*update, "--no-deref", head, new.commit)
        if new.tip != old.tip:
            git(*update, moved, new.tip, old.tip)
        if new.merging == old.merging:
            return
        admin = Untrusted(self._admin)
        for name in _ABOUT_AN_OPERATION:
            admin.remove(name)
        if new.merging:
            admin.write("MERGE_HEAD", f"{new.merging}\n".encode())
            admin.write("MERGE_MSG", f"Merge {new.merging[:12]}\n".encode())

    def _export_position(self, seen: _Exchanged, real: Position) -> None:
        files = self._files
        for name in (*UNFINISHED, *_ABOUT_AN_OPERATION):
            files.remove(name)
        files.write(self._branch, f"{real.tip}\n".encode())
        if real.head.startswith(SYMBOLIC):
            files.write(real.head.removeprefix(SYMBOLIC), f"{real.commit}\n".encode())
        files.write("HEAD", os.fsencode(f"{real.head}\n"))
        if real.merging:
            files.write("MERGE_HEAD", f"{real.merging}\n".encode())
            files.write("MERGE_MSG", Untrusted(self._admin).read("MERGE_MSG"))
        self._export_index(seen)
        seen.real = real
        seen.private = real

    def _exchange_index(self, seen: _Exchanged, real: Position, *, alone: bool) -> None:
        """If both have changed, the worker's stands: any `git status` rewrites the user's."""
        version = self._files.version("index")
        if version != seen.private_index:
            with suppress(GitError):  # The user's git holds the real index. Next time will do.
                self._import_index(seen, real, version, alone=alone)
        elif Untrusted(self._admin).version("index") != seen.real_index:
            with suppress(FileExistsError), self._files.locked("index"):
                if self._files.version("index") == version:
                    self._export_index(seen)

    def _import_index(self, seen: _Exchanged, real: Position, version: str, *, alone: bool) -> None:
        index = self._admin / "index"
        try:
            with importing.quarantine(self._git_dir, self._files) as quarantine:
                quarantine.take_index(self._worktree, index)
        except importing.Unsound:
            if alone:
                plumbing.on_tree(self._git_dir, self._worktree, index)("read-tree", real.commit)
                self._export_index(seen)
            return
        seen.private_index = version
        seen.real_index = Untrusted(self._admin).version("index")

    def _export_index(self, seen: _Exchanged) -> None:
        admin = Untrusted(self._admin)
        seen.real_index = admin.version("index")
        shared = [name for name in admin.names() if name.startswith("sharedindex.")]
        for name in (*shared, "index"):
            with suppress(FileNotFoundError), admin.open(name) as file:
                # The copy keeps its time, because git compares that with the files' times.
                self._files.write(name, file.read(), time_ns=os.fstat(file.fileno()).st_mtime_ns)
        seen.private_index = self._files.version("index")

    def _copy_refs(self, refs: Mapping[str, str], *, renew: bool) -> None:
        """Give it the user's branches and tags, and keep those that the worker has made."""
        files = self._files
        ours = Untrusted(self.place)
        others = {name: value for name, value in refs.items() if name != self._branch}
        text = ref_files.as_packed(others)
        if not renew and ours.read("packed-refs") == text:
            return
        with suppress(FileExistsError), files.locked("packed-refs"):
            copied = ref_files.packed(ours)
            own = {name: id for name, id in ref_files.packed(files).items() if name not in copied}
            files.ensure("packed-refs", ref_files.as_packed(own | others))
            current = files.line("HEAD").removeprefix(SYMBOLIC)
            for name in files.files("refs"):
                stale = renew or others.get(name) != copied.get(name)
                if name in others and name != current and stale:
                    files.remove(name)
            for name, value in others.items():
                if value.startswith(SYMBOLIC):
                    files.ensure(name, os.fsencode(f"{value}\n"))
            ours.ensure("packed-refs", text)


def _pointer_to(git_dir: Path) -> bytes:
    return b"gitdir: " + bytes(git_dir) + b"\n"
