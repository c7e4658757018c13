"""The tools on workers, under the names and options that agents already know.

Only the spelling is here. What each verb does is in `api/akuma_verbs.py` and the operations.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeVar

from keiyaku.akuma.store.names import turn_number
from keiyaku.api.akuma_operations import Receipt
from keiyaku.api.akuma_queries import DEFAULT_TURNS, Answer
from keiyaku.api.akuma_verbs import AkumaVerbs, NamedWorkers
from keiyaku.api.operation import DEFAULT_ROWS, Session
from keiyaku.errors import Usage
from keiyaku.mcp.calls import ToolCall
from keiyaku.run import answers
from keiyaku.world import World

CALL_WAIT_MS = 5 * 60 * 1000
WORKERS_IN_PROGRESS_LINE = 10

Method = TypeVar("Method", bound=Callable[..., Any])

# Each tool's method, with the names of the operations that it stands for.
SPELLINGS: dict[Callable[..., Any], tuple[str, ...]] = {}


def spells(*operations: str) -> Callable[[Method], Method]:
    def declare(method: Method) -> Method:
        SPELLINGS[method] = operations
        return method

    return declare


class WorkerTools:
    """`repo` is a directory of the World to use, where that is not the server's own."""

    def __init__(self, call: ToolCall) -> None:
        self._call = call

    @spells("akuma.call")
    def call(
        self,
        akuma: str,
        body: str | None = None,
        workdir: str | None = None,
        writableDirectories: tuple[str, ...] = (),
        contract: str | None = None,
        alias: str | None = None,
        allowed: tuple[str, ...] = (),
        readonly: bool = False,
        bare: bool = False,
        budget: float | None = None,
        key: str | None = None,
        detach: bool = False,
        wait: bool = False,
        timeoutMs: int | None = None,
        schema: dict[str, Any] | None = None,
        repo: str | None = None,
    ) -> object:
        """Make a new worker of the archetype `akuma`, with the prompt `body`. With `wait`, watch
        for its answer, for five minutes by default. Without `detach`, it stops with this server.
        `alias` is a name like @scout, `allowed` grants more actions, and `budget` is in USD. The
        same `key` again returns the first worker, and starts nothing."""
        if timeoutMs is not None and not wait:
            raise Usage("usage", "timeoutMs needs wait")
        verbs = self._verbs(repo, detach=detach)
        receipt = verbs.start(
            akuma,
            body,
            will_wait=wait,
            workdir=workdir,
            writable=writableDirectories,
            contract=contract,
            alias=alias,
            allowed=allowed,
            readonly=readonly,
            bare=bare,
            budget=budget,
            key=key,
            schema=schema,
        )
        if not wait:
            return receipt
        if timeoutMs is None:
            timeoutMs = CALL_WAIT_MS
        return self._answer(verbs, receipt, timeoutMs)

    @spells("akuma.tell")
    def tell(
        self,
        akuma: str,
        body: str,
        interrupt: bool = False,
        key: str | None = None,
        detach: bool = False,
        repo: str | None = None,
    ) -> object:
        """Send a worker a message, and return a receipt. It joins the turn in progress. The same
        `key` again sends nothing. `kei/NAME` means that contract's worker, or its question."""
        verbs = self._verbs(repo, detach=detach)
        if akuma.startswith("kei/"):
            return answers.tell(verbs.session, akuma, body, interrupt=interrupt, key=key)
        return verbs.send(akuma, body, interrupt=interrupt, key=key)

    @spells("akuma.tell")
    def ask(
        self,
        akuma: str,
        body: str,
        schema: dict[str, Any] | None = None,
        interrupt: bool = False,
        key: str | None = None,
        detach: bool = False,
        timeoutMs: int | None = None,
        repo: str | None = None,
    ) -> object:
        """Send a worker a prompt, and wait for the answer to exactly that one. The same `key`
        again sends nothing, and waits for the answer to the first."""
        verbs = self._verbs(repo, detach=detach)
        receipt = verbs.send(
            akuma, body, own_turn=True, schema=schema, interrupt=interrupt, key=key
        )
        return self._answer(verbs, receipt, timeoutMs)

    @spells("akuma.wait")
    def wait(
        self,
        akuma: list[str],
        completion: Literal["any", "all"] = "any",
        timeoutMs: int | None = None,
        repo: str | None = None,
    ) -> object:
        """Wait until any, or all, of these workers are no longer running."""

        def lives(waited: NamedWorkers) -> str:
            shown = waited.found.rows[:WORKERS_IN_PROGRESS_LINE]
            return "; ".join(f"{worker.id} is {worker.life}" for worker in shown)

        look = partial(self._verbs(repo).wait_for, akuma, completion)
        return self._call.watch(look, _seconds(timeoutMs), lives)

    @spells("akuma.approve", "akuma.fund")
    def approve(
        self,
        akuma: str,
        request: int | None = None,
        budget: float | None = None,
        repo: str | None = None,
    ) -> object:
        """Allow, once, what a paused worker asks; with `request`, only the request of that number.
        With `budget`, set its whole budget in USD instead, so that one that ran out goes on."""
        return self._verbs(repo).let_go_on(akuma, request, budget)

    @spells("akuma.deny")
    def deny(self, akuma: str, request: int | None = None, repo: str | None = None) -> object:
        """Refuse what a paused worker asks. It goes on without."""
        return self._verbs(repo).deny(akuma, request=request)

    @spells("akuma.status")
    def status(self, akuma: str, repo: str | None = None) -> object:
        """A worker's life, cost, recent activity and last answer, and why it is paused."""
        return self._verbs(repo).inspect(akuma)

    @spells("akuma.ls")
    def list(
        self, archetype: str = "*", limit: int = DEFAULT_ROWS, repo: str | None = None
    ) -> object:
        """Workers, the last active first."""
        return self._verbs(repo).ls(f"aku/{archetype}/*", limit=limit)

    @spells("akuma.archetypes")
    def definitions(self, limit: int | None = None, repo: str | None = None) -> object:
        """The archetypes that a worker can be made from."""
        return self._verbs(repo).archetypes(limit=limit)

    @spells("akuma.history", "akuma.turn")
    def history(
        self,
        akuma: str,
        id: str | None = None,
        last: bool = False,
        before: int | None = None,
        since: int | None = None,
        limit: int = DEFAULT_TURNS,
        repo: str | None = None,
    ) -> object:
        """A worker's turns in brief; or in full the `last`, or the one with an `id` like turn/2."""
        return self._verbs(repo).look_back(
            akuma, last=last, turn=id or None, before=before, since=since, limit=limit
        )

    @spells("akuma.fork")
    def fork(
        self,
        akuma: str,
        at: str,
        workdir: str | None = None,
        bare: bool = False,
        detach: bool = False,
        repo: str | None = None,
    ) -> object:
        """Make a new worker that remembers up to a turn of this one, such as turn/2. `bare`
        leaves out Keiyaku's own instructions. A fork starts asleep and outlives this server, with
        `detach` or without; each message to it has a `detach` of its own."""
        verbs = self._verbs(repo, detach=detach)
        return verbs.branch(akuma, turn_number(at), workdir=workdir, bare=bare)

    @spells("akuma.kill")
    def kill(self, akuma: tuple[str, ...], repo: str | None = None) -> object:
        """Stop workers. Their history and pending messages are kept."""
        return self._verbs(repo).stop(akuma)

    def _verbs(self, repo: str | None, *, detach: bool = False) -> AkumaVerbs:
        # The session gets no progress. Each slice of a wait would report the whole turn again.
        if repo:
            place = (self._call.cwd / repo).resolve()
            session = Session(World.at(place), cwd=place)
        else:
            session = Session(World.at(self._call.cwd), cwd=self._call.cwd, repo=self._call.repo)
        if not detach:
            session.owner = self._call.owner
        return AkumaVerbs(session)

    def _answer(self, verbs: AkumaVerbs, receipt: Receipt, timeout_ms: int | None) -> Answer:
        def latest_activity(_: Answer) -> str:
            recent = verbs.status(receipt.id).recent
            if not recent:
                return "working"
            return recent[-1]

        look = partial(verbs.answer_to, receipt)
        return self._call.watch(look, _seconds(timeout_ms), latest_activity)


def _seconds(milliseconds: int | None) -> float | None:
    if milliseconds is None:
        return None
    return milliseconds / 1000
