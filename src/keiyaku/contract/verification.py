"""Judging a delivery against the target: the merge, its scope, and the checks."""

from collections.abc import Sequence

from msgspec import Struct

from keiyaku.contract import patterns
from keiyaku.contract.entries import CheckResult, Setback
from keiyaku.contract.repository import Repository
from keiyaku.contract.state import Contract
from keiyaku.git.commits import changes, merge, private_commit
from keiyaku.system.text import some


class Candidate(Struct, frozen=True):
    """A contract's work merged onto `parent`: what one commit on the target would hold."""

    contract: Contract
    parent: str
    commit: str
    tree: str
    paths: tuple[str, ...]


def candidate(
    repo: Repository, contract: Contract, parent: str, head: str, base: str
) -> Candidate | Setback:
    merged = merge(repo.git, parent, head, base)
    if merged.conflicts:
        reason = f"it conflicts with {contract.target} in {some(merged.conflicts)}"
        hint = f"keiyaku deliver {contract.id} --materialize-conflict brings it into the worktree"
        return Setback("conflict", reason, hint, merged.conflicts)
    paths = tuple(change.path for change in changes(repo.git, parent, merged.tree))
    if not paths:
        reason = f"{contract.target} already holds all of this change"
        return Setback("empty", reason, f"close it with: keiyaku abandon {contract.id}")
    if setback := _out_of_scope(contract, paths):
        return setback
    commit = private_commit(repo.git, merged.tree, [parent], contract.terms.title)
    return Candidate(contract, parent, commit, merged.tree, paths)


def _out_of_scope(contract: Contract, paths: Sequence[str]) -> Setback | None:
    protected = patterns.protected(contract.terms, paths)
    outside = [p for p in patterns.outside_region(contract.terms, paths) if p not in protected]
    found = {"Protected paths": protected, "paths outside its Region": outside}
    if reasons := [f"{kind}: {some(paths)}" for kind, paths in found.items() if paths]:
        hint = f"undo those changes, or change the terms with: keiyaku amend {contract.id}"
        return Setback(
            "out-of-scope", f"it changes {'; and '.join(reasons)}", hint, (*protected, *outside)
        )
    return None


def failure(
    contract: Contract, results: Sequence[CheckResult], context: str = ""
) -> Setback | None:
    failed = [str(result) for result in results if not result.passed]
    if not failed:
        return None
    hint = f"full output: keiyaku history {contract.id}"
    return Setback("check-failed", "; ".join(failed) + context, hint, checks=tuple(results))
