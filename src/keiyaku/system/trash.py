"""Removing trees without waiting for it."""

import os
import stat
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from keiyaku.system.files import remove_tree


class Trash:
    """A directory on the same file system as whatever is put in it."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._taken: list[Path] = []

    def take(self, path: Path) -> None:
        """Get it out of the way, if it is there. No link is followed."""
        try:
            mode = path.lstat().st_mode
        except (FileNotFoundError, NotADirectoryError):
            return
        if not stat.S_ISDIR(mode):
            path.unlink()
            return
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.chmod(0o700)  # To move a directory is to write it.
        self._taken.append(path.rename(self._root / os.urandom(8).hex()))

    def empty_later(self) -> None:
        """Have another process remove what was taken."""
        if not self._taken:
            return
        script = 'rm -rf -- "$@" || { chmod -R u+rwx -- "$@"; rm -rf -- "$@"; }'
        # If there is too much for one command line, `empty` removes it.
        with suppress(OSError):
            process = subprocess.Popen(
                ["/bin/sh", "-c", script, "keiyaku", *self._taken],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={"PATH": os.defpath},
                start_new_session=True,
            )
            threading.Thread(target=process.wait, daemon=True).start()
        self._taken = []

    def empty(self) -> None:
        """Remove all that it holds, whoever put it there."""
        for path in self._root.glob("*"):
            with suppress(OSError):  # Somebody else is at it too.
                remove_tree(path)
