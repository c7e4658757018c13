"""A test of the target's, with its imports following the product's code to where it has moved.

An import follows only if the old place was the product's and no longer has the name, and the new
place is the product's source and the only one that the name can have moved to. Otherwise a test
could be pointed at a stand-in.
"""

import ast
import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from functools import partial

from msgspec import Struct

from keiyaku.evidence.tests.file_contents import is_helper, parse_python
from keiyaku.evidence.tests.moved_names import MovedNames
from keiyaku.evidence.tests.moved_uses import RustUses
from keiyaku.system.patterns import lazy_pattern

_IMPORT_LINE = lazy_pattern(
    r"""(?x)
      (?: \bfrom | \bimport\(? | \brequire(?:_relative)?\(? | \.mock\( | \#\s*include )
        \s* ["'<] (?P<quoted>[\w./@-]+) ["'>]
    | ^\s* (?:import\s+)? (?:\w+\s+)? " (?P<go>[\w./-]+/[\w.-]+) " \s*$
    | ^import \s+ (?P<dotted>\w+(?:\.\w+)+) ;? \s*$
    | ^\s* (?:source|\.) \s+ (?P<sourced>[\w./-]+) \s*$
    """
)
_ENDINGS = ("", ".js", ".ts", ".mjs", ".cjs", ".jsx", ".tsx", ".rb", "/index.js", "/index.ts")
_GO_PACKAGE = lazy_pattern(r"(?m)^package \w+")
_GO_FUNCTION = lazy_pattern(r"(?m)^func (\w+)[(\[](?:.*\}$|.*\n(?:(?:[\t )].*)?\n)*\}$)\n?")


class Side(Struct, frozen=True):
    """The target, or the delivery."""

    paths: Collection[str]
    read: Callable[[str], str | None]
    has_role: Callable[[str], object]  # Whether a file takes part in testing.

    def is_product(self, files: Sequence[str]) -> bool:
        for file in files:
            if self.has_role(file) or is_helper(file, self.read(file) or ""):
                return False
        return bool(files)

    def ending_in(self, *tails: str) -> list[str]:
        within = tuple(f"/{tail}" for tail in tails)
        return [path for path in self.paths if path in tails or path.endswith(within)]


def with_moved_imports(
    path: str, before: str, after: str, target: Side, delivery: Side, names: MovedNames
) -> str:
    """The target's test `before`, with those imports of the delivery's `after` that may follow."""
    if path.endswith(".py"):
        return _PythonImports(path, target, delivery, names).follow(before, after)
    if path.endswith(".rs"):
        return RustUses(path, target, delivery, names).follow(before, after)
    old_lines = before.splitlines(keepends=True)
    new_lines = after.splitlines(keepends=True)
    kept = set(old_lines) & set(new_lines)
    gained = [line for line in new_lines if line not in kept and _IMPORT_LINE.search(line)]
    is_plain = partial(names.is_plain, _words(before))
    lines = []
    for line in old_lines:
        if line not in kept:
            line = _followed(path, line, gained, target, delivery, is_plain)
        lines.append(line)
    return "".join(lines)


def with_go_package_of(donor: str, test: str) -> str:
    """A Go test that has moved with its package must declare the package's new name."""
    clause = _GO_PACKAGE.search(donor)
    if not clause:
        return test
    return _GO_PACKAGE.sub(clause[0], test, count=1)


def without_promoted_helpers(before: str, after: str, package: str) -> str:
    """A Go test without the functions that its package's source now has, letter for letter.

    Go refuses to compile a package that declares a function twice.
    """
    text = before
    for function in _GO_FUNCTION.finditer(before):
        declared = re.findall(rf"(?m)^func {function[1]}[(\[]", package)
        if len(declared) == 1 and f"\n{function[0].rstrip()}\n" in f"{package}\n":
            text = text.replace(function[0], "")
    if text == before:
        return before
    # It also refuses an import that is no longer used.
    for line in re.finditer(r'(?m)^(?:import |\t)"(?:[\w.-]+/)*(\w+)"\n', before):
        if line[0] not in after and not re.search(rf"\b{line[1]}\.", text):
            text = text.replace(line[0], "")
    return text


