"""The requirement `run:COMMAND`, and which recorded commands are runs of it."""

import shlex

from keiyaku.errors import Usage
from keiyaku.evidence.shell.programs import unwrap
from keiyaku.evidence.transcript.shell_line import ShellLine

PREFIX = "run:"


def check(requirement: str) -> None:
    """Refuse what no single recorded command could meet."""
    try:
        words = _words(requirement)
        parts = ShellLine(requirement.removeprefix(PREFIX)).parts
    except (RecursionError, ValueError) as error:
        raise Usage("usage", f"{requirement!r} is not a command that a shell can read") from error
    if [part.words for part in parts] != [words] or unwrap(words) is None:
        hint = "require each command by itself, with no pipe or redirection; set variables with env"
        raise Usage("usage", f"{requirement!r} does not name one plain command", hint)


def is_run_of(requirement: str, words: tuple[str, ...]) -> bool:
    """The recorded words are the required ones, with nothing more than wrappers before them."""
    wanted = _words(requirement)
    return words[-len(wanted) :] == wanted and unwrap(words) == unwrap(wanted)


def _words(requirement: str) -> tuple[str, ...]:
    return tuple(shlex.split(requirement.removeprefix(PREFIX)))
