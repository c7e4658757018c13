import os
import shutil
import threading
import venv
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from keiyaku.checks import setup
from keiyaku.checks.context import CheckContext
from keiyaku.checks.execute import execute
from keiyaku.checks.model import Check
from keiyaku.contract.record.store import Repository
from keiyaku.errors import Fault, Refused
from keiyaku.system.bounded import Cancelled
from keiyaku.world import World
from support.contracts import ungated
from support.project import commit, write

FINDER = """import importlib.util, os, sys
MAPPING = {{"shop": "{}/shop"}}
class Finder:
    def find_spec(name, path=None, target=None):
        if name in MAPPING and os.path.exists(init := MAPPING[name] + "/__init__.py"):
            return importlib.util.spec_from_file_location(name, init)
sys.meta_path.append(Finder)
"""


@pytest.fixture(params=[pytest.param({}, marks=pytest.mark.confined), "off"])
def either(request, project):
    project.user_settings(sandbox=request.param)


def run(project, script, *, at="HEAD", tools=None, cancelled=bool, hidden_dir=None, **check):
    repo = Repository(World.at(project.root))
    bench = CheckContext(repo.world, repo.settings(), tools or {}, print, cancelled)
    revision = project.git("rev-parse", at)
    return execute(bench, Check("check", script, **check), revision, hidden_dir=hidden_dir)


def passes(done):
    assert done.exit_code == 0, done.output
    return done.output


def test_a_check_has_the_commit_and_a_temporary_directory_of_its_own(project, either):
    write(project.root, {"README.md": "Not committed.\n"})
    script = 'test ! -e "$TMPDIR/mine"; touch "$TMPDIR/mine"; git show -s >/dev/null; cat README.md'
    assert passes(run(project, script)) == passes(run(project, script)) == "A project.\n"
    assert run(project, "false | cat; echo ok", shell="sh").exit_code == 1


def test_cargo_is_not_incremental_unless_the_user_says_so(project, monkeypatch):
    monkeypatch.delenv("CARGO_INCREMENTAL", raising=False)
    passes(run(project, 'test "$CARGO_INCREMENTAL" = 0'))
    monkeypatch.setenv("CARGO_INCREMENTAL", "1")
    passes(run(project, 'test "$CARGO_INCREMENTAL" = 1'))


def test_a_timeout_ends_everything(project, either):
    seconds = f"600.{os.getpid()}"
    assert run(project, f"setsid sleep {seconds} & wait", timeout=0.3).exit_code is None
    assert not [p for p in psutil.process_iter(["cmdline"]) if seconds in (p.info["cmdline"] or ())]


def test_ports_differ_and_a_check_past_the_limit_waits(project, either, signals):
    project.settings(parallelChecks=2)
    looked = threading.Event()
    with ThreadPoolExecutor() as pool:
        script = f"echo $KEIYAKU_PORT; {signals.command('held', hold=True)}"
        running = [pool.submit(run, project, script) for _ in range(2)]
        signals.wait_for("held", 2)
        with pytest.raises(Cancelled):
            run(project, signals.command("third"), cancelled=lambda: True)
        waiting = pool.submit(run, project, signals.command("third"), cancelled=looked.set)
        looked.wait()
        assert "third" not in signals.seen
        signals.release("held")
    assert len({int(passes(check.result())) for check in running}) == 2
    passes(waiting.result())


def test_included_files_and_setup_come_first(project, either):
    project.commit({".worktreeinclude": ".env\n"})
    repo = Repository(World.at(project.root))
    write(project.root, {".env": "A=0\n"})
    before = setup.included_digest(repo.world)
    write(project.root, {".env": "A=1\n"})
    assert setup.included_digest(repo.world) != before
    project.settings(worktree={"create": [{"argv": ["cp", ".env", "made"]}]})
    assert passes(run(project, "cat made")) == "A=1\n"
    project.settings(worktree={"create": [{"argv": ["no-such-program"]}]})
    with pytest.raises(Refused, match="exit 127"):
        run(project, "true")


