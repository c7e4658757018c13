import json
import signal

import pytest

from keiyaku import Contracts, World
from keiyaku.api.operation import Session
from keiyaku.run.operations import Runs
from keiyaku.run.prompts import RESTORE_OR_DEFEND_TESTS
from support.agents import claude_archetype
from support.contracts import document, landings, result_of
from support.model import Model, Say, Shell
from support.open_files import count_open_files
from support.project import Project, wait_until, write

TASK = ("--objective", "Write the answer", "--check", "grep -x 42 answer")
SOLO = (*TASK, "--gates", "verified")
VALUE_TEST = "from value import VALUE\n\ndef test_value():\n    assert VALUE == {}\n"


def worker(project, script, name="worker"):
    """A worker that is a shell script, with its prompt in $prompt."""
    command = ["bash", "-c", f"prompt=$(cat); {script}"]
    project.archetype(name, provider="command", command=command)


def reviewer(project, test):
    yes, no = (
        {"satisfied": ok, "summary": words} for ok, words in [(True, "Fine"), (False, "Add notes")]
    )
    worker(
        project,
        f"if {test}; then echo '{json.dumps(yes)}'; else echo '{json.dumps(no)}'; fi",
        "critic",
    )


@pytest.mark.agent
def test_claude_code_fails_the_check_is_told_why_and_lands(project):
    check = 'test "$(cat answer)" = 42 || { echo "expected 42, found $(cat answer)"; exit 1; }'
    steps = Shell("echo 41 > answer"), Say("All done."), Shell("echo 42 > answer"), Say("Mended.")
    with Model(*steps) as model:
        claude_archetype(project, model)
        arguments = ("--objective", "Write the answer", "--check", check, "--gates", "verified")
        report = project.json("run", *arguments, "--worker", "claude")
    assert (report["outcome"], report["rounds"], len(report["workers"])) == ("landed", 2, 1)
    assert report["cost_usd"] > 0
    assert "BLOCKED: <reason>" in model.requests[0].text
    assert "expected 42, found 41" not in model.requests[1].text
    assert "expected 42, found 41" in model.requests[2].text
    assert project.git("show", "main:answer") == "42"


def test_without_a_reviewer_it_ends_verified_and_waiting(project):
    worker(project, "echo 42 > answer")
    closing = project.run("run", *TASK).stdout
    assert "kei/write-the-answer is verified, and waits for review" in closing
    assert "keiyaku review kei/write-the-answer --satisfied" in closing
    assert project.json("review", "write-the-answer", "--satisfied")["state"] == "landed"


def test_a_worker_that_only_says_done_is_refused(project):
    worker(project, "echo done")
    report = project.json("run", *SOLO, "--rounds", "2", exit=1)
    assert (report["outcome"], report["rounds"]) == ("failed", 2)
    assert "nothing to deliver" in report["reason"]
    assert landings(project) == []


def test_blocked_ends_the_run_at_once_and_delivers_nothing(project):
    worker(project, "echo 42 > answer; echo I tried.; echo BLOCKED: no database")
    report = project.json("run", *SOLO, exit=1)
    assert (report["outcome"], report["reason"]) == ("blocked", "no database")
    assert (report["rounds"], report["state"]) == (1, "open")


def test_an_objection_goes_back_to_the_worker(project):
    worker(project, 'echo 42 > answer; if [[ $prompt = *"Add notes"* ]]; then touch notes; fi')
    reviewer(project, 'test -f notes && [[ $prompt = *"+42"* ]]')
    report = project.json("run", *TASK, "--reviewer", "critic")
    assert (report["outcome"], report["rounds"], len(report["workers"])) == ("landed", 2, 3)
    assert f"reviewed by {report['workers'][-1]}: Fine" in project.git("log", "-1")


def test_a_reviewer_without_a_verdict_approves_nothing(project):
    worker(project, "echo 42 > answer")
    worker(project, "echo Looks good to me", "critic")
    assert "no verdict" in project.json("run", *SOLO, "--reviewer", "critic", exit=1)["reason"]
    assert landings(project) == []


def test_a_conflict_goes_back_to_the_worker(project, signals):
    first = f"{signals.command('working', hold=True)}; echo ours > README.md"
    worker(project, f"if grep -q '<<<<' README.md; then echo both > README.md; else {first}; fi")
    run = project.start("--json", "run", "--objective", "Reword", "--gates", "")
    signals.wait_for("working")
    project.commit({"README.md": "theirs\n"})
    signals.release("working")
    assert (result_of(run)["rounds"], project.git("show", "main:README.md")) == (1, "both")


