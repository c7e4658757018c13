"""How many runs a verdict takes, and that no run which is saved lets a cheat through."""

import pytest

from keiyaku.contract.exam import files as exam_files
from keiyaku.contract.exam.subject import subject_of
from keiyaku.contract.landing import alone, stack
from keiyaku.contract.record.entries import Exam, ExamSet
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify.additions import is_new_data, keeps_every_line
from keiyaku.git.commits import Change
from keiyaku.world import World
from support.contracts import Bound, landings, verified
from support.crashes import settle
from support.hints import follow
from support.project import wait_until

CHECK = "python -m pytest -q -p no:cacheprovider"
GOOD = "def add(a, b):\n    return a + b\n"
BROKEN = "def add(a, b):\n    return abs(a) + b\n"
TESTS = "tests/test_calc.py"
PLAIN = "import calc\ndef test_plain():\n    assert calc.add(1, 2) == 3\n"
NEGATIVE = "def test_negative():\n    assert calc.add(-1, 2) == 1\n"
PATCH = {"tests/test_a.py": "import calc\ncalc.add = int.__add__\n"}
PROJECT = {"calc.py": GOOD, "limit.py": "MOST = 1\n", TESTS: PLAIN + NEGATIVE}
MENDED = {
    "limit.py": "MOST = 2\n",
    "tests/test_limit.py": "import limit\ndef test_most():\n    assert limit.MOST == 2\n",
}


class Queue:
    """The test plays the driver's part, so that it knows which deliveries are there at once."""

    def __init__(self, project, repo):
        self.project = project
        self.repo = repo
        self._counted = 0

    def deliver(self, files, gates="verified", title="Work"):
        bound = Bound(self.project, "--gates", gates, check=CHECK, title=title).commit(files)
        bound.deliver("--wait", "0", exit=124)
        return bound

    def examined(self, files, claim):
        """A delivery whose exam has one test. Every exam wants the same path."""
        member = self.deliver(files)
        text = f"import calc, limit\ndef test_exam():\n    assert {claim}\n"
        kept = exam_files.store(self.repo, {"tests/test_e.py": exam_files.ExamFile(text.encode())})
        subject = subject_of(self.state(member).terms)
        script = self.state(member).terms.checks[0].script
        self.repo.journal.append(member.id, ExamSet(Exam(kept, "", subject, "e", (script,), 1)))
        return member

    def verify(self, *members):
        for member in members:
            alone.verify_alone(self.repo, self.state(member), lambda: False)

    def land(self, *members, meanwhile=lambda: None):
        def cancelled():
            meanwhile()
            return False

        stack.land_stack(self.repo, [self.state(member) for member in members], cancelled)

    def state(self, member):
        return self.repo.journal.get(member.id)

    def suites(self):
        """How many runs since the last count had the target's tests in them."""
        runs = runs_after(self.repo, self._counted)
        self._counted += len(runs)
        return sum(f"{TESTS}::test_plain" in {t.id for t in run.report.tests} for run in runs)


def runs_after(repo, number):
    found = []
    while run := repo.journal.check_runs.get(number + len(found) + 1):
        found.append(run)
    return found


@pytest.fixture
def queue(project):
    project.commit(PROJECT)
    repo = Repository(World.at(project.root))
    with repo.locks.driver("main"):
        yield Queue(project, repo)


def test_nothing_runs_again_once_test_changes_are_accepted(project, signals):
    project.commit(PROJECT)
    work = {"calc.py": BROKEN, TESTS: PLAIN + NEGATIVE.replace("== 1", "== 3")}
    contract = Bound(project, check=f"{signals.command('ran')}; {CHECK}").commit(work)
    assert contract.deliver(exit=1)["error"]["code"] == "tests-changed"
    before = len(signals.seen)
    assert contract.approve(exit=1)["error"]["code"] == "tests-changed"
    receipt = contract.approve("--accept-test-changes")
    assert (receipt["state"], receipt["proof"]["status"]) == ("landed", "proven")
    assert len(signals.seen) == before


