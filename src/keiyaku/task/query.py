"""`--where` expressions: comparisons of a task's fields, joined by and, or, not and brackets."""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, get_args

from keiyaku.errors import Usage, did_you_mean
from keiyaku.system.text import NESTING_LIMIT, too_deep
from keiyaku.task.model import Row, State

Test = Callable[[Row], bool]

_TOKEN = re.compile(r"""\s*("[^"]*"|'[^']*'|[<>!]=|[=<>~()]|[^\s=<>!~()"']+|\S)""")
_TIME = r"\d{4}(-\d\d){0,2}(T[\d:.]+Z?)?"
_ORDER = {
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
_NAMING_TASKS = ("id", "parent", "under", "needs", "blocks")
FIELDS = ("state", "priority", "title", "ready", "blocked", "created", "updated", *_NAMING_TASKS)


def select(expression: str, rows: Sequence[Row], resolve: Callable[[str], str]) -> list[Row]:
    return list(filter(_Parser(expression, rows, resolve).whole(), rows))


class _Parser:
    def __init__(self, expression: str, rows: Sequence[Row], resolve: Callable[[str], str]) -> None:
        self._tokens: list[str] = _TOKEN.findall(expression)[::-1]
        self._rows, self._resolve = rows, resolve

    def whole(self) -> Test:
        test = self._either(0)
        if self._tokens:
            raise self._expected("`and`, `or` or the end")
        return test

    def _either(self, depth: int) -> Test:
        tests = [self._both(depth)]
        while self._take("or"):
            tests.append(self._both(depth))
        return lambda row: any(test(row) for test in tests)

    def _both(self, depth: int) -> Test:
        tests = [self._one(depth)]
        while self._take("and"):
            tests.append(self._one(depth))
        return lambda row: all(test(row) for test in tests)

    def _one(self, depth: int) -> Test:
        if depth > NESTING_LIMIT:
            raise too_deep("the query")
        if self._take("not"):
            negated = self._one(depth + 1)
            return lambda row: not negated(row)
        if self._take("("):
            inner = self._either(depth + 1)
            if not self._take(")"):
                raise self._expected("`)`")
            return inner
        if not (field := self._take(*FIELDS)):
            raise self._expected(
                f"one of {', '.join(FIELDS)}", did_you_mean("".join(self._tokens[-1:]), FIELDS)
            )
        if not (how := self._take("!=", "~", *_ORDER)):
            if field in ("ready", "blocked"):
                return lambda row: bool(getattr(row, field))
            raise self._expected(f"one of = != < > <= >= ~ after {field}")
        if not self._tokens or self._tokens[-1] in "()\"'!":
            raise self._expected("a value")
        word = self._tokens.pop()
        return self._compare(field, how, word[1:-1] if word[0] in "\"'" else word)

    def _compare(self, field: str, how: str, word: str) -> Test:
        values = self._values(field)
        if how == "~":
            return lambda row: any(word.casefold() in str(x).casefold() for x in values(row))
        wanted, compare = self._typed(field, word), _ORDER.get(how, operator.eq)
        if wanted is None:
            return lambda row: bool(values(row)) == (how == "!=")
        if field in ("created", "updated"):  # A date stands for the whole day.
            return lambda row: compare(getattr(row, field)[: len(word)], word) != (how == "!=")
        return lambda row: any(compare(x, wanted) for x in values(row)) != (how == "!=")

    def _values(self, field: str) -> Callable[[Row], Sequence[Any]]:
        if field == "needs":
            return lambda row: row.needs
        if field == "blocks":
            dependents = defaultdict(list)
            for dependent in self._rows:
                for need in dependent.needs:
                    dependents[need].append(dependent.id)
            return lambda row: dependents[row.id]
        if field == "under":
            parents = {row.id: row.parent for row in self._rows}
            return lambda row: _ancestors(parents, row.id)
        return lambda row: [value for value in [getattr(row, field)] if value is not None]

    def _typed(self, field: str, word: str) -> Any:
        choices: dict[str, dict[str, Any]] = {
            "state": {state: state for state in get_args(State)},
            "ready": {"true": True, "false": False},
            "blocked": {"true": True, "false": False},
        }
        if field in choices and word.lower() not in choices[field]:
            raise Usage("bad-query", f"{field} is one of {', '.join(choices[field])}, not {word!r}")
        if field == "priority":
            if not re.fullmatch(r"[0-9]", word):
                raise Usage("bad-query", f"a priority is from 0 to 3, not {word!r}")
            return int(word)
        if field in ("created", "updated") and not re.fullmatch(_TIME, word):
            raise Usage("bad-query", f"{word!r} is not a time such as 2026-08-11T09:30")
        if field in _NAMING_TASKS:
            return None if word in ("none", "null") else self._resolve(word)
        return choices[field][word.lower()] if field in choices else word

    def _take(self, *wanted: str) -> str | None:
        if self._tokens and self._tokens[-1].lower() in wanted:
            return self._tokens.pop().lower()
        return None

    def _expected(self, what: str, hint: str = "") -> Usage:
        found = repr(self._tokens[-1]) if self._tokens else "the end"
        return Usage("bad-query", f"in the query, expected {what}, and found {found}", hint)


def _ancestors(parents: dict[str, str | None], id: str) -> list[str]:
    found: dict[str, None] = {}
    while (parent := parents.get(id)) and parent not in found:
        found[id := parent] = None
    return list(found)
