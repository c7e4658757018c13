"""One trial, wherever it runs: a fresh copy, a worker that sees only the prompt, then the judge."""

import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

from msgspec import json
from msgspec.structs import replace

from keiyaku.akuma.model.answers import blocked_reason
from keiyaku.akuma.model.events import Text
from keiyaku.akuma.views import describe
from keiyaku.api.akuma_handles import Akuma, Akumas
from keiyaku.api.evidence import Evidence
from keiyaku.api.jobs import Jobs
from keiyaku.api.owner import Host
from keiyaku.campaign.records import Order, Trial
from keiyaku.checks.context import CheckContext
from keiyaku.checks.execute import execute
from keiyaku.checks.model import Check
from keiyaku.checks.remote import hidden_files, temporary_world
from keiyaku.contract.record.entries import CheckRun
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms.paths import covers
from keiyaku.contract.verify.run_cache import fault_of
from keiyaku.executor import Parcel
from keiyaku.git.commits import changes, patch, private_commit
from keiyaku.git.staging import stage_everything
from keiyaku.system import archives
from keiyaku.system.bounded import Cancelled
from keiyaku.system.files import write_atomically
from keiyaku.system.secrets import Secrets
from keiyaku.system.text import first_few
from keiyaku.system.units import Deadline

# The machine's or the model service's doing, and no measure of the agent.
BREAKAGES = "start resume login billing usage-limit model crashed hung killed".split()
LOOK_SECONDS = 0.05
# The judge's last words when a program that it names, or one of its own files, cannot be run.
NO_PROGRAM = re.compile(r"/room/check: line \d+: ([^/:]+: command not found)\s*\Z")
NO_FILE = re.compile(
    r"/room/hidden/([^\s:]+?)'?: (?:\[.*\] )?(No such file|Permission denied).*\s*\Z"
)
# A judge that does this may be looking for its programs among the worker's files.
FINDS_PROGRAMS = re.compile(r"PATH=|(^|[\n;&(])\s*(source|\.) ")


def work(parcel: Parcel, cancelled: Callable[[], bool]) -> Parcel:
    """With no worker named, only the acceptance is run, on the untouched fixture."""
    order = json.decode(parcel["order"], type=Order)
    with temporary_world(parcel["fixture"]) as (world, start):
        repo = Repository(world)
        write_atomically(repo.world.concealed / "trial", json.encode(order.concealed))
        if not order.worker:
            judged = _accept(repo, order, parcel, start, cancelled)
            return {"trial": json.encode(_untouched(order, *judged))}
        trial, transcript = _attempt(repo, order, cancelled)
        end = _snapshot(repo, start)
        texts = {"transcript": transcript, "diff": patch(repo.git, start, end)}
        if trial.outcome != "broken":
            fault, texts["acceptance"] = _accept(repo, order, parcel, end, cancelled)
            faults = [trial.reason, fault and f"acceptance failed ({fault})"]
            faults += _unmet(repo, order, trial.conversation, start, end)
            reason = "; ".join(filter(None, faults))
            trial = replace(
                trial, outcome="failed" if reason else "passed", reason=reason or "accepted"
            )
        for number, name in enumerate(order.outputs):
            if output := _own_file(repo.world.root, name):
                texts[f"output-{number}"] = os.fsdecode(output.read_bytes())
    keys = Secrets(os.environ)
    files = {name: os.fsencode(keys.redact(text)) for name, text in texts.items()}
    return files | {"trial": json.encode(trial)}


def _untouched(order: Order, fault: str | None, output: str) -> Trial:
    """A judge that cannot run would make a liar of every worker."""
    if fault and (file := NO_FILE.search(output)):
        return Trial(outcome="broken", reason=f"$KEIYAKU_HIDDEN/{file[1]}: {file[2]}")
    if fault and (program := NO_PROGRAM.search(output)) and not FINDS_PROGRAMS.search(order.accept):
        return Trial(outcome="broken", reason=program[1])
    return Trial(outcome="failed" if fault else "passed", reason="")


def _attempt(repo: Repository, order: Order, cancelled: Callable[[], bool]) -> tuple[Trial, str]:
    """What the worker did, and its transcript. Nothing of it is left running."""
    world = repo.world
    if order.archetype:
        write_atomically(world.project / f"akuma/{order.worker}.md", order.archetype.encode())
        write_atomically(repo.git_dir / "info/exclude", b"/.keiyaku/\n")
    akumas, jobs, began = Akumas.of(world), Jobs.of(world), time.monotonic()
    try:
        with Host() as host:
            worker = akumas.call(
                order.worker, order.prompt, bare=True, budget=order.budget, host=host
            )
            trouble = _converse(worker, order, world.root, cancelled)
    finally:
        for job in jobs.ls(limit=sys.maxsize).rows:
            jobs.kill(job.id)
    return _observed(akumas, worker, trouble, time.monotonic() - began)


