"""The operations that watch and read workers. A worker reads only its own tree's conversations."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct, to_builtins
from msgspec.structs import asdict

from keiyaku.akuma import rights, views
from keiyaku.akuma.model.events import Activity, Text
from keiyaku.akuma.model.records import Life, Worker
from keiyaku.akuma.store import names
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.akuma.supervisor import lifecycle, waiting
from keiyaku.akuma.supervisor.waiting import Result
from keiyaku.akuma.views import MessageView, Status, TurnView
from keiyaku.api.operation import DEFAULT_ROWS, Listing, Operations, operation
from keiyaku.errors import KeiyakuError, Refused, TimedOut, Usage
from keiyaku.system.text import storable

DEFAULT_TURNS = 10


class Waited(Struct, frozen=True):
    rows: list[Status]
    total: int
    timed_out: bool
    contracts: dict[str, str] = {}  # How each contract that was named now stands.

    def failure(self) -> KeiyakuError | None:
        if self.timed_out:
            return TimedOut("timeout", "the wait ran out; the work goes on")
        return None


class Answer(Struct, frozen=True):
    """A `Result`, with what it takes to tell a user about it.

    `Result.failure` is a field of the SDK, so the method of that name has to be here.
    """

    result: Result
    confinement: str
    how_to_resume: str  # Empty unless the worker is paused.

    @property
    def as_json(self) -> dict[str, Any]:
        """The keys that `keiyaku ask --json` prints, besides `ok` and `error`."""
        keys: dict[str, Any] = to_builtins(self.result)
        keys["confinement"] = self.confinement
        del keys["error"]
        if self.result.reason != "answered":
            del keys["answer"]
        return keys

    def failure(self) -> KeiyakuError | None:
        result = self.result
        worker = result.id
        if result.reason == "answered":
            return None
        if result.reason == "timeout":
            message = f"{worker} has not answered yet, and works on"
            hint = f"keiyaku wait {worker}, then keiyaku history {worker} --last"
            return TimedOut("timeout", message, hint, **self.as_json)
        if result.pause:
            message = f"{worker} is paused: {result.error}"
            return Refused("paused", message, self.how_to_resume, **self.as_json)
        message = f"{worker} gave no answer: {result.error}"
        return Refused(result.reason, message, f"keiyaku history {worker}", **self.as_json)


class Idle(Status, frozen=True, kw_only=True):
    """A worker's status when `idle` returned, and why that was."""

    reason: Literal["completed", "paused", "deadline"]


class History(Struct, frozen=True):
    id: str
    life: Life
    rows: list[TurnView]
    total: int
    pending: list[MessageView]


