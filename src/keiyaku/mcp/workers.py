"""The ten tools on workers, under the names and options that hosts already know."""

import threading
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from msgspec import structs

from keiyaku.akuma.model import schemas
from keiyaku.akuma.store.names import turn_number
from keiyaku.api.akuma_handles import Akuma, Akumas
from keiyaku.api.operation import DEFAULT_ROWS, Session
from keiyaku.api.owner import Host
from keiyaku.errors import KeiyakuError, Refused, TimedOut, Usage
from keiyaku.system.units import Deadline
from keiyaku.world import World

CALL_WAIT_MS = 5 * 60 * 1000
SLICE_SECONDS = 1
Value = TypeVar("Value")


class WorkerTools:
    """`repo` is a directory of the World to use, where that is not the server's own."""

    def __init__(self, session: Session, host: Host, cancelled: threading.Event) -> None:
        self._session, self._host, self._cancelled = session, host, cancelled

    def call(
        self,
        akuma: str,
        body: str | None = None,
        workdir: str | None = None,
        writableDirectories: tuple[str, ...] = (),
        contract: str | None = None,
        bare: bool = False,
        detach: bool = False,
        wait: bool = False,
        timeoutMs: int | None = None,
        schema: dict[str, Any] | None = None,
        repo: str | None = None,
    ) -> Any:
        """Make a new worker of the archetype `akuma`, with the prompt `body`. With `wait`, watch
        for its answer, for five minutes by default. Without `detach`, it stops with this server."""
        if timeoutMs is not None and not wait:
            raise Usage("usage", "timeoutMs needs wait")
        if (wait or schema is not None) and not (body and body.strip()):
            raise Refused("no-prompt", "wait and schema need a body")
        if schema is not None:
            schemas.check(schema)
        akumas = self._akumas(repo)
        worker = akumas.call(
            akuma, workdir=workdir, writable=writableDirectories, bare=bare, contract=contract
        )
        if body is None:
            return worker.status()
        try:
            receipt = self._send(akumas, worker.id, body, detach, own_turn=True, schema=schema)
            limit = CALL_WAIT_MS if timeoutMs is None else timeoutMs
            return self._answer(akumas, receipt, limit) if wait else receipt
        except KeiyakuError as error:
            error.details.setdefault("id", worker.id)
            raise

    def tell(
        self,
        akuma: str,
        body: str,
        interrupt: bool = False,
        detach: bool = False,
        repo: str | None = None,
    ) -> Any:
        """Send a worker a message, and return a receipt. It joins the turn in progress."""
        return self._send(self._akumas(repo), akuma, body, detach, interrupt=interrupt)

    def ask(
        self,
        akuma: str,
        body: str,
        schema: dict[str, Any] | None = None,
        interrupt: bool = False,
        detach: bool = False,
        timeoutMs: int | None = None,
        repo: str | None = None,
    ) -> Any:
        """Send a worker a prompt, and wait for the answer to exactly that one."""
        akumas = self._akumas(repo)
        receipt = self._send(
            akumas, akuma, body, detach, own_turn=True, schema=schema, interrupt=interrupt
        )
        return self._answer(akumas, receipt, timeoutMs)

    def wait(
        self,
        akuma: list[str],
        completion: Literal["any", "all"] = "any",
        timeoutMs: int | None = None,
        repo: str | None = None,
    ) -> Any:
        """Wait until any, or all, of these workers are no longer running."""
        akumas = self._akumas(repo)
        waited = self._watch(
            lambda seconds: akumas.wait(akuma, until=completion, timeout=seconds),
            lambda now: (
                now.timed_out and "; ".join(f"{row.id} is {row.life}" for row in now.rows[:10])
            ),
            timeoutMs,
        )
        if waited.timed_out:
            raise TimedOut(
                "timeout", "the wait ran out; the work goes on", **structs.asdict(waited)
            )
        return waited

    def status(self, akuma: str, repo: str | None = None) -> Any:
        """A worker's life, cost, recent activity and last answer."""
        return self._akumas(repo).status(akuma)

    def list(self, archetype: str = "*", limit: int = DEFAULT_ROWS, repo: str | None = None) -> Any:
        """Workers, the last active first."""
        return self._akumas(repo).ls(f"aku/{archetype}/*", limit=limit)

    def definitions(self, repo: str | None = None) -> Any:
        """The archetypes that a worker can be made from."""
        return self._akumas(repo).archetypes()

    def history(
        self,
        akuma: str,
        id: str | None = None,
        last: bool = False,
        before: int | None = None,
        since: int | None = None,
        limit: int = 10,
        repo: str | None = None,
    ) -> Any:
        """A worker's turns in brief; or in full the `last`, or the one with an `id` like turn/2."""
        if id or last:
            return self._akumas(repo).turn(akuma, turn_number(id) if id else None)
        return self._akumas(repo).history(akuma, before=before, since=since, limit=limit)

    def fork(self, akuma: str, at: str, workdir: str | None = None, repo: str | None = None) -> Any:
        """Make a new worker that remembers up to a turn of this one, such as turn/2."""
        handle: Akuma = self._akumas(repo).select(akuma)
        return handle.fork(turn_number(at), workdir=workdir).status()

    def kill(self, akuma: tuple[str, ...], repo: str | None = None) -> Any:
        """Stop workers. Their history and pending messages are kept."""
        return self._akumas(repo).kill(akuma)

    def _akumas(self, repo: str | None) -> Akumas:
        place = (self._session.cwd / (repo or ".")).resolve()
        return Akumas(Session(World.at(place), cwd=place))

    def _send(self, akumas: Akumas, name: str, body: str, detach: bool, **options: Any) -> Any:
        if detach:
            return akumas.send(name, body, **options)
        with self._host.owning(akumas) as owner:
            return akumas.send(name, body, host=owner, **options)

    def _answer(self, akumas: Akumas, receipt: Any, timeout_ms: int | None) -> Any:
        result = self._watch(
            lambda seconds: akumas.result(receipt.message, timeout=seconds),
            lambda now: now.reason == "timeout" and ["working", *akumas.status(now.id).recent][-1],
            timeout_ms,
        )
        if result.reason != "answered":
            words = result.error or f"{result.id} is {result.life}"
            raise Refused(result.reason, words, **structs.asdict(result))
        return result

    def _watch(
        self,
        look: Callable[[float], Value],
        going_on: Callable[[Value], object],
        timeout_ms: int | None,
    ) -> Value:
        """In slices, so that progress is sent and a cancellation ends only the watching."""
        deadline = Deadline(None if timeout_ms is None else timeout_ms / 1000)
        now = look(0)
        while (news := going_on(now)) and not (deadline.passed or self._cancelled.is_set()):
            self._session.progress(str(news))
            now = look(deadline.left(SLICE_SECONDS))
        return now
