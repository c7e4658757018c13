"""A World as the first release wrote it must open whole in every later one. Never edit that
fixture: a new format gets a migration, and a fixture of its own beside it."""

import json
import sqlite3
import subprocess
from pathlib import Path

import pytest

from support.contracts import landings
from support.project import Project, git, write

STORED = sorted(Path(__file__).with_name("stored").iterdir())


@pytest.fixture(params=STORED, ids=lambda path: path.name)
def world(request, tmp_path):
    """Its paths are stored as @PLACE@, in text and in the hex of blobs."""
    stored, root = request.param, tmp_path / "project"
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
    return Project(root)


def test_all_of_it_is_read_and_work_goes_on(world):
    states = {row["id"]: row["state"] for row in world.json("ls", "kei/")["rows"]}
    assert states == {"kei/lexer": "landed", "kei/parser": "delivered", "kei/dropped": "abandoned"}
    assert "grep -q needle" in world.json("show", "parser")["document"]
    assert "it is broken" in world.run("history", "kei/parser").stdout
    assert world.git("show", f"{world.json('status', 'dropped')['rescued']}:draft") == "draft"
    assert [row["state"] for row in world.json("task", "ls", "--all")["rows"]] == [
        "done",
        "in_progress",
    ]
    assert world.json("history", "@echo")["rows"][0]["answer"] == "hello"
    assert world.json("job", "status", "build")["state"] == "succeeded"
    world.run("campaign", "report", "--out", "r.csv")
    assert "echo,s,1,0,1" in (world.root / "r.csv").read_text()
    kinds = {json.loads(line)["kind"] for line in world.run("events").stdout.splitlines()}
    assert {"contract.arc", "contract.judged", "akuma.turn-ended"} <= kinds

    assert world.json("ask", "@echo", "again")["answer"] == "again"
    world.run("reconcile")
    assert world.json("review", "parser", "--satisfied")["state"] == "landed"
    assert landings(world) == ["kei/lexer", "kei/parser"]
    assert world.json("task", "show", "parser")["state"] == "done"
