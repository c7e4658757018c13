import os
import sys
import time

import pytest
from msgspec import json

from keiyaku import executor, settings
from keiyaku.checks import included, setup
from keiyaku.checks.base import Base
from keiyaku.checks.context import CheckContext
from keiyaku.checks.fences import FenceRun
from keiyaku.checks.model import Check
from keiyaku.checks.remote import execute_elsewhere
from keiyaku.checks.workspaces import tender
from keiyaku.errors import Refused
from keiyaku.settings import Hook
from keiyaku.system.files import sha256_of
from keiyaku.system.locks import Lock
from keiyaku.world import World
from support.contracts import ungated
from support.hints import follow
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


def test_the_oldest_that_is_not_in_use_is_evicted(project):
    project.settings(worktree={"create": [INSTALL]})
    steps_run(project)
    root = root_of(project)
    for number in (1, 2, 3):
        write(root, {f"{number}/tree/large": "x" * 10**6})
        os.utime(root / str(number), (time.time() - 100 + number,) * 2)
    project.user_settings(cacheGigabytes=0.0029)
    said = project.run("doctor", exit=None).stdout
    assert "4 workspaces and the shared caches use 0.00 GB of 0.0029 GB" in said
    with Lock(root / "1.lock"):
        os.utime(root / "1.lock", (0, 0))
        follow(project, said, "upkeep/doctor: keiyaku clean")
    assert sorted(path.name for path in root.glob("*/")) == ["0", "1", "3"]

    (root / "3/busy").touch()
    assert "workspace of a killed check" in project.run("reconcile").stdout
    project.run("clean", "--older-than", "0s")
    assert not list(root.glob("*/"))
    assert steps_run(project) == ["deps"]


def test_a_runner_keeps_what_the_targets_setup_made(project, monkeypatch):
    step = {"argv": ["sh", "-c", "date +%N > deps"], "inputs": ["lock"]}
    project.settings(worktree={"create": [step]})
    # The parcel is handed straight to the runner's side, as Temporal would hand it.
    monkeypatch.setattr(executor, "submit", lambda *order: order[3](*order[4:]))
    world = World.at(project.root)
    context = CheckContext(world, settings.load(world))

    def elsewhere(files):
        base = Base(project.git("rev-parse", "main"), "main")
        fences = [FenceRun(Check("check", "cat deps code; git diff --name-only main"))]
        (done,) = execute_elsewhere(context, fences, delivery(project, files), None, base)
        return done.output.split()

    made, *rest = elsewhere({"code": "2\n"})
    assert rest == ["2", "code"]
    assert elsewhere({"lock/a": "2\n"})[0] != made
    project.commit({"code": "3\n"})
    assert elsewhere({"new": ""}) == [made, "3", "new"]


@pytest.mark.needs("go")
@pytest.mark.long
def test_go_finds_the_target_built_and_each_run_has_its_own_godebug(project):
    files = {
        "go.mod": "module shop\n\ngo 1.20\n",
        "price/price.go": "package price\n\nconst Price = 1\n",
        "main.go": 'package main\n\nimport "shop/price"\n\nfunc main() { print(price.Price) }\n',
    }
    project.commit(files)
    changed = delivery(project, {"main.go": files["main.go"] + "\nconst Tax = 1\n"})
    script = "go build -v ./... 2>&1; echo $GODEBUG"
    first, said = run(project, script, changed)
    assert said == ["filling the shared cache: go test -exec=true ./..."]
    assert first.output.split()[:-1] == ["shop"]
    second, said = run(project, script, changed)
    assert not said
    assert first.output.split()[-1] != second.output.split()[-1]
