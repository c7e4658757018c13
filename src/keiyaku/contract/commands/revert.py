"""Undoing a landing. A revert is a contract of its own, which is bound with its work done."""

import re

from keiyaku.contract.commands import bind, deliver
from keiyaku.contract.landing import task_files, watch
from keiyaku.contract.record import gates
from keiyaku.contract.record.entries import Actor, Reversal
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms.parse import parse
from keiyaku.contract.terms.paths import OWN_FILES, covers
from keiyaku.errors import Refused
from keiyaku.git.commits import changes, is_ancestor, private_commit, resolve
from keiyaku.git.trees import Tree
from keiyaku.system.progress import Progress
from keiyaku.system.text import one_line

LONGEST_REASON = 4000


def revert(repo: Repository, id: str, reason: str, by: Actor, progress: Progress) -> Contract:
    """The delivered contract that reverts `id`. One that was begun before is taken up."""
    with repo.locks.reverting():
        # This is read first, so one that lands meanwhile is seen in one place or the other.
        begun = [each for each in repo.journal.live() if _is_reverting(each, id)]
        original = repo.journal.get(id)
        commit = landing_of(original)
        if not begun:
            reversal = Reversal(id, commit, original.bound.task, one_line(reason, LONGEST_REASON))
            begun = [_bind(repo, original, reversal, by, progress)]
        contract = begun[0]
        if contract.state == "delivered" and watch.is_queued(repo, contract):
            return contract
        return deliver.deliver(repo, deliver.notice_merge(repo, contract), False, by)


def _is_reverting(contract: Contract, id: str) -> bool:
    reverts = contract.bound.reverts
    return reverts is not None and reverts.contract == id and not contract.closed


def landing_of(contract: Contract) -> str:
    """The commit that a revert would undo."""
    if not contract.landed:
        raise Refused("not-landed", f"{contract.id} has not landed, so there is nothing to revert")
    if contract.reverted:
        undone = contract.reverted
        message = f"{contract.id} was reverted already, by {undone.contract} ({undone.commit[:12]})"
        raise Refused("reverted", message)
    return contract.landed.commit


def _bind(
    repo: Repository, original: Contract, reversal: Reversal, by: Actor, progress: Progress
) -> Contract:
    tip = repo.tip(original.destination, fetch=True)
    commit = reversal.commit
    if not resolve(repo.git, commit) or not is_ancestor(repo.git, commit, tip):
        message = f"{original.target} no longer holds {commit[:12]}, the landing of {original.id}"
        raise Refused("not-landed", message, "its history was rewritten, so undo the work by hand")
    tasks = task_files.moved_by_landing(repo, original)  # Our own landing moves these back.
    paths = [c.path for c in changes(repo.git, f"{commit}^", commit) if c.path not in tasks]
    landed = Tree(repo.git, commit).entries
    before = Tree(repo.git, f"{commit}^").edited({path: landed.get(path) for path in tasks})
    # It lies on top of the landing, so the queue merges it onto the target like any other work.
    undoing = private_commit(repo.git, before, [commit], f"Undo {original.id}")
    chosen: tuple[str, ...] = ()
    if repo.settings().checks:
        chosen = (gates.VERIFIED,)
    return bind.bind(
        repo,
        parse(_document(original, reversal, paths)),
        target=original.destination,
        chosen_gates=chosen,
        after=(),
        fork_of=None,
        rival=False,
        task=None,
        unattended=False,
        waives_proof=False,
        by=by,
        progress=progress,
        reverts=reversal,
        start=undoing,
    )


def _document(original: Contract, reversal: Reversal, paths: list[str]) -> str:
    """All that the landing changed is a Test Change, since any file may hold or run tests."""
    lines = [f'# Revert "{original.terms.title}"', "", "## Objective"]
    lines.append(f"This reverts commit {reversal.commit}, the landing of {original.id}.")
    if reversal.reason:
        lines += ["", f"Why: {reversal.reason}"]
    own_files = [path for path in paths if covers([OWN_FILES], path)]
    if own_files:
        lines += ["", "## Region", "- `**`", *map(_listed, own_files)]
    lines += ["", "## Test Changes", *map(_listed, paths)]
    lines += ["", "## Proof", "none, since it only takes a landing back", ""]
    return "\n".join(lines)


def _listed(path: str) -> str:
    """A line of the terms that covers the path. A wildcard stands for what cannot be written."""
    pattern = re.sub(r"^[!~ ]| $|[`\\<\x00-\x1f\x7f\udc80-\udcff]", "?", path)
    if pattern != path:
        pattern = re.sub(r"[\[\]{}]", "?", pattern)
    return f"- `{pattern}`"
