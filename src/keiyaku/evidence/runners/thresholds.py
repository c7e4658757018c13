"""The lowered thresholds of a file: the common coverage tools', and those that runners name."""

from keiyaku.evidence.runners.all_readers import READERS
from keiyaku.evidence.runners.protocol import Runner
from keiyaku.evidence.runners.third_party import ENTRY_POINTS, offered_classes
from keiyaku.evidence.tests import jvm_demands, thresholds


def lowered(path: str, before: str, after: str, demands_coverage: bool = True) -> list[str]:
    """`before` is the target's text and `after` the delivery's. A missing file's text is empty.

    Where no figure for coverage is demanded, what is measured can make no check pass.
    """
    found = jvm_demands.lowered(path, before, after)
    if demands_coverage:
        found += thresholds.lowered(path, before, after)
    for reader in READERS:
        found += _lowered_for(reader, path, before, after)
    for name, load in sorted(offered_classes().items()):
        try:
            found += _lowered_for(load(), path, before, after)
        except (Exception, SystemExit) as error:
            found.append(f"the {ENTRY_POINTS} plugin {name} cannot read its thresholds ({error})")
    return found


def _lowered_for(runner: type[Runner], path: str, before: str, after: str) -> list[str]:
    return thresholds.lowered_figures(
        runner.thresholds(path, before), runner.thresholds(path, after)
    )
