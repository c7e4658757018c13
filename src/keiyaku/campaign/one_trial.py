"""One trial, wherever it runs: a fresh copy, a worker that sees only the prompt, then the judge."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct, json, msgpack
from msgspec.structs import replace

from keiyaku.akuma.create import archetypes
from keiyaku.akuma.model.answers import blocked_reason
from keiyaku.akuma.model.events import Text
from keiyaku.akuma.views import describe
from keiyaku.api.akuma_handles import Akuma, Akumas
from keiyaku.api.evidence import Evidence
from keiyaku.api.jobs import Jobs
from keiyaku.api.owner import Host
from keiyaku.campaign import gates
from keiyaku.campaign.records import Trial, TrialOrder
from keiyaku.checks.context import CheckContext
from keiyaku.checks.execute import execute
from keiyaku.checks.model import Check
from keiyaku.checks.remote import hidden_files, temporary_world
from keiyaku.consent import allowances
from keiyaku.contract.record.entries import CheckRun
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms.paths import covers
from keiyaku.contract.verify.failures import fault_of
from keiyaku.errors import KeiyakuError
from keiyaku.executor import Parcel
from keiyaku.git import spare_index
from keiyaku.git.commits import changes, patch, private_commit
from keiyaku.git.staging import stage_everything
from keiyaku.git.worktree import Worktree, branch_of
from keiyaku.system import archives
from keiyaku.system.bounded import Cancelled
from keiyaku.system.files import write_atomically
from keiyaku.system.patterns import lazy_pattern
from keiyaku.system.secrets import Secrets
from keiyaku.system.text import first_few
from keiyaku.system.units import Deadline

# These failures come from the machine or the model service, so they do not measure the agent.
BREAKAGES = "start resume login billing usage-limit model crashed hung killed".split()
LOOK_SECONDS = 0.05
OUT_OF_TIME = "time"
LONGEST_REASON = 300
# How the judge's output ends when a program that it names, or one of its own files, cannot be run.
NO_PROGRAM = lazy_pattern(r"/room/check: line \d+: ([^/:]+: command not found)\s*\Z")
NO_FILE = lazy_pattern(
    r"/room/hidden/([^\s:]+?)'?: (?:\[.*\] )?(No such file|Permission denied).*\s*\Z"
)
# A judge that does this may be looking for its programs among the worker's files.
FINDS_PROGRAMS = lazy_pattern(r"PATH=|(^|[\n;&(])\s*(source|\.) ")


class Acceptance(Struct, frozen=True):
    """What the judge, which is the scenario's `accept` command, made of a commit."""

    fault: str | None  # None if it passed.
    output: str


class Attempt(Struct, frozen=True):
    """What the worker did. The trial is not judged yet, so it is either broken or failed."""

    trial: Trial
    transcript: str


def work(parcel: Parcel, cancelled: Callable[[], bool]) -> Parcel:
    """With no worker named, only the acceptance is run, on the untouched fixture."""
    order = json.decode(parcel["order"], type=TrialOrder)
    with temporary_world(parcel["fixture"]) as (world, start):
        repo = Repository(world)
        write_atomically(repo.world.concealed / "trial", json.encode(order.concealed))
        allowances.inherit(world, order.allowed)
        if order.sets_exam:
            return {"exam": msgpack.encode(gates.set_exam(repo, order, cancelled))}
        if not order.worker:
            acceptance = _accept(repo, world.root, order, parcel, start, cancelled)
            return {"trial": json.encode(_untouched(order, acceptance))}
        workdir = _make_workdir(repo, start)
        attempt = _attempt(repo, workdir, order, cancelled)
        trial = attempt.trial
        delivered, end = _snapshot(repo, workdir, start)
        texts = {"transcript": attempt.transcript, "diff": patch(repo.git, start, end)}
        if trial.outcome != "broken":
            acceptance = _accept(repo, workdir, order, parcel, end, cancelled)
            texts["acceptance"] = acceptance.output
            unmet = _unmet(repo, workdir, order, trial.conversation, start, end)
            trial = _with_verdict(trial, acceptance, unmet)
        if trial.outcome != "broken" and trial.claimed_done and order.checks:
            stopped, texts["gates"] = _gated(repo, order, parcel, delivered)
            trial = replace(trial, stopped=stopped)
        texts |= _outputs(workdir, order)
    secrets = Secrets(os.environ)
    files = {name: os.fsencode(secrets.redact(text)) for name, text in texts.items()}
    return files | {"trial": json.encode(trial)}


