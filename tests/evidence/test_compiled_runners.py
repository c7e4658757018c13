"""What is learnt from the real Go, cargo, nextest, CTest, prove and bats."""

import os
import subprocess
from pathlib import Path

import pytest

from keiyaku.checks.probes import Probe
from support.project import TOOLS, write

RUSTUP_HOME = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
needs = pytest.mark.needs


class Checkout:
    """Runs checks in one tree, so that each builds on what the last one compiled."""

    def __init__(self, room):
        self.room = room
        self.tree = room / "tree"
        self.tree.mkdir(parents=True)

    def run(self, script, files=None, *, lenient=False, only=(), only_failures=False):
        write(self.tree, files or {})
        subprocess.run(["rm", "-rf", self.room / "probes"], check=True)
        lenient = lenient or only_failures
        probe = Probe(self.room, self.tree, lenient=lenient, only=only, only_failures=only_failures)
        # `.ci/tools` has compiled Go's standard library into this cache.
        tools = {"RUSTUP_HOME": RUSTUP_HOME, "GOCACHE": f"{TOOLS.parent}/go/cache"}
        done = subprocess.run(
            ["bash", "-ec", f"exec 2>&1; {script}"],
            cwd=self.tree,
            env=probe.variables({**os.environ, **tools}),
            stdout=subprocess.PIPE,
        )
        self.status = done.returncode
        self.output = done.stdout.decode()
        print(self.output)
        probe.read_output(done.stdout)
        self.report = probe.report()
        assert len(self.report.tests) == sum(
            (self.report.passed, self.report.failed, self.report.skipped)
        )
        return {test.id: (test.file, test.outcome) for test in self.report.tests}

    def tests(self, *ids):
        return [test for test in self.report.tests if test.id in ids]


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "a room")


GO = {
    "sub/go.mod": "module example.com/m\ngo 1.20\n",
    "sub/p/a_test.go": """package p
import ("fmt"; "testing")
// func TestFails(t *testing.T) is in the other file.
func TestPrints(t *testing.T) { fmt.Print("no new-line") }
""",
    "sub/p/b_test.go": """package p
import "testing"
func TestFails(t *testing.T) { t.Run("s", func(t *testing.T) { t.Fatal(`the "reason" <é> \\n`) }) }
func TestSkips(t *testing.T) { t.Skip() }
""",
}
GO_TESTS = {
    "example.com/m/p::TestPrints": ("sub/p/a_test.go", "passed"),
    "example.com/m/p::TestFails": ("sub/p/b_test.go", "failed"),
    "example.com/m/p::TestFails/s": ("sub/p/b_test.go", "failed"),
    "example.com/m/p::TestSkips": ("sub/p/b_test.go", "skipped"),
}


@needs("go")
def test_go_names_each_file_and_prints_only_what_failed(checkout):
    assert checkout.run("go -C sub test -vet=off ./...", GO) == GO_TESTS
    assert checkout.status == 1
    assert not checkout.report.unfinished
    assert 'the "reason" <é> \\n\n' in checkout.output
    assert "TestPrints" not in checkout.output

    only = checkout.tests("example.com/m/p::TestPrints")
    assert list(checkout.run("cd sub; go test -vet=off ./...", only=only)) == [only[0].id]
    assert checkout.status == 0


@needs("go")
@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("go test -v", "no new-line--- PASS: TestPrints"),
        ("go test -json", '"Action":"pass"'),
        ("go test -failfast", "--- FAIL: TestFails"),
        (f"'{TOOLS}/go' test -v", "no new-line--- PASS: TestPrints"),
    ],
)
def test_go_is_read_however_it_is_asked_to_print(checkout, command, printed):
    assert checkout.run(f"cd sub; {command} -vet=off ./...", GO, lenient=True) == GO_TESTS
    assert not checkout.report.unfinished
    assert printed in checkout.output


@needs("go")
def test_a_go_test_that_crashes_its_package_fails_with_its_output(checkout):
    test = 'package p\nimport ("log"; "testing")\nfunc TestA(*testing.T) { log.Fatal("why") }'
    found = checkout.run("go test -vet=off", {"go.mod": "module m", "a_test.go": test})
    assert found == {"m::TestA": ("a_test.go", "failed")}
    assert "why" in checkout.output


GO_RED = """package p
import ("os"; "testing")
func TestMain(m *testing.M) { code := m.Run(); %s; os.Exit(code) }
func TestRed(t *testing.T) { %s }
func TestLater(t *testing.T) { %s }
func TestLeftOut(t *testing.T) { t.Fail() }
"""


