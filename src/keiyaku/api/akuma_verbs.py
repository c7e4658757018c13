"""The verbs on workers that take several operations, or choose between them.

The command line and MCP spell these verbs differently. Both call this module, so that they check
the same things and give the same results.
"""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct, to_builtins

from keiyaku.akuma.model.records import Life
from keiyaku.akuma.store.names import turn_number
from keiyaku.akuma.views import Status, TurnView
from keiyaku.api.akuma_operations import AkumaOperations, Decision, Killed, Receipt
from keiyaku.api.akuma_queries import DEFAULT_TURNS, Answer, History, Waited
from keiyaku.api.evidence import Evidence
from keiyaku.errors import KeiyakuError, Refused, Usage
from keiyaku.sandbox import main_checkout, places


class Inspection(Struct, frozen=True):
    """A worker's status, with what its record measured if that belies its claim to be done."""

    status: Status
    measured: str | None
    notes: Sequence[str] = ()  # What was saved or set aside in the user's checkout.

    @property
    def as_json(self) -> dict[str, Any]:
        return {**to_builtins(self.status), "measured": self.measured, "notes": list(self.notes)}


class NamedWorkers(Struct, frozen=True):
    """The workers that were waited for, or killed."""

    found: Waited | Killed

    @property
    def as_json(self) -> dict[str, Any]:
        """A list of one worker also has that worker's `id` and `life` at the top."""
        keys: dict[str, Any] = to_builtins(self.found)
        if self.found.total == 1:
            keys["id"] = self.found.rows[0].id
            keys["life"] = self.found.rows[0].life
        return keys

    def failure(self) -> KeiyakuError | None:
        return self.found.failure()


class WholeTurn(Struct, frozen=True):
    worker: str
    life: Life
    turn: TurnView
    answer_wanted: bool  # The caller asked for the last turn, to read its answer.

    @property
    def as_json(self) -> dict[str, Any]:
        number = turn_number(self.turn.id)
        return {**to_builtins(self.turn), "id": self.worker, "life": self.life, "turn": number}

    def failure(self) -> KeiyakuError | None:
        turn = self.turn
        if not self.answer_wanted or turn.answer is not None:
            return None
        message = f"{turn.id} of {self.worker} has no answer ({turn.ending})"
        return Refused("no-answer", message, turn.problem or "", **self.as_json)


class AkumaVerbs(AkumaOperations):
    def start(
        self, archetype: str, prompt: str | None, *, will_wait: bool, **options: Any
    ) -> Receipt:
        """Call a new worker. `will_wait` says that `answer_to` comes next."""
        if will_wait and prompt is None:
            raise Refused("no-prompt", "there is no prompt whose answer could be waited for")
        return self.create(archetype, prompt, **options)

    def answer_to(self, receipt: Receipt, timeout: float | None) -> Answer:
        if receipt.message is None:
            message = (
                f"that key made {receipt.id} with no prompt, so there is no answer to wait for"
            )
            raise Refused("no-prompt", message, f"keiyaku ask {receipt.id} PROMPT")
        earlier = self._checkout_notes(receipt.id)
        answer = self.answer(receipt.message, timeout=timeout)
        if not self.session.mailbox and not self.session.worker:
            # Its supervisor does this too, but only after the caller has had the answer.
            world = self.session.world
            main_checkout.set_aside_new(world, places.place_of(world, receipt.id))
        for note in self._checkout_notes(receipt.id):
            if note not in earlier:
                self.session.progress(note)
        return answer

    def wait_for(
        self, workers: Sequence[str], until: Literal["any", "all"], timeout: float | None
    ) -> NamedWorkers:
        return NamedWorkers(self.wait(workers, until=until, timeout=timeout))

    def stop(self, workers: Sequence[str]) -> NamedWorkers:
        return NamedWorkers(self.kill(workers))

    def let_go_on(self, name: str, request: int | None, budget: float | None) -> Decision | Status:
        """End a pause: allow what the worker asks, or with `budget` give it more to spend."""
        if budget is None:
            return self.approve(name, request=request)
        if request is not None:
            raise Usage("usage", "choose one of --request and --budget")
        return self.fund(name, budget)

    def inspect(self, name: str) -> Inspection:
        status = self.status(name)
        notes = self._checkout_notes(status.id)
        if self.session.mailbox or status.answer is None:
            return Inspection(status, None, notes)
        return Inspection(status, Evidence(self.session).doubt(status.id), notes)

    def look_back(
        self,
        name: str,
        *,
        last: bool = False,
        turn: str | None = None,
        before: int | None = None,
        since: int | None = None,
        limit: int | None = None,
    ) -> History | WholeTurn:
        """A worker's turns in brief, or one in full: the `last`, or a `turn` such as turn/2."""
        choices = [last, turn is not None, before is not None or since is not None]
        if choices.count(True) > 1:
            raise Usage("usage", "choose one of --last, --id, and --before or --since")
        if last:
            return self._whole_turn(name, None)
        if turn is not None:
            return self._whole_turn(name, turn_number(turn))
        if limit is None:
            limit = DEFAULT_TURNS
        return self.history(name, before=before, since=since, limit=limit)

    def _checkout_notes(self, worker: str) -> list[str]:
        if self.session.mailbox or self.session.worker:
            return []
        world = self.session.world
        return main_checkout.notes(world, places.place_of(world, worker))

    def _whole_turn(self, name: str, number: int | None) -> WholeTurn:
        status = self.status(name)
        return WholeTurn(status.id, status.life, self.turn(name, number), number is None)
