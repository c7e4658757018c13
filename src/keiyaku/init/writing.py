"""Adding to the project's settings, and trusting just what was added."""

import json
import re

from keiyaku import settings
from keiyaku.consent import trust
from keiyaku.consent.trust import TrustRequest
from keiyaku.errors import Refused
from keiyaku.init.proposal import Additions
from keiyaku.system.files import write_atomically
from keiyaku.world import World

# Prettier's width, so that a project which checks all its files with it can commit this one.
_WIDTH = 80


def write(world: World, additions: Additions) -> None:
    """The file is read anew, and whatever it has by now stays."""
    path = (world.root / settings.PROJECT_FILE).resolve()
    if not path.is_relative_to(world.root.resolve()):
        message = f"{settings.PROJECT_FILE} leads out of the project, to {path}"
        raise Refused("bad-settings", message, "replace the link with a file")
    keys = settings.projects_keys(world)
    ours = []
    for section, entries in additions.items():
        for name, value in entries.items():
            if name not in keys.setdefault(section, {}):
                keys[section][name] = value
                ours.append(TrustRequest(settings.PROJECT_FILE, f"{section}.{name}", value))
    trust.accept(world, ours)
    write_atomically(path, f"{as_text(keys)}\n".encode())


def as_text(keys: object) -> str:
    """Indented JSON, with each list of words on one line if it fits there."""
    text = json.dumps(keys, indent=2)
    # No string holds a raw line end, so only the layout can match.
    words = r'\[\n(?: *"(?:[^"\\\n]|\\.)*",?\n)+ *\]'
    return re.sub(rf"(?m)^(.*)({words})(,?)", _joined, text)


def _joined(found: re.Match[str]) -> str:
    before, words, comma = found.groups()
    line = f"{before}{json.dumps(json.loads(words))}{comma}"
    if len(line) > _WIDTH:
        return found[0]
    return line
