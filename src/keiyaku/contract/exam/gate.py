"""The exam's part in verifying and landing. A contract without one loads no more than this."""

from keiyaku.checks.context import CheckContext
from keiyaku.contract.record.entries import CheckResult, Finding, Setback
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify.candidate import Candidate


def judge(
    repo: Repository, context: CheckContext, member: Candidate, results: list[CheckResult]
) -> Setback | None:
    """Have a delivery that has passed its checks sit the exam, whose result joins theirs."""
    if not member.contract.exam:
        return None
    from keiyaku.contract.exam.judge import ExamJudge

    return ExamJudge(repo, context, member).judge(results)


def with_proof(
    repo: Repository, context: CheckContext, member: Candidate, finding: Finding
) -> Finding:
    if not member.contract.exam:
        return finding
    from keiyaku.contract.exam.judge import ExamJudge

    return ExamJudge(repo, context, member).with_proof(finding)


def tree_to_land(repo: Repository, member: Candidate) -> str:
    if not member.contract.exam:
        return member.tree
    from keiyaku.contract.exam.files import tree_with

    return tree_with(repo, member.tree, member.contract.exam)
