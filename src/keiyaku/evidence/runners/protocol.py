"""What the module of a test runner or a report format provides, and what it is given."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import ClassVar, Protocol

from msgspec import Struct

from keiyaku.evidence.tests.reports import RunnerRun

INDENT = rb" {0,64}+"  # For a pattern in `line_starts` whose line may be indented.
UNKNOWN_RUNNER = "a test runner"


class WrittenFile(Struct, frozen=True):
    data: bytes
    modified: float


class CheckFiles(Struct, frozen=True):
    """What a finished check left on disk. The files can be large, so they are read on demand."""

    tree: str  # The absolute path of the checkout.
    # The names of the empty files that probes leave as signs, such as `go-verbose`.
    marks: Collection[str]
    probe_records: Callable[[], Iterator[WrittenFile]]
    new_xml: Callable[[], Iterator[WrittenFile]]


class Reader(Protocol):
    """Reads one runner's or one format's reports. Each check gets a new instance."""

    # Patterns for the start of the printed lines that it needs. Other lines may never reach it.
    line_starts: ClassVar[Sequence[bytes]]

    def read_line(self, line: str) -> None:
        """Take a line of the check's output, without colours. It may be another runner's."""

    def add_runs(self, earlier: list[RunnerRun], files: CheckFiles) -> list[RunnerRun]:
        """Return the runs that earlier readers found, together with this reader's own.

        It is called once the check has ended. No run may be counted twice.
        """
