"""A login that the user's own agent has saved, of which a worker gets only the short-lived part.

A refresh token may work only once, and whoever spends it must save the next. So it never enters
the sandbox. The agent's own program refreshes the login outside, for one worker at a time.
"""

import hashlib
import json
import math
import os
import subprocess
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from keiyaku.akuma.providers import loose_json
from keiyaku.akuma.providers.base import Launcher, Setup
from keiyaku.akuma.providers.loose_json import Json
from keiyaku.system.locks import Lock
from keiyaku.system.units import Deadline

LOCK_NAME = "keiyaku-refresh.lock"
POLL_SECONDS = 0.5
RETRY_SECONDS = 60  # How long no worker tries again to refresh a token for which that failed.
REWRITE_SECONDS = 0.2


class LoginError(Exception):
    """The saved login cannot be used. The message says what the user must run."""


class Access(Struct, frozen=True):
    """What a worker may have of a login."""

    content: Json
    expires: float = math.inf

    @property
    def seconds_left(self) -> float:
        return self.expires - time.time()


class Errand(Struct, frozen=True):
    """How to make an agent refresh its login: its arguments, and the JSON lines to send it."""

    arguments: Sequence[str]
    requests: Sequence[Json]
    env: Mapping[str, str] = {}
    loads: Sequence[Path] = ()  # Code that it runs, apart from its own.


class SavedLogin(ABC):
    name: str  # The agent's.
    remedy: str  # What to run when the login has expired.
    early_seconds: float = 0  # How long before it expires to refresh it.
    # How long to wait, after a refresh has failed, in case the user's agent was making one too.
    patience_seconds: float = 0

    def __init__(self, path: Path, setup: Setup, launcher: Launcher) -> None:
        self.path = path
        self.setup = setup
        self.launcher = launcher
        self._closed = threading.Event()

    @abstractmethod
    def short_lived_part(self, saved: Json) -> Access | None:
        """None if the file holds no login that this worker uses."""

    def errand(self, access: Access, rejected: bool) -> Errand | None:
        """None if the agent cannot be made to refresh its login."""
        return None

    def current(self, rejected: Access | None = None) -> Access | None:
        """The login, refreshed first if it expires soon, or is the one that a server `rejected`."""
        access = self._read()
        if access and (access == rejected or access.seconds_left < self.early_seconds):
            access = self._refreshed(access, access == rejected)
        if access and access.seconds_left <= 0:
            raise LoginError(f"{self.name}'s login has expired. {self.remedy}")
        return access

    def follow(self, given: Access | None, give: Callable[[Access | None], None]) -> None:
        """Until `close`, keep the login fresh, and call `give` whenever it changes."""
        threading.Thread(target=self._follow, args=(given, give), daemon=True).start()

    def keep_copy(self) -> None:
        """Until `close`, keep the short-lived part where the agent looks for the whole."""
        access = self.current()
        self._put(access)
        self.follow(access, self._put)

    def close(self) -> None:
        self._closed.set()

    def _put(self, access: Access | None) -> None:
        content: Json = {}
        if access:
            content = access.content
        self.launcher.put(self.path, json.dumps(content).encode())

    def _follow(self, given: Access | None, give: Callable[[Access | None], None]) -> None:
        while not self._closed.wait(POLL_SECONDS):
            # The next round tries again. Meanwhile the model's server refuses an expired token.
            with suppress(LoginError, OSError):
                access = self.current()
                if access != given:
                    give(access)
                    given = access

    def _read(self) -> Access | None:
        # Some agents rewrite the file in place, so for a moment it is empty.
        rewritten = Deadline(REWRITE_SECONDS)
        saved = loose_json.read(self.path)
        while not saved and _is_empty(self.path) and not rewritten.passed:
            time.sleep(REWRITE_SECONDS / 10)
            saved = loose_json.read(self.path)
        return self.short_lived_part(saved)

    def _refreshed(self, stale: Access, rejected: bool) -> Access | None:
        errand = self.errand(stale, rejected)
        if errand is None or not self._is_beyond_workers(errand):
            return stale
        with Lock(self.path.with_name(LOCK_NAME)) as lock:
            # Another worker may have refreshed it, or failed to, while this one waited.
            if self._read() == stale and _claim_attempt(lock.path, stale):
                self._run(errand, lock)
                patience = Deadline(self.patience_seconds)
                while self._read() == stale and not patience.passed:
                    time.sleep(POLL_SECONDS)
            return self._read()

    def _run(self, errand: Errand, lock: Lock) -> None:
        """The errand inherits the lock, and goes on if this process is killed.

        To end it halfway could lose the new refresh token, after the old one has been spent.
        """
        env = {**self.launcher.user_env, **errand.env}
        entries = env.get("PATH", os.defpath).split(os.pathsep)
        env["PATH"] = os.pathsep.join(entry for entry in entries if self._is_safe(entry))
        script = Path(__file__).with_name("login_errand.py")
        runner = [sys.executable, "-I", "-S", str(script), json.dumps(errand.requests)]
        subprocess.run(
            [*runner, *self.setup.argv, *errand.arguments],
            cwd="/",  # No project's settings are found from here.
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[lock.fileno()],
            start_new_session=True,
        )

    def _is_beyond_workers(self, errand: Errand) -> bool:
        """Whether the errand runs nothing that this worker could have written."""
        words = [*self.setup.argv, *map(str, errand.loads)]
        return all(self._is_safe(word) for word in words if word.startswith(("/", ".")))

    def _is_safe(self, path: str) -> bool:
        if not os.path.isabs(path):
            return False
        if Path(path).is_relative_to(sys.prefix):  # Keiyaku itself runs from there.
            return True
        birth = self.setup.birth
        for directory in (birth.workdir, *birth.writable):
            if Path(path).is_relative_to(directory):
                return False
            if Path(path).resolve().is_relative_to(Path(directory).resolve()):
                return False
        return True


def copy_server_logins(launcher: Launcher, path: Path) -> None:
    """Hand in the user's logins to MCP servers, less their refresh tokens."""
    if path.exists():
        saved = _without_refresh_tokens(loose_json.read(path))
        launcher.put(path, json.dumps(saved).encode())


def _without_refresh_tokens(saved: Json) -> Json:
    kept = {}
    for key, value in saved.items():
        if isinstance(value, dict):
            kept[key] = _without_refresh_tokens(value)
        elif "refresh" not in key.lower():
            kept[key] = value
    return kept


def expiry(milliseconds: object) -> float:
    """A time as JavaScript writes it. A login with none is taken to have expired."""
    if isinstance(milliseconds, int | float):
        return milliseconds / 1000
    return 0


def _claim_attempt(record: Path, stale: Access) -> bool:
    """Note an attempt to refresh this token, unless one has just been made."""
    digest = hashlib.sha256(json.dumps(stale.content, sort_keys=True).encode()).hexdigest()
    if record.read_text() == digest and time.time() - record.stat().st_mtime < RETRY_SECONDS:
        return False
    record.write_text(digest)
    return True


def _is_empty(path: Path) -> bool:
    try:
        return path.stat().st_size == 0
    except OSError:
        return False
