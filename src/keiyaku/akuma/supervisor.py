"""The supervisor: drives one worker for as long as it has input, then exits.

One thread decides and writes. The agent's events and the rings of the doorbell reach it
through one queue.
"""

import threading
from contextlib import suppress
from queue import Empty, SimpleQueue
from uuid import uuid4

from keiyaku.akuma import birth, inbox, journal, runs, schemas
from keiyaku.akuma.events import Acknowledged, Event, Outcome
from keiyaku.akuma.launch import Launch, keepers_at_work
from keiyaku.akuma.providers import registry
from keiyaku.akuma.providers.base import Agent, Prompt, Setup
from keiyaku.akuma.records import Ending, Message
from keiyaku.akuma.store import Store
from keiyaku.errors import KeiyakuError
from keiyaku.system.bell import Listener
from keiyaku.system.files import remove_tree
from keiyaku.system.units import Deadline

CANCEL_SECONDS = 3
CORRECTIONS = 1


class Hung(Exception):
    """A process would not end. The run stays open, so that no successor starts."""


def supervise(store: Store, worker: str, run: str, lock: runs.RunLock) -> None:
    with suppress(Hung), Listener(runs.doorbell(store, worker)) as doorbell:
        Supervisor(store, worker, run, doorbell).serve()
        lock.release()
        # A sender who found the lock held has only rung, and nobody heard.
        runs.wake(store, worker)


class Supervisor:
    def __init__(self, store: Store, worker: str, run: str, doorbell: Listener) -> None:
        self.store, self.worker, self.run = store, worker, run
        self.provider = registry.find(store.worker(worker).birth.archetype.provider)
        self.scratch = runs.scratch(store, worker, run)
        self.agent: Agent | None = None
        self.queue: SimpleQueue[Event | None] = SimpleQueue()  # None is a ring.
        self.unacknowledged: dict[str, int] = {}  # Messages, by the id of their prompt.
        self.turn = 0
        threading.Thread(target=self._listen, args=(doorbell,), daemon=True).start()

    def serve(self) -> None:
        while True:
            while message := self._take():
                self._answer(message)
            self._dismiss(force=False)
            remove_tree(self.scratch)
            with self.store.change(self.worker):
                worker = self.store.worker(self.worker)
                if worker.stopping:
                    journal.end_turn(self.store, self.worker, "killed")
                if worker.stopping or not worker.has_input:
                    return runs.end(self.store, self.worker)

    def _listen(self, doorbell: Listener) -> None:
        while doorbell.wait():
            self.queue.put(None)

    def _stopping(self) -> bool:
        return self.store.worker(self.worker).stopping

    def _take(self) -> Message | None:
        """Begin a turn for the first message, in one transaction so that no kill falls between."""
        with self.store.db.write():
            message = None if self._stopping() else inbox.first(self.store, self.worker)
            if message:
                self.turn = journal.begin_turn(self.store, self.worker)
                inbox.hand_over(self.store, message.id, self.turn)
        return message

    def _answer(self, message: Message) -> None:
        outcome = self._exchange(message, message.text)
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
            if corrections_left and not self._stopping():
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
        argv = birth.check_startable(worker.birth)  # Its directory may have gone since.
        if self.agent is None:
            setup = Setup(
                worker.birth,
                argv,
                birth.system_prompt(worker.id, worker.birth),
                worker.conversation,
            )
            launch = Launch(self.store.world, worker, self.run, self.scratch)
            self.agent = self.provider.open(setup, launch, self.queue.put)
        native = self.provider.capabilities.native_schema
        if schema is not None and not (native and schema.get("type") == "object"):
            text, schema = schemas.request(text, schema), None
        prompt = Prompt(str(uuid4()), text, schema)
        self.unacknowledged[prompt.id] = message.id
        self.agent.send(prompt)

    def _follow(self, *, steerable: bool) -> Outcome:
        """Record the agent's work until its turn ends, attending to the inbox meanwhile."""
        assert self.agent
        event: Event | None = None
        while not isinstance(event, Outcome):
            if event is not None:
                self._record(event)
            elif self._stopping() or inbox.interrupts(self.store, self.worker, self.turn):
                return self._cancel(self.agent)
            elif steerable and self.provider.capabilities.steer:
                self._steer()
            event = self.queue.get()
        return event

    def _steer(self) -> None:
        while True:
            with self.store.db.write():
                message = inbox.first(self.store, self.worker)
                if not (message and message.steers) or self._stopping():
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
            journal.record(self.store, self.worker, self.turn, event)

    def _conclude(self, ending: Ending, text: str, outcome: Outcome) -> bool:
        """End the turn. Returns whether the agent has begun another, for a steer that came late."""
        stopping = self._stopping()
        if stopping and ending in ("interrupted", "failed"):
            ending, text = "killed", ""
        goes_on = bool(self.unacknowledged) and not stopping and ending != "failed"
        if not goes_on and (stopping or outcome.status != "answered"):
            self._dismiss(force=True)
        with self.store.change(self.worker):
            failure = outcome.failure if ending == "failed" else None
            journal.end_turn(self.store, self.worker, ending, text, failure, outcome.fork_point)
            if goes_on:
                self.turn = journal.begin_turn(self.store, self.worker)
            else:
                journal.doubt_unacknowledged(self.store, self.worker)
        return goes_on

    def _dismiss(self, *, force: bool) -> None:
        """Close the agent, and see that none of its processes is left."""
        if self.agent is None:
            return
        self.agent.close()
        suspect = force or keepers_at_work(self.scratch)
        if suspect and not runs.clear(self.store, self.worker, self.run):
            raise Hung
        # A fresh queue, so that nothing this agent still says is taken for the next one's.
        last_words, self.queue = self.queue, SimpleQueue()
        while not last_words.empty():
            if event := last_words.get():
                self._record(event)
        self.agent = None
        self.unacknowledged.clear()
