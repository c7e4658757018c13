"""Adds the next folder to `tests/stored/`: a small World, made by today's real commands.

It needs the suite's fixtures, but is no part of the suite. When a format is new, run:

    pytest tests/make_stored_world.py
"""

import getpass
import json
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from support import exams
from support.contracts import Bound, verified
from support.project import write

STORED = Path(__file__).with_name("stored")


def test_make_the_next_folder(project, github, tmp_path):
    project.commit(exams.PROJECT)
    work_of_a_run(project)
    contracts_by_hand(project)
    workers_and_trials(project)
    merged_pull_request(project, github)
    made = tmp_path / "stored"
    save(project, made)
    refuse_traces_of_this_machine(made)
    shutil.copytree(made, STORED / str(len(list(STORED.iterdir())) + 1))


def work_of_a_run(project):
    """An examiner writes an exam, and the worker asks a question before it passes that."""
    exams.examiner(project)
    fix = exams.writes({"duration.py": exams.FIXED})
    ask = "echo 'QUESTION: Do days count?'"
    exams.scripted(project, "worker", exams.if_told("Days do not count", fix, otherwise=ask))
    project.run("run", *exams.EXAMINED, "--worker", "worker", exit=None)
    (contract,) = project.json("ls", "kei/")["rows"]
    project.run("answer", contract["id"], "Days do not count")
    project.run("wait", contract["id"], "--timeout", "2m")


def contracts_by_hand(project):
    project.run("task", "compose", "-", stdin="+ Lexer\n+ Parser needs=lexer relates=lexer\n")
    lexer = Bound(project, "--task", "lexer", title="Lexer").commit({"lexer": "tokens\n"})
    lexer.deliver()
    lexer.approve()

    typo = verified(project, title="Typo").commit({"typo": "teh\n"})
    typo.deliver()
    project.run("revert", typo.id, "--reason", "It is misspelt")

    dropped = Bound(project, title="Dropped").write({"draft": "draft\n"})
    project.run("abandon", dropped.id)

    parser = Bound(project, "--task", "parser", title="Parser", check="grep -q needle parser")
    arc = "# Grammar\n## Objective\nParse.\n## Brief\nBegin with sums.\n"
    project.run("arc", parser.id, "-", stdin=arc)
    parser.commit({"parser": "needle\n"}).deliver()
    comment = ("--comment", "parser:1", "This drops the sign")
    project.run("review", parser.id, "--unsatisfied", "--summary", "it is broken", *comment)


def workers_and_trials(project):
    project.archetype("echo", provider="command", command=["cat"])
    project.run("call", "echo", "hello", "--alias", "@echo", "--wait", "1m")
    project.run("job", "start", "--key", "build", "--", "true")
    project.run("job", "wait", "build")
    project.run("campaign", "init", "--objective", "See")
    fixture = project.root.with_name("fixture")
    write(fixture, {"start": ""})
    scenario = ("--id", "s", "--fixture", fixture, "--prompt", "Do", "--accept", "test -e done")
    project.run("campaign", "scenario", "--domain", "d", *scenario)
    project.run("campaign", "run", "--worker", "echo", "--trials", "1", exit=None)


def merged_pull_request(project, github):
    """It is merged and its issue is closed, so nothing that opens the World asks a forge."""
    github.connect(project)
    github.open_issue("Greet", "Add hello.txt.", ["agent"])
    project.run("task", "import", github.issue_url(1))
    exams.scripted(project, "greeter", "echo hello >> hello.txt; echo Greeted.")
    options = ("--task", "greet", "--pull-request", "--gates", "verified")
    greet = Bound(project, *options, title="Greet", check="test -e hello.txt")
    project.run("run", greet.id, "--worker", "greeter", exit=None)
    (pull,) = github.pulls()
    github.job(pull["head"]["sha"], "unit", "failure", log="one greeting is too few")
    github.review(pull["number"], "Say it twice", path="hello.txt")
    project.run("reconcile", exit=1)
    project.run("run", greet.id, "--worker", "greeter", exit=None)
    github.merge(pull["number"])
    project.run("reconcile")
    assert github.issue(1)["state"] == "closed"
    project.git("pull", "-q", "--ff-only")
    project.git("remote", "remove", "origin")


def save(project, folder):
    """The scratch directory is written as @PLACE@, in text and in the hex of blobs."""
    place = project.root.parent
    databases = [*(project.root / ".git/keiyaku").glob("*.sqlite"), *project.root.glob("*.sqlite")]
    for path in databases:
        if path.stem == "tasks":  # It is only an index.
            continue
        with closing(sqlite3.connect(path)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            text = "\n".join([*database.iterdump(), f"PRAGMA user_version = {version};\n"])
        text = text.replace(str(place), "@PLACE@")
        text = re.sub(r'"PATH":"[^"]*"', '"PATH":"/usr/bin:/bin"', text)
        text = text.replace(bytes(place).hex().upper(), b"@PLACE@".hex().upper())
        write(folder, {f"{path.stem}.sql": text})
    for path in (project.root / ".keiyaku/tasks").glob("*.md"):
        shutil.copy(path, folder)
    # They are kept in one file, so that pytest does not take an exam for a test of ours.
    kept = {}
    for path in (project.root / ".git/keiyaku/contracts/hidden").rglob("*"):
        if path.is_file():
            kept[str(path.relative_to(project.root))] = path.read_text()
    write(folder, {"files.json": json.dumps(kept, indent=2) + "\n"})
    with (folder / "history").open("wb") as history:
        export = ["git", "fast-export", "--all"]
        subprocess.run(export, cwd=project.root, stdout=history, check=True)


def refuse_traces_of_this_machine(folder):
    scratch = f"pytest-of-{getpass.getuser()}"
    host = json.dumps(socket.gethostname())
    for trace in (scratch, sys.prefix, str(STORED.parents[1]), host):
        for path in folder.iterdir():
            for form in (trace.encode(), trace.encode().hex().upper().encode()):
                assert form not in path.read_bytes(), f"{path} holds {trace}"
