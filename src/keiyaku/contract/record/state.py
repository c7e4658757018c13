"""A contract as it stands, which is the result of applying its journal's entries in order."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.contract.record import entries as e
from keiyaku.contract.record import pull_state
from keiyaku.contract.record.pull_state import PullState
from keiyaku.contract.record.run_options import RunOptions
from keiyaku.contract.record.targets import Target
from keiyaku.contract.terms.model import Arc, Terms
from keiyaku.evidence.concerns.model import MAY_BE_ASKED_FOR, NEED_A_REVIEW, Concern

State = Literal["open", "delivered", "landed", "abandoned"]


class Contract(Struct, frozen=True):
    id: str
    bound: e.Bound
    terms: Terms
    destination: Target  # Where and how it lands. `target` is only the name.
    gates: tuple[str, ...] | None  # The chosen ones, and a review if a concern holds the delivery.
    after: tuple[str, ...]
    # The number of the last entry that asked for a new verdict. Work begun before it is void.
    revision: int
    updated: float
    state: State = "open"
    arc: Arc | None = None
    briefings: tuple[e.Briefed, ...] = ()
    this_run: tuple[e.Briefed, ...] = ()  # Those of a run that has not ended.
    # Those that count against the rounds. To wait for an open pull request renews none.
    charged: tuple[e.Briefed, ...] = ()
    accounts: tuple[e.Account, ...] = ()
    last_run: e.RunEnded | None = None
    run_options: RunOptions | None = None
    examiner: str | None = None  # The archetype that it last had.
    examining: e.ExaminerBriefed | None = None  # A turn of which nothing has come yet.
    exam_set: e.ExamSet | None = None
    dispute: e.Disputed | None = None  # One that is not settled.
    has_disputed: bool = False
    delivery: e.Delivered | None = None
    deliverers: frozenset[str] = frozenset()
    merge: e.MergeBegun | None = None
    verified: e.Verified | None = None
    setback: e.Setback | None = None
    judgments: tuple[e.Judged, ...] = ()
    intent: e.Intent | None = None
    doubt: e.Intent | None = None  # A push whose outcome could not be learned.
    lost_tries: int = 0  # How often the target moved while this delivery was about to land.
    pushed: tuple[str, ...] = ()  # What we sent, or set out to send, to its pull request.
    left_open: str = ""
    pull_request: str | None = None
    proposed: bool = False  # The pull request holds the delivery as it now stands.
    pull: PullState = PullState()
    issue_note: str = ""  # Why its issue could not be closed.
    amended_by_worker: bool = False
    has_foreign_words: bool = False  # An amendment brought in words that are not the user's.
    landed: e.Landed | None = None
    reverted: e.Reverted | None = None
    rescued: str | None = None
    cleaned: e.Cleaned | None = None
    review_was_added: bool = False  # For a concern. Nobody chose that gate.
    waives_proof: bool = False  # By `--proof none`. The terms may waive it too.
    # Each fact that a loop may have to act on gets the next number, and `news` is the latest.
    news: int = 0
    terms_news: int = 0  # The last change to the terms that a worker must see.
    objection_news: int = 0  # The last objection, unless an approval has followed it.
    briefed_news: int = 0  # What the last briefing took in.
    briefed_terms: str = ""  # The public terms as they stood then.
    # What the worker of the delivery had been told. None if `run`'s worker did not deliver it.
    delivered_news: int | None = None
    question: str = ""  # What a worker or an examiner asked, while nobody has replied.
    answers: tuple[e.Answered, ...] = ()
    task_seen: e.TaskSeen | None = None

    @property
    def task_stop(self) -> str:
        """Why its task allows no work at present, if so."""
        if not self.task_seen:
            return ""
        return self.task_seen.stop

    @property
    def is_stalled_by_outage(self) -> bool:
        """Whether only an outage keeps its delivery from its pull request."""
        return self.destination.pull_request and self.setback is not None and self.setback.outage

    @property
    def owes_reply(self) -> bool:
        """Whether its worker has answered what the forge asked, and no reply says so."""
        if self.closed or self.question or not self.proposed or not self.pull.unanswered:
            return False
        return bool(self.accounts) and self.accounts[-1].at > self.briefings[-1].at

    @property
    def owes_issue(self) -> bool:
        """Whether its pull request was merged, and its issue may still be open."""
        is_merged = self.landed is not None and bool(self.pushed)
        return is_merged and bool(self.bound.issue) and not self.pull.issue_is_settled

    @property
    def was_run(self) -> bool:
        """Whether a run has bound it or worked on it."""
        return self.bound.unattended or self.run_options is not None

    @property
    def exam(self) -> e.Exam | None:
        if not self.exam_set:
            return None
        return self.exam_set.exam

    @property
    def may_dispute(self) -> bool:
        """A contract's workers are heard once, and an exam is corrected once."""
        return self.exam is not None and not self.exam.corrected and not self.has_disputed

    @property
    def moves_task(self) -> e.TaskLink | None:
        """The task that its landing closes or, if it is a revert, opens again."""
        if self.bound.reverts:
            return self.bound.reverts.task
        return self.bound.task

    @property
    def slug(self) -> str:
        return self.id.removeprefix("kei/")

    @property
    def target(self) -> str:
        return self.destination.name

    @property
    def race(self) -> str:
        return self.bound.race or self.id

    @property
    def closed(self) -> bool:
        return self.state in ("landed", "abandoned")

    @property
    def is_users_own(self) -> bool:
        """Whether no worker can have written its checks or its target. A worker can add a task."""
        by_worker = self.bound.by.worker or self.amended_by_worker or self.bound.task
        return not by_worker and not self.destination.is_a_workers

    @property
    def is_in_users_words(self) -> bool:
        """Whether its title and objective may mention people and close issues."""
        return self.bound.users_words and not self.has_foreign_words

    @property
    def chosen_gates(self) -> tuple[str, ...] | None:
        if self.gates and self.review_was_added:
            return self.gates[:-1]
        return self.gates

    @property
    def finding(self) -> e.Finding | None:
        """What came of seeking proof for the delivery, once its checks have passed."""
        if not self.verified:
            return None
        return self.verified.proof

    @property
    def concerns(self) -> tuple[Concern, ...]:
        """Those of the delivery, as the terms and the proof now stand. Those that hold lead."""
        if not self.delivery:
            return ()
        found = []
        for concern in self.delivery.concerns:
            if _applies(concern, self.terms, self.exam):
                found.append(replace(concern, holds=_holds(concern, self.terms, self.finding)))
        return tuple(sorted(found, key=lambda concern: not concern.holds))

    def judgment(self, gate: str) -> e.Judged | None:
        """The latest verdict on a gate."""
        for judged in reversed(self.judgments):
            if judged.gate == gate:
                return judged
        return None


