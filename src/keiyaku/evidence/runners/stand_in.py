"""What the runners share that have a script before them on PATH. See `planted/stand_in.sh`."""

from keiyaku.evidence.runners.protocol import CheckFiles
from keiyaku.evidence.tests.reports import RunnerRun


def with_hidden_failure(
    runs: list[RunnerRun], runner: str, mark: str, files: CheckFiles
) -> list[RunnerRun]:
    """In a lenient run the script exits with 0. A failure that no test explains must still show."""
    failed_starts = [name for name in files.marks if name.startswith(f"failed-{mark}.")]
    failures = 0
    for run in runs:
        failures += run.unnamed.get("failed", 0)
        failures += len([test for test in run.tests if test.outcome == "failed"])
    if failures >= len(failed_starts):
        return runs
    return [*runs, RunnerRun(runner, finished=False)]
