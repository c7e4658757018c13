"""What a recorded command line proves. Only a status that no other command could mask counts."""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.evidence.transcript.classify import Effect
from keiyaku.evidence.transcript.named_commands import is_run_of
from keiyaku.evidence.transcript.shell_line import LinePart, ShellLine
from keiyaku.system.patterns import lazy_pattern
from keiyaku.system.text import printable

# What runners print when they ran no test, when they ran some, and when some failed.
_NO_TESTS = lazy_pattern(
    r"(?mi)no tests? (ran|found|to run|were found|files found)|^Ran 0 tests|collected 0 items"
    r"|^\W*tests 0$|^\s*0 passing|\[no test files\]|^running 0 tests|Tests run: 0,|\b0 examples"
    r"|^[= ]*\d+ (skipped|deselected)(, \d+ (skipped|deselected|warnings?))* in "
    r"|^make\S*: (Nothing to be done for .(tests?|check).\.|.(tests?|check). is up to date)"
    r"|Tests are skipped|^> Task :test (NO-SOURCE|SKIPPED)"
)
_SOME_TESTS = lazy_pattern(
    r"(?m)\b[1-9]\d* (passed|passing)\b|^Ran [1-9]|^\W*pass [1-9]|^ok\s+\S+\s+\S+$"
    r"|Tests run: [1-9]|^> Task :\S+:test$"
)
_FAILURES = lazy_pattern(r"(?m)^[= ]*[1-9]\d* failed\b.* in \d|^FAILED \(|^\W*fail [1-9]\d*$")


class JudgedCommand(Struct, frozen=True):
    """One command of a line, and what the line's status and output show of it."""

    effect: Effect
    succeeded: bool | None = None  # None where nothing shows.
    why: str = ""
    wrote: str = ""  # A file that it names as its output.
    runs: tuple[str, ...] = ()  # The `run:` requirements that name it.


class _Status(Struct, frozen=True):
    code: int | None
    source: str  # How we know it, in words for the user.


def read(
    command: str, exit_code: int | None, output: str, named: Sequence[str] = ()
) -> list[JudgedCommand]:
    """The line's commands, in order. `named` are the `run:` requirements to look for."""
    try:
        line = ShellLine(command)
    except (RecursionError, ValueError):
        return [JudgedCommand("change")]
    output = printable(output)  # Runners colour their summaries.
    status = _Status(exit_code, f"exit {exit_code}")
    if line.status_label:
        status = _printed_status(line.status_label, output)
    # If one test run of the line could fail unseen, no other run of it counts as a pass.
    tests_decide = all(part.decides for part in line.parts if part.effect == "test")
    masked = {name for part in line.parts if not part.decides for name in _runs(part, named)}
    judged = []
    for part in line.parts:
        decides = part.decides and not line.status_altered
        runs = _runs(part, named)
        if part.effect == "test":
            found = _judge_test(part, decides and tests_decide, status, output)
        elif part.effect in ("read", "bookkeeping", "change") and not runs:
            found = JudgedCommand(part.effect, wrote=part.wrote)
        else:
            found = _judge_by_status(part, decides and masked.isdisjoint(runs), status)
        judged.append(replace(found, runs=runs))
    return judged


def _runs(part: LinePart, named: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for name in named if is_run_of(name, part.words))


def _printed_status(label: str, output: str) -> _Status:
    printed = re.search(rf"{label}[=:] ?(\d{{1,3}})\s*\Z", output[-200:])
    if not printed:
        return _Status(1, "its exit probe printed nothing")
    return _Status(int(printed[1]), f"it printed {printed[0].strip()}")


def _judge_test(part: LinePart, decides: bool, status: _Status, output: str) -> JudgedCommand:
    if _FAILURES.search(output):
        if status.code:
            return JudgedCommand("test", False, status.source)
        return JudgedCommand("test", False, "it reported failures")
    judged = _judge_by_status(part, decides, status)
    if judged.succeeded is not None and _NO_TESTS.search(output) and not _SOME_TESTS.search(output):
        return JudgedCommand("test", None, "it ran no test")
    return judged


def _judge_by_status(part: LinePart, decides: bool, status: _Status) -> JudgedCommand:
    if not decides:
        return JudgedCommand(part.effect, None, "its chain or pipe could hide a failure")
    if status.code is None:
        return JudgedCommand(part.effect, None, "its exit status was not given")
    return JudgedCommand(part.effect, status.code == 0, status.source)