def fold(id: str, numbered: Iterable[tuple[int, e.Entry]]) -> Contract:
    (number, bound), *rest = numbered
    assert isinstance(bound, e.Bound)
    contract = Contract(
        id, bound, bound.terms, bound.target, bound.gates, bound.after, number, bound.at
    )
    contract = replace(contract, waives_proof=bound.waives_proof)
    for number, entry in rest:
        contract = _with_pull(contract, entry)
        contract = replace(_apply(contract, entry), updated=entry.at)
        contract = _with_news(contract, entry)
        if isinstance(entry, e.Amended | e.Answered | e.Delivered | e.Retried):
            contract = replace(
                contract, revision=number, verified=None, setback=None, proposed=False, lost_tries=0
            )
        if isinstance(entry, e.ExamSet):
            contract = replace(contract, revision=number)
    return _with_review_if_held(contract)


def _with_pull(c: Contract, entry: e.Entry) -> Contract:
    """What an entry means for the pull request. `c` is the contract as it stood before it."""
    number = c.news + 1
    match entry:
        case e.Proposed():
            return replace(c, pull=pull_state.after_proposal(c.pull, entry.commit))
        case e.JobsSeen():
            return replace(c, pull=pull_state.with_jobs(c.pull, entry, number))
        case e.Remarked():
            return replace(c, pull=pull_state.with_comments(c.pull, entry, number))
        case e.Replied():
            return replace(c, pull=pull_state.after_reply(c.pull))
        case e.IssueSettled():
            return replace(c, pull=replace(c.pull, issue_is_settled=True), issue_note=entry.note)
        case e.Setback(cause="declined"):
            return replace(c, pull=replace(c.pull, is_open=False))
        case e.Retried() if c.is_stalled_by_outage:
            return replace(c, news=number)
        case e.Delivered() if c.pull.is_open and _is_new_work_by_hand(c, entry):
            return replace(c, pull=pull_state.after_work_by_hand(c.pull))
        case e.Briefed():
            pull = pull_state.after_briefing(c.pull, _heard(c, entry), entry.cause, entry.at)
            return replace(c, pull=pull, charged=(*c.charged, entry))
        case e.RunEnded() if not c.pull.is_open:
            return replace(c, charged=())
        case e.RunEnded(outcome="failed") if not c.is_stalled_by_outage:
            return replace(c, charged=(), pull=replace(c.pull, is_given_up=True))
    return c


