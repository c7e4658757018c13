"""The entries of a contract's journal. They are stored as JSON, so their names are a format."""

import time
from typing import Literal, get_args

from msgspec import Struct, field

from keiyaku.contract.record.run_options import RunOptions
from keiyaku.contract.record.targets import Target
from keiyaku.contract.terms.model import Arc, Terms
from keiyaku.evidence.concerns.model import Concern, Watchdog
from keiyaku.evidence.tests.regressions import Lapse
from keiyaku.evidence.tests.reports import RunnerReport
from keiyaku.system.text import first_few
from keiyaku.system.units import format_duration

ANY_CHANGE = "*"
EXAM = "the exam"  # Its name among the results of checks.


class Actor(Struct, frozen=True, omit_defaults=True):
    name: str | None = None  # As given with --actor.
    worker: str | None = None
    forked_from: tuple[str, ...] = ()
    called_by: str | None = None

    @property
    def identities(self) -> frozenset[str]:
        return frozenset(filter(None, (self.name, self.worker, *self.forked_from)))

    def __str__(self) -> str:
        text = " as ".join(name for name in (self.worker, self.name) if name)
        if self.called_by:
            text += f" (called by {self.called_by})"
        return text


class CheckRun(Struct, frozen=True):
    """One run of one check on one tree."""

    exit_code: int | None  # None when its time ran out.
    seconds: float
    report: RunnerReport
    tail: tuple[str, ...]
    number: int = 0
    base: str = ""  # The target's commit that it could compare the tree with.
    after_failure: bool = False  # A fence before it in the same checkout had failed.
    flaky: tuple[str, ...] = ()  # Tests that failed in an earlier try, and pass in this one.
    known: tuple[str, ...] = ()  # Tests of `knownFailures` that failed. They count as skipped.
    false_start: str = ""  # How an earlier try failed before its tests started, such as "exit 7".


class CheckResult(Struct, frozen=True, omit_defaults=True):
    """The verdict on one check. For a hidden check, it tells only the name and if it passed."""

    name: str
    passed: bool
    script: str = ""
    verdict: str = ""  # Such as "exit 1" or "timed out".
    exit_code: int | None = None
    seconds: float = 0
    tail: tuple[str, ...] = ()
    failing: tuple[str, ...] = ()
    lapses: tuple[Lapse, ...] = ()
    hidden: bool = False
    run: int = 0  # Where the journal keeps its whole output.
    flaky: tuple[str, ...] = ()
    known: tuple[str, ...] = ()  # Tests that fail on the target too, and are in `knownFailures`.
    red_target: str = ""  # The target's name, if what fails here fails there too.
    red_tests: tuple[str, ...] = ()  # The failing tests of which that is true.
    unreported: bool = False  # No test report was read, so only the exit status counts.
    false_start: str = ""
    criteria: tuple[str, ...] = ()  # Those on which an exam failed, in the words of the terms.

    def __str__(self) -> str:
        if self.lapses and self.red_tests:  # Each lapse says so itself.
            return f"{self.name} passes, but {self.verdict}"
        if self.lapses:
            return f"{self.name} passes, but {self.verdict}{self._on_the_target()}"
        how = "hidden"
        if not self.hidden:
            how = f"{self.verdict}, {format_duration(self.seconds)}"
        if self.passed:
            return f"{self.name} passed ({how})"
        if self.criteria:
            return f"{self.name} failed ({how}) on: {'; '.join(self.criteria)}"
        return f"{self.name} failed ({how}){self._on_the_target()}"

    def _on_the_target(self) -> str:
        if not self.red_target:
            return ""
        subject = first_few(self.red_tests, 5) or "it"
        if len(self.red_tests) > 1:
            subject = f"each of {subject}"
        return f", and {subject} fails on {self.red_target} too"


class Witness(Struct, frozen=True):
    """Something that fails on the target and passes on the delivery."""

    # `new-name` is a test that cannot run on the target, since the code that it calls is new.
    kind: Literal["check", "test", "new-name", "exam"]
    name: str


