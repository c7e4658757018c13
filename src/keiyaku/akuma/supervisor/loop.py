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

from keiyaku.akuma.create import preflight
from keiyaku.akuma.model import schemas
from keiyaku.akuma.model.events import Acknowledged, Event, Outcome, PermissionRequest, Usage
from keiyaku.akuma.model.records import Ending, Message
from keiyaku.akuma.providers import registry
from keiyaku.akuma.providers.base import Agent, Prompt, Setup
from keiyaku.akuma.store import budgets, goals, inbox, pauses, turns
from keiyaku.akuma.store.database import Store
from keiyaku.akuma.supervisor import lifecycle
from keiyaku.akuma.supervisor.launch import Launch, keepers_at_work
from keiyaku.akuma.supervisor.next_message import Intake
from keiyaku.errors import KeiyakuError
from keiyaku.system import bell
from keiyaku.system.bell import Listener
from keiyaku.system.files import remove_tree
from keiyaku.system.locks import Lock
from keiyaku.system.units import Deadline

CANCEL_SECONDS = 3
CORRECTIONS = 1
CLOCK_CHECK_SECONDS = 30  # A timer stands still while the machine sleeps, and a reset does not.


class Hung(Exception):
    """A process would not end. The run stays open, so that no successor starts."""


def supervise(store: Store, worker: str, run: str, lock: Lock) -> None:
    store.set(worker, pid=os.getpid())
    with suppress(Hung), Listener(lifecycle.doorbell(store, worker)) as doorbell:
        Supervisor(store, worker, run, doorbell).serve()
        lock.release()
        # A sender who found the lock held has only rung, and nobody heard.
        lifecycle.wake(store, worker)


