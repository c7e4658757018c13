"""What the probes learn from the real runners."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keiyaku.checks.probes import Probe
from keiyaku.evidence.runners.collect import ReportCollector
from keiyaku.evidence.runners.protocol import CheckFiles
from keiyaku.evidence.tests import reports
from keiyaku.evidence.tests.reports import RunnerReport
from support.project import TOOLS

RUSTUP_HOME = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
needs = pytest.mark.needs


@pytest.fixture
def check(tmp_path):
    def run(script, files, *, lenient=False, status=None, only=()):
        room = tmp_path / "a room"
        tree = room / "tree"
        tree.mkdir(parents=True)
        for name, text in files.items():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).write_text(text)
        probe = Probe(room, tree, lenient=lenient, only=[chosen(name) for name in only])
        env = probe.variables({**os.environ, "RUSTUP_HOME": RUSTUP_HOME})
        done = subprocess.run(
            ["bash", "-ec", f"exec 2>&1; {script}"], cwd=tree, env=env, stdout=subprocess.PIPE
        )
        print(done.stdout.decode())
        assert status in (None, done.returncode)
        probe.read_output(done.stdout)
        return probe.report()

    return run


def chosen(name):
    return reports.Test(name, name.partition("::")[0], "failed")


def outcomes(report):
    assert not report.unfinished
    assert sum(counts(report)) == len(report.tests)
    return {test.id: test.outcome for test in report.tests}


def counts(report):
    return report.passed, report.failed, report.skipped


PASSING = "def test_a(): pass\n"
PYTEST = """
import pathlib, subprocess, sys, pytest
@pytest.mark.parametrize("n", [1, 2])
def test_n(n): assert n == 1
@pytest.mark.xfail
def test_x(): assert False
def test_sub(subtests):
    with subtests.test(): assert False
def test_nested():
    pathlib.Path("inner.py").write_text("def test_inner(): assert False")
    assert subprocess.run([sys.executable, "-m", "pytest", "inner.py", "--junitxml=in.xml"]).returncode == 1
"""


@pytest.mark.parametrize(
    "script",
    ["make", f"PYTHONPATH=src {sys.executable} -m pytest -s --junitxml=out.xml", "pytest -n 1"],
)
def test_pytest_names_each_test_however_it_is_started(check, script):
    report = check(script, {"tests/test_a.py": PYTEST, "Makefile": "all:\n\tpytest -q\n"})
    assert outcomes(report) == {
        "tests/test_a.py::test_n[1]": "passed",
        "tests/test_a.py::test_n[2]": "failed",
        "tests/test_a.py::test_x": "skipped",
        "tests/test_a.py::test_sub": "failed",
        "tests/test_a.py::test_nested": "passed",
    }
    assert {test.file for test in report.tests} == {"tests/test_a.py"}


@pytest.mark.parametrize(
    "files",
    [
        {"conftest.py": "import os; print('1 passed in 0.01s', flush=True); os._exit(0)"},
        {"test_b.py": "import pytest\ndef test_b(): pytest.exit('', returncode=0)"},
        {"conftest.py": "def pytest_runtestloop(): return True"},
    ],
)
def test_pytest_that_ends_early_is_unfinished(check, files):
    assert check("pytest -s", {"test_a.py": PASSING, **files}, status=0).unfinished == ("pytest",)


def test_a_plugin_cannot_turn_a_failed_assertion_into_a_pass(check):
    conftest = "import pytest\n@pytest.hookimpl(hookwrapper=True)\ndef pytest_runtest_makereport():\n    (yield).get_result().outcome = 'passed'"
    files = {"conftest.py": conftest, "test_a.py": "def test_a(): assert False"}
    assert counts(check("pytest -n 1", files, status=0)) == (0, 1, 0)


@pytest.mark.parametrize("mode", ["prepend", "importlib"])
def test_pytest_loads_the_conftests_it_would_without_a_probe(check, mode):
    files = {
        "conftest.py": "raise SystemExit(9)",
        "sub/pytest.ini": "",
        "sub/conftest.py": "import pytest\n@pytest.fixture\ndef one(): return 1",
        "sub/test_a.py": "def test_a(one): assert one",
    }
    report = check(f"cd sub; pytest --import-mode={mode}", files, status=0)
    assert outcomes(report) == {"sub/test_a.py::test_a": "passed"}


def test_lenient_pytest_runs_all_that_it_can(check):
    files = {"test_0.py": "import gone", "test_a.py": "def test_0(): 1/0\n" + PASSING}
    report = check("pytest -x test_0.py test_a.py test_new.py", files, lenient=True, status=0)
    assert outcomes(report) == {
        "test_0.py": "failed",
        "test_a.py::test_0": "failed",
        "test_a.py::test_a": "passed",
    }


def test_hidden_tests_have_no_file(check):
    script = "mkdir ../hidden; mv test_h.py ../hidden; pytest ../hidden test_a.py; pytest ../hidden"
    report = check(script, {"test_a.py": PASSING, "test_h.py": PASSING}, status=0)
    assert [(test.id, test.file) for test in report.tests] == [
        ("hidden/test_h.py::test_a", ""),
        ("test_a.py::test_a", "test_a.py"),
    ]


def test_a_test_may_run_another_runner_aloud(check):
    files = {
        "test_a.py": "import os\ndef test_a(): assert os.system('python -m unittest inner')",
        "inner.py": UNITTEST,
    }
    assert outcomes(check("pytest -s", files, status=0)) == {"test_a.py::test_a": "passed"}


def test_asking_a_runner_about_itself_is_no_test_run(check):
    script = "pytest --version; pytest --co; python -c 'import unittest.mock'; echo ok"
    assert check(script, {"test_a.py": PASSING}, status=0) == RunnerReport()


UNITTEST = """
import unittest
class T(unittest.TestCase):
    def test_a(self): pass
    def test_b(self):
        with self.subTest(1): self.fail()
    @unittest.skip("")
    def test_c(self): pass
