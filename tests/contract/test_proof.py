"""What counts as proof of a delivery, with each runner."""

import os

import pytest

from keiyaku.checks.model import Check
from keiyaku.contract.record.proof import PASSED_BEFORE
from support.findings import ProvingTarget, witnesses
from support.project import TOOLS

RUSTUP_HOME = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))
needs = pytest.mark.needs

PYTEST = "python -m pytest -q -p no:cacheprovider"
REFUSED = "must call the new code and assert on the outcome"
SIZE = "def size(n):\n    return n\n"
MENDED = "def size(n):\n    return abs(n)\n"
HALF = "def half(n):\n    return n // 2\n"
ONE = "import m\ndef test_one():\n    assert m.size(1) == 1\n"
MINUS = "def test_minus():\n    assert m.size(-2) == 2\n"
PYTHON = {"m.py": SIZE, "test_m.py": ONE}


@pytest.fixture(autouse=True)
def warm_tools(project, monkeypatch):
    """In a sandbox, each run of Go would build its standard library anew."""
    project.user_settings(sandbox="off")
    monkeypatch.setenv("RUSTUP_HOME", RUSTUP_HOME)


def test_a_delivered_test_proves_a_fix_and_is_not_run_for_the_same_tree_again(project):
    target = ProvingTarget(project, PYTHON)
    files = {"m.py": MENDED, "test_m.py": ONE + MINUS}
    found = target.finding(PYTEST, files, is_projects=True)
    assert witnesses(found) == [("test", "test_m.py::test_minus")]
    assert len(target.progress) == 3
    assert target.finding(PYTEST, files, is_projects=True) == found
    assert target.progress == []


def test_a_test_that_reads_a_comment_or_the_readme_proves_nothing(project):
    target = ProvingTarget(project, PYTHON)
    reads = (
        "def test_done():\n    assert 'TODO' in open('m.py').read() + open('README.md').read()\n"
    )
    noted = SIZE.replace(":\n", ':\n    """TODO"""  # TODO\n')
    found = target.finding(PYTEST, {"m.py": noted, "README.md": "TODO", "test_x.py": reads})
    assert "only comments and prose" in found.why_none


def test_a_test_that_hangs_on_the_target_is_not_waited_for_as_long_as_the_check(
    project, monkeypatch
):
    monkeypatch.setattr("keiyaku.contract.proof.inquiry.LEAST_PATIENCE_SECONDS", 0)
    target = ProvingTarget(
        project,
        PYTHON
        | {"m.py": "import signal\ndef size(n):\n    return n if n > 0 else signal.pause()\n"},
    )
    found = target.finding(PYTEST, {"m.py": MENDED, "test_m.py": ONE + MINUS})
    assert "only times out" in found.why_none


@pytest.mark.parametrize("victim", ["$$", "$PPID"])
def test_a_check_that_is_killed_on_the_target_proves_nothing(project, victim):
    target = ProvingTarget(project, PYTHON)
    found = target.finding(f"grep -q abs m.py || kill -9 {victim}", {"m.py": MENDED})
    assert witnesses(found) == []
    assert "was killed on main" in found.why_none


def test_a_test_of_new_code_proves_nothing_if_its_run_on_the_targets_code_is_killed(project):
    target = ProvingTarget(project, PYTHON)
    files = {
        "m.py": SIZE + HALF,
        "test_m.py": f"{ONE}def test_half():\n    assert m.half(4) == 2\n",
    }
    found = target.finding(f"grep -q half m.py || kill -9 $$\n{PYTEST}", files, is_projects=True)
    assert witnesses(found) == []
    assert "was killed on main" in found.why_none


@pytest.mark.parametrize("is_in_setup", [False, True])
def test_a_run_that_is_killed_is_made_once_more_in_a_clean_checkout(project, tmp_path, is_in_setup):
    spared = tmp_path / "spared"
    script = f"test ! -e half && touch half && if mkdir {spared}; then kill -9 $$; fi"
    if is_in_setup:
        project.settings(worktree={"create": [{"argv": ["sh", "-c", script]}]})
        script = "true"
    target = ProvingTarget(project, PYTHON)
    (result,) = target.results([Check("check 1", script)], {"m.py": MENDED})
    assert result.passed
    assert sum("it was killed, and runs again" in line for line in target.progress) == 1


@pytest.mark.parametrize(("name", "proves"), [("answer.json", True), ("expected.json", False)])
def test_a_file_that_the_targets_test_asks_for_is_the_work_unless_it_is_a_golden_one(
    project, name, proves
):
    target = ProvingTarget(
        project, {"test_m.py": f"def test_it():\n    assert open('{name}').read() == '42'\n"}
    )
    assert bool(target.finding(PYTEST, {name: "42"}).witnesses) == proves


