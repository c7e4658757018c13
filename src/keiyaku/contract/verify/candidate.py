"""Judging a delivery against the target: the merge, its scope, and the checks."""

import posixpath
from collections.abc import Sequence

from msgspec import Struct

from keiyaku.contract.record.entries import CheckResult, Setback
from keiyaku.contract.record.gates import accepted
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms import paths as patterns
from keiyaku.contract.verify.verdict import Subject
from keiyaku.evidence.tests.file_roles import role
from keiyaku.git.commits import SYMLINK, Change, changes, merge
from keiyaku.system.text import first_few


class Candidate(Struct, frozen=True):
    """A contract's work merged onto `parent`: what one commit on the target would hold."""

    contract: Contract
    parent: str
    tree: str
    paths: tuple[str, ...]

    @property
    def subject(self) -> Subject:
        terms = self.contract.terms
        return Subject(
            self.parent, self.tree, terms.region, terms.test_changes, accepted(self.contract)
        )

    @property
    def lands_alone(self) -> bool:
        """Neither its allowances nor its changes to the machinery may cover for others."""
        machinery = any(role(path) not in (None, "test") for path in self.paths)
        return (
            self.contract.aim.pull_request
            or machinery
            or bool(self.subject.test_changes or self.subject.accepted)
        )


def candidate(
    repo: Repository, contract: Contract, parent: str, head: str, base: str
) -> Candidate | Setback:
    merged = merge(repo.git, parent, head, base)
    if merged.conflicts:
        reason = f"it conflicts with {contract.target} in {first_few(merged.conflicts)}"
        hint = f"keiyaku deliver {contract.id} --materialize-conflict brings it into the worktree"
        return Setback("conflict", reason, hint, merged.conflicts)
    changed = changes(repo.git, parent, merged.tree)
    if not changed:
        reason = f"{contract.target} already holds all of this change"
        return Setback("empty", reason, f"close it with: keiyaku abandon {contract.id}")
    if setback := _out_of_scope(repo, contract, changed):
        return setback
    return Candidate(contract, parent, merged.tree, tuple(c.path for c in changed))


def _out_of_scope(
    repo: Repository, contract: Contract, changed: Sequence[Change]
) -> Setback | None:
    terms, paths = contract.terms, [change.path for change in changed]
    protected = patterns.protected(terms, paths)
    enforced = terms.region and repo.settings().region == "enforce"
    outside = patterns.outside_region(terms, paths) if enforced else []
    found = {
        "Protected paths": protected,
        "paths outside its Region": [path for path in outside if path not in protected],
        # Checks would follow it to files that are not being delivered.
        "links that lead out of the repository": [
            c.path for c in changed if c.path not in terms.region and _leads_out(repo, c)
        ],
    }
    if reasons := [f"{kind}: {first_few(paths)}" for kind, paths in found.items() if paths]:
        hint = f"undo those changes, or change the terms with: keiyaku amend {contract.id}"
        blamed = tuple(dict.fromkeys(path for paths in found.values() for path in paths))
        return Setback("out-of-scope", f"it changes {'; and '.join(reasons)}", hint, blamed)
    return None


def _leads_out(repo: Repository, change: Change) -> bool:
    if change.new_mode != SYMLINK:
        return False
    aim = posixpath.join(posixpath.dirname(change.path), repo.git("cat-file", "blob", change.new))
    return posixpath.normpath(aim).partition("/")[0] in ("", "..", ".git")


def failure(
    contract: Contract, results: Sequence[CheckResult], context: str = ""
) -> Setback | None:
    failed = [str(result) for result in results if not result.passed]
    if not failed:
        return None
    hint = f"full output: keiyaku history {contract.id}"
    if all(result.passed or result.lapses for result in results):
        lapses = [lapse for result in results for lapse in result.lapses]
        files = tuple(dict.fromkeys(lapse.file for lapse in lapses if lapse.file))
        hint += (
            "\nif the work is meant to change this, amend it with "
            f"{first_few(files) or 'the files'} "
            "under `## Append: Test Changes`, or: "
            f"keiyaku review {contract.id} --satisfied --accept-test-changes"
        )
        return Setback("tests-changed", "; ".join(failed) + context, hint, files, tuple(results))
    return Setback("check-failed", "; ".join(failed) + context, hint, checks=tuple(results))
