"""What a run's options are: those typed, over those a contract remembers, over the settings'."""

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.contract.record.gates import REVIEWED, VERIFIED
from keiyaku.contract.record.run_options import RunOptions
from keiyaku.contract.record.state import Contract
from keiyaku.run.loop import LoopOptions
from keiyaku.run.red_target import RedTarget
from keiyaku.settings import RunDefaults
from keiyaku.system.units import parse_duration

ARCHETYPE = "worker"
ROUNDS = 3
TURN_SECONDS = 2 * 3600
SILENCE_SECONDS = 30 * 60
BUILT_IN = RunOptions(
    worker=ARCHETYPE, rounds=ROUNDS, turn_seconds=TURN_SECONDS, silence_seconds=SILENCE_SECONDS
)


class Choices(Struct, frozen=True):
    typed: RunOptions
    defaults: RunOptions

    def for_new_contract(self) -> RunOptions:
        return self.typed.over(self.defaults.over(BUILT_IN))

    def for_contract(self, contract: Contract) -> RunOptions:
        if contract.run_options:
            return self.typed.over(contract.run_options)
        defaults = self.defaults.over(BUILT_IN)
        if contract.briefings:  # An earlier release briefed it, and kept only the worker.
            defaults = replace(defaults, worker=contract.briefings[-1].archetype)
        return self.typed.over(defaults)


def of_settings(defaults: RunDefaults) -> RunOptions:
    return RunOptions(
        worker=defaults.worker,
        reviewer=defaults.reviewer,
        examiner=defaults.examiner,
        rounds=defaults.rounds,
        budget=defaults.budget,
        turn_seconds=_seconds(defaults.turn_timeout),
        silence_seconds=_seconds(defaults.silence_timeout),
    )


def archetypes(options: RunOptions) -> tuple[str, ...]:
    """Those who work, in the order in which they take over."""
    if options.worker is None:
        return (ARCHETYPE,)
    return tuple(name.strip() for name in options.worker.split(","))


def for_loop(options: RunOptions, red_target: RedTarget | None) -> LoopOptions:
    return LoopOptions(
        archetypes=archetypes(options),
        reviewer=options.reviewer,
        rounds=options.rounds or ROUNDS,
        red_target=red_target,
        examiner=options.examiner,
        turn_seconds=options.turn_seconds or TURN_SECONDS,
        silence_seconds=options.silence_seconds or SILENCE_SECONDS,
    )


def required_gates(options: RunOptions, *, has_checks: bool) -> list[str]:
    """To name a reviewer, an examiner or a check asks for its gate, whatever `--gates` says."""
    required = []
    if options.reviewer:
        required.append(REVIEWED)
    if has_checks or options.examiner:
        required.append(VERIFIED)
    return required


def _seconds(duration: str | None) -> float | None:
    if duration is None:
        return None
    return parse_duration(duration)
