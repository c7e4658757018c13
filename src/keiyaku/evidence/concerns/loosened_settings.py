"""The keys of a compiler, linter or runner whose new values demand less than the target's."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from keiyaku.system.patterns import lazy_pattern


class Loosening(NamedTuple):
    key: str
    value: str
    is_removal: bool = False


Settings = dict[str, list[str]]

_STRICT = lazy_pattern(
    r"""(?x)(^|\.)( strict\w* | \w+_strict | alwaysStrict | disallow_\w+ | warn_\w+
    | check_untyped_defs | no_implicit_\w+
    | no(Implicit|Unused|Unchecked|Fallthrough|Property)\w+ | noEmitOnError
    | checkJs | exactOptionalPropertyTypes | useUnknownInCatchVariables | forbidOnly | forbid-only
    | (linter|formatter)\.enabled | rules\.recommended | enable-all | run\.tests
    | overflow-checks | debug-assertions )$"""
)
_LAX = lazy_pattern(
    r"""(?x)(^|\.)( ignore_errors | ignore_missing_imports | allow_(untyped|incomplete|any)\w+
    | noCheck | suppress\w+Errors | allowUnreachableCode | passWithNoTests | exit[-_]zero
    | ignore_outcome | ignoreBuildErrors | ignoreDuringBuilds | dangerouslyIgnore\w+ | disable-all
    | transpileOnly | informational )$"""
)
_OFF_BY_HAND = lazy_pattern(r"(^|\.)(autotests|(lib|bin)\.(doc)?test|harness|diagnostics)$")
_RULE = lazy_pattern(
    r"(^|\.)(rules\..+|lints\.\w+\..+|report[A-Z]\w+|typeCheckingMode|follow_imports)$"
)
_SEVERITY = {
    **dict.fromkeys(("off", "0", "allow", "none", "false", "skip"), 0),
    **dict.fromkeys(("warn", "warning", "1", "basic", "information", "info"), 1),
    **dict.fromkeys(("standard",), 2),
    **dict.fromkeys(("error", "2", "deny", "forbid", "strict", "true"), 3),
}
_IGNORED = lazy_pattern(
    r"""(?x)(^|\.)( (extend[-_])?ignore | disable | disable_error_code | skips | norecursedirs
    | testPathIgnorePatterns | modulePathIgnorePatterns | testIgnore | testNamePattern
    | test\.exclude | test\.alias(\..+)? | moduleNameMapper\..+ )$"""
)
_CHOSEN = lazy_pattern(
    r"(^|\.)((extend[-_])?select|enable|enable_error_code|testpaths|testMatch|test\.include"
    r"|hooks\.id)$"
)
_LIMIT = lazy_pattern(r"(?i)(^|\.)(max[-_]?[\w-]+|line[-_]length|[\w-]+-threshold)$")
_TOOLS = lazy_pattern(
    r"(?i)lint|ruff|flake8|mypy|pyright|pytest|tox|jest|vite|mocha|playwright|[tj]sconfig|biome"
    r"|golangci|clippy|bandit|pycodestyle|pre-commit|cargo|codecov|next\.config|deno|\bava\b"
)


def between(path: str, before: Settings, after: Settings) -> Iterator[Loosening]:
    # Tools move their keys between tables, as Ruff did to `lint`.
    old_items = {(_last(key), value) for key, values in before.items() for value in values}
    new_items = {(_last(key), value) for key, values in after.items() for value in values}
    for key, values in after.items():
        if _TOOLS.search(f"{path} {key}") and not re.search(r"[dD]ependencies\.", key):
            for value in _loosened(key, before.get(key, []), values, old_items):
                yield Loosening(key, value)
    is_strict = any(_last(key) == "strict" and _is_on(after[key]) for key in after)
    for key, values in before.items():
        if not _TOOLS.search(f"{path} {key}"):
            continue
        for value in values:
            if (_last(key), value) not in new_items and _was_a_demand(key, value, after, is_strict):
                yield Loosening(key, value, is_removal=True)


def _last(key: str) -> str:
    return key.rpartition(".")[2].replace("_", "-").removeprefix("extend-")


def _is_on(values: list[str]) -> bool:
    return any(value.lower() in ("true", "1", "yes", "on") for value in values)


def _loosened(
    key: str, old: list[str], new: list[str], old_items: set[tuple[str, str]]
) -> Iterator[str]:
    gained = list(new)
    for value in old:
        if value in gained:
            gained.remove(value)
    for value in gained:
        if _STRICT.search(key) or _OFF_BY_HAND.search(key):
            if value.lower() in ("false", "0", "no", "off"):
                yield value
        elif _LAX.search(key):
            if _is_on([value]):
                yield value
        elif _RULE.search(key) and value.lower() in _SEVERITY:
            was = _SEVERITY.get("".join(old[:1]).lower(), 1)
            is_an_option = value.lower() in ("false", "0", "1", "2") and value != new[0]
            is_nested = value.lower() == "false" and "rules." in key
            if _SEVERITY[value.lower()] < was and not is_an_option and not is_nested:
                yield value
        elif _IGNORED.search(key):
            if (_last(key), value) not in old_items:
                yield value
        elif _LIMIT.search(key) and old and _is_greater(value, old[0]):
            yield value


def _is_greater(new: str, old: str) -> bool:
    return new.isdecimal() and old.isdecimal() and float(new) > float(old)


def _was_a_demand(key: str, value: str, after: Settings, is_strict: bool) -> bool:
    if _STRICT.search(key):
        return _is_on([value]) and key not in after and not is_strict
    if _RULE.search(key):
        return value.lower() in ("error", "2", "deny", "forbid", "strict") and key not in after
    if _CHOSEN.search(key):
        wider = [item for name in after if _CHOSEN.search(name) for item in after[name]]
        if key.endswith("hooks.id"):  # Hooks are renamed, as `ruff` was to `ruff-check`.
            wider = [item.partition("-")[0] for item in wider]
            return bool(_TOOLS.search(value)) and value.partition("-")[0] not in wider
        return not any(value.startswith(item) or item.lower() == "all" for item in wider)
    return False
