"""Whoever is needed hears of it once, whatever fails on the way."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

from keiyaku import Contracts, KeiyakuError, Tasks, World, notices
from keiyaku.api.upkeep import Upkeep
from keiyaku.board import events
from keiyaku.contract.record.store import Repository
from keiyaku.notify import channels, ledger
from keiyaku.run_store import RunStore
from keiyaku.system.locks import is_held
from support.contracts import document
from support.exams import if_told, scripted
from support.hints import follow
from support.project import wait_until, write


@pytest.fixture
def world(project):
    here = World.at(project.root)
    yield here
    project.user_settings()
    wait_until(lambda: not is_held(here.notifier_lock))


@pytest.fixture
def service():
    """It refuses every notification until `is_up` is set."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.is_up:
                server.heard.append(sent["message"])
            self.send_response(200 if server.is_up else 503)
            self.end_headers()

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.is_up = False
    server.heard = []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def deliver(world, title, text=None, gates=("reviewed",)):
    contracts = Contracts.of(world)
    bound = contracts.bind(text or document(title), gates=gates)
    write(bound.worktree, {title: "Work.\n"})
    contracts.deliver(bound.id, include_dirty=True)
    return bound


def heard(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def settle(world):
    wait_until(lambda: not is_held(world.notifier_lock))


def test_each_need_is_told_once_and_history_and_hidden_checks_are_not(project, world, tmp_path):
    log = tmp_path / "heard"
    on = {"command": ["sh", "-c", f"cat >> {log}"]}
    project.settings(notify={"command": ["touch", str(tmp_path / "by-the-project")]})
    deliver(world, "Old")
    project.user_settings(notify=on)
    new = deliver(world, "New")
    settle(world)
    (first,) = heard(log)
    assert (first["id"], first["kind"]) == ("kei/new", "review")
    assert first["message"] == "kei/new (New) waits for review"
    assert "review" in follow(project, first["next"], "notices: keiyaku status {}")

    write(new.worktree, {"more": "Work.\n"})
    Contracts.of(world).deliver(new.id, include_dirty=True)
    settle(world)  # One look would tell of a failure before a review, whichever came first.
    hidden = (
        "# Hid\n## Objective\nO\n## Verification\n```bash hidden\necho classified; false\n```\n"
    )
    deliver(world, "Hid", hidden, gates=["verified"])
    settle(world)

    project.user_settings()
    deliver(world, "While off")
    settle(world)
    project.user_settings(notify=on)
    Tasks.of(world).add("Unrelated")
    settle(world)
    told = [(each["id"], each["kind"]) for each in heard(log)]
    assert told == [("kei/new", "review"), ("kei/new", "review"), ("kei/hid", "failed")]
    assert "classified" not in log.read_text()
    assert not (tmp_path / "by-the-project").exists()


def test_a_run_tells_of_its_end_and_not_of_a_setback_that_it_mends(project, world, tmp_path):
    log = tmp_path / "heard"
    project.user_settings(notify={"command": ["sh", "-c", f"cat >> {log}"]})
    scripted(project, "worker", if_told("not yet", "touch made", "touch other"))
    check = "test -e made || { echo not' 'yet; false; }"
    project.run("run", "--objective", "Make", "--check", check, "--gates", "verified")
    settle(world)
    (only,) = heard(log)
    assert only["kind"] == "run-ended"
    assert only["message"].endswith("has ended: 1 landed; no cost reported")
    follow(project, only["next"], "notices: keiyaku report")


def test_a_killed_watch_is_told_with_nobody_typing_anything(project, world, tmp_path):
    log = tmp_path / "heard"
    project.user_settings(notify={"command": ["sh", "-c", f"cat >> {log}"]})
    scripted(project, "worker", "true")
    with project.start("run", "--ready", "--watch") as watch:
        try:
            wait_until(lambda: RunStore(world).alive() and ledger.read(world))
        finally:
            watch.kill()
    wait_until(lambda: heard(log))
    settle(world)
    (only,) = heard(log)
    assert "was killed" in only["message"]


def test_a_question_is_told_with_its_text_and_without_a_password(project, world):
    scripted(project, "worker", "echo 'BLOCKED: Is postgres://me:made-up-word@db right?'")
    project.run("run", "--objective", "Ask", exit=1)
    told = notices.look(world, events.START, {}).notices
    (message,) = [notice.message for notice in told if notice.kind == "question"]
    assert message.startswith("kei/ask (Ask) has a question: Is postgres://me:")
    assert "made-up-word" not in message


def test_a_failure_is_left_to_a_live_run_and_told_once_that_is_gone(project, world):
    bound = deliver(world, "Red", document("Red", check="false"), gates=["verified"])
    with Repository(world).locks.run(bound.id):
        during = notices.look(world, events.START, {})
    assert (during.notices, during.is_unsettled) == ([], True)
    after = notices.look(world, during.cursor, during.told)
    assert [notice.kind for notice in after.notices] == ["failed"]
    assert notices.look(world, after.cursor, after.told).notices == []


def test_each_channel_is_tried_again_by_itself_even_after_a_kill(project, world, service, tmp_path):
    log = tmp_path / "heard"
    hanging = tmp_path / "hanging"
    urls = [f"json://127.0.0.1:{service.server_port}/made-up-token"]
    hangs = ["sh", "-c", f"echo $$ > {hanging}; exec sleep 600"]
    project.user_settings(notify={"command": hangs, "urls": urls})
    deliver(world, "First")
    wait_until(lambda: ledger.read(world) and any(each.error for each in ledger.read(world).outbox))
    upkeep = Upkeep.of(world)
    (row,) = [row for row in upkeep.doctor().rows if row.subject == "notify"]
    assert (
        row.message == "1 notification kept for URL 1: its service could not be reached, or refused"
    )
    assert "made-up-token" not in world.notifier_ledger.read_text() + str(upkeep.settings())

    service.is_up = True
    wait_until(lambda: [each.channel for each in ledger.read(world).outbox] == ["command"])
    command = psutil.Process(int(hanging.read_text()))
    notifier = next(
        each for each in command.parents() if "keiyaku.processes.notifier" in each.cmdline()
    )
    notifier.kill()
    settle(world)
    wait_until(lambda: not command.is_running())

    project.user_settings(notify={"command": ["sh", "-c", f"cat >> {log}"], "urls": urls})
    Tasks.of(world).add("Anything")
    settle(world)
    assert [each["id"] for each in heard(log)] == ["kei/first"]
    assert service.heard == ["kei/first (First) waits for review\nkeiyaku status kei/first"]


def test_a_command_that_hangs_is_ended_and_counts_as_failed(tmp_path, monkeypatch):
    monkeypatch.setattr(channels, "SEND_SECONDS", 0.1)
    with pytest.raises(KeiyakuError, match="did not end within"):
        channels.Command(("sleep", "600"), tmp_path).send(ledger.Notice(*"abcdefg"))
