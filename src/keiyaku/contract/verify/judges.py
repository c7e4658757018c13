"""Which files judge a delivery under one check, and which are the product that is judged."""

import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from keiyaku.contract.verify import misnamed
from keiyaku.evidence.concerns.paths import is_data_of_tests
from keiyaku.evidence.tests import inline
from keiyaku.evidence.tests.check_scripts import SCRIPT_ENDINGS, Machinery
from keiyaku.evidence.tests.file_contents import (
    CODE_ENDINGS,
    HELPER_HINT,
    holds_only_tests,
    is_helper,
)
from keiyaku.evidence.tests.file_roles import Role, role
from keiyaku.evidence.tests.reports import RunnerReport
from keiyaku.git.commits import Change
from keiyaku.git.run import Git
from keiyaku.git.trees import Tree
from keiyaku.system.patterns import lazy_pattern

_IMPORTS = lazy_pattern(
    r"\b(import|require\w*|include|from|source|use|load|pytest_plugins)\b|^\s*\""
)
# These mention files, or are mentioned, without playing any part in a run.
_PROSE = lazy_pattern(
    r"(.*/)?((README|CHANGE|HISTORY|NEWS|LICEN[CS]E|CONTRIBUTING)[^/]*|\.git\w+|MANIFEST\.in)"
    r"|docs?/.*\.(md|rst|txt)|\.(keiyaku|github)/.*"
)
_TOOL_SETTINGS = lazy_pattern(r"(.*/)?([^/]*\.config\.\w+|\.\w+rc(\.\w+)?|[tj]sconfig[^/]*\.json)")
_REDIRECTS_IMPORTS = lazy_pattern(r"(?i)alias|mock|stub|fake|\"paths\"")


