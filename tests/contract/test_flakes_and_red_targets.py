"""Flaky tests and a red target, with a real test runner."""

import re
import socketserver
import threading

import pytest

from keiyaku import World
from keiyaku.contract.record.flaky_tests import MOST_TESTS
from keiyaku.contract.record.journal import Journal
from support.contracts import Bound, document, landings, verified
from support.crashes import settle
from support.hints import follow

CHECK = "python -m pytest -q -p no:cacheprovider"
RED = "def test_ok():\n    pass\ndef test_red():\n    assert False\n"
RED_ID = "tests/test_m.py::test_red"


@pytest.fixture
def flaky(project):
    """Gives the source of a test that fails on just those of its runs that are named."""
    project.settings(parallelChecks=1)  # The runs then come in a known order.
    runs = []
    failing = set()

    def serve(connection, *_):
        runs.append(None)
        connection.sendall(b"n" if len(runs) in failing else b"y")

    with socketserver.TCPServer(("127.0.0.1", 0), serve) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        project.open_port(server.server_address[1])

        def source(*numbers):
            failing.update(numbers)
            ask = f"socket.create_connection({server.server_address}).recv(1)"
            return f"import socket\ndef test_flaky():\n    assert {ask} == b'y'\n"

        yield source
        server.shutdown()


def test_two_flakes_in_a_row_land_and_are_named(project, flaky):
    project.commit({"tests/test_m.py": flaky(1, 3)})
    contract = verified(project, CHECK).commit({"a": ""})
    receipt = project.run("deliver", contract.id).stdout
    assert "flaky in check 1 (failed, and then passed): tests/test_m.py::test_flaky" in receipt
    assert "no test report" not in receipt
    board = project.run("status").stdout
    assert re.search(r"test_m.py::test_flaky \(failed 1 of 2 runs, last on \d+-\d+-\d+\)", board)

    verified(project, CHECK, title="Later").commit({"b": ""}).deliver()
    (record,) = project.json("status")["flaky"]
    assert (record["flakes"], record["runs"]) == (1, 3)


def test_the_record_is_bounded_and_begins_with_a_flake(project):
    records = Journal(World.at(project.root)).flaky_tests
    records.add(["old"])
    records.add([*map(str, range(MOST_TESTS)), "7"])
    records.count_passes(map(str, range(50_000)))
    kept = records.since(0)
    assert {record.test for record in kept} == set(map(str, range(MOST_TESTS)))
    assert (kept[0].test, kept[0].flakes, kept[0].runs) == ("7", 2, 4)
    assert records.since(kept[0].last_at + 1) == []


def after_a_download(project, download, check="python -m unittest"):
    """A check whose first step is the function that `flaky` gives."""
    test = "import unittest\nclass A(unittest.TestCase):\n    def test_a(self):\n        pass\n"
    project.commit({"fetch.py": f"{download}test_flaky()\n", "test_a.py": test})
    return f"python fetch.py\n{check}"


def test_a_failure_before_the_tests_is_tried_once_more_and_named(project, flaky):
    contract = verified(project, after_a_download(project, flaky(1))).commit({"a": ""})
    receipt = project.run("deliver", contract.id).stdout
    assert "flaky in check 1: it failed before its tests started (exit 1)" in receipt
    assert landings(project) == [contract.id]


@pytest.mark.parametrize(("failing", "check"), [((1, 3), "python -m unittest"), ((1,), "true")])
def test_a_second_false_start_blocks_and_so_does_a_plain_script(project, flaky, failing, check):
    contract = verified(project, after_a_download(project, flaky(*failing), check))
    assert contract.commit({"a": ""}).deliver(exit=1)["error"]["code"] == "check-failed"