@needs("go")
@pytest.mark.parametrize(
    ("after_the_tests", "red", "later", "passes"),
    [
        ("", "t.Fail()", "", True),
        ("", "os.Exit(3)", "", True),
        ("if code == 0 { code = 1 }", "t.Fail()", "", False),
        ("", "panic(1)", "t.Fail()", False),
    ],
)
def test_overlooking_a_go_test_overlooks_nothing_else(
    checkout, after_the_tests, red, later, passes
):
    files = {"go.mod": "module m", "a_test.go": GO_RED % (after_the_tests, red, later)}
    found = checkout.run("go test -vet=off -skip LeftOut", files, only_failures=True)
    assert found["m::TestRed"] == ("a_test.go", "failed")
    assert (checkout.status == 0) == passes
    assert ("m fails even when its failing tests are skipped" in checkout.output) != passes


@needs("cargo")
def test_a_failing_rust_test_does_not_hide_a_target_without_a_harness(checkout):
    files = {
        "Cargo.toml": '[package]\nname = "p"\nautotests = true\n[[test]]\nname = "own"\nharness = false',
        "tests/it.rs": "#[test] fn red() { panic!() }",
        "tests/own.rs": "fn main() { panic!() }",
    }
    assert checkout.run("cargo test --offline", files, only_failures=True) == {
        "it (tests/it.rs)::red": ("tests/it.rs", "failed"),
        "cargo test --test own": ("", "failed"),
    }


WORKSPACE = {
    "Cargo.toml": '[workspace]\nmembers = ["a", "b"]\nresolver = "2"',
    "a/Cargo.toml": '[package]\nname = "my-a"\nversion = "0.1.0"\nedition = "2021"',
    "a/src/lib.rs": "pub mod m;\n#[cfg(test)] mod tests;",
    "a/src/m.rs": "//! ```\n//! assert!(true);\n//! ```\n#[test] fn fails() { panic!() }",
    "a/src/tests.rs": "#[test] #[should_panic] fn p() { panic!() }\n#[test] #[ignore] fn i() {}",
    "a/tests/it.rs": "#[test] fn it() {}",
    "b/Cargo.toml": '[package]\nname = "b"\nversion = "0.1.0"\nedition = "2021"',
    "b/tests/it.rs": '#[test] fn it() { print!("no newline") }',
}


@needs("cargo")
@needs("cargo-nextest")
def test_cargo_and_nextest_name_each_tests_module_in_a_workspace(checkout):
    expected = {
        "my_a (a/src/lib.rs)::m::fails": ("a/src/m.rs", "failed"),
        "my_a (a/src/lib.rs)::tests::p": ("a/src/tests.rs", "passed"),
        "my_a (a/src/lib.rs)::tests::i": ("a/src/tests.rs", "skipped"),
        "it (a/tests/it.rs)::it": ("a/tests/it.rs", "passed"),
        "it (b/tests/it.rs)::it": ("b/tests/it.rs", "passed"),
        "my_a (doc)::a/src/m.rs - m": ("a/src/m.rs", "passed"),
    }
    assert checkout.run("cargo -q test --offline -- -q", WORKSPACE, lenient=True) == expected
    assert checkout.status == 0
    only = checkout.tests("my_a (a/src/lib.rs)::tests::p")
    assert list(checkout.run("cargo test --offline --tests", only=only)) == [only[0].id]
    found = checkout.run("cd b; cargo test -v --offline -- --nocapture --test-threads=1")
    assert found == {"it (b/tests/it.rs)::it": ("b/tests/it.rs", "passed")}

    assert checkout.run("cargo nextest run --offline -p my-a --lib 2>log", lenient=True) == {
        "my-a m::fails": ("a/src/m.rs", "failed"),
        "my-a tests::p": ("a/src/tests.rs", "passed"),
    }
    found = checkout.run("cargo nextest run --offline -p my-a --lib", lenient=True)
    assert found["my-a tests::i"] == ("a/src/tests.rs", "skipped")
    assert len(found) == 3

    junit = {".config/nextest.toml": '[profile.default.junit]\npath = "junit.xml"'}
    script = "cargo nextest run --offline -j1 --fail-fast --retries 1 --status-level fail"
    assert checkout.run(script, junit, lenient=True) == {
        "my-a m::fails": ("a/src/m.rs", "failed"),
        "my-a tests::p": ("a/src/tests.rs", "passed"),
        "my-a tests::i": ("a/src/tests.rs", "skipped"),
        "my-a::it it": ("a/tests/it.rs", "passed"),
        "b::it it": ("b/tests/it.rs", "passed"),
    }
    assert (checkout.tree / "target/nextest/default/junit.xml").exists()
    assert not checkout.report.unfinished
    checkout.run("cargo nextest run --offline", only=checkout.tests("my-a tests::p"))
    assert (checkout.status, checkout.report.passed) == (0, 1)

    broken = {"a/src/tests.rs": "#[test] fn p() { missing() }"}
    found = checkout.run("cargo test --offline --lib", broken, lenient=True)
    assert found == {"the build of a/src/tests.rs": ("a/src/tests.rs", "failed")}


@needs("cargo")
def test_a_lenient_run_does_not_hide_a_runner_that_never_started(checkout):
    checkout.run("cargo test --offline", {"Cargo.toml": "["}, lenient=True)
    assert checkout.report.unfinished == ("cargo test",)


