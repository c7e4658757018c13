"""The operations on jobs. A worker sees only its own."""

import os
from collections.abc import Sequence
from functools import cached_property

from keiyaku import sandbox
from keiyaku.akuma.store.database import Store
from keiyaku.api.operation import DEFAULT_ROWS, Listing, Operations, operation
from keiyaku.errors import Refused, Usage
from keiyaku.jobs.store import Job, JobStore
from keiyaku.system.text import MIB

STOP_SECONDS = 15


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
        session, owner = self.session, self._owner
        if not command or isinstance(command, str):
            raise Usage("usage", "a job needs a command, as a list of words")
        birth = Store(session.world).worker(owner).birth if owner else None
        mode = birth.mode if birth else sandbox.mode(session.world)
        # Unconfined, it would be a way round an agent's own sandbox and its requests.
        asks = birth and birth.archetype.provider not in ("command", "api")
        goes_round = asks and mode == "guarded"
        if goes_round or (birth and writable):
            raise Refused("not-allowed", "a worker's job cannot have more than the worker has")
        session.world.note_address()
        job = Job(
            command=tuple(command),
            workdir=str(session.cwd),
            writable=tuple(str((session.cwd / path).resolve()) for path in writable),
            verify=verify,
            owner=owner or "",
            confinement=sandbox.label(mode),
        )
        started = self._store.start(job, key)
        if (started.command, started.workdir) != (job.command, job.workdir):
            session.progress(f"nothing was started: the key {key} belongs to another command")
        return started

    @operation("job.status", needs=None)
    def status(self, job: str) -> Job:
        """A job's state and exit status."""
        return self._store.find(job, self._owner)

    @operation("job.wait", needs=None)
    def wait(self, job: str, *, timeout: float | None = None) -> Job:
        """Wait for a job to end. Running out of time stops nothing."""
        return self._store.wait(self.status(job).id, timeout)

    @operation("job.logs", needs=None)
    def logs(self, job: str, *, lines: int = 100) -> str:
        """The end of what a job has printed."""
        with self._store.file(self.status(job).id, "log").open("rb") as log:
            skipped = log.seek(max(0, log.seek(0, os.SEEK_END) - MIB))
            last = log.read().decode(errors="replace").splitlines()
        if skipped or len(last) > lines:
            self.session.progress(f"(earlier lines not shown; all are in {log.name})")
        return "\n".join(last[-lines:])

    @operation("job.kill", needs="job.start")
    def kill(self, job: str) -> Job:
        """Stop a job, and all that it started."""
        self._store.update(self.status(job).id, stopping=True)
        return self.wait(job, timeout=STOP_SECONDS)

    @operation("job.ls", needs=None)
    def ls(self, *, limit: int = DEFAULT_ROWS) -> Listing[Job]:
        """Jobs, the latest first."""
        found = self._store.all(self._owner)
        return Listing(found[:limit], len(found))

    @cached_property
    def _store(self) -> JobStore:
        return JobStore(self.session.world)

    @property
    def _owner(self) -> str | None:
        return self.session.worker.id if self.session.worker else None
