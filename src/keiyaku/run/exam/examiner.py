"""The examiner's turns: setting an exam, looking at amended terms, and hearing a dispute.

As with a worker, each brief is in the journal before it is sent, and is sent under a key. A run
that starts again takes up the same turn, and does not pay for it twice.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.akuma.model.answers import blocked_reason
from keiyaku.api.akuma_handles import Result
from keiyaku.contract.commands.change import change, require_open
from keiyaku.contract.exam import files as exam_files
from keiyaku.contract.exam.rules import Flaw, quotations
from keiyaku.contract.exam.subject import subject_of
from keiyaku.contract.record.entries import (
    Actor,
    Disputed,
    Exam,
    ExaminerBriefed,
    ExamSet,
    ExamUpheld,
)
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.git.trees import Tree
from keiyaku.run.ending import LoopEnded, NoExam
from keiyaku.run.exam import briefs, for_worker, marking
from keiyaku.run.exam.desk import Desk, clear_desks
from keiyaku.run.report import EXAMINER_SAYS
from keiyaku.run.workers import RunWorkers
from keiyaku.system.digests import digest
from keiyaku.system.progress import Progress, silent
from keiyaku.system.text import one_line, storable

LONGEST_ANSWER = 20_000


class SharedExam:
    """What the rivals of one race have in common during a run. One speaks for all at a time."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.endings: dict[str, LoopEnded] = {}  # By topic, where no exam came of it.


class Topic(Struct, frozen=True):
    """One thing that is asked of an examiner, which may take it several rounds."""

    key: str
    archetype: str
    brief: str
    disputed: Exam | None = None