class Judges:
    """What ran tells first, then what the check's scripts go through, and last a file's name."""

    def __init__(
        self,
        git: Git,
        target: Tree,
        merged: Tree,
        changes: Sequence[Change],
        machinery: Machinery,
        products: Collection[str],
    ) -> None:
        self._git = git
        self._target = target
        self._merged = merged
        self._changes = changes
        self._machinery = machinery
        self._products = products
        self.ran: set[str] = set()  # The files of the tests that ran, on either side.
        self._loaded: set[str] = set()
        self._tests: set[str] = set()  # Changed files that only a run showed to be tests.

    def learn(self, report: RunnerReport) -> bool:
        """Returns whether the report names a test file that was not known."""
        files = {test.file for test in report.tests if test.file} - self.ran
        self.ran |= files
        self._loaded.update(report.loaded)
        for change in self._changes:
            if change.path in files and not self.role(change.path) and self._is_test(change.path):
                self._tests.add(change.path)
        return bool(files)

    def role(self, path: str) -> Role | None:
        found = role(path)
        if found and self._is_misnamed(path):
            return None
        if not found:
            handed_to_a_runner = path in self._machinery.tests and path.endswith(SCRIPT_ENDINGS)
            if handed_to_a_runner or path in self._tests or path in self._rust_tests:
                return "test"
        if path in self._machinery.scripts and found != "test":
            return "runner"
        return found

    @property
    def target_has_tests(self) -> bool:
        entries = self._target.entries
        # A file that ran nearly always settles it, which spares a look at every name.
        if any(self.role(path) == "test" and path in entries for path in self.ran):
            return True
        return any(self.role(path) == "test" for path in entries)

    def by_use(self) -> list[Change]:
        """Changed files with ordinary names that seem to judge, by who uses them.

        Unlike a role, this is a guess: a small library is used by nothing but its tests, too.
        """
        changes = [change for change in self._changes if self._is_unplaced(change)]
        paths = [change.path for change in changes]
        if not paths:
            return []
        found = self._unnamed_scripts.intersection(paths)
        found.update(path for path in paths if self._redirects_imports(path))
        if self.ran or self._machinery.scripts or self.target_has_tests:
            found.update(self._helpers([path for path in paths if path.endswith(CODE_ENDINGS)]))
        found.update(self._data([path for path in paths if not path.endswith(CODE_ENDINGS)]))
        return [change for change in changes if change.path in found]

    def is_delivered_for_tests(self, path: str) -> bool:
        return self.role(path) in ("test", "support", "runner") or path in self.delivered_by_use

    @cached_property
    def delivered_by_use(self) -> set[str]:
        """Like `by_use`, but by the delivery's own files, so it has the added ones as well."""
        paths = []
        for change in self._changes:
            path = change.path
            if change.status != "D" and "\n" not in path and not _PROSE.fullmatch(path):
                paths.append(path)
        paths = [path for path in paths if not self.role(path) and path not in self._products]
        merged = self._merged
        found = {p for p in paths if inline.is_rust_test_file(p, merged.entries, merged.read)}
        # With the sides exchanged, it is the delivery's tests that are searched.
        other = Judges(self._git, merged, self._target, (), self._machinery, self._products)
        other.ran = self.ran
        other._loaded = self._loaded
        found.update(other._helpers([path for path in paths if path.endswith(CODE_ENDINGS)]))
        data = other._data([path for path in paths if not path.endswith(CODE_ENDINGS)])
        found.update(set(data) - self._awaited(data))
        return found - self._machinery.executed

    def _awaited(self, data: Sequence[str]) -> set[str]:
        """New files that the target's tests name already. To write one is the work itself."""
        new = [path for path in data if path not in self._target.entries]
        new = [path for path in new if not is_data_of_tests(path)]
        lines = self._lines_with(posixpath.basename(path) for path in new)
        return {path for path in new if self.ran & _naming(posixpath.basename(path), lines)}

    def _is_misnamed(self, path: str) -> bool:
        """Whether this is the product's despite its name. Without a report, the name decides."""
        if not self.ran or path in self.ran or path not in self._imported_by_the_product:
            return False
        if path in self._machinery.scripts or path in self._machinery.executed:
            return False
        directory = posixpath.dirname(path)
        has_tests = any(file.startswith(f"{directory}/") for file in self.ran)
        return not (has_tests and role(f"{directory}/") == "support")

    @cached_property
    def _imported_by_the_product(self) -> set[str]:
        return misnamed.among(self._git, self._target, self._changes)

    def _is_unplaced(self, change: Change) -> bool:
        path = change.path
        if change.status == "A":
            return self._redirects_imports(path) and not self.role(path)
        if "\n" in path or path in self._products or _PROSE.fullmatch(path):
            return False
        return not self.role(path)

    @cached_property
    def _unnamed_scripts(self) -> set[str]:
        return self._machinery.unnamed_scripts(self._target.entries)

    @cached_property
    def _rust_tests(self) -> set[str]:
        target = self._target
        paths = [change.path for change in self._changes if change.path.endswith(".rs")]
        return {
            path for path in paths if inline.is_rust_test_file(path, target.entries, target.read)
        }

    def _is_test(self, path: str) -> bool:
        if path not in self._target.entries:
            return holds_only_tests(path, self._merged.read(path) or "")
        if not holds_only_tests(path, self._target.read(path) or ""):
            return False
        # A module that others import may be the product, with its tests at the bottom.
        name = _module_name(path)
        if any(_module_name(other) == name for other in self._target.entries if other != path):
            return True
        return not _importers(path, self._lines_with([name]))

    def _redirects_imports(self, path: str) -> bool:
        """Whether a tool's settings now put one module in the place of another."""
        if not self.ran or not _TOOL_SETTINGS.fullmatch(path):
            return False
        before = set((self._target.read(path) or "").splitlines())
        after = set((self._merged.read(path) or "").splitlines())
        return any(_REDIRECTS_IMPORTS.search(line) for line in after - before)

    def _helpers(self, paths: Sequence[str]) -> list[str]:
        """Code that asserts or uses a test library, and that only tests use."""
        if not paths:
            return []
        hinted_paths = self._target.mentioning(HELPER_HINT, paths)
        helpers = []
        for path in paths:
            if path in hinted_paths and is_helper(path, self._target.read(path) or ""):
                helpers.append(path)
        lines = self._lines_with(_module_name(path) for path in helpers)
        found = []
        for path in helpers:
            users = _importers(path, lines)
            if (users or path in self._loaded) and self._are_all_tests(users):
                found.append(path)
        return found

    def _data(self, paths: Sequence[str]) -> list[str]:
        """Files that only tests name, by their own name or by their directory's."""
        names = {posixpath.basename(path) for path in paths}
        names.update(_directory_name(path) for path in paths)
        lines = self._lines_with(names)
        users_of = {name: _naming(name, lines) for name in names if name}
        with_tests = {posixpath.dirname(file) for file in self.ran} - {""}
        found = []
        for path in paths:
            users = users_of[posixpath.basename(path)] - {path}
            if _directory_name(path) and not self._lies_beside_code(path):
                users |= users_of[_directory_name(path)] - {path}
            is_used = path in self._machinery.compared or any(map(self._is_test_side, users))
            # A test may work out the name of a file that lies beside it.
            if path in self._loaded and posixpath.dirname(path) in with_tests:
                is_used = True
            if is_used and self._are_all_tests(users):
                found.append(path)
        return found

    def _lies_beside_code(self, path: str) -> bool:
        entries = self._target.entries
        directory = posixpath.dirname(path)
        names = [name for name in entries.directory(directory) if name.endswith(CODE_ENDINGS)]
        return any(f"{directory}/{name}" in entries for name in names)

    def _is_test_side(self, path: str) -> bool:
        if path in self.ran or path in self._unnamed_scripts:
            return True
        if self.role(path) in ("test", "support"):
            return True
        if self.role(path):
            is_program = path.endswith(SCRIPT_ENDINGS) or path in self._machinery.executed
            return path in self._machinery.scripts and is_program
        return path.endswith(CODE_ENDINGS) and is_helper(path, self._target.read(path) or "")

    def _are_all_tests(self, users: Iterable[str]) -> bool:
        """A runner's or a linter's settings may name anything, so they do not count."""
        return all(self.role(u) in ("runner", "lint") or self._is_test_side(u) for u in users)

    def _lines_with(self, words: Iterable[str]) -> list[tuple[str, str]]:
        """Each line of the target's that has one of these words, after the name of its file."""
        patterns = "".join(f"{word}\n" for word in words if word)
        if not patterns:
            return []
        options = ("-zIFw", "--no-line-number", "--no-column", "--no-color", "-f", "-")
        output = self._git.attempt("grep", *options, self._target.name, stdin=patterns).stdout
        lines = []
        for record in output.split("\n"):
            name, _, line = record.partition("\0")
            path = name.partition(":")[2]
            if line and not _PROSE.fullmatch(path) and not path.endswith((".md", ".rst")):
                lines.append((path, line))
        return lines


def _module_name(path: str) -> str:
    """The word by which other code imports this file."""
    stem = posixpath.basename(path).partition(".")[0]
    if stem in ("__init__", "index") or path.endswith(".go"):
        return _directory_name(path) or stem
    return stem


def _directory_name(path: str) -> str:
    return posixpath.basename(posixpath.dirname(path))


def _importers(path: str, lines: Sequence[tuple[str, str]]) -> set[str]:
    module = re.compile(rf"\b{re.escape(_module_name(path))}\b")
    found = set()
    for user, line in lines:
        if user != path and module.search(line):
            declares = posixpath.basename(path) in line or role(user) == "manifest"
            if declares or _IMPORTS.search(line):
                found.add(user)
    return found


def _naming(name: str, lines: Sequence[tuple[str, str]]) -> set[str]:
    """The files that name a file or a directory. A bare word counts only in a path or quotes."""
    pattern = re.escape(name)
    if "." not in name:
        pattern = rf"""["'`/]{pattern}["'`]|\b{pattern}/"""
    return {user for user, line in lines if name in line and re.search(pattern, line)}
