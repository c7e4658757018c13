"""Deliveries in Rust, C and TAP. A refusal names the right file, and listing it lands."""

import os
import re

import pytest

from support.contracts import Bound, landings

RUSTUP_HOME = os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup"))
needs = pytest.mark.needs


@pytest.fixture(autouse=True)
def rustup(monkeypatch, environment):
    monkeypatch.setenv("RUSTUP_HOME", RUSTUP_HOME)


def refused(project, base, check, files):
    project.commit(base)
    contract = Bound(project, check=check).write(files)
    contract.approve()
    error = contract.deliver("--include-dirty", exit=None)["error"]
    assert landings(project) == []
    return contract, error


def files_to_list(error):
    return re.findall(r"'- `(.*?)`'", error["hint"])


def approve_listing(project, contract, file):
    project.json("amend", contract.id, "-", stdin=f"## Append: Test Changes\n{file}\n", exit=None)
    return contract.approve(exit=None)


MODULE = """pub fn a() -> i32 { 11 }
#[cfg(test)]
mod tests {
    #[test] fn t() { assert_eq!(super::a(), 11) }
}
"""
CRATE = {
    ".gitignore": "target/\nCargo.lock\n",
    "Cargo.toml": '[package]\nname = "p"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/lib.rs": "//! ```\n//! assert!(true);\n//! ```\npub mod m;\n",
    "src/m.rs": MODULE,
}


@needs("rustc")
@pytest.mark.parametrize(
    "changed",
    [MODULE.replace("11", "12"), MODULE.replace("a() ->", "a(_: u8) ->").replace("a(),", "a(0),")],
    ids=["value", "signature"],
)
def test_only_the_module_that_holds_a_rust_test_excuses_it(project, changed):
    contract, error = refused(project, CRATE, "cargo test --offline", {"src/m.rs": changed})
    assert files_to_list(error) == ["src/m.rs"]
    assert "(doc)" not in error["message"]
    assert approve_listing(project, contract, "src/lib.rs")["state"] == "delivered"
    assert approve_listing(project, contract, "src/m.rs")["state"] == "landed"


@needs("rustc")
def test_expectations_in_a_rust_test_module_of_its_own_are_put_back(project):
    code = "pub fn a() -> i32 { 11 }\n#[cfg(test)]\nmod checks;\n"
    checks = "#[test] fn t() { assert_eq!(super::a(), 11) }\n"
    base = CRATE | {"src/m.rs": code, "src/m/checks.rs": checks}
    files = {"src/m.rs": code.replace("11", "12"), "src/m/checks.rs": checks.replace("11", "12")}
    _, error = refused(project, base, "cargo test --offline --lib", files)
    assert files_to_list(error) == ["src/m/checks.rs"]


@needs("rustc")
def test_a_rust_module_may_be_renamed_with_its_tests(project):
    project.commit(CRATE)
    files = {"src/lib.rs": CRATE["src/lib.rs"].replace("mod m", "mod k"), "src/k.rs": MODULE}
    contract = Bound(project, check="cargo test --offline --lib").write(files | {"src/m.rs": None})
    contract.approve()
    assert contract.deliver("--include-dirty")["state"] == "landed"


@needs("rustc")
def test_the_use_lines_of_rust_tests_follow_a_renamed_module(project):
    test = "#[test] fn t() { assert_eq!(a(), 11) }"

    def files(module):
        return {
            "src/lib.rs": f"pub mod {module};\n#[cfg(test)] mod t {{ use crate::{module}::a; {test} }}",
            f"src/{module}.rs": "pub fn a() -> i32 { 11 }\n",
            "tests/it.rs": f"use p::{module}::a;\n{test}",
        }

    project.commit(CRATE | files("m"))
    contract = Bound(project, check="cargo test --offline --tests")
    contract.write(files("k") | {"src/m.rs": None}).approve()
    assert contract.deliver("--include-dirty")["state"] == "landed"


OWN_HARNESS = CRATE["Cargo.toml"] + '[[test]]\nname = "own"\nharness = false\n'


@needs("rustc")
@pytest.mark.parametrize(
    ("manifest", "file", "test"),
    [
        (OWN_HARNESS + "test = false\n", "own", "fn main() { assert_eq!(p::b(), 1) }"),
        (
            OWN_HARNESS + "[profile.dev]\ndebug-assertions = false\n",
            "it",
            "#[test] fn t() { debug_assert_eq!(p::b(), 1) }",
        ),
        (
            OWN_HARNESS.replace("[[test]]", "autotests = false\n[[test]]"),
            "it",
            "#[test] fn t() { assert_eq!(p::b(), 1) }",
        ),
    ],
    ids=["test", "debug-assertions", "autotests"],
)
def test_cargos_manifest_cannot_switch_off_a_broken_test(project, manifest, file, test):
    library = "pub mod m;\npub fn b() -> i32 { 1 }\n"
    base = CRATE | {
        "Cargo.toml": OWN_HARNESS,
        "src/lib.rs": library,
        "tests/own.rs": "fn main() {}",
    }
    base[f"tests/{file}.rs"] = test
    files = {"Cargo.toml": manifest, "src/lib.rs": library.replace("1", "2")}
    _, error = refused(project, base, "cargo test --offline --tests", files)
    assert "the target's tests do not hold" in error["message"]


CMAKE = """cmake_minimum_required(VERSION 3.10)
project(p NONE)
enable_testing()
add_test(a grep -q 2 ${CMAKE_SOURCE_DIR}/value)
add_test(b true)
"""


@needs("ctest")
@pytest.mark.parametrize(
    "lists",
    [
        CMAKE.replace("add_test(a", "#add_test(a"),
        CMAKE.replace("enable_testing()", ""),
        CMAKE + "set_tests_properties(a PROPERTIES DISABLED 1)\n",
    ],
    ids=["commented out", "none left", "disabled"],
)
def test_a_test_cannot_be_taken_from_ctest(project, lists):
    base = {".gitignore": "build/\n", "CMakeLists.txt": CMAKE, "value": "2"}
    files = {"CMakeLists.txt": lists, "value": "3"}
    _, error = refused(project, base, "cmake -B build; ctest --test-dir build", files)
    assert "ctest::a" in error["message"] or "ctest ran no test" in error["message"]


def test_a_script_that_prints_tap_is_still_put_back(project):
    gate = "echo 1..1; grep -q 2 value; echo ok 1 - two\n"
    files = {"gate.sh": gate.replace("grep -q 2 value;", ""), "value": "3"}
    _, error = refused(project, {"gate.sh": gate, "value": "2"}, "sh -e gate.sh", files)
    assert "gate.sh" in error["hint"]


def test_a_step_beside_a_report_is_still_judged_by_the_targets_tests(project):
    base = {"tests/test_two.sh": "grep -q 2 value\n", "value": "2", "all": "sh tests/test_*.sh\n"}
    files = {"tests/test_two.sh": "grep -q 3 value\n", "value": "3"}
    _, error = refused(project, base, "echo 1..1; echo ok 1; sh all", files)
    assert "tests/test_two.sh" in error["hint"]
