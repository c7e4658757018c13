"""The operations on workers, over plain values. `api.akuma` adds handles and typed answers."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

from msgspec import Struct

from keiyaku import confinement
from keiyaku.akuma import birth, inbox, names, runs, schemas, stopping, views, waiting
from keiyaku.akuma.events import Activity, Text
from keiyaku.akuma.records import Archetype, Birth, Delivery, Life, Worker
from keiyaku.akuma.schemas import JsonSchema
from keiyaku.akuma.store import Store
from keiyaku.akuma.views import Said, Status, TurnView
from keiyaku.akuma.waiting import Result
from keiyaku.api.operation import DEFAULT_ROWS, Listing, Operations, operation
from keiyaku.errors import Refused, Usage
from keiyaku.system.text import PROMPT_LIMIT, check_size

DEFAULT_TURNS = 10


class Receipt(Struct, frozen=True):
    id: str
    life: Life
    alias: str | None
    workdir: str
    confinement: str
    message: int | None
    delivery: Delivery | None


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


class AkumaOperations(Operations):
    @cached_property
    def _store(self) -> Store:
        return Store(self.session.world)

    @operation("akuma.archetype", needs=None)
    def archetype(self, name: str) -> Archetype:
        """The archetype, once it is known that a worker of it could start."""
        return self._conceive(name).archetype

    @operation("akuma.call", needs="akuma.call")
    def create(
        self,
        archetype: str,
        prompt: str | None = None,
        *,
        alias: str | None = None,
        contract: str | None = None,
        workdir: str | None = None,
        schema: JsonSchema | None = None,
        allowed: Sequence[str] = (),
        writable: Sequence[str] = (),
        readonly: bool = False,
        bare: bool = False,
        key: str | None = None,
    ) -> Receipt:
        """Give birth to a worker. The same `key` again returns the first, and starts nothing."""
        store = self._store
        _check_message(prompt, schema, key)
        if not (known := store.workers("key = ?", key)):
            new = self._conceive(archetype, contract, workdir, allowed, writable, readonly, bare)
            alias = None if alias is None else names.alias(alias)
            with store.db.write():
                if not (known := store.workers("key = ?", key)):  # A racing call may have won.
                    known = [store.worker(store.add(new, alias, key))]
                    if prompt is not None:
                        inbox.post(store, known[0].id, prompt, key=inbox.FIRST, schema=schema)
        worker = known[0].id
        self.session.effects.append(f"{worker} was called, and lives on")
        first = inbox.keyed(store, worker, inbox.FIRST)
        runs.wake(store, worker)
        return self._receipt(worker, first.id if first else None)

    @operation("akuma.tell", needs="akuma.tell")
    def send(
        self,
        name: str,
        prompt: str,
        *,
        own_turn: bool = False,
        schema: JsonSchema | None = None,
        interrupt: bool = False,
        key: str | None = None,
    ) -> Receipt:
        """Store a message and wake the worker. It may join a turn, unless it needs its own."""
        store = self._store
        _check_message(prompt, schema, key)
        worker = self._find(name)
        if earlier := inbox.keyed(store, worker.id, key):
            return self._receipt(worker.id, earlier.id)
        birth.check_startable(worker.birth)
        steers = not own_turn and schema is None
        message = inbox.post(
            store, worker.id, prompt, key=key, schema=schema, steers=steers, interrupt=interrupt
        )
        self.session.effects.append(f"{worker.id} has the message, and works on")
        runs.wake(store, worker.id)
        return self._receipt(worker.id, message)

    @operation("akuma.result", needs=None)
    def result(self, message: int, *, timeout: float | None = None) -> Result:
        """Wait for the answer to the message of a receipt. Running out of time stops nothing."""
        if not (found := self._store.messages("id = ?", message)):
            raise Refused("unknown-message", f"there is no message {message}")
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
        return Waited([views.status(self._store, worker) for worker in now], len(now), not done)

    @operation("akuma.idle", needs=None)
    def idle(self, name: str, *, timeout: float | None = None) -> Status:
        """Wait until the worker has no work and its agent has no process."""
        for (worker,) in waiting.watch(self._store, [self._find(name).id], timeout):
            if worker.life in ("paused", "hung") or (worker.life != "running" and not worker.run):
                break
        return views.status(self._store, worker)

    @operation("akuma.kill", needs="akuma.kill")
    def kill(self, workers: Sequence[str]) -> Listing[Status]:
        """Stop the workers' processes. Their history and pending messages are kept."""
        doomed = self._several(workers)
        self.session.effects += [f"{worker} was told to stop" for worker in doomed]
        stopping.kill(self._store, doomed)
        return Listing([self.status(worker) for worker in doomed], len(doomed))

    @operation("akuma.status", needs=None)
    def status(self, name: str) -> Status:
        return views.status(self._store, self._find(name))

    @operation("akuma.exists", needs=None)
    def exists(self, name: str) -> bool:
        return names.lookup(self._store, name) is not None

    @operation("akuma.ls", needs=None)
    def ls(self, pattern: str = "aku/", *, limit: int = DEFAULT_ROWS) -> Listing[Status]:
        """The workers that match a glob or work on a contract, the last active first."""
        store = self._store
        found = names.matching(store, pattern)
        rows = [views.status(store, runs.observe(store, worker)) for worker in found[:limit]]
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
        store, worker = self._store, self._find(name)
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
        store, worker = self._store, self._find(name)
        count = store.turn_count(worker.id)
        wanted = ((worker.turn or count + 1) - 1) if number is None else number
        if not (turn := store.turn(worker.id, wanted) if wanted <= count else None):
            missing = "finished turn" if number is None else f"turn/{number}"
            hint = f"keiyaku history {worker.id}"
            raise Refused("unknown-turn", f"{worker.id} has no {missing}", hint)
        return views.turn_view(store, worker.id, turn, whole=True)

    def _conceive(
        self,
        name: str,
        contract: str | None = None,
        workdir: str | None = None,
        allowed: Sequence[str] = (),
        writable: Sequence[str] = (),
        readonly: bool = False,
        bare: bool = False,
    ) -> Birth:
        from keiyaku.akuma import archetypes  # It brings YAML, which only a birth needs.

        session = self.session
        archetype = archetypes.find(session.world, name)
        opened = (*archetype.writable, *writable)
        new = Birth(
            archetype=archetype,
            mode=confinement.mode(session.world),
            workdir=birth.directory(workdir or ".", session.cwd),
            actions=birth.actions(archetype, allowed),
            writable=tuple(birth.directory(path, session.cwd) for path in opened),
            readonly=readonly or archetype.readonly,
            bare=bare,
            contract=contract and f"kei/{contract.removeprefix('@').removeprefix('kei/')}",
            parent=session.worker.id if session.worker else None,
        )
        birth.check_startable(new)
        return new

    def _find(self, name: str) -> Worker:
        return runs.observe(self._store, names.one(self._store, name))

    def _several(self, workers: Sequence[str]) -> list[str]:
        if not workers:
            raise Usage("usage", "name at least one worker")
        return names.several(self._store, [workers] if isinstance(workers, str) else list(workers))

    def _receipt(self, name: str, message: int | None) -> Receipt:
        now = views.status(self._store, self._store.worker(name))
        delivery = self._store.message(message).state if message else None
        return Receipt(now.id, now.life, now.alias, now.workdir, now.confinement, message, delivery)

    def _report(self, event: Activity) -> None:
        if not isinstance(event, Text):
            self.session.progress(views.describe(event))


def _check_message(prompt: str | None, schema: JsonSchema | None, key: str | None) -> None:
    if key == "":
        raise Usage("usage", "a key cannot be empty")
    if prompt is None:
        if schema is not None:
            raise Refused("no-prompt", "a schema needs a prompt to answer")
        return
    if not prompt.strip():
        raise Refused("no-prompt", "the prompt is empty")
    check_size(len(prompt.encode()), "the prompt", PROMPT_LIMIT)
    if schema is not None:
        schemas.check(schema)
