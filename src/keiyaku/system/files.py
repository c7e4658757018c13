"""Files: where the user's own are, and writing and removing them safely."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

_SET_ASIDE = ".removing-"


def keiyaku_home() -> Path:
    """Holds the user's own settings, archetypes and worktrees."""
    named = os.environ.get("KEIYAKU_HOME") or Path.home() / ".keiyaku"
    return Path(named).expanduser().resolve()


def write_atomically(path: Path, data: bytes, mode: int = 0o666, *, durable: bool = True) -> None:
    """A reader, or a crash, finds the old content or the new, and never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
            if durable:  # Otherwise a power cut may leave it empty.
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_tree(path: Path) -> None:
    """Remove a directory, if it is there. Links are removed and never followed."""
    if path.is_symlink() or path.is_file():
        path.unlink()
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        # Go's module cache, for one, makes its directories read-only.
        path.chmod(0o700)
        for parent, directories, _ in os.walk(path):
            for directory in (Path(parent, name) for name in directories):
                if not directory.is_symlink():
                    directory.chmod(0o700)
        shutil.rmtree(path)


def set_aside(path: Path) -> None:
    """Free its name at once, if it is there. `remove_set_aside` does the slow part later."""
    if os.path.lexists(path):
        path.rename(path.with_name(f"{_SET_ASIDE}{os.urandom(6).hex()}"))


def remove_set_aside(directory: Path) -> None:
    """Remove all that was set aside in it, whether just now or before a crash."""
    for path in directory.glob(f"{_SET_ASIDE}*"):
        with suppress(FileNotFoundError):  # Somebody else is removing it too.
            remove_tree(path)


def sha256_of(path: Path) -> str:
    import hashlib  # It loads OpenSSL, which the task commands have no use for.

    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
