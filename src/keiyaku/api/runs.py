"""The operations on stored runs. Starting one is in `run/operations.py`."""

import os
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import asdict

from keiyaku.api.akuma_handles import Akumas
from keiyaku.api.operation import DEFAULT_ROWS, Listing, Operations, Session, operation
from keiyaku.contract.record.store import Repository
from keiyaku.errors import KeiyakuError, Refused, TimedOut, Usage
from keiyaku.run_store import WORKING, Run, RunStore
from keiyaku.system.locks import is_held
from keiyaku.system.text import printable
from keiyaku.world import World

STOP_SECONDS = 60
LOG_BYTES = 32_000


class AwaitedRun(Run, frozen=True):
    """A run as it was when a wait for it ended."""

    def failure(self) -> KeiyakuError | None:
        if self.is_alive:
            return TimedOut("running", f"{self.id} is still {self.state}")
        if self.state == "lost":
            return Refused("lost", f"{self.id} was killed", "the same command takes its work up")
        if self.error_code:
            return Refused(self.error_code, self.error_message)
        return None


class StoppedRuns(Struct, frozen=True):
    rows: list[Run]
    total: int

    def failure(self) -> KeiyakuError | None:
        for run in self.rows:
            if run.stop_now and run.is_alive:
                return Refused("hung", f"{run.id} would not stop")
        return None


class LogEnd(Struct, frozen=True):
    text: str
    is_whole: bool


class StoredRuns(Operations):
    """A worker sees only the runs that it started."""

    @operation("run.ls", needs=None, reads=True)
    def ls(self, *, limit: int = DEFAULT_ROWS) -> Listing[Run]:
        """Runs, the live ones first."""
        found = self._store.all(self._owner)
        return Listing(found[:limit], len(found))

    @operation("run.status", needs=None, reads=True)
    def status(self, run: str) -> Run:
        """A run's options, spending and log, and what has come of each of its contracts."""
        return self._store.find(run, self._owner)

    @operation("run.log", needs=None, reads=True)
    def log(self, run: str) -> LogEnd:
        """The end of a run's log."""
        if self.session.worker:
            message = "a worker may not read a run's log, which can tell of hidden tests"
            raise Refused("not-allowed", message, "the run's status has each contract's outcome")
        with suppress(FileNotFoundError), open(self.status(run).log, "rb") as file:
            start = max(0, file.seek(0, os.SEEK_END) - LOG_BYTES)
            file.seek(start)
            text = file.read(LOG_BYTES).decode(errors="replace")
            if start:
                text = text.partition("\n")[2] or text
            return LogEnd(printable(text), is_whole=not start)
        return LogEnd("", is_whole=True)

    @operation("run.wait", needs=None, reads=True)
    def wait(self, run: str, *, timeout: float | None = None) -> AwaitedRun:
        """Wait for a run to end, or for `timeout` seconds. It fails as that run does."""
        return AwaitedRun(**asdict(self._store.wait(self.status(run).id, timeout)))

    @operation("run.stop", needs="contract.bind")
    def stop(self, run: str | None = None, *, all: bool = False, now: bool = False) -> StoppedRuns:
        """Have a run, or `all` runs, start nothing new. `now` stops the turns under way too.

        All work is kept.
        """
        if all == (run is not None):
            raise Usage("usage", "stop takes one of: a run, --all")
        store = self._store
        if run is None:
            asked = [each for each in store.alive() if self._owner in (None, each.owner)]
        else:
            asked = [self.status(run)]
        rows = []
        for each in asked:
            rows.append(store.update(each.id, state="stopping", stop_now=now or each.stop_now))
        if now:
            rows = [store.wait(each.id, STOP_SECONDS) for each in rows]
            for each in rows:
                self._stop_turns_left_by(each)
        return StoppedRuns(rows, len(rows))

    def _stop_turns_left_by(self, run: Run) -> None:
        """The workers of a run that was killed finish their turns, unless they are stopped."""
        session = self.session
        where = World.at(run.repository)
        repo = Repository(where)
        akumas = Akumas(Session(session.world, repo=where, worker=session.worker))
        for id, row in run.contracts.items():
            if row.outcome != WORKING or is_held(repo.locks.run(repo.journal.get(id).race).path):
                continue
            for worker in akumas.ls(id).rows:
                akumas.stop_turn(worker.id)

    @property
    def _store(self) -> RunStore:
        return RunStore(self.session.world)

    @property
    def _owner(self) -> str | None:
        if self.session.worker:
            return self.session.worker.id
        return None
