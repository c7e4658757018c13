"""What the module of a test runner or a report format provides, and what it is given."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from msgspec import Struct

from keiyaku.evidence.tests.reports import RunnerRun, Test

INDENT = rb" {0,64}+"  # For a pattern in `line_starts` whose line may be indented.
UNKNOWN_RUNNER = "a test runner"


class WrittenFile(Struct, frozen=True):
    data: bytes
    modified: float
    path: str = ""  # Absolute.


class CheckStart(Struct, frozen=True):
    """A check that is about to start."""

    tree: str  # The absolute path of the checkout.
    home: Path  # A directory outside the checkout, which the check can read and write.
    variables: dict[str, str]  # The check's whole environment. A runner's module may change it.
    lenient: bool  # Whether runners should run all that they can, and exit with 0.
    only: Sequence[Test]  # The tests to run, of whichever runner. If it is empty, all run.


class CheckFiles(Struct, frozen=True):
    """What a finished check left on disk. The files can be large, so they are read on demand."""

    tree: str  # The absolute path of the checkout.
    # The names of the empty files that probes leave as signs, such as `go-verbose`.
    marks: Collection[str]
    probe_records: Callable[[], Iterator[WrittenFile]]
    new_xml: Callable[[], Iterator[WrittenFile]]


class Runner:
    """All that Keiyaku knows of one runner. A subclass overrides the parts that its runner has.

    Each check gets a new instance. Another package offers its subclass under the entry point
    group `keiyaku.runners`.
    """

    runner: ClassVar[str]  # Its name in reports. If it has a probe, that uses the same name.
    # Patterns for the start of the printed lines that it needs. Other lines may never reach it.
    line_starts: ClassVar[Sequence[bytes]] = ()
    # Globs for the names of its configuration files. Once it has run, those at the checkout's
    # root and beside or above its tests count as loaded.
    configuration: ClassVar[Sequence[str]] = ()

    def prepare(self, start: CheckStart) -> None:
        """Ask the runner, should the check start it, for a report and for the chosen tests."""

    def read_line(self, line: str) -> None:
        """Take a line of the check's output, without colours. It may be another runner's."""

    def add_runs(self, earlier: list[RunnerRun], files: CheckFiles) -> list[RunnerRun]:
        """Return the runs that earlier modules found, together with this runner's own.

        It is called once the check has ended. No run may be counted twice.
        """
        return earlier

    @classmethod
    def thresholds(cls, path: str, text: str) -> Mapping[str, float]:
        """The least figures that this file demands, by name. Lowering one loosens the check.

        `evidence.tests.thresholds` already knows those of the common coverage tools.
        """
        return {}