def test_a_false_start_of_a_stack_is_blamed_on_nobody(project, flaky):
    script = after_a_download(project, flaky(1))
    # Only the tree that has both members downloads anything.
    check = script.replace("python fetch.py", "if test -e a -a -e b; then python fetch.py; fi")
    first = verified(project, title="First").commit({"first": ""})
    options = ("--gates", "verified", "--after", first.id)
    members = [Bound(project, *options, check=check, title=name) for name in "ab"]
    for member, name in zip(members, "ab", strict=True):
        member.commit({name: ""}).deliver()
    first.deliver()
    settle(project)
    assert landings(project) == [first.id, *(member.id for member in members)]
    assert members[1].status()["checks"][0]["false_start"] == "exit 1"


def test_a_flake_in_the_second_run_is_no_test_change(project, flaky):
    project.commit({"tests/test_m.py": flaky(3)})  # After the delivery's run and the target's.
    work = {"a": "", "tests/test_new.py": "def test_new():\n    pass"}
    contract = verified(project, CHECK).commit(work)
    receipt = contract.deliver()
    assert receipt["state"] == "landed"
    assert receipt["checks"][0]["flaky"] == ["tests/test_m.py::test_flaky"]


def test_a_lower_member_s_flaky_test_is_not_blamed_on_the_top_of_a_stack(project, flaky):
    project.commit({"tests/test_m.py": "def test_ok():\n    pass"})
    first = verified(project, title="First").commit({"first": ""})
    options = ("--gates", "verified", "--after", first.id)
    lower = Bound(project, *options, check=CHECK, title="Lower")
    top = Bound(project, *options, check=CHECK, title="Top")
    lower.commit({"tests/test_new.py": flaky(3)}).deliver()  # After its own run and proof.
    top.commit({"a": ""}).deliver()
    first.deliver()
    settle(project)
    assert landings(project) == [first.id, lower.id, top.id]
    assert top.status()["checks"][0]["flaky"] == ["tests/test_new.py::test_flaky"]


def test_a_red_target_blocks_until_its_failure_is_known(project):
    project.commit({"tests/test_m.py": RED})
    project.git("branch", "trunk")
    options = ("--gates", "verified", "--target", "trunk")
    contract = Bound(project, *options, check=f"{CHECK}\ntest ! -e broken").commit({"broken": ""})
    error = contract.deliver(exit=1)["error"]
    assert f"{RED_ID} fails on trunk too" in error["message"]

    project.settings(knownFailures=[RED_ID])
    message = follow(project, error["hint"], "contract/verify/hints: keiyaku deliver {}", exit=1)
    assert "check 1 failed (exit 1" in message
    assert "fails on trunk too" not in message.replace("in knownFailures, and fails", "")

    (contract.path / "broken").rename(contract.path / "mended")
    receipt = project.run("deliver", contract.id, "--include-dirty").stdout
    assert f"in knownFailures, and fails on trunk too: {RED_ID}" in receipt
    assert landings(project, "trunk") == [contract.id]


def test_correcting_a_red_test_is_a_test_change_unless_its_failure_is_known(project):
    project.commit({"tests/test_m.py": RED})
    contract = verified(project, CHECK).commit({"tests/test_m.py": RED.replace("False", "True")})
    error = contract.deliver(exit=1)["error"]
    assert error["code"] == "tests-changed"
    assert f"{RED_ID} fails on main too" in error["message"]
    project.settings(knownFailures=[RED_ID])
    assert contract.deliver()["state"] == "landed"


def test_a_known_failure_proves_nothing(project):
    project.commit({"tests/test_m.py": RED})
    project.settings(knownFailures=[RED_ID])
    text = document(verification=f"```bash proves\n{CHECK}\n```")
    contract = Bound(project, "--gates", "verified", text=text).commit({"a": ""})
    assert "it proves nothing" in contract.deliver(exit=1)["error"]["message"]


def test_a_change_of_known_failures_voids_a_verification(project):
    contract = Bound(project, check="true").commit({"a": ""})
    assert "no test report was read from check 1" in project.run("deliver", contract.id).stdout
    project.settings(knownFailures=["a test"])
    (before,) = [
        row for row in project.json("history", contract.id)["rows"] if row["kind"] == "verified"
    ]
    contract.approve()
    rows = project.json("history", contract.id)["rows"]
    assert [row["kind"] for row in rows if row["number"] > before["number"]].count("verified") == 1
