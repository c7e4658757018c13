"""A World is one repository, seen from any of its worktrees, or one directory outside git."""

import os
import zlib
from contextlib import suppress
from pathlib import Path

from msgspec import DecodeError, Struct, msgpack

from keiyaku.errors import Refused
from keiyaku.git.discover import discover
from keiyaku.system import background
from keiyaku.system.bell import ring
from keiyaku.system.entry_points import is_offered
from keiyaku.system.files import keiyaku_home, write_atomically
from keiyaku.system.locks import Lock

OBSERVERS = "keiyaku.observers"
OBSERVER_PROCESS = "keiyaku.processes.observer"
NOTIFIER_PROCESS = "keiyaku.processes.notifier"


class Address(Struct, frozen=True):
    """Where a World was when it last noted it. Paths are bytes, so that any survives."""

    name: str
    root: bytes
    state: bytes
    home: bytes
    inode: tuple[int, int]  # A rename keeps it, and a copy does not.

    @classmethod
    def read(cls, state: Path) -> "Address | None":
        with suppress(OSError, DecodeError):
            return msgpack.decode((state / "address").read_bytes(), type=cls)
        return None


class World(Struct, frozen=True):
    """Where Keiyaku works: a repository, seen from any of its worktrees, or a plain directory."""

    root: Path  # The main checkout.
    git_dir: Path | None  # Git's common directory.
    home: Path  # The user's own settings, archetypes and worktrees.

    @classmethod
    def at(cls, directory: str | os.PathLike[str] = ".") -> "World":
        """The World that a directory is in."""
        start = Path(directory).resolve()
        if not start.is_dir():
            raise Refused("no-directory", f"{directory} is not a directory")
        default_home = Path.home() / ".keiyaku"
        home = keiyaku_home()
        found = discover(start)
        if found:
            return cls(*found, home)
        for candidate in (start, *start.parents):
            project = candidate / ".keiyaku"
            if project not in (home, default_home) and project.is_dir():
                return cls(candidate, None, home)
        return cls(start, None, home)

    @classmethod
    def from_arguments(cls, root: str, git_dir: str, home: str) -> "World":
        if not git_dir:
            return cls(Path(root), None, Path(home))
        return cls(Path(root), Path(git_dir), Path(home))

    @property
    def arguments(self) -> list[str]:
        """How it is named to a background process."""
        return [str(self.root), str(self.git_dir or ""), str(self.home)]

    def require_git(self) -> Path:
        """Git's common directory, for work that cannot be done without a repository."""
        if self.git_dir is None:
            message = f"contracts need a git repository, and {self.root} is not in one"
            raise Refused("no-repository", message, "run `git init`, or name one with --repo DIR")
        return self.git_dir

    @property
    def caches(self) -> Path:
        """Holds the package caches of its sandboxes: see `sandbox/places.py`."""
        return self.home / "caches" / self.name

    @property
    def observers_lock(self) -> Path:
        return self.state / "observers" / "lock"

    @property
    def notifier_lock(self) -> Path:
        return self.state / "notifier" / "lock"

    @property
    def notifier_ledger(self) -> Path:
        return self.state / "notifier" / "ledger.json"

    @property
    def project(self) -> Path:
        """Plain files that are fit to commit: tasks, settings and archetypes."""
        return self.root / ".keiyaku"

    @property
    def state(self) -> Path:
        """Journals, locks and logs, which are private to the user."""
        if self.git_dir:
            return self.git_dir / "keiyaku"
        return self.project / "state"

    @property
    def bell(self) -> Path:
        """Rings after every stored change."""
        return self.state / "bell"

    def announce(self) -> None:
        """Tell waiters, observers and the notifier that something has been stored."""
        with suppress(OSError):  # The change is stored, even if nobody can be told.
            ring(self.bell)
            if is_offered(OBSERVERS):
                lock = Lock(self.observers_lock)
                log = self.observers_lock.with_name("log")
                background.start_unless_alive(lock, OBSERVER_PROCESS, self.arguments, log)
            if self._may_notify():
                lock = Lock(self.notifier_lock)
                log = self.notifier_lock.with_name("log")
                background.start_unless_alive(lock, NOTIFIER_PROCESS, self.arguments, log)

    def _may_notify(self) -> bool:
        """A cheap guess, which the notifier corrects. It must also learn of being turned off."""
        if self.notifier_ledger.exists():
            return True
        users = self.home / "settings.json"
        return users.exists() and b'"notify"' in users.read_bytes()

    @property
    def concealed(self) -> Path:
        """Holds JSON lists of the user's own files that no sandbox may show."""
        return self.state / "concealed"

    @property
    def worktrees(self) -> Path:
        return self.home / "worktrees" / self.name

    @property
    def name(self) -> str:
        """What tells this World's directories in the home from another's.

        It follows a World that is renamed. A copy gets a name of its own.
        """
        noted = Address.read(self.state)
        if noted and self._is_at(noted):
            return noted.name
        # With the inode, a new repository does not inherit from one that has left this path.
        seed = os.fsencode(f"{self.git_dir or self.root} {self._inode[1]}")
        return f"{os.fsencode(self.root.name).decode(errors='ignore')}-{zlib.crc32(seed):08x}"

    @property
    def original(self) -> Address | None:
        """The World that this is a copy of, until `reconcile` has parted the two."""
        noted = Address.read(self.state)
        if noted is None or self._is_at(noted):
            return None
        return noted

    @property
    def address(self) -> Address:
        root, state, home = map(os.fsencode, (self.root, self.state, self.home))
        return Address(self.name, root, state, home, self._inode)

    def note_address(self, *, anew: bool = False) -> None:
        """Called before anything lasting is put in the home under this World's name."""
        if anew or not Address.read(self.state):
            self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self.state / "address", msgpack.encode(self.address), 0o600)

    @property
    def _inode(self) -> tuple[int, int]:
        status = (self.git_dir or self.root).stat()
        return status.st_dev, status.st_ino

    def _is_at(self, noted: Address) -> bool:
        before = Path(os.fsdecode(noted.state))
        if before == self.state:
            return True
        # It was renamed if it is the same directory, and the old place no longer claims to be it.
        return noted.inode == self._inode and Address.read(before) != noted
