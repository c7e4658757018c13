"""What the runners share that have a script before them on PATH. See `planted/stand_in.sh`."""

from keiyaku.evidence.runners.protocol import CheckFiles
from keiyaku.evidence.tests.reports import RunnerRun


def with_hidden_failure(
    runs: list[RunnerRun], runner: str, mark: str, files: CheckFiles
) -> list[RunnerRun]:
    """In a lenient run the script exits with 0. A failure that no test explains must still show."""
    if f"failed-{mark}" not in files.marks:
        return runs
    for run in runs:
        if run.unnamed.get("failed") or any(test.outcome == "failed" for test in run.tests):
            return runs
    return [*runs, RunnerRun(runner, finished=False)]
