"""Files: where the user's own are, and writing and removing them safely."""

import os
import shutil
from pathlib import Path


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


def sha256_of(path: Path) -> str:
    import hashlib  # It loads OpenSSL, which the task commands have no use for.

    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
