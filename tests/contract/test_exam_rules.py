"""What makes an exam sound. `run/test_examiner.py` has the whole of a run with one."""

import pytest

from keiyaku import World
from keiyaku.contract.exam import errors_in_output, rules
from keiyaku.contract.exam.files import ExamFile, place
from keiyaku.contract.exam.rules import Flaw
from keiyaku.contract.exam.subject import criteria_of, failed_criteria, subject_of
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms.parse import parse
from keiyaku.evidence.tests import reports
from keiyaku.git.run import Git
from keiyaku.git.trees import Tree
from keiyaku.run.exam.for_worker import HOW_TO_DISPUTE, argument_in
from keiyaku.run.exam.marking import mark
from keiyaku.system.progress import silent
from support.contracts import document, verified
from support.exams import CHECK, EXAM, EXAM_PATH, PROJECT, file_of_tests


def exam(files):
    return {path: ExamFile(text.encode()) for path, text in files.items()}


@pytest.mark.parametrize(
    "path",
    [
        "conftest.py",
        "tests/conftest.py",
        "tests/__init__.py",
        "tests/duration.py",
        "tests/duration/__init__.py",
        "tests/pytest.ini",
        "tests/.gitattributes",
        "jest.config.js",
        "__mocks__/fs.js",
        "compound.py",
        ".keiyaku/tests/test_a.py",
    ],
)
def test_an_exam_holds_nothing_that_acts_on_other_tests_or_is_product(path):
    flaw = rules.in_files(exam({EXAM_PATH: EXAM, path: ""}), PROJECT)
    assert path in flaw.details
    assert path not in flaw.reason


def test_an_exam_may_hold_data_and_a_new_package_but_not_only_those():
    data = {"tests/data/cases.json": "[]"}
    whole = {"tests/new/test_a.py": EXAM, "tests/new/__init__.py": "", **data}
    assert rules.in_files(exam(whole), PROJECT) is None
    assert rules.in_files(exam(data), PROJECT).reason == "it holds no test"


@pytest.mark.parametrize(
    ("answer", "is_refused"),
    [
        ("It checks `assert parse('2h5m7s') == 7507`.", True),
        ('Make parse("2h5m7s")==7507 hold.', True),
        ("See def test_mixed():", True),
        ("from duration import parse\nparse(text: str) -> int", False),
        ("As the contract says, parse('1h30m') == 5400.", False),
    ],
)
def test_an_answer_may_give_names_and_may_not_quote_a_case(answer, is_refused):
    text = file_of_tests(mixed="parse('2h5m7s') == 7507", given="parse('1h30m') == 5400")
    flaw = rules.in_answer(answer, exam({EXAM_PATH: text}), "`parse('1h30m') == 5400`")
    assert (flaw is not None) == is_refused


@pytest.mark.parametrize("criteria", ["### Adds up\nYes.\n### No blanks", "- Adds up\n- No blanks"])
@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("test_criterion_2_spaces", ("No blanks",)),
        ("TestCriterion1Sum", ("Adds up",)),
        ("test_no_blanks", ("No blanks",)),
        ("test_criterion_12", ()),
        ("test_other", ()),
    ],
)
def test_a_failing_test_is_told_only_as_its_criterion(criteria, name, told):
    found = criteria_of(parse(document(criteria=criteria)))
    test = reports.Test(f"{EXAM_PATH}::{name}", EXAM_PATH, "failed")
    assert failed_criteria(found, [test]) == told


def test_an_exam_is_about_what_the_work_must_do_and_not_where():
    plain = subject_of(parse(document(check="true")))
    assert subject_of(parse(document(check="true", region="src/**"))) == plain
    assert subject_of(parse(document(check="true", criteria="- More"))) != plain
    assert subject_of(parse(document(check="false"))) != plain


@pytest.mark.parametrize(
    ("answer", "argument"),
    [
        ("Done.\n\n**DISPUTE:** it is\nright.\n\nI used a table.", "it is\nright."),
        ("There is no DISPUTE: here.", None),
        (HOW_TO_DISPUTE, None),
    ],
)
def test_a_dispute_is_a_paragraph_that_begins_with_the_mark(answer, argument):
    assert argument_in(answer) == argument


def test_a_test_whose_name_is_taken_gets_one_that_its_runner_still_finds(project):
    names = {
        "tests/test_a.py": "tests/test_a_exam2.py",
        "a_test.go": "exam_a_test.go",
        "a.test.js": "a_exam.test.js",
        "src/test/ATest.java": "src/test/ExamATest.java",
    }
    project.commit(dict.fromkeys([*names, "tests/test_a_exam.py", "tests/data.json"], "theirs"))
    files = exam(dict.fromkeys([*names, "tests/data.json"], "class ATest"))
    placed = place(files, Tree(Git(project.root), "main"))
    assert (list(placed.files), placed.blocked) == (list(names.values()), ["tests/data.json"])
    assert placed.files["src/test/ExamATest.java"].text == "class ExamATest"


@pytest.mark.parametrize(
    "line",
    [
        "./a_test.go:6:5: undefined: total",
        "error[E0432]: unresolved import `durations::total`",
        "error[E0425]: cannot find function `total` in this scope",
        "error[E0599]: no method named `total` found for struct `Span`",
        "  symbol:   method total(String)",
        "SyntaxError: The requested module './a.js' does not provide an export named 'total'",
        "Error: Cannot find module '../src/total.js'",
        "a.c:(.text+0x9): undefined reference to `total'",
    ],
)
def test_a_missing_name_is_no_mistake_of_syntax(line):
    assert errors_in_output.missing_names(line) == {"total"}
    assert not errors_in_output.is_malformed(line)


def marked(project, files, check):
    contract = verified(project, check)
    repo = Repository(World.at(project.root))
    tip = project.git("rev-parse", "main")
    result = mark(repo, repo.journal.get(contract.id), tip, exam(files), "Add total.", silent)
    if isinstance(result, Flaw):
        return f"{result.reason}: {result.details}"
    return "sound"


SKIPS_THE_REST = "import test_duration\ndel test_duration.test_minutes\n"


@pytest.mark.parametrize(
    ("files", "verdict"),
    [
        ({EXAM_PATH: "from duration import total\n" + EXAM}, "sound"),
        ({EXAM_PATH: "import not_installed\n" + EXAM}, "Your tests need not_installed"),
        ({EXAM_PATH: EXAM + "def broken(:\n"}, "malformed"),
        ({EXAM_PATH: file_of_tests(old="parse('3m') == 180")}, "it passes on the target"),
        ({"tests/check_compound.py": EXAM}, "No check was seen to run"),
        ({EXAM_PATH: SKIPS_THE_REST + EXAM}, "it disturbs the target's tests"),
    ],
)
def test_an_exam_must_run_on_the_target_and_fail_there(project, files, verdict):
    project.commit(PROJECT)
    assert verdict in marked(project, files, CHECK)


def test_an_exam_must_pass_the_linter_that_it_will_land_under(project):
    project.commit(PROJECT)
    project.settings(checks={"lint": {"run": "ruff check --select F ."}})
    verdict = marked(project, {EXAM_PATH: "import os\n" + EXAM}, CHECK)
    assert "it fails a check that runs no tests" in verdict