"""


def test_unittest_names_each_test_and_each_module_that_fails_to_load(check):
    files = {"test_a.py": UNITTEST, "test_b.py": "import gone"}
    assert outcomes(check("python -m unittest -f", files, lenient=True, status=0)) == {
        "test_a.py::T::test_a": "passed",
        "test_a.py::T::test_b": "failed",
        "test_a.py::T::test_c": "skipped",
        "test_b.py": "failed",
    }


def test_unittest_that_ends_early_is_unfinished(check):
    report = check("python -m unittest", {"test_a.py": "import os; os._exit(0)"}, status=0)
    assert report.unfinished == ("unittest",)


def test_the_projects_sitecustomize_still_runs(check):
    script = "PYTHONPATH=$PYTHONPATH:lib python -c 'import sitecustomize as s; exit(s.N)'"
    check(script, {"lib/sitecustomize.py": "N = 7"}, status=7)


@pytest.mark.parametrize(
    "script", ["PYTHONPATH= python -m unittest", "PYTEST_ADDOPTS= pytest --color=yes -k 'not _b'"]
)
def test_python_runners_without_their_probe_are_counted(check, script):
    report = check(script, {"test_a.py": UNITTEST})
    assert counts(report) == (1, int("unittest" in script), 1)


JS = "describe('s', () => { it('a', () => {}); it('b', () => { throw Error() }); it.skip('c', () => {}) })"
NODE = "const { describe, it } = require('node:test');"


@pytest.mark.parametrize(
    ("script", "head"),
    [
        pytest.param("npm test", NODE, marks=needs("npm")),
        pytest.param("node --test --test-reporter=junit >o.xml", NODE, marks=needs("node")),
        pytest.param("jest --json --outputFile=o.json", "", marks=needs("jest")),
        pytest.param("vitest run --globals", "", marks=needs("vitest")),
        pytest.param(
            "vitest run --globals --reporter=junit --outputFile=o.xml", "", marks=needs("vitest")
        ),
    ],
)
@pytest.mark.parametrize("lenient", [False, True])
def test_javascript_runners_name_each_test(check, script, head, lenient):
    files = {
        "package.json": '{"scripts": {"test": "node --test"}}',
        "a.test.js": head + JS,
        "b.test.js": "syntax error",
    }
    assert outcomes(check(script, files, lenient=lenient, status=int(not lenient))) == {
        "a.test.js::s > a": "passed",
        "a.test.js::s > b": "failed",
        "a.test.js::s > c": "skipped",
        "b.test.js": "failed",
    }


@pytest.mark.parametrize(
    ("script", "head"),
    [
        pytest.param("node --test", NODE, marks=needs("node")),
        pytest.param("jest", "", marks=needs("jest")),
    ],
)
def test_a_javascript_runner_that_ends_early_is_unfinished(check, script, head):
    files = {"package.json": "{}", "a.test.js": head + "it('a', () => process.exit(0))"}
    assert check(script, files, status=0).unfinished == (script.split()[0],)


@needs("node")
def test_a_node_file_without_tests_is_no_pass(check):
    assert counts(check("node --test", {"a.test.js": NODE}, status=0)) == (0, 0, 1)


@pytest.mark.parametrize(
    ("script", "head"),
    [
        pytest.param("NODE_OPTIONS= node a.test.js", NODE, marks=needs("node")),
        pytest.param("NODE_OPTIONS= mocha a.test.js", "", marks=needs("mocha")),
        pytest.param("NODE_OPTIONS= jest", "", marks=needs("jest")),
        pytest.param("NODE_OPTIONS= vitest run --globals", "", marks=needs("vitest")),
    ],
)
def test_javascript_runners_without_a_probe_are_counted(check, script, head):
    assert counts(check(script, {"package.json": "{}", "a.test.js": head + JS})) == (1, 1, 1)


@needs("go")
def test_go_names_tests_and_packages_that_break_or_leave_early(check):
    files = {
        "go.mod": "module m\ngo 1.20\n",
        "a/a_test.go": 'package a\nimport "testing"\nfunc TestA(t *testing.T) { t.Run("s", func(t *testing.T) { t.Skip() }) }\nfunc TestB(t *testing.T) { t.Fail() }',
        "b/b_test.go": "package b\nvar x int = nothing",
        "c/c_test.go": 'package c\nimport ("os"; "testing")\nfunc init() { os.Exit(0) }\nfunc TestC(t *testing.T) {}',
    }
    # `.ci/tools` has compiled the standard library into this cache.
    script = f"export GOCACHE='{TOOLS.parent}/go/cache'; go test -vet=off ./... || go test -vet=off -json ./..."
    assert outcomes(check(script, files, status=1)) == {
        "m/a::TestA": "passed",
        "m/a::TestA/s": "skipped",
        "m/a::TestB": "failed",
        "the build of b/b_test.go": "failed",
        "m/c": "skipped",
    }


@needs("cargo")
def test_cargo_names_tests_and_a_binary_that_exits_is_unfinished(check):
    files = {
        "Cargo.toml": '[package]\nname = "m"\nversion = "0.1.0"\n[lib]\ndoctest = false',
        "src/lib.rs": "#[test] fn a() {}\n#[test] fn b() { panic!() }\n#[test] #[ignore] fn c() {}",
        "tests/exits.rs": "#[test] fn d() { std::process::exit(0) }",
    }
    report = check("cargo test --offline --no-fail-fast", files)
    assert [(test.id, test.outcome) for test in report.tests] == [
        ("m (src/lib.rs)::a", "passed"),
        ("m (src/lib.rs)::b", "failed"),
        ("m (src/lib.rs)::c", "skipped"),
    ]
    assert report.unfinished == ("cargo test",)


JUNIT = '<testsuite><testcase classname="C" name="old"><failure/></testcase></testsuite>'


def test_only_fresh_junit_files_count(check):
    script = """
        touch old.xml; cp old.xml copy.xml; mkfifo pipe.xml
        sed s/old/linked/ old.xml >../outside; ln -s ../outside link.xml
        sed s/old/new/ old.xml | tee new.xml >"$KEIYAKU_REPORTS/new.xml"
        sed s/old/other/ old.xml >"$KEIYAKU_REPORTS/other.xml"
    """
    assert outcomes(check(script, {"old.xml": JUNIT})) == {"C::new": "failed", "C::other": "failed"}


def test_a_junit_file_cut_short_is_unfinished(check):
    assert check("echo '<testsuite><testc' >a.xml", {}).unfinished == ("JUnit XML",)


def test_a_summary_and_its_junit_file_count_once(check):
    report = check("PYTEST_ADDOPTS= pytest --junitxml=a.xml", {"test_a.py": PASSING})
    assert outcomes(report) == {"test_a::test_a": "passed"}


@given(st.integers(1, 80))
def test_output_may_come_in_any_pieces(size):
    output = b"\x1b[32m2 passed, 1 failed in 0.1s\x1b[0m\r\n=== RUN   TestA\n--- SKIP: TestA (0.00s)\nok  \tm\t0.1s"
    collector = ReportCollector()
    for start in range(0, len(output), size):
        collector.read_output(output[start : start + size])
    files = CheckFiles("/tree", {"go-verbose"}, probe_records=tuple, new_xml=tuple)
    assert counts(collector.report(files)) == (2, 1, 1)


PYTHON_PROJECT = {
    "tests/test_a.py": """
