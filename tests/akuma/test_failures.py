"""The results of operations on workers say for themselves whether they are failures."""

from msgspec.structs import replace

from keiyaku.api.evidence import Evidence
from keiyaku.api.operation import failure_of


def verdict(result):
    failure = failure_of(result)
    if failure is None:
        return None
    return failure.code, failure.exit_code


def test_a_wait_fails_only_if_it_runs_out(akumas, gate):
    receipt = akumas.create("sh", gate.script)
    assert verdict(akumas.wait([receipt.id], timeout=0)) == ("timeout", 124)
    assert verdict(akumas.answer(receipt.message, timeout=0)) == ("timeout", 124)
    gate.open()
    assert verdict(akumas.wait([receipt.id])) is None
    assert verdict(akumas.answer(receipt.message)) is None


def test_a_missing_answer_fails_with_its_reason_and_the_way_on(akumas, scripted):
    failed = akumas.answer(akumas.create("sh", "exit 7").message)
    assert verdict(failed) == ("failed", 1)
    assert failed.failure().details["life"] == "stranded"
    paused = akumas.answer(akumas.create("full", "ask rm").message)
    assert verdict(paused) == ("paused", 1)
    assert paused.failure().hint.startswith(f"keiyaku approve {paused.result.id} --request")


def test_a_kill_fails_only_if_a_worker_is_hung(akumas):
    killed = akumas.kill([akumas.call("echo").id])
    assert verdict(killed) is None
    hung = replace(killed, rows=[replace(killed.rows[0], life="hung")])
    assert verdict(hung) == ("hung", 1)


def test_evidence_fails_only_if_something_required_is_not_met(akumas):
    evidence = Evidence(akumas.session)
    assert verdict(evidence.judge(records="")) is None
    assert verdict(evidence.judge(records="", require=["test"])) == ("unproven", 1)
