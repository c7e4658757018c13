"""Tests that live inside source files, which cannot be put back whole."""

import ast
import re
from contextlib import suppress

_RUST_TESTS = re.compile(r"(?ms)^#\[cfg\(test\)\]\s*mod \w+ \{.*?^\}\n?")


def with_rust_tests_of(donor: str, body: str) -> str:
    """`body` with the test modules of `donor`, where both have some."""
    given = _RUST_TESTS.findall(donor)
    had = _RUST_TESTS.findall(body)
    if not (given and had) or given == had:
        return body
    return _RUST_TESTS.sub("", body) + "\n" + "".join(given)


def doctests(path: str, text: str) -> set[tuple[str, str]]:
    """Each example that expects something: its source, and what it expects."""
    import doctest  # It loads pdb and unittest, which is too slow for every command's start.

    found = set()
    with suppress(SyntaxError, ValueError, RecursionError):
        texts = [text]
        if path.endswith(".py"):
            texts = _strings_with_examples(text)
        for part in texts:
            for example in doctest.DocTestParser().get_examples(part):
                if example.want:
                    found.add((_plain(example.source), _plain(example.want)))
    return found


def _strings_with_examples(source: str) -> list[str]:
    strings = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and ">>>" in node.value:
            strings.append(node.value)
    return strings


def _plain(text: str) -> str:
    return " ".join(text.split())
