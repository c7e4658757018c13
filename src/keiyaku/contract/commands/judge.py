"""Recording a review, or evidence for a custom gate."""

from collections.abc import Sequence

from keiyaku.contract.commands.change import change, require_open, retry
from keiyaku.contract.record import entries as e
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.worktree import snapshot
from keiyaku.errors import Refused
from keiyaku.system.digests import digest


def judge(
    repo: Repository,
    seen: Contract,
    gate: str,
    satisfied: bool,
    summary: str,
    by: e.Actor,
    change_seen: str | None = None,
    accepts: Sequence[str] = (),
) -> Contract:
    """Record a verdict on the terms as `seen`, and on the worktree as it is (or `change_seen`)."""
    require_open(seen)
    if by.identities & seen.deliverers:
        message = f"{by} delivered {seen.id}, and cannot also judge it"
        raise Refused("own-delivery", message, "ask somebody else")
    subject = change_seen or snapshot.take(repo, seen).change
    entry = e.Judged(
        gate, satisfied, digest(seen.terms.document), subject, summary, tuple(accepts), by=by
    )
    contract = change(repo, seen.id, lambda _: entry)
    if not satisfied or not contract.setback:
        return contract
    cause = contract.setback.cause
    if cause == "blocked" or (cause == "tests-changed" and accepts):
        return retry(repo, contract.id, by)
    return contract
