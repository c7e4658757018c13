"""Asking each check that a delivery has passed whether it also proves the work."""

from collections.abc import Sequence

from keiyaku.checks.context import CheckContext
from keiyaku.checks.model import Check
from keiyaku.contract.proof import by_scripts, by_status, by_tests
from keiyaku.contract.proof.inquiry import Inquiry
from keiyaku.contract.record.entries import CheckResult, Finding, Witness
from keiyaku.contract.record.proof import NO_CHECK, PASSED_BEFORE
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify.candidate import Candidate
from keiyaku.contract.verify.failures import passes
from keiyaku.contract.verify.verdict import judges_of
from keiyaku.evidence.concerns.model import Watchdog
from keiyaku.evidence.proof.only_words import is_only_words

ONLY_WORDS = "apart from its tests it changes only comments and prose, which no test can prove"


def seek(
    repo: Repository,
    context: CheckContext,
    member: Candidate,
    groups: Sequence[Sequence[Check]],
    results: Sequence[CheckResult],
) -> Finding:
    """`results` are those of the `groups`' checks, in order. All pass with the delivery's tests."""
    inquiries = _inquiries(repo, context, member, groups, results)
    if not inquiries:
        return Finding(why_none=NO_CHECK)
    witnesses: list[Witness] = []
    for inquiry in inquiries:
        witnesses += by_tests.seek(inquiry)
    for costlier in (by_scripts.seek, by_tests.seek_among_the_rest):
        for inquiry in inquiries:
            if not witnesses:
                witnesses += costlier(inquiry)
    if witnesses and all(_tests_only_words(inquiry) for inquiry in inquiries):
        inquiries[0].remarks.insert(0, ONLY_WORDS)
        witnesses = []

    # Whether a linter went green matters even to proven work, if that work silences one.
    silences = any(concern.silences for concern in member.contract.concerns)
    went_green: list[Watchdog] = []
    for inquiry in inquiries:
        if inquiry.is_contracts and (silences or not witnesses):
            found = by_status.seek(inquiry)
            witnesses += found.witnesses
            went_green += found.went_green
    if not witnesses:
        return Finding(why_none=_why_none(inquiries))
    return Finding(tuple(dict.fromkeys(witnesses)), went_green=tuple(sorted(set(went_green))))


def _inquiries(
    repo: Repository,
    context: CheckContext,
    member: Candidate,
    groups: Sequence[Sequence[Check]],
    results: Sequence[CheckResult],
) -> list[Inquiry]:
    remaining = iter(results)
    found = []
    for group in groups:
        result_of = {check: next(remaining) for check in group}
        is_contracts = tuple(group) == member.contract.terms.checks
        for judge in judges_of(repo, context, group, member.merged_tree):
            result = result_of[judge.check]
            own = repo.journal.check_runs.get(result.run)
            if result.lapses:  # Then it cites the run with the target's tests.
                own = judge.runs.recall(member.merged_tree.tree)
            if own:
                found.append(Inquiry(judge, own, is_contracts=is_contracts))
    return found


def _tests_only_words(inquiry: Inquiry) -> bool:
    """A delivered test that searches a source file for `TODO` does fail on the target."""
    trees = inquiry.trees
    if not trees.delivered_for_tests:
        return False
    for change in trees.changes:
        if trees.judges.is_delivered_for_tests(change.path):
            continue
        before = trees.target.read(change.path) or ""
        if not is_only_words(change.path, before, trees.merged.read(change.path) or ""):
            return False
    return True


def _why_none(inquiries: Sequence[Inquiry]) -> str:
    for inquiry in inquiries:
        if inquiry.remarks:
            return inquiry.remarks[0]
    for inquiry in inquiries:
        name = inquiry.check.name
        target = inquiry.merged.target_name
        if inquiry.compares_with_base:
            continue
        there = inquiry.runs.strictly_on_target()
        if not there:
            return f"the setup fails on {target}, so nothing could be compared"
        if passes(there):
            continue
        if inquiry.is_contracts:
            return f"{name} failed on {target}, but by no test that proves the work"
        return f"{name} failed on {target}, but the status of a project's check is no proof"
    return PASSED_BEFORE
