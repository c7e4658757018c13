"""What a failed run's output says about why it failed."""

import re

from keiyaku.evidence.proof.new_names import NewNames
from keiyaku.system.patterns import lazy_pattern

_MISSING_PROGRAM = lazy_pattern(
    r"(?m): (command )?not found$|: No module named [\w.]+(;.*)?$|Error 12[67]$"
    r"|^(Could not|Unable to) find executable"
)
_NOT_BUILT = lazy_pattern(
    r"\.(c|h|cc|cpp|hpp|java):\d+(:\d+)?: (fatal )?error|undefined reference to|COMPILATION ERROR"
    r"|Undefined symbols|CMake Error|No rule to make target|ImportError while loading conftest"
    r"|\.go:\d+:\d+: |(?m:^error\[E\d+\])"
)
_NAME_ERROR = lazy_pattern(
    r"\b(?:Attribute|Import|ModuleNotFound|Name|Reference|Type)Error\b.*|Cannot find module.*"
    r"|does not provide an export.*|can't open file.*"
)


def lacks_a_program(output: str) -> bool:
    return bool(_MISSING_PROGRAM.search(output))


def was_not_built(output: str) -> bool:
    return bool(_NOT_BUILT.search(output))


def misses_a_name(output: str, new: NewNames) -> bool:
    """Whether an interpreter complained that one of the new names is not there."""
    for complaint in _NAME_ERROR.findall(output):
        words = set(re.findall(r"[\w-]+", complaint))
        if words & new.names or words & new.modules:
            return True
    return False
