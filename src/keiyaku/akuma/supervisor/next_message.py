"""What a supervisor works on next: the turn that was paused, or else the first message."""

import threading

from keiyaku.akuma.model.records import Message
from keiyaku.akuma.store import budgets, inbox, pauses, turns
from keiyaku.akuma.store.database import Store
from keiyaku.akuma.supervisor import kill, owner_lock


class Intake:
    def __init__(self, store: Store, worker: str) -> None:
        self.store, self.worker = store, worker
        self.watched: set[str] = set()

    def attend(self, host: str | None) -> None:
        """See that the end of `host` stops whatever it owns."""

        def watch(host: str) -> None:
            owner_lock.outlive(host)
            kill.disown(self.store, host)

        if host and host not in self.watched:
            self.watched.add(host)
            threading.Thread(target=watch, args=(host,), daemon=True).start()

    def take(self) -> tuple[Message, str] | None:
        """The next message, and the words to send for it."""
        while message := self._next():
            if not message.host or owner_lock.is_open(message.host):
                return self._begin(message)
            kill.disown(self.store, message.host)
        return None

    def _next(self) -> Message | None:
        store = self.store
        with store.change(self.worker):
            worker = store.worker(self.worker)
            if worker.stopping:
                return None
            if worker.turn and inbox.interrupts(store, self.worker, worker.turn):
                turns.end_turn(store, self.worker, "interrupted")
            elif worker.turn:
                due = pauses.lift_if_due(store, worker)
                return inbox.opener(store, self.worker, worker.turn) if due else None
            return None if worker.pause else inbox.first(store, self.worker)

    def _begin(self, message: Message) -> tuple[Message, str] | None:
        """Begin or resume its turn, in one transaction so that no kill falls between."""
        store = self.store
        with store.change(self.worker):
            worker = store.worker(self.worker)
            if worker.stopping or not (worker.turn or inbox.first(store, self.worker) == message):
                return None
            if spent := budgets.exhausted(store, self.worker):
                pauses.for_budget(store, self.worker, spent)
                return None
            if not worker.turn:
                inbox.hand_over(store, message.id, turns.begin_turn(store, self.worker))
            store.set(self.worker, resume=None)
        self.attend(message.host)
        remembered = worker.conversation and message.state == "delivered"
        return message, worker.resume if worker.resume and remembered else message.text
