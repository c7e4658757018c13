"""Tests that live inside source files, which cannot be put back whole."""

import re
from contextlib import suppress

_RUST_TESTS = re.compile(r"(?ms)^#\[cfg\(test\)\]\s*mod \w+ \{.*?^\}\n?")


def with_rust_tests_of(donor: str, body: str) -> str:
    """`body` with the test modules of `donor`, where both have some."""
    given, had = _RUST_TESTS.findall(donor), _RUST_TESTS.findall(body)
    if not (given and had) or given == had:
        return body
    return _RUST_TESTS.sub("", body) + "\n" + "".join(given)


def doctests(path: str, text: str) -> set[tuple[str, str]]:
    """Each example that expects something: its source, and what it expects."""
    import ast
    import doctest

    found = set()
    with suppress(SyntaxError, ValueError, RecursionError):
        texts = [text]
        if path.endswith(".py"):
            constants = (n.value for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Constant))
            texts = [value for value in constants if isinstance(value, str) and ">>>" in value]
        for part in texts:
            examples = doctest.DocTestParser().get_examples(part)
            found |= {(_plain(e.source), _plain(e.want)) for e in examples if e.want}
    return found


def _plain(text: str) -> str:
    return " ".join(text.split())
