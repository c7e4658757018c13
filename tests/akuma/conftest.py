import shutil
from pathlib import Path

import psutil
import pytest

from keiyaku import Akumas, World
from keiyaku.akuma.store.database import WorkerStore
from support.project import wait_until, write


@pytest.fixture
def worktree(project):
    """A contract's worktree, which a worker can write on either back end."""
    return Path(project.json("bind", "-", stdin="# Work\n## Objective\nWork.\n")["worktree"])


@pytest.fixture
def akumas(project):
    """The project's workers, with the archetypes `echo` and `sh`. None outlives the test."""
    project.archetype("echo", provider="command", command=["cat"])
    project.archetype("sh", provider="command", command=["sh"])  # A prompt is a script.
    akumas = Akumas.of(World.at(project.root))
    yield akumas
    if akumas.ls().total:
        akumas.kill(["aku/*/*"])


@pytest.fixture
def scripted(project, akumas, tmp_path, monkeypatch):
    """Installs scripted.py by entry point, as the archetypes `full` and `plain`."""
    site = tmp_path / "site"
    points = "[keiyaku.providers]\nfull = scripted:full\nplain = scripted:plain\nlost = absent:x\n"
    about = {"METADATA": "Name: scripted\nVersion: 1\n", "entry_points.txt": points}
    write(site / "scripted-1.dist-info", about)
    shutil.copy(Path(__file__).with_name("scripted.py"), site)
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.syspath_prepend(site)
    for name in "full", "plain":
        project.archetype(name, provider=name)


class Gate:
    """Holds a shell script at one line until the test lets it go on."""

    def __init__(self, signals):
        self._signals = signals
        self.script = f"bash -c '{signals.command('gate', hold=True)}'"

    def reached(self):
        self._signals.wait_for("gate")

    def open(self):
        self.reached()
        self._signals.release("gate")


@pytest.fixture
def gate(signals):
    return Gate(signals)


@pytest.fixture
def supervisor(akumas):
    """Finds the supervisor's process of a worker that is running."""
    store = WorkerStore(akumas.session.world)
    return lambda worker: psutil.Process(wait_until(lambda: store.worker(worker.id).pid))
