"""One slug can name a contract in two repositories. Each has its own workers."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from keiyaku import World
from support.project import Project


@pytest.fixture
def other(tmp_path, akumas):
    return Project.create(tmp_path / "other").root


def call(project, *options):
    return project.json(*options, "call", "echo", "--contract", "kei/same")["id"]


def waited_for(project, *options):
    rows = project.json(*options, "wait", "kei/same", "--all")["rows"]
    return [row["id"] for row in rows]


def test_a_contract_means_the_workers_of_the_sessions_repository(project, other):
    here = call(project)
    there = call(project, "--repo", other)
    assert waited_for(project) == [here]
    assert waited_for(project, "--repo", project.root) == [here]
    assert waited_for(project, "--repo", other) == [there]
    assert project.json("--repo", other, "kill", "kei/same")["id"] == there
    assert project.json("status", here)["life"] == "asleep"


def test_the_workers_of_a_copy_belong_to_the_contracts_of_the_copy(project, akumas, tmp_path):
    worker = call(project)
    copy = Project(shutil.copytree(project.root, tmp_path / "copy"))
    assert waited_for(copy) == [worker]


def test_a_worker_that_recorded_no_repository_is_found_from_any(project, other):
    worker = call(project, "--repo", other)
    with closing(sqlite3.connect(World.at(project.root).state / "akuma.sqlite")) as db, db:
        birth = json.loads(db.execute("SELECT birth FROM workers").fetchone()[0])
        del birth["contract_repository"]
        db.execute("UPDATE workers SET birth = ?", [json.dumps(birth).encode()])
    assert waited_for(project) == [worker]
    assert waited_for(project, "--repo", other) == [worker]
