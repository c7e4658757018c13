"""The supervisor: drives one worker for as long as it has input, then exits.

One thread decides and writes. The agent's events and the rings of the doorbell reach it
through one queue.
"""

import os
import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue
from uuid import uuid4

from msgspec import Struct

from keiyaku.akuma.create import preflight
from keiyaku.akuma.model import schemas
from keiyaku.akuma.model.answers import blocked_reason
from keiyaku.akuma.model.events import (
    Acknowledged,
    Command,
    Event,
    Outcome,
    PermissionRequest,
    Usage,
)
from keiyaku.akuma.model.records import Ending, Message, Worker
from keiyaku.akuma.providers import registry
from keiyaku.akuma.providers.base import Agent, Prompt, Setup
from keiyaku.akuma.store import budgets, goals, inbox, pauses, supervisors, turns, walls
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.akuma.supervisor import lifecycle
from keiyaku.akuma.supervisor.launch import Launch, keepers_at_work
from keiyaku.akuma.supervisor.next_message import MessagePicker, NextPrompt
from keiyaku.errors import KeiyakuError
from keiyaku.system import bell
from keiyaku.system.bell import Listener
from keiyaku.system.files import remove_tree
from keiyaku.system.locks import Lock
from keiyaku.system.units import Deadline

CANCEL_SECONDS = 3
CORRECTIONS = 1  # How often the agent may mend an answer that does not fit its schema.
# A timer stands still while the machine sleeps, so a long wait looks at the clock this often.
CLOCK_CHECK_SECONDS = 30


class Hung(Exception):
    """A process would not end. The supervisor records no end, so that no successor starts."""


class TurnEnd(Struct, frozen=True):
    """How a turn ended. That differs from what the agent reported if its answer was invalid."""

    ending: Ending
    text: str
    reported: Outcome

    @classmethod
    def as_reported(cls, outcome: Outcome) -> "TurnEnd":
        return cls(outcome.status, outcome.text, outcome)


def supervise(store: WorkerStore, worker: str, supervisor_id: str, lock: Lock) -> None:
    supervisors.record_pid(store, worker, os.getpid())
    with suppress(Hung), Listener(lifecycle.doorbell(store, worker)) as doorbell:
        Supervisor(store, worker, supervisor_id, doorbell).serve()
        lock.release()
        # A sender that found the lock held has only rung the doorbell, which nobody attends to
        # any more. This supervisor's end is recorded, so that message needs a new one.
        lifecycle.wake(store, worker)


