"""A World is one repository, seen from any of its worktrees, or one directory outside git."""

import os
import zlib
from pathlib import Path

from msgspec import Struct

from keiyaku.errors import Refused
from keiyaku.git.discover import discover


class World(Struct, frozen=True):
    root: Path  # The main checkout.
    git_dir: Path | None  # Git's common directory.
    home: Path  # The user's own settings, archetypes and worktrees.

    @classmethod
    def at(cls, directory: str | os.PathLike[str] = ".") -> "World":
        start = Path(directory).resolve()
        if not start.is_dir():
            raise Refused("no-directory", f"{directory} is not a directory")
        default_home = Path.home() / ".keiyaku"
        home = Path(os.environ.get("KEIYAKU_HOME") or default_home).expanduser().resolve()
        if found := discover(start):
            return cls(*found, home)
        for candidate in (start, *start.parents):
            project = candidate / ".keiyaku"
            if project not in (home, default_home) and project.is_dir():
                return cls(candidate, None, home)
        return cls(start, None, home)

    @property
    def project(self) -> Path:
        """Plain files that are fit to commit: tasks, settings and archetypes."""
        return self.root / ".keiyaku"

    @property
    def state(self) -> Path:
        """Journals, locks and logs, which are private to the user."""
        return self.git_dir / "keiyaku" if self.git_dir else self.project / "state"

    @property
    def concealed(self) -> Path:
        """Holds JSON lists of the user's own files that no sandbox may show."""
        return self.state / "concealed"

    @property
    def worktrees(self) -> Path:
        return self.home / "worktrees" / self.name

    @property
    def name(self) -> str:
        """What tells this World's directories in the home from another's."""
        return f"{self.root.name}-{zlib.crc32(os.fsencode(self.git_dir or self.root)):08x}"
