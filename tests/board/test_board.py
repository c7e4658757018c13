import json

from keiyaku import Contracts, Tasks, World
from keiyaku.api.board import Boards
from keiyaku.api.events import Events
from keiyaku.api.operation import Session
from keiyaku.board.model import ContractFacts, ContractLine, TaskFacts, WorkerLine, compose
from keiyaku.cli.board import _contract_row
from keiyaku.tui.details import details_of
from support.contracts import Bound, document
from support.open_files import count_open_files
from support.project import wait_until, write


def test_what_needs_attention_comes_first_and_the_board_stays_short(project):
    world = World.at(project.root)
    Tasks.of(world).compose("\n".join(f"+ T{n}" for n in range(200)) + "\n+ Last needs=t7")
    for _ in range(30):
        Contracts.of(world).bind(document())
    minor = Bound(project, title="Minor").commit({"a": ""})
    major = Bound(project, "--task", "t7", title="Major").commit({"b": ""})
    for contract in (minor, major):
        contract.deliver()
    project.archetype("bad", provider="command", command=["false"])
    worker = project.json("call", "bad", "go", "--wait", "1m", exit=1)["id"]
    assert [concern["id"] for concern in project.json("status")["attention"]] == [
        worker,
        major.id,
        minor.id,
    ]
    text = project.run("status").stdout
    assert len(text.splitlines()) < 60
    assert "(20 more)" in text


def test_a_worker_that_is_silent_too_long_needs_attention():
    workers = [
        WorkerLine(id, None, "running", None, at, "", False)
        for id, at in [("old", 0), ("new", 3500)]
    ]
    board = compose(ContractFacts(), workers, TaskFacts(), {}, now=3600, limit=9)
    assert [(concern.id, concern.kind) for concern in board.attention] == [("old", "silent")]


def test_a_cycle_through_tasks_and_contracts_is_shown(project):
    project.run("task", "compose", "-", stdin="+ A\n+ B needs=a")
    second = Bound(project, "--task", "b", title="B")
    Bound(project, "--task", "a", "--after", second.id, title="A")
    (cycle,) = project.json("status")["cycles"]
    assert set(cycle) == {"task/a", "kei/a", "kei/b"}


def test_an_unreadable_section_is_not_shown_as_empty(project):
    assert "open contracts: none" in project.run("status").stdout
    Bound(project)
    project.run("task", "add", "A")
    for path in project.root.glob(".git/keiyaku/contracts.sqlite*"):
        path.write_bytes(b"junk" * 2000)
    text = project.run("status", exit=3).stdout
    assert "open contracts: ?\n  could not be read" in text
    assert "task/a" in text


def test_watch_keeps_the_board_current(project):
    with project.start("--json", "status", "--watch") as watcher:
        assert json.loads(watcher.stdout.readline())["ready"] == []
        project.run("task", "add", "A")
        assert json.loads(watcher.stdout.readline())["totals"]["ready"] == 1
        watcher.terminate()


def test_events_resume_from_a_cursor_with_no_gap(project):
    project.archetype("echo", provider="command", command=["cat"])
    project.run("task", "add", "A")
    Bound(project, "--task", "a", "--gates", "").commit({"a": ""}).deliver()
    project.run("call", "echo", "hello", "--wait", "1m")
    events = [json.loads(line) for line in project.run("events").stdout.splitlines()]
    assert {"task.added", "contract.landed", "akuma.turn-ended"} <= {
        event["kind"] for event in events
    }
    with project.start("events", "--follow", "--cursor", events[3]["cursor"]) as follower:
        assert [json.loads(follower.stdout.readline()) for _ in events[4:]] == events[4:]
        project.run("task", "add", "B")
        assert json.loads(follower.stdout.readline())["id"] == "task/b"
        follower.terminate()


def test_observers_get_events_and_a_failing_one_changes_nothing(project, tmp_path):
    heard = tmp_path / "heard"
    plugin = {
        "spy.py": f"def bad(event): 1 / 0\ndef good(event): open({str(heard)!r}, 'a').write(event.id + ' ')",
        "spy-1.dist-info/METADATA": "Name: spy\nVersion: 1",
        "spy-1.dist-info/entry_points.txt": "[keiyaku.observers]\na = spy:bad\nb = spy:good",
    }
    write(tmp_path / "site", plugin)
    for title in "AB":
        project.run("task", "add", title, env={"PYTHONPATH": str(tmp_path / "site")})
    wait_until(lambda: heard.exists() and heard.read_text() == "task/a task/b ")


def test_a_wait_that_can_never_end_needs_attention(project):
    first = Bound(project, title="First")
    second = Bound(project, "--after", first.id, title="Second")
    assert project.json("status")["attention"] == []
    project.run("abandon", first.id)
    (concern,) = project.json("status")["attention"]
    assert concern["next"] == f"keiyaku amend {second.id} --clear-after"


def test_a_reviewer_that_fails_is_told_of_once_and_a_later_failure_by_itself(project):
    project.archetype("worker", provider="command", command=["touch", "a"])
    project.archetype("bad", provider="command", command=["false"])
    id = project.json("run", "--objective", "A", "--reviewer", "bad", exit=1)["id"]
    assert [concern["id"] for concern in project.json("status")["attention"]] == [id]
    later = project.json("call", "bad", "go", "--contract", id, "--wait", "1m", exit=1)["id"]
    assert [concern["id"] for concern in project.json("status")["attention"]] == [later, id]


def test_reading_the_board_and_waiting_for_events_leave_no_file_open(project):
    project.archetype("echo", provider="command", command=["cat"])
    project.run("task", "add", "A")
    contract = Bound(project, "--task", "a").commit({"a": ""})
    contract.deliver()
    worker = project.json("call", "echo", "hello", "--contract", contract.id, "--wait", "1m")["id"]
    session = Session(World.at(project.root))
    cursor = Events(session).read().rows[-1].cursor

    def refresh():
        """All that `status --watch`, `events --follow` and the live board repeat."""
        assert Boards(session).status().totals["contracts"] == 1
        Events(session).read(cursor, wait=0.001)
        assert details_of(session, contract.id).change_digest
        assert "< hello" in details_of(session, worker).text.plain

    refresh()
    before = count_open_files()
    for _ in range(10):
        refresh()
    assert count_open_files() <= before
    assert list(session.world.bell.iterdir()) == []


def test_a_row_has_room_for_what_is_wrong_after_a_pull_requests_address():
    url = "https://github.com/some-organisation/some-project/pull/12345"
    situation = f"delivered, but on {url}: CI failed (lint)"
    line = ContractLine("kei/a", "delivered", "A", situation, {}, None, (), None)
    assert _contract_row(line)[-1] == situation
