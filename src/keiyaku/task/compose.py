"""Many tasks from one indented outline. All its faults are found before any of it is written."""

import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.errors import KeiyakuError, Refused, Usage
from keiyaku.system.text import NESTING_LIMIT, counted, slugify, too_deep
from keiyaku.task.model import Task
from keiyaku.task.store import TaskEdit, namespace_of

FIELD_STARTS = (
    "pri=",
    "as=",
    "needs=",
    "needs+=",
    "relates=",
    "relates+=",
    "supersedes=",
    "supersedes+=",
)
MOST_FAULTS_SHOWN = 30


class Field(Struct, frozen=True):
    """A word such as `pri=1` at the end of a line."""

    key: str
    value: str


class Item(Struct):
    """One task of the outline."""

    line: int
    depth: int
    head: str  # `+ Title` or `@task/id`.
    fields: list[Field]
    parent: "Item | None"
    body: list[str]
    id: str = ""  # It stays empty if the head is at fault.

    @property
    def is_new(self) -> bool:
        return not self.head.startswith("@")


class Fence(Struct, frozen=True):
    """The opening of a block of code."""

    line: int
    marks: str


class Outline:
    def __init__(self, text: str) -> None:
        self.items: list[Item] = []
        self._faults: list[tuple[int, str]] = []  # Each has the number of its line.
        self._ids_by_name: dict[str, set[str]] = {}  # By slug, and by `as=` label.
        self._needs: dict[str, list[str]] = {}  # For each task whose needs the outline changes.
        self._namespace: str | None = None  # From a line `ns=` before the first task.
        self._fence: Fence | None = None
        lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))
        for number, line in enumerate(lines, 1):
            self._read(number, line.rstrip())
        if self._fence:
            self._faults.append((self._fence.line, "this fence is never closed"))
        if not self.items and not self._faults:
            raise Refused("bad-plan", "the plan is empty", "add a task with a line `+ Title`")

    def apply(self, edit: TaskEdit, template: Task, namespace: str | None) -> None:
        """`template` gives new tasks their state and their author."""
        namespace = self._agreed_namespace(namespace)
        # Every task gets its id first, because `needs=` may name one that comes later.
        for item in self.items:
            with self._noting_faults(item):
                self._put(item, edit, template, namespace)
        for item in self.items:
            if not item.id:
                continue
            for field in item.fields:
                with self._noting_faults(item):
                    self._set(item.id, field, edit)
        for id, needs in self._needs.items():
            edit.put(replace(edit.get(id), needs=tuple(dict.fromkeys(needs))))
        self._refuse_if_faulty(edit)

    def _agreed_namespace(self, given: str | None) -> str | None:
        if self._namespace is None:
            return given
        own = namespace_of(self._namespace)
        if given is not None and namespace_of(given) != own:
            message = f"the plan says ns={own}, but the namespace {given} was asked for"
            raise Usage("usage", message, "leave one of them out")
        return own

    def _refuse_if_faulty(self, edit: TaskEdit) -> None:
        faults = [f"line {line}: {problem}" for line, problem in sorted(self._faults)]
        faults += edit.cycles()
        if not faults:
            return
        lines = "".join(f"\n  {problem}" for problem in faults[:MOST_FAULTS_SHOWN])
        message = f"nothing was written; the plan has {counted(len(faults), 'fault')}:{lines}"
        raise Refused("bad-plan", message, faults=faults)

    @contextmanager
    def _noting_faults(self, item: Item) -> Iterator[None]:
        try:
            yield
        except KeiyakuError as error:
            self._faults.append((item.line, error.message))

    def _read(self, number: int, line: str) -> None:
        words = line.lstrip()
        if self.items and self._is_code(number, words):
            self.items[-1].body.append(line)
            return
        head, fields = _split_fields(words)
        if words.startswith(("+ ", "@")) or words == "+":
            indent = line.removesuffix(words).replace("\t", "  ")
            self._begin_item(number, len(indent), head, fields)
        elif not self.items:
            if self._namespace is None and re.fullmatch(r"ns=\S*", words):
                self._namespace = words.removeprefix("ns=")
            elif words and not words.startswith("#"):
                self._faults.append((number, "begin with `+ Title` or `@task/id`"))
        elif fields and not head:
            self.items[-1].fields += fields
        else:
            self.items[-1].body.append(line)

    def _begin_item(self, number: int, indent: int, head: str, fields: list[Field]) -> None:
        depth = indent // 2
        if depth > NESTING_LIMIT:
            raise too_deep("the plan")
        parent = None
        deepest_allowed = 0
        if self.items:
            parent = self.items[-1]
            deepest_allowed = parent.depth + 1
        if indent % 2 or depth > deepest_allowed:
            self._faults.append((number, "indent by two spaces for each level"))
        while parent and parent.depth >= depth:
            parent = parent.parent
        self.items.append(Item(number, depth, head, fields, parent, body=[]))

    def _is_code(self, number: int, words: str) -> bool:
        """Follow code fences. Inside one, `+ line` and `@decorator` belong to the body."""
        if self._fence:
            marks = self._fence.marks
            if words.startswith(marks) and not words.strip(marks[0]):
                self._fence = None
            return True
        opening = re.match(r"`{3,}+(?!.*`)|~{3,}", words)
        if not opening:
            return False
        self._fence = Fence(number, opening[0])
        return True

    def _put(self, item: Item, edit: TaskEdit, template: Task, namespace: str | None) -> None:
        """Make or find the item's task, and give it its body and its parent."""
        if item.is_new:
            title = item.head.removeprefix("+").strip()
            _refuse_mistyped_fields(title)
            task = replace(template, id=edit.new_id(title, namespace), title=title)
            self._ids_by_name.setdefault(slugify(title, "task"), set()).add(task.id)
        else:
            task = edit.get(item.head)
        for field in item.fields:
            if field.key == "as":
                self._ids_by_name.setdefault(field.value, set()).add(task.id)
        body = textwrap.dedent("\n".join(item.body)).strip("\n")
        if body:
            task = replace(task, body=body)
        if item.parent:
            task = replace(task, parent=item.parent.id or None)
        item.id = edit.put(task).id

    def _set(self, id: str, field: Field, edit: TaskEdit) -> None:
        task = edit.get(id)
        if field.key == "pri":
            if field.value not in ("0", "1", "2", "3"):
                raise Usage("usage", f"pri is from 0 to 3, not {field.value!r}")
            edit.put(replace(task, priority=int(field.value)))
        elif field.key == "needs":
            self._needs[id] = self._resolve_all(field.value, edit)
        elif field.key == "needs+":
            added = self._resolve_all(field.value, edit)
            if id not in self._needs:
                self._needs[id] = list(task.needs)
            self._needs[id] += added
        elif field.key != "as":
            key = field.key.removesuffix("+")
            links = self._resolve_all(field.value, edit)
            if field.key.endswith("+"):
                links = [*getattr(task, key), *links]
            edit.put(replace(task, **{key: tuple(dict.fromkeys(links))}))

    def _resolve_all(self, names: str, edit: TaskEdit) -> list[str]:
        return [self._resolve(name, edit) for name in names.split(",") if name]

    def _resolve(self, name: str, edit: TaskEdit) -> str:
        """A bare slug means the outline's own task before any older one."""
        own = self._ids_by_name.get(name.removeprefix("@"))
        if not own:
            return edit.resolve(name)
        if len(own) > 1:
            message = f"the plan has several tasks called {name}; tell them apart with as="
            raise Usage("usage", message)
        (id,) = own
        return id


def _split_fields(line: str) -> tuple[str, list[Field]]:
    """The line without the fields at its end, and those fields."""
    end = len(line)
    fields = []
    for word in reversed(line.split()):
        if not word.startswith(FIELD_STARTS):
            break
        key, _, value = word.partition("=")
        fields.append(Field(key, value))
        end = line.rindex(word, 0, end)
    return line[:end].rstrip(), fields[::-1]


def _refuse_mistyped_fields(title: str) -> None:
    """A field that is mistyped would otherwise become part of the title, and have no effect."""
    misspelt = re.search(
        r"\s(prio\w*|need|parent|needs-|related?|supersede|relates-|supersedes-)\+?=", title
    )
    if misspelt:
        raise Usage("usage", f"{misspelt[1]}= is none of {', '.join(FIELD_STARTS)}")
    spaced = re.search(r"\s(pri|(?:needs|relates|supersedes)\+?)( =|=(\S*,)?\s)", title)
    if spaced:
        raise Usage("usage", f"write {spaced[1]}= and its value with no spaces")