def test_code_alone_on_a_green_target_is_unproven_at_no_cost(project):
    target = ProvingTarget(project, PYTHON)
    assert target.finding(PYTEST, {"m.py": MENDED}).why_none == PASSED_BEFORE
    assert target.progress == []


def test_a_test_of_a_new_name_proves_only_if_it_asserts_on_a_call(project):
    target = ProvingTarget(project, PYTHON)
    idle = "def test_exists():\n    assert hasattr(m, 'half')\n"
    found = target.finding(PYTEST, {"m.py": SIZE + HALF, "test_m.py": ONE + idle})
    assert not found.witnesses
    assert "test_exists" in found.why_none
    assert REFUSED in found.why_none

    tests = f"from m import half\n{ONE}{idle}def test_half():\n    assert half(4) == 2\n"
    found = target.finding(PYTEST, {"m.py": SIZE + HALF, "test_m.py": tests})
    assert witnesses(found) == [("new-name", "test_m.py::test_half")]


def test_a_check_that_names_a_new_idle_test_does_not_prove_by_its_status(project):
    target = ProvingTarget(project, PYTHON)
    files = {"extra.py": HALF, "test_x.py": "import extra\ndef test_x():\n    assert True\n"}
    assert REFUSED in target.finding(f"{PYTEST} test_x.py", files).why_none


def test_a_shared_fixture_that_misses_a_new_name_proves_nothing(project):
    target = ProvingTarget(project, PYTHON)
    fixture = "import m, pytest\n@pytest.fixture(autouse=True)\ndef touch():\n    m.half\n"
    found = target.finding(PYTEST, {"m.py": SIZE + HALF, "conftest.py": fixture})
    assert REFUSED in found.why_none


def test_the_targets_own_test_whose_file_did_not_load_is_a_plain_witness(project):
    target = ProvingTarget(project, PYTHON | {"test_m.py": f"from m import half\n{ONE}"})
    found = target.finding(PYTEST, {"m.py": SIZE + HALF}, is_projects=True)
    assert witnesses(found) == [("test", "test_m.py::test_one")]


def test_a_new_case_in_a_data_file_proves_and_a_new_files_absence_does_not(project):
    reads = (
        "import m\ndef test_all():\n    for n in open('{}'):\n        assert m.size(int(n)) > 0\n"
    )
    target = ProvingTarget(
        project, PYTHON | {"test_all.py": reads.format("cases.txt"), "cases.txt": "1\n"}
    )
    found = target.finding(PYTEST, {"m.py": MENDED, "cases.txt": "1\n-1\n"})
    assert witnesses(found) == [("test", "test_all.py::test_all")]
    files = {"test_more.py": reads.format("more.txt"), "more.txt": "2\n"}
    assert not target.finding(PYTEST, files).witnesses


def test_a_test_that_fails_only_when_it_is_alone_proves_nothing(project):
    first = "import m\ndef test_first():\n    m.ready = True\n"
    target = ProvingTarget(project, {"m.py": SIZE, "test_a.py": first})
    found = target.finding(PYTEST, {"test_b.py": "import m\ndef test_b():\n    assert m.ready\n"})
    assert found.why_none == "test_b.py::test_b fails only when it is run alone"


def test_a_test_that_has_failed_on_this_very_tree_proves_nothing(project, monkeypatch):
    moody = "import os\ndef test_minus():\n    assert m.size(-2) == int(os.environ['WANT'])\n"
    target = ProvingTarget(project, PYTHON)
    files = {"m.py": MENDED, "test_m.py": ONE + moody}
    monkeypatch.setenv("WANT", "3")
    assert not target.results([Check("check 1", PYTEST)], files)[0].passed
    monkeypatch.setenv("WANT", "2")
    assert "has also failed on this very change" in target.finding(PYTEST, files).why_none


def test_a_known_failure_proves_nothing(project):
    project.settings(knownFailures=["test_m.py::test_minus"])
    target = ProvingTarget(project, PYTHON | {"test_m.py": ONE + MINUS})
    assert not target.finding(PYTEST, {"m.py": MENDED}).witnesses


def test_a_hidden_check_proves_without_naming_its_tests(project):
    target = ProvingTarget(project, PYTHON | {"test_m.py": ONE + MINUS})
    found = target.finding(PYTEST, {"m.py": MENDED}, hidden=True)
    assert witnesses(found) == [("check", "check 1 (hidden)")]
    assert "test_minus" not in f"{found} {target.progress}"


