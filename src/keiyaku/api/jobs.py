"""The operations on jobs. A worker sees only its own."""

import os
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import asdict

from keiyaku.akuma.providers import registry
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.api.operation import DEFAULT_ROWS, Listing, Operations, operation
from keiyaku.errors import KeiyakuError, Refused, TimedOut, Usage
from keiyaku.jobs.store import Job, JobStore
from keiyaku.sandbox import modes
from keiyaku.sandbox.model import Mode
from keiyaku.system.text import MIB

STOP_SECONDS = 15
DEFAULT_LINES = 100


class AwaitedJob(Job, frozen=True):
    """A job as it was when a wait for it ended."""

    def failure(self) -> KeiyakuError | None:
        if self.state == "succeeded":
            return None
        message = f"{self.id}: {self.state}"
        hint = f"keiyaku job logs {self.id}"
        if self.state == "running":
            return TimedOut(self.state, message, hint)
        return Refused(self.state, message, hint)


class KilledJob(Job, frozen=True):
    """A job as it was after it had been told to stop."""

    def failure(self) -> KeiyakuError | None:
        if self.state == "running":
            return Refused("hung", f"{self.id} would not stop")
        return None


class JobLog(Struct, frozen=True):
    id: str
    state: str
    log: str


class Jobs(Operations):
    """A job is named by its id or its key."""

    @operation("job.start", needs="job.start")
    def start(
        self,
        command: Sequence[str],
        *,
        key: str | None = None,
        verify: str | None = None,
        writable: Sequence[str] = (),
    ) -> Job:
        """Run a long command that outlives its caller. `verify` runs after it has succeeded."""
        session = self.session
        if not command:
            raise Usage("usage", "a job needs a command, as a list of words")
        mode = self._confinement(writable)
        session.world.note_address()
        wanted = Job(
            command=tuple(command),
            workdir=str(session.cwd),
            writable=tuple(str((session.cwd / path).resolve()) for path in writable),
            verify=verify,
            owner=self._owner or "",
            confinement=modes.label(mode),
        )
        started = self._store.start(wanted, key)
        if (started.command, started.workdir) != (wanted.command, wanted.workdir):
            session.progress(f"nothing was started: the key {key} belongs to another command")
        return started

    @operation("job.status", needs=None, reads=True)
    def status(self, job: str) -> Job:
        """A job's state and exit status."""
        return self._store.find(job, self._owner)

    @operation("job.wait", needs=None, reads=True)
    def wait(self, job: str, *, timeout: float | None = None) -> AwaitedJob:
        """Wait for a job to end, or for `timeout` seconds. Running out of time stops nothing."""
        found = self._store.wait(self.status(job).id, timeout)
        return AwaitedJob(**asdict(found))

    @operation("job.logs", needs=None, reads=True)
    def logs(self, job: str, *, lines: int = DEFAULT_LINES) -> JobLog:
        """The end of what a job has printed."""
        found = self.status(job)
        with self._store.file(found.id, "log").open("rb") as log:
            size = log.seek(0, os.SEEK_END)
            log.seek(max(0, size - MIB))
            last = log.read().decode(errors="replace").splitlines()
        if size > MIB or len(last) > lines:
            self.session.progress(f"(earlier lines not shown; all are in {log.name})")
        return JobLog(found.id, found.state, "\n".join(last[-lines:]))

    @operation("job.kill", needs="job.start")
    def kill(self, job: str) -> KilledJob:
        """Stop a job, and all that it started."""
        id = self.status(job).id
        self._store.update(id, stopping=True)
        return KilledJob(**asdict(self._store.wait(id, STOP_SECONDS)))

    @operation("job.ls", needs=None, reads=True)
    def ls(self, *, limit: int = DEFAULT_ROWS) -> Listing[Job]:
        """Jobs, the latest first."""
        found = self._store.all(self._owner)
        return Listing(found[:limit], len(found))

    def _confinement(self, writable: Sequence[str]) -> Mode:
        """How a new job is confined. A worker's job is confined as that worker is."""
        if self._owner is None:
            modes.require(self.session.world)
            return modes.mode(self.session.world)
        birth = WorkerStore(self.session.world).worker(self._owner).birth
        provider = registry.find(birth.archetype.provider).capabilities
        # A guarded agent is held only by its own sandbox and by asking first. A job would run
        # outside both. That is no gain to a worker whose commands already run that way.
        commands_run_freely = provider.runs_users_command or provider.has_own_tools
        escapes_agent = birth.mode == "guarded" and not commands_run_freely
        if escapes_agent or writable:
            raise Refused("not-allowed", "a worker's job cannot have more than the worker has")
        return birth.mode

    @cached_property
    def _store(self) -> JobStore:
        return JobStore(self.session.world)

    @property
    def _owner(self) -> str | None:
        if self.session.worker:
            return self.session.worker.id
        return None
