"""The variables that make every program load libraries from somewhere.

A relative or empty entry in one of them means the working directory, which may be a worker's.
"""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

_SEARCHED = """
    LD_LIBRARY_PATH LD_PRELOAD LD_AUDIT GCONV_PATH DYLD_LIBRARY_PATH DYLD_FALLBACK_LIBRARY_PATH
    DYLD_FRAMEWORK_PATH DYLD_INSERT_LIBRARIES
""".split()


def safe_values(env: Mapping[str, str], untrusted: Sequence[Path] = ()) -> dict[str, str]:
    """New values for those that could load a file from the working directory or from `untrusted`.

    The other entries stay, since Python itself may need one to start.
    """
    changed = {}
    for name in _SEARCHED:
        if not env.get(name):
            continue
        entries = re.split("[:;]", env[name])
        safe = [entry for entry in entries if _is_safe(entry, untrusted)]
        if safe != entries:
            changed[name] = ":".join(safe)
    return changed


def _is_safe(entry: str, untrusted: Sequence[Path]) -> bool:
    if not os.path.isabs(entry):
        return False
    places = (Path(entry), Path(os.path.realpath(entry)))
    return not any(place.is_relative_to(top) for place in places for top in untrusted)
