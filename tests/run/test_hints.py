"""The commands in hints about runs do what they promise."""

import signal

from support.contracts import landings, verified
from support.hints import follow, said

JOB = ("--objective", "Answer", "--check", "test -e answer", "--gates", "verified")


def worker(project, script):
    project.archetype(
        "mine", provider="command", command=["bash", "-c", f"cat >/dev/null; {script}"]
    )


def test_a_run_that_ended_badly_goes_on(project):
    worker(project, "echo >> tries; test $(wc -l < tries) = 3 && touch answer || exit 1")
    closing = said(project, "run", *JOB, "--worker", "mine")
    follow(project, closing, "cli/run: keiyaku run {}", exit=1)
    follow(project, said(project, "status"), "board/read_contracts: keiyaku run {}")
    assert landings(project) == ["kei/answer"]


def test_a_run_is_watched_and_goes_on_after_an_interrupt(project, signals):
    worker(project, f"{signals.command('working', hold=True)}; touch answer")
    run = project.start("run", *JOB, "--worker", "mine")
    signals.wait_for("working")
    refusal = said(project, "run", "kei/answer")
    assert "kei/answer" in follow(project, refusal, "run/work_source: keiyaku status {}")
    run.send_signal(signal.SIGINT)
    last_words = run.communicate()[1]
    signals.release("working")
    follow(project, last_words, "run/operations: keiyaku run {}")
    assert landings(project) == ["kei/answer"]


def test_options_for_a_new_contract_point_to_amend(project):
    worker(project, "true")
    refusal = said(project, "run", verified(project).id, "--gates", "reviewed")
    assert "--gates" in follow(project, refusal, "run/operations: keiyaku amend --help")


def test_a_plan_points_to_the_tasks_that_it_left(project):
    worker(project, "true")
    project.run("task", "add", "First")
    project.run("task", "add", "Second", "--needs", "first")
    project.run("task", "hold", "first")
    listed = follow(project, said(project, "run", "--ready"), "cli/run: keiyaku task ls")
    assert "task/first" in listed
    assert "task/second" in listed


def test_a_task_given_to_run_points_to_the_ready_ones(project):
    project.run("task", "add", "First")
    refusal = said(project, "run", "task/first", "--pull-request")
    assert "task/first" in follow(project, refusal, "run/operations: keiyaku task ready")
