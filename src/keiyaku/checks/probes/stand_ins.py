"""The scripts that stand before a test runner on PATH, for runners that load no probe."""

import shutil
from pathlib import Path

_PLANTED = Path(__file__).parent / "planted"
_SCRIPTS = {
    "go": "go.sh",
    "cargo": "cargo.sh",
    "ctest": "ctest.sh",
    "prove": "tap.sh",
    "bats": "tap.sh",
}


def plant_stand_ins(directory: Path, path: str) -> bool:
    """Write one for each runner that is on `path`. Return whether there is any."""
    programs = [program for program in _SCRIPTS if shutil.which(program, path=path)]
    for program in programs:
        parts = [_PLANTED / "stand_in.sh", _PLANTED / _SCRIPTS[program]]
        (directory / program).write_bytes(b"".join(part.read_bytes() for part in parts))
        (directory / program).chmod(0o755)
    return bool(programs)
