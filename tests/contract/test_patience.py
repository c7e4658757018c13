"""How long a stack waits for the deliveries that may still join it."""

from types import SimpleNamespace

from keiyaku.contract.record.gates import Standing
from keiyaku.contract.record.queue_plan import InLine, Patience


def line(ready, unchecked):
    """Each letter is a delivery, whose checks take 100 seconds."""
    verified = SimpleNamespace(checks=[SimpleNamespace(seconds=100)])
    found = []
    for id in ready + unchecked:
        contract = SimpleNamespace(id=id, revision=0, state="delivered", verified=verified)
        contract.closed = contract.proposed = contract.intent = False
        found.append(InLine(contract, Standing((), (), False, id in ready, False)))
    return found


def test_a_stack_waits_for_those_that_were_there_first_but_not_for_latecomers():
    patience = Patience()
    assert patience.lasts(line("a", "bc"), 0, stacking=False)
    assert patience.lasts(line("ab", "cd"), 200, stacking=False)
    assert patience.lasts(line("abd", "ce"), 400, stacking=False)
    assert not patience.lasts(line("abde", "c"), 421, stacking=False)
