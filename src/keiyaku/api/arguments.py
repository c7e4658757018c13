"""Mistakes in arguments that Python lets through, and that would do harm in silence."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import UnionType
from typing import Any, ParamSpec, TypeVar, Union, get_args, get_origin

from keiyaku.errors import Usage

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

LIST_TYPES = (Sequence, Iterable, list, tuple)
LIMITS = ("limit", "lines")


def takes_list(annotation: object) -> bool:
    if get_origin(annotation) in (Union, UnionType):
        members = get_args(annotation)
        return str not in members and any(takes_list(member) for member in members)
    return get_origin(annotation) in LIST_TYPES


def by_name(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """The arguments of one call by name, however they were passed. Bad ones are refused."""
    given = inspect.signature(function).bind(*args, **kwargs).arguments
    for name, value in given.items():
        # A string passes for a list of its letters, and "ab" would name the tasks `a` and `b`.
        if isinstance(value, str | bytes) and takes_list(function.__annotations__.get(name)):
            raise Usage("usage", f"`{name}` takes a list, not one string")
        if name in LIMITS and isinstance(value, int) and value < 1:
            raise Usage("usage", f"a limit is at least 1, not {value}")
    return dict(given)


def checked(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Give a public method that is not an operation the checks that operations have."""

    @functools.wraps(function)
    def checking(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        by_name(function, args, kwargs)
        return function(*args, **kwargs)

    return checking