def _followed(
    path: str,
    line: str,
    gained: list[str],
    target: Side,
    delivery: Side,
    is_plain: Callable[[list[str], list[str]], bool],
) -> str:
    """The line that takes this one's place, which is then removed from `gained`."""
    old = _IMPORT_LINE.search(line)
    if not old:
        return line
    old_files = _files(path, _place(old), target)
    if not target.is_product(old_files):
        return line
    names = _words(" ".join(re.findall(r"\{(.*?)\}", line)))
    for file in _files(path, _place(old), delivery):
        if not names or names & _words(delivery.read(file) or ""):
            return line
    for candidate in gained:
        new = _IMPORT_LINE.search(candidate)
        if not new or _around(new) != _around(old):
            continue
        new_files = _files(path, _place(new), delivery)
        if delivery.is_product(new_files) and is_plain(old_files, new_files):
            gained.remove(candidate)
            if path.endswith(".go") and re.match(r'\s*(import\s+)?"', candidate):
                # The test still calls the package by its old name.
                return candidate.replace('"', f'{posixpath.basename(_place(old))} "', 1)
            return candidate
    return line


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _place(found: re.Match[str]) -> str:
    return found[found.lastgroup or 0]


def _around(found: re.Match[str]) -> tuple[str, str]:
    start, end = found.span(found.lastgroup or 0)
    return found.string[:start], found.string[end:]


def _files(test: str, place: str, side: Side) -> list[str]:
    """The files that an import in this test may mean."""
    if test.endswith(".go"):
        return _go_package(place, side)
    if test.endswith((".java", ".kt")):
        stem = place.replace(".", "/")
        return side.ending_in(f"{stem}.java", f"{stem}.kt")
    beside = posixpath.normpath(posixpath.join(posixpath.dirname(test), place))
    spellings = [beside + ending for ending in _ENDINGS]
    spellings.append(beside.removesuffix(".js") + ".ts")
    found = [path for path in spellings if path in side.paths]
    if found or place.startswith("../"):
        return found
    return side.ending_in(posixpath.normpath(place), f"{place}.rb")


def _go_package(place: str, side: Side) -> list[str]:
    module = re.search(r"(?m)^module (\S+)", side.read("go.mod") or "")
    if not module or not place.startswith(f"{module[1]}/"):
        return []
    directory = place.removeprefix(f"{module[1]}/")
    inside = [path for path in side.paths if posixpath.dirname(path) == directory]
    return [path for path in inside if path.endswith(".go") and not path.endswith("_test.go")]


class _Import(Struct, frozen=True):
    module: str  # With its leading dots.
    name: str  # Empty in `import module`.
    alias: str | None

    @property
    def dotted(self) -> str:
        if self.name and not self.module.endswith("."):
            return f"{self.module}.{self.name}"
        return self.module + self.name

    @property
    def binds(self) -> str:
        return self.alias or self.name or self.module

    def __str__(self) -> str:
        statement = f"import {self.module}"
        if self.name:
            statement = f"from {self.module} import {self.name}"
        if self.alias:
            statement += f" as {self.alias}"
        return statement


