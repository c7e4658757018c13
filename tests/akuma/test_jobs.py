import psutil
import pytest

from support.project import wait_until
from support.workers import Shell


def test_a_job_is_found_again_and_verified(project, signals):
    start = (
        "job",
        "start",
        "--verify",
        "false; true",
        "--",
        "bash",
        "-c",
        f"echo hello; {signals.command('in', hold=True)}",
    )
    id = project.json(*start)["id"]
    for key in "first", "k":
        assert project.json(*start[:2], "--key", key, *start[2:])["id"] == id
    project.run("job", "wait", id, "--timeout", "0", exit=124)
    signals.release("in")
    ended = project.json("job", "wait", id, exit=1)
    assert (ended["state"], ended["exit_code"], ended["verify_exit_code"]) == ("failed", 0, 1)
    assert project.run("job", "logs", id).stdout == "hello\n"
    other = project.run("job", "start", "--key", "k", "--", "true")
    assert (other.stdout.split()[0], "another command" in other.stderr) == (id, True)
    assert project.json(*start)["id"] != id


@pytest.mark.parametrize("where", ["bubblewrap", "nono", "unconfined"])
@pytest.mark.parametrize("ending", ["killed", "lost"])
def test_a_job_that_is_killed_or_lost_leaves_no_process(project, where, ending):
    env = {"KEIYAKU_SANDBOX": where}
    if where == "unconfined":
        project.user_settings(sandbox="off")
        env = {}
    id = project.json(
        "job", "start", "--", "bash", "-c", "trap '' TERM; setsid sleep 9999 & wait", env=env
    )["id"]
    runner = wait_until(
        lambda: next(
            (p for p in psutil.process_iter(["cmdline"]) if id in (p.info["cmdline"] or ())), None
        )
    )
    sleeper = wait_until(
        lambda: [p for p in runner.children(recursive=True) if p.name() == "sleep"]
    )[0]
    project.run("job", "kill", id) if ending == "killed" else runner.kill()
    assert project.json("job", "wait", id, exit=1)["state"] == ending
    assert not sleeper.is_running()


@pytest.mark.confined
def test_a_workers_job_outlives_it_and_is_confined_as_it_is(project, signals):
    project.run("job", "start", "--key", "theirs", "--", "true")
    shell = Shell(project, "--readonly")
    shell(
        f"keiyaku job start --key mine -- bash -c '{signals.command('in', hold=True)}; touch new'"
    )
    signals.wait_for("in")
    project.run("kill", shell.id)
    signals.release("in")
    said = shell("keiyaku job wait mine; keiyaku job logs mine; keiyaku job status theirs")
    assert "Read-only" in said
    assert "there is no job theirs" in said


def test_logs_say_when_lines_are_left_out(project):
    project.run("job", "start", "--key", "k", "--", "seq", "3")
    project.run("job", "wait", "k")
    cut, whole = (project.run("job", "logs", "k", "--lines", count) for count in "23")
    assert (cut.stdout, "not shown" in cut.stderr, whole.stderr) == ("2\n3\n", True, "")


def test_a_workers_wait_for_a_failed_job_fails_as_the_users_does(project):
    said = Shell(project)("keiyaku job start --key k -- false; keiyaku job wait k; echo exit $?")
    assert said.endswith("exit 1")
