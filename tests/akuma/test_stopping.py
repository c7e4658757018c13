"""kill and crashes: what ends, what is kept, and what waiters are told."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from keiyaku.akuma.store.database import WorkerStore
from keiyaku.akuma.supervisor.lifecycle import lock_file
from keiyaku.system.locks import is_held
from support.project import wait_until

DETACH = """(setsid sh -c 'trap "" TERM; exec sleep 601' &)"""


def stray(parent):
    """Found from outside, since a confined process does not know the pid that we see."""

    def find():
        with suppress(psutil.NoSuchProcess):
            return [p for p in parent.children(recursive=True) if p.cmdline() == ["sleep", "601"]]

    return wait_until(find)[0]


@pytest.fixture(params=["confined", "unconfined"])
def either_way(request, project):
    if request.param == "unconfined":
        project.user_settings(sandbox="ask")


def gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def bystander():
    with subprocess.Popen(["sleep", "601"]) as process:
        yield process
        process.kill()


def test_kill_leaves_nothing(project, akumas, supervisor, bystander, either_way):
    worker = akumas.call("sh", f"{DETACH}; trap '' TERM; sleep 600")
    grandchild = stray(supervisor(worker))
    assert project.json("kill", worker.id)["life"] == "killed"
    assert gone(grandchild)
    assert bystander.poll() is None


def test_the_supervisors_death_leaves_nothing(project, akumas, supervisor, bystander, either_way):
    worker = akumas.call("sh", f"{DETACH}; sleep 600")
    grandchild = stray(supervisor(worker))
    supervisor(worker).kill()
    wait_until(lambda: gone(grandchild))  # With no command of ours to clear up.
    assert worker.idle().life == "untidy"
    assert bystander.poll() is None


def test_no_successor_starts_beside_a_process_that_outlived_supervisor_and_keeper(
    project, akumas, supervisor
):
    project.user_settings(sandbox="off")
    worker = akumas.call("sh", f"{DETACH}; sleep 600")
    grandchild, parent = stray(supervisor(worker)), supervisor(worker)
    parent.suspend()
    parent.children()[0].kill()
    parent.kill()
    # Its other threads hold the lock a moment longer than its first one lives.
    lock = lock_file(WorkerStore(akumas.session.world), worker.id)
    wait_until(lambda: gone(parent) and not is_held(lock))
    assert not gone(grandchild)
    state = f"grep -s '^State:.[^Z]' /proc/{grandchild.pid}/status || echo gone"
    assert worker.ask(state).answer == "gone"


def test_a_sleeping_worker_has_no_process(project, akumas, supervisor, gate):
    worker = akumas.call("sh", f"{DETACH}; {gate.script}")
    grandchild, parent = stray(supervisor(worker)), supervisor(worker)
    gate.open()
    assert worker.idle().life == "asleep"
    assert gone(grandchild)
    wait_until(lambda: gone(parent))


def test_kill_keeps_pending_messages_for_the_next_wake(project, akumas, gate):
    worker = akumas.call("sh")
    running, pending = worker.tell(gate.script, key="first"), worker.tell("echo 1 >> log")
    gate.reached()
    killed = worker.kill()
    assert (killed.life, killed.pending) == ("killed", 1)
    assert akumas.result(running.message).failure == "killed"
    assert akumas.result(pending.message).failure == "killed"
    assert worker.ask("again", key="first").cut_short
    assert worker.ask("echo 2 >> log; cat log").answer == "1\n2"


def test_kill_asks_before_it_forces(project, akumas, gate):
    worker = akumas.call("sh", f"trap 'echo > tidied; exit' TERM; {gate.script} & wait")
    gate.reached()
    assert worker.kill().life == "killed"
    assert (project.root / "tidied").exists()


def test_a_kill_at_birth_stops_the_first_prompt(akumas, gate):
    worker = akumas.call("sh", gate.script)
    assert worker.kill().life == "killed"
    assert worker.idle().life == "killed"


def test_a_crash_wakes_the_asker_and_the_prompt_is_not_run_again(project, akumas, supervisor, gate):
    worker = akumas.call("sh")
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(worker.ask, f"echo 1 >> log; {gate.script}", key="k")
        gate.reached()
        supervisor(worker).kill()
        result = asking.result()
    assert (result.reason, result.failure, result.life) == ("failed", "crashed", "untidy")
    assert worker.ask("echo 1 >> log", key="k").cut_short
    assert worker.ask("cat log").answer == "1"
    assert not worker.ask("false").cut_short


def test_a_frozen_supervisor_is_forced_and_its_successor_is_spared(akumas, supervisor, gate):
    worker = akumas.call("sh", gate.script)
    gate.reached()
    os.kill(supervisor(worker).pid, signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        killing = pool.submit(worker.kill)
        wait_until(lambda: WorkerStore(akumas.session.world).worker(worker.id).stopping)
        assert worker.ask("echo successor").answer == "successor"
        killing.result()
    assert [turn.ending for turn in worker.history().rows] == ["killed", "answered"]


def test_a_supervisor_that_cannot_start_is_not_retried(project, akumas, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\nif 'keiyaku.processes.supervisor' in sys.orig_argv: os._exit(1)\n"
    )
    env = {"PYTHONPATH": str(tmp_path)}
    failed = project.json("call", "echo", "hello", "--wait", "1m", env=env, exit=1)
    assert (failed["life"], failed["failure"]) == ("untidy", "crashed")
    assert akumas.status(failed["id"]).pending == 1
