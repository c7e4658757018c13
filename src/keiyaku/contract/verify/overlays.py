"""Trees that mix the two sides: the target's tests on the delivery's code, and the reverse."""

import posixpath
import shlex
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct

from keiyaku.checks.model import Check
from keiyaku.contract.terms.paths import PatternSet
from keiyaku.contract.verify.judges import Judges
from keiyaku.evidence.tests import inline
from keiyaku.evidence.tests.check_scripts import Machinery
from keiyaku.evidence.tests.file_contents import CODE_ENDINGS
from keiyaku.evidence.tests.file_roles import Role, is_build_manifest, role
from keiyaku.evidence.tests.regressions import Lapse
from keiyaku.git.commits import Change
from keiyaku.git.run import Git
from keiyaku.git.trees import Entry, Tree
from keiyaku.settings import Settings
from keiyaku.system.text import one_line

if TYPE_CHECKING:
    from keiyaku.contract.verify.carry_over import CarryOver


class Overlay(Struct, frozen=True):
    edits: dict[str, Entry | None]  # To the merged tree. None of them, if the tests are untouched.
    stubs: dict[str, Entry | None]  # New tests that the check names, left empty on both sides.
    put_back: list[str]
    machinery: list[str]  # Those edits that are to what runs the tests.
    moved: dict[str, str]  # The new path of each test that has moved with its package.


