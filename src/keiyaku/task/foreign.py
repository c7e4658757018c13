"""Another tool's task file, given as if it were ours."""

import re

from keiyaku.errors import Refused
from keiyaku.system import front_matter

# For each of our keys, what other tools call it, by the letters alone.
NAMES_ELSEWHERE = {
    "state": "status done completed complete closed closedat resolution draft archived",
    "needs": "dependencies dependency depends dependson deps blockedby blockers requires after",
    "parent": "parenttaskid parentid parenttask",
    "priority": "prio pri",
}


def refuse_keys_of_other_tools(document: str) -> None:
    """A file may hold any other key. But to pass these by could make a finished task ready."""
    keys, _ = front_matter.split(document, "the document")
    for key, value in keys.items():
        letters = re.sub("[^a-z]", "", key.lower())
        for ours, theirs in NAMES_ELSEWHERE.items():
            if value and ours not in keys and letters in (ours, *theirs.split()):
                message = f"the document has another tool's key `{key}`, which would be ignored"
                hint = f"write `{ours}`, or give that tool's whole folder: keiyaku task import PATH"
                raise Refused("foreign-task", message, hint)