class Finding(Struct, frozen=True, omit_defaults=True):
    """What came of seeking proof for a delivery."""

    witnesses: tuple[Witness, ...] = ()
    why_none: str = ""
    went_green: tuple[Watchdog, ...] = ()  # What a witness of the kind `check` may have run.


class Stamped(Struct, frozen=True, kw_only=True, tag_field="kind"):
    at: float = field(default_factory=time.time)
    by: Actor = Actor()


class TaskLink(Struct, frozen=True):
    id: str
    world: str | None  # Its World's root, where that is not the contract's own.


class Reversal(Struct, frozen=True):
    """The landing that a contract undoes."""

    contract: str
    commit: str
    task: TaskLink | None  # It is opened again.
    reason: str


class Bound(Stamped, frozen=True, tag="bound"):
    terms: Terms
    target: Target
    base: str
    worktree: str
    worktree_name: str
    gates: tuple[str, ...] | None  # None follows the checks: see `gates.required`.
    after: tuple[str, ...] = ()
    copied: tuple[str, ...] = ()  # By `.worktreeinclude`; never delivered.
    fork_of: str | None = None
    race: str | None = None  # The contract whose rival it is. Only one of a race can land.
    task: TaskLink | None = None
    unattended: bool = False  # `run` bound it, and a later run may take it up.
    waives_proof: bool = False  # By `--proof none`. The terms may waive it too.
    reverts: Reversal | None = None
    issue: str = ""  # The URL of the issue that its task was imported from.
    users_words: bool = False  # Neither a worker nor an imported text gave it its terms.


class Amended(Stamped, frozen=True, tag="amended"):
    terms: Terms
    gates: tuple[str, ...] | None
    after: tuple[str, ...]
    pull_request: bool = False  # From now on, the contract lands by a pull request.
    waives_proof: bool = False
    must_be_seen: bool = False  # It asks something new of the worker.
    foreign_words: bool = False  # It follows a task whose text is not the user's own.
    target: Target | None = None  # From now on, the contract lands there.


class Answered(Stamped, frozen=True, tag="answered"):
    """Somebody replied to the question that ended a run. The `terms` now quote both."""

    question: str
    text: str
    terms: Terms


class TaskSeen(Stamped, frozen=True, tag="task-seen"):
    """The task of a contract that `run` works on, as it was first read or has since become."""

    title: str  # With `body`, the text that the terms were last brought into line with.
    body: str
    stop: str = ""  # Why no work may be done or land, such as that the task is on hold.
    hint: str = ""


class ArcOpened(Stamped, frozen=True, tag="arc"):
    arc: Arc


class Briefed(Stamped, frozen=True, tag="briefed"):
    """A round of `run` began."""

    round: int
    archetype: str
    worker: str
    prompt: str
    because: str = ""  # How the round before fell short.
    cause: str = ""  # The `Cause` of the setback that the worker was told of, or `unproven`.
    heard: int | None = None  # The contract's `news` when the prompt was written.


class Account(Stamped, frozen=True, tag="account"):
    """What the worker said at the end of a round."""

    round: int
    text: str


class Exam(Struct, frozen=True):
    """An examiner's tests. They judge every delivery, and land with the one that passes."""

    files: str  # Names our copy of them, which is among the hidden files.
    answer: str  # What the worker is told: the names that the tests rely on.
    subject: str  # A digest of the terms that it is about.
    archetype: str
    run_by: tuple[str, ...]  # The scripts of the checks that were seen to run it.
    tests: int  # It has at least so many. With 0, no runner reports them and exit statuses count.
    corrected: bool = False
    downloads: bool = False  # The checks need the network once, before its files are there.


class ExaminerBriefed(Stamped, frozen=True, tag="examiner-briefed"):
    round: int
    archetype: str
    worker: str
    topic: str  # The same for all the rounds that one exam or one dispute takes.
    desk: str  # The name of its checkout.
    prompt: str  # This may quote the tests, so no view shows it.
    because: str = ""  # Why its last exam went back.