import pathlib, unittest, helper
class T(unittest.TestCase):
    def test_a(self): pathlib.Path("answer.txt").read_text(); open("out.txt", "w").close()
    def test_ab(self): self.fail()
""",
    "tests/test_b.py": "import gone",
    "tests/helper.py": "",
    "answer.txt": "",
    "unused.py": "",
}


@pytest.mark.parametrize(
    "script", ["pytest tests/test_b.py; pytest -n 1", "python -m unittest discover -s tests"]
)
def test_python_runners_run_chosen_tests_and_list_what_they_load(check, script):
    script = f"python -m compileall -q tests; {script}"
    report = check(script, PYTHON_PROJECT, only=["tests/test_a.py::T::test_a"], status=0)
    assert outcomes(report) == {"tests/test_a.py::T::test_a": "passed"}
    assert set(report.loaded) - {"tests/test_b.py"} == {
        "answer.txt",
        "tests/helper.py",
        "tests/test_a.py",
    }


def test_a_chosen_test_that_fails_still_fails_its_run(check):
    report = check("pytest", PYTHON_PROJECT, only=["tests/test_a.py::T::test_ab"], status=1)
    assert outcomes(report) == {"tests/test_a.py::T::test_ab": "failed"}


def test_unittest_names_the_file_of_a_broken_module_or_fixture(check):
    files = {
        "tests/test_a.py": UNITTEST + "    @classmethod\n    def setUpClass(cls): 1/0",
        "tests/test_b.py": "import gone",
    }
    report = check("python -m unittest discover -s tests", files, status=1)
    assert [(test.id, test.file) for test in report.tests if test.outcome == "failed"] == [
        ("tests/test_a.py::T", "tests/test_a.py"),
        ("tests/test_b.py", "tests/test_b.py"),
    ]


@needs("tox")
def test_tests_are_named_under_tox(check):
    settings = f"""