class Supervisor:
    def __init__(
        self, store: WorkerStore, worker: str, supervisor_id: str, doorbell: Listener
    ) -> None:
        self.store = store
        self.worker = worker
        self.id = supervisor_id
        self.provider = registry.find(store.worker(worker).birth.archetype.provider)
        self.scratch = lifecycle.scratch(store, worker, supervisor_id)
        self.agent: Agent | None = None
        self.launch: Launch | None = None
        self.queue: SimpleQueue[Event | None] = SimpleQueue()  # None means that the doorbell rang.
        self.unacknowledged: dict[str, int] = {}  # Messages, by the id of their prompt.
        self.turn = 0
        self.owner: str | None = None  # Of the turn in progress.
        self.spent: budgets.Budget | None = None  # The budget that this turn was cancelled for.
        self.last_output = ""  # Of the last command that ended in this turn.
        self.messages = MessagePicker(store, worker)
        threading.Thread(target=self._listen, args=(doorbell,), daemon=True).start()

    def serve(self) -> None:
        while True:
            prompt = self.messages.take()
            if prompt:
                self._run_turn(prompt)
                continue
            self._close_agent(force=False)
            self._wait_for_limit()
            if self.launch:
                self.launch.close()
            remove_tree(self.scratch)
            if self._end_if_idle():
                return

    def _end_if_idle(self) -> bool:
        """Record this supervisor's end, unless more input has come. Returns whether it did."""
        with self.store.change(self.worker):
            worker = self.store.worker(self.worker)
            if worker.stopping:
                turns.end_turn(self.store, self.worker, "killed")
            elif worker.has_input:
                return False
            supervisors.record_end(self.store, self.worker)
        return True

    def _listen(self, doorbell: Listener) -> None:
        while doorbell.wait():
            self.queue.put(None)

    def _stopping(self) -> bool:
        return self.store.worker(self.worker).stopping

    def _interrupted(self) -> bool:
        return self.store.is_interrupted(self.worker, self.turn)

    def _wait_for_limit(self) -> None:
        """If a usage limit has paused the turn, sleep until it lifts or the doorbell rings."""
        worker = self.store.worker(self.worker)
        if worker.stopping or not (worker.turn and worker.pause and worker.pause.until):
            return
        self.messages.watch_owner(self.store.opening_message(self.worker, worker.turn).owner)
        if self.store.is_interrupted(self.worker, worker.turn):
            return
        left = max(worker.pause.until - time.time(), 0)
        with suppress(Empty):
            self.queue.get(timeout=min(left, CLOCK_CHECK_SECONDS))

    def _run_turn(self, prompt: NextPrompt) -> None:
        self.turn = self.store.turn_count(self.worker)
        self.owner = prompt.message.owner
        self.spent = None
        self.last_output = ""
        if self.agent and self.launch:  # An agent that lives on must see what git has done since.
            self.launch.site.refresh()
        outcome = self._exchange(prompt.message, prompt.words)
        end = self._hold_to_schema(prompt.message, outcome)
        while self._conclude(end):
            end = TurnEnd.as_reported(self._follow(steerable=True))

    def _hold_to_schema(self, message: Message, outcome: Outcome) -> TurnEnd:
        """Validate the answer, and have the agent correct it if it does not fit."""
        corrections = 0
        while message.schema is not None and outcome.status == "answered":
            try:
                return TurnEnd("answered", schemas.validated(outcome.text, message.schema), outcome)
            except ValueError as error:
                problem = str(error)
            if corrections == CORRECTIONS:
                return TurnEnd("invalid-output", problem, outcome)
            if budgets.exhausted(self.store, self.worker):
                return TurnEnd("interrupted", problem, Outcome("interrupted"))
            if self._stopping():
                return TurnEnd("invalid-output", problem, outcome)
            corrections += 1
            outcome = self._exchange(message, schemas.correction(message.text, problem))
        return TurnEnd.as_reported(outcome)

    def _exchange(self, message: Message, text: str) -> Outcome:
        """Send one prompt, and follow the agent until it has dealt with it."""
        try:
            self._send(message, text)
        except (KeiyakuError, OSError) as error:
            return Outcome("failed", str(error), "start")
        return self._follow(steerable=message.schema is None)

    def _send(self, message: Message, text: str) -> None:
        worker = self.store.worker(self.worker)
        argv = preflight.check_startable(worker.birth)  # Its directory may have gone since.
        if self.agent is None:
            self.agent = self._open_agent(worker, argv)
        prompt = self._prompt(message, text)
        self.unacknowledged[prompt.id] = message.id
        self.agent.send(prompt)

    def _open_agent(self, worker: Worker, argv: tuple[str, ...]) -> Agent:
        setup = Setup(
            birth=worker.birth,
            argv=argv,
            system_prompt=preflight.system_prompt(worker.id, worker.birth),
            conversation=worker.conversation,
            fork_point=worker.fork_point,
            budget_usd=budgets.left(self.store, worker),
        )
        if self.launch:  # The last agent has gone, or never started.
            self.launch.close()
        launch = Launch(self.store.world, worker, self.id, self.scratch)
        self.launch = launch
        self.store.set_payer(worker.id, preflight.payer(worker.birth))
        queue = self.queue  # This agent keeps to this queue, even once the next has another.

        def report(event: Event) -> None:
            queue.put(turns.sanitize(event, launch.keys))

        return self.provider.open(setup, launch, report)

    def _prompt(self, message: Message, text: str) -> Prompt:
        goal = None
        if text == message.text:  # Neither a correction nor a resumption begins a goal.
            goal = goals.begun_by(self.store, message)
        schema = message.schema
        if schema is not None:
            is_native = self.provider.capabilities.native_schema and schema.get("type") == "object"
            if not is_native:
                text = schemas.request(text, schema)
                schema = None
        return Prompt(str(uuid4()), text, schema, goal)

    def _follow(self, *, steerable: bool) -> Outcome:
        """Record the agent's work until its turn ends, attending to the inbox meanwhile."""
        assert self.agent
        event: Event | None = None  # Begin as if the doorbell had rung.
        while not isinstance(event, Outcome):
            if event is not None:
                self._record(event)
            if event is None or isinstance(event, Usage | PermissionRequest):
                if self._must_stop():
                    return self._cancel(self.agent)
                for answer in pauses.take_answers(self.store, self.worker, self.id):
                    self.agent.permit(answer.request, answer.allowed)
            if event is None and steerable and self.provider.capabilities.steer:
                self._steer()
            event = self.queue.get()
        return event

    def _must_stop(self) -> bool:
        self.spent = budgets.exhausted(self.store, self.worker)
        return self.spent is not None or self._stopping() or self._interrupted()

    def _steer(self) -> None:
        """Send the agent every waiting message that may join the turn in progress."""
        while True:
            with self.store.transaction():
                message = self.store.next_message(self.worker)
                if message is None or not message.steers or message.owner != self.owner:
                    return
                worker = self.store.worker(self.worker)
                if worker.pause or worker.stopping:
                    return
                inbox.hand_over(self.store, message.id, self.turn)
            # If it cannot be sent, it stays unacknowledged, and is shown as such.
            with suppress(KeiyakuError):
                self._send(message, message.text)

    def _cancel(self, agent: Agent) -> Outcome:
        """Ask the agent to end its turn, and close it by force if it does not."""
        agent.interrupt()
        deadline = Deadline(CANCEL_SECONDS)
        with suppress(Empty):
            while not deadline.passed:
                event = self.queue.get(timeout=deadline.left(CANCEL_SECONDS))
                if isinstance(event, Outcome):
                    return event
                if event is not None:
                    self._record(event)
        self._close_agent(force=True)
        return Outcome("interrupted")

    def _record(self, event: Event) -> None:
        # Only the supervisor may report a wall, because a person will run the command in it.
        if isinstance(event, Outcome) or walls.is_wall(event):
            return
        if isinstance(event, Acknowledged):
            message = self.unacknowledged.pop(event.prompt, None)
            if message:
                inbox.acknowledge(self.store, message)
            return
        turns.record(self.store, self.worker, self.turn, event)
        if isinstance(event, PermissionRequest):
            pauses.for_request(self.store, self.worker, self.id, event)
        elif isinstance(event, Usage):
            self._alert_sharers_if_spent()
        elif isinstance(event, Command):
            self._look_for_walls(event)

    def _look_for_walls(self, command: Command) -> None:
        self.last_output = command.output
        if command.exit_code != 0:
            # Some errors name no host or port, while the command does.
            self._record_walls(f"{command.command}\n{command.output}")
        elif self.launch and self.launch.site.gateway:
            # What was refused so far has stopped nothing, and must not explain a later failure.
            self.launch.site.gateway.take_refusals()

    def _record_walls(self, output: str) -> None:
        if self.launch:
            lines = map(self.launch.keys.redact, self.launch.site.walls(output))
            walls.record(self.store, self.worker, self.turn, lines)

    def _alert_sharers_if_spent(self) -> None:
        """Have every supervisor under a spent budget look at it, and so stop its own turn."""
        spent = budgets.exhausted(self.store, self.worker)
        if spent:
            for sharer in self.store.tree(spent.holder):
                bell.ring(lifecycle.doorbell(self.store, sharer.id))

    def _conclude(self, end: TurnEnd) -> bool:
        """End or pause the turn. Returns whether the agent has gone on to another.

        It goes on by itself if a message was sent to join the turn, and arrived too late.
        """
        if self.launch:  # Whoever hears that the turn has ended must find its commits.
            self.launch.site.refresh()
        outcome = end.reported
        killed = self._stopping()
        if killed and end.ending in ("interrupted", "failed"):
            end = TurnEnd("killed", "", outcome)
        if end.ending == "failed":
            self._record_walls(end.text)
        elif end.ending == "answered" and blocked_reason(end.text):
            # A pipe into `tail` hides a command's failure from us, but not from the agent.
            self._record_walls(f"{self.last_output}\n{end.text}")
        spent = self.spent or budgets.exhausted(
            self.store, self.worker, agent_says_so=outcome.failure == "budget"
        )
        if spent and end.ending in ("interrupted", "failed") and not self._interrupted():
            self._close_agent(force=True)
            with self.store.change(self.worker):
                pauses.for_budget(self.store, self.worker, spent)
            return False
        if self.unacknowledged and not killed and end.ending != "failed":
            with self.store.change(self.worker):
                self._record_end_of_turn(end)
                self.turn = turns.begin_turn(self.store, self.worker)
            return True
        if killed or outcome.status != "answered":
            self._close_agent(force=True)
        elif spent:
            self._close_agent(force=False)
        with self.store.change(self.worker):
            hit_limit = end.ending == "failed" and outcome.failure == "usage-limit"
            if hit_limit and pauses.for_limit(self.store, self.worker, outcome):
                return False
            self._record_end_of_turn(end)
            inbox.mark_uncertain(self.store, self.worker)
        return False

    def _record_end_of_turn(self, end: TurnEnd) -> None:
        failure = None
        if end.ending == "failed":
            failure = end.reported.failure
        fork_point = end.reported.fork_point
        turns.end_turn(self.store, self.worker, end.ending, end.text, failure, fork_point)

    def _close_agent(self, *, force: bool) -> None:
        """Close the agent, and see that none of its processes is left."""
        if self.agent is None:
            return
        self.agent.close()
        may_have_strays = force or keepers_at_work(self.scratch)
        if may_have_strays and not lifecycle.end_processes(self.store, self.worker, self.id):
            raise Hung
        # Use a fresh queue, so that nothing this agent still says is taken for the next one's.
        remaining = self.queue
        self.queue = SimpleQueue()
        while not remaining.empty():
            event = remaining.get()
            if event is not None and not isinstance(event, PermissionRequest):
                self._record(event)
        self.agent = None
        self.unacknowledged.clear()
