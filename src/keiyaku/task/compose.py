"""A whole plan from one indented outline. All its faults are found before any of it is written."""

import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.errors import KeiyakuError, Refused, Usage
from keiyaku.system.text import NESTING_LIMIT, counted, slugify, too_deep
from keiyaku.task.model import Task
from keiyaku.task.store import Edit

_FIELD = r"(pri|needs\+?|as)=(\S*)"
_FIELDS_AT_END = re.compile(r"(?:^|(?<=\s))(?:(?:pri|needs\+?|as)=\S*(?:\s+|$))+$")
MOST_FAULTS_SHOWN = 30


class Node(Struct):
    line: int
    depth: int
    head: str  # `+ Title` or `@task/id`.
    fields: list[tuple[str, str]]
    parent: "Node | None"
    body: list[str]
    id: str = ""


class Plan:
    def __init__(self, text: str) -> None:
        self.nodes: list[Node] = []
        self._faults: list[tuple[int, str]] = []
        self._names: dict[str, list[str]] = {}
        self._fence: tuple[int, str] | None = None  # The line and the marks that opened it.
        for number, line in enumerate(re.split(r"\r\n?|\n", text.removeprefix("\ufeff")), 1):
            self._read(number, line.rstrip())
        if self._fence:
            self._faults.append((self._fence[0], "this fence is never closed"))
        if not self.nodes and not self._faults:
            raise Refused("bad-plan", "the plan is empty", "add a task with a line `+ Title`")

    def apply(self, edit: Edit, template: Task, namespace: str | None) -> None:
        """`template` gives new tasks their state and their author."""
        for node in self.nodes:
            with self._noting_faults(node):
                self._name(node, edit, template, namespace)
        for node in self.nodes:
            for key, value in node.fields if node.id else ():
                with self._noting_faults(node):
                    self._set(node, key, value, edit)
        shown = [f"line {line}: {problem}" for line, problem in sorted(self._faults)]
        shown += edit.cycles()
        if shown:
            lines = "".join(f"\n  {problem}" for problem in shown[:MOST_FAULTS_SHOWN])
            message = f"nothing was written; the plan has {counted(len(shown), 'fault')}:{lines}"
            raise Refused("bad-plan", message, faults=shown)

    @contextmanager
    def _noting_faults(self, node: Node) -> Iterator[None]:
        try:
            yield
        except KeiyakuError as error:
            self._faults.append((node.line, error.message))

    def _read(self, number: int, line: str) -> None:
        words = line.lstrip()
        if self.nodes and self._is_code(number, words):
            self.nodes[-1].body.append(line)
            return
        indent = line[: len(line) - len(words)].replace("\t", "  ")
        tail = _FIELDS_AT_END.search(words[-4000:])
        fields = re.findall(_FIELD, tail[0]) if tail else []
        head = words.removesuffix(tail[0] if tail else "").rstrip()
        if words.startswith(("+ ", "@")) or words == "+":
            above = self.nodes[-1] if self.nodes else None
            depth, odd = divmod(len(indent), 2)
            if depth > NESTING_LIMIT:
                raise too_deep("the plan")
            if odd or depth > (above.depth + 1 if above else 0):
                self._faults.append((number, "indent by two spaces for each level"))
            while above and above.depth >= depth:
                above = above.parent
            self.nodes.append(Node(number, depth, head, fields, above, []))
        elif not self.nodes:
            if words and not words.startswith("#"):
                self._faults.append((number, "begin with `+ Title` or `@task/id`"))
        elif fields and not head:
            self.nodes[-1].fields += fields
        else:
            self.nodes[-1].body.append(line)

    def _is_code(self, number: int, words: str) -> bool:
        """In a fence, `+ line` and `@decorator` are the body's."""
        if self._fence:
            marks = self._fence[1]
            if words.startswith(marks) and not words.strip(marks[0]):
                self._fence = None
            return True
        if opening := re.match(r"`{3,}+(?!.*`)|~{3,}", words):
            self._fence = number, opening[0]
        return bool(opening)

    def _name(self, node: Node, edit: Edit, template: Task, namespace: str | None) -> None:
        if node.head.startswith("@"):
            task = edit.get(node.head)
        else:
            title = node.head[1:].strip()
            if slip := re.search(r"\s(prio\w*|need|parent|needs-)=", title):
                raise Usage("usage", f"{slip[1]}= is none of pri=, needs=, needs+= and as=")
            if spaced := re.search(r"\s(pri|needs\+?)( =|=(\S*,)?\s)", title):
                raise Usage("usage", f"write {spaced[1]}= and its value with no spaces")
            task = replace(template, id=edit.new_id(title, namespace), title=title)
            self._names.setdefault(slugify(title, "task"), []).append(task.id)
        for label in (value for key, value in node.fields if key == "as"):
            self._names.setdefault(label, []).append(task.id)
        body = textwrap.dedent("\n".join(node.body)).strip("\n") or task.body
        parent = node.parent.id or None if node.parent else task.parent
        node.id = edit.put(replace(task, body=body, parent=parent)).id

    def _set(self, node: Node, key: str, value: str, edit: Edit) -> None:
        task = edit.get(node.id)
        if key == "pri":
            if value not in ("0", "1", "2", "3"):
                raise Usage("usage", f"pri is from 0 to 3, not {value!r}")
            edit.put(replace(task, priority=int(value)))
        elif key != "as":
            needs = [self._resolve(name, edit) for name in value.split(",") if name]
            kept = task.needs if key == "needs+" else ()
            edit.put(replace(task, needs=tuple(dict.fromkeys([*kept, *needs]))))

    def _resolve(self, name: str, edit: Edit) -> str:
        """A bare slug means the plan's own task before any older one."""
        own = set(self._names.get(name.removeprefix("@"), []))
        if len(own) > 1:
            raise Usage(
                "usage", f"the plan has several tasks called {name}; tell them apart with as="
            )
        return own.pop() if own else edit.resolve(name)
