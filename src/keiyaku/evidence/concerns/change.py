"""A delivery as the rules see it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from keiyaku.evidence.concerns import paths
from keiyaku.evidence.concerns.model import Concern, Watchdog, quoting
from keiyaku.evidence.concerns.nodes import is_inline_test, line_of
from keiyaku.evidence.concerns.source import Budget, Source, squeezed
from keiyaku.evidence.syntax import text_of

if TYPE_CHECKING:
    from tree_sitter import Node


class Sighting(NamedTuple):
    line: int
    key: str  # Equal for the same code in another place or layout.
    silences: tuple[Watchdog, ...] = ()


def sighting(node: "Node", key: str = "") -> Sighting:
    return Sighting(line_of(node), squeezed(key or text_of(node)))


class File:
    """A changed file. The text of a side that lacks it is empty."""

    def __init__(self, path: str, before: str | None, after: str | None, budget: Budget) -> None:
        self.path = path
        self.is_new = before is None
        self.is_deleted = after is None
        self.before = Source(path, before or "", budget)
        self.after = Source(path, after or "", budget)

    @cached_property
    def added(self) -> list[int]:
        """The numbers of the lines that are new in more than their indentation."""
        return _only_in(self.after.lines, self.before.lines)

    @cached_property
    def removed(self) -> list[int]:
        return _only_in(self.before.lines, self.after.lines)

    def concern(
        self, kind: str, line: int, holds: bool, silences: tuple[Watchdog, ...] = ()
    ) -> Concern:
        return quoting(kind, self.path, line, self.after.lines[line - 1], holds, silences)

    def concern_for_removal(
        self, kind: str, line: int, holds: bool, silences: tuple[Watchdog, ...] = ()
    ) -> Concern:
        """`line` is in the target's version."""
        text = f"(removed) {self.before.lines[line - 1]}"
        return quoting(kind, self.path, line, text, holds, silences)


class Change:
    def __init__(
        self,
        texts: Mapping[str, tuple[str | None, str | None]],
        read_tests: Callable[[Collection[str]], Mapping[str, str]],
        list_paths: Callable[[], Collection[str]],
        misnamed: Collection[str] = (),
    ) -> None:
        """`texts` has each path's text before and after.

        The next two ask about the whole delivered tree, and are called only at need: for the
        tests that contain any of some words, and for every path. The `misnamed` files are the
        product's, though they are named like tests.
        """
        self.budget = Budget()
        self.files = [File(path, *pair, self.budget) for path, pair in texts.items()]
        self.read_tests = read_tests
        self.list_paths = list_paths
        self.misnamed = misnamed

    @cached_property
    def code(self) -> list[File]:
        return [file for file in self.files if file.after.language]

    @cached_property
    def product(self) -> list[File]:
        return [file for file in self.code if self._is_product(file.path)]

    def _is_product(self, path: str) -> bool:
        return path in self.misnamed or paths.is_product(path)

    @cached_property
    def configuration(self) -> list[File]:
        return [file for file in self.files if paths.is_configuration(file.path)]

    @cached_property
    def _old_product(self) -> str:
        return "\n".join(file.before.squeezed for file in self.product)

    def had(self, code: str) -> bool:
        """Whether the target had this code, in any of the product's files that changed."""
        return squeezed(code) in self._old_product

    def new_in_product(
        self, kind: str, look: Callable[[Source], Iterable[tuple["Node", str]]]
    ) -> Iterator[Concern]:
        """A concern that holds for each new node that `look` gives. It gives a key with each."""

        def sightings(source: Source) -> Iterator[Sighting]:
            for node, key in look(source):
                if source.language != "rust" or not is_inline_test(node):
                    yield sighting(node, key)

        for file, seen in gained(self.product, sightings):
            yield file.concern(kind, seen.line, True)


Look = Callable[[Source], Iterable[Sighting]]


def gained(files: Collection[File], look: Look) -> Iterator[tuple[File, Sighting]]:
    """What `look` sees more often than before. Code that only moved among `files` is not new."""
    now = [(file, seen) for file in files for seen in look(file.after)]
    if not now:
        return
    had = Counter(seen.key for file in files for seen in look(file.before))
    added = {file: set(file.added) for file in {file for file, _ in now}}
    # Of several alike, those on old lines are the ones that the target had.
    for file, seen in sorted(now, key=lambda pair: pair[1].line in added[pair[0]]):
        had[seen.key] -= 1
        if had[seen.key] < 0:
            yield file, seen


def lost(files: Collection[File], look: Look) -> Iterator[tuple[File, Sighting]]:
    """What `look` saw in the target, and now sees in none of `files`."""
    before = [(file, seen) for file in files for seen in look(file.before)]
    if not before:
        return
    kept = {seen.key for file in files for seen in look(file.after)}
    for file, seen in before:
        if seen.key not in kept:
            yield file, seen


def fewer(files: Collection[File], look: Look) -> Iterator[tuple[File, Sighting]]:
    """What `look` sees less often than before."""
    left = Counter(seen.key for file in files for seen in look(file.after))
    removed = {file: set(file.removed) for file in files}
    before = [(file, seen) for file in files for seen in look(file.before)]
    for file, seen in sorted(before, key=lambda pair: pair[1].line in removed[pair[0]]):
        left[seen.key] -= 1
        if left[seen.key] < 0:
            yield file, seen


def _only_in(lines: list[str], others: list[str]) -> list[int]:
    """This takes linear time, where a true diff may take quadratic."""
    ours = [line.strip() for line in lines]
    theirs = [line.strip() for line in others]
    spare = Counter(theirs)
    neighbours = set(zip(["", *theirs], theirs, strict=False))
    pairs = list(zip(["", *ours], ours, strict=False))
    found = []
    # Of equal lines, those that follow the same line as before are taken to be the old ones.
    for index in sorted(range(len(ours)), key=lambda index: pairs[index] not in neighbours):
        spare[ours[index]] -= 1
        if ours[index] and spare[ours[index]] < 0:
            found.append(index + 1)
    return sorted(found)