class ExamSet(Stamped, frozen=True, tag="exam-set"):
    exam: Exam


class Disputed(Stamped, frozen=True, tag="disputed"):
    """The worker holds that the exam is wrong. `ExamSet` or `ExamUpheld` settles that."""

    argument: str


class ExamUpheld(Stamped, frozen=True, tag="exam-upheld"):
    why: str


class OptionsChosen(Stamped, frozen=True, tag="run-options"):
    """A run took the contract with these options. Later runs keep them."""

    options: RunOptions


class RunEnded(Stamped, frozen=True, tag="run-ended"):
    outcome: str
    reason: str
    heard: int | None = None  # The contract's `news` when the loop last decided what to do.
    red_tip: str = ""  # Where the target stood, if what failed fails there too.


class Delivered(Stamped, frozen=True, tag="delivered"):
    head: str
    base: str
    change: str  # A digest of every byte that differs between the two.
    env: dict[str, str]  # The deliverer's choice of tools, such as PATH.
    ignored: tuple[str, ...] = ()  # Work that git ignores, and that is therefore left out.
    concerns: tuple[Concern, ...] = ()  # Whatever the terms: see `Contract.concerns`.
    # For the landed commit. The first two are defused already, unless the user typed them.
    message: str = ""  # As given with --message, less its trailers.
    trailers: tuple[str, ...] = ()  # Those of that message and of the work's own commits.
    given_trailers: tuple[str, ...] = ()  # Those of the message alone.
    subjects: tuple[str, ...] = ()  # Of the first and the last of those commits.
    signer: str = ""  # The user's name and address, as git has them.
    message_by_worker: bool = False
    by_run: bool = False  # A run handed it in, perhaps before it had briefed any worker.


class Verified(Stamped, frozen=True, tag="verified"):
    """The delivery, merged onto the target at `tip`, passed the checks whose digest is `basis`."""

    tip: str
    tree: str
    basis: str
    checks: tuple[CheckResult, ...]
    strayed: tuple[str, ...] = ()  # Paths outside a Region that is only advice.
    unconfined: bool = False  # The user's settings had turned the sandbox off.
    proof: Finding | None = None  # None in a journal from before proof was sought.
    subject: str = ""  # The commit's subject that the repository's `commit-msg` hook accepted.
    hook_trailers: tuple[str, ...] = ()  # Those that this hook added, such as a `Change-Id`.


# A change to the work can mend a `Flaw`. No change to the work would remove an `Obstacle`.
Flaw = Literal["check-failed", "tests-changed", "hook-refused", "conflict", "out-of-scope"]
Obstacle = Literal["exam-outdated", "empty", "blocked", "declined", "lost", "fault"]
Cause = Literal[Flaw, Obstacle]


class Setback(Stamped, frozen=True, tag="setback"):
    """The delivery left the queue, and stays out until somebody acts."""

    cause: Cause
    reason: str
    hint: str = ""
    paths: tuple[str, ...] = ()
    checks: tuple[CheckResult, ...] = ()
    before: tuple[str, ...] = ()  # Prerequisites that had not landed. It gets a new try after them.
    outage: bool = False  # The remote or the forge could not be reached.

    @property
    def is_flaw(self) -> bool:
        return self.cause in get_args(Flaw)


class Retried(Stamped, frozen=True, tag="retried"):
    pass


class MergeBegun(Stamped, frozen=True, tag="merge"):
    tip: str
    paths: tuple[str, ...]
    theirs: str = ""  # What was merged, if that is somebody's commit on the pull request's branch.


class Comment(Struct, frozen=True):
    """A reviewer's remark on one line of a file, as the file stood in the change."""

    path: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.text}"