class Examiner:
    def __init__(
        self,
        repo: Repository,
        workers: RunWorkers,
        id: str,
        archetype: str | None,
        rounds: int,
        shared: SharedExam,
        progress: Progress,
    ) -> None:
        """Without an `archetype`, only a contract that has had an examiner has one."""
        self._repo = repo
        # What the examiner does would show its tests, and a worker may come by a run's output.
        self._workers = workers.reporting_to(silent)
        self._id = id
        self._archetype = archetype
        self._rounds = rounds
        self._shared = shared
        self._progress = progress

    def set_exam(self) -> None:
        """See to it that the contract has an exam, and that it is about the terms as they are."""
        with self._shared.lock:
            while True:
                contract = self._adopt_rivals_exam()
                archetype = self._examiner_of(contract)
                if not archetype or not _needs_an_exam(contract):
                    return
                settings = self._repo.settings()
                marking.require_check(contract.terms, settings)
                key = digest(subject_of(contract.terms), contract.exam)
                brief = briefs.to_write(contract, settings, self._paths(contract))
                self._settle(contract, Topic(key, archetype, brief))

    def hear_dispute(self, answer: str) -> bool:
        """Hear the dispute in a worker's answer, if it has one.

        Returns whether the exam has changed since the work failed it, maybe on a rival's word.
        """
        with self._shared.lock:
            contract = self._adopt_rivals_exam()
            failed = for_worker.failed_exam(contract)
            argument = for_worker.argument_in(answer)
            if failed and argument and contract.may_dispute:
                by = Actor(worker=contract.briefings[-1].worker)
                contract = self._repo.journal.append(self._id, Disputed(storable(argument), by=by))
            if failed and contract.dispute and contract.exam:
                output = self._repo.journal.check_runs.output(failed.run)
                settings = self._repo.settings()
                brief = briefs.to_hear_dispute(contract, settings, self._paths(contract), output)
                archetype = self._archetype or contract.exam.archetype
                key = digest(self._id, contract.dispute.at)
                self._settle(contract, Topic(key, archetype, brief, contract.exam))
            contract = self._contract()
            if not contract.setback or not contract.exam_set:
                return True
            return contract.exam_set.at > contract.setback.at

    def _settle(self, contract: Contract, topic: Topic) -> None:
        """Go back to the examiner until its exam is sound, or its rounds are used up."""
        with self._ending_for_all(contract, topic):
            holder, briefing = self._unfinished(contract, topic)
            resumed = briefing is not None
            if briefing is None:
                briefing = self._brief(holder, topic, 1)
            while True:
                result = self._ask(briefing)
                if resumed and result.reason != "answered":  # It was cut short with its run.
                    briefing = self._brief(holder, topic, briefing.round)
                    result = self._ask(briefing)
                resumed = False
                flaw = self._accept(contract, topic, briefing, result)
                if not flaw:
                    return
                self._progress(f"the exam is not accepted: {flaw.reason}")
                if briefing.round < self._rounds:
                    briefing = self._brief(holder, topic, briefing.round + 1, flaw)
                elif topic.disputed:
                    self._uphold(briefing, f"its correction was not accepted: {flaw.reason}")
                    return
                else:
                    reason = (
                        f"the examiner's rounds are used up, and its exam is refused: {flaw.reason}"
                    )
                    raise NoExam("failed", reason)

    @contextmanager
    def _ending_for_all(self, contract: Contract, topic: Topic) -> Iterator[None]:
        """No rival pays for the same refusal again. Only a turn that may go on keeps its desk."""
        if topic.key in self._shared.endings:
            raise self._shared.endings[topic.key]
        try:
            yield
        except LoopEnded as end:
            self._shared.endings[topic.key] = end
            if end.outcome != "paused":
                clear_desks(self._repo, contract.race)
            raise
        clear_desks(self._repo, contract.race)

    def _unfinished(self, contract: Contract, topic: Topic) -> tuple[str, ExaminerBriefed | None]:
        """The brief that a stopped run left open, and the rival in whose journal it stands."""
        for rival in self._rivals(contract):
            briefing = rival.examining
            if not briefing or briefing.topic != topic.key:
                continue
            if Desk(self._repo, briefing.desk).is_ready:
                return rival.id, briefing
        return contract.id, None

    def _brief(
        self, holder: str, topic: Topic, round_number: int, flaw: Flaw | None = None
    ) -> ExaminerBriefed:
        contract = self._contract()
        desk = Desk.for_topic(self._repo, contract.race, topic.key)
        if not desk.is_ready:
            desk.prepare(contract, self._progress)
        name = desk.path.name
        worker = self._workers.call(topic.archetype, desk.path, holder, f"{name} {topic.archetype}")
        briefing = ExaminerBriefed(
            round_number, topic.archetype, worker, topic.key, name, topic.brief
        )
        if flaw:
            prompt = storable(briefs.with_flaw(topic.brief, flaw))
            briefing = replace(briefing, prompt=prompt, because=flaw.reason)
        change(self._repo, holder, lambda _: briefing)
        return briefing

    def _ask(self, briefing: ExaminerBriefed) -> Result:
        worker = briefing.worker
        self._progress(f"exam, round {briefing.round}: {worker} is examining")
        result = self._workers.ask(worker, briefing.prompt, f"briefing {briefing.at}")
        if result.reason == "paused":
            raise LoopEnded("paused", f"its examiner is paused; see: keiyaku status {worker}")
        return result

    def _accept(
        self, contract: Contract, topic: Topic, briefing: ExaminerBriefed, result: Result
    ) -> Flaw | None:
        """Put what came of the examiner's turn in the journal, unless it has a flaw."""
        desk = Desk(self._repo, briefing.desk)
        files = desk.collect()
        if result.reason != "answered":
            why = _without_quotations(contract, files, result.error or result.reason)
            raise LoopEnded("failed", f"the turn of the examiner {briefing.worker} failed: {why}")
        why_blocked = blocked_reason(result.answer)
        if why_blocked:
            why = _without_quotations(contract, files, why_blocked)
            raise NoExam("blocked", EXAMINER_SAYS + why)
        if isinstance(files, Flaw):
            return files

        answer = storable(result.answer[-LONGEST_ANSWER:])
        if topic.disputed:
            answer = topic.disputed.answer
            before = exam_files.load(self._repo, topic.disputed)
            if files == exam_files.place(before, Tree(self._repo.git, desk.commit)).files:
                self._uphold(briefing, "the examiner changed nothing")
                return None
        sound = marking.mark(self._repo, contract, desk.commit, files, answer, self._progress)
        if isinstance(sound, Flaw):
            return sound
        exam = Exam(
            files=exam_files.store(self._repo, files),
            answer=answer,
            subject=subject_of(contract.terms),
            archetype=topic.archetype,
            run_by=sound.run_by,
            tests=sound.tests,
            downloads=sound.downloads,
            corrected=topic.disputed is not None,
        )
        self._share(contract, ExamSet(exam, by=Actor(worker=briefing.worker)))
        return None

    def _share(self, contract: Contract, entry: ExamSet) -> None:
        """A rival that a crash leaves out here adopts the exam when it is next run."""
        change(self._repo, contract.id, lambda _: entry)
        with self._repo.journal.transaction():
            for rival in self._rivals(contract):
                is_alike = subject_of(rival.terms) == entry.exam.subject
                if rival.id != contract.id and is_alike and not rival.intent:
                    self._repo.journal.append(rival.id, entry)
        if entry.exam.corrected:
            self._progress("the examiner has corrected the exam")
        else:
            self._progress(f"the exam is set; its examiner says: {one_line(entry.exam.answer)}")

    def _uphold(self, briefing: ExaminerBriefed, why: str) -> None:
        change(self._repo, self._id, lambda _: ExamUpheld(why, by=Actor(worker=briefing.worker)))
        self._progress(f"the exam stands: {why}")

    def _adopt_rivals_exam(self) -> Contract:
        """The contract, once it has the latest exam that its race has on its terms."""
        contract = self._contract()
        entries = [rival.exam_set for rival in self._rivals(contract) if rival.exam_set]
        if not entries:
            return contract
        subject = subject_of(contract.terms)
        fitting = [entry for entry in entries if entry.exam.subject == subject]
        latest = max(fitting, key=lambda entry: entry.at, default=None)
        if not latest or latest.exam == contract.exam:
            return contract
        return change(self._repo, self._id, lambda _: latest)

    def _examiner_of(self, contract: Contract) -> str | None:
        if self._archetype:
            return self._archetype
        return next(filter(None, (rival.examiner for rival in self._rivals(contract))), None)

    def _rivals(self, contract: Contract) -> list[Contract]:
        """The open contracts of its race, itself among them."""
        live = self._repo.journal.live()
        return [rival for rival in live if rival.race == contract.race and not rival.closed]

    def _paths(self, contract: Contract) -> list[str]:
        if not contract.exam:
            return []
        target = Tree(self._repo.git, self._repo.tip(contract.destination))
        return list(exam_files.place(exam_files.load(self._repo, contract.exam), target).files)

    def _contract(self) -> Contract:
        return require_open(self._repo.journal.get(self._id))


def _needs_an_exam(contract: Contract) -> bool:
    """A contract's own waiver says that no test could prove it. The settings' says no such thing.

    An exam that is set goes on judging, so it must be kept up to date whatever is waived.
    """
    if not contract.exam:
        return not (contract.waives_proof or contract.terms.waives_proof)
    if contract.exam.subject != subject_of(contract.terms):
        return True
    return contract.setback is not None and contract.setback.cause == "exam-outdated"


def _without_quotations(contract: Contract, files: exam_files.Files | Flaw, text: str) -> str:
    """Why a run ended is in the history, which workers can read."""
    if isinstance(files, Flaw):
        is_safe = contract.exam is None
    else:
        is_safe = not quotations(text, files, contract.terms.public)
    if is_safe:
        return text
    return "(its words are in its own history, since they may quote the tests)"
