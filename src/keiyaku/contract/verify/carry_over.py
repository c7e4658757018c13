"""The target's version of a file that judges, with the few edits that must follow the product."""

import posixpath
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from msgspec.structs import replace

from keiyaku.evidence.tests.build_files import Moves, directories_of, with_moves
from keiyaku.evidence.tests.file_contents import CODE_ENDINGS, is_helper
from keiyaku.evidence.tests.file_roles import Role
from keiyaku.evidence.tests.moved_files import MovedFiles
from keiyaku.evidence.tests.moved_imports import (
    Side,
    with_go_package_of,
    with_moved_imports,
    without_promoted_helpers,
)
from keiyaku.evidence.tests.moved_names import MovedNames
from keiyaku.git.commits import Change
from keiyaku.git.trees import Entry, Tree

_MOST_COMPARED = 20
_FILE_MODES = ("100644", "100755")


class CarryOver:
    def __init__(
        self,
        target: Tree,
        merged: Tree,
        changes: Sequence[Change],
        role: Callable[[str], Role | None],
    ) -> None:
        self._target = target
        self._merged = merged
        self._changes = changes
        self._role = role

    def build_file(self, change: Change) -> Entry:
        if change.status != "M" or change.old_mode not in _FILE_MODES:
            return change.old_mode, change.old
        before = self._target.read(change.path) or ""
        return self._entry(change, before, self.build_text(change.path))

    def build_text(self, path: str) -> str:
        before = self._target.read(path) or ""
        return with_moves(path, before, self._merged.read(path) or "", self._moves)

    def test(self, change: Change) -> Entry:
        """For a test, or a file that supports tests."""
        path = change.path
        if not path.endswith(CODE_ENDINGS) or change.old_mode not in _FILE_MODES:
            return change.old_mode, change.old
        before = self._target.read(path) or ""
        after = self._merged.read(self.new_places.get(path, path)) or self._moved_test(path, before)
        text = self.with_imports_of(path, before, after)
        if path.endswith("_test.go"):
            if path in self.new_places:
                text = with_go_package_of(after, text)
            text = without_promoted_helpers(text, after, self._go_source_beside(path))
        elif path.endswith(".sh") and text == before:
            text = with_moves(path, before, after, self._moves)
        return self._entry(change, before, text)

    def with_imports_of(self, path: str, before: str, after: str) -> str:
        target = Side(self._target.entries, self._target.read, self._role)
        delivery = Side(self._merged.entries, self._merged.read, self._role)
        return with_moved_imports(path, before, after, target, delivery, self._names)

    @cached_property
    def new_places(self) -> dict[str, str]:
        """Where the tests inside a package are now, if the whole package has been renamed."""
        removed = [change.path for change in self._changes if change.status == "D"]
        tests = [path for path in removed if self._role(path) in ("test", "support")]
        if not tests:
            return {}
        old = _directories(self._files.removed) - _directories(self._merged.entries)
        new = _directories(self._files.added) - _directories(self._target.entries)
        free = set(self._files.new_tests)
        places = {}
        for path in tests:
            for directory in sorted(old.intersection(directories_of(path))):
                found = free.intersection(name + path.removeprefix(directory) for name in new)
                if len(found) == 1:
                    places[path] = found.pop()
                    free.remove(places[path])
                    break
        return places

    def _entry(self, change: Change, before: str, text: str) -> Entry:
        if text == before:
            return change.old_mode, change.old
        return self._merged.entry_for(text, change.old_mode)

    @cached_property
    def _names(self) -> MovedNames:
        paths = [change.path for change in self._changes if change.path.endswith(CODE_ENDINGS)]
        source = [path for path in paths if not self._role(path)]
        return MovedNames(source, self._target.read, self._merged.read)

    @cached_property
    def _moves(self) -> Moves:
        emptied = _directories(self._files.removed)
        if not emptied:
            return self._files
        # The second run brings back what judges, and its directories with it.
        removed = {change.path for change in self._changes if change.status == "D"}
        returning = removed.difference(self._files.removed, self.new_places)
        emptied |= _directories(self.new_places)
        emptied -= _directories([*self._merged.entries, *returning])
        return replace(self._files, emptied=emptied, new_places=self.new_places)

    @cached_property
    def _files(self) -> Moves:
        added = [change.path for change in self._changes if change.status == "A"]
        removed = [change.path for change in self._changes if change.status == "D"]
        product = [path for path in added if not self._role(path)]
        return Moves(
            added=product,
            successor=MovedFiles(product, self._target.read, self._merged.read).successor,
            removed=[path for path in removed if self._may_be_followed(path)],
            new_tests=[path for path in added if self._role(path) in ("test", "support")],
        )

    def _may_be_followed(self, removed: str) -> bool:
        """A helper or a file of expected output must not be exchanged under cover of a move."""
        if self._role(removed):
            return False
        if removed.endswith(CODE_ENDINGS):
            return not is_helper(removed, self._target.read(removed) or "")
        ending = posixpath.splitext(removed)[1]
        gone = set()
        new = set()
        for change in self._changes:
            if change.status == "D":
                gone.add(change.old)
            elif change.status == "A" and posixpath.splitext(change.path)[1] == ending:
                new.add(change.new)
        return new <= gone

    def _moved_test(self, path: str, before: str) -> str:
        """The text of the new test that is most like this removed one."""
        ending = posixpath.splitext(path)[1]
        similar = [new for new in self._moves.new_tests if new.endswith(ending)]
        if not self._moves.removed or not similar:
            return ""
        similar.sort(key=lambda new: posixpath.basename(new) != posixpath.basename(path))
        lines = set(before.splitlines())
        texts = [self._merged.read(new) or "" for new in similar[:_MOST_COMPARED]]
        return max(texts, key=lambda text: len(lines.intersection(text.splitlines())))

    def _go_source_beside(self, path: str) -> str:
        """The changed source of this test's package."""
        texts = []
        for change in self._changes:
            beside = posixpath.dirname(change.path) == posixpath.dirname(path)
            if beside and change.path.endswith(".go") and not change.path.endswith("_test.go"):
                texts.append(self._merged.read(change.path) or "")
        return "\n".join(texts)


def _directories(paths: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        found.update(directories_of(path))
    return found
