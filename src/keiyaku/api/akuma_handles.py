"""Workers, for Python: call one, keep its handle, ask it things."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from hashlib import sha256
from typing import Any

from msgspec import Struct, json
from msgspec.structs import replace

from keiyaku.akuma.model import schemas
from keiyaku.akuma.store import budgets, inbox
from keiyaku.akuma.supervisor.waiting import Result
from keiyaku.akuma.views import Status
from keiyaku.api.akuma_operations import AkumaOperations, Decision, Receipt
from keiyaku.api.akuma_queries import DEFAULT_TURNS, History, Idle
from keiyaku.api.arguments import checked
from keiyaku.api.owner import Host
from keiyaku.errors import KeiyakuError, Refused, Usage
from keiyaku.world import World

__all__ = [
    "Akuma",
    "Akumas",
    "Decision",
    "History",
    "Idle",
    "Mapped",
    "Receipt",
    "Result",
    "Status",
]

Directory = str | os.PathLike[str]


class Mapped(Struct, frozen=True):
    """One prompt of `Akumas.map`, and what became of it."""

    prompt: str
    result: Result


class _Asked(Struct, frozen=True):
    message: int
    schema: Any


class Akumas(AkumaOperations):
    """The workers of one World."""

    @checked
    def call(
        self,
        archetype: str,
        prompt: str | None = None,
        *,
        alias: str | None = None,
        contract: str | None = None,
        workdir: Directory | None = None,
        schema: Any = None,
        allowed: Sequence[str] = (),
        writable: Sequence[Directory] = (),
        readonly: bool = False,
        bare: bool = False,
        powerless: bool = False,
        budget: float | None = None,
        key: str | None = None,
        host: Host | None = None,
    ) -> "Akuma":
        """A new worker, or the one that was first called with `key`. Returns after its birth.

        `host` owns the run of `prompt`, and of each prompt sent through the handle. A
        `powerless` worker has no actions, whatever its archetype allows. The handle's `answer`
        waits for the answer to `prompt`, which must fit `schema`, as in `ask`.
        """
        if schema is not None and prompt is None:
            raise Refused("no-prompt", "there is no prompt whose answer could fit the schema")
        with _owned(self, host) as owner:
            receipt = self.create(
                archetype,
                prompt,
                alias=alias,
                contract=contract,
                workdir=_as_text(workdir),
                schema=_json_schema(schema),
                allowed=allowed,
                writable=[os.fspath(path) for path in writable],
                readonly=readonly,
                bare=bare,
                powerless=powerless,
                budget=budget,
                key=key,
                host=owner,
            )
        first = None
        if receipt.message is not None:
            first = _Asked(receipt.message, schema)
        return Akuma(self, receipt.id, host, first)

    @checked
    def map(
        self,
        archetype: str,
        prompts: Iterable[str],
        *,
        schema: Any = None,
        concurrency: int = 4,
        timeout: float | None = None,
        key: str | None = None,
        host: Host | None = None,
        workdir: Directory | None = None,
        readonly: bool = False,
        bare: bool = False,
        budget: float | None = None,
    ) -> list[Mapped]:
        """Give each prompt a fresh worker, `concurrency` at a time. Outcomes keep their order.

        `timeout` and `budget` are each worker's own. With `key`, a prompt that was given before
        gets its first result, wherever it now stands in the list.
        """
        if concurrency < 1 or key == "":
            raise Usage("usage", "map takes a concurrency from 1, and no empty key")
        inputs = list(prompts)
        json_schema = _json_schema(schema)
        for prompt in inputs:  # A bad one is refused before any is paid for.
            inbox.check(prompt, None, None)
        if json_schema is not None:
            schemas.check(json_schema)
        self.archetype(archetype)

        def ask_fresh_worker(prompt: str, own_key: str | None) -> Mapped:
            worker_id = ""
            try:
                worker = self.call(
                    archetype,
                    workdir=workdir,
                    readonly=readonly,
                    bare=bare,
                    budget=budget,
                    key=own_key,
                    host=host,
                )
                worker_id = worker.id
                result = worker.ask(prompt, schema=schema, timeout=timeout, key="map")
            except KeiyakuError as error:  # It must not cost the caller the other answers.
                result = Result(
                    worker_id, "stranded", "failed", error=str(error), failure=error.code
                )
            return Mapped(prompt, result)

        keys = _keys(key, archetype, inputs, json_schema)
        pool = ThreadPoolExecutor(concurrency)
        try:
            return list(pool.map(ask_fresh_worker, inputs, keys))
        finally:  # After Ctrl-C, start no more, and let a host close at once.
            pool.shutdown(wait=False, cancel_futures=True)

    @checked
    def require_archetypes(self, names: Iterable[str], budget: float | None) -> None:
        """Refuse unless a worker of each archetype could start, and be held to the budget."""
        for name in names:
            archetype = self.archetype(name)
            if budget is not None:
                budgets.check(budget)
                budgets.check_countable(archetype)

    def stop_turn(self, name: str) -> None:
        """Kill a worker that is at work, or that would go on by itself. Leave any other be."""
        status = self.status(name)
        resumes_by_itself = status.pause and status.pause.kind == "usage-limit"
        if status.life == "running" or resumes_by_itself:
            self.kill([name])

    def select(self, name: str) -> "Akuma":
        """The worker that has this id or alias."""
        return Akuma(self, self.status(name).id)


class Akuma:
    """A handle on one worker. Nothing in it changes, so any process or thread may have another."""

    def __init__(
        self, akumas: Akumas, id: str, host: Host | None = None, first: _Asked | None = None
    ) -> None:
        self.id = id
        self._host = host
        self._akumas = akumas
        self._first = first

    @classmethod
    def select(cls, world: World, name: str) -> "Akuma":
        """The worker that has this id or alias."""
        return Akumas.of(world).select(name)

    def __repr__(self) -> str:
        return f"Akuma({self.id!r})"

    def tell(
        self,
        prompt: str,
        *,
        interrupt: bool = False,
        key: str | None = None,
        host: Host | None = None,
    ) -> Receipt:
        """Send a message, and return a receipt without waiting for an answer."""
        with _owned(self._akumas, host or self._host) as owner:
            return self._akumas.send(self.id, prompt, interrupt=interrupt, key=key, host=owner)

    def ask(
        self,
        prompt: str,
        *,
        schema: Any = None,
        timeout: float | None = None,
        key: str | None = None,
        interrupt: bool = False,
        host: Host | None = None,
    ) -> Result:
        """The answer to exactly this prompt; with a `key` that was used before, to that one.

        `schema` is a dataclass, a msgspec or pydantic type, or a JSON Schema.
        """
        json_schema = _json_schema(schema)
        with _owned(self._akumas, host or self._host) as owner:
            receipt = self._akumas.send(
                self.id,
                prompt,
                own_turn=True,
                schema=json_schema,
                interrupt=interrupt,
                key=key,
                host=owner,
            )
        assert receipt.message is not None
        return self._result(_Asked(receipt.message, schema), timeout)

    def answer(self, timeout: float | None = None) -> Result:
        """The answer to the prompt of the `call` that returned this handle."""
        if self._first is None:
            raise Refused("no-prompt", f"this handle on {self.id} is not from a call with a prompt")
        return self._result(self._first, timeout)

    def _result(self, asked: _Asked, timeout: float | None) -> Result:
        result = self._akumas.result(asked.message, timeout=timeout)
        if asked.schema is None or result.reason != "answered":
            return result
        try:
            return replace(result, answer=schemas.typed(result.answer, asked.schema))
        except ValueError as error:
            return replace(result, reason="invalid-output", answer=None, error=str(error))

    def status(self) -> Status:
        """Its state now."""
        return self._akumas.status(self.id)

    def history(
        self, *, before: int | None = None, since: int | None = None, limit: int = DEFAULT_TURNS
    ) -> History:
        """Its turns. `before` and `since` are numbers of turns."""
        return self._akumas.history(self.id, before=before, since=since, limit=limit)

    def idle(self, timeout: float | None = None) -> Idle:
        """Wait until it has no work and no process, or is paused. `reason` says why it ended."""
        return self._akumas.idle(self.id, timeout=timeout)

    def fork(self, at: int, *, workdir: Directory | None = None, bare: bool = False) -> "Akuma":
        """A new worker that remembers this one's turns up to number `at`."""
        new = self._akumas.branch(self.id, at, workdir=_as_text(workdir), bare=bare)
        return Akuma(self._akumas, new.id, self._host)

    def approve(self, request: int | None = None) -> Decision:
        """Allow, once, what it has paused to ask."""
        return self._akumas.approve(self.id, request=request)

    def deny(self, request: int | None = None) -> Decision:
        """Refuse what it has paused to ask."""
        return self._akumas.deny(self.id, request=request)

    def fund(self, budget: float) -> Status:
        """Set its whole budget, in USD. If the old one had paused it, it goes on."""
        return self._akumas.fund(self.id, budget)

    def kill(self) -> Status:
        """Stop it, and return its state after that."""
        return self._akumas.kill([self.id]).rows[0]


def _owned(akumas: Akumas, host: Host | None) -> AbstractContextManager[str | None]:
    if host is None:
        return nullcontext()
    return host.owning(akumas.session)


def _as_text(directory: Directory | None) -> str | None:
    if directory is None:
        return None
    return os.fspath(directory)


def _json_schema(schema: Any) -> schemas.JsonSchema | None:
    if schema is None:
        return None
    return schemas.of(schema)


def _keys(key: str | None, archetype: str, prompts: list[str], schema: object) -> list[str | None]:
    """A key for each prompt, made from what is asked, so a changed prompt gets no old answer.

    A prompt that is repeated gets a new key each time, and so a worker of its own.
    """
    if key is None:
        return [None] * len(prompts)
    seen: Counter[str] = Counter()
    keys: list[str | None] = []
    for prompt in prompts:
        seen[prompt] += 1
        asked = json.encode([archetype, prompt, schema, seen[prompt]], order="sorted")
        keys.append(f"{key} {sha256(asked).hexdigest()}")
    return keys
