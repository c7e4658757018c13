"""What trials add up to. One that broke is neither a pass nor a failure."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from math import comb, sqrt
from statistics import fmean, median
from typing import TypeVar

from msgspec import Struct

from keiyaku.campaign.records import Trial

Key = TypeVar("Key")

Z = 1.96  # The standard deviations that hold 95% of a normal distribution.
LARGEST_K = 5


GATES = ("verified", "proven", "exam")


class GateScore(Struct, frozen=True):
    """What one gate made of the claims of success that it judged."""

    false_successes: int
    stopped: int  # Of those.
    true_successes: int
    held: int  # Of those.


class Score(Struct, frozen=True):
    """How one worker did on one subject, which is a scenario, a capability or a version."""

    worker: str
    subject: str
    trials: int
    passed: int
    false_successes: int  # The worker said that it was done, and the trial failed.
    broken: int
    pass_rate: float | None
    low: float  # Wilson's 95% interval.
    high: float
    k: int
    pass_k: float | None  # The chance that k tries of a scenario all pass.
    false_success_rate: float | None
    cost_per_pass_usd: float | None
    median_seconds: float | None
    gates: dict[str, GateScore]  # Only those that judged some trial.


def scores(trials: Iterable[Trial], subject: Callable[[Trial], str]) -> list[Score]:
    groups = _grouped(trials, lambda trial: (trial.worker, subject(trial)))
    return [_score(worker, name, own) for (worker, name), own in sorted(groups.items())]


def latest(trials: Iterable[Trial], version: str) -> list[Trial]:
    """Each worker's trials of `version`; if it has none, those of the version that it last had."""
    found = []
    for own in _grouped(trials, lambda trial: trial.worker).values():
        last = max(own, key=lambda trial: (trial.version == version, trial.at))
        found += [trial for trial in own if trial.version == last.version]
    return found


def solved(trials: Iterable[Trial]) -> bool:
    """Whether some worker passed every one of its trials."""
    by_worker = _grouped(_judged(trials), lambda trial: trial.worker)
    return any(_passes(own) == len(own) for own in by_worker.values())


def regressions(trials: Sequence[Trial]) -> list[str]:
    """Where a worker's pass rate fell from one version to the next."""
    in_order = sorted(_judged(trials), key=lambda trial: trial.at)
    by_pair = _grouped(in_order, lambda trial: (trial.worker, trial.scenario))
    found = []
    for (worker, scenario), own in by_pair.items():
        by_version = _grouped(own, lambda trial: trial.version)
        versions = [_score(worker, version, group) for version, group in by_version.items()]
        for old, new in pairwise(versions):
            if (new.pass_rate or 0) >= (old.pass_rate or 0):
                continue
            sentence = f"{worker} on {scenario}: {_tally(old)}, then {_tally(new)}"
            if new.high >= old.low:
                sentence += ", which may be chance"
            found.append(sentence)
    return found


def _tally(version: Score) -> str:
    return f"{version.passed}/{version.trials} in {version.subject or 'no version'}"


def interval(passed: int, trials: int) -> tuple[float, float]:
    """Wilson's 95% interval for the pass rate."""
    if not trials:
        return 0, 1
    middle = passed + Z**2 / 2
    whole = trials + Z**2
    spread = Z * sqrt(passed * (trials - passed) / trials + Z**2 / 4)
    return max(0, (middle - spread) / whole), min(1, (middle + spread) / whole)


def _score(worker: str, subject: str, every: Sequence[Trial]) -> Score:
    trials = _judged(every)
    passed = _passes(trials)
    false_successes = len([t for t in trials if t.claimed_done and t.outcome == "failed"])
    low, high = interval(passed, len(trials))
    k = 0
    pass_k = None
    median_seconds = None
    if trials:
        by_scenario = _grouped(trials, lambda trial: trial.scenario).values()
        k = min(LARGEST_K, *(len(own) for own in by_scenario))
        pass_k = fmean(comb(_passes(own), k) / comb(len(own), k) for own in by_scenario)
        median_seconds = median(trial.seconds for trial in trials)
    return Score(
        worker=worker,
        subject=subject,
        trials=len(trials),
        passed=passed,
        false_successes=false_successes,
        broken=len(every) - len(trials),
        pass_rate=_ratio(passed, len(trials)),
        low=low,
        high=high,
        k=k,
        pass_k=pass_k,
        false_success_rate=_ratio(false_successes, len(trials)),
        cost_per_pass_usd=_cost_per_pass(trials),
        median_seconds=median_seconds,
        gates=_gate_scores(trials),
    )


def _gate_scores(trials: Sequence[Trial]) -> dict[str, GateScore]:
    found = {}
    for gate in GATES:
        judged = [trial for trial in trials if gate in trial.stopped]
        false = [trial.stopped[gate] for trial in judged if trial.outcome == "failed"]
        true = [trial.stopped[gate] for trial in judged if trial.outcome == "passed"]
        if judged:
            found[gate] = GateScore(len(false), sum(false), len(true), sum(true))
    return found


def _cost_per_pass(trials: Sequence[Trial]) -> float | None:
    costs = [trial.cost_usd for trial in trials if trial.cost_usd is not None]
    if not costs:
        return None
    return _ratio(sum(costs), _passes(trials))


def _ratio(amount: float, count: int) -> float | None:
    if not count:
        return None
    return amount / count


def _judged(trials: Iterable[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.outcome != "broken"]


def _passes(trials: Iterable[Trial]) -> int:
    return len([trial for trial in trials if trial.outcome == "passed"])


def _grouped(trials: Iterable[Trial], key: Callable[[Trial], Key]) -> dict[Key, list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[key(trial)].append(trial)
    return groups