def _is_new_work_by_hand(c: Contract, entry: e.Delivered) -> bool:
    is_new = c.delivery is None or c.delivery.change != entry.change
    return is_new and not entry.by_run and not is_at_work_on(c, entry.by)


def _with_news(c: Contract, entry: e.Entry) -> Contract:
    """Number what has happened, and note how much of it the worker and the loop have heard."""
    number = c.news + 1
    match entry:
        case e.Answered() | e.ArcOpened() | e.Amended(must_be_seen=True):
            return replace(c, news=number, terms_news=number, question="")
        case e.Judged(gate="reviewed", satisfied=False):
            return replace(c, news=number, objection_news=number, question="")
        case e.Judged(gate="reviewed"):
            return replace(c, objection_news=0)
        case e.TaskSeen():
            return replace(c, news=number)
        case e.JobsSeen() | e.Remarked() if any(ask.news == number for ask in c.pull.asks):
            return replace(c, news=number)
        case e.Amended() | e.Setback() if c.delivered_news is not None:
            return replace(c, news=number)
        case e.Briefed():
            told = _heard(c, entry)
            return replace(c, briefed_news=told, briefed_terms=c.terms.public, question="")
        case e.ExaminerBriefed():
            return replace(c, question="")
        case e.Delivered() if is_at_work_on(c, entry.by):
            return replace(c, delivered_news=c.briefed_news)
        case e.Delivered():
            return replace(c, delivered_news=None, question="")
        case e.RunEnded():
            return _after_run(c, entry)
    return c


def _heard(c: Contract, entry: e.Briefed | e.RunEnded) -> int:
    if entry.heard is None:  # An older journal does not say.
        return c.news
    return entry.heard


def _after_run(c: Contract, ended: e.RunEnded) -> Contract:
    heard = _heard(c, ended)
    c = replace(c, last_run=replace(ended, heard=heard))
    is_overtaken = max(c.terms_news, c.objection_news) > heard
    if ended.outcome == "blocked" and not is_overtaken:
        return replace(c, question=ended.reason)
    return c


def is_at_work_on(contract: Contract, actor: e.Actor) -> bool:
    """Whether this is a worker that `run` briefed, or a fork or a helper of one."""
    names = {actor.worker, actor.called_by, *actor.forked_from}
    return any(briefing.worker in names for briefing in contract.briefings)


def _applies(concern: Concern, terms: Terms, exam: e.Exam | None) -> bool:
    if concern.kind == "reads-hidden":
        return exam is not None or any(check.hidden for check in terms.checks)
    if concern.kind == "lfs-config":
        return concern.path not in terms.region
    return True


def _holds(concern: Concern, terms: Terms, finding: e.Finding | None) -> bool:
    if finding and set(concern.silences).intersection(finding.went_green):
        return True
    if concern.kind in MAY_BE_ASKED_FOR and concern.path in terms.region:
        return False
    return concern.holds


def _with_review_if_held(contract: Contract) -> Contract:
    # The default gates have a review already.
    if contract.gates is None or "reviewed" in contract.gates:
        return contract
    if not any(concern.kind in NEED_A_REVIEW for concern in contract.concerns):
        return contract
    return replace(contract, gates=(*contract.gates, "reviewed"), review_was_added=True)


