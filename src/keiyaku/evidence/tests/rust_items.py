"""The modules and test functions of Rust source, and which file holds each module."""

import posixpath
import re
from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from keiyaku.system.patterns import lazy_pattern

Read = Callable[[str], str | None]

_NOT_CODE = lazy_pattern(
    r"""//[^\n]* | /\*
      | \b[bc]?r(?P<hashes>\#*)".*?"(?P=hashes)
      | "(?:[^"\\]|\\.)*+"
      | '(?:[^'\\]|\\[^'][^']{0,8}|\\')'""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_EDGE = lazy_pattern(r"/\*|\*/")
_BRACKET = lazy_pattern(r"[][{}]")
_TOKEN = lazy_pattern(r"\#\s*\[|[{};]|\b(?P<kind>mod|fn)\s+(?:r\#)?(?P<name>\w+)")
_BODY = lazy_pattern(r"[\[{;]")
_ONLY_IN_TESTS = r"\s*\[\s*cfg\s*\(\s*(?:all\s*\((?:(?:[^()]|\([^()]*\))*,)?\s*)?test\s*[,)]"
_PATH = lazy_pattern(r'#\s*\[\s*path\s*=\s*"([^"]*)"')
TEST_ATTRIBUTE = lazy_pattern(r"#\s*\[\s*(?:\w+::)*(?:test|rstest|test_case|quickcheck)\b")


class RustItem(Struct, frozen=True):
    """A module, or a function that is marked as a test."""

    kind: Literal["inline module", "file module", "test"]
    names: tuple[str, ...]  # The inline modules around it, and then its own name.
    only_in_tests: bool  # By its own attributes, or by those of a module around it.
    path: str  # What a `#[path]` attribute says, if it has one.
    start: int  # Where its first attribute starts.
    end: int


class ModuleFile(Struct, frozen=True):
    path: str
    directory: str  # Where the files of its own modules are.


def items(text: str) -> list[RustItem]:
    """In the order of the source, so a module comes before what it holds."""
    code = blanked(text)
    found: list[RustItem] = []
    around: list[RustItem] = []
    position = 0
    start = None  # Of the attributes that have been read since the last item.
    while token := _TOKEN.search(code, position):
        position = token.end()
        if token[0].startswith("#"):
            if start is None:
                start = token.start()
            position = _after_group(code, position - 1)
            continue
        if token["kind"]:
            around = [module for module in around if module.end > position]
            item = _item(text, code, token, start, around)
            if item:
                found.append(item)
            if item and item.kind == "inline module":
                around.append(item)
        start = None
    return found


def is_only_for_tests(text: str) -> bool:
    """Whether the whole file says `#![cfg(test)]`."""
    head = blanked(text).partition("{")[0]
    return re.search(f"#!{_ONLY_IN_TESTS}", head) is not None


def places_of(item: RustItem, parent: ModuleFile) -> list[ModuleFile]:
    """Where the compiler looks for the module that `mod name;` declares in `parent`."""
    directory = posixpath.join(parent.directory, *item.names[:-1])
    if item.path:
        if len(item.names) == 1:
            directory = posixpath.dirname(parent.path)
        path = posixpath.normpath(posixpath.join(directory, item.path))
        return [ModuleFile(path, posixpath.dirname(path))]
    own = posixpath.join(directory, item.names[-1])
    return [ModuleFile(f"{own}.rs", own), ModuleFile(f"{own}/mod.rs", own)]


class ModuleTree:
    """Follows `mod` declarations from the root file of a crate."""

    def __init__(self, read: Read) -> None:
        self._read = read
        self._declared: dict[str, list[RustItem] | None] = {}  # None if there is no such file.

    def file_of(self, root: str, test: str) -> str:
        """The file that holds a test such as `a::tests::b`, as far as it can be followed."""
        file = ModuleFile(root, posixpath.dirname(root))
        names = tuple(name.removeprefix("r#") for name in test.split("::"))
        while True:
            declared = self._declarations(file.path) or []
            modules = [item for item in declared if names[:-1][: len(item.names)] == item.names]
            places = []
            for module in modules:
                places += places_of(module, file)
            existing = {place for place in places if self._declarations(place.path) is not None}
            if len(existing) != 1:
                return file.path
            file = existing.pop()
            names = names[len(modules[0].names) :]

    def _declarations(self, path: str) -> list[RustItem] | None:
        if path not in self._declared:
            text = self._read(path)
            self._declared[path] = None
            if text is not None:
                self._declared[path] = [item for item in items(text) if item.kind == "file module"]
        return self._declared[path]


def _item(
    text: str, code: str, token: re.Match[str], start: int | None, around: list[RustItem]
) -> RustItem | None:
    if start is None:
        visibility = re.search(r"pub(\([^)]*\))?\s+$", code[: token.start()][-80:])
        start = token.start()
        if visibility:
            start -= len(visibility[0])
    attributes = code[start : token.start()]
    is_function = token["kind"] == "fn"
    if is_function and not TEST_ATTRIBUTE.search(attributes):
        return None
    body = _BODY.search(code, token.end())
    while body and body[0] == "[":  # An array's type holds a semicolon.
        body = _BODY.search(code, _after_group(code, body.start()))
    if not body:
        return None

    names: tuple[str, ...] = (token["name"],)
    only_in_tests = is_function or re.search(f"#{_ONLY_IN_TESTS}", attributes) is not None
    if around:
        names = around[-1].names + names
        only_in_tests = only_in_tests or around[-1].only_in_tests
    if body[0] == ";":
        path = ""
        attribute = _PATH.search(text, start, token.start())
        if attribute:
            path = attribute[1]
        return RustItem("file module", names, only_in_tests, path, start, body.end())
    end = _after_group(code, body.start())
    if is_function:
        return RustItem("test", names, only_in_tests, "", start, end)
    return RustItem("inline module", names, only_in_tests, "", start, end)


def _after_group(code: str, opening: int) -> int:
    depth = 0
    for bracket in _BRACKET.finditer(code, opening):
        if bracket[0] in "[{":
            depth += 1
        else:
            depth -= 1
        if depth == 0:
            return bracket.end()
    return len(code)


def blanked(text: str) -> str:
    """The text with spaces in place of its comments and literals, so positions stay the same."""
    parts = []
    position = 0
    while found := _NOT_CODE.search(text, position):
        end = found.end()
        if found[0] == "/*":
            end = _after_comment(text, found.start())
        parts += [text[position : found.start()], " " * (end - found.start())]
        position = end
    return "".join(parts) + text[position:]


def _after_comment(text: str, opening: int) -> int:
    """Rust's block comments nest."""
    depth = 0
    for edge in _COMMENT_EDGE.finditer(text, opening):
        if edge[0] == "/*":
            depth += 1
        else:
            depth -= 1
        if depth == 0:
            return edge.end()
    return len(text)
