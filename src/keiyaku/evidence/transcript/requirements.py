"""Whether a record of commands and edits meets what was required. Prose is no part of it."""

import os
from collections.abc import Callable, Sequence

from msgspec import Struct

from keiyaku.errors import Usage
from keiyaku.evidence.transcript.command_line import read
from keiyaku.system.text import one_line

GIT_ACTIONS = ("commit", "tag", "push", "pr")


class Record(Struct, frozen=True, omit_defaults=True):
    """A command or an edit."""

    command: str | None = None
    exit_code: int | None = None
    output: str = ""
    edit: str | None = None


class FileFacts(Struct, frozen=True):
    size: int
    changed_in_goal: bool  # By its own times.


class Finding(Struct, frozen=True):
    requirement: str
    met: bool
    reason: str


class Measured(Struct):
    """What the records of one goal come to so far."""

    test: Finding | None = None
    actions: list[tuple[str, str]] = []  # Those that succeeded, each with its command.
    misses: dict[str, str] = {}  # Why the last try at an action does not count.
    written: list[str] = []

    def add(self, record: Record) -> bool:
        """Returns whether the record did more than read."""
        if record.edit is not None:
            self._changed(f"the edit of {record.edit}", record.edit)
        line = f"`{one_line(record.command or '', 80)}`"
        steps = read(record.command, record.exit_code, record.output) if record.command else []
        for step in steps:
            if step.deed == "change":
                self._changed(line, step.wrote if record.exit_code == 0 else "")
            elif step.deed == "test":
                if step.succeeded is None and self.test and self.test.met:
                    continue  # A run that shows nothing takes nothing from a pass.
                verdict = {True: "passed", False: "failed", None: "proves nothing"}[step.succeeded]
                self.test = Finding("test", bool(step.succeeded), f"{line} {verdict}: {step.why}")
            elif step.deed in GIT_ACTIONS and step.succeeded:
                self.actions.append((step.deed, line))
            elif step.deed in GIT_ACTIONS:
                self.misses[step.deed] = f"{line} does not count: {step.why}"
        return record.edit is not None or any(step.deed != "read" for step in steps)

    def _changed(self, by: str, path: str) -> None:
        if path and path not in self.written:
            self.written.append(path)
        if self.test and self.test.met:
            self.test = Finding("test", False, f"stale: {by} came after the last pass")


def check(requirements: Sequence[str]) -> None:
    for name in requirements:
        if name not in ("test", *GIT_ACTIONS) and not (name.startswith("file:") and name[5:]):
            raise Usage("usage", f"{name!r} is none of test, commit, tag, push, pr and file:PATH")


def judge(
    measured: Measured,
    requirements: Sequence[str],
    directory: str,
    facts: Callable[[str], FileFacts | None],
) -> list[Finding]:
    findings, later, previous = [], measured.actions, ""
    for name in requirements:
        kinds = [kind for kind, _ in later]
        if name == "test":
            findings.append(measured.test or Finding(name, False, "no test was run"))
        elif name not in GIT_ACTIONS:
            findings.append(_file(name, measured, directory, facts))
        elif name == "push" and name in kinds and _left_behind(measured, requirements):
            findings.append(Finding(name, False, "a commit came after the last one"))
        elif name in kinds:
            at = kinds.index(name)
            findings.append(Finding(name, True, f"{later[at][1]} succeeded"))
            later, previous = later[at + 1 :], name
        elif any(kind == name for kind, _ in measured.actions):
            findings.append(Finding(name, False, f"none came after the {previous}"))
        else:
            findings.append(Finding(name, False, measured.misses.get(name, "it was never tried")))
    return findings


def _left_behind(measured: Measured, requirements: Sequence[str]) -> bool:
    """The work was to be committed and then pushed, and its last commit was not."""
    pair = ("commit", "push")
    wanted = [name for name in requirements if name in pair]
    done = [kind for kind, _ in measured.actions if kind in pair]
    return wanted[-2:] == [*pair] and done[-1] == "commit"


def _file(
    name: str, measured: Measured, directory: str, facts: Callable[[str], FileFacts | None]
) -> Finding:
    def whole(path: str) -> str:
        return os.path.normpath(os.path.join(directory, path))

    path = whole(name.removeprefix("file:"))
    found = facts(path)
    if not found or not found.size:
        return Finding(name, False, "it is empty" if found else "it does not exist")
    if found.changed_in_goal or path in map(whole, measured.written):
        return Finding(name, True, f"it has {found.size} bytes, and was written during this goal")
    return Finding(name, False, "nothing shows that it was made or changed during this goal")
