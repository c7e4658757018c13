"""A Rust test of the target's, with its `use` lines following the product to where it has moved.

The rule is that of `moved_imports`: the old place no longer has the name, and the new place is the
product's source and the only one that the name can have moved to.
"""

import posixpath
import re
import tomllib
from collections.abc import Callable, Collection, Iterator
from typing import Protocol

from msgspec import Struct

from keiyaku.evidence.tests import inline, rust_items
from keiyaku.evidence.tests.moved_names import MovedNames

_USE = r"\b(?P<word>(?:pub(?:\([^)]*\))?\s+)?use)\s+(?P<tree>[\w\s:{},*#]+);"
_ITEM = r"\b(?:fn|struct|enum|union|trait|type|const|static|mod|macro_rules!)\s+(?:mut\s+)?(\w+)"


class Files(Protocol):
    """The target's, or the delivery's."""

    @property
    def paths(self) -> Collection[str]: ...

    @property
    def read(self) -> rust_items.Read: ...

    @property
    def has_role(self) -> Callable[[str], object]: ...

    def ending_in(self, *tails: str) -> list[str]: ...


class _Use(Struct, frozen=True):
    path: tuple[str, ...]
    binds: str

    def __str__(self) -> str:
        if self.binds == self.path[-1]:
            return "::".join(self.path)
        return f"{'::'.join(self.path)} as {self.binds}"


class _Place(Struct, frozen=True):
    file: str
    is_module: bool  # Whether the path names the file itself, and not something in it.


class RustUses:
    def __init__(self, path: str, target: Files, delivery: Files, names: MovedNames) -> None:
        self._path = path
        self._target = target
        self._delivery = delivery
        self._names = names

    def follow(self, before: str, after: str) -> str:
        old = _all_uses(before)
        new = _all_uses(after)
        gained = [use for use in new if use not in old]
        moved = {}
        for use in old:
            if use not in new:
                successor = self._successor(use, gained, set(re.findall(r"\w+", before)))
                if successor:
                    moved[use] = _Use(successor.path, use.binds)
                    gained.remove(successor)
        text = before
        for statement in reversed(_statements(before)):
            uses = list(_flattened(statement["tree"]))
            if not moved.keys().isdisjoint(uses):
                # It stays one statement, so that an attribute before it covers as much as it did.
                listed = ", ".join(str(moved.get(use, use)) for use in uses)
                start, end = statement.span()
                text = f"{text[:start]}{statement['word']} {{{listed}}};{text[end:]}"
        return text

    def _successor(self, old: _Use, gained: list[_Use], words: set[str]) -> _Use | None:
        """A module may have a new name. Anything within a module must keep its own."""
        was = self._place(old, self._target)
        if not was or not _is_product(was.file, self._target) or self._place(old, self._delivery):
            return None
        used = {old.path[-1]}
        if was.is_module:
            used = words
        found = []
        for new in gained:
            now = self._place(new, self._delivery)
            if not now or now.is_module != was.is_module:
                continue
            if (old.path[-1] == "*") != (new.path[-1] == "*"):
                continue
            if now.is_module and not self._took_over(was.file, now.file, words):
                continue
            if not now.is_module and new.path[-1] != old.path[-1]:
                continue
            is_plain = self._names.is_plain(used, [was.file], [now.file])
            if is_plain and _is_product(now.file, self._delivery):
                found.append(new)
        if len(found) == 1:
            return found[0]
        return None

    def _took_over(self, old: str, new: str, words: set[str]) -> bool:
        """Whether a new module has all that the test may have used of the old one."""
        wanted = _names_in(old, self._target) & words
        return new not in self._target.paths and wanted <= _names_in(new, self._delivery)

    def _place(self, use: _Use, side: Files) -> _Place | None:
        """None if the path leads to nothing among this side's files."""
        root = self._root(use.path[0], side)
        if not root:
            return None
        file = rust_items.ModuleTree(side.read).file_of(root, "::".join((*use.path[1:], "")))
        depth = _depth(file, root, use.path, side)
        rest = use.path[depth + 1 :]
        if rest in ((), ("*",)):
            return _Place(file, is_module=True)
        if _names_in(file, side).issuperset(set(rest[:-1]) | {rest[0]}):
            return _Place(file, is_module=False)
        return None

    def _root(self, crate: str, side: Files) -> str:
        """The root file of the crate with this name, or of the test's own for `crate`."""
        manifests = side.ending_in("Cargo.toml")
        for manifest in sorted(manifests, key=len, reverse=True):
            directory = manifest.removesuffix("Cargo.toml")
            try:
                table = tomllib.loads(side.read(manifest) or "")
                library = table.get("lib", {})
                name = library.get("name") or table["package"]["name"].replace("-", "_")
                roots = [posixpath.normpath(directory + library.get("path", "src/lib.rs"))]
            except (ValueError, LookupError, TypeError, AttributeError):
                continue
            if crate == "crate" and self._path.startswith(f"{directory}src/"):
                roots.append(f"{directory}src/main.rs")
            elif crate != name:
                continue
            return next((root for root in roots if root in side.paths), "")
        return ""


def _depth(file: str, root: str, path: tuple[str, ...], side: Files) -> int:
    """How many of the path's modules it takes to reach this file."""
    modules = rust_items.ModuleTree(side.read)
    for depth in range(len(path)):
        if modules.file_of(root, "::".join((*path[1 : depth + 1], ""))) == file:
            return depth
    return 0


def _is_product(file: str, side: Files) -> bool:
    return not side.has_role(file) and not inline.is_rust_test_file(file, side.paths, side.read)


def _names_in(file: str, side: Files) -> set[str]:
    """What a file declares or exports, outside the modules and functions that are its tests."""
    text = side.read(file) or ""
    code = rust_items.blanked(text)
    for item in rust_items.items(text):
        if item.only_in_tests:
            code = code[: item.start] + " " * (item.end - item.start) + code[item.end :]
    names = set(re.findall(_ITEM, re.sub(r"\bconst(?=\s+(unsafe\s+)?fn\b)", "", code)))
    for statement in re.finditer(_USE, code):
        if statement["word"].startswith("pub"):
            names.update(use.binds for use in _flattened(statement["tree"]))
    return names


def _statements(text: str) -> list[re.Match[str]]:
    return list(re.finditer(_USE, rust_items.blanked(text)))


def _all_uses(text: str) -> list[_Use]:
    found: list[_Use] = []
    for statement in _statements(text):
        found += _flattened(statement["tree"])
    return list(dict.fromkeys(found))


def _flattened(tree: str) -> Iterator[_Use]:
    """`a::{self, b as c}` holds `a`, and `a::b` under the name `c`."""
    prefixes: list[list[str]] = [[]]
    words: list[str] = []
    for token in re.findall(r"[\w#]+|[{},*]", f"{tree},"):
        if token == "{":
            prefixes.append(prefixes[-1] + words)
            words = []
        elif token in (",", "}"):
            if words:
                yield _use(prefixes[-1] + words)
            words = []
            if token == "}" and len(prefixes) > 1:
                prefixes.pop()
        else:
            words.append(token)


def _use(words: list[str]) -> _Use:
    alias = ""
    if len(words) > 2 and words[-2] == "as":
        alias = words[-1]
        words = words[:-2]
    if len(words) > 1 and words[-1] == "self":
        words = words[:-1]
    return _Use(tuple(words), alias or words[-1])
