"""Which parts of Rust source are tests, and which file holds a test."""

import pytest

from keiyaku.evidence.tests.inline import is_rust_test_file, with_rust_tests_of
from keiyaku.evidence.tests.rust_items import ModuleTree

CRATE = {
    "src/lib.rs": """
        // #[cfg(test)]
        pub mod a;
        #[cfg(test)] #[allow(unused)] pub(crate) mod tests;
        #[cfg(not(test))] mod real;
        #[cfg(any(test, feature = "x"))] mod shared;
        #[cfg(all(unix, test))] mod unix;
        #[cfg(test)] use std::fmt;
        mod after;
        mod whole;
        const TEXT: &str = r#"} " mod nothing; /* "#;
        mod outer { const C: char = '}'; #[cfg(test)] mod inner; }
    """,
    "src/a.rs": '#[cfg(test)] mod checks;\n#[cfg(test)]\n#[path = "a_cases.rs"]\nmod cases;',
    "src/a/checks.rs": "",
    "src/a_cases.rs": "",
    "src/tests/mod.rs": "mod deep;",
    "src/tests/deep.rs": "",
    "src/real.rs": "",
    "src/shared.rs": "",
    "src/unix.rs": "",
    "src/after.rs": "",
    "src/whole.rs": "#![cfg(test)]",
    "src/outer/inner.rs": "",
}


def test_files_that_only_tests_compile_are_test_files():
    assert {path for path in CRATE if is_rust_test_file(path, CRATE, CRATE.get)} == {
        "src/a/checks.rs",
        "src/a_cases.rs",
        "src/tests/mod.rs",
        "src/tests/deep.rs",
        "src/unix.rs",
        "src/whole.rs",
        "src/outer/inner.rs",
    }


@pytest.mark.parametrize(
    ("test", "file"),
    [
        ("t", "src/lib.rs"),
        ("a", "src/lib.rs"),
        ("outer::t", "src/lib.rs"),
        ("a::inline::t", "src/a.rs"),
        ("a::checks::t", "src/a/checks.rs"),
        ("a::cases::t::case_1", "src/a_cases.rs"),
        ("tests::deep::t", "src/tests/deep.rs"),
        ("outer::inner::t", "src/outer/inner.rs"),
    ],
)
def test_a_test_is_in_the_file_of_its_module(test, file):
    assert ModuleTree(CRATE.get).file_of("src/lib.rs", test) == file


@pytest.mark.parametrize(
    "tests",
    [
        "#[cfg(test)]\nmod tests {\n    #[test] fn t() { assert!(N) }\n}",
        "#[cfg(test)] #[allow(unused)] pub mod tests { #[test] fn t() { assert!(N) } }",
        '#[cfg(all(test, unix))]\nmod tests {\nconst S: &str = "\n}\n";\n#[test] fn t() { N }\n}',
        "mod inner {\n    #[cfg(test)]\n    mod tests { #[test] fn t() { N } }\n}",
        "#[tokio::test]\nasync fn t() { assert!(N) }",
    ],
)
def test_tests_are_put_back_however_they_are_written(tests):
    old = tests.replace("N", "1")
    grafted = with_rust_tests_of(f"fn f() {{ 1 }}\n{old}", f"fn f() {{ 2 }}\n{tests}")
    assert grafted == f"fn f() {{ 2 }}\n{old}"


@pytest.mark.parametrize(
    "now", ["#[cfg(test)] mod tests;", "#[cfg(test)] mod renamed { #[test] fn t() { 2 } }"]
)
def test_a_test_module_that_is_moved_out_or_renamed_comes_back(now):
    old = "#[cfg(test)] mod tests { #[test] fn t() { 1 } }"
    assert with_rust_tests_of(old, now).strip() == old