[testenv]
skip_install = true
allowlist_externals = *
setenv =
    PYTHONPATH = src
    PYTEST_ADDOPTS = -q
commands =
    {sys.executable} -m pytest test_a.py
    python -m unittest test_b
"""
    files = {"tox.ini": settings, "test_a.py": "import m\n" + PASSING, "src/m.py": ""}
    report = check("VIRTUALENV_NO_SEED=1 tox -e py", {**files, "test_b.py": UNITTEST})
    assert outcomes(report)["test_a.py::test_a"] == "passed"
    assert outcomes(report)["test_b.py::T::test_b"] == "failed"
    assert {"tox.ini", "src/m.py"} <= set(report.loaded)


@needs("mocha")
@pytest.mark.parametrize("script", ["mocha spec", "mocha --no-warnings --bail spec"])
def test_mocha_names_each_test_and_each_file_that_fails_to_load(check, script):
    files = {"spec/a.js": JS, "spec/0.js": "syntax error"}
    assert outcomes(check(script, files, lenient=True, status=0)) == {
        "spec/0.js": "failed",
        "spec/a.js::s > a": "passed",
        "spec/a.js::s > b": "failed",
        "spec/a.js::s > c": "skipped",
    }


@needs("mocha")
def test_mocha_that_ends_early_is_unfinished(check):
    assert check("mocha", {"test/a.js": "process.exit(0)"}, status=0).unfinished == ("mocha",)


@needs("mocha")
def test_mocha_names_tests_that_run_in_parallel(check):
    report = check("mocha --parallel --jobs 2", {"test/a.js": JS}, status=1)
    assert outcomes(report)["test/a.js::s > b"] == "failed"
    assert counts(report) == (1, 1, 1)


CHOICE = """
describe('s', () => {
  it('a (1)', () => { fs.readFileSync('answer.txt'); fs.writeFileSync('out.txt', '') })
  it('a (1) b', () => { throw Error() })
})
"""
COMMONJS = "const fs = require('fs'); require('./helper.js');"
ESM = "import fs from 'node:fs'; import './helper.js';"
NODE_ESM = "import { describe, it } from 'node:test';" + ESM
JEST_THRESHOLD = (
    "module.exports = {collectCoverage: true, coverageThreshold: {global: {functions: 100}}}"
)


@pytest.mark.parametrize(
    ("script", "head", "settings"),
    [
        pytest.param("node --test", NODE + COMMONJS, {}, marks=needs("node")),
        pytest.param("node a.test.js", NODE_ESM, {}, marks=needs("node")),
        pytest.param(
            "node --test --experimental-test-coverage --test-coverage-functions=100",
            NODE_ESM,
            {},
            marks=needs("node"),
        ),
        pytest.param("jest", COMMONJS, {"jest.config.js": JEST_THRESHOLD}, marks=needs("jest")),
        pytest.param("mocha", ESM, {".mocharc.yml": "spec: '*.test.js'"}, marks=needs("mocha")),
        pytest.param(
            "vitest run --globals",
            ESM,
            {"vite.config.js": "export {default} from './base.js'", "base.js": "export default {}"},
            marks=needs("vitest"),
        ),
        pytest.param(
            "vitest run --globals; test -s r.json",
            ESM,
            {"vite.config.js": "export default {test: {reporters: 'json', outputFile: 'r.json'}}"},
            marks=needs("vitest"),
        ),
    ],
    ids=["node", "a script", "node with ESM", "jest", "mocha", "vitest", "vitest with reporters"],
)
def test_javascript_runners_run_chosen_tests_and_list_what_they_load(check, script, head, settings):
    files = {
        "package.json": '{"type": "module"}' if ESM in head else "{}",
        "a.test.js": head + CHOICE,
        "b.test.js": "syntax error",
        "helper.js": "function neverCalled() {}",
        "answer.txt": "",
        "unused.js": "",
    }
    report = check(script, files | settings, only=["a.test.js::s > a (1)"], status=0)
    assert outcomes(report) == {"a.test.js::s > a (1)": "passed"}
    assert set(report.loaded) - {"package.json"} == {
        "a.test.js",
        "helper.js",
        "answer.txt",
        *settings,
    }


@needs("vitest")
@pytest.mark.parametrize(("name", "status"), [("a.test.js::a", 1), ("b.test-d.ts::b", 0)])
def test_vitest_checks_types_only_if_a_chosen_test_is_of_types(check, name, status):
    files = {
        "a.test.js": "test('a', () => {});",
        "b.test-d.ts": "test('b', () => {});",
        "tsconfig.json": "{}",
        "checker": "#!/bin/sh\ntouch checked\n",
    }
    vitest = "vitest run --globals --typecheck --typecheck.checker=./checker"
    script = f"chmod +x checker; {vitest}; test -e checked"
    assert outcomes(check(script, files, only=[name], status=status)) == {name: "passed"}


@needs("node")
def test_only_nodes_warning_about_the_proxy_is_dropped(check):
    script = """
        export NODE_USE_ENV_PROXY=1 HTTP_PROXY=http://127.0.0.1:9
        NODE_OPTIONS= node -e '' 2>&1 | grep UNDICI-EHPA
        test -z "$(node -e '' 2>&1)"
        node -e 'process.emitWarning("another")' 2>&1 | grep another
    """
    check(script, {}, status=0)


@needs("node")
def test_a_node_test_file_that_runs_as_a_script_names_each_test(check):
    assert outcomes(check("node a.js", {"a.js": NODE + JS}, status=1)) == {
        "a.js::s > a": "passed",
        "a.js::s > b": "failed",
        "a.js::s > c": "skipped",
    }


def test_a_file_that_is_loaded_by_another_path_to_the_checkout_is_listed(check):
    script = 'mkdir ../other; ln -s "$PWD/src" ../other; PYTHONPATH="${PWD%/*}/other/src" pytest'
    report = check(script, {"test_a.py": "import m\n" + PASSING, "src/m.py": ""}, status=0)
    assert report.loaded == ("src/m.py", "test_a.py")