def _converse(worker: Akuma, order: Order, root: Path, cancelled: Callable[[], bool]) -> str:
    """Play the script to its end. Returns why the worker had to be stopped, if it had."""
    deadline = Deadline(order.timeout)
    for cue in (*order.script, None):
        while (status := worker.idle(LOOK_SECONDS)).life == "running":
            if cancelled():
                raise Cancelled
            if deadline.passed:
                return "time"
            if cue and cue.once and (root / cue.once).exists():
                break
        if status.pause:
            return status.pause.kind
        if cue and status.life in ("running", "asleep"):
            worker.tell(cue.say, interrupt=cue.interrupt)
    return ""


def _observed(akumas: Akumas, worker: Akuma, trouble: str, seconds: float) -> tuple[Trial, str]:
    status = worker.idle()
    turns = [akumas.turn(worker.id, number) for number in range(1, status.turns + 1)]
    lines = []
    for turn in turns:
        lines += [f"> {said.text}" for said in turn.messages]
        lines += [describe(event) for event in turn.events if not isinstance(event, Text)]
        lines.append(f"< {turn.answer or turn.problem or turn.ending}")
    result = akumas.result(turns[-1].messages[-1].id) if turns and turns[-1].messages else None
    broke = trouble != "time" and (trouble or not result or result.failure in BREAKAGES)
    failed = "it ran out of time" if trouble == "time" else trouble and f"paused: {trouble}"
    trial = Trial(
        outcome="broken" if broke else "failed",
        reason=failed or (status.problem or "")[:300],
        claimed_done=bool(
            result and result.reason == "answered" and not blocked_reason(result.answer)
        ),
        cost_usd=status.cost_usd,
        spent_usd=status.budget.spent_usd if status.budget else status.cost_usd or 0,
        seconds=seconds,
        conversation=worker.id,
    )
    return trial, "\n".join(lines)


def _snapshot(repo: Repository, start: str) -> str:
    stage_everything(repo.git, ())
    # Outputs count even where the fixture ignores them.
    ignored = repo.git.fields(
        "ls-files", "-z", "-o", "-x", "__pycache__", "-x", ".keiyaku", "-x", ".*cache"
    )
    if files := "".join(f"{name}\0" for name in ignored if not name.endswith("/")):
        repo.git("update-index", "-z", "--add", "--stdin", stdin=files)
    return private_commit(repo.git, repo.git("write-tree"), [start], "The result")


def _accept(
    repo: Repository, order: Order, parcel: Parcel, commit: str, cancelled: Callable[[], bool]
) -> tuple[str | None, str]:
    context = CheckContext(repo.world, repo.settings(), cancelled=cancelled)
    check = Check("acceptance", order.accept, timeout=order.timeout, hidden=True)
    hidden, directories = hidden_files(repo.world, parcel), _directories(repo.world.root)
    done = execute(context, check, commit, hidden_dir=hidden, directories=directories)
    return fault_of(CheckRun(done.exit_code, done.seconds, done.report, ())), done.output


def _directories(root: Path) -> list[Path]:
    """A commit cannot hold those that are empty."""
    found = []
    for parent, names, _ in os.walk(root):
        names[:] = [name for name in names if name not in (".git", ".keiyaku")]
        found.append(Path(parent).relative_to(root))
    return found


def _unmet(repo: Repository, order: Order, worker: str, start: str, end: str) -> list[str]:
    missing = [name for name in order.outputs if not _own_file(repo.world.root, name)]
    touched = [c.path for c in changes(repo.git, start, end) if covers(order.unchanged, c.path)]
    found = {"outputs missing or empty": missing, "changed what must stay": touched}
    if order.requires:
        proof = Evidence.of(repo.world).judge(worker, require=order.requires)
        found["evidence lacking"] = [row.requirement for row in proof.rows if not row.met]
    return [f"{kind}: {first_few(names)}" for kind, names in found.items() if names]


def _own_file(root: Path, name: str) -> Path | None:
    """A link could lead to what the worker itself may not read."""
    path = (root / name).resolve()
    inside = path.is_relative_to(root) and ".git" not in path.relative_to(root).parts
    return path if inside and path.is_file() and 0 < path.stat().st_size <= archives.LIMIT else None