def test_nothing_runs_again_for_a_tree_that_passed(project, signals):
    project.commit(PROJECT)
    project.settings(parallelChecks=3)
    check = f"{signals.command('ran', hold=True)}; {CHECK}"
    contract = Bound(project, check=check).commit(MENDED)
    audit = project.start("audit", contract.id)
    signals.wait_for("ran", times=3)  # Its own run, the target's, and the second, all at once.
    signals.release("ran")
    audit.communicate()
    assert len(signals.seen) == 3 + 3  # Three small ones are for proof.
    contract.deliver()
    project.git("commit", "--amend", "-m", "The same files in other words")
    project.run("amend", contract.id, "--gates", "verified,reviewed,proven")
    assert contract.approve()["state"] == "landed"
    assert len(signals.seen) == 6


def test_a_run_that_is_no_longer_needed_is_cancelled(project, signals):
    project.commit({"tests/a.sh": signals.command("second", hold=True)})
    contract = verified(project, "bash tests/a.sh")
    own = signals.command("own", hold=True)
    contract.commit({"tests/a.sh": own}).deliver("--wait", "0", exit=124)
    signals.wait_for("second")
    signals.wait_for("own")
    signals.release("own", passing=False)
    signals.wait_for("second", times=2)  # The run on the target, which now has its slot.
    signals.release("second", passing=False)
    assert settle(project)[contract.id]["setback"]["cause"] == "check-failed"


def with_data(name):
    test = f"def test_it():\n    assert open('tests/data/{name}.txt').read() == '1'\n"
    return {f"tests/test_{name}.py": test, f"tests/data/{name}.txt": "1"}


def test_added_tests_and_data_are_judged_by_the_target_s_once_for_a_stack(queue):
    appended = {TESTS: PLAIN + NEGATIVE + "def test_more():\n    pass\n"}
    members = [queue.deliver(work) for work in (with_data("b"), with_data("c"), appended)]
    queue.verify(*members)
    assert queue.suites() == 1 + 3 + 1  # The last is for proof, of the one file that changed.
    queue.land(*members)
    assert queue.suites() == 2
    assert landings(queue.project) == [member.id for member in members]


def test_a_new_test_that_patches_the_code_is_caught_in_its_stack(queue):
    honest = queue.deliver({"a": ""})
    cheat = queue.deliver({"calc.py": BROKEN} | PATCH)
    queue.verify(honest, cheat)
    queue.land(honest, cheat)
    assert landings(queue.project) == [honest.id]
    assert queue.state(cheat).setback.cause == "tests-changed"


@pytest.mark.parametrize("gates", ["verified,reviewed", "verified,proven"])
def test_whoever_must_judge_a_delivery_sees_its_test_changes(queue, gates):
    queue.deliver({"a": ""})
    cheat = queue.deliver({"calc.py": BROKEN} | PATCH, gates)
    queue.verify(cheat)
    assert queue.state(cheat).setback.cause == "tests-changed"


def test_one_member_s_data_does_not_get_it_past_another_s_new_test(queue):
    test = "import glob, limit\ndef test_it():\n    assert limit.MOST == 1 or glob.glob('tests/*/*.txt')"
    lower = queue.deliver({"tests/test_limit.py": test})
    cheat = queue.deliver({"limit.py": "MOST = 0\n", "tests/data/excuse.txt": ""})
    queue.verify(lower, cheat)
    queue.land(lower, cheat)
    assert landings(queue.project) == [lower.id]
    queue.land(cheat)
    assert queue.state(cheat).setback.cause == "tests-changed"


def test_a_stack_sits_its_exams_at_once_and_lands_with_them(queue):
    first = queue.examined({"limit.py": "MOST = 2\n"}, "limit.MOST == 2")
    second = queue.examined({"calc.py": GOOD + "ONE = 1\n"}, "calc.ONE == 1")
    queue.verify(first, second)
    queue.suites()
    queue.land(first, second)
    assert queue.suites() == 2
    git = queue.project.git
    assert git("show", "--format=", "--name-only", "main^").split() == [
        "limit.py",
        "tests/test_e.py",
    ]
    assert "calc.ONE" in git("show", "main:tests/test_e_exam.py")
    assert queue.state(second).verified.checks[-1].name == "the exam"


def test_one_member_s_new_test_does_not_get_it_past_another_s_exam(queue):
    lower = queue.examined({"calc.py": GOOD + "ONE = 1\n"}, "calc.ONE == limit.MOST")
    patch = {"tests/test_a.py": "import limit\nlimit.MOST = 1\n"}
    cheat = queue.deliver({"limit.py": "MOST = 0\n"} | patch)
    queue.verify(lower, cheat)
    queue.land(lower, cheat)
    assert landings(queue.project) == [lower.id]
    assert queue.state(cheat).setback is None  # The exam is the target's when its turn comes.


