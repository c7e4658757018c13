"""A World as a release wrote it must open whole in every later one. Never edit a released folder:
a new format gets a migration, and a folder of its own from `make_stored_world.py`."""

import json
import re
import sqlite3
import subprocess
from pathlib import Path

import pytest

from keiyaku import run_store
from keiyaku.akuma.store import schema as akuma_schema
from keiyaku.campaign import schema as campaign_schema
from keiyaku.contract.record import journal
from keiyaku.jobs import store as job_store
from support.contracts import landings
from support.project import Project, git, write

STORED = sorted(Path(__file__).with_name("stored").iterdir(), key=lambda path: int(path.name))
# The index of tasks is left out, since it is made again from their files.
MIGRATIONS = {
    "akuma": akuma_schema.MIGRATIONS,
    "campaign": campaign_schema.MIGRATIONS,
    "contracts": journal.MIGRATIONS,
    "jobs": job_store.MIGRATIONS,
    "runs": run_store.MIGRATIONS,
}
EXAMINED = "kei/make-compound-durations-such-as-1h30m-parse-to"


@pytest.fixture(params=STORED, ids=lambda path: path.name)
def stored(request):
    return request.param


@pytest.fixture
def world(stored, tmp_path):
    """Its paths are stored as @PLACE@, in text and in the hex of blobs."""
    root = tmp_path / "project"
    git(tmp_path, "init", "-qb", "main", root)
    subprocess.run(
        ["git", "fast-import", "--quiet"],
        cwd=root,
        input=(stored / "history").read_bytes(),
        check=True,
    )
    git(root, "reset", "-q", "--hard")
    (root / ".git/keiyaku").mkdir()
    for dump in stored.glob("*.sql"):
        text = dump.read_text().replace("@PLACE@", str(tmp_path))
        text = text.replace(b"@PLACE@".hex().upper(), bytes(tmp_path).hex())
        place = root if dump.stem == "campaign" else root / ".git/keiyaku"
        sqlite3.connect(place / f"{dump.stem}.sqlite").executescript(text)
    write(root / ".keiyaku/tasks", {path.name: path.read_text() for path in stored.glob("*.md")})
    if (stored / "files.json").exists():
        write(root, json.loads((stored / "files.json").read_text()))
    return Project(root)


@pytest.mark.parametrize("database", MIGRATIONS)
def test_the_newest_folder_has_todays_format(database):
    dump = (STORED[-1] / f"{database}.sql").read_text()
    (version,) = re.findall(r"(?m)^PRAGMA user_version = (\d+);$", dump)
    assert int(version) == len(MIGRATIONS[database]), "run: pytest tests/make_stored_world.py"


def check_what_the_second_format_added(world):
    """Runs, an answer, an exam, comments on lines, a revert, an import and a pull request."""
    assert [row["state"] for row in world.json("ls", "run/")["rows"]] == ["ended"] * 4
    assert "Days do not count" in world.json("show", EXAMINED)["document"]
    assert "This drops the sign" in world.run("--json", "history", "kei/parser").stdout
    assert world.json("task", "show", "greet")["source"].endswith("/issues/1")
    assert "Say it twice" in world.run("--json", "history", "kei/greet").stdout
    assert "since reverted by kei/revert-typo" in world.run("report", "--since", "36500d").stdout


def test_all_of_it_is_read_and_work_goes_on(stored, world):
    states = {row["id"]: row["state"] for row in world.json("ls", "kei/")["rows"]}
    landed = ["kei/lexer"]
    tasks = {"task/lexer": "done", "task/parser": "in_progress"}
    kinds = {"contract.arc", "contract.judged", "akuma.turn-ended"}
    if stored.name != "1":
        landed += [EXAMINED, "kei/typo", "kei/revert-typo", "kei/greet"]
        tasks["task/greet"] = "done"
        kinds |= {"contract.exam-set", "contract.answered", "contract.proposed", "run.ended"}
        check_what_the_second_format_added(world)
    others = {"kei/parser": "delivered", "kei/dropped": "abandoned"}
    assert states == dict.fromkeys(landed, "landed") | others
    assert "grep -q needle" in world.json("show", "parser")["document"]
    assert "it is broken" in world.run("history", "kei/parser").stdout
    assert world.git("show", f"{world.json('status', 'dropped')['rescued']}:draft") == "draft"
    assert {row["id"]: row["state"] for row in world.json("task", "ls", "--all")["rows"]} == tasks
    assert world.json("history", "@echo")["rows"][0]["answer"] == "hello"
    assert world.json("job", "status", "build")["state"] == "succeeded"
    world.run("campaign", "report", "--out", "r.csv")
    assert "echo,s,1,0,1" in (world.root / "r.csv").read_text()
    assert kinds <= {json.loads(line)["kind"] for line in world.run("events").stdout.splitlines()}

    assert world.json("ask", "@echo", "again")["answer"] == "again"
    world.run("reconcile")
    earlier = landings(world)
    assert "kei/lexer" in earlier
    assert world.json("review", "parser", "--satisfied")["state"] == "landed"
    assert landings(world) == [*earlier, "kei/parser"]
    assert world.json("task", "show", "parser")["state"] == "done"