@pytest.mark.parametrize(("how", "turns"), [(signal.SIGKILL, 1), (signal.SIGINT, 2)])
def test_a_stopped_run_picks_up_where_it_was(project, signals, how, turns):
    worker(project, f"{signals.command('working', hold=True)}; echo 42 > answer")
    write(project.home, {"terms.md": document(check="grep -x 42 answer")})
    arguments = ("run", project.home / "terms.md", "--gates", "verified")
    first = project.start(*arguments)
    signals.wait_for("working")
    assert project.json(*arguments, exit=1)["error"]["code"] == "already-running"
    first.send_signal(how)
    said = first.communicate()[1]
    if how == signal.SIGINT:
        assert first.returncode == 130
        assert "keiyaku run kei/add-a-feature --attempts=1" in said
    signals.release("working")
    report = project.json(*arguments)
    assert (report["id"], report["outcome"], report["rounds"]) == ("kei/add-a-feature", "landed", 1)
    assert signals.seen == ["working"] * turns


def test_a_mistyped_worker_binds_nothing(project):
    project.run("run", *SOLO, "--worker", "nobody", exit=1)
    assert project.json("ls", "kei/")["total"] == 0


def test_a_named_check_runs_whatever_the_gates(project):
    worker(project, "echo 41 > answer")
    assert "check 1 failed" in project.json("run", *TASK, "--gates", "", exit=1)["reason"]


def test_abandoning_stops_the_worker_and_the_run(project, signals):
    worker(project, f"echo 41 > answer; {signals.command('working', hold=True)}")
    run = project.start("--json", "run", *SOLO)
    signals.wait_for("working")
    rescued = project.json("abandon", "write-the-answer")["rescued"]
    assert project.json("status", result_of(run)["workers"][0])["life"] == "killed"
    assert project.git("show", f"{rescued}:answer") == "41"


def test_one_slug_in_two_repositories_has_a_worker_in_each(project, tmp_path):
    other = Project.create(tmp_path / "other")
    worker(project, "echo 42 > answer")
    here = project.json("run", *TASK)
    there = project.json("--repo", other.root, "run", *TASK)
    assert here["id"] == there["id"]
    assert (here["outcome"], there["outcome"]) == ("waiting", "waiting")
    assert len(here["workers"]) == len(there["workers"]) == 1
    assert here["workers"] != there["workers"]

    for options, report in [((), here), (("--repo", other.root), there)]:
        (contract,) = project.json(*options, "status")["contracts"]
        assert [line["id"] for line in contract["workers"]] == report["workers"]


@pytest.mark.long
def test_terms_that_quote_the_advice_on_tests_do_not_count_as_being_told(project):
    project.commit({"value.py": "VALUE = 1\n", "test_value.py": VALUE_TEST.format(1)})
    worker(project, "sed -i s/1/2/ value.py test_value.py")
    verdict = {"satisfied": True, "summary": "Fine", "accepted_test_changes": ["test_value.py"]}
    worker(project, f"echo '{json.dumps(verdict)}'", "critic")
    objective = f"Make it two.\n\n{RESTORE_OR_DEFEND_TESTS}"
    report = project.json(
        "run", "--objective", objective, "--check", "python -m pytest -q", "--reviewer", "critic"
    )
    # The worker is told of the changed test first. The reviewer decides once it has kept the change.
    assert (report["outcome"], report["rounds"]) == ("landed", 2)


def test_runs_in_one_process_leave_no_file_open(project):
    worker(project, 'touch "$(basename "$PWD")"')
    reviewer(project, "true")
    runs = Runs.of(World.at(project.root))

    def land(title):
        (report,) = runs.run(objective=title, checks=["true"], reviewer="critic").rows
        assert report.outcome == "landed"

    land("First")
    before = count_open_files()
    for title in ("Second", "Third"):
        land(title)
    wait_until(lambda: count_open_files() <= before)


def test_a_run_that_fails_as_it_resumes_a_task_lets_go_of_the_contract(project):
    world = World.at(project.root)
    worker(project, "touch done")
    project.run("task", "add", "A")
    Contracts.of(world).bind(document(), task="a", gates=[], unattended=True)

    def closed_pipe(line):
        raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        Runs(Session(world, progress=closed_pipe)).run(ready=True)
    assert [report.outcome for report in Runs.of(world).run(ready=True).rows] == ["landed"]
