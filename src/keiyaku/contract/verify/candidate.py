"""Judging a delivery against the target: the merge, its scope, and the checks."""

import posixpath
from collections.abc import Sequence

from msgspec import Struct

from keiyaku.contract.record.entries import CheckResult, Setback
from keiyaku.contract.record.gates import accepted
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms.paths import outside_region, protected
from keiyaku.contract.verify import additions, hints
from keiyaku.contract.verify.verdict import MergedTree
from keiyaku.evidence.tests.file_roles import role
from keiyaku.evidence.tests.regressions import Lapse
from keiyaku.git.commits import SYMLINK, Change, changes, merge
from keiyaku.settings import Settings
from keiyaku.system.text import first_few


class Candidate(Struct, frozen=True):
    """A contract's work merged onto `parent`: what one commit on the target would hold."""

    contract: Contract
    parent: str
    tree: str
    paths: tuple[str, ...]
    new_data: frozenset[str] = frozenset()  # Those of the paths that it adds for tests to read.

    @property
    def merged_tree(self) -> MergedTree:
        terms = self.contract.terms
        return MergedTree(
            self.parent,
            self.tree,
            terms.region,
            terms.test_changes,
            accepted(self.contract),
            self.contract.target,
        )

    @property
    def lands_alone(self) -> bool:
        """Whether it must not share a stack.

        A stack is judged as one tree. A member's changes to what runs the tests, or its leave to
        change tests, would then hide the failures of the other members.
        """
        if self.contract.destination.pull_request:
            return True
        if self.contract.exam and not self.contract.exam.tests:
            return True  # Only the check's status judges it, and that tells no exam from another.
        if any(role(path) not in (None, "test") for path in set(self.paths) - self.new_data):
            return True
        return bool(self.contract.terms.test_changes or accepted(self.contract))


def conflict(contract: Contract, paths: tuple[str, ...]) -> Setback:
    reason = f"it conflicts with {contract.target} in {first_few(paths)}"
    hint = f"bring it into the worktree with: keiyaku deliver {contract.id} --materialize-conflict"
    return Setback("conflict", reason, hint, paths)


def candidate(
    repo: Repository, settings: Settings, contract: Contract, parent: str, head: str, base: str
) -> Candidate | Setback:
    merged = merge(repo.git, parent, head, base)
    if merged.conflicts:
        return conflict(contract, merged.conflicts)
    changed = changes(repo.git, parent, merged.tree)
    if not changed:
        reason = f"{contract.target} already holds all of this change"
        return Setback("empty", reason, f"close it with: keiyaku abandon {contract.id}")
    setback = _out_of_scope(repo, settings, contract, changed)
    if setback:
        return setback
    new_data = frozenset(change.path for change in changed if additions.is_new_data(change))
    return Candidate(contract, parent, merged.tree, tuple(c.path for c in changed), new_data)


def _out_of_scope(
    repo: Repository, settings: Settings, contract: Contract, changed: Sequence[Change]
) -> Setback | None:
    terms = contract.terms
    paths = [change.path for change in changed]
    forbidden = protected(terms, paths)
    outside = []
    if settings.region == "enforce":
        reported = set(forbidden)
        outside = [path for path in outside_region(terms, paths) if path not in reported]
    # Checks would follow such a link to files that are not being delivered.
    named = set(terms.region)
    links = [c.path for c in changed if c.path not in named and _leads_out(repo, c)]

    reasons = []
    if forbidden:
        reasons.append(f"Protected paths: {first_few(forbidden)}")
    if outside:
        reasons.append(f"paths outside its Region: {first_few(outside)}")
    if links:
        reasons.append(f"links that lead out of the repository: {first_few(links)}")
    if not reasons:
        return None
    hint = hints.for_scope(contract, forbidden, outside + links)
    blamed = tuple(dict.fromkeys(forbidden + outside + links))
    return Setback("out-of-scope", f"it changes {'; and '.join(reasons)}", hint, blamed)


def _leads_out(repo: Repository, change: Change) -> bool:
    if change.new_mode != SYMLINK:
        return False
    link_text = repo.git("cat-file", "blob", change.new)
    destination = posixpath.join(posixpath.dirname(change.path), link_text)
    return posixpath.normpath(destination).partition("/")[0] in ("", "..", ".git")


def failure(
    contract: Contract,
    results: Sequence[CheckResult],
    context: str = "",
    ignored: tuple[str, ...] | None = None,
) -> Setback | None:
    """`ignored` is the work that the checks did not get. By default it is the delivery's."""
    failed = [str(result) for result in results if not result.passed]
    if not failed:
        return None
    hint = f"full output: keiyaku history {contract.id}"
    if all(result.passed or result.lapses for result in results):
        lapses: list[Lapse] = []
        for result in results:
            lapses += result.lapses
        files = tuple(dict.fromkeys(lapse.file for lapse in lapses if lapse.file))
        hint += "\n" + hints.for_test_changes(contract, [lapse.file for lapse in lapses])
        return Setback("tests-changed", "; ".join(failed) + context, hint, files, tuple(results))
    remedy = hints.for_red_target(contract, results)
    if remedy:
        hint += f"\n{remedy}"
    if ignored is None and contract.delivery:
        ignored = contract.delivery.ignored
    if ignored:
        context += f"; the checks ran without what git ignores: {first_few(ignored)}"
    return Setback("check-failed", "; ".join(failed) + context, hint, checks=tuple(results))
