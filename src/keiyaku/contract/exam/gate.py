"""The exam's part in verifying and landing. A contract without one loads no more than this."""

from collections.abc import Mapping, Sequence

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


def pass_together(
    repo: Repository,
    context: CheckContext,
    stack: Sequence[Candidate],
    results: Mapping[str, list[CheckResult]],
) -> bool:
    """Have a stack that has passed its checks sit all its exams. If it fails, nobody is blamed."""
    if not any(member.contract.exam for member in stack):
        return True
    from keiyaku.contract.exam import together

    return together.sit(repo, context, stack, results)


def trees_to_land(repo: Repository, stack: Sequence[Candidate]) -> list[str]:
    """Each member's tree, with its own exam and the exams of those below it."""
    if not any(member.contract.exam for member in stack):
        return [member.tree for member in stack]
    from keiyaku.contract.exam import together

    return together.trees_to_land(repo, stack)
