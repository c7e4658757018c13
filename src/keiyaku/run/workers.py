"""Workers for an unattended loop, called with the rights of whoever started it, on one budget."""

import copy
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from keiyaku.api.akuma_handles import Akuma, Akumas, Result, Status
from keiyaku.api.operation import Session

LIMIT_CHECK_SECONDS = 1


class Halted(Exception):
    """The crew takes no more work: its budget is spent, or the run was stopped."""


class Crew:
    def __init__(self, session: Session, budget: float | None = None) -> None:
        self._akumas = Akumas(session)
        self._budget = budget
        # These are shared with its copies.
        self._lock = threading.RLock()
        self._halts: list[str] = []
        self._asked: set[str] = set()
        self._spent_before: dict[str, float] = {}
        self._spent_since: dict[str, float] = {}

    def reporting_to(self, progress: Callable[[str], None]) -> Self:
        other, session = copy.copy(self), copy.copy(self._akumas.session)
        session.progress = progress
        other._akumas = Akumas(session)
        return other

    def hire(self, archetype: str, workdir: Path, contract: str | None, key: str) -> str:
        call = self._akumas.call
        return call(archetype, workdir=workdir, contract=contract, key=key, budget=self._budget).id

    def ask(self, worker: str, prompt: str, key: str, schema: Any = None) -> Result:
        handle = Akuma(self._akumas, worker)
        with self._lock:  # Or a prompt could slip out after `halt` had stopped the rest.
            if reason := self.halted():
                raise Halted(reason)
            self._asked.add(worker)
            self._fund(worker)
            handle.ask(prompt, key=key, schema=schema, timeout=0)
        while (result := handle.ask(prompt, key=key, schema=schema)).reason == "paused":
            pause = handle.status().pause
            if pause and pause.kind != "usage-limit":  # That one lifts by itself.
                break
            time.sleep(LIMIT_CHECK_SECONDS)
        handle.idle()  # What it left running could still be writing.
        reason = self.halted()
        with self._lock:
            self._asked.discard(worker)
        if reason and result.reason != "answered":
            raise Halted(reason)
        return result

    def stop(self, worker: str) -> None:
        self._akumas.stop_turn(worker)

    def halt(self, reason: str) -> None:
        with self._lock:
            self._halts.append(reason)
            for worker in self._asked:
                self.stop(worker)

    def halted(self) -> str | None:
        with self._lock:
            if not self._halts and self._budget is not None and self._left() <= 0:
                self.halt(f"the budget of ${self._budget:g} is spent")
            return self._halts[0] if self._halts else None

    def working_on(self, contract: str) -> list[Status]:
        return self._akumas.ls(contract, limit=sys.maxsize).rows

    def _fund(self, worker: str) -> None:
        """Each worker holds all that is left, so it stops by itself should this process die."""
        if self._budget is not None:
            spent = self._spent(worker)
            self._spent_before.setdefault(worker, spent)
            self._akumas.fund(worker, spent + max(self._left(), 1e-6))

    def _left(self) -> float:
        for worker in self._asked & self._spent_before.keys():
            self._spent_since[worker] = self._spent(worker) - self._spent_before[worker]
        return round((self._budget or 0) - sum(self._spent_since.values()), 9)

    def _spent(self, worker: str) -> float:
        status = self._akumas.status(worker)
        own = status.budget and status.budget.holder == worker
        return status.budget.spent_usd if status.budget and own else status.cost_usd or 0
