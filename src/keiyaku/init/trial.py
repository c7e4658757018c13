"""Running the setup and the checks once, on a clean checkout of the target."""

from collections.abc import Mapping

from msgspec import Struct

from keiyaku.checks.base import Base
from keiyaku.checks.context import CheckContext
from keiyaku.checks.execute import Execution, execute_in_order
from keiyaku.checks.fences import FenceRun
from keiyaku.checks.model import Check
from keiyaku.contract.record.entries import CheckRun
from keiyaku.contract.verify.failures import fault_of
from keiyaku.settings import ProjectCheck
from keiyaku.system.text import last_lines
from keiyaku.system.units import parse_duration

LINES_SHOWN = 8


class Tried(Struct, frozen=True):
    name: str
    run: str
    seconds: float
    fault: str | None  # Why it is red.
    passed: int
    failing: list[str]  # By the names that `knownFailures` takes.
    output: list[str]  # The end of a red one's, or just the sandbox's walls if tests are named.


def run(context: CheckContext, checks: Mapping[str, ProjectCheck], base: Base) -> list[Tried]:
    fences = [
        FenceRun(Check(name, check.run, timeout=parse_duration(check.timeout)))
        for name, check in checks.items()
    ]
    runs_target = not base.branch.startswith("kei/")
    done = execute_in_order(context, fences, base.commit, runs_target=runs_target, base=base)
    return [_tried(fence.check, each) for fence, each in zip(fences, done, strict=True)]


def _tried(check: Check, done: Execution) -> Tried:
    fault = fault_of(CheckRun(done.exit_code, done.seconds, done.report, ()))
    failing = [test.id for test in done.report.tests if test.outcome == "failed"]
    output = []
    if failing:
        output = [line for line in done.output.splitlines() if line.startswith("keiyaku: ")]
    elif fault:
        output = last_lines(done.output, LINES_SHOWN, width=1000)
    return Tried(check.name, check.script, done.seconds, fault, done.report.passed, failing, output)
