"""Tests that live inside source files, which cannot be put back whole."""

import ast
import posixpath
from collections.abc import Collection, Iterator
from contextlib import suppress

from keiyaku.evidence.tests import rust_items
from keiyaku.evidence.tests.rust_items import ModuleFile, Read, RustItem


def is_rust_test_file(path: str, paths: Collection[str], read: Read) -> bool:
    """Whether Rust compiles this file only for tests, as it does for `#[cfg(test)] mod tests;`.

    Ask it of the target, whose files are `paths`. Such a file can be put back whole. A new one
    must stay, since the code that declares it would not compile without it.
    """
    return path.endswith(".rs") and path in paths and _only_tests_use(path, paths, read, ())


def _only_tests_use(path: str, paths: Collection[str], read: Read, below: tuple[str, ...]) -> bool:
    if path in below:
        return False
    if rust_items.is_only_for_tests(read(path) or ""):
        return True
    for parent in _possible_parents(path, paths):
        declarations = _declarations_of(path, parent, read)
        if declarations:
            if all(item.only_in_tests for item in declarations):
                return True
            return _only_tests_use(parent, paths, read, (*below, path))
    return False


def _possible_parents(path: str, paths: Collection[str]) -> Iterator[str]:
    """The usual places come first. With `#[path]`, any file beside it or above may declare it."""
    if posixpath.basename(path) in ("lib.rs", "main.rs", "build.rs"):
        return
    directory = posixpath.dirname(path.removesuffix("/mod.rs"))
    usual = [posixpath.join(directory, name) for name in ("lib.rs", "main.rs", "mod.rs")]
    usual.append(f"{directory}.rs")
    yield from (parent for parent in usual if parent in paths)
    for parent in paths:
        if parent.endswith(".rs") and parent not in usual:
            its_directory = parent[: parent.rfind("/") + 1]
            if path.startswith(its_directory):
                yield parent


def _declarations_of(path: str, parent: str, read: Read) -> list[RustItem]:
    # The root of a crate, which may have any name, keeps its modules beside it.
    as_root = ModuleFile(parent, posixpath.dirname(parent))
    as_module = ModuleFile(parent, parent.removesuffix(".rs"))
    found = []
    for item in rust_items.items(read(parent) or ""):
        if item.kind != "file module":
            continue
        places = rust_items.places_of(item, as_root) + rust_items.places_of(item, as_module)
        if any(place.path == path for place in places):
            found.append(item)
    return found


def with_rust_tests_of(donor: str, body: str) -> str:
    """`body` with the test modules and test functions of `donor`, where both have some."""
    if not _rust_tests(body):
        return body
    return given_rust_tests_of(donor, body)


def only_rust_tests(text: str) -> str:
    return "\n".join(text[item.start : item.end] for item in _rust_tests(text))


def without_rust_tests(text: str) -> str:
    for item in reversed(_rust_tests(text)):
        text = text[: item.start] + text[item.end :]
    return text


def given_rust_tests_of(donor: str, body: str) -> str:
    """Like `with_rust_tests_of`, but `body` need have no tests of its own."""
    given = _rust_tests(donor)
    had = _rust_tests(body)
    if not given:
        return body
    # Several items can share a name, each for its own platform.
    unplaced: dict[tuple[str, ...], list[str]] = {}
    for item in given:
        unplaced.setdefault(item.names, []).append(donor[item.start : item.end])
    parts = []
    position = 0
    for item in had:
        parts.append(body[position : item.start])
        position = item.end
        own = body[item.start : item.end]
        if unplaced.get(item.names):
            parts.append(unplaced[item.names].pop(0))
        elif not rust_items.TEST_ATTRIBUTE.search(own):
            parts.append(own)  # The tests of other files may use a new module of helpers.
    parts.append(body[position:])
    for names, sources in unplaced.items():
        if len(names) == 1:
            parts += [f"\n{source}\n" for source in sources]
    return "".join(parts)


def _rust_tests(text: str) -> list[RustItem]:
    """The outermost items that are compiled only for tests."""
    found: list[RustItem] = []
    for item in rust_items.items(text):
        if item.only_in_tests and not (found and item.start < found[-1].end):
            found.append(item)
    return found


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
