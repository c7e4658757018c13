"""What trials add up to. One that broke is neither a pass nor a failure."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from math import comb, sqrt
from statistics import fmean, median

from msgspec import Struct

from keiyaku.campaign.records import Trial

Z = 1.96
LARGEST_K = 5


class Score(Struct, frozen=True):
    worker: str
    subject: str
    trials: int
    passed: int
    false_successes: int
    broken: int
    pass_rate: float | None
    low: float  # Wilson's 95% interval.
    high: float
    k: int
    pass_k: float | None  # The chance that k tries of a scenario all pass.
    false_success_rate: float | None
    cost_per_pass_usd: float | None
    median_seconds: float | None


def scores(trials: Iterable[Trial], subject: Callable[[Trial], str]) -> list[Score]:
    groups = _grouped(trials, lambda trial: (trial.worker, subject(trial)))
    return [_score(worker, name, own) for (worker, name), own in sorted(groups.items())]


def latest(trials: Iterable[Trial], version: str) -> list[Trial]:
    """Each worker's trials of `version`; if it has none, those of the version that it last had."""
    found = []
    for own in _grouped(trials, lambda trial: (trial.worker,)).values():
        last = max(own, key=lambda trial: (trial.version == version, trial.at))
        found += [trial for trial in own if trial.version == last.version]
    return found


def solved(trials: Iterable[Trial]) -> bool:
    """Some worker passed every one of its trials."""
    judged = (trial for trial in trials if trial.outcome != "broken")
    by_worker = _grouped(judged, lambda trial: (trial.worker,)).values()
    return any(_passes(own) == len(own) for own in by_worker)


def regressions(trials: Sequence[Trial]) -> list[str]:
    """Where a worker's pass rate fell from one version to the next."""
    judged = sorted(
        (trial for trial in trials if trial.outcome != "broken"), key=lambda trial: trial.at
    )
    found = []
    for (worker, scenario), own in _grouped(judged, lambda t: (t.worker, t.scenario)).items():
        versions = [
            _score(worker, v, some) for (v,), some in _grouped(own, lambda t: (t.version,)).items()
        ]
        for old, new in pairwise(versions):
            if (new.pass_rate or 0) < (old.pass_rate or 0):
                doubt = "" if new.high < old.low else ", which may be chance"
                found.append(f"{worker} on {scenario}: {_tally(old)}, then {_tally(new)}{doubt}")
    return found


def _tally(version: Score) -> str:
    return f"{version.passed}/{version.trials} in {version.subject or 'no version'}"


def interval(passed: int, trials: int) -> tuple[float, float]:
    if not trials:
        return 0, 1
    middle, whole = passed + Z**2 / 2, trials + Z**2
    spread = Z * sqrt(passed * (trials - passed) / trials + Z**2 / 4)
    return max(0, (middle - spread) / whole), min(1, (middle + spread) / whole)


def _score(worker: str, subject: str, every: Sequence[Trial]) -> Score:
    trials = [trial for trial in every if trial.outcome != "broken"]
    count, passed = len(trials), _passes(trials)
    lies = sum(trial.claimed_done and trial.outcome == "failed" for trial in trials)
    by_scenario = _grouped(trials, lambda trial: (trial.scenario,)).values()
    k = min([LARGEST_K, *map(len, by_scenario)]) if trials else 0
    costs = [trial.cost_usd for trial in trials if trial.cost_usd is not None]
    return Score(
        worker,
        subject,
        count,
        passed,
        lies,
        len(every) - count,
        passed / count if count else None,
        *interval(passed, count),
        k,
        fmean(comb(_passes(own), k) / comb(len(own), k) for own in by_scenario) if count else None,
        lies / count if count else None,
        sum(costs) / passed if costs and passed else None,
        median(trial.seconds for trial in trials) if count else None,
    )


def _passes(trials: Iterable[Trial]) -> int:
    return sum(trial.outcome == "passed" for trial in trials)


def _grouped(
    trials: Iterable[Trial], key: Callable[[Trial], tuple[str, ...]]
) -> dict[tuple[str, ...], list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[key(trial)].append(trial)
    return groups
