"""What an unattended loop needs of workers. The API hands one in, bound to the caller's rights."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from keiyaku.akuma.views import Status
from keiyaku.akuma.waiting import Result


class Halted(Exception):
    """The crew takes no more work: its budget is spent, or the run was stopped."""


class Crew(Protocol):
    def reporting_to(self, progress: Callable[[str], None]) -> "Crew":
        """The same crew, with its workers' activity told to `progress`."""

    def halted(self) -> str | None:
        """Why it takes no more work, if it does not."""

    def hire(self, archetype: str, workdir: Path, contract: str | None, key: str) -> str:
        """The id of a new worker, or of the one that was hired with `key` before."""

    def ask(self, worker: str, prompt: str, key: str, schema: Any = None) -> Result:
        """The answer. A prompt whose `key` was used before is not sent again."""

    def stop(self, worker: str) -> None: ...

    def working_on(self, contract: str) -> list[Status]: ...


def blocked_reason(answer: str) -> str | None:
    """Why the worker gave up, if the last line of its answer says that it did."""
    last = (answer.rstrip("` \t\r\n").splitlines() or [""])[-1].strip(" *_`>")
    if not last.startswith("BLOCKED:"):
        return None
    return last.removeprefix("BLOCKED:").strip(" *_") or "it gave no reason"
