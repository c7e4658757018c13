"""Where a worktree's private git directory lies, and whose worktree it is while that is in use."""

import os
from contextlib import suppress
from pathlib import Path

from keiyaku.system.files import keiyaku_home, write_atomically

DIRECTORY = ".private"
HELD = "by."  # The contracts that a worker binds lie in a directory whose name starts so.
OWNER = "owner"


def beside(worktree: Path) -> Path:
    """A directory of Keiyaku's. A worker can write only the `git` inside it."""
    parent = worktree.parent
    if parent.name.startswith(HELD):
        return parent.parent / DIRECTORY / parent.name / worktree.name
    return parent / DIRECTORY / worktree.name


def note_owner(worktree: Path, main_checkout: Path, admin: Path) -> None:
    text = bytes(main_checkout) + b"\0" + bytes(admin)
    write_atomically(beside(worktree) / OWNER, text, durable=False)


def forget_owner(worktree: Path) -> None:
    (beside(worktree) / OWNER).unlink(missing_ok=True)


def owner(worktree: Path) -> tuple[Path, Path] | None:
    """The main checkout, and the worktree's directory under `worktrees/`.

    While a sandbox has the worktree, its `.git` file may lead anywhere, so this is asked first.
    """
    place = beside(worktree)
    with suppress(OSError):
        main_checkout, _, admin = os.fsdecode((place / OWNER).read_bytes()).partition("\0")
        # A project could hold files by these names, so they count only where Keiyaku puts them.
        top = (keiyaku_home() / "worktrees").resolve()
        in_place = place.is_relative_to(top) and place.relative_to(top).parts[1:2] == (DIRECTORY,)
        if in_place and admin and Path(admin).parent.parent.is_dir():
            return Path(main_checkout), Path(admin)
    return None
