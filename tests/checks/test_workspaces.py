import os
import sys

import pytest
from msgspec import json

from keiyaku import settings
from keiyaku.checks import included, setup
from keiyaku.checks.workspaces import tender
from keiyaku.errors import Refused
from keiyaku.settings import Hook
from keiyaku.system.files import sha256_of
from keiyaku.world import World
from support.contracts import ungated
from support.project import wait_until, write
from support.workspaces import delivery, root_of, run

pytestmark = pytest.mark.confined

START = tender.start
INSTALL = {"argv": ["cp", "-r", "lock", "deps"], "inputs": ["lock/"]}
GENERATE = {"argv": ["cp", "schema.json", "made"], "inputs": ["**/*.json"]}
BUILD = {"argv": ["cp", "code", "built"]}


@pytest.fixture(autouse=True)
def nothing_ahead(project, monkeypatch):
    monkeypatch.setattr(tender, "start", lambda *_: None)
    files = {"lock/a": "1\n", "schema.json": "1\n", "code": "1\n", ".gitignore": "deps\n.venv\n"}
    project.commit(files)


def steps_run(project, commit="main"):
    done, steps = run(project, "true", commit)
    assert done.exit_code == 0, done.output
    return [step.rpartition(" ")[2] for step in steps]


def test_a_step_runs_again_only_when_what_it_depends_on_changes(project):
    later = {"argv": ["cp", "built", "packed"], "inputs": ["lock"]}
    project.settings(worktree={"create": [INSTALL, GENERATE, BUILD, later]})
    always = ["built", "packed"]
    assert steps_run(project) == ["deps", "made", *always]
    assert steps_run(project, delivery(project, {"code": "2\n"})) == always
    changed = delivery(project, {"schema.json": "2\n"})
    assert steps_run(project, changed) == steps_run(project, changed) == ["made", *always]
    assert steps_run(project) == always
    project.commit({"lock/b": "new\n"})
    assert steps_run(project) == ["deps", "made", *always]
    write(project.root, {".worktreeinclude": ".env\n", ".env": "A=1\n"})
    assert steps_run(project) == ["deps", "made", *always]


def test_only_what_changed_is_written_and_inputs_stay_older_than_their_product(project):
    project.settings(worktree={"create": [INSTALL]})
    stamps = "stat -c '%i %z' schema.json deps/a; cat code"
    first, _ = run(project, f"{stamps}; mkdir junk; touch lock/a")
    fresh = "test ! -e junk; test ! lock/a -nt deps/a; git diff-index --quiet HEAD"
    for _ in range(2):
        second, _ = run(project, f"{stamps}; {fresh}", delivery(project, {"code": "2\n"}))
        assert (second.exit_code, second.output) == (0, first.output.removesuffix("1\n") + "2\n")


def test_a_delivery_can_mend_a_setup_that_fails_on_the_target(project):
    project.settings(worktree={"create": [{"argv": ["cp", "new", "deps"], "inputs": ["lock"]}]})
    with pytest.raises(Refused, match="exit 1"):
        run(project, "true")
    assert run(project, "cat deps", delivery(project, {"new": "mended"}))[0].output == "mended"


def test_no_hidden_file_stays_in_a_workspace(project, tmp_path):
    project.settings(worktree={"create": [INSTALL]})
    write(tmp_path, {"hidden/answer": "42\n"})
    script = 'for to in . .git deps "$HOME" "$TMPDIR"; do cp "$KEIYAKU_HIDDEN/answer" "$to"; done'
    done, _ = run(project, script, hidden=True, hidden_dir=tmp_path / "hidden")
    assert done.exit_code == 0, done.output
    assert not list(root_of(project).rglob("answer"))
    assert run(project, f"ls {root_of(project)}/0/products/*/files")[0].exit_code != 0


def test_a_small_project_with_no_inputs_gets_a_fresh_checkout(project):
    project.settings(worktree={"create": [BUILD]})
    assert steps_run(project) == ["built"]
    assert not root_of(project).exists()


def test_the_other_workspaces_are_prepared_ahead(project, monkeypatch):
    monkeypatch.setattr(tender, "start", START)
    project.settings(worktree={"create": [INSTALL]}, parallelChecks=2)
    steps_run(project)
    wait_until((root_of(project) / "1/note").exists)
    assert list(root_of(project).glob("1/products/*/files/deps/a"))


def test_a_worktree_gets_a_copy_of_a_venv_that_works_where_it_is(project):
    script = f"""{sys.executable} -m venv --without-pip .venv; mkdir src
    echo "$PWD/src" > "$(echo .venv/lib/*/site-packages)/editable.pth"; rmdir src
    printf '#!%s/.venv/bin/python\\nimport shop; print(shop.__file__)' "$PWD" > .venv/bin/shop
    chmod +x .venv/bin/shop; ln -s "$PWD/code" .venv/code; date +%N > .venv/run"""
    project.settings(worktree={"create": [{"argv": ["sh", "-ec", script], "inputs": ["lock"]}]})
    made = run(project, "cat .venv/run")[0].output
    project.commit({"src/shop.py": ""})
    tree = ungated(project).path
    assert (tree / ".venv/run").read_text() == made
    assert (tree / ".venv/run").stat().st_nlink == 1
    assert os.popen(f"{tree}/.venv/bin/shop").read() == f"{tree}/src/shop.py\n"
    assert (tree / ".venv/code").readlink() == tree / "code"


@pytest.mark.parametrize("script", [r'printf "\0$PWD" > deps', "pwd > deps # poetry install"])
def test_what_cannot_be_moved_is_made_again_in_a_worktree(project, script):
    step = {"argv": ["sh", "-c", f"date +%N > .venv; {script}"], "inputs": ["lock"]}
    project.settings(worktree={"create": [step]})
    made = run(project, "cat .venv")[0].output
    assert (ungated(project).path / ".venv").read_text() != made


def test_an_included_file_is_read_once_and_keeps_its_digest(project, monkeypatch):
    write(project.root, {".worktreeinclude": "data\n", "data": "1\n"})
    world = World.at(project.root)
    path = project.root / "data"
    monkeypatch.setattr(included, "SETTLED_NS", -1)
    expected = included.digest_of({"data": f"{path.stat().st_mode}\0{sha256_of(path)}"})
    assert setup.included_digest(world) == expected
    with monkeypatch.context() as unread:
        unread.delattr(included, "sha256_of")
        assert setup.included_digest(world) == expected
    write(project.root, {"data": "22\n"})
    assert setup.included_digest(world) != expected


def test_a_step_without_inputs_has_the_digest_that_journals_hold():
    assert json.encode(Hook(("make",))) == b'{"argv":["make"],"timeoutMs":1800000,"name":""}'


@pytest.mark.parametrize("inputs", [[], ["/lock"], ["../lock"], ["!lock"], "lock"])
def test_inputs_that_can_match_nothing_are_refused(project, inputs):
    project.settings(worktree={"create": [{"argv": ["true"], "inputs": inputs}]})
    with pytest.raises(Refused, match=r"create\[0\]"):
        settings.load(World.at(project.root))
