"""The record of one run of a Python runner. `preload.cjs` writes the same for Node's."""

from __future__ import annotations

import json
import os
import time

HOME = os.path.dirname(__file__)


class ProbeRecord:
    def __init__(self, runner: str) -> None:
        self.lenient = os.path.exists(os.path.join(HOME, "lenient"))
        self.outcomes: dict[tuple[str, str], str] = {}  # By the test's file and its name there.
        self._path = os.path.join(HOME, "records", os.urandom(8).hex() + ".json")
        self._head = {"runner": runner, "started": time.time()}

    def write(self, state: str) -> None:
        tests = [[*test, outcome] for test, outcome in self.outcomes.items()]
        text = json.dumps({**self._head, "state": state, "tests": tests}, ensure_ascii=False)
        with open(self._path, "w", encoding="utf-8", errors="replace") as file:
            file.write(text)

    def withdraw(self) -> None:
        os.unlink(self._path)
