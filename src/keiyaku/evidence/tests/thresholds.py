"""Whether a delivery's version of a file demands less coverage than the target's.

This knows coverage.py, pytest-cov, Jest, Vitest, c8, nyc and Node's own runner, both in their
configuration files and as flags in any script.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Literal

from msgspec import Struct

from keiyaku.evidence.tests.settings_files import Setting, settings_in
from keiyaku.system.patterns import lazy_pattern

# floor: the least figure that passes. switch: must stay on for the floors to count.
# excluded and included: an item of a list that says which code is measured.
_Kind = Literal["floor", "switch", "excluded", "included"]


class _Demand(Struct, frozen=True):
    kind: _Kind
    name: str
    value: str


_METRIC = r"(lines|branches|functions|statements)"
# Each pattern matches a setting's keys, joined by dots.
_KEYS: dict[_Kind, str] = {
    "floor": rf"""
          coverage\.report\.fail_under | coverageThreshold(\..+)?
        | coverage\.thresholds(?!.*\.(autoUpdate|perFile|100)$)(\..+)?
        | (coverage|c8|nyc)\.{_METRIC}
    """,
    "switch": r"""
          coverage\.run\.branch | collectCoverage | coverage\.(enabled|all|100|perFile)
        | coverage\.thresholds\.(.+\.)?(100|perFile)
        | (c8|nyc)\.(check-coverage|checkCoverage|all|100|per-file|perFile)
    """,
    "excluded": r"""
          coverage\.(run|report)\.(omit|exclude_lines|exclude_also|partial_branches|partial_also)
        | coveragePathIgnorePatterns | (coverage|c8|nyc)\.exclude
    """,
    "included": r"""
          coverage\.(run|report)\.(source|source_pkgs|source_dirs|include)
        | collectCoverageFrom | (coverage|c8|nyc)\.include
    """,
}
_FLAGS: dict[_Kind, str] = {
    "floor": rf"(cov-)?fail-under(-\w+)?|(test-coverage-|coverage\.thresholds\.){_METRIC}",
    "switch": r"cov|cov-branch|coverage|check-coverage|experimental-test-coverage",
    "excluded": r"omit|test-coverage-exclude|coverage\.exclude|coveragePathIgnorePatterns",
    "included": r"cov|test-coverage-include|coverage\.include|collectCoverageFrom",
}
# These words are too common to count anywhere but in a command of c8 or nyc.
_C8_FLAGS: dict[_Kind, str] = {
    "floor": _METRIC,
    "switch": r"100|all|per-file",
    "excluded": r"exclude",
    "included": r"include",
}
_FLAG = lazy_pattern(
    r"""(?<![\w-])--(?P<name>[\w.-]+)"""
    r"""(?:(?:=|["'],\s*["']|[ \t]+)\\?["']?(?P<value>[^-\s"'\\;&|][^\s"'\\;&|]*))?"""
)
_OFF = ("false", "0", "no", "off")


def lowered(path: str, before: str, after: str) -> list[str]:
    """Each threshold that was lowered or removed, such as `fail_under went from 90 to 80`.

    `before` is the target's text and `after` the delivery's. A missing file's text is empty.
    """
    old = list(_demands(path, before))
    new = list(_demands(path, after))
    found = _lowered_floors(_values(old, "floor"), _values(new, "floor"))
    found += _switched_off(_values(old, "switch"), _values(new, "switch"))
    found += _newly_excluded(_values(old, "excluded"), _values(new, "excluded"))
    found += _no_longer_included(_values(old, "included"), _values(new, "included"))
    if _values(old, "floor"):
        for name in _values(new, "included").keys() - _values(old, "included").keys():
            found.append(f"{name} now limits what is measured")
    return list(dict.fromkeys(found))


def lowered_figures(before: Mapping[str, float], after: Mapping[str, float]) -> list[str]:
    """The same, for thresholds that a runner's module has read."""
    return _lowered_floors(
        {name: [str(figure)] for name, figure in before.items()},
        {name: [str(figure)] for name, figure in after.items()},
    )


def _values(demands: list[_Demand], kind: _Kind) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for demand in demands:
        if demand.kind == kind:
            values.setdefault(demand.name, []).append(demand.value)
    return values


def _demands(path: str, text: str) -> Iterator[_Demand]:
    for demand in (*_in_settings(path, text), *_in_flags(text)):
        if demand.kind == "floor":
            # These spellings override each other, so they are one threshold.
            name = re.sub(r".*fail[-_]under$", "fail_under", demand.name)
            yield _Demand("floor", name, _resolved(demand.value, text))
        elif demand.kind == "included" and demand.value.startswith("!"):
            yield _Demand("excluded", demand.name, demand.value)
        else:
            yield demand


def _in_settings(path: str, text: str) -> Iterator[_Demand]:
    for setting in settings_in(path, text):
        keys = _dotted(path, setting)
        for kind, pattern in _KEYS.items():
            found = re.search(rf"(?:^|\.)(?P<name>{pattern})$", keys, re.VERBOSE)
            if found:
                yield _Demand(kind, found["name"], setting.value)


def _dotted(path: str, setting: Setting) -> str:
    """A tool's own file leaves out the tool's name, which a shared file has as a key."""
    keys = ".".join(setting.keys)
    tool = re.match(r"\.?(coverage|nyc|c8)(rc|\.config)", posixpath.basename(path))
    if tool:
        return f"{tool[1]}.{keys}"
    return keys


def _in_flags(text: str) -> Iterator[_Demand]:
    text = re.sub(r"(?m)(^|\s)(#|//\s).*", "", text)
    text = re.sub(r"\\\n|(?<=,)\s*\n", " ", text)
    for line in text.splitlines():
        tables = [_FLAGS]
        if re.search(r"\b(c8|nyc)\b", line):
            tables.append(_C8_FLAGS)
        for flag in _FLAG.finditer(line):
            if flag["name"] == "omit" and "coverage" not in line:
                continue  # npm has this flag too.
            if flag["name"] in ("no-cov", "no-coverage", "no-check-coverage"):
                yield _Demand("excluded", f"--{flag['name']}", "everything")
            for table in tables:
                yield from _flags_demands(flag["name"], flag["value"] or "", table)


def _flags_demands(name: str, value: str, table: dict[_Kind, str]) -> Iterator[_Demand]:
    for kind, pattern in table.items():
        if not re.fullmatch(pattern, name):
            continue
        if kind == "switch":
            yield _Demand(kind, f"--{name}", value)
        elif value:
            for item in value.rstrip(",").split(","):
                yield _Demand(kind, f"--{name}", item)


def _resolved(value: str, text: str) -> str:
    """Where a threshold is a variable that the same file sets to a number, that number."""
    variable = re.fullmatch(r"[$({]*([A-Za-z_]\w*)[)}]*", value)
    if variable:
        numbers = re.findall(rf"\b{variable[1]}\s*[:?]?=\s*[\"']?(\d[\d.]*)", text)
        if numbers:
            return str(min(numbers, key=_rank))
    return value


def _number(value: str) -> float | None:
    if re.fullmatch(r"-?\d+(\.\d*)?", value):
        return float(value)
    return None


def _rank(value: str) -> tuple[float, str]:
    return _number(value) or 0, value


def _is_lower(old: str, new: str) -> bool:
    """What cannot be compared counts as lower."""
    was = _number(old)
    now = _number(new)
    if was is None or now is None:
        return old != new
    # A negative threshold is how many lines may be uncovered, and no percentage.
    if was < 0 <= now:
        return now < 100
    return now < was


def _lowered_floors(old: dict[str, list[str]], new: dict[str, list[str]]) -> list[str]:
    found = []
    for name, values in old.items():
        were = sorted(values, key=_rank, reverse=True)
        are = sorted(new.get(name, []), key=_rank, reverse=True)
        for was, now in zip_longest(were, are):
            was = was or were[-1]  # A further one may override those that were there.
            if now is None:
                found.append(f"{name} of {was} was removed")
            elif _is_lower(was, now):
                found.append(f"{name} went from {was} to {now}")
    for name in sorted(new.keys() - old.keys()):
        now = min(new[name], key=_rank)
        # Jest takes the files that have a threshold of their own out of the global one.
        overridden = old.get(f"coverageThreshold.global.{name.rpartition('.')[2]}", [])
        if _number(now) == 0 or any(_is_lower(was, now) for was in overridden):
            found.append(f"{name} is newly set to {now}")
    return found


def _switched_off(old: dict[str, list[str]], new: dict[str, list[str]]) -> list[str]:
    found = []
    for name, values in old.items():
        was_on = any(value.lower() not in _OFF for value in values)
        is_on = any(value.lower() not in _OFF for value in new.get(name, []))
        if was_on and not is_on:
            found.append(f"{name} was turned off")
    return found


def _newly_excluded(old: dict[str, list[str]], new: dict[str, list[str]]) -> list[str]:
    found = []
    for name, items in new.items():
        for item in items:
            if item not in old.get(name, []):
                found.append(f"{name} now leaves out {item}")
    return found


def _no_longer_included(old: dict[str, list[str]], new: dict[str, list[str]]) -> list[str]:
    found = []
    for name, items in old.items():
        for item in items:
            if item not in new.get(name, []):
                found.append(f"{name} no longer measures {item}")
    return found