CMAKE = """cmake_minimum_required(VERSION 3.19)
project(p C)
enable_testing()
add_test(NAME fails COMMAND sh ${CMAKE_SOURCE_DIR}/tests/fails.sh)
add_executable(a tests/test_a.c m.c)
add_test(NAME "a (c++)" COMMAND a)
add_test(disabled true)
add_test(missing no-such-program)
add_test(skips false)
add_test(silent true)
set_tests_properties(disabled PROPERTIES DISABLED 1)
set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 1)
set_tests_properties(silent PROPERTIES PASS_REGULAR_EXPRESSION word)
"""


@needs("ctest")
def test_ctest_names_each_test_and_only_those_that_ran_can_pass(checkout):
    files = {
        "CMakeLists.txt": CMAKE,
        "m.c": "int zero(void) { return 0; }",
        "tests/test_a.c": "int zero(void); int main(void) { return zero(); }",
        "tests/fails.sh": "false",
    }
    expected = {
        "ctest::a (c++)": ("tests/test_a.c", "passed"),
        "ctest::fails": ("tests/fails.sh", "failed"),
        "ctest::disabled": ("", "skipped"),
        "ctest::missing": ("", "failed"),
        "ctest::skips": ("", "skipped"),
        "ctest::silent": ("", "failed"),
    }
    script = "cmake -B build; cmake --build build; ctest --test-dir build -Q --stop-on-failure"
    assert checkout.run(script, files, lenient=True) == expected
    assert checkout.status == 0
    assert checkout.run("ctest --test-dir build >log 2>&1") == expected
    assert checkout.run("make -C build test") == expected
    assert not checkout.report.unfinished

    only = checkout.tests("ctest::a (c++)")
    script = "ctest --test-dir build --output-junit out.xml"
    assert list(checkout.run(script, only=only)) == [only[0].id]
    assert (checkout.tree / "build/out.xml").exists()

    assert checkout.run("ctest --test-dir tests") == {}
    assert checkout.report.runners == ("ctest",)


@needs("prove")
@pytest.mark.parametrize("command", ["prove", "prove -v -j2", "prove -Q"])
def test_prove_names_each_test_and_its_file(checkout, command):
    files = {
        "p/t/a.t": r'print "ok 1 - a\nok 2 - b # SKIP\nnot ok 3 - c # TODO\n1..3\n";',
        "p/t/short.t": r'print "1..2\nok 1 - a\n";',
        "p/t/exits.t": r'print "1..1\nok 1 - a\n"; exit 3;',
        "p/t/none.t": r'print "1..0 # SKIP all\n";',
    }
    assert checkout.run(f"cd p; {command}", files) == {
        "p/t/a.t::a": ("p/t/a.t", "passed"),
        "p/t/a.t::b": ("p/t/a.t", "skipped"),
        "p/t/a.t::c": ("p/t/a.t", "skipped"),
        "p/t/short.t::a": ("p/t/short.t", "passed"),
        "the plan of p/t/short.t": ("p/t/short.t", "failed"),
        "p/t/exits.t::a": ("p/t/exits.t", "passed"),
        "the exit status of t/exits.t": ("p/t/exits.t", "failed"),
        "p/t/none.t": ("p/t/none.t", "skipped"),
    }


@needs("prove")
def test_one_failing_test_does_not_account_for_two_failed_commands(checkout):
    checkout.run("prove; prove -M No::Such", {"t/a.t": r'print "1..1\nnot ok 1\n";'}, lenient=True)
    assert checkout.report.unfinished == ("TAP",)


@needs("bats")
def test_bats_names_each_test_and_its_file(checkout):
    files = {
        "test/a.bats": '@test "it works" { true; }\n@test "later" { skip why; }\n',
        "test/b.bats": "@test 'it works' { false; }\n",
    }
    assert checkout.run("bats --timing --report-formatter junit test", files, lenient=True) == {
        "test/a.bats::it works": ("test/a.bats", "passed"),
        "test/a.bats::later": ("test/a.bats", "skipped"),
        "test/b.bats::it works": ("test/b.bats", "failed"),
    }
    assert checkout.status == 0


@pytest.mark.parametrize(
    ("command", "head"),
    [
        pytest.param(
            "node --test --test-reporter=tap",
            "const { describe, it } = require('node:test');",
            marks=needs("node"),
        ),
        pytest.param("mocha --reporter tap a.test.js", "", marks=needs("mocha")),
        pytest.param("vitest run --globals --reporter=tap", "", marks=needs("vitest")),
    ],
)
def test_the_tap_of_a_runner_that_is_known_counts_once(checkout, command, head):
    test = "describe('s', () => { it('a', () => {}); it('b', () => { throw Error() }) })"
    checkout.run(command, {"package.json": "{}", "a.test.js": head + test})
    assert len(checkout.report.runners) == 1
    assert checkout.report.passed == 1
