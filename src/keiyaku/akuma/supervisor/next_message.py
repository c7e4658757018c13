"""What a supervisor works on next: the turn that was paused, or else the first message."""

import threading

from msgspec import Struct

from keiyaku.akuma.model.records import Message
from keiyaku.akuma.store import budgets, inbox, pauses, turns
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.akuma.supervisor import kill, owner_lock


class NextPrompt(Struct, frozen=True):
    message: Message
    words: str  # The message's own text, or what tells the agent to go on after a pause.


class MessagePicker:
    def __init__(self, store: WorkerStore, worker: str) -> None:
        self._store = store
        self._worker = worker
        self._watched_owners: set[str] = set()

    def take(self) -> NextPrompt | None:
        """Begin or resume the next turn, if there is one that can run now."""
        while True:
            message = self._next()
            if message is None:
                return None
            if not message.owner or owner_lock.is_open(message.owner):
                return self._begin(message)
            kill.cancel_owned_work(self._store, message.owner)

    def watch_owner(self, owner: str | None) -> None:
        """See that the end of `owner` stops whatever it owns."""
        if not owner or owner in self._watched_owners:
            return
        self._watched_owners.add(owner)
        threading.Thread(target=self._cancel_when_closed, args=(owner,), daemon=True).start()

    def _cancel_when_closed(self, owner: str) -> None:
        owner_lock.wait_until_closed(owner)
        kill.cancel_owned_work(self._store, owner)

    def _next(self) -> Message | None:
        store = self._store
        with store.change(self._worker):
            worker = store.worker(self._worker)
            if worker.stopping:
                return None
            if worker.turn:
                if store.is_interrupted(worker.id, worker.turn):
                    turns.end_turn(store, worker.id, "interrupted")
                elif pauses.lift_if_due(store, worker):
                    return store.opening_message(worker.id, worker.turn)
            if worker.pause:
                return None
            return store.next_message(worker.id)

    def _begin(self, message: Message) -> NextPrompt | None:
        """Begin or resume its turn, in one transaction so that no kill falls between."""
        store = self._store
        with store.change(self._worker):
            worker = store.worker(self._worker)
            if worker.stopping:
                return None
            if not worker.turn and store.next_message(worker.id) != message:
                return None  # It has been held or withdrawn since it was picked.
            spent = budgets.exhausted(store, worker.id)
            if spent:
                pauses.for_budget(store, worker.id, spent)
                return None
            if not worker.turn:
                turn = turns.begin_turn(store, worker.id)
                inbox.hand_over(store, message.id, turn)
            store.set_resume(worker.id, None)
        self.watch_owner(message.owner)
        agent_remembers_it = worker.conversation is not None and message.state == "delivered"
        if worker.resume and agent_remembers_it:
            return NextPrompt(message, worker.resume)
        return NextPrompt(message, message.text)
