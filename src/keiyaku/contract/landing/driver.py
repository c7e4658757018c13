"""The process that drives one target's queue. It holds the target's lock while it has work."""

import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import Struct

from keiyaku.contract.landing import alone, stack, steps, watch
from keiyaku.contract.landing.land import finish_intents
from keiyaku.contract.record import queue_plan
from keiyaku.contract.record.entries import Cause, Setback
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.worktree import remove
from keiyaku.errors import Fault
from keiyaku.settings import Settings
from keiyaku.system import background
from keiyaku.system.bell import Listener, ring
from keiyaku.system.bounded import Cancelled
from keiyaku.system.crashes import as_ours
from keiyaku.system.locks import Lock

STACK = "the stack"  # Its key among the jobs. The others' keys are contracts' ids.


class QueueJob(Struct, frozen=True):
    """A thread of the driver's, which verifies a delivery, lands a stack or removes a worktree."""

    members: Sequence[Contract]
    cancel: threading.Event
    done: threading.Event


def drive(repo: Repository, target: str, lock: Lock) -> None:
    def has_work() -> bool:
        targets = watch.targets_with_work(repo)
        for other in targets - {target}:  # A landing here may have released a dependent there.
            watch.wake(repo, other)
        return target in targets

    background.work_until_idle(lock, lambda: Driver(repo, target).run(), has_work)


class Driver:
    def __init__(self, repo: Repository, target: str) -> None:
        self.repo = repo
        self.target = target
        self.bell = watch.driver_bell(repo, target)
        self.jobs: dict[str, QueueJob] = {}
        self.patience = queue_plan.Patience()

    def run(self) -> None:
        with Listener(self.bell) as listener:
            while self._step():
                listener.wait(1)

    def _step(self) -> bool:
        """Start what can be started, and say whether anything is under way."""
        # Jobs are looked at before the journal, so a finished job's entries are always seen.
        self._forget_finished_jobs()
        contracts = self._contracts()
        if STACK not in self.jobs and any(contract.intent for contract in contracts):
            finish_intents(self.repo, contracts)
            contracts = self._contracts()
        self._cancel_outdated(contracts)

        settings = self.repo.settings()
        work = self._plan(contracts, settings)
        if work.stack:
            self._start(STACK, work.stack, self._land)
        for contract in contracts:
            is_due = contract.closed and contract.id not in self.jobs
            if is_due and self._has_room(settings, closed=True):
                self._start(contract.id, [contract], self._clean_up)
        for contract in work.verify:
            if self._has_room(settings, closed=False):
                self._start(contract.id, [contract], self._verify)
        return bool(self.jobs)

    def _forget_finished_jobs(self) -> None:
        if STACK in self.jobs and self.jobs[STACK].done.is_set():
            self.patience.reset()
        self.jobs = {key: job for key, job in self.jobs.items() if not job.done.is_set()}

    def _plan(self, contracts: Sequence[Contract], settings: Settings) -> queue_plan.NextWork:
        line = self.repo.line(contracts, settings)
        stacking = STACK in self.jobs
        patient = self.patience.lasts(line, time.monotonic(), stacking=stacking)
        work = queue_plan.plan(
            line, self.jobs, largest=settings.stack_size, stacking=stacking, patient=patient
        )
        if work.stack:
            self.patience.reset()
        return work

    def _contracts(self) -> list[Contract]:
        return [contract for contract in self.repo.journal.live() if contract.target == self.target]

    def _has_room(self, settings: Settings, *, closed: bool) -> bool:
        """Closed contracts have room of their own, so that no task waits for others' checks."""
        jobs = [job for key, job in self.jobs.items() if key != STACK]
        return sum(job.members[0].closed == closed for job in jobs) < settings.parallel_checks

    def _cancel_outdated(self, contracts: Sequence[Contract]) -> None:
        current = {(c.id, c.revision) for c in contracts if not c.closed}
        for job in self.jobs.values():
            if any((member.id, member.revision) not in current for member in job.members):
                job.cancel.set()

    def _verify(self, job: QueueJob) -> None:
        alone.verify_alone(self.repo, job.members[0], job.cancel.is_set)

    def _land(self, job: QueueJob) -> None:
        stack.land_stack(self.repo, job.members, job.cancel.is_set)

    def _clean_up(self, job: QueueJob) -> None:
        id = job.members[0].id
        remove.clean_up(self.repo, id, lambda line: self.repo.watchers.say(id, line))
        if job.members[0].pushed:  # This comes last, so that a slow forge holds up no command.
            from keiyaku.contract.landing import polling  # Other landings load no forge's code.

            polling.tend(self.repo, id)

    def _start(
        self, key: str, members: Sequence[Contract], work: Callable[[QueueJob], None]
    ) -> None:
        job = QueueJob(members, cancel=threading.Event(), done=threading.Event())
        self.jobs[key] = job

        def run() -> None:
            try:
                with suppress(Cancelled):
                    work(job)
            except Exception as error:
                sys.excepthook(*sys.exc_info())
                self._give_up(job, error)
            job.done.set()
            ring(self.bell)

        threading.Thread(target=run, daemon=True).start()

    def _give_up(self, job: QueueJob, error: Exception) -> None:
        """Set back the members of a job that could not run, because unjudged work never lands."""
        known = as_ours(error)
        cause: Cause = "blocked"
        if isinstance(known, Fault):
            cause = "fault"
        try:
            ids = {member.id for member in job.members}
            finish_intents(self.repo, [c for c in self._contracts() if c.id in ids])
            for member in job.members:
                hint = f"{known.hint}\ntry again with: keiyaku deliver {member.id}".lstrip()
                setback = Setback(cause, known.message, hint, outage=known.is_outage)
                steps.set_back(self.repo, member, setback)
            if any(member.closed for member in job.members):
                raise error
        except Exception:
            # Not even the journal works. To go on would be to repeat this job without end.
            sys.excepthook(*sys.exc_info())
            os._exit(3)
