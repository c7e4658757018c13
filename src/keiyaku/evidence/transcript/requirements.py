"""Whether a record of commands and edits meets what was required. Prose is no part of it."""

import os
from collections.abc import Callable, Sequence

from msgspec import Struct

from keiyaku.errors import Usage
from keiyaku.evidence.transcript import named_commands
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
    named: tuple[str, ...] = ()  # The `run:` requirements of the goal.
    runs: dict[str, RequirementResult] = {}  # For those of them that were run.

    @classmethod
    def towards(cls, requirements: Sequence[str]) -> "Measured":
        return cls(named=tuple(filter(_names_a_command, requirements)))

    def add(self, record: WorkerAction) -> bool:
        """Take the next record into account, and return whether it did more than read."""
        if record.edit is not None:
            self._note_change(f"the edit of {record.edit}", record.edit)
        commands = []
        if record.command:
            commands = read(record.command, record.exit_code, record.output, self.named)
        line = f"`{one_line(record.command or '', 80)}`"
        for command in commands:
            for name in command.runs:
                self.runs[name] = _after_run(name, self.runs.get(name), line, command)
            if command.effect == "change" and command.runs:
                continue  # Like a test run, it spoils no pass. Or two could never both be met.
            if command.effect == "change" and record.exit_code == 0:
                self._note_change(line, command.wrote)
            elif command.effect == "change":
                self._note_change(line)
            elif command.effect == "test":
                self.test = _after_run("test", self.test, line, command)
            elif command.effect in GIT_ACTIONS and command.succeeded:
                self.actions.append((command.effect, line))
            elif command.effect in GIT_ACTIONS:
                self.misses[command.effect] = f"{line} does not count: {command.why}"
        return record.edit is not None or any(command.effect != "read" for command in commands)

    def _note_change(self, by: str, path: str = "") -> None:
        if path and path not in self.written:
            self.written.append(path)
        stale = f"stale: {by} came after the last pass"
        if self.test and self.test.met:
            self.test = RequirementResult("test", False, stale)
        for name, run in self.runs.items():
            if run.met:
                self.runs[name] = RequirementResult(name, False, stale)


def _after_run(
    name: str, earlier: RequirementResult | None, line: str, command: JudgedCommand
) -> RequirementResult:
    if command.succeeded is None and earlier and earlier.met:
        return earlier  # A run that shows nothing takes nothing from an earlier pass.
    verdict = {True: "passed", False: "failed", None: "proves nothing"}[command.succeeded]
    return RequirementResult(name, bool(command.succeeded), f"{line} {verdict}: {command.why}")


def _names_a_command(requirement: str) -> bool:
    return requirement.startswith(named_commands.PREFIX)


def listed(requirements: Sequence[str]) -> str:
    """For a sentence. A command is quoted, since it may have commas of its own."""
    shown = []
    for name in requirements:
        if _names_a_command(name):
            shown.append(f"a run of `{name.removeprefix(named_commands.PREFIX)}`")
        else:
            shown.append(name)
    return ", ".join(shown)


def check(requirements: Sequence[str]) -> None:
    """Refuse a name that is no requirement."""
    for name in requirements:
        names_a_file = name.startswith("file:") and name != "file:"
        if _names_a_command(name):
            named_commands.check(name)
        elif name not in ("test", *GIT_ACTIONS) and not names_a_file:
            kinds = "test, commit, tag, push, pr, file:PATH and run:COMMAND"
            raise Usage("usage", f"{name!r} is none of {kinds}")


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
        elif _names_a_command(name):
            never = RequirementResult(name, False, "no command with just these words was run")
            findings.append(measured.runs.get(name, never))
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
