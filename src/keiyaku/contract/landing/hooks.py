"""The verdict of the user's commit hooks on one delivery."""

import re
from functools import partial

from msgspec.structs import replace

from keiyaku.checks.base import Base
from keiyaku.checks.commit_hooks import environments
from keiyaku.checks.commit_hooks.installed import Installed
from keiyaku.checks.commit_hooks.staging import MESSAGE, HookRun, Stage, staged
from keiyaku.checks.context import CheckContext
from keiyaku.contract.landing import commit_message
from keiyaku.contract.record.entries import CheckResult, Setback, Verified
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify import keys
from keiyaku.contract.verify.candidate import Candidate
from keiyaku.git.trees import Tree
from keiyaku.settings import Settings
from keiyaku.system.text import last_lines, one_line, printable

MOST_LINES = 60
MOST_RUNS = 3  # Two formatters may need a second run to agree.
LEAVE_THEM_OUT = 'set "hooks": false to land without your hooks'
_TRAILER = r"[A-Za-z][A-Za-z0-9-]*: \S.*"


def judge(
    repo: Repository, context: CheckContext, member: Candidate, passed: Verified
) -> Verified | Setback:
    """`passed` is what the checks came to, which the commit's message tells."""
    hooks = Installed(repo.world, Tree(repo.git, member.parent))
    if not hooks.commands("pre-commit") and not hooks.commands("commit-msg"):
        return passed
    contract = replace(member.contract, verified=passed)
    base = Base(member.parent, context.branch, context.remote)
    environments.prime(context, hooks, base)
    redact = partial(keys.redact, repo.world)
    with staged(context, hooks, base, member.tree, redact) as stage:
        if hooks.commands("pre-commit"):
            context.progress("running the pre-commit hook")
            setback = _judge_change(repo, stage, contract)
            if setback:
                return setback
        if not hooks.commands("commit-msg"):
            return passed
        context.progress("running the commit-msg hook")
        return _judge_message(stage, contract, context.settings)


def _judge_change(repo: Repository, stage: Stage, contract: Contract) -> Setback | None:
    """As in a commit, the edits of a hook that passes count only if it has staged them."""
    patch = ""
    for _ in range(MOST_RUNS):
        run = stage.run("pre-commit")
        if run.obstacle:
            return _obstacle(contract, "pre-commit", run, f"could not run ({run.obstacle})")
        before = patch
        patch = stage.edits(only_staged=run.passed)
        if patch == before or not run.passed:
            break
    else:
        return _obstacle(contract, "pre-commit", run, "stages new edits each time that it runs")
    if run.passed and not patch:
        return None
    results = (_result("pre-commit", run),)
    if not patch:
        return Setback("hook-refused", "the pre-commit hook refuses the change", checks=results)
    # Every worktree reads the repository's objects, and no terminal or prompt can mangle one.
    blob = repo.git("hash-object", "-w", "--stdin", stdin=patch)
    hint = f"apply its edits in the worktree with: git cat-file blob {blob} | git apply"
    return Setback("hook-refused", "the pre-commit hook edits the change", hint, checks=results)


def _judge_message(stage: Stage, contract: Contract, settings: Settings) -> Verified | Setback:
    assert contract.verified
    subjects = commit_message.subjects(contract, settings)
    for subject in subjects:
        message = commit_message.compose(contract, settings, subject)
        run = _offer(stage, message)
        if run.obstacle:
            return _obstacle(contract, "commit-msg", run, f"could not run ({run.obstacle})")
        if run.passed:
            return _as_accepted(contract.verified, message, stage.message)
    if contract.delivery and contract.delivery.message:
        result = _result("commit-msg", run)
        reason = "the commit-msg hook refuses the message that was given"
        hint = "deliver again with another --message"
        if contract.delivery.message_by_worker:
            return Setback("hook-refused", reason, hint, checks=(result,))
        return Setback("blocked", reason, hint, checks=(result,))
    for subject in subjects:
        # No worker could mend what is wrong with the body, which Keiyaku writes.
        if _offer(stage, f"{subject}\n").passed:
            how = "accepts the subject, but refuses the rest of the message"
            return _obstacle(contract, "commit-msg", run, how)
    tried = " and ".join(f'"{one_line(subject)}"' for subject in subjects)
    reason = f"the commit-msg hook refuses the message under the subject {tried}"
    hint = "make a commit, which may be empty, with a message that it accepts, and deliver again"
    return Setback("hook-refused", reason, hint, checks=(_result("commit-msg", run),))


def _offer(stage: Stage, message: str) -> HookRun:
    stage.write_message(message)
    return stage.run("commit-msg", MESSAGE)


def _as_accepted(passed: Verified, offered: str, edited: str) -> Verified:
    """The body is written anew at the landing, so the subject and new trailers are what is kept."""
    subject, *rest = printable(edited).strip().split("\n")
    known = set(offered.split("\n"))
    added = [line for line in rest if line not in known and re.fullmatch(_TRAILER, line)]
    added = [line for line in added if not commit_message.is_like_ours(line)]
    if not subject or commit_message.is_like_ours(subject):
        subject = offered.partition("\n")[0]
    return replace(passed, subject=subject, hook_trailers=tuple(dict.fromkeys(added)))


def _obstacle(contract: Contract, event: str, run: HookRun, how: str) -> Setback:
    """A run reports only the reason, so that holds all that a person needs."""
    reason = f"the {event} hook {how}; mend that, or {LEAVE_THEM_OUT}"
    hint = f"try again with: keiyaku deliver {contract.id}"
    return Setback("blocked", reason, hint, checks=(_result(event, run),))


def _result(event: str, run: HookRun) -> CheckResult:
    done = run.done
    verdict = f"exit {done.exit_code}"
    if done.exit_code is None:
        verdict = "timed out"
    return CheckResult(
        name=f"the {event} hook",
        passed=False,
        script=printable(run.command),
        verdict=verdict,
        exit_code=done.exit_code,
        seconds=done.seconds,
        tail=tuple(last_lines(printable(done.output), MOST_LINES)),
    )
