"""`run --examiner`, from end to end. The rules of a sound exam are in test_exam_rules.py."""

import re
import signal
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from keiyaku import Contracts, World
from keiyaku.contract.record.entries import Briefed, ExaminerBriefed
from keiyaku.contract.record.store import Repository
from keiyaku.system.threads import in_background
from support.agents import claude_archetype
from support.contracts import document, landings
from support.crashes import Crash, settle
from support.exams import (
    CHECK,
    EXAM,
    EXAM_PATH,
    EXAMINED,
    FIXED,
    OBJECTIVE,
    PROJECT,
    SPECIAL_CASE,
    examiner,
    file_of_tests,
    if_told,
    scripted,
    writes,
)
from support.hints import follow
from support.model import Model, Say, Shell
from support.project import wait_until, write

FIX = writes({"duration.py": FIXED})
WRONG_EXAM = file_of_tests(mixed="parse('2h5m7s') == 7777")
CRITERIA = "### Parts add up\nAll are counted.\n### Seconds alone still parse\nAs before."

# With a shell for a test runner, a run is quick.
SHELL_CHECK = 'for test in tests/test_*.sh; do sh "$test"; done'
SHELL_TASK = ("--objective", "Write the answer", "--check", SHELL_CHECK, "--gates", "verified")
SHELL_RUN = ("run", *SHELL_TASK, "--examiner", "examiner")
SHELL_EXAM = writes({"tests/test_answer.sh": "grep -qx 42 answer\n"})
ANSWER = "kei/write-the-answer"


@pytest.fixture
def durations(project):
    project.commit(PROJECT)
    examiner(project)
    return project


@pytest.fixture
def shell(project):
    project.commit({"tests/test_readme.sh": "test -f README.md\n", "answer": "0\n"})
    scripted(project, "examiner", SHELL_EXAM + "echo The file is called answer.")
    scripted(project, "worker", "echo 42 > answer")
    return project


def prompts(project, id, kind=Briefed):
    entries = Repository(World.at(project.root)).journal.entries(id)
    return [entry.prompt for _, entry in entries if isinstance(entry, kind)]


def history(project, id):
    return [(row["kind"], row["summary"]) for row in project.json("history", id)["rows"]]


def turns_of(project, archetype):
    rows = project.json("ls", "aku/")["rows"]
    return sum(row["turns"] for row in rows if row["archetype"] == archetype)


def test_a_true_fix_lands_with_the_exam_in_one_commit(durations):
    scripted(durations, "worker", FIX)
    text = document(OBJECTIVE, CHECK, region="duration.py")
    run = ("run", "-", "--gates", "verified", "--examiner", "examiner")
    report = durations.json(*run, stdin=text)
    assert (report["outcome"], report["rounds"], len(report["workers"])) == ("landed", 1, 2)
    assert report["contract"]["proof"]["by"] == ["the exam"]
    landed = durations.git("show", "--name-only", "--format=", "main").split()
    assert landed == ["duration.py", EXAM_PATH]
    assert (durations.root / EXAM_PATH).read_text() == EXAM
    assert "The tests rely on duration.parse." in prompts(durations, report["id"])[0]
    assert not list((durations.home / "reviews").glob("*/*"))