def test_a_hidden_check_leaves_no_lasting_write(project, either, tmp_path):
    write(tmp_path, {"hidden/answer": "42\n"})
    script = (
        'mkdir -p "$PIP_CACHE_DIR"; cd "$KEIYAKU_HIDDEN"; cat answer; mv answer "$PIP_CACHE_DIR"'
    )
    assert passes(run(project, script, hidden=True, hidden_dir=tmp_path / "hidden")) == "42\n"
    assert list(tmp_path.rglob("answer")) == [tmp_path / "hidden/answer"]


@pytest.mark.confined
def test_a_check_sees_no_other_room_and_cannot_write_the_main_checkout(project, signals):
    with ThreadPoolExecutor() as pool:
        pool.submit(run, project, signals.command("held", hold=True))
        signals.wait_for("held")
        done = run(project, f"ls ../../..; echo mine >> {project.root}/README.md")
        signals.release("held")
    assert len(passes(done).split()) == 1
    assert project.git("status", "--short") == ""


def test_a_missing_shell_is_no_verdict(project, tmp_path):
    with pytest.raises(Fault, match="needs zsh"):
        run(project, "true", shell="zsh", tools={"PATH": str(tmp_path)})


@pytest.mark.confined
def test_a_sandbox_that_will_not_start_is_no_verdict(project, tmp_path, monkeypatch):
    bwrap = tmp_path / "bwrap"
    bwrap.write_text(
        f'#!/bin/sh\ncase "$*" in *room/tree*) exit 1;; esac\nexec {shutil.which("bwrap")} "$@"\n'
    )
    bwrap.chmod(0o755)
    monkeypatch.setenv("KEIYAKU_BWRAP", str(bwrap))
    with pytest.raises(Fault, match="would not start"):
        run(project, "true")
    bwrap.write_text(bwrap.read_text().replace("exit 1", "kill -9 $$"))
    assert run(project, "true").exit_code == 137  # A kill is no fault of the sandbox's.


@pytest.mark.parametrize("layout", [".", "src"])
@pytest.mark.parametrize("install", ["pth", "finder", "PYTHONPATH", "worktree"])
def test_python_imports_the_tree_under_test(project, either, install, layout):
    shop = f"{layout}/shop"
    project.commit(
        {".gitignore": ".venv\n", f"{shop}/__init__.py": "V = 'main'\n", f"{shop}/old.py": ""}
    )
    worktree = World.at(project.root).worktrees / "work"
    project.git("worktree", "add", "-qb", "work", str(worktree))
    commit(worktree, {f"{shop}/__init__.py": "V = 'delivered'\n", f"{shop}/old.py": None})
    write(worktree, {f"{shop}/__init__.py": "V = 'uncommitted'\n", f"{shop}/old.py": ""})
    venv.create(project.root / ".venv", symlinks=True)
    [site] = project.root.glob(".venv/lib/*/site-packages")
    source = (worktree if install == "worktree" else project.root) / layout
    tools = {"PATH": f"{project.root}/.venv/bin:{os.environ['PATH']}"}
    write(site, {"dependency.py": ""})
    if install == "PYTHONPATH":
        tools["PYTHONPATH"] = str(source)
    elif install == "finder":
        write(
            site,
            {
                "__editable___shop_finder.py": FINDER.format(source),
                "shop.pth": "import __editable___shop_finder\n",
            },
        )
    else:
        write(site, {"shop.pth": f"{source}\n"})
    script = "cd $TMPDIR; python -c 'import dependency, shop; print(shop.V); import shop.old'"
    output = run(project, script, at="work", tools=tools).output
    assert "delivered\n" in output
    assert "No module named 'shop.old'" in output


@pytest.mark.confined
def test_setup_at_bind_is_confined(project):
    script = f"touch made; touch {project.root}/escaped; true"
    project.settings(worktree={"create": [{"argv": ["sh", "-c", script]}]})
    assert (ungated(project).path / "made").exists()
    assert not (project.root / "escaped").exists()