class TreePair:
    """The target and the merged tree, as one check sees them."""

    def __init__(
        self,
        git: Git,
        target: str,
        merged: str,
        changes: Sequence[Change],
        check: Check,
        settings: Settings,
        region: Sequence[str],
    ) -> None:
        self.target = Tree(git, target)
        self.merged = Tree(git, merged)
        self.script = check.script
        self.changes = changes
        self.machinery = Machinery(self.target.read, self.merged.read, products=region)
        self.machinery.trace(check.script)
        for hook in settings.worktree.create:
            self.machinery.trace(shlex.join(hook.argv), setup=True)
        self.judges = Judges(git, self.target, self.merged, changes, self.machinery, region)

    def role(self, path: str) -> Role | None:
        return self.judges.role(path)

    @cached_property
    def _carry_over(self) -> "CarryOver":
        # A delivery that touches no test should not wait for this to load.
        from keiyaku.contract.verify.carry_over import CarryOver

        return CarryOver(self.target, self.merged, self.changes, self.role)

    def targets_tests(self, allowed: PatternSet) -> Overlay:
        """What puts the target's tests, support and runner settings back, bar `allowed` files."""
        overlay = Overlay(edits={}, stubs={}, put_back=[], machinery=[], moved={})
        if not (self.machinery.executes or self.machinery.lints):
            return overlay
        for change in self.changes:
            part = self.role(change.path)
            if not self._affects_check(part) or allowed.covers(change.path):
                continue
            if part and self._has_moved_with_its_package(change):
                self._follow_package(change, allowed, overlay)
            elif part:
                self._undo(change, part, overlay)
            elif change.status == "M" and is_build_manifest(change.path):
                self._undo(change, "manifest", overlay)
            else:
                overlay.edits.update(self._inline_tests(change))
        return overlay

    def targets_settings(self, path: str) -> str:
        """The target's text of a build file, calling the product's files by their new names."""
        return self._carry_over.build_text(path)

    def guessed_scripts(self, overlay: Overlay) -> list[str]:
        """The files that go back only because the check runs them, and so may be the product."""
        scripts = self.machinery.scripts & self.machinery.executed
        return [path for path in overlay.put_back if path in scripts and not role(path)]

    def judges_by_use(self, allowed: PatternSet) -> dict[str, Entry | None]:
        """What puts back the helpers and data that have ordinary names, bar `allowed` files."""
        edits: dict[str, Entry | None] = {}
        if not (self.machinery.executes or self.machinery.compared):
            return edits
        for change in self.judges.by_use():
            if allowed.covers(change.path):
                continue
            if change.status == "A":
                edits[change.path] = None
            else:
                edits[change.path] = self._carry_over.test(change)
        return edits

    def _affects_check(self, part: Role | None) -> bool:
        """A check that only lints runs no tests, so the target's tests need not come back."""
        if self.machinery.executes:
            return True
        return self.machinery.lints and part not in ("test", "support")

    def _has_moved_with_its_package(self, change: Change) -> bool:
        places = self._carry_over.new_places
        return change.path in places or change.path in places.values()

    def _follow_package(self, change: Change, allowed: PatternSet, overlay: Overlay) -> None:
        """Put the target's version of a test where its package is now."""
        if change.status != "D":
            return
        path = self._carry_over.new_places[change.path]
        overlay.moved[change.path] = path
        old = self._carry_over.test(change)
        if old != self.merged.entries[path] and not allowed.covers(path):
            overlay.edits[path] = old
            overlay.put_back.append(path)

    def _undo(self, change: Change, part: Role, overlay: Overlay) -> None:
        """Add to the overlay what gives this file the form that it has on the target."""
        path = change.path
        machinery = self.machinery
        added = change.status == "A"
        old: Entry | None = None
        if part == "manifest" and change.status != "D":
            old = self._with_targets_runner(path)
            if not old:
                return
        elif added:
            only_looked_at = path in machinery.inspected and path not in machinery.named
            if only_looked_at or (part != "test" and self._is_asked_for(path)):
                return
            if self._is_in_cargos_manifest(path):
                return
            if self._is_named(path):
                old = self.merged.entry_for("", change.new_mode)
                overlay.stubs[path] = old
        elif part in ("test", "support"):
            old = self._carry_over.test(change)
        else:
            old = self._carry_over.build_file(change)
        if old == (change.new_mode, change.new):
            return  # All of its edits carry over.
        overlay.edits[path] = old
        if not added:
            overlay.put_back.append(path)
        # A step beside the test runner may read it or run it: `diff - tests/expected`, say.
        used_by_a_step = (
            path in machinery.inspected
            or path in machinery.executed
            or path.endswith((".sh", ".bats"))
            or self._is_in_another_language(path)
        )
        if part not in ("test", "support") or (used_by_a_step and not added):
            overlay.machinery.append(path)

    def _is_in_another_language(self, path: str) -> bool:
        """Whether this is code of a kind of which no runner reported a test."""
        endings = {posixpath.splitext(file)[1] for file in self.judges.ran}
        return bool(endings) and path.endswith(CODE_ENDINGS) and not path.endswith(tuple(endings))

    def _is_in_cargos_manifest(self, path: str) -> bool:
        """Cargo.toml holds the dependencies, so it stays, and so must the new tests it lists."""
        if not path.endswith(".rs"):
            return False
        name = posixpath.basename(path).removesuffix(".rs")
        for change in self.changes:
            if posixpath.basename(change.path) == "Cargo.toml":
                text = self.merged.read(change.path) or ""
                if f'/{name}.rs"' in text or f'name = "{name}"' in text:
                    return True
        return False

    def deliverys_tests(self, *, empty_programs: bool = False) -> str:
        """The target's code, with the delivery's tests, runners and dependencies.

        A new program that the check runs comes too, since one that is merely absent would fail
        and prove nothing. With `empty_programs`, it comes as an empty file.
        """
        edits: dict[str, Entry | None] = dict(self._delivered_inline_tests)
        for change in self.changes:
            path = change.path
            if self.role(path) or path in self.judges.delivered_by_use or _is_dependency_list(path):
                edits[path] = self.merged.entries.get(path)
            elif change.status == "A" and path in self.machinery.executed:
                edits[path] = (change.new_mode, change.new)
                if empty_programs:
                    edits[path] = self.merged.entry_for("", change.new_mode)
        return self.target.edited(edits)

    @cached_property
    def delivered_for_tests(self) -> set[str]:
        """The changed files that hold tests, support them or run them."""
        paths = {change.path for change in self.changes}
        found = set(filter(self.judges.is_delivered_for_tests, paths))
        return found.union(self._delivered_inline_tests)

    @cached_property
    def _delivered_inline_tests(self) -> dict[str, Entry]:
        edits = {}
        for change in self.changes:
            if change.status == "M" and change.path.endswith(".rs"):
                text = self.target.read(change.path) or ""
                grafted = inline.given_rust_tests_of(self.merged.read(change.path) or "", text)
                if grafted != text:
                    edits[change.path] = self.merged.entry_for(grafted)
        return edits

    def changed_doctests(self, ran: Collection[str]) -> list[Lapse]:
        """Examples that the target ran in these files, and that now expect something else."""
        found = []
        for change in self.changes:
            path = change.path
            if path not in ran or self.role(path):
                continue
            before = inline.doctests(path, self.target.read(path) or "")
            now = inline.doctests(path, self.merged.read(path) or "")
            gone = {source for source, _ in before - now}
            # A renamed call that expects the same is no change of expectations.
            if {want for _, want in before - now} - {want for _, want in now - before}:
                found.append(Lapse(path, f"has a changed doctest: {one_line(min(gone), 60)}", path))
        return found

    def _inline_tests(self, change: Change) -> dict[str, Entry]:
        if change.status != "M" or not change.path.endswith(".rs"):
            return {}
        text = self.merged.read(change.path) or ""
        grafted = inline.with_rust_tests_of(self.target.read(change.path) or "", text)
        if grafted != text:
            grafted = self._carry_over.with_imports_of(change.path, grafted, text)
        if grafted == text:
            return {}
        return {change.path: self.merged.entry_for(grafted)}

    def _with_targets_runner(self, path: str) -> Entry | None:
        """The delivery's manifest with the target's runner settings, or None if it has them."""
        from keiyaku.evidence.tests import manifests  # This loads the parsers of manifests.

        text = self.merged.read(path) or ""
        on_target = self._carry_over.build_text(path)
        grafted = manifests.with_runner_of(path, on_target, text, self.machinery.tasks)
        if grafted == text:
            return None
        return self.merged.entry_for(grafted)

    def _is_asked_for(self, path: str) -> bool:
        """A new file that the check itself calls for, so the target has no say in it."""
        return path in self.machinery.scripts | self.machinery.named | self.machinery.inspected

    def _is_named(self, path: str) -> bool:
        """Whether the check names this file, or a directory above it that the target lacks."""
        if path in self.machinery.named:
            return True
        for name in self.machinery.named:
            directory = f"{name}/"
            if not path.startswith(directory):
                continue
            if not self.target.has_directory(name):
                return True
        return False


def _is_dependency_list(path: str) -> bool:
    name = path.rpartition("/")[2]
    locks = (".lock", "-lock.json", "-lock.yaml", "go.mod", "go.sum", "Cargo.toml")
    return name.endswith(locks) or (name.startswith("requirements") and name.endswith(".txt"))
