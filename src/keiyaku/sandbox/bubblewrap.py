"""The seam to the operating system's sandbox: a view of the file system, as bubblewrap's flags."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import get_args

from keiyaku.sandbox.mounts import Kind, Mount

_ISOLATION = (
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    *("--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL"),
)

_PRECEDENCE = get_args(Kind)
_WRITABLE = ("write", "replace-writable")


def program() -> str | None:
    return shutil.which(os.environ.get("KEIYAKU_BWRAP") or "bwrap")


def obstacle() -> str | None:
    """Why there can be no sandbox on this machine, or None if there can."""
    found = program()
    return _refusal(found) if found else "bubblewrap is not installed"


@cache
def _refusal(bwrap: str) -> str | None:
    done = subprocess.run(
        [bwrap, *_ISOLATION, "true"], stdin=subprocess.DEVNULL, capture_output=True
    )
    words = done.stderr.decode(errors="replace").strip()
    return f"bubblewrap cannot run here ({words})" if done.returncode else None


def wrap(mounts: Iterable[Mount], workdir: Path, argv: Sequence[str]) -> list[str]:
    ranked = sorted(mounts, key=lambda mount: _PRECEDENCE.index(mount.kind))
    chosen = {mount.path: mount for mount in ranked}
    _pin_parents(chosen)
    flags: list[str] = []
    sealed: list[str] = []
    for path in sorted(chosen, key=lambda path: len(path.parts)):
        mount = chosen[path]
        source = str(mount.source or path)
        if mount.kind == "mask":
            flags += ["--tmpfs", str(path)]
            sealed += ["--remount-ro", str(path)]  # Last, once all mount points in it are made.
        elif mount.kind == "link":
            flags += ["--symlink", source, str(path)]
        else:
            bind = "--bind-try" if mount.kind in _WRITABLE else "--ro-bind-try"
            flags += [bind, source, str(path)]
    flags += [*sealed, "--chdir", str(workdir)]
    return [program() or "bwrap", *_ISOLATION, *flags, "--", *argv]


def _pin_parents(mounts: dict[Path, Mount]) -> None:
    """A mount point cannot be renamed, but a directory above it can, and a forgery put in its
    place. So each writable directory above a guarded path becomes a mount point too."""
    for path, mount in list(mounts.items()):
        above = next((parent for parent in path.parents if parent in mounts), None)
        if above and mounts[above].kind == "write" and mount.kind not in _WRITABLE:
            for parent in path.parents[: len(path.parts) - len(above.parts) - 1]:
                mounts[parent] = Mount("write", parent)