class AkumaQueries(Operations):
    @cached_property
    def _store(self) -> WorkerStore:
        return WorkerStore(self.session.world)

    @operation("akuma.result", needs=None, reads=True)
    def answer(self, message: int, *, timeout: float | None = None) -> Answer:
        """Wait for the answer to the message of a receipt. Running out of time stops nothing."""
        found = self._store.find_message(message)
        if found is None:
            raise Refused("unknown-message", f"there is no message {message}")
        self._readable(found.worker)
        result = waiting.result(self._store, found, timeout, self._report)
        status = views.status(self._store, self._store.worker(found.worker))
        return Answer(result, status.confinement, views.how_to_resume(status))

    def result(self, message: int, *, timeout: float | None = None) -> Result:
        """Like `answer`, for a program that wants the result alone."""
        return self.answer(message, timeout=timeout).result

    @operation("akuma.wait", needs=None, reads=True)
    def wait(
        self,
        workers: Sequence[str],
        *,
        until: Literal["any", "all"] = "any",
        timeout: float | None = None,
    ) -> Waited:
        """Wait until any of the workers, or all of them, are no longer running.

        A contract stands for its workers, and the wait then outlasts its checks and its run too.
        """
        enough = any if until == "any" else all
        if isinstance(workers, str):
            workers = [workers]
        contracts = self._contracts_among(workers)
        if contracts:
            others = [name for name in workers if name not in contracts]
            return self._wait_with_contracts([*contracts.values()], others, enough, timeout)
        for current in waiting.watch(self._store, self._several(workers), timeout):
            done = enough(worker.life != "running" for worker in current)
            if done:
                break
        rows = [self._status(worker) for worker in current]
        return Waited(rows, len(rows), timed_out=not done)

    @operation("akuma.idle", needs=None, reads=True)
    def idle(self, name: str, *, timeout: float | None = None) -> Idle:
        """Wait until the worker has no work and its agent has no process."""
        for (worker,) in waiting.watch(self._store, [self._find(name).id], timeout):
            if worker.life == "paused":
                return Idle(**asdict(self._status(worker)), reason="paused")
            if worker.life == "hung" or (worker.life != "running" and not worker.supervisor_id):
                return Idle(**asdict(self._status(worker)), reason="completed")
        return Idle(**asdict(self._status(worker)), reason="deadline")

    @operation("akuma.status", needs=None, reads=True)
    def status(self, name: str) -> Status:
        """The state of one worker."""
        return self._status(self._find(name))

    @operation("akuma.exists", needs=None, reads=True)
    def exists(self, name: str) -> bool:
        """Whether a worker has this name."""
        return names.lookup(self._store, name) is not None

    @operation("akuma.ls", needs=None, reads=True)
    def ls(self, pattern: str = "aku/", *, limit: int = DEFAULT_ROWS) -> Listing[Status]:
        """The workers that match a glob or work on a contract, the last active first."""
        store = self._store
        found = names.matching(store, pattern, self.session.repo)
        rows = [self._status(lifecycle.observe(store, worker)) for worker in found[:limit]]
        return Listing(rows, len(found))

    @operation("akuma.history", needs=None, reads=True)
    def history(
        self,
        name: str,
        *,
        before: int | None = None,
        since: int | None = None,
        limit: int = DEFAULT_TURNS,
    ) -> History:
        """Turns in brief: the last ones, or with `since` the first ones after that turn."""
        store = self._store
        worker = self._readable(name)
        end = store.turn_count(worker.id) + 1
        if before is not None:
            end = min(before, end)
        if since is None:
            numbers = range(1, end)
            shown = numbers[-limit:]
        else:
            numbers = range(max(since, 0) + 1, end)
            shown = numbers[:limit]
        rows = []
        for number in shown:
            turn = store.turn(worker.id, number)
            if turn:
                rows.append(views.turn_view(store, worker.id, turn, whole=False))
        pending = views.waiting_messages(store, worker.id, limit)
        return History(worker.id, worker.life, rows, len(numbers), pending)

    @operation("akuma.turn", needs=None, reads=True)
    def turn(
        self, name: str, number: int | None = None, *, start: int = 0, end: int | None = None
    ) -> TurnView:
        """One turn in full; by default the last that has ended.

        `start` and `end` choose some of its events, as a slice does.
        """
        store = self._store
        worker = self._readable(name)
        count = store.turn_count(worker.id)
        missing = f"turn/{number}"
        if number is None:
            missing = "finished turn"
            number = count
            if worker.turn:
                number = worker.turn - 1
        turn = None
        if number <= count:  # A larger number might not fit into SQLite's integers.
            turn = store.turn(worker.id, number)
        if turn is None:
            hint = f"keiyaku history {worker.id}"
            raise Refused("unknown-turn", f"{worker.id} has no {missing}", hint)
        return views.turn_view(store, worker.id, turn, whole=True, part=slice(start, end))

    def _caller(self) -> Worker | None:
        """The worker that is calling, or None for the user."""
        if self.session.worker is None:
            return None
        return rights.caller(self._store, self.session.worker.id)

    def _readable(self, name: str) -> Worker:
        """The named worker, if the caller may read its conversation."""
        worker = self._find(name)
        caller = self._caller()
        if caller and caller.id != worker.id:
            rights.require_descendant(self._store, caller, worker, "read the conversation of")
        return worker

    def _status(self, worker: Worker) -> Status:
        status = views.status(self._store, worker)
        caller = self.session.worker
        if caller is None or any(one.id == caller.id for one in self._store.lineage(worker)):
            return status
        return views.from_outside(status)

    def _find(self, name: str) -> Worker:
        return lifecycle.observe(self._store, names.one(self._store, name))

    def _contracts_among(self, typed: Sequence[str]) -> dict[str, str]:
        """The ids of the contracts that some of these names mean."""
        unknown = [name for name in typed if not names.lookup(self._store, name)]
        if not unknown or not (self.session.repo.state / "contracts").exists():
            return {}
        from keiyaku.api.contract_waits import ContractWaits  # Workers alone need none of that.

        waits = ContractWaits(self.session)
        ids = {name: names.contract_id(storable(name)) for name in unknown}
        return {name: id for name, id in ids.items() if waits.exists(id)}

    def _wait_with_contracts(
        self,
        contracts: Sequence[str],
        others: Sequence[str],
        enough: Callable[[Iterable[bool]], bool],
        timeout: float | None,
    ) -> Waited:
        from keiyaku.api.contract_waits import ContractWaits

        store = self._store
        waits = ContractWaits(self.session)
        named = names.several(store, list(others), self.session.repo)
        for current in waiting.watch(store, named, timeout):
            at_rest = [worker.life != "running" for worker in current]
            for id in contracts:  # It may have new workers by now, such as a reviewer.
                stored = names.matching(store, id, self.session.repo)
                own = [lifecycle.observe(store, worker) for worker in stored]
                at_rest.append(waits.is_at_rest(id, own, enough))
                current += [worker for worker in own if worker.id not in named]
            done = enough(at_rest)
            if done:
                break
        rows = [self._status(worker) for worker in current]
        return Waited(rows, len(rows), not done, {id: waits.situation(id) for id in contracts})

    def _several(self, workers: Sequence[str]) -> list[str]:
        if not workers:
            raise Usage("usage", "name at least one worker")
        if isinstance(workers, str):
            workers = [workers]
        return names.several(self._store, list(workers), self.session.repo)

    def _report(self, event: Activity) -> None:
        if not isinstance(event, Text):
            self.session.progress(views.describe(event))
