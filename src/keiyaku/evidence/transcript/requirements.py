"""Whether a record of commands and edits meets what was required. Prose is no part of it."""

import os
from collections.abc import Callable, Sequence

from msgspec import Struct

from keiyaku.errors import Usage
from keiyaku.evidence.transcript.command_line import JudgedCommand, read
from keiyaku.system.text import one_line

GIT_ACTIONS = ("commit", "tag", "push", "pr")


class WorkerAction(Struct, frozen=True, omit_defaults=True):
    """One thing that a worker did: a command with its result, or an edit of a file."""

    command: str | None = None
    exit_code: int | None = None
    output: str = ""
    edit: str | None = None


class FileFacts(Struct, frozen=True):
    size: int
    changed_in_goal: bool  # As far as the file's own timestamps show.


class RequirementResult(Struct, frozen=True):
    """Whether one requirement is met, and why."""

    requirement: str
    met: bool
    reason: str


class Measured(Struct):
    """What the records of one goal come to so far."""

    test: RequirementResult | None = None
    actions: list[tuple[str, str]] = []  # Those that succeeded, each with its command.
    misses: dict[str, str] = {}  # Why the last try at an action does not count.
    written: list[str] = []

    def add(self, record: WorkerAction) -> bool:
        """Take the next record into account, and return whether it did more than read."""
        if record.edit is not None:
            self._note_change(f"the edit of {record.edit}", record.edit)
        commands = []
        if record.command:
            commands = read(record.command, record.exit_code, record.output)
        line = f"`{one_line(record.command or '', 80)}`"
        for command in commands:
            if command.effect == "change" and record.exit_code == 0:
                self._note_change(line, command.wrote)
            elif command.effect == "change":
                self._note_change(line)
            elif command.effect == "test":
                self._note_test(line, command)
            elif command.effect in GIT_ACTIONS and command.succeeded:
                self.actions.append((command.effect, line))
            elif command.effect in GIT_ACTIONS:
                self.misses[command.effect] = f"{line} does not count: {command.why}"
        return record.edit is not None or any(command.effect != "read" for command in commands)

    def _note_test(self, line: str, command: JudgedCommand) -> None:
        if command.succeeded is None and self.test and self.test.met:
            return  # A run that shows nothing takes nothing from an earlier pass.
        verdict = {True: "passed", False: "failed", None: "proves nothing"}[command.succeeded]
        self.test = RequirementResult(
            "test", bool(command.succeeded), f"{line} {verdict}: {command.why}"
        )

    def _note_change(self, by: str, path: str = "") -> None:
        if path and path not in self.written:
            self.written.append(path)
        if self.test and self.test.met:
            self.test = RequirementResult("test", False, f"stale: {by} came after the last pass")


def check(requirements: Sequence[str]) -> None:
    """Refuse a name that is no requirement."""
    for name in requirements:
        names_a_file = name.startswith("file:") and name != "file:"
        if name not in ("test", *GIT_ACTIONS) and not names_a_file:
            raise Usage("usage", f"{name!r} is none of test, commit, tag, push, pr and file:PATH")


def judge(
    measured: Measured,
    requirements: Sequence[str],
    directory: str,
    facts: Callable[[str], FileFacts | None],
) -> list[RequirementResult]:
    """One finding for each requirement. Git actions must have happened in the required order."""
    findings = []
    later = measured.actions  # Those after the last action that met a requirement.
    previous = ""
    for name in requirements:
        kinds = [kind for kind, _ in later]
        if name == "test":
            findings.append(measured.test or RequirementResult(name, False, "no test was run"))
        elif name not in GIT_ACTIONS:
            findings.append(_judge_file(name, measured, directory, facts))
        elif name == "push" and name in kinds and _last_commit_is_unpushed(measured, requirements):
            findings.append(RequirementResult(name, False, "a commit came after the last one"))
        elif name in kinds:
            at = kinds.index(name)
            findings.append(RequirementResult(name, True, f"{later[at][1]} succeeded"))
            later = later[at + 1 :]
            previous = name
        elif any(kind == name for kind, _ in measured.actions):
            findings.append(RequirementResult(name, False, f"none came after the {previous}"))
        else:
            findings.append(
                RequirementResult(name, False, measured.misses.get(name, "it was never tried"))
            )
    return findings


def _last_commit_is_unpushed(measured: Measured, requirements: Sequence[str]) -> bool:
    """The work was to be committed and then pushed, and its last commit was not."""
    pair = ("commit", "push")
    wanted = [name for name in requirements if name in pair]
    done = [kind for kind, _ in measured.actions if kind in pair]
    return wanted[-2:] == [*pair] and done[-1] == "commit"


def _judge_file(
    name: str, measured: Measured, directory: str, facts: Callable[[str], FileFacts | None]
) -> RequirementResult:
    def whole(path: str) -> str:
        return os.path.normpath(os.path.join(directory, path))

    path = whole(name.removeprefix("file:"))
    found = facts(path)
    if not found:
        return RequirementResult(name, False, "it does not exist")
    if not found.size:
        return RequirementResult(name, False, "it is empty")
    if found.changed_in_goal or path in map(whole, measured.written):
        return RequirementResult(
            name, True, f"it has {found.size} bytes, and was written during this goal"
        )
    return RequirementResult(
        name, False, "nothing shows that it was made or changed during this goal"
    )
