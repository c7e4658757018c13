"""Trees that mix the two sides: the target's tests on the delivery's code, and the reverse."""

import shlex
from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct

from keiyaku.checks.model import Check
from keiyaku.contract.terms.paths import covers
from keiyaku.evidence.tests import inline
from keiyaku.evidence.tests.check_scripts import Machinery
from keiyaku.evidence.tests.file_roles import Role, role
from keiyaku.evidence.tests.regressions import Lapse
from keiyaku.git.commits import Change
from keiyaku.git.run import Git
from keiyaku.git.trees import Entry, Tree
from keiyaku.settings import Settings
from keiyaku.system.text import one_line

_SOURCE = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb")


class Overlay(Struct, frozen=True):
    edits: dict[str, Entry | None]  # To the merged tree. None of them, if the tests are untouched.
    stubs: dict[str, Entry | None]  # New tests that the check names, left empty on both sides.
    put_back: list[str]
    machinery: list[str]  # Those edits that are to what runs the tests.


class Sides:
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
        self.target, self.merged = Tree(git, target), Tree(git, merged)
        self._changes = changes
        self.machinery = Machinery(self.target.read, self.merged.read, products=region)
        self.machinery.trace(check.script)
        for hook in settings.worktree.create:
            self.machinery.trace(shlex.join(hook.argv), setup=True)

    def role(self, path: str) -> Role | None:
        found = role(path)
        if not found and path in self.machinery.tests and path.endswith(_SOURCE):
            return "test"
        return "runner" if path in self.machinery.scripts and found != "test" else found

    @property
    def target_has_tests(self) -> bool:
        return any(self.role(path) == "test" for path in self.target.entries)

    def targets_tests(self, allowed: Iterable[str]) -> Overlay:
        """What puts the target's tests, support and runner settings back, bar `allowed` files."""
        overlay, behind = Overlay({}, {}, [], []), self.machinery
        for change in self._changes:
            path, part = change.path, self.role(change.path)
            judges = behind.executes or (behind.lints and part not in ("test", "support"))
            if not judges or covers(allowed, path):
                continue
            if not part:
                overlay.edits.update(self._inline_tests(change))
                continue
            old = None if change.status == "A" else (change.old_mode, change.old)
            if part == "manifest" and change.status != "D":
                if not (old := self._grafted(path, self.target, self.merged)):
                    continue
            elif change.status == "A":
                only_looked_at = path in behind.inspected and path not in behind.named
                if only_looked_at or (part != "test" and self._is_asked_for(path)):
                    continue
                if self._is_named(path):
                    old = overlay.stubs[path] = self.merged.entry_for("", change.new_mode)
            overlay.edits[path] = old
            if change.status != "A":
                overlay.put_back.append(path)
            # A step beside the test runner may read it or run it: `diff - tests/expected`, say.
            step = path in behind.inspected | behind.executed or path.endswith((".sh", ".bats"))
            if part not in ("test", "support") or (step and change.status != "A"):
                overlay.machinery.append(path)
        return overlay

    def deliverys_tests(self) -> str:
        """The target's code, with the delivery's tests, runners and dependencies."""
        edits: dict[str, Entry | None] = {}
        for change in self._changes:
            # A script that is merely absent would fail, and prove nothing.
            executed = change.status == "A" and change.path in self.machinery.executed
            if self.role(change.path) or executed or _is_dependency_list(change.path):
                edits[change.path] = None if change.status == "D" else (change.new_mode, change.new)
        return self.target.edited(edits)

    def changed_doctests(self, ran: Collection[str]) -> list[Lapse]:
        """Examples that the target ran in these files, and that now expect something else."""
        found = []
        for path in (c.path for c in self._changes if c.path in ran and not self.role(c.path)):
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
        return {} if grafted == text else {change.path: self.merged.entry_for(grafted)}

    def _grafted(self, path: str, donor: Tree, body: Tree) -> Entry | None:
        text = body.read(path) or ""
        from keiyaku.evidence.tests import manifests

        grafted = manifests.with_runner_of(path, donor.read(path) or "", text, self.machinery.tasks)
        return None if grafted == text else body.entry_for(grafted)

    def _is_asked_for(self, path: str) -> bool:
        """A new file that the check itself calls for, so the target has no say in it."""
        return path in self.machinery.scripts | self.machinery.named | self.machinery.inspected

    def _is_named(self, path: str) -> bool:
        """By itself, or by a directory that the target does not have."""
        above = (name for name in self.machinery.named if path.startswith(f"{name}/"))
        return path in self.machinery.named or any(
            not any(known.startswith(f"{name}/") for known in self.target.entries) for name in above
        )


def _is_dependency_list(path: str) -> bool:
    name = path.rpartition("/")[2]
    locks = (".lock", "-lock.json", "-lock.yaml", "go.mod", "go.sum", "Cargo.toml")
    return name.endswith(locks) or (name.startswith("requirements") and name.endswith(".txt"))
