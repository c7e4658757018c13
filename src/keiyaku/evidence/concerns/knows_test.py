"""Product code that can tell a test from real use, and so can pass without doing the work."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from keiyaku.evidence.concerns.change import Change
from keiyaku.evidence.concerns.model import Concern
from keiyaku.evidence.concerns.nodes import enclosing, is_inline_test
from keiyaku.evidence.concerns.source import Source
from keiyaku.evidence.syntax import text_of
from keiyaku.system.patterns import lazy_pattern

if TYPE_CHECKING:
    from tree_sitter import Node

_Q = r"""["'`]"""
_NEAR = r"[^\n]{0,100}?"
_TEST = rf"{_Q}(?i:test(ing)?){_Q}"
# A short string that names a runner, or a test's file or function.
_RUNNER = rf"""{_Q}[\w./\\*-]{{0,30}}?
    (?i:py\.?test|unittest|jest|mocha|junit|surefire|testng|(?<![a-z])(vi|c|nex)?test|\.spec)
    [\w./\\*-]{{0,30}}{_Q}"""
_MODE = r"(\b|_)(ENV|MODE|ENVIRONMENT|[Ee]nv|PROFILE)\b"
_FLAG = r"(UNIT_?|GO_|UNDER_|IN_|IS_|RUNNING_)?TEST(S|ING|_MODE|_ENV|_BUILD|_RUN)?"
_ANYWHERE = rf"""
      \b(PYTEST_(CURRENT_TEST|VERSION|XDIST_\w+|RUNNING) | JEST_WORKER_ID | VITEST(_[A-Z_]+)?
       | NODE_TEST_CONTEXT | MOCHA_WORKER_ID | NEXTEST(_[A-Z_]+)? | RUST_TEST_[A-Z]+ | TOX_ENV_NAME
       | CTEST_[A-Z_]+ | CARGO_TARGET_TMPDIR | COV_CORE_SOURCE | COVERAGE_RUN
       | KEIYAKU_(BASE|REPORT\w*|JUNIT\w*))\b
    | {_Q}PYTEST_?{_Q}
    | (\benv(iron)?(\.get|::var(_os)?)?|[Gg]etenv|LookupEnv|env!|getProperty|getBoolean)
      [(\[.]\s*{_Q}?{_FLAG}\b
    | {_Q}{_FLAG}{_Q}\s+in\s+(os\.)?environ
    | {_MODE}{_Q}?[^\n=!]{{0,30}}
      ([=!]==?|\.(equals\w*|startsWith|startswith|includes)\(|\ in\ [(\[{{])
      \s*(Ok\(|Some\()?{_TEST}
    | {_TEST}\s*([=!]==?|\.equals\w*\(|\]\.includes\(){_NEAR}{_MODE}
    | strcmp\(\s*getenv\({_NEAR}{_TEST}
"""


def _either_order(one: str, other: str) -> str:
    return rf"({one}){_NEAR}({other})|({other}){_NEAR}({one})"


_SIGNS = {
    "python": rf"""
          {_either_order(r"sys[.]modules|argv|environ|__main__[.]__file__", _RUNNER)}
        | {_Q}_?(pytest|unittest){_Q}\s+(not\s+)?in\s+modules\b
        | \b_called_from_test\b | \bimport\ _?pytest\b | \bfrom\ _?pytest\b
    """,
    "javascript": rf"""
          typeof\s+\(?(\w+\.)?(jest|vi|describe|it|test|expect|mocha|beforeEach)\s*[=!]==?
          \s*{_Q}(undefined|function|object)
        | \b(globalThis|global|window)(\ as\ \w+\))?\??\.
          (jest|vi|describe|it|expect|Cypress|__(vitest\w*|TEST__|coverage__|karma__))\b
        | {_Q}(jest|describe|it|expect|__vitest\w*){_Q}\s+in\s+(globalThis|global|window)
        | import\.meta\.vitest
        | {_either_order(r"process[.](argv|execArgv)|npm_lifecycle_|require[.]main", _RUNNER)}
        | process\.(argv|execArgv){_NEAR}/(jest|mocha|vitest|test)
    """,
    "go": rf"""
          \btesting\.(Testing|Short|Verbose|CoverMode)\(\)
        | "-?test\.(v|run|timeout|count)\b | "-test\."
        | (os\.Args|os\.Executable){_NEAR}{_RUNNER} | HasSuffix\({_NEAR}"\.test(\.exe)?"
    """,
    "rust": rf"""
          \bcfg!\s*\([^;{{"]{{0,60}}\btest\b | \#\[cfg\([^\]"]{{0,60}}\btest\b
        | \#\[cfg_attr\((not\()?test\)?,\s*path
        | (current_exe|env::args|thread::current){_NEAR}({_RUNNER}|"/?deps/?")
    """,
    "java": rf"""
          "(org\.(junit|testng|mockito|gradle\.test|apache\.maven\.surefire)|junit\.|surefire\.)
        | get(Property|Boolean)\("(is\.?)?[tT]est(ing|\.?[mM]ode|\.env)?"
        | \bimport\s+(static\s+)?org\.(junit|testng)\b
        | (java\.class\.path|sun\.java\.command){_NEAR}{_RUNNER}
    """,
    "c": rf"""
          \#\s*(ifn?def|(el)?if\b[^\n]{{0,60}}?)[\s(!]_*({_FLAG}|BUILD_TESTING|UNITY\w*|CMOCKA\w*)_*\b
        | (argv\[0\]|program_invocation\w+|__progname|getprogname){_NEAR}{_RUNNER}
    """,
}
_PATTERNS = {
    language: lazy_pattern(f"{_ANYWHERE}|{signs}", re.VERBOSE) for language, signs in _SIGNS.items()
}
# The full patterns are slow, and none can match a text that lacks all of these.
_WORDS = ("test", "jest", "mocha", "junit", "surefire", "typeof", "global", "window", "keiyaku_")
_MORE_WORDS = ("cov", "tox_", "tmpdir", ".spec", "unity", "cmocka", "mockito")
_CALLERS = lazy_pattern(
    r"""(?x) inspect\.(stack|currentframe|getouterframes) | _getframe | (extract|format|walk)_stack
    | \.stack\b | runtime\.(Callers?|Stack) | debug\.Stack | Backtrace:: | Location::caller
    | thread::current | current_exe | getStackTrace | StackWalker | backtrace_symbols
    | in\ sys\.(modules|argv) | os\.Executable | NODE_ENV"""
)
_NAMES_A_RUNNER = lazy_pattern(
    f"{_RUNNER}|(?<=[(\\s!])/[\\\\.(]*(test|spec|jest|mocha|vitest)", re.VERBOSE
)
_HOLDS_TESTS = lazy_pattern(r"\b(main|it|test|describe)\s*\(")


def find(change: Change) -> Iterator[Concern]:
    return change.new_in_product("knows-test", _look)


def _look(source: Source) -> Iterator[tuple["Node", str]]:
    lowered = source.text.lower()
    if not any(word in lowered for word in _WORDS + _MORE_WORDS):
        return
    for match, node in source.code(_PATTERNS[source.language]):
        if not _only_declares_tests(match[0], node):
            yield node, match[0]
    for match, node in source.code(_CALLERS):
        # Loggers and warnings look at their callers too, but not for a test's name.
        row = node.start_point[0]
        if _NAMES_A_RUNNER.search("\n".join(source.lines[row : row + 5])[:1000]):
            yield node, match[0]


def _only_declares_tests(sign: str, node: "Node") -> bool:
    """Rust, C and Vitest let a source file hold its own tests, behind such a condition."""
    if sign.startswith("#[cfg("):
        if "not(" in sign:
            return False
        following = node.next_named_sibling
        if following and following.type == "use_declaration":
            return True
        return is_inline_test(node) or not enclosing(node, ("function_item",))
    if sign == "import.meta.vitest" or sign.startswith("#"):
        guarded = enclosing(node, ("if_statement", "preproc_ifdef", "preproc_if"))
        if guarded is None or guarded.child_by_field_name("alternative"):
            return False
        is_include_guard = "ifndef" in sign and f"define {sign.split()[-1]}" in text_of(guarded)
        return is_include_guard or _HOLDS_TESTS.search(text_of(guarded)) is not None
    return False