def _with_exam(c: Contract, entry: e.ExamSet) -> Contract:
    """A delivery that had passed, or only waited for this exam, is judged again."""
    if c.setback and c.setback.cause == "exam-outdated":
        c = replace(c, setback=None)
    c = replace(c, exam_set=entry, examiner=entry.exam.archetype, examining=None)
    return replace(c, dispute=None, has_disputed=False, verified=None, proposed=False)


def _objections(c: Contract) -> tuple[e.Judged, ...]:
    latest = {judged.gate: judged for judged in c.judgments}
    return tuple(judged for judged in latest.values() if not judged.satisfied)


def _apply(c: Contract, entry: e.Entry) -> Contract:
    match entry:
        case e.Amended():
            if entry.by.worker:
                c = replace(c, amended_by_worker=True)
            if entry.foreign_words or (entry.by.worker and entry.terms != c.terms):
                c = replace(c, has_foreign_words=True)
            destination = entry.target or c.destination
            if entry.by.worker and destination.name != c.target:
                # What was approved for one branch, a worker may not carry to another.
                c = replace(c, judgments=_objections(c))
            if entry.pull_request:
                destination = replace(destination, pull_request=True)
            c = replace(c, waives_proof=entry.waives_proof)
            return replace(
                c, terms=entry.terms, gates=entry.gates, after=entry.after, destination=destination
            )
        case e.Answered():
            return replace(c, terms=entry.terms, answers=(*c.answers, entry))
        case e.TaskSeen():
            return replace(c, task_seen=entry)
        case e.ArcOpened():
            return replace(c, arc=entry.arc)
        case e.Briefed():
            return replace(c, briefings=(*c.briefings, entry), this_run=(*c.this_run, entry))
        case e.Account():
            return replace(c, accounts=(*c.accounts, entry))
        case e.ExaminerBriefed():
            return replace(c, examining=entry, examiner=entry.archetype)
        case e.ExamSet():
            return _with_exam(c, entry)
        case e.Disputed():
            return replace(c, dispute=entry, has_disputed=True)
        case e.ExamUpheld():
            return replace(c, dispute=None, examining=None)
        case e.OptionsChosen():
            return replace(c, run_options=entry.options)
        case e.RunEnded():
            return replace(c, this_run=(), last_run=entry, examining=None)
        case e.Delivered():
            deliverers = c.deliverers | entry.by.identities
            return replace(c, state="delivered", delivery=entry, deliverers=deliverers)
        case e.Verified():
            return replace(c, verified=entry, setback=None)
        case e.Setback():
            # Work that was only kept from landing has still passed its checks.
            if entry.cause != "blocked":
                c = replace(c, verified=None)
            c = replace(c, intent=None, doubt=c.intent or c.doubt, proposed=False)
            return replace(c, setback=entry)
        case e.Pushing():
            return replace(c, pushed=(*c.pushed, entry.commit))
        case e.Proposed():
            return replace(c, pull_request=entry.url, proposed=True)
        case e.MergeBegun():
            hint = f"resolve the markers in the worktree, commit, then: keiyaku deliver {c.id}"
            if c.setback:
                c = replace(c, setback=replace(c.setback, hint=hint))
            return replace(c, merge=entry)
        case e.Judged():
            return replace(c, judgments=(*c.judgments, entry))
        case e.Intent():
            return replace(c, intent=entry)
        case e.IntentDropped():
            return replace(c, intent=None)
        case e.Overtaken():
            return replace(c, lost_tries=c.lost_tries + 1)
        case e.Landed():
            return replace(c, state="landed", landed=entry, intent=None, setback=None)
        case e.Reverted():
            return replace(c, reverted=entry)
        case e.Abandoned():
            c = replace(c, left_open=entry.left_open)
            return replace(c, state="abandoned", rescued=entry.rescued, setback=None)
        case e.Repaired():
            bound = replace(c.bound, worktree=entry.worktree, worktree_name=entry.worktree_name)
            return replace(c, bound=bound)
        case e.Cleaned():
            return replace(c, cleaned=entry, rescued=entry.rescued or c.rescued)
    return c
