"""The operations that watch and read workers. A worker reads only its own tree's conversations."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

from msgspec import Struct

from keiyaku.akuma import rights, views
from keiyaku.akuma.model.events import Activity, Text
from keiyaku.akuma.model.records import Life, Worker
from keiyaku.akuma.store import names
from keiyaku.akuma.store.database import Store
from keiyaku.akuma.supervisor import lifecycle, waiting
from keiyaku.akuma.supervisor.waiting import Result
from keiyaku.akuma.views import Said, Status, TurnView
from keiyaku.api.operation import DEFAULT_ROWS, Listing, Operations, operation
from keiyaku.errors import Refused, Usage

DEFAULT_TURNS = 10


class Waited(Struct, frozen=True):
    rows: list[Status]
    total: int
    timed_out: bool


class History(Struct, frozen=True):
    id: str
    life: Life
    rows: list[TurnView]
    total: int
    pending: list[Said]


class AkumaQueries(Operations):
    @cached_property
    def _store(self) -> Store:
        return Store(self.session.world)

    @operation("akuma.result", needs=None)
    def result(self, message: int, *, timeout: float | None = None) -> Result:
        """Wait for the answer to the message of a receipt. Running out of time stops nothing."""
        if not (found := self._store.messages("id = ?", message)):
            raise Refused("unknown-message", f"there is no message {message}")
        self._readable(found[0].worker)
        return waiting.result(self._store, found[0], timeout, self._report)

    @operation("akuma.wait", needs=None)
    def wait(
        self,
        workers: Sequence[str],
        *,
        until: Literal["any", "all"] = "any",
        timeout: float | None = None,
    ) -> Waited:
        enough = any if until == "any" else all
        for now in waiting.watch(self._store, self._several(workers), timeout):
            if done := enough(worker.life != "running" for worker in now):
                break
        return Waited([self._status(worker) for worker in now], len(now), not done)

    @operation("akuma.idle", needs=None)
    def idle(self, name: str, *, timeout: float | None = None) -> Status:
        """Wait until the worker has no work and its agent has no process."""
        for (worker,) in waiting.watch(self._store, [self._find(name).id], timeout):
            if worker.life in ("paused", "hung") or (worker.life != "running" and not worker.run):
                break
        return self._status(worker)

    @operation("akuma.status", needs=None)
    def status(self, name: str) -> Status:
        return self._status(self._find(name))

    @operation("akuma.exists", needs=None)
    def exists(self, name: str) -> bool:
        return names.lookup(self._store, name) is not None

    @operation("akuma.ls", needs=None)
    def ls(self, pattern: str = "aku/", *, limit: int = DEFAULT_ROWS) -> Listing[Status]:
        """The workers that match a glob or work on a contract, the last active first."""
        store = self._store
        found = names.matching(store, pattern)
        rows = [self._status(lifecycle.observe(store, worker)) for worker in found[:limit]]
        return Listing(rows, len(found))

    @operation("akuma.history", needs=None)
    def history(
        self,
        name: str,
        *,
        before: int | None = None,
        since: int | None = None,
        limit: int = DEFAULT_TURNS,
    ) -> History:
        """Turns in brief: the last ones, or with `since` the first ones after that turn."""
        store, worker = self._store, self._readable(name)
        end = store.turn_count(worker.id) + 1
        numbers = range(max(since or 0, 0) + 1, end if before is None else min(before, end))
        shown = numbers[max(len(numbers) - limit, 0) :] if since is None else numbers[:limit]
        turns = filter(None, (store.turn(worker.id, number) for number in shown))
        rows = [views.turn_view(store, worker.id, turn, whole=False) for turn in turns]
        pending = views.waiting_messages(store, worker.id, limit)
        return History(worker.id, worker.life, rows, len(numbers), pending)

    @operation("akuma.turn", needs=None)
    def turn(self, name: str, number: int | None = None) -> TurnView:
        """One turn in full; by default the last that has ended."""
        store, worker = self._store, self._readable(name)
        count = store.turn_count(worker.id)
        wanted = ((worker.turn or count + 1) - 1) if number is None else number
        if not (turn := store.turn(worker.id, wanted) if wanted <= count else None):
            missing = "finished turn" if number is None else f"turn/{number}"
            hint = f"keiyaku history {worker.id}"
            raise Refused("unknown-turn", f"{worker.id} has no {missing}", hint)
        return views.turn_view(store, worker.id, turn, whole=True)

    def _caller(self) -> Worker | None:
        return rights.caller(self._store, self.session.worker.id) if self.session.worker else None

    def _readable(self, name: str) -> Worker:
        worker, caller = self._find(name), self._caller()
        if caller and caller.id != worker.id:
            rights.require_descendant(self._store, caller, worker, "read the conversation of")
        return worker

    def _status(self, worker: Worker) -> Status:
        status, caller = views.status(self._store, worker), self.session.worker
        own = not caller or any(one.id == caller.id for one in self._store.lineage(worker))
        return status if own else views.from_outside(status)

    def _find(self, name: str) -> Worker:
        return lifecycle.observe(self._store, names.one(self._store, name))

    def _several(self, workers: Sequence[str]) -> list[str]:
        if not workers:
            raise Usage("usage", "name at least one worker")
        return names.several(self._store, [workers] if isinstance(workers, str) else list(workers))

    def _report(self, event: Activity) -> None:
        if not isinstance(event, Text):
            self.session.progress(views.describe(event))