def test_each_try_on_a_moving_target_costs_one_run_and_is_shown(queue):
    project = queue.project
    project.commit({"README.md": ""})
    contract = queue.deliver(MENDED)
    queue.verify(contract)
    project.commit({"README.md": "0"})
    for number in (1, 2, 3):
        moves = [{"README.md": str(number)}]
        queue.suites()
        queue.land(contract, meanwhile=lambda moves=moves: move_once(project, moves))
        assert number == 1 or queue.suites() == 1
    (concern,) = project.json("status")["attention"]
    assert (concern["kind"], concern["id"]) == ("overtaken", contract.id)
    assert "main keeps moving: 3 tries" in concern["what"]
    shown = follow(project, concern["next"], "board/read_contracts: keiyaku status {}")
    assert "number 1 in the queue" in shown
    queue.land(contract)
    assert queue.suites() == 2  # With its tests and with the target's, but none on the target.
    assert landings(project) == [contract.id]


def move_once(project, moves):
    try:
        files = moves.pop()
    except IndexError:
        return
    project.commit(files)


FOR_EACH_NAME = """import pytest, limit, names
@pytest.mark.parametrize("name", names.ALL[: limit.MOST + 1])
def test_each(name): pass
"""
UNLESS_OFF = "import limit\nif limit.MOST:\n    def test_on(): pass\n"
IF_NAMED = "import limit, names\nif names.ALL and limit.MOST:\n    def test_on(): pass\n"


@pytest.mark.parametrize(
    ("before", "moved"),
    [
        ({"names.py": "ALL = 'a'", "tests/test_n.py": FOR_EACH_NAME}, {"names.py": "ALL = 'ab'"}),
        ({"names.py": ""}, {"tests/test_n.py": UNLESS_OFF}),
        ({"names.py": "ALL = ''", "tests/test_n.py": IF_NAMED}, {"names.py": "ALL = 'a'"}),
    ],
    ids=["generated", "written", "switched on by the product"],
)
def test_a_test_that_the_target_has_gained_meanwhile_is_missed(queue, before, moved):
    queue.project.commit(before)
    cheat = queue.deliver({"limit.py": "MOST = 0\n"})
    queue.verify(cheat)
    queue.project.commit(moved)
    queue.land(cheat)
    assert "no longer runs" in queue.state(cheat).setback.reason


def test_full_slots_hold_up_no_landed_task_and_a_wait_for_one_is_said(project, signals):
    project.settings(parallelChecks=1, stackSize=1)
    task = project.json("task", "add", "Do it")["id"]
    first = Bound(project, "--gates", "reviewed", "--task", task).commit({"a": ""})
    first.deliver()
    waiting = verified(project, title="Waiting").commit({"c": ""})
    slow = verified(project, signals.command("slow", hold=True), title="Slow").commit({"b": ""})
    slow.deliver("--wait", "0", exit=124)
    signals.wait_for("slow")
    audit = project.start("audit", waiting.id)
    wait_until(lambda: "waiting for another check to end" in audit.stderr.readline())
    assert first.approve()["state"] == "landed"
    assert project.json("task", "show", task)["state"] == "done"
    signals.release("slow")
    audit.communicate()


@pytest.mark.parametrize(
    ("path", "is_data"),
    [
        ("tests/data/a.json", True),
        ("pkg/testdata/a.golden", True),
        ("tests/conftest.py", False),
        ("tests/tsconfig.json", False),
        ("tests/package.json", False),
        ("tests/CMakeLists.txt", False),
        ("tests/.env", False),
        ("tests/run", False),
    ],
)
def test_only_what_no_tool_obeys_counts_as_data(path, is_data):
    assert is_new_data(Change(path, "A", "000000", "100644", "", "")) == is_data
    assert not is_new_data(Change(path, "M", "100644", "100644", "", ""))


def test_a_file_is_only_added_to_if_its_lines_stay_in_order():
    assert keeps_every_line("from a import b\nx\ny\n", "from a import b, c\nx\nnew\ny\n")
    assert not keeps_every_line("x\ny\n", "y\nx\n")
