"""What a refusal says under a failed check."""

from keiyaku.cli.receipts import _failed_check_lines
from keiyaku.contract.record.entries import CheckResult
from keiyaku.evidence.tests.regressions import Lapse


def test_also_failed_leaves_out_the_test_that_the_headline_names():
    lapse = Lapse("TestAB", "fails")
    result = CheckResult(
        name="check 1",
        passed=False,
        verdict=f"the target's {lapse}",
        failing=("TestAB", "TestA"),
        lapses=(lapse,),
    )
    assert list(_failed_check_lines(result))[-1] == "also failed: TestA"
