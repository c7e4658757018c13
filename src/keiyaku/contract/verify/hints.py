"""The commands that a refusal offers. Each one must work as it is printed."""

import shlex
from collections.abc import Sequence

from keiyaku.contract.record.entries import CheckResult
from keiyaku.contract.record.state import Contract
from keiyaku.contract.terms.paths import OWN_FILES, covers


def for_test_changes(contract: Contract, files: Sequence[str]) -> str:
    """`files` has an entry for each lapse, which is empty if its file is not known."""
    review = f"keiyaku review {contract.id} --satisfied --accept-test-changes"
    lines = [f"if the work is meant to change this, accept it with: {review}"]
    if all(map(_can_be_written, files)):
        command = _amend(contract, _section("Append: Test Changes", files))
        lines.append(f"or allow it in the terms with: {command}")
    return "\n".join(lines)


def for_scope(contract: Contract, forbidden: Sequence[str], unnamed: Sequence[str]) -> str:
    """`forbidden` are Protected paths, and `unnamed` are those that the Region must name."""
    terms = contract.terms
    lines = []
    lifted = [each for each in terms.protected if any(covers([each], path) for path in forbidden)]
    remaining = [each for each in terms.protected if each not in lifted]
    if lifted and remaining:
        lines += _section("Replace: Protected", remaining)
    elif lifted:
        lines.append("## Remove: Protected")

    added = list(unnamed)
    for path in forbidden:
        is_outside = bool(terms.region) and not covers(terms.region, path)
        if is_outside or covers([OWN_FILES], path):
            added.append(path)
    if added and not terms.region:
        added.insert(0, "**")  # With no Region every path was open, and that must stay so.
    if added:
        lines += _section("Append: Region", added)

    if not lines or not all(map(_can_be_written, [*added, *remaining])):
        return "undo those changes"
    what = "allow them"
    if lifted:
        what = f"allow them, and stop protecting {', '.join(lifted)},"
    return f"undo those changes, or {what} with: {_amend(contract, lines)}"


def for_red_target(contract: Contract, results: Sequence[CheckResult]) -> str:
    """Empty unless one of the checks fails on the target too."""
    if not any(result.red_target for result in results):
        return ""
    remedy = f"mend that here or on {contract.target}"
    if any(result.red_tests for result in results):
        remedy += ", or list the tests under `knownFailures` in the settings"
    return f"{remedy}; then try again with: keiyaku deliver {contract.id}"


def _section(heading: str, patterns: Sequence[str]) -> list[str]:
    return [f"## {heading}", *(f"- `{pattern}`" for pattern in dict.fromkeys(patterns))]


def _amend(contract: Contract, lines: Sequence[str]) -> str:
    return f"printf '%s\\n' {shlex.join(lines)} | keiyaku amend {contract.id} -"


def _can_be_written(path: str) -> bool:
    """Whether the terms can name this path, between backticks on one line."""
    if not path or path != path.strip() or path.startswith(("!", "~")):
        return False
    return path.isprintable() and "`" not in path and "\\" not in path
