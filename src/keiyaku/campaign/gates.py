"""What Keiyaku's own gates would have made of a trial, and the exam that is one of them.

Both happen in a trial's temporary World, where the scenario is bound as a real contract.
"""

import sys
from collections.abc import Callable
from concurrent.futures import wait
from pathlib import Path

from msgspec import Struct, json

from keiyaku import settings
from keiyaku.akuma.create import archetypes
from keiyaku.api.akuma_handles import Akumas
from keiyaku.api.contracts import Contracts
from keiyaku.api.operation import Session
from keiyaku.campaign.records import TrialOrder
from keiyaku.consent import trust
from keiyaku.contract.commands.audit import Audit
from keiyaku.contract.exam import files as exam_files
from keiyaku.contract.record.entries import Exam, ExamSet
from keiyaku.contract.record.gates import PROVEN, VERIFIED
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms import parse
from keiyaku.errors import Refused
from keiyaku.git.run import Git
from keiyaku.run.ending import LoopEnded, NoExam
from keiyaku.run.exam.examiner import Examiner, SharedExam
from keiyaku.run.report import total_cost
from keiyaku.run.workers import Halted, RunWorkers
from keiyaku.system.bounded import Cancelled
from keiyaku.system.files import write_atomically
from keiyaku.system.progress import silent
from keiyaku.system.threads import in_background
from keiyaku.system.units import Deadline

EXAMINERS_ROUNDS = 3
LOOK_SECONDS = 0.2


class ScenarioExam(Struct, frozen=True, kw_only=True):
    """What came of asking an examiner about one scenario. The ledger stores it."""

    exam: Exam | None = None
    files: dict[str, exam_files.ExamFile] = {}
    why_none: str = ""
    spent_usd: float = 0
    broken: bool = False  # That says nothing about the examiner, so it is asked again.


class Judgment(Struct, frozen=True):
    stopped: dict[str, str]  # For each gate that judged, why it stops the work, or else nothing.

    def __str__(self) -> str:
        return "".join(f"{gate}: {why or 'passed'}\n" for gate, why in self.stopped.items())


def judge(repo: Repository, order: TrialOrder, tree: str, exam: ScenarioExam | None) -> Judgment:
    """Rehearse the delivery of `tree`. As in a run, no later gate passes what `verified` stops."""
    contracts = Contracts.of(repo.world)
    id, worktree = _bind(repo, order)
    Git(worktree)("read-tree", "-u", "--reset", tree)

    def rehearse() -> Audit | str:
        try:
            audit = contracts.audit(id, include_dirty=True)
        except Refused as refusal:  # The work has broken the setup, say.
            return refusal.message
        if audit.setback:
            return audit.setback.reason
        return audit

    plain = rehearse()
    if isinstance(plain, str):
        stopped = {VERIFIED: plain, PROVEN: plain}
    else:
        stopped = {VERIFIED: "", PROVEN: _why_not_proven(plain)}
    if exam and exam.exam:
        stopped["exam"] = stopped[VERIFIED]
    if exam and exam.exam and not stopped[VERIFIED]:
        exam_files.store(repo, exam.files)
        repo.journal.append(id, ExamSet(exam.exam))
        examined = rehearse()
        if isinstance(examined, str):
            stopped["exam"] = examined
    return Judgment(stopped)


def set_exam(repo: Repository, order: TrialOrder, cancelled: Callable[[], bool]) -> ScenarioExam:
    """Have `order.worker` set an exam, just as it would for `run --examiner`."""
    if order.archetype:
        archetypes.put_down(repo.world, order.worker, order.archetype)
    id, _ = _bind(repo, order)
    workers = RunWorkers(Session(repo.world), order.budget)
    examiner = Examiner(repo, workers, id, order.worker, EXAMINERS_ROUNDS, SharedExam(), silent)
    setting = in_background(examiner.set_exam)
    deadline = Deadline(order.timeout)
    while not wait([setting], LOOK_SECONDS).done:
        if not workers.halt_reason() and (cancelled() or deadline.passed):
            workers.halt("the examiner ran out of time")
    if cancelled():
        raise Cancelled

    statuses = Akumas.of(repo.world).ls(limit=sys.maxsize).rows
    spent = [status.budget.spent_usd for status in statuses if status.budget]
    cost = sum(spent) or total_cost(status.cost_usd for status in statuses) or 0
    try:
        setting.result()
    except NoExam as end:
        return ScenarioExam(why_none=end.reason, spent_usd=cost)
    except LoopEnded as end:
        return ScenarioExam(why_none=end.reason, spent_usd=cost, broken=True)
    except Halted as halt:
        return ScenarioExam(why_none=str(halt), spent_usd=cost, broken=True)
    exam = repo.journal.get(id).exam
    assert exam
    return ScenarioExam(exam=exam, files=exam_files.load(repo, exam), spent_usd=cost)


def _bind(repo: Repository, order: TrialOrder) -> tuple[str, Path]:
    world = repo.world
    if order.setup:
        hooks = {"worktree": {"create": order.setup}}
        write_atomically(world.root / settings.PROJECT_FILE, json.encode(hooks))
        trust.accept(world, settings.requests(world))  # The user's settings had these commands.
    view = Contracts.of(world).bind(_document(order), gates=[VERIFIED, PROVEN])
    assert view.worktree
    return view.id, Path(view.worktree)


def _document(order: TrialOrder) -> str:
    """A prompt that came from a contract is taken as its terms, with its Region and criteria."""
    try:
        own = {check.script.strip() for check in parse.parse(order.terms).checks}
    except Refused:
        return parse.with_checks(parse.compose(order.terms), order.checks)
    others = [check for check in order.checks if check.strip() not in own]
    return parse.with_checks(order.terms, others)


def _why_not_proven(audit: Audit) -> str:
    for concern in audit.concerns:
        if concern.holds:
            return str(concern)
    if audit.proof.status == "unproven":
        return audit.proof.summary or "unproven"
    return ""
