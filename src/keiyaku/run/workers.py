"""The workers of one run. They have the rights of whoever started it, and share one budget."""

import copy
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from keiyaku.api.akuma_handles import Akuma, Akumas, Result, Status
from keiyaku.api.operation import Session
from keiyaku.run.watchdog import OVERTIME, Limits, Watchdog

USAGE_LIMIT_CHECK_SECONDS = 1
SMALLEST_BUDGET_USD = 1e-6
MOST_CRASHES = 3  # Of one turn.

AFTER_A_CRASH = """\
Your last turn was cut short by a crash that was not your doing. Your files are as you left them. \
Go on from there. This is what you were asked:"""


class Halted(Exception):
    """No worker may be given more work, because the budget is spent or the run was stopped."""


class RunWorkers:
    def __init__(self, session: Session, budget: float | None = None) -> None:
        self._akumas = Akumas(session)
        self._budget = budget
        self._limits: Limits | None = None
        # The copies that `reporting_to` makes share these, so each is changed in place.
        self._lock = threading.RLock()
        self._halt_reasons: list[str] = []
        self._busy: set[str] = set()
        self._killed: set[str] = set()  # Those whose last turn somebody stopped.
        self._spent_before_run: dict[str, float] = {}
        self._spent_in_run: dict[str, float] = {}

    def reporting_to(self, progress: Callable[[str], None]) -> Self:
        """The same workers and budget, with another place for the progress lines."""
        session = copy.copy(self._akumas.session)
        session.progress = progress
        other = copy.copy(self)
        other._akumas = Akumas(session)
        return other

    def held_to(self, limits: Limits) -> Self:
        """The same workers and budget, with limits on each turn."""
        other = copy.copy(self)
        other._limits = limits
        return other

    def call(self, archetype: str, workdir: Path, contract: str, key: str) -> str:
        """The id of a new worker, or of the one that was called with this key before."""
        session = self._akumas.session
        if session.repo.state != session.world.state:
            # Keys are made from a contract's id, which another repository may use as well.
            key = f"{key} in {session.repo.name}"
        worker = self._akumas.call(
            archetype, workdir=workdir, contract=contract, key=key, budget=self._budget
        )
        return worker.id

    def ask(self, worker: str, prompt: str, key: str, schema: Any = None) -> Result:
        """Send a prompt, unless one with this key was sent before, and wait for its answer.

        A turn whose supervisor dies is taken up again, a few times.
        """
        result = self._ask_once(worker, prompt, key, schema)
        for crash in range(1, MOST_CRASHES + 1):
            if result.failure != "crashed":
                break
            self._akumas.session.progress(f"the turn of {worker} crashed, and is taken up again")
            again = f"{AFTER_A_CRASH}\n\n{prompt}"
            result = self._ask_once(worker, again, f"{key} after crash {crash}", schema)
        return result

    def _ask_once(self, worker: str, prompt: str, key: str, schema: Any) -> Result:
        handle = Akuma(self._akumas, worker)
        # Without the lock, a prompt could go out just after `halt` had stopped the other workers.
        with self._lock:
            self.require_not_halted()
            self._busy.add(worker)
            self._fund(worker)
            handle.ask(prompt, key=key, schema=schema, timeout=0)

        with Watchdog(self._akumas, worker, self._limits) as watchdog:
            result = _wait_for_answer(handle, prompt, key, schema)
            # A process that the worker left running could still be writing to the worktree.
            handle.idle()
        if watchdog.overtime and result.failure == "killed":
            result = replace(result, failure=OVERTIME, error=watchdog.overtime)
        elif watchdog.was_unwanted and result.failure == "killed":
            # To hold one task says nothing of the others, and it may be resumed at once.
            result = replace(result, failure="interrupted")
        halt_reason = self.halt_reason()
        with self._lock:
            self._busy.discard(worker)
            self._killed.discard(worker)
            if result.failure == "killed":
                self._killed.add(worker)
        if halt_reason and result.reason != "answered":
            raise Halted(halt_reason)
        return result

    def is_at_work(self, worker: str) -> bool:
        return self._akumas.status(worker).life == "running"

    def stop(self, worker: str) -> None:
        self._akumas.stop_turn(worker)

    def halt(self, reason: str) -> None:
        """Stop the workers that are busy, and send no more prompts."""
        with self._lock:
            self._halt_reasons.append(reason)
            for worker in self._busy:
                self.stop(worker)

    def drain(self, reason: str) -> None:
        """Send no more prompts, and let the turns under way finish."""
        with self._lock:
            self._halt_reasons.append(reason)

    def were_killed(self, workers: list[str]) -> bool:
        with self._lock:
            return not self._killed.isdisjoint(workers)

    def halt_reason(self) -> str | None:
        """Why the run has halted, if it has. This also halts it if the budget is spent by now."""
        with self._lock:
            if not self._halt_reasons and self._is_budget_spent():
                self.halt(f"the budget of ${self._budget:g} is spent")
            if self._halt_reasons:
                return self._halt_reasons[0]
            return None

    def require_not_halted(self) -> None:
        reason = self.halt_reason()
        if reason:
            raise Halted(reason)

    def working_on(self, contract: str) -> list[Status]:
        return self._akumas.ls(contract, limit=sys.maxsize).rows

    def _fund(self, worker: str) -> None:
        """Give the worker all that is left, so that it stops by itself if this process dies."""
        if self._budget is None:
            return
        spent = self._spent_by(worker)
        self._spent_before_run.setdefault(worker, spent)
        left = max(self._budget - self._spent(), SMALLEST_BUDGET_USD)
        self._akumas.fund(worker, spent + round(left, 9))

    def _is_budget_spent(self) -> bool:
        if self._budget is None:
            return False
        return round(self._budget - self._spent(), 9) <= 0

    def _spent(self) -> float:
        """What this run has spent. Only the figures of the busy workers are read anew."""
        for worker in self._busy & self._spent_before_run.keys():
            self._spent_in_run[worker] = self._spent_by(worker) - self._spent_before_run[worker]
        return sum(self._spent_in_run.values())

    def _spent_by(self, worker: str) -> float:
        status = self._akumas.status(worker)
        if status.budget and status.budget.holder == worker:
            return status.budget.spent_usd
        return status.cost_usd or 0


def _wait_for_answer(handle: Akuma, prompt: str, key: str, schema: Any) -> Result:
    """Wait through a pause at a usage limit, which lifts by itself, but through no other pause."""
    while True:
        result = handle.ask(prompt, key=key, schema=schema)
        if result.reason != "paused":
            return result
        pause = handle.status().pause
        if pause and pause.kind != "usage-limit":
            return result
        time.sleep(USAGE_LIMIT_CHECK_SECONDS)
