"""The short cuts that a command takes must give what the long way would."""

import subprocess
import sys
from pathlib import Path

from keiyaku.git.commits import changes, tree_of
from keiyaku.git.run import Git
from keiyaku.system import db


def python(script, cwd):
    argv = [sys.executable, "-c", script]
    return subprocess.run(argv, cwd=cwd, capture_output=True, text=True, check=True).stdout


def test_only_what_is_said_of_ids_is_remembered(project):
    repo, first = Git(project.root), project.git("rev-parse", "HEAD")
    before = tree_of(repo, "HEAD")
    assert changes(repo, first, "HEAD") == []
    project.commit({"a": ""})
    assert tree_of(repo, "HEAD") != before == tree_of(repo, first)
    assert [change.path for change in changes(repo, first, "HEAD")] == ["a"]


def test_a_database_reopens_and_a_transaction_is_not_cut(tmp_path):
    database = db.Database(tmp_path / "a.sqlite", ["CREATE TABLE t (n)"])
    with database.write() as tx:
        assert not db.disconnect()
        tx.execute("INSERT INTO t VALUES (1)")
    db.disconnect()
    assert not (tmp_path / "a.sqlite-wal").exists()
    assert database.query("SELECT n FROM t") == [(1,)]


def test_a_fork_keeps_one_descriptor_and_none_of_its_callers_pipes(tmp_path):
    (tmp_path / "child.py").write_text(
        "import os\n"
        "def main(keep):\n"
        "    held = [n for n in range(3, 64) if os.path.exists(f'/proc/self/fd/{n}')]\n"
        "    print(held == [int(keep)], os.getsid(0) == os.getpid(), flush=True)\n"
    )
    script = """
import os, threading, child
from keiyaku.system import forking
before, keep, after = (os.open("child.py", os.O_RDONLY) for _ in range(3))
fork = lambda: forking.fork_detached("child", [str(keep)], os.path.abspath("log"), keep)
print(fork())
forking.allow()
print(fork())
for thread in set(threading.enumerate()) - {threading.current_thread()}:
    thread.join()
threading.Thread(target=threading.Event().wait, daemon=True).start()
print(fork())
"""
    assert python(script, tmp_path).split() == ["False", "True", "False"]
    assert Path(tmp_path, "log").read_text() == "True True\n"


def test_every_pattern_that_a_module_names_compiles():
    script = """
import gc, importlib, pkgutil, keiyaku
from keiyaku.system.patterns import _LazyPattern
for module in pkgutil.walk_packages(keiyaku.__path__, "keiyaku."):
    if "lazy_pattern(" in open(importlib.util.find_spec(module.name).origin).read():
        importlib.import_module(module.name)
print(len([each.groups for each in gc.get_objects() if isinstance(each, _LazyPattern)]))
"""
    assert int(python(script, "/")) > 100
