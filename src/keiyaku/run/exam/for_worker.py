"""What a worker is told of the exam, and how it disputes one."""

import re

from keiyaku.contract.record.entries import EXAM, CheckResult
from keiyaku.contract.record.state import Contract
from keiyaku.contract.terms.parse import fenced

LONGEST_ARGUMENT = 8_000

THERE_IS_AN_EXAM = """\
## The exam

An examiner has written tests from this contract alone. You cannot see them, and code that looks \
for them is held back. Your work must pass them, and they then count as its proof and land with \
it. They use other examples than the contract's, so meet the terms in general. The examiner says \
this about the names that they rely on:

{answer}"""

FAILED = """\
Your work passes its checks, and fails the exam{where}. That is all that you can be told. Read the \
contract and the examiner's names again, and look for a case that you missed, or for code that \
the project's entry points never reach."""

HOW_TO_DISPUTE = """\
If you are sure that your work meets the contract and that the exam is wrong, put a line like this \
in your answer. The examiner then reads the failure and your argument, and may correct a test. You \
can do this only once.

DISPUTE: <what the contract asks for, and why your work meets it>"""

STANDS = "The examiner has heard a dispute, and the exam now stands as it is."


def announcement(contract: Contract) -> list[str]:
    if not contract.exam:
        return []
    answer = fenced(contract.exam.answer.strip() or "(nothing)").rstrip()
    return [THERE_IS_AN_EXAM.format(answer=answer)]


def failed_exam(contract: Contract) -> CheckResult | None:
    """The exam's result, if that is why the delivery was set back."""
    if not contract.setback:
        return None
    for result in contract.setback.checks:
        if result.name == EXAM and not result.passed:
            return result
    return None


def after_failure(contract: Contract) -> str:
    result = failed_exam(contract)
    where = ""
    if result and result.criteria:
        where = " on " + " and on ".join(f'the criterion "{each}"' for each in result.criteria)
    if contract.may_dispute:
        return f"{FAILED.format(where=where)}\n\n{HOW_TO_DISPUTE}"
    return f"{FAILED.format(where=where)} {STANDS}"


def argument_in(answer: str) -> str | None:
    """The paragraph that begins with the mark. The rest of the answer describes the work."""
    found = re.search(r"(?m)^[ *_`>-]*DISPUTE:(?! <what the)[*_`]*\s*(.*(?:\n.*\S.*)*)", answer)
    if not found:
        return None
    return found[1].strip()[:LONGEST_ARGUMENT] or "(no argument was given)"