class Supervisor:
    def __init__(self, store: Store, worker: str, run: str, doorbell: Listener) -> None:
        self.store, self.worker, self.run = store, worker, run
        self.provider = registry.find(store.worker(worker).birth.archetype.provider)
        self.scratch = lifecycle.scratch(store, worker, run)
        self.agent: Agent | None = None
        self.queue: SimpleQueue[Event | None] = SimpleQueue()  # None is a ring.
        self.unacknowledged: dict[str, int] = {}  # Messages, by the id of their prompt.
        self.turn = 0
        self.host: str | None = None  # Of the turn in progress.
        self.spent: budgets.Budget | None = None  # What this turn was cancelled for.
        self.intake = Intake(store, worker)
        threading.Thread(target=self._listen, args=(doorbell,), daemon=True).start()

    def serve(self) -> None:
        while True:
            while taken := self.intake.take():
                self._answer(*taken)
            self._dismiss(force=False)
            self._await_reset()
            remove_tree(self.scratch)
            with self.store.change(self.worker):
                worker = self.store.worker(self.worker)
                if worker.stopping:
                    turns.end_turn(self.store, self.worker, "killed")
                if worker.stopping or not worker.has_input:
                    return lifecycle.end(self.store, self.worker)

    def _listen(self, doorbell: Listener) -> None:
        while doorbell.wait():
            self.queue.put(None)

    def _stopping(self) -> bool:
        return self.store.worker(self.worker).stopping

    def _await_reset(self) -> None:
        """Sleep until a usage limit lifts, or the doorbell rings."""
        worker = self.store.worker(self.worker)
        if worker.pause and worker.pause.until and worker.turn and not worker.stopping:
            self.intake.attend(inbox.opener(self.store, self.worker, worker.turn).host)
            if not inbox.interrupts(self.store, self.worker, worker.turn):
                with suppress(Empty):
                    left = worker.pause.until - time.time()
                    self.queue.get(timeout=min(max(left, 0), CLOCK_CHECK_SECONDS))

    def _answer(self, message: Message, words: str) -> None:
        self.turn = self.store.turn_count(self.worker)
        self.host, self.spent = message.host, None
        outcome = self._exchange(message, words)
        ending: Ending = outcome.status
        text = outcome.text
        for corrections_left in range(CORRECTIONS, -1, -1):
            if message.schema is None or outcome.status != "answered":
                break
            try:
                ending, text = "answered", schemas.validated(outcome.text, message.schema)
                break
            except ValueError as problem:
                ending, text = "invalid-output", str(problem)
            if corrections_left and budgets.exhausted(self.store, self.worker):
                ending, outcome = "interrupted", Outcome("interrupted")
            elif corrections_left and not self._stopping():
                outcome = self._exchange(message, schemas.correction(message.text, text))
                ending, text = outcome.status, outcome.text
        while self._conclude(ending, text, outcome):
            outcome = self._follow(steerable=True)
            ending, text = outcome.status, outcome.text

    def _exchange(self, message: Message, text: str) -> Outcome:
        try:
            self._send(message, text)
        except (KeiyakuError, OSError) as error:
            return Outcome("failed", str(error), "start")
        return self._follow(steerable=message.schema is None)

    def _send(self, message: Message, text: str) -> None:
        worker, schema = self.store.worker(self.worker), message.schema
        argv = preflight.check_startable(worker.birth)  # Its directory may have gone since.
        if self.agent is None:
            setup = Setup(
                worker.birth,
                argv,
                preflight.system_prompt(worker.id, worker.birth),
                worker.conversation,
                worker.fork_point,
                budgets.left(self.store, worker),
            )
            launch = Launch(self.store.world, worker, self.run, self.scratch)
            self.store.set(
                self.worker, payer=self.provider.payer(setup.birth.archetype, launch.env)
            )
            put = self.queue.put
            self.agent = self.provider.open(
                setup, launch, lambda event: put(turns.fit_to_keep(event, launch.keys))
            )
        goal = goals.begun_by(self.store, message) if text == message.text else None
        native = self.provider.capabilities.native_schema
        if schema is not None and not (native and schema.get("type") == "object"):
            text, schema = schemas.request(text, schema), None
        prompt = Prompt(str(uuid4()), text, schema, goal)
        self.unacknowledged[prompt.id] = message.id
        self.agent.send(prompt)

    def _follow(self, *, steerable: bool) -> Outcome:
        """Record the agent's work until its turn ends, attending to the inbox meanwhile."""
        assert self.agent
        event: Event | None = None
        while not isinstance(event, Outcome):
            if event is not None:
                self._record(event)
            if event is None or isinstance(event, Usage | PermissionRequest):
                if self._must_stop():
                    return self._cancel(self.agent)
                for request, allowed in pauses.take_verdicts(self.store, self.worker, self.run):
                    self.agent.permit(request, allowed)
            if event is None and steerable and self.provider.capabilities.steer:
                self._steer()
            event = self.queue.get()
        return event

    def _must_stop(self) -> bool:
        self.spent = budgets.exhausted(self.store, self.worker)
        return bool(self.spent) or self._stopping() or self._interrupted()

    def _interrupted(self) -> bool:
        return inbox.interrupts(self.store, self.worker, self.turn)

    def _steer(self) -> None:
        while True:
            with self.store.db.write():
                message = inbox.first(self.store, self.worker)
                joins = message and message.steers and message.host == self.host
                worker = self.store.worker(self.worker)
                if not (message and joins) or worker.pause or worker.stopping:
                    return
                inbox.hand_over(self.store, message.id, self.turn)
            with suppress(KeiyakuError):  # It stays unacknowledged, and is shown as such.
                self._send(message, message.text)

    def _cancel(self, agent: Agent) -> Outcome:
        agent.interrupt()
        deadline = Deadline(CANCEL_SECONDS)
        with suppress(Empty):
            while not deadline.passed:
                event = self.queue.get(timeout=deadline.left(CANCEL_SECONDS))
                if isinstance(event, Outcome):
                    return event
                if event is not None:
                    self._record(event)
        self._dismiss(force=True)
        return Outcome("interrupted")

    def _record(self, event: Event) -> None:
        if isinstance(event, Acknowledged):
            if message := self.unacknowledged.pop(event.prompt, None):
                inbox.acknowledge(self.store, message)
        elif not isinstance(event, Outcome):
            turns.record(self.store, self.worker, self.turn, event)
        if isinstance(event, PermissionRequest):
            pauses.for_request(self.store, self.worker, self.run, event)
        elif isinstance(event, Usage) and (spent := budgets.exhausted(self.store, self.worker)):
            for sharer in self.store.tree(spent.holder):
                bell.ring(lifecycle.doorbell(self.store, sharer.id))

    def _conclude(self, ending: Ending, text: str, outcome: Outcome) -> bool:
        """End the turn. Returns whether the agent has begun another, for a steer that came late."""
        killed = self._stopping()
        if killed and ending in ("interrupted", "failed"):
            ending, text = "killed", ""
        unfinished = ending in ("interrupted", "failed")
        told = outcome.failure == "budget"
        spent = self.spent or budgets.exhausted(self.store, self.worker, told=told)
        pausing = unfinished and spent and not self._interrupted()
        goes_on = bool(self.unacknowledged) and not killed and not pausing and ending != "failed"
        if not goes_on and (killed or spent or outcome.status != "answered"):
            self._dismiss(force=killed or outcome.status != "answered")
        with self.store.change(self.worker):
            failure = outcome.failure if ending == "failed" else None
            if pausing and spent:
                pauses.for_budget(self.store, self.worker, spent)
                return False
            if failure == "usage-limit" and pauses.for_limit(self.store, self.worker, outcome):
                return False
            turns.end_turn(self.store, self.worker, ending, text, failure, outcome.fork_point)
            if goes_on:
                self.turn = turns.begin_turn(self.store, self.worker)
            else:
                turns.doubt_unacknowledged(self.store, self.worker)
        return goes_on

    def _dismiss(self, *, force: bool) -> None:
        """Close the agent, and see that none of its processes is left."""
        if self.agent is None:
            return
        self.agent.close()
        suspect = force or keepers_at_work(self.scratch)
        if suspect and not lifecycle.clear(self.store, self.worker, self.run):
            raise Hung
        # A fresh queue, so that nothing this agent still says is taken for the next one's.
        last_words, self.queue = self.queue, SimpleQueue()
        while not last_words.empty():
            if (event := last_words.get()) and not isinstance(event, PermissionRequest):
                self._record(event)
        self.agent = None
        self.unacknowledged.clear()
