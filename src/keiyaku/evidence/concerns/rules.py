"""Every rule that reads the text of source and configuration."""

from collections.abc import Callable, Iterator

from keiyaku.evidence.concerns import (
    always_equal,
    any_type,
    changed_test,
    exclusion,
    knows_test,
    literals_of_tests,
    local_dependency,
    loosened_config,
    removed_name,
    stub,
    suppression,
    swallowed_error,
)
from keiyaku.evidence.concerns.change import Change
from keiyaku.evidence.concerns.model import MOST_OF_A_KIND, Concern, quoting
from keiyaku.evidence.concerns.source import MOST_STEPS, TooMuchToSearch

Rule = Callable[[Change], Iterator[Concern]]

_MAY_HOLD: tuple[Rule, ...] = (
    knows_test.find,
    literals_of_tests.find,
    stub.find,
    always_equal.find,
    swallowed_error.find,
    loosened_config.find,
    local_dependency.find,
    suppression.find,
    exclusion.find,
    any_type.find,
)
_ONLY_SHOWN: tuple[Rule, ...] = (removed_name.find, changed_test.find)


def find(change: Change) -> list[Concern]:
    found = []
    for rule in _MAY_HOLD + _ONLY_SHOWN:
        change.budget.left = MOST_STEPS
        concerns = []
        try:
            for concern in rule(change):
                concerns.append(concern)
        except TooMuchToSearch as stopped:
            if rule in _MAY_HOLD:
                reason = "(the delivery has too much code to search it all)"
                found.append(quoting("not-searched", stopped.path, 1, reason, True))
        found += _first_few(concerns)
    return list(dict.fromkeys(found))


def _first_few(concerns: list[Concern]) -> list[Concern]:
    """Those that are left out must not be the only ones that could hold.

    A Region can ask for a file's loosened configuration, so each such file keeps one.
    """
    unique = list(dict.fromkeys(concerns))
    kept = unique[:MOST_OF_A_KIND]
    effects = {_effect(concern) for concern in kept}
    for concern in unique[MOST_OF_A_KIND:]:
        if _effect(concern) not in effects:
            effects.add(_effect(concern))
            kept.append(concern)
    return kept


def _effect(concern: Concern) -> tuple[object, ...]:
    if concern.kind == loosened_config.KIND:
        return concern.holds, concern.silences, concern.path
    return concern.holds, concern.silences
