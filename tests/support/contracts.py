"""Binding and delivering contracts in a scratch project."""

import json
from pathlib import Path

from support.project import commit, write


def document(title="Add a feature", check=None, **sections):
    text = f"# {title}\n\n## Objective\nMake it so.\n"
    for name, body in sections.items():
        text += f"\n## {name.replace('_', ' ').title()}\n{body}\n"
    if check is not None:
        text += f"\n## Verification\n```bash\n{check}\n```\n"
    return text


class Bound:
    """A contract, bound through the command line."""

    def __init__(self, project, *options, text=None, **parts):
        self.project = project
        self.receipt = project.json("bind", "-", *options, stdin=text or document(**parts))
        self.id = self.receipt["id"]
        self.path = Path(self.receipt["worktree"])

    def write(self, files):
        write(self.path, files)
        return self

    def commit(self, files):
        commit(self.path, files)
        return self

    def deliver(self, *options, exit=0):
        return self.project.json("deliver", self.id, *options, exit=exit)

    def approve(self, *options, exit=0):
        return self.project.json("review", self.id, "--satisfied", *options, exit=exit)

    def status(self):
        return self.project.json("status", self.id)

    def gate(self, name):
        return next(gate["status"] for gate in self.status()["gates"] if gate["name"] == name)


def ungated(project, **parts):
    return Bound(project, "--gates", "", **parts)


def verified(project, check="true", **parts):
    return Bound(project, "--gates", "verified", check=check, **parts)


def landings(project, branch="main"):
    """The contracts that have landed, oldest first."""
    trailers = "--format=%(trailers:key=Keiyaku-Contract,valueonly)"
    return project.git("log", "--reverse", trailers, branch).split()


def result_of(process):
    return json.loads(process.communicate()[0])