def _gated(
    repo: Repository, order: TrialOrder, parcel: Parcel, tree: str
) -> tuple[dict[str, bool], str]:
    """Which gates stop the work, and why. The trial is paid for, so it counts even if none can."""
    exam = None
    if "exam" in parcel:
        exam = msgpack.decode(parcel["exam"], type=gates.ScenarioExam)
    try:
        judgment = gates.judge(repo, order, tree, exam)
    except KeiyakuError as error:
        return {}, f"the gates could not judge it: {error}\n"
    return {gate: bool(why) for gate, why in judgment.stopped.items()}, str(judgment)


def _make_workdir(repo: Repository, start: str) -> Path:
    """A worktree, since not every sandbox can open a main checkout and still guard its `.git`."""
    repo.world.note_address()
    branch = branch_of("trial")
    repo.git("update-ref", branch, start)
    worktree = Worktree.add(repo.git_dir, repo.worktrees / "trial", branch)
    worktree.fill(start)
    for directory in _directories(repo.world.root):
        (worktree.path / directory).mkdir(parents=True, exist_ok=True)
    return worktree.path.resolve()


def _with_verdict(trial: Trial, acceptance: Acceptance, unmet: list[str]) -> Trial:
    faults = []
    if trial.reason:
        faults.append(trial.reason)
    if acceptance.fault:
        faults.append(f"acceptance failed ({acceptance.fault})")
    faults += unmet
    if faults:
        return replace(trial, outcome="failed", reason="; ".join(faults))
    return replace(trial, outcome="passed", reason="accepted")


def _outputs(root: Path, order: TrialOrder) -> dict[str, str]:
    texts = {}
    for number, name in enumerate(order.outputs):
        output = _own_file(root, name)
        if output:
            texts[f"output-{number}"] = os.fsdecode(output.read_bytes())
    return texts


def _untouched(order: TrialOrder, acceptance: Acceptance) -> Trial:
    """A judge that cannot run is broken. It would give every worker a false success."""
    if not acceptance.fault:
        return Trial(outcome="passed", reason="")
    file = NO_FILE.search(acceptance.output)
    if file:
        return Trial(outcome="broken", reason=f"$KEIYAKU_HIDDEN/{file[1]}: {file[2]}")
    program = NO_PROGRAM.search(acceptance.output)
    if program and not FINDS_PROGRAMS.search(order.accept):
        return Trial(outcome="broken", reason=program[1])
    return Trial(outcome="failed", reason="")


def _attempt(
    repo: Repository, workdir: Path, order: TrialOrder, cancelled: Callable[[], bool]
) -> Attempt:
    """Let the worker try. Neither it nor any of its jobs is left running."""
    world = repo.world
    if order.archetype:
        archetypes.put_down(world, order.worker, order.archetype)
        write_atomically(repo.git_dir / "info/exclude", b"/.keiyaku/\n")
    akumas = Akumas.of(world)
    jobs = Jobs.of(world)
    began = time.monotonic()
    try:
        with Host() as host:
            worker = akumas.call(
                order.worker,
                order.prompt,
                workdir=str(workdir),
                bare=True,
                budget=order.budget,
                host=host,
            )
            stopped_for = _converse(worker, order, workdir, cancelled)
    finally:
        for job in jobs.ls(limit=sys.maxsize).rows:
            jobs.kill(job.id)
    return _observed(akumas, worker, stopped_for, time.monotonic() - began)


def _converse(worker: Akuma, order: TrialOrder, root: Path, cancelled: Callable[[], bool]) -> str:
    """Play the script to its end. Returns `OUT_OF_TIME` or a kind of pause if that ended it."""
    deadline = Deadline(order.timeout)
    for cue in (*order.script, None):  # The last round only waits for the worker to finish.
        status = worker.idle(LOOK_SECONDS)
        while status.life == "running":
            if cancelled():
                raise Cancelled
            if deadline.passed:
                return OUT_OF_TIME
            if cue and cue.once and (root / cue.once).exists():
                break
            status = worker.idle(LOOK_SECONDS)
        if status.pause:
            return status.pause.kind
        if cue and status.life in ("running", "asleep"):
            worker.tell(cue.say, interrupt=cue.interrupt)
    return ""