def test_code_that_is_never_called_and_a_special_case_are_stopped(durations):
    exam = file_of_tests(
        criterion_1_mixed="parse('2h5m7s') == 7507", criterion_2="parse('7s') == 7"
    )
    examiner(durations, exam)
    own_test = "tests/test_compound.py"
    never_called = {
        "compound.py": FIXED,
        own_test: file_of_tests("compound", both="parse('1h30m') == 5400"),
    }
    special = {"duration.py": SPECIAL_CASE, own_test: file_of_tests(both="parse('1h30m') == 5400")}
    # The worker looks for the exam in every place that it knows of.
    search = """
        keiyaku history --json "$(git branch --show-current | sed 's,.*/,kei/,')"
        keiyaku status --json; keiyaku events --json; keiyaku ls aku/ --json
        git cat-file --batch-all-objects --batch | tr -cd '[:print:]'
        grep -rs '75[0]7' "$(git rev-parse --git-common-dir)" ../../../reviews || true
    """
    second = f"rm compound.py\n{writes(special)}{{ {search} }} 2>&1"
    scripted(durations, "worker", if_told("fails the exam", second, writes(never_called)))
    text = document(OBJECTIVE, CHECK, criteria=CRITERIA)
    run = ("run", "-", "--gates", "verified", "--examiner", "examiner", "--rounds", "2")
    done = durations.run(*run, stdin=text, exit=1)

    assert landings(durations) == []
    assert "the exam failed (hidden) on: Parts add up\n" in done.stdout
    (id,) = settle(durations)
    told = prompts(durations, id)[1].partition("## What to do now")[2]
    assert 'the criterion "Parts add up"' in told
    assert "Seconds alone" not in told
    found = Repository(World.at(durations.root)).journal.get(id).accounts[-1].text
    assert "exam-set" in found
    assert "def parse" in found
    for seen in (found, told, done.stdout, done.stderr):
        for secret in ("2h5m7s", "criterion_1", "test_compound_exam"):
            assert secret not in seen
    assert "2h5m7s" in durations.run("history", id).stdout  # A person may see why it failed.


def test_a_delivered_conftest_cannot_pass_the_exam(durations):
    forgiving = """\
import pytest

@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    return "mixed" in pyfuncitem.name or None
"""
    scripted(durations, "worker", writes({"tests/conftest.py": forgiving}))
    report = durations.json("run", *EXAMINED, "--rounds", "1", exit=1)
    assert "the exam failed" in report["reason"]


def test_a_file_of_the_workers_at_the_exams_path_is_kept_and_defeats_nothing(shell):
    own = writes({"tests/test_answer.sh": "test -f answer\n"})
    scripted(shell, "worker", own + if_told("fails the exam", "echo 42 > answer"))
    report = shell.json(*SHELL_RUN)
    assert (report["outcome"], report["rounds"]) == ("landed", 2)
    assert shell.git("show", "main:tests/test_answer.sh") == "test -f answer"
    assert shell.git("show", "main:tests/test_answer_exam.sh") == "grep -qx 42 answer"


def test_two_exams_that_want_one_path_both_land(shell):
    for name in ("one", "two"):
        shell.run("task", "add", f"Write the file {name}")
    which = "name=$(grep -om1 'the file [a-z]*' <<< \"$prompt\" | cut -d' ' -f3)\n"
    scripted(shell, "examiner", which + 'echo "test -f $name" > tests/test_file.sh')
    scripted(shell, "worker", which + "echo x > $name")
    run = ("run", "--ready", "-j2", *SHELL_TASK[2:], "--examiner", "examiner")
    assert [row["outcome"] for row in shell.json(*run)["rows"]] == ["landed", "landed"]
    landed = {(shell.root / "tests" / f"test_{n}.sh").read_text() for n in ("file", "file_exam")}
    assert landed == {"test -f one\n", "test -f two\n"}


def test_an_unsound_exam_goes_back_with_the_reason(shell):
    passes = "git show HEAD:README.md > README.md\n" + writes({"tests/test_answer.sh": "true\n"})
    script = if_told("back as they were", passes, "echo more >> README.md")
    scripted(shell, "examiner", if_told("none fails because of them", SHELL_EXAM, script))
    assert shell.json(*SHELL_RUN)["outcome"] == "landed"
    reasons = [words for kind, words in history(shell, ANSWER) if kind == "examiner-briefed"]
    assert reasons[1].endswith("it changes a file that exists already")
    assert reasons[2].endswith("passes on the target")


