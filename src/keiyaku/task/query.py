"""`--where` expressions: comparisons of a task's fields, joined by and, or, not and brackets."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any, get_args

from keiyaku import graph
from keiyaku.errors import Usage, did_you_mean
from keiyaku.system.patterns import lazy_pattern
from keiyaku.system.text import NESTING_LIMIT, too_deep
from keiyaku.task.model import Order, Row, State

Condition = Callable[[Row], bool]
Resolve = Callable[[str], str]  # From a name that the user typed to an id.

_TOKEN = lazy_pattern(r"""\s*("[^"]*"|'[^']*'|[<>!]=|[=<>~()]|[^\s=<>!~()"']+|\S)""")
_TIME = r"\d{4}(-\d\d){0,2}(T[\d:.]+Z?)?"
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
_CHOICES: dict[str, dict[str, object]] = {
    "state": {state: state for state in get_args(State)},
    "ready": {"true": True, "false": False},
    "blocked": {"true": True, "false": False},
}
_TIMES = ("created", "updated")
_NAMING_TASKS = ("id", "parent", "under", "needs", "blocks")
FIELDS = ("state", "priority", "title", "ready", "blocked", *_TIMES, *_NAMING_TASKS)


def select(expression: str, rows: Sequence[Row], resolve: Resolve) -> list[Row]:
    """`rows` must be all the tasks, since `under` and `blocks` look from one row to others."""
    condition = _Parser(expression, rows, resolve).whole()
    return [row for row in rows if condition(row)]


def in_order(rows: Sequence[Row], order: Order) -> list[Row]:
    if order not in get_args(Order):
        raise Usage("usage", f"sort is one of {', '.join(get_args(Order))}, not {order!r}")
    return sorted(rows, key=operator.attrgetter(order, "id"))


class _Parser:
    """A recursive descent, in which `not` binds before `and`, and `and` before `or`."""

    def __init__(self, expression: str, rows: Sequence[Row], resolve: Resolve) -> None:
        self._tokens: list[str] = _TOKEN.findall(expression)[::-1]  # The next one is last.
        self._rows = rows
        self._resolve = resolve

    def whole(self) -> Condition:
        condition = self._any_of(0)
        if self._tokens:
            raise self._expected("`and`, `or` or the end")
        return condition

    def _any_of(self, depth: int) -> Condition:
        conditions = [self._all_of(depth)]
        while self._take("or"):
            conditions.append(self._all_of(depth))
        return lambda row: any(condition(row) for condition in conditions)

    def _all_of(self, depth: int) -> Condition:
        conditions = [self._term(depth)]
        while self._take("and"):
            conditions.append(self._term(depth))
        return lambda row: all(condition(row) for condition in conditions)

    def _term(self, depth: int) -> Condition:
        if depth > NESTING_LIMIT:
            raise too_deep("the query")
        if self._take("not"):
            return _negated(self._term(depth + 1))
        if self._take("("):
            inner = self._any_of(depth + 1)
            if not self._take(")"):
                raise self._expected("`)`")
            return inner
        return self._comparison()

    def _comparison(self) -> Condition:
        field = self._take(*FIELDS)
        if not field:
            typed = "".join(self._tokens[-1:])
            raise self._expected(f"one of {', '.join(FIELDS)}", did_you_mean(typed, FIELDS))
        sign = self._take("!=", "~", *_COMPARISONS)
        if not sign:
            if field in ("ready", "blocked"):
                return self._compare(field, "=", "true")
            raise self._expected(f"one of = != < > <= >= ~ after {field}")
        word = self._value()
        if sign == "!=":
            return _negated(self._compare(field, "=", word))
        return self._compare(field, sign, word)

    def _value(self) -> str:
        if not self._tokens or self._tokens[-1] in "()\"'!":
            raise self._expected("a value")
        word = self._tokens.pop()
        if word[0] in "\"'":
            return word[1:-1]
        return word

    def _compare(self, field: str, sign: str, word: str) -> Condition:
        if sign == "~":
            return self._has(field, lambda value: word.casefold() in str(value).casefold())
        if field in _NAMING_TASKS and word in ("none", "null"):
            return _negated(self._has(field, lambda _: True))
        compare = _COMPARISONS[sign]
        wanted = self._typed(field, word)
        if field in _TIMES:
            # Only as much is compared as was typed, so a date stands for the whole day.
            return self._has(field, lambda value: compare(value[: len(word)], wanted))
        return self._has(field, lambda value: compare(value, wanted))

    def _has(self, field: str, matches: Callable[[Any], bool]) -> Condition:
        """The condition that some value of the field matches. A field can have none or several."""
        if field == "needs":
            return lambda row: any(matches(need) for need in row.needs)
        if field == "blocks":
            dependents = graph.reverse({row.id: row.needs for row in self._rows})
            return lambda row: any(matches(id) for id in dependents.get(row.id, ()))
        if field == "under":
            # One walk down from the matching parents, and not a walk up from every row.
            children = graph.reverse({row.id: [row.parent] for row in self._rows if row.parent})
            below = graph.reachable(children, [parent for parent in children if matches(parent)])
            return lambda row: row.id in below
        value_of = operator.attrgetter(field)
        return lambda row: value_of(row) is not None and matches(value_of(row))

    def _typed(self, field: str, word: str) -> object:
        """The word as a value of the field's own type."""
        if field in _CHOICES:
            choices = _CHOICES[field]
            if word.lower() not in choices:
                raise Usage("bad-query", f"{field} is one of {', '.join(choices)}, not {word!r}")
            return choices[word.lower()]
        if field == "priority":
            if not re.fullmatch(r"[0-9]", word):
                raise Usage("bad-query", f"a priority is from 0 to 3, not {word!r}")
            return int(word)
        if field in _TIMES and not re.fullmatch(_TIME, word):
            raise Usage("bad-query", f"{word!r} is not a time such as 2026-08-11T09:30")
        if field in _NAMING_TASKS:
            return self._resolve(word)
        return word

    def _take(self, *wanted: str) -> str | None:
        if self._tokens and self._tokens[-1].lower() in wanted:
            return self._tokens.pop().lower()
        return None

    def _expected(self, what: str, hint: str = "") -> Usage:
        found = "the end"
        if self._tokens:
            found = repr(self._tokens[-1])
        return Usage("bad-query", f"in the query, expected {what}, and found {found}", hint)


def _negated(condition: Condition) -> Condition:
    return lambda row: not condition(row)
