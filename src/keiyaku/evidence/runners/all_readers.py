"""The list of the runners and report formats that Keiyaku understands."""

from keiyaku.evidence.runners.cargo import CargoReader
from keiyaku.evidence.runners.ctest import CTestReader
from keiyaku.evidence.runners.go import GoReader
from keiyaku.evidence.runners.jest import JestReader
from keiyaku.evidence.runners.junit import JUnitReader
from keiyaku.evidence.runners.mocha import MochaReader
from keiyaku.evidence.runners.nextest import NextestReader
from keiyaku.evidence.runners.node import NodeReader
from keiyaku.evidence.runners.probe_records import ProbeRecordReader
from keiyaku.evidence.runners.protocol import Runner
from keiyaku.evidence.runners.pytest import PytestReader
from keiyaku.evidence.runners.tap import TapReader
from keiyaku.evidence.runners.unittest import UnittestReader
from keiyaku.evidence.runners.vitest import VitestReader

# Each reader sees the runs of those above it. The probes' records come first, because they outrank
# what a runner prints. JUnit XML comes last, because it often repeats a run that is known already.
READERS: tuple[type[Runner], ...] = (
    ProbeRecordReader,
    PytestReader,
    UnittestReader,
    JestReader,
    VitestReader,
    MochaReader,
    NodeReader,
    GoReader,
    CargoReader,
    NextestReader,
    CTestReader,
    TapReader,
    JUnitReader,
)