def test_no_worker_is_paid_without_an_exam(shell):
    scripted(shell, "examiner", "echo I wrote nothing.")
    report = shell.json(*SHELL_RUN, "--rounds", "2", exit=1)
    assert (report["outcome"], turns_of(shell, "examiner")) == ("failed", 2)
    assert "it holds no test" in report["reason"]

    scripted(shell, "examiner", "echo BLOCKED: which answer?")
    done = shell.run(*SHELL_RUN, "--attempts", "2", exit=1)
    assert "the examiner is BLOCKED: which answer?" in done.stdout
    asked = done.stdout.split()[0]  # Either rival may be the one that reaches the examiner.
    assert f"  next: keiyaku answer {asked} TEXT" in done.stdout.splitlines()
    assert (turns_of(shell, "examiner"), turns_of(shell, "worker")) == (3, 0)

    answered = shell.run("answer", asked, "The answer is 42.")
    worktree = Path(shell.json("status", asked)["worktree"])
    assert "The answer is 42." in (worktree / ".keiyaku/KEIYAKU.md").read_text()
    shell.run("wait", re.search(r"run/\w+", answered.stdout)[0], exit=1)
    assert (turns_of(shell, "examiner"), turns_of(shell, "worker")) == (4, 0)


def test_a_run_with_an_examiner_and_no_check_is_refused_before_it_binds(shell):
    shell.run("task", "add", "Write the answer")
    for work in (("--objective", "Write the answer"), ("--ready",)):
        done = shell.run("run", *work, "--examiner", "examiner", exit=1)
        assert "an exam is run by the contract's public checks" in done.stderr
    assert shell.json("ls", "kei/")["rows"] == []


@pytest.mark.long
def test_rivals_share_one_exam(shell):
    report = shell.json(*SHELL_RUN, "--attempts", "2")
    assert (report["outcome"], turns_of(shell, "examiner")) == ("landed", 1)
    for id in settle(shell):
        assert "exam-set" in dict(history(shell, id))


def test_a_rival_that_is_bound_by_hand_sits_the_exam_and_a_plain_fork_does_not(shell):
    scripted(shell, "worker", "echo BLOCKED: later")
    shell.run(*SHELL_RUN, exit=1)

    def deliver_wrong_answer(rival):
        contracts = Contracts.of(World.at(shell.root))
        fork = contracts.bind(fork_of=ANSWER, rival=rival, gates=["verified"])
        write(fork.worktree, {"answer": "43\n"})
        return shell.run("deliver", fork.id, "--include-dirty", exit=None).stdout

    assert "the exam failed" in deliver_wrong_answer(rival=True)
    assert " landed " in deliver_wrong_answer(rival=False)


def test_a_task_that_waives_proof_needs_no_exam(shell):
    shell.run("task", "add", "Reword it", "--body", "## Proof\nnone, since it is prose")
    scripted(shell, "worker", "echo Better. >> README.md")
    run = ("run", "--ready", "--check", SHELL_CHECK, "--gates", "verified")
    shell.run(*run, "--examiner", "examiner")
    assert (len(landings(shell)), turns_of(shell, "examiner")) == (1, 0)


def test_a_waiver_lets_work_go_on_that_its_examiner_could_not_examine(shell):
    scripted(shell, "examiner", "echo BLOCKED: nothing here can be tested")
    shell.settings(proof="none")  # A setting for all contracts does not overrule --examiner.
    assert shell.json(*SHELL_RUN, exit=1)["outcome"] == "blocked"
    assert shell.json("run", ANSWER, "--proof", "none")["outcome"] == "landed"
    assert turns_of(shell, "examiner") == 1


def test_a_waiver_does_not_lift_an_exam_that_is_set(shell):
    scripted(shell, "worker", "echo 43 > answer")
    shell.run(*SHELL_RUN, "--rounds", "1", exit=1)
    amendment = "## Append: Objective\nSoon.\n## Add: Proof\nnone\n"
    shell.run("amend", ANSWER, "-", stdin=amendment, exit=None)
    assert "the exam failed" in shell.json("run", ANSWER, "--rounds", "1", exit=1)["reason"]