class Judged(Stamped, frozen=True, tag="judged"):
    """A review, or evidence for a custom gate, with the terms and the change that it is about."""

    gate: str
    satisfied: bool
    terms: str
    change: str
    summary: str = ""
    accepts: tuple[str, ...] = ()  # Changed tests or their files, or ANY_CHANGE.
    comments: tuple[Comment, ...] = ()
    # The commits between which the judged change lies. An older journal has neither.
    base: str = ""
    head: str = ""


class Intent(Stamped, frozen=True, tag="intent"):
    """The target is about to move from `old` to `new`, which holds this contract's `commit`."""

    old: str
    new: str
    commit: str


class IntentDropped(Stamped, frozen=True, tag="intent-dropped"):
    pass


class Overtaken(Stamped, frozen=True, tag="overtaken"):
    """A try at landing came to nothing, because somebody else moved the target to `tip`."""

    tip: str


class Pushing(Stamped, frozen=True, tag="pushing"):
    """`commit` is about to go to the pull request's branch."""

    commit: str


class Proposed(Stamped, frozen=True, tag="proposed"):
    """It passed its gates, and a pull request holds it."""

    url: str
    commit: str


class FailedJob(Struct, frozen=True):
    id: str
    name: str
    summary: str = ""
    log: str = ""  # Its end.


class JobsSeen(Stamped, frozen=True, tag="jobs-seen"):
    """The CI jobs that now fail on the pull request's `commit`. With none, they no longer do."""

    commit: str
    failed: tuple[FailedJob, ...]
    is_final: bool  # No other job is worth waiting for.


class ForgeComment(Struct, frozen=True):
    id: str
    author: str
    text: str
    path: str = ""
    line: int = 0
    lines: str = ""  # The end of the piece of the diff that it is about.


class Remarked(Stamped, frozen=True, tag="remarked"):
    """People who may write to the repository have commented on the pull request."""

    comments: tuple[ForgeComment, ...]
    withdrawn: tuple[str, ...] = ()  # Earlier ones, resolved or deleted before a worker was told.


class Replied(Stamped, frozen=True, tag="replied"):
    """The pull request, which holds `commit`, has our answer to all that the worker was told of."""

    commit: str


class IssueSettled(Stamped, frozen=True, tag="issue-settled"):
    """The issue that the merge dealt with is closed, unless `note` says why it cannot be."""

    note: str = ""


class Landed(Stamped, frozen=True, tag="landed"):
    commit: str
    note: str = ""


class Reverted(Stamped, frozen=True, tag="reverted"):
    """Another `contract` has landed as `commit`, and that undid this one."""

    contract: str
    commit: str


class Abandoned(Stamped, frozen=True, tag="abandoned"):
    note: str
    rescued: str | None
    left_open: str = ""  # Why its pull request could not be closed.


class Repaired(Stamped, frozen=True, tag="repaired"):
    """`reconcile` put right what `summary` says. The worktree is now here."""

    summary: str
    worktree: str
    worktree_name: str


class Cleaned(Stamped, frozen=True, tag="cleaned"):
    """The worktree is gone, unless `kept` says why not. Only a revert or an issue can follow."""

    rescued: str | None = None
    kept: str = ""
    note: str = ""
    ignored: tuple[str, ...] = ()  # Work that git ignores, which is on the ref `rescued`.
    private: tuple[str, ...] = ()  # More of it, which git must not hold.
    private_directory: str = ""  # Where that is.


Entry = (
    Bound
    | Amended
    | Answered
    | TaskSeen
    | ArcOpened
    | Briefed
    | Account
    | ExaminerBriefed
    | ExamSet
    | Disputed
    | ExamUpheld
    | OptionsChosen
    | RunEnded
    | Delivered
    | Verified
    | Setback
    | Retried
    | MergeBegun
    | Judged
    | Intent
    | IntentDropped
    | Overtaken
    | Pushing
    | Proposed
    | JobsSeen
    | Remarked
    | Replied
    | IssueSettled
    | Landed
    | Reverted
    | Abandoned
    | Repaired
    | Cleaned
)
