"""One `run --watch` through a working day, on a copy of the installed package mdurl."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import mdurl
import psutil
import pytest

from keiyaku import Contracts, Tasks, World
from support.contracts import landings
from support.project import wait_until

NEEDS = {
    "host": [],
    "secure": [],
    "port": ["host"],
    "origin": ["port"],
    "sibling": ["origin", "secure"],
    "label": ["sibling"],
}
WATCH = ("run", "--ready", "--watch", "-j", "2", "--rounds", "1")
FIRST_TEST = "import mdurl\n\n\ndef test_round_trip():\n    assert mdurl.format(mdurl.parse('//a/b')) == '//a/b'\n"

# It knows only its brief and its worktree, and reports each turn with what it took to be the cause.
WORKER = r'''
import os, re, socket, sys
from pathlib import Path

brief = sys.stdin.read()
name = re.search(r'contract id="kei/([a-z]+)', brief)[1]
news = brief.partition("## What to do now")[2]
changelog = Path("CHANGELOG.md")
code, example = {
    "host": ("mdurl.parse(url).hostname.lower()", "'http://A.b/c') == 'a.b'"),
    "secure": ("mdurl.parse(url).protocol in ('https:',)", "'http://a') is False"),
    "port": ("int(mdurl.parse(url).port or len(host(url)) and 80)", "'http://a:8') == 8"),
    "origin": ("(host(url), port(url))", "'http://a:8/c') == ('a', 8)"),
    "sibling": ("(*origin(url), secure(url))", "'http://a:8') == ('a', 8, False)"),
    "label": ("'%s:%s' % sibling(url)[:2]", "'http://a:8') == 'a:8'"),
}[name]
cause = "start"
if "<<<<<<<" in changelog.read_text():
    cause = "conflict"
elif "wss" in brief:
    cause = "amendment"
elif "Say what it returns" in news:
    cause = "objection"
elif "Use 80" in brief:
    cause = "answer"
elif "It hides the scheme" in brief:
    cause = "revert"
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as server:
    hold = (name, cause) == ("sibling", "start")
    server.sendall(f"{int(hold)} {name} {cause}\n".encode())
    server.recv(16)

if (name, cause) == ("port", "start"):
    print("BLOCKED: Which port has a URL that names none?\nThe standard leaves it to the scheme.")
    sys.exit()
if "wss" in brief:
    code = code.replace("('https:',)", "('https:', 'wss:')")
imports = "".join(f"from mdurl.{each} import {each}\n" for each in re.findall(r"(host|port|origin|secure|sibling)\(", code))
doc = '    """The host and the port."""\n' * (cause == "objection")
Path(f"mdurl/{name}.py").write_text(f"import mdurl\n{imports}\n\ndef {name}(url):\n{doc}    return {code}\n")
Path(f"test_{name}.py").write_text(f"from mdurl.{name} import {name}\n\n\ndef test_it():\n    assert {name}({example}\n")
lines = [line for line in changelog.read_text().splitlines() if line[:1] not in "<=>|" and f" {name}." not in line]
changelog.write_text("\n".join([*lines, f"- Add {name}."]) + "\n")
print(f"Added {name}.\nCAVEAT: {name} was not tried on IPv6.")
'''


def kill_everything(project):
    """The run, the supervisors, the workers and the queue: all that has this test's home."""
    ours = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and process.environ().get("HOME") == str(
                project.home.parent
            ):
                process.suspend()
                ours.append(process)
    for process in ours:
        with suppress(psutil.Error):
            process.kill()


@pytest.mark.timeout(400)
def test_a_whole_day_wastes_no_turn(project, signals):
    shutil.copytree(
        Path(mdurl.__file__).parent,
        project.root / "mdurl",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    project.git("add", "mdurl")
    project.git("commit", "-qm", "Add the package")
    project.commit(
        {"CHANGELOG.md": "# Changes\n", "test_first.py": FIRST_TEST, ".gitignore": "__pycache__\n"}
    )
    project.settings(checks={"tests": {"run": "python -m pytest -q -p no:cacheprovider"}})
    project.archetype(
        "worker", provider="command", command=[sys.executable, "-c", WORKER, str(signals.port)]
    )
    world = World.at(project.root)
    tasks = Tasks.of(world)
    contracts = Contracts.of(world)
    for title, needs in NEEDS.items():
        tasks.add(title, needs=needs)

    def ended(id, turn):
        """Wait until that turn has been taken, and its loop has nothing more to do."""
        signals.wait_for(turn)
        wait_until(lambda: contracts.history(id).rows[-1].kind == "run-ended")

    def approve(id, turn):
        ended(id, turn)
        view = contracts.review(id, satisfied=True)
        assert (view.state, view.proof.status) == ("landed", "proven")

    run = project.start(*WATCH)
    try:
        ended("secure", "secure start")
        ended("host", "host start")
        contracts.amend("secure", "## Append: Objective\nwss is secure too.\n")
        ended("secure", "secure amendment")
        approve("host", "host start")
        ended("port", "port start")
        assert contracts.review("secure", satisfied=True).state == "delivered"
        approve("secure", "secure conflict")

        assert "The standard leaves it to the scheme." in project.run("status").stdout
        project.run("answer", "kei/port", "Use 80")
        approve("port", "port conflict")

        ended("origin", "origin start")
        comment = ("--comment", "mdurl/origin.py:1", "Say what it returns")
        assert (
            "keiyaku run" not in project.run("review", "origin", "--unsatisfied", *comment).stdout
        )
        approve("origin", "origin objection")

        signals.wait_for("sibling start")
        kill_everything(project)
        run.communicate()
        signals.release("sibling start")
        run = project.start(*WATCH)
        signals.wait_for("sibling start", times=2)
        approve("sibling", "sibling start")

        approve("label", "label start")
        assert (
            project.json("revert", "kei/label", "--reason", "It hides the scheme")["state"]
            == "landed"
        )
        ended("label-2", "label revert")
        project.run("stop", "--all", "--now")
    finally:
        kill_everything(project)
        run.communicate()

    first_turns = [f"{name} start" for name in NEEDS]
    asked_for = ["secure amendment", "port answer", "origin objection", "label revert"]
    unavoidable = ["secure conflict", "port conflict", "sibling start"]  # The last was killed.
    assert sorted(signals.seen) == sorted(first_turns + asked_for + unavoidable)
    assert landings(project)[:6] == [f"kei/{name}" for name in NEEDS]
    assert "'wss:'" in project.git("show", "main:mdurl/secure.py")
    assert project.git("show", "main:CHANGELOG.md").split("\n")[1:] == [
        f"- Add {name}." for name in list(NEEDS)[:5]
    ]
    report = project.run("report").stdout
    for words in (
        "kei/label-2",
        "reverted",
        "port was not tried on IPv6",
        "proven by test_host.py::test_it",
    ):
        assert words in report