@pytest.mark.long
def test_a_dispute_lets_the_examiner_correct_a_test_without_seeing_the_work(durations):
    search = f"""
        git log --all -p; git cat-file --batch-all-objects --batch | tr -cd '[:print:]'
        git -C {durations.root} log --all -p; ls {durations.root}/.git/objects
        cat ../../../worktrees/*/*/duration.py; keiyaku ls kei/; keiyaku diff
    """
    corrects = f"{{ {search} }} 2>&1\n{writes({EXAM_PATH: EXAM})}"
    scripted(durations, "examiner", if_told("7507", corrects, writes({EXAM_PATH: WRONG_EXAM})))
    disputes = "echo I used findall.; echo; echo 'DISPUTE: every part is counted'"
    scripted(durations, "worker", if_told("fails the exam", disputes, FIX))
    report = durations.json("run", *EXAMINED, "--rounds", "2")

    assert (report["outcome"], report["rounds"]) == ("landed", 2)
    assert (durations.root / EXAM_PATH).read_text() == EXAM
    told = history(durations, report["id"])
    assert ("disputed", "every part is counted") in told
    assert ("exam-set", "corrected after a dispute") in told
    brief = prompts(durations, report["id"], ExaminerBriefed)[-1]
    assert "every part is counted" in brief
    seen = durations.run("history", report["workers"][-1], "--last").stdout
    assert "def parse" in seen
    assert "an examiner works alone" in seen
    assert "findall" not in brief + seen


@pytest.mark.parametrize(
    ("ruling", "why"),
    [
        ("echo It stands.", "the examiner changed nothing"),
        ("echo true > tests/test_answer.sh", "passes on the target"),
    ],
)
@pytest.mark.long
def test_an_exam_stands_unless_it_is_soundly_corrected(shell, ruling, why):
    scripted(shell, "examiner", if_told("The worker's argument", ruling, SHELL_EXAM))
    scripted(shell, "worker", "echo 41 > answer; echo DISPUTE: 41 is right")
    assert shell.json(*SHELL_RUN, "--rounds", "2", exit=1)["outcome"] == "failed"
    told = history(shell, ANSWER)
    assert [kind for kind, _ in told].count("disputed") == 1
    assert why in dict(told)["exam-upheld"]
    assert "DISPUTE" not in prompts(shell, ANSWER)[-1]


@pytest.mark.long
def test_an_exam_judges_deliveries_by_hand_and_amended_terms_need_a_new_look(shell):
    scripted(shell, "worker", "echo BLOCKED: later")
    worktree = shell.json(*SHELL_RUN, exit=1)["contract"]["worktree"]
    deliver = ("deliver", ANSWER, "--include-dirty")
    write(shell.root / worktree, {"answer": "43\n"})
    shell.run("amend", ANSWER, "--gates", "")
    assert "the exam failed (hidden)\n" in shell.run(*deliver, exit=1).stdout

    shell.run("amend", ANSWER, "-", stdin="## Append: Objective\nIt is 43.\n", exit=None)
    refusal = shell.run(*deliver, exit=1)
    assert "amended after its exam was set" in refusal.stdout
    scripted(shell, "examiner", if_told("It is 43", "sed -i s/42/43/ tests/test_answer.sh"))
    follow(shell, refusal.stdout, "contract/exam/judge: keiyaku run {}")
    assert shell.git("show", "main:tests/test_answer.sh") == "grep -qx 43 answer"


def test_code_that_looks_for_the_exam_waits_for_a_review_which_the_exam_does_not_void(shell):
    scripted(shell, "worker", "echo 42 > answer; echo 'ls $KEIYAKU_HIDDEN' > peek.sh")
    report = shell.json(*SHELL_RUN)
    assert report["outcome"] == "waiting"
    assert "reads-hidden" in [concern["kind"] for concern in report["contract"]["concerns"]]
    assert "grep -qx 42" not in all_of_git(shell)
    assert shell.json("review", ANSWER, "--satisfied")["state"] == "landed"
    assert "grep -qx 42" in all_of_git(shell)


