"""What part a file plays in testing, as far as its text tells."""

import ast
import re

from keiyaku.system.patterns import lazy_pattern

CODE_ENDINGS = tuple(
    """.py .pyi .pyx .js .jsx .mjs .cjs .ts .tsx .mts .cts .vue .svelte .sh .bash .rb .pl .pm .t
    .php .lua .go .rs .java .kt .scala .cs .swift .dart .ex .exs .c .cc .cpp .cxx .h .hpp""".split()
)
# Every text that `is_helper` accepts matches this, whatever its case. Git can search for it.
HELPER_HINT = "assert|expect|test|chai|sinon|junit|hypothesis|rspec|cmocka|unity|check"

_PYTHON_LIBRARY = lazy_pattern(r"(?m)^\s*(import|from) (pytest|unittest|hypothesis|nose2?)\b")
# These are compiled when they are first used, since most deliveries never need them.
_LIBRARY = r"""(?mx)
      (from|require\(|import)\s*["'](chai|vitest|sinon|expect|uvu|tape?|ava|@jest/globals
        |node:test|@testing-library/[\w-]+|minitest[\w/]*|rspec[\w/]*)["']
    | \bassert\.(strict\.)?(equal|\w+Equal|throws|rejects|match)\b | \bexpect\(.*\)\.(to|not)
    | ^\s*(import\s+)?"testing"$ | ^import\s+(static\s+)?org\.(junit|assertj|testng)
    | ^\#\s*include\s*[<"](gtest/|gmock/|catch2/|cmocka\.h|unity\.h|check\.h)
    | ^\s*(function\s+)?assert\w*\s*\(\)\s*\{
"""
_DEFINES_TESTS = r"""(?mx)
      ^\s*(async\s+)?def\s+test | \bTestCase\b | \b(it|test|describe|specify)[\s(.]
    | \bassert | \bexpect\b | @Test\b | \bTEST\w*\( | ^func\s+Test | \b(not\ )?ok\b"""


def holds_only_tests(path: str, text: str) -> bool:
    """Asked of a file that a runner names as a test's. The product's own files can hold tests too,
    as doctests and Rust's unit tests do, and a linter's report may name any file."""
    if path.endswith(".rs") or not path.endswith(CODE_ENDINGS) or "import.meta.vitest" in text:
        return False
    if path.endswith(".py"):
        if re.search(r"(?m)^\s*(async )?def test|^class .*(Test|TestCase\))", text):
            return True
        return ">>>" not in text and is_helper(path, text)
    return bool(re.search(_DEFINES_TESTS, text))


def is_helper(path: str, text: str) -> bool:
    """Whether it uses a test library, or has a function that is there to assert."""
    if not path.endswith(".py"):
        return bool(re.search(_LIBRARY, text))
    if _PYTHON_LIBRARY.search(text):
        return True
    module = parse_python(text)
    if module is None:
        return False
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and _is_there_to_assert(node):
            return True
    return False


def parse_python(text: str) -> ast.Module | None:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _is_there_to_assert(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    """The product asserts too, but on its way to returning or storing something."""
    nodes = list(ast.walk(function))
    if not any(_asserts(node) for node in nodes):
        return False
    if re.match(r"_?(assert|expect|check|verify)", function.name):
        return True
    return not any(_has_a_result(node) for node in nodes)


def _asserts(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return node.id == "AssertionError"
    if isinstance(node, ast.Attribute):
        return node.attr.startswith("assert")
    return isinstance(node, ast.Assert)


def _has_a_result(node: ast.AST) -> bool:
    if isinstance(node, ast.Return | ast.Yield):
        return node.value is not None and not isinstance(node.value, ast.Constant)
    return isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store)
