"""The operation that runs the whole loop."""

import os
import shlex
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain, repeat

from msgspec import Struct

from keiyaku import task_link
from keiyaku.api.akuma_handles import Akumas
from keiyaku.api.contracts import Contracts
from keiyaku.api.operation import Operations, Session, operation
from keiyaku.contract.record.gates import REVIEWED, VERIFIED
from keiyaku.contract.record.state import Contract
from keiyaku.contract.terms import parse
from keiyaku.errors import KeiyakuError, Refused, Usage
from keiyaku.run.intake import Intake
from keiyaku.run.loop import Assignment
from keiyaku.run.report import Report
from keiyaku.run.scheduler import Foreman
from keiyaku.run.workers import Crew
from keiyaku.system.background import spawn_detached
from keiyaku.system.text import first_few


class Ran(Struct, frozen=True):
    rows: list[Report]
    total: int
    halted: str | None = None  # Why it stopped before its work ran out.
    unfinished: int = 0  # Tasks that are left, after `ready`.
    log: str | None = None  # Of a detached run, which has no rows yet.

    def failure(self) -> KeiyakuError | None:
        failed = [report for report in self.rows if report.outcome not in ("landed", "waiting")]
        if failed:
            lines = [report.why_not_landed() for report in failed]
            return Refused(failed[0].outcome, "\n".join(lines))
        if self.halted:
            return Refused("budget-spent", self.halted)
        return None


class Runs(Operations):
    @operation("run.run", needs="contract.bind")
    def run(
        self,
        *,
        contracts: Sequence[str] = (),
        documents: Sequence[str] = (),
        sources: Sequence[str | None] = (),
        objective: str | None = None,
        ready: bool = False,
        checks: Sequence[str] = (),
        gates: Sequence[str] | None = None,
        target: str | None = None,
        pull_request: bool = False,
        worker: str | None = None,
        reviewer: str | None = None,
        rounds: int = 3,
        attempts: int = 1,
        jobs: int = 1,
        budget: float | None = None,
        detach: bool = False,
    ) -> Ran:
        """Have workers fulfil contracts or ready tasks, going back to them with each failure.

        `worker` may be several archetypes with commas between: each takes over from the last.
        By default it is the one that these contracts last had, or else `worker`.
        """
        session = self.session
        if (objective is not None) + ready + bool(contracts or documents) != 1:
            raise Usage("usage", "run takes one of: contracts, --objective, --ready")
        gate_names = None if gates is None else ",".join(gates)
        new = [f"--check={check}" for check in checks]
        new += _flags(pull_request=pull_request, target=target, gates=gate_names)
        if contracts and new:
            message = f"{new[0].partition('=')[0]} is for a new contract"
            raise Usage("usage", message, "change a bound one with: keiyaku amend")
        if not all(check.strip() for check in checks) or min(rounds, attempts, jobs) < 1:
            raise Usage("usage", "--check needs a command, and a count is at least 1")
        repo = task_link.repository(session.repo)
        ids = [Contracts(session).status(name).id for name in contracts]
        wanted = [gate for gate, named in ((REVIEWED, reviewer), (VERIFIED, checks)) if named]
        intake = Intake(session, repo, checks, gates, wanted, target, pull_request, attempts)
        texts = documents if objective is None else [parse.compose(objective)]
        if worker is None:
            known = [*map(repo.journal.get, ids), *filter(None, map(intake.earlier, texts))]
            worker = _last_archetype(intake.left() if ready else known) or "worker"
        assignment = Assignment(tuple(name.strip() for name in worker.split(",")), reviewer, rounds)
        self._require_staff(assignment, budget)

        ids += map(intake.bind_or_resume, texts, chain(sources, repeat(None)))
        ids = list({repo.journal.get(id).race: id for id in ids}.values())
        staff = ["--worker", worker, *(["--reviewer", reviewer] if reviewer else [])]
        counts = _flags(rounds=rounds, attempts=attempts, jobs=jobs, budget=budget)
        same_again = [*(["--ready", *new] if ready else ids), *staff, *counts]
        for id in ids:
            intake.job_for(id).lock.release()  # What can be refused is, before any work starts.
        if detach:
            return self._detach(same_again)

        crew = Crew(session, budget)
        ending = Contracts(Session(session.world, repo=session.repo))
        foreman = Foreman(
            repo, crew, assignment, session.progress, lambda id, note: ending.abandon(id, note=note)
        )
        next_named = partial(next, map(intake.job_for, ids), None)
        try:
            foreman.work(intake.next_task if ready else next_named, jobs, alone=len(ids) == 1)
        except BaseException:
            crew.halt("the run was stopped")
            session.effects[:] = [f"{report.id}: {report.outcome}" for report in foreman.reports]
            again = shlex.join(same_again)
            session.effects.append(f"all work is kept; go on with: keiyaku run {again}")
            raise
        # A budget that ran out just as the work did has stopped nothing.
        undone = intake.has_ready_tasks() if ready else len(foreman.reports) < len(ids)
        halted, left = crew.halted() if undone else None, intake.unfinished_tasks() if ready else 0
        return Ran(foreman.reports, len(foreman.reports), halted, left)

    def _require_staff(self, assignment: Assignment, budget: float | None) -> None:
        self.session.require("contract.deliver")
        if assignment.reviewer:
            self.session.require("contract.review")
        names = (*assignment.workers, *filter(None, [assignment.reviewer]))
        Akumas(self.session).require_archetypes(names, budget)

    def _detach(self, arguments: list[str]) -> Ran:
        session = self.session
        if session.worker:
            raise Refused(
                "not-allowed", "a worker's run cannot outlive its rights", "leave out --detach"
            )
        log = session.world.state / "runs" / f"{os.urandom(4).hex()}.log"
        repo = None if session.repo == session.world else session.repo.root
        where = ["-C", str(session.cwd), *_flags(repo=repo)]
        spawn_detached("keiyaku", [*where, "run", *arguments], log)
        return Ran([], 0, log=str(log))


def _last_archetype(contracts: Iterable[Contract]) -> str | None:
    had = sorted({contract.briefings[-1].archetype for contract in contracts if contract.briefings})
    if len(had) > 1:
        raise Usage(
            "usage", f"these contracts had different workers: {first_few(had)}", "name --worker"
        )
    return had[0] if had else None


def _flags(**options: object) -> list[str]:
    """Those that are given, as the command line spells them."""
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in options.items()
        if value is not None and value is not False
    ]