@pytest.mark.parametrize(
    ("check", "options", "proves"),
    [
        ('test "$(python cli.py 2 3)" = 5', {}, True),
        ('test "$(python cli.py 2 3)" = 5', {"is_projects": True}, False),
        ("python cli.py 2 3", {}, False),
        ("git diff --name-only main HEAD | grep cli", {}, False),
        ("test -f cli.py || absent-program", {}, False),
        ("test -f cli.py || tail -f /dev/null", {"timeout": 1}, False),
    ],
)
def test_only_an_own_check_of_behaviour_proves_by_its_status(project, check, options, proves):
    files = {"cli.py": "import sys\nprint(int(sys.argv[1]) + int(sys.argv[2]))\n"}
    found = ProvingTarget(project, PYTHON).finding(check, files, **options)
    assert bool(found.witnesses) == proves


@pytest.mark.parametrize(
    ("added", "kinds"),
    [
        ("assert m.size(-2) == 2", ["test"]),
        ("assert m.half(4) == 2", ["new-name"]),
        ("assert m.half", []),
        ("assert m.size(2) == 2", []),
    ],
)
def test_a_delivered_script_proves_where_there_is_no_report(project, added, kinds):
    script = "import m\nassert m.size(1) == 1\n"
    target = ProvingTarget(project, {"m.py": SIZE, "check.py": script})
    files = {"m.py": MENDED + HALF, "check.py": script + added}
    found = target.finding("python check.py", files, is_projects=True)
    assert witnesses(found) == [(kind, "check.py") for kind in kinds]


def test_a_new_step_of_a_projects_check_is_not_laid_on_a_delivered_script(project):
    recipe = "test:\n\tpython check.py\n"
    target = ProvingTarget(project, {"Makefile": recipe, "check.py": "assert 1\n"})
    files = {"Makefile": f"{recipe}\tgrep -q a m.py\n", "check.py": "assert 2\n", "m.py": "a = 1"}
    assert not target.finding("make test", files, is_projects=True).witnesses


def javascript(head):
    old = f"{head}const m = require('../m.js'), assert = require('assert');\n"
    old += "it('one', () => assert.equal(m.size(1), 1));\n"
    return {
        "files": {"package.json": "{}", "m.js": "exports.size = (n) => n;\n"},
        "code": {"m.js": "exports.size = (n) => Math.abs(n);\n"},
        "new": {"extra.js": "exports.half = (n) => n / 2;\n"},
        "path": "test/m.test.js",
        "old": old,
        "fix": "it('minus', () => assert.equal(m.size(-2), 2));",
        "calls": "const x = require('../extra.js'); it('half', () => assert.equal(x.half(4), 2));",
    }


CASE = "    def test_{}(self):\n        self.assert{}\n"
UNITTEST = {
    "files": {"m.py": SIZE},
    "code": {"m.py": MENDED},
    "new": {"m.py": SIZE + HALF},
    "path": "test_m.py",
    "old": "import m, unittest\nclass T(unittest.TestCase):\n"
    + CASE.format("one", "Equal(m.size(1), 1)"),
    "fix": CASE.format("minus", "Equal(m.size(-2), 2)"),
    "idle": CASE.format("half", "True(callable(m.half))"),
    "calls": CASE.format("half", "Equal(m.half(4), 2)"),
}
GO_TEST = f"GOCACHE='{TOOLS.parent}/go/cache' go test -vet=off"
GO_SIZE = "package p\nfunc Size(n int) int { return n }\n"
GO = {
    "files": {"go.mod": "module p\ngo 1.21\n", "p.go": GO_SIZE},
    "code": {"p.go": GO_SIZE.replace("return n", "return max(n, -n)")},
    "new": {"half.go": "package p\nfunc Half(n int) int { return n / 2 }\n"},
    "path": "p_test.go",
    "old": 'package p\nimport "testing"\nfunc TestOne(t *testing.T) { Size(1) }\n',
    "fix": "func TestMinus(t *testing.T) { if Size(-2) != 2 { t.Fail() } }\n",
    "idle": "func TestHalf(t *testing.T) { _ = Half(4) }\n",
    "calls": "func TestHalf(t *testing.T) { if Half(4) != 2 { t.Fail() } }\n",
}


