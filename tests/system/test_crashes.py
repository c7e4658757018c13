"""An error names its cause, and only a true bug is called one."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from keiyaku.system.crashes import as_ours

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "KEIYAKU_DEBUG": ""}


def test_a_bug_leaves_its_traceback_and_versions_in_a_file_that_it_names(project):
    script = (
        "import os, keiyaku.task.store as store, keiyaku.__main__ as command\n"
        "def broken(*_): raise KeyError(os.environ['A_TOKEN'])\n"
        "store.TaskStore.__init__ = broken\n"
        "command.main()"
    )
    env = os.environ | {"KEIYAKU_DEBUG": "", "A_TOKEN": "made-up-0123456789"}
    argv = [sys.executable, "-c", script, "task", "ls"]
    done = subprocess.run(argv, cwd=project.root, env=env, capture_output=True, text=True)
    assert done.returncode == 3
    path = Path(re.search(r"its traceback is in (.*)", done.stderr)[1])
    log = path.read_text()
    for expected in ("keiyaku 0.", "Python 3.", "git version", "in broken", "[$A_TOKEN]"):
        assert expected in log
    assert path.stat().st_mode & 0o077 == 0


def test_a_title_that_the_locale_cannot_hold_is_refused_with_the_cause(project):
    document = "# Café\n## Objective\nOpen it.\n"
    refusal = project.json("bind", "-", stdin=document, env=ASCII_LOCALE, exit=3)["error"]
    assert refusal["code"] == "locale"
    assert "PYTHONUTF8=1" in refusal["hint"]
    mended = ASCII_LOCALE | {"PYTHONUTF8": "1"}
    assert project.json("bind", "-", stdin=document, env=mended)["id"] == "kei/café"


@pytest.mark.parametrize(
    "exhaust",
    ["bytearray(1 << 31)", "while True: Thread(target=Event().wait, daemon=True).start()"],
    ids=["memory", "threads"],
)
def test_a_limit_on_memory_is_named(exhaust):
    script = f"""
import resource
from threading import Event, Thread
from keiyaku.system.crashes import as_ours
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
try:
    {exhaust}
except Exception as error:
    print(as_ours(error))
"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "ulimit -v" in said
    assert "bug" not in said


def test_a_home_that_cannot_be_written_does_not_hide_the_bug(monkeypatch):
    monkeypatch.setenv("KEIYAKU_HOME", "/dev/null/home")
    error = as_ours(KeyError("a"))
    assert error.message == "KeyError: 'a'"
    assert "could not be written" in error.hint


@pytest.mark.parametrize("timeout", ["0", "0s", "0ms"])
def test_a_check_with_no_time_to_run_is_refused(project, timeout):
    project.settings(checks={"tests": {"run": "true", "timeout": timeout}})
    assert "more than 0" in project.json("settings", exit=1)["error"]["message"]
