"""What is particular to macOS in the `nono` back end. It has never been run on a Mac.

`nono-py` writes a Seatbelt profile that denies by default, and puts our own rules after those for
files. In a profile, the last rule that matches decides.
"""

import os

from keiyaku.sandbox.backends.nono_plan import Plan

NAME = "Seatbelt"
ANY_LOOPBACK_PORT = 0  # As the library spells `localhost:*`.
READABLE = """
    /System /Library/Apple /Library/Developer /Library/Frameworks /Library/Java
    /Library/Preferences /Applications/Xcode.app /private/var/db/dyld /private/var/db/timezone
    /private/var/db/xcode_select_link /private/var/select
""".split()
WRITABLE = """
    /dev/null /dev/zero /dev/random /dev/urandom /dev/tty /dev/ptmx /dev/fd /dev/dtracehelper
""".split()


def missing() -> str | None:
    return None


def can_close_network() -> bool:
    return True


def gaps() -> list[str]:
    return [
        "Keiyaku's use of Seatbelt is untested",
        "the loopback is shared, so this machine's TCP services are in reach unless network is off",
        "a worktree's .git file can be replaced",
    ]


def extra_rules(plan: Plan) -> list[str]:
    rules = [
        "(allow ipc-posix-sem*)",
        '(allow file-read* file-write* (regex #"^/dev/ttys[0-9]+$"))',
    ]
    rules += [f"(allow file-read-metadata (literal {_quoted(link)}))" for link in plan.links]
    # Shallower paths come first, so that a grant inside a hidden directory still holds.
    for hidden in sorted(plan.hide, key=len):
        rules.append(f"(deny file-read-data (subpath {_quoted(hidden)}))")
        for granted in (*plan.read, *plan.write):
            if granted.startswith(hidden + b"/"):
                rules.append(f"(allow file-read-data (subpath {_quoted(granted)}))")
    return rules


def _quoted(path: bytes) -> str:
    escaped = os.fsdecode(path).replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'
