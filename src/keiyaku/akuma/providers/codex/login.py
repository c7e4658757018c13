"""Keeping a confined Codex's copy of the login in step with the user's.

The real file cannot be mounted: Codex saves by rename, which fails on a mount point only after
the old refresh token has been spent.
"""

import os
import threading
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from keiyaku.system.files import write_atomically

NAME = "auth.json"
POLL_SECONDS = 0.1
MAX_BYTES = 1 << 20


class Tokens(msgspec.Struct):
    account_id: str | None = None


class Login(msgspec.Struct):
    tokens: Tokens
    last_refresh: datetime


def is_refresh(new: bytes, old: bytes) -> bool:
    """Whether `new` is the same account as `old`, refreshed later."""
    with suppress(msgspec.DecodeError, TypeError):  # A time with no zone raises TypeError.
        after = msgspec.json.decode(new, type=Login)
        before = msgspec.json.decode(old, type=Login)
        return after.tokens == before.tokens and after.last_refresh > before.last_refresh
    return False


class LoginMirror:
    """Copies the user's login into the worker's directory, and a refreshed one back out."""

    def __init__(self, home: Path, own: Path) -> None:
        self._real = (home / NAME).resolve()
        # The worker can write there, so no link in it is followed.
        self._own = os.open(own, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        self._closed = threading.Event()
        self._reconcile()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _watch(self) -> None:
        closed = False
        while not closed:
            closed = self._closed.wait(POLL_SECONDS)
            with suppress(OSError):  # The next round tries again.
                self._reconcile()
        os.close(self._own)

    def _reconcile(self) -> None:
        if not self._real.exists():
            with suppress(FileNotFoundError):
                os.unlink(NAME, dir_fd=self._own)
            return
        real = self._real.read_bytes()
        copy = b""
        with suppress(OSError), open(NAME, "rb", opener=self._open) as file:
            copy = file.read(MAX_BYTES)
        if is_refresh(copy, real):
            write_atomically(self._real, copy, 0o600)
        elif copy != real:
            draft = f"{NAME}.{os.urandom(4).hex()}"
            with open(draft, "xb", opener=self._open) as file:
                file.write(real)
            os.replace(draft, NAME, src_dir_fd=self._own, dst_dir_fd=self._own)

    def _open(self, name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=self._own)