class _PythonImports:
    def __init__(self, path: str, target: Side, delivery: Side, names: MovedNames) -> None:
        self._path = path
        self._target = target
        self._delivery = delivery
        self._names = names

    def follow(self, before: str, after: str) -> str:
        statements = _import_statements(before)
        old = _all_imports(statements)
        new = _all_imports(_import_statements(after))
        gained = [each for each in new if each not in old]
        moved = {}
        for each in old:
            if each not in new and self._has_left(each):
                successor = self._successor(each, gained)
                if successor and self._is_plain(each, successor, before):
                    moved[each] = successor
                    gained.remove(successor)
        text = _rewritten(before, statements, moved)
        # A mock names what it replaces in a string.
        for old_name, new_name in self._new_names(moved).items():
            mock = rf"""((?:patch|setattr)\(\s*["']){re.escape(old_name)}\b"""
            text = re.sub(mock, rf"\g<1>{new_name}", text)
        return text

    def _new_names(self, moved: dict[_Import, _Import]) -> dict[str, str]:
        """The moved names, and then the modules and packages that have moved whole with them."""
        names = {old.dotted: new.dotted for old, new in moved.items()}
        for old, new in list(names.items()):
            while old.rpartition(".")[2] == new.rpartition(".")[2]:
                old = old.rpartition(".")[0]
                new = new.rpartition(".")[0]
                if not old or not new or self._modules(old, self._delivery):
                    break
                names.setdefault(old, new)
        return names

    def _has_left(self, old: _Import) -> bool:
        was_product = self._target.is_product(self._providers(old, self._target))
        return was_product and not self._providers(old, self._delivery)

    def _successor(self, old: _Import, gained: Sequence[_Import]) -> _Import | None:
        """A module may have a new name. Anything within a module must keep its own."""
        leaf = old.dotted.rpartition(".")[2]
        candidates = [new for new in gained if new.dotted.rpartition(".")[2] == leaf]
        if self._modules(old.dotted, self._target):
            for new in gained:
                files = self._modules(new.dotted, self._delivery)
                if any(file not in self._target.paths for file in files):
                    candidates.append(new)
        for new in candidates:
            if self._delivery.is_product(self._providers(new, self._delivery)):
                return new
        return None

    def _is_plain(self, old: _Import, new: _Import, test: str) -> bool:
        used = {old.name}
        if old.name == "*" or self._modules(old.dotted, self._target):
            used = _words(test)
        old_files = self._providers(old, self._target)
        return self._names.is_plain(used, old_files, self._providers(new, self._delivery))

    def _providers(self, wanted: _Import, side: Side) -> list[str]:
        """The files from which this import could get its name."""
        files = self._modules(wanted.dotted, side)
        if files or not wanted.name:
            return files
        files = self._modules(wanted.module, side)
        return [file for file in files if _may_define(side.read(file) or "", wanted.name)]

    def _modules(self, dotted: str, side: Side) -> list[str]:
        stem = dotted.lstrip(".").replace(".", "/")
        if dotted.startswith("."):
            level = len(dotted) - len(dotted.lstrip("."))
            stem = posixpath.normpath(posixpath.join(self._path, "../" * level, stem))
        found = []
        for tail in (f"{stem}.py", f"{stem}/__init__.py"):
            for file in side.ending_in(tail):
                # `import json` does not mean a package's own `json.py`.
                if f"{file.removesuffix(tail)}__init__.py" not in side.paths:
                    found.append(file)
        return found


def _may_define(source: str, name: str) -> bool:
    module = parse_python(source)
    if module is None or name == "*":
        return True
    defined = set()
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            defined.add(node.name)
        elif isinstance(node, ast.alias):
            defined.add(node.asname or node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
    return not defined.isdisjoint({name, "*", "__getattr__"})


def _import_statements(source: str) -> list[ast.Import | ast.ImportFrom]:
    module = parse_python(source)
    if module is None:
        return []
    found = [node for node in ast.walk(module) if isinstance(node, ast.Import | ast.ImportFrom)]
    return sorted(found, key=lambda node: (node.lineno, node.col_offset))


def _all_imports(statements: Sequence[ast.Import | ast.ImportFrom]) -> list[_Import]:
    found = []
    for statement in statements:
        for alias in statement.names:
            if isinstance(statement, ast.Import):
                found.append(_Import(alias.name, "", alias.asname))
            else:
                module = "." * statement.level + (statement.module or "")
                found.append(_Import(module, alias.name, alias.asname))
    return list(dict.fromkeys(found))


def _rewritten(
    source: str, statements: Sequence[ast.Import | ast.ImportFrom], moved: dict[_Import, _Import]
) -> str:
    if not moved:
        return source
    lines = source.encode().splitlines(keepends=True)  # The parser counts columns in bytes.
    for statement in reversed(statements):
        imports = _all_imports([statement])
        if moved.keys().isdisjoint(imports):
            continue
        first = statement.lineno - 1
        last = (statement.end_lineno or statement.lineno) - 1
        start = lines[first][: statement.col_offset]
        joint = b"; "
        if not start.strip():
            joint = b"\n" + start
        written = [str(_under_old_name(old, moved.get(old, old))).encode() for old in imports]
        end = lines[last][statement.end_col_offset :]
        lines[first : last + 1] = [start + joint.join(written) + end]
    text = b"".join(lines).decode()
    for old, new in moved.items():
        name = re.escape(old.dotted)
        if "." in old.binds:  # No alias can stand for `package.module`.
            text = re.sub(rf"""(?<![\w."']){name}(?=\.)""", new.binds, text)
    return text


def _under_old_name(old: _Import, new: _Import) -> _Import:
    if "." in old.binds or old.binds == new.binds:
        return new
    return _Import(new.module, new.name, old.binds)