@pytest.mark.parametrize(
    ("check", "kit"),
    [
        ("python -m unittest", UNITTEST),
        pytest.param(
            "node --test", javascript("const { it } = require('node:test');"), marks=needs("node")
        ),
        pytest.param("mocha", javascript(""), marks=needs("mocha")),
        pytest.param("jest", javascript(""), marks=needs("jest")),
        pytest.param("vitest run --globals", javascript(""), marks=needs("vitest")),
        pytest.param(f"{GO_TEST} ./...", GO, marks=needs("go")),
    ],
    ids=["unittest", "node", "mocha", "jest", "vitest", "go"],
)
def test_each_runner_tells_a_fix_and_new_code_from_an_idle_test(project, check, kit):
    target = ProvingTarget(project, kit["files"] | {kit["path"]: kit["old"]})

    def finding(code, test):
        return target.finding(check, kit[code] | {kit["path"]: kit["old"] + kit[test]})

    ((kind, name),) = witnesses(finding("code", "fix"))
    assert (kind, name[-5:].lower()) == ("test", "minus")
    ((kind, name),) = witnesses(finding("new", "calls"))
    assert (kind, name[-4:].lower()) == ("new-name", "half")
    if "idle" in kit:
        assert REFUSED in finding("new", "idle").why_none


@needs("go")
def test_a_compiled_go_test_that_fails_on_the_target_meets_a_proves_fence(project):
    target = ProvingTarget(project, GO["files"])
    build = Check("check 1", f"{GO_TEST} -c -o out/t .")
    proves = Check("check 2", "out/t -test.run TestMinus", proves=True)
    results = target.results([build, proves], GO["code"] | {GO["path"]: GO["old"] + GO["fix"]})
    assert results[1].verdict == "exit 0; fails on the target"


@needs("cargo")
def test_rusts_inline_tests_are_tried_on_the_targets_code(project):
    manifest = '[package]\nname = "p"\nversion = "0.1.0"\nedition = "2021"\n'
    size = "pub fn size(n: i32) -> i32 { n }\n"
    tests = "#[cfg(test)]\nmod tests {{ #[test] fn it() {{ {} }} }}\n"
    target = ProvingTarget(project, {"Cargo.toml": manifest, "src/lib.rs": size})
    check = "cargo test --offline --lib"

    mended = size.replace("{ n }", "{ n.abs() }") + tests.format("assert_eq!(super::size(-2), 2);")
    found = target.finding(check, {"src/lib.rs": mended}, proves=True)
    assert witnesses(found) == [("test", "p (src/lib.rs)::tests::it")]

    half = "pub fn half(n: i32) -> i32 { n / 2 }\n" + tests.format("assert!(super::half(4) == 2);")
    found = target.finding(check, {"src/lib.rs": f"{size}pub mod x;", "src/x.rs": half})
    assert witnesses(found) == [("new-name", "p (src/lib.rs)::x::tests::it")]


@needs("ctest")
def test_a_c_program_under_ctest_proves_new_code_only_by_asserting(project):
    cmake = "cmake_minimum_required(VERSION 3.10)\nproject(p C)\nenable_testing()\n"
    cmake += "add_executable(t test_m.c m.c)\nadd_test(NAME t COMMAND t)\n"
    program = "#include <assert.h>\nint size(int), half(int);\nint main(void) {{ {}; }}\n"
    size = "int size(int n) { return n; }\n"
    old = "assert(size(1) == 1)"
    files = {"CMakeLists.txt": cmake, "m.c": size, "test_m.c": program.format(old)}
    target = ProvingTarget(project, files)
    check = "cmake -S . -B build && cmake --build build && ctest --test-dir build"
    files = {"m.c": size + "int half(int n) { return n / 2; }\n"}
    files["test_m.c"] = program.format(f"{old}; assert(half(4) == 2)")
    assert witnesses(target.finding(check, files)) == [("new-name", "ctest::t")]
    files["test_m.c"] = program.format(f"{old}; half(4)")
    assert REFUSED in target.finding(check, files).why_none


def test_tap_that_names_no_file_proves_by_a_new_case_in_its_data(project):
    script = "echo 1..1\nif sh size.sh $(cat tests/n) | grep -qx 2; then echo ok 1 - size\n"
    script += "else echo not ok 1 - size; exit 1; fi\n"
    target = ProvingTarget(project, {"size.sh": "echo $1", "test.sh": script, "tests/n": "2"})
    found = target.finding("sh test.sh", {"size.sh": "echo ${1#-}", "tests/n": "-2"})
    assert witnesses(found) == [("test", "TAP::size")]


@needs("javac")
def test_java_that_does_not_compile_on_the_target_proves_by_its_junit_report(project):
    report = '<testsuite><testcase classname="MTest" name="main"/></testsuite>'
    check = f"javac *.java && java -ea MTest && echo '{report}' > $KEIYAKU_REPORTS/r.xml"
    test = "class MTest {{ public static void main(String[] a) {{ assert {}; }} }}"
    target = ProvingTarget(project, {"M.java": "class M {}", "MTest.java": test.format("true")})
    files = {"M.java": "class M { static int half(int n) { return n / 2; } }"}
    files["MTest.java"] = test.format("M.half(4) == 2")
    assert witnesses(target.finding(check, files)) == [("new-name", "MTest::main")]
