import os

import pytest

from keiyaku import Akumas, World


@pytest.fixture
def akumas(project):
    """The project's workers, with the archetypes `echo` and `sh`. None outlives the test."""
    project.archetype("echo", provider="command", command=["cat"])
    project.archetype("sh", provider="command", command=["sh"])  # A prompt is a script.
    akumas = Akumas.of(World.at(project.root))
    yield akumas
    if akumas.ls().total:
        akumas.kill(["aku/*/*"])


class Gate:
    """Holds a shell script at one line until the test lets it go on."""

    def __init__(self, path):
        os.mkfifo(path)
        self._path = path
        self._writer = None
        self.script = f"cat {path}"

    def reached(self):
        self._writer = self._writer or open(self._path, "w")  # noqa: SIM115

    def open(self):
        self.reached()
        self._writer.close()


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path / "gate")
