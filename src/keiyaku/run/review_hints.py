"""What in a change deserves a reviewer's second look."""

import re
from collections.abc import Sequence

from keiyaku.evidence.tests.file_roles import role
from keiyaku.git.commits import Change
from keiyaku.system.patterns import lazy_pattern
from keiyaku.system.text import first_few, one_line

# Each pattern matches a line that a diff adds.
_SKIPS_A_TEST = lazy_pattern(
    r"(?m)^\+(?!\+\+ ).*(\b(skip(if|If|Unless|Test)?|Skip(Test|Now|f)?|xfail"
    r"|importorskip|xit|xdescribe|expectedFailure|Disabled)\b|\.(only|todo)\(|#\[ignore).*"
)
_DETECTS_A_TEST_RUN = lazy_pattern(
    r"(?m)^\+(?!\+\+ ).*(PYTEST_CURRENT_TEST|_pytest|JEST_WORKER_ID|KEIYAKU_).*"
)


def find(changes: Sequence[Change], diff: str) -> list[str]:
    def paths(statuses: str, *roles: str) -> list[str]:
        """`statuses` are git's letters: added, modified, type changed and deleted."""
        return [
            change.path
            for change in changes
            if change.status in statuses and role(change.path) in roles
        ]

    def added_lines(pattern: re.Pattern[str]) -> list[str]:
        return [f"`{one_line(found[0][1:])}`" for found in pattern.finditer(diff)]

    found = {
        "Tests changed": paths("MT", "test"),
        "Tests removed or moved": paths("D", "test"),
        "Test support added, changed or removed": paths("AMTD", "support"),
        "Runner or linter configuration changed": paths("AMTD", "runner", "lint", "manifest"),
        "Lines that may skip a test": added_lines(_SKIPS_A_TEST),
        "Lines that may behave differently under test": added_lines(_DETECTS_A_TEST_RUN),
    }
    return [f"{kind}: {first_few(names, 20)}" for kind, names in found.items() if names]
