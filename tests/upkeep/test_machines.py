"""Machines that lack something: Keiyaku works there, or says what is missing."""

import pytest

from support.contracts import landings
from support.project import write

APPARMOR = "bwrap: setting up uid map: Permission denied"
NO_FIFOS = """
import errno, os
real = os.mkfifo
def mkfifo(path, *rest):
    if str(path).startswith({directory!r}):
        raise OSError(errno.EOPNOTSUPP, "Operation not supported")
    real(path, *rest)
os.mkfifo = mkfifo
"""
OLD_SQLITE = """
import sqlite3
sqlite3.sqlite_version_info = (3, 22, 0)
sqlite3.sqlite_version = "3.22.0"
"""


@pytest.fixture
def every_python(tmp_path, monkeypatch):
    """Have each Python that starts from now on run this first."""

    def prepare(code):
        write(tmp_path, {"site/sitecustomize.py": code})
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))

    return prepare


def diagnoses(project, subject, **options):
    rows = project.json("doctor", **options)["rows"]
    return [row for row in rows if row["subject"] == subject]


def test_work_lands_in_a_repository_that_has_no_fifos(project, every_python):
    every_python(NO_FIFOS.format(directory=str(project.root)))
    project.archetype("toucher", provider="command", command=["touch", "a"])
    job = ("--objective", "Touch", "--check", "test -e a", "--gates", "verified")
    project.run("run", *job, "--worker", "toucher")
    assert landings(project) == ["kei/touch"]
    assert list(project.root.glob(".git/keiyaku/**/polled"))
    assert [row["status"] for row in diagnoses(project, "named pipes")] == ["note"]


def test_a_home_that_has_no_fifos_is_refused_by_name(project, every_python):
    every_python(NO_FIFOS.format(directory=str(project.home)))
    project.archetype("cat", provider="command", command=["cat"])
    assert project.json("call", "cat", "Go", exit=3)["error"]["code"] == "no-fifos"
    assert "KEIYAKU_HOME" in diagnoses(project, "named pipes", exit=1)[0]["fix"]


def test_an_old_sqlite_is_refused_by_name(project, every_python):
    every_python(OLD_SQLITE)
    assert project.json("ls", "kei/", exit=3)["error"]["code"] == "old-sqlite"
    assert "3.22.0" in diagnoses(project, "sqlite", exit=1)[0]["message"]


def test_doctor_names_apparmor_and_the_back_end_that_is_used_instead(project, tmp_path):
    write(tmp_path, {"bwrap": f"#!/bin/sh\necho '{APPARMOR}' >&2\nexit 1\n"})
    (tmp_path / "bwrap").chmod(0o755)
    env = {"KEIYAKU_BWRAP": str(tmp_path / "bwrap")}
    works, cause, *gaps = diagnoses(project, "sandbox", env=env)
    assert works["message"] == "Landlock works"
    assert "AppArmor" in cause["message"]
    assert cause["message"].endswith("so Landlock is used")
    assert "install" not in cause["fix"]
    assert gaps


def test_doctor_gives_the_choices_when_no_back_end_works(project):
    env = {"KEIYAKU_BWRAP": "/nonexistent", "KEIYAKU_SANDBOX": "bubblewrap"}
    (fault,) = diagnoses(project, "sandbox", env=env, exit=1)
    assert fault["status"] == "fault"
    assert '"sandbox": "ask"' in fault["fix"]
    assert '"sandbox": "off"' in fault["fix"]