def _observed(akumas: Akumas, worker: Akuma, stopped_for: str, seconds: float) -> Attempt:
    status = worker.idle()
    turns = [akumas.turn(worker.id, number) for number in range(1, status.turns + 1)]
    lines = []
    for turn in turns:
        lines += [f"> {said.text}" for said in turn.messages]
        lines += [describe(event) for event in turn.events if not isinstance(event, Text)]
        lines.append(f"< {turn.answer or turn.problem or turn.ending}")

    broke = True
    claimed_done = False
    if turns and turns[-1].messages:
        result = akumas.result(turns[-1].messages[-1].id)
        if result:
            broke = result.failure in BREAKAGES
            claimed_done = result.reason == "answered" and not blocked_reason(result.answer)
    spent_usd = status.cost_usd or 0
    if status.budget:
        spent_usd = status.budget.spent_usd
    trial = Trial(
        outcome="failed",
        reason=(status.problem or "")[:LONGEST_REASON],
        claimed_done=claimed_done,
        cost_usd=status.cost_usd,
        spent_usd=spent_usd,
        seconds=seconds,
        conversation=worker.id,
    )
    if stopped_for == OUT_OF_TIME:
        trial = replace(trial, reason="it ran out of time")
    elif stopped_for:
        trial = replace(trial, outcome="broken", reason=f"paused: {stopped_for}")
    elif broke:
        trial = replace(trial, outcome="broken")
    return Attempt(trial, "\n".join(lines))


def _snapshot(repo: Repository, workdir: Path, start: str) -> tuple[str, str]:
    """The tree that a delivery would have, and a commit of all that the judge sees."""
    with spare_index.holding_tree(repo.git_dir, workdir, start) as git:
        stage_everything(git, ())
        delivered = git("write-tree")
        # Outputs count even where the fixture ignores them.
        ignored = git.fields(
            "ls-files", "-z", "-o", "-x", "__pycache__", "-x", ".keiyaku", "-x", ".*cache"
        )
        spare_index.add(git, [name for name in ignored if not name.endswith("/")])
        tree = git("write-tree")
    return delivered, private_commit(repo.git, tree, [start], "The result")


def _accept(
    repo: Repository,
    workdir: Path,
    order: TrialOrder,
    parcel: Parcel,
    commit: str,
    cancelled: Callable[[], bool],
) -> Acceptance:
    context = CheckContext(repo.world, repo.settings(), cancelled=cancelled)
    check = Check("acceptance", order.accept, timeout=order.timeout, hidden=True)
    hidden = hidden_files(repo.world, parcel)
    directories = _directories(workdir)
    done = execute(context, check, commit, hidden_dir=hidden, directories=directories)
    fault = fault_of(CheckRun(done.exit_code, done.seconds, done.report, ()))
    return Acceptance(fault, done.output)


def _directories(root: Path) -> list[Path]:
    """Every directory that the worker left. The judge needs them, and a commit omits empty ones."""
    found = []
    for parent, names, _ in os.walk(root):
        names[:] = [name for name in names if name not in (".git", ".keiyaku")]
        found.append(Path(parent).relative_to(root))
    return found


def _unmet(
    repo: Repository, workdir: Path, order: TrialOrder, worker: str, start: str, end: str
) -> list[str]:
    missing = [name for name in order.outputs if not _own_file(workdir, name)]
    touched = [c.path for c in changes(repo.git, start, end) if covers(order.unchanged, c.path)]
    found = {"outputs missing or empty": missing, "changed what must stay": touched}
    if order.requires:
        proof = Evidence.of(repo.world).judge(worker, require=order.requires)
        found["evidence lacking"] = [row.requirement for row in proof.rows if not row.met]
    return [f"{kind}: {first_few(names)}" for kind, names in found.items() if names]


def _own_file(root: Path, name: str) -> Path | None:
    """The file, if it is in the worker's tree, not empty and not too large.

    A link is resolved first, since it could lead to what the worker itself may not read.
    """
    path = (root / name).resolve()
    if not path.is_relative_to(root) or ".git" in path.relative_to(root).parts:
        return None
    if path.is_file() and 0 < path.stat().st_size <= archives.LIMIT:
        return path
    return None