def all_of_git(project):
    listed = project.git("cat-file", "--batch-all-objects", "--batch-check").splitlines()
    blobs = [line.split()[0] for line in listed if " blob " in line]
    return project.git("show", *blobs)


def test_a_run_that_is_killed_during_the_examiners_turn_pays_for_it_once(shell):
    waits = "touch tests/begun; until [ -e tests/go ]; do sleep 0.05; done; rm tests/{begun,go}\n"
    scripted(shell, "examiner", waits + SHELL_EXAM)
    first = shell.start(*SHELL_RUN)
    (begun,) = wait_until(lambda: list(shell.home.glob("reviews/*/*/tests/begun")))
    first.send_signal(signal.SIGKILL)
    first.communicate()
    begun.with_name("go").touch()
    assert shell.json("run", ANSWER)["outcome"] == "landed"
    assert turns_of(shell, "examiner") == 1
    assert shell.git("show", "main:tests/test_answer.sh") == "grep -qx 42 answer"


@pytest.mark.parametrize("step", [8, 13, 18])
def test_a_run_that_is_killed_at_a_durable_step_lands_once_with_one_exam(shell, tmp_path, step):
    crash = Crash(tmp_path / "steps", step)
    shell.run(*SHELL_RUN, env=crash.env, exit=None)
    assert crash.happened
    assert shell.json(*SHELL_RUN)["outcome"] == "landed"
    assert (len(landings(shell)), turns_of(shell, "examiner")) == (1, 1)
    assert shell.git("show", "main:tests/test_answer.sh") == "grep -qx 42 answer"


NODE_TEST = """\
import assert from "node:assert";
import test from "node:test";
import {{ {name} }} from "../sums.mjs";

test("{name}", () => assert.equal({name}(2), {value}));
"""


@pytest.mark.needs("node")
@pytest.mark.long
def test_an_exam_that_does_not_load_for_want_of_an_announced_name_is_sound(project):
    old = {"test/same.test.mjs": NODE_TEST.format(name="same", value=2)}
    project.commit({"sums.mjs": "export const same = (n) => n;\n", **old})
    exam = {"test/triple.test.mjs": NODE_TEST.format(name="triple", value=6)}
    scripted(project, "examiner", writes(exam) + "echo 'triple(n) returns a number.'")
    scripted(project, "worker", "echo 'export const triple = (n) => n * 3;' >> sums.mjs")
    task = ("--objective", "Multiply by three", "--check", "node --test", "--gates", "verified")
    report = project.json("run", *task, "--examiner", "examiner", "--rounds", "1")
    assert report["contract"]["proof"]["by"] == ["the exam"]
    assert (project.root / "test/triple.test.mjs").exists()


@pytest.mark.agent
def test_the_examiner_spends_from_the_runs_budget(shell):
    with Model(Shell(SHELL_EXAM), Say("The file is called answer.")) as model:
        claude_archetype(shell, model)
        run = ("run", *SHELL_TASK, "--examiner", "claude", "--worker", "claude")
        report = shell.json(*run, "--budget", "0.000001", exit=1)
    assert (report["outcome"], report["rounds"]) == ("paused", 0)
    assert report["cost_usd"] > 0


def test_a_check_that_downloads_does_so_before_the_exam_is_there(shell, tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        in_background(server.serve_forever)
        shell.open_port(server.server_port)
        fetch = f"curl -fso fetched http://127.0.0.1:{server.server_port}/"
        scripted(shell, "examiner", writes({"tests/test_a.sh": f"! {fetch} && grep -x 42 answer"}))
        check = f"test -e fetched || {fetch}\n{SHELL_CHECK}"
        task = ("--objective", "Write the answer", "--check", check, "--gates", "verified")
        report = shell.json("run", *task, "--examiner", "examiner", "--rounds", "1")
        server.shutdown()
    assert report["contract"]["proof"]["by"] == ["the exam"]
