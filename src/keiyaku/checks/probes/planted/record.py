"""The record of one run of a Python runner. `record.cjs` writes the same for Node's."""

from __future__ import annotations

import json
import os
import sys
import time

# A project's tests may replace these in `os`, and must not see our calls.
from os import close, fsencode, getcwd, readlink, write
from os import open as open_descriptor

HOME = os.path.dirname(__file__)


class ProbeRecord:
    def __init__(self, runner: str) -> None:
        with open(os.path.join(HOME, "check.json"), "rb") as file:
            check = json.loads(file.read())
        self.lenient = check["lenient"]
        self.only_failures = check["only_failures"]  # Leniency then covers nothing but those.
        self.chosen = check["chosen"]  # Pairs of a file and a name. If it is empty, all tests run.
        self.outcomes: dict[tuple[str, str], str] = {}  # By the test's file and its name there.
        self._tree = check["tree"]
        self._path = os.path.join(HOME, "records", os.urandom(8).hex() + ".json")
        self._head = {"runner": runner, "started": time.time()}

    def is_chosen(self, path: str, name: str) -> bool:
        """A chosen file or class stands for all of its tests."""
        if not self.chosen:
            return True
        for chosen_path, chosen_name in self.chosen:
            if chosen_path != path:
                continue
            if chosen_name in ("", name) or name.startswith(chosen_name + "::"):
                return True
        return False

    def has_chosen_in(self, path: str) -> bool:
        return not self.chosen or any(chosen_path == path for chosen_path, _ in self.chosen)

    def watch_files(self) -> LoadedFiles:
        loaded = LoadedFiles(self._tree)
        for module in list(sys.modules.values()):
            if isinstance(module, type(sys)):
                # An ordinary look-up would make a lazy module load.
                loaded.note(object.__getattribute__(module, "__dict__").get("__file__"))
        sys.addaudithook(loaded.audit)
        return loaded

    def write(self, state: str) -> None:
        tests = [[*test, outcome] for test, outcome in self.outcomes.items()]
        text = json.dumps({**self._head, "state": state, "tests": tests}, ensure_ascii=False)
        with open(self._path, "w", encoding="utf-8", errors="replace") as file:
            file.write(text)

    def withdraw(self) -> None:
        os.unlink(self._path)


class LoadedFiles:
    """Lists each file of the checkout as it is first read, so that a crash loses none."""

    def __init__(self, tree: str) -> None:
        self._tree = fsencode(tree)
        self._places = {self._tree: self._tree, b"": b""}
        self._list = os.path.join(HOME, "records", os.urandom(8).hex() + ".loaded")
        self._seen: set[bytes] = set()

    def audit(self, event: str, args: tuple[object, ...]) -> None:
        if event == "open" and isinstance(args[2], int) and not args[2] & os.O_WRONLY:
            self.note(args[0])

    def note(self, path: object) -> None:
        if not isinstance(path, (str, bytes, os.PathLike)):
            return
        try:
            whole = fsencode(path)
            if not whole.startswith(b"/"):
                whole = fsencode(getcwd()) + b"/" + whole
            if whole in self._seen or b"/site-packages/" in whole:
                return
            self._seen.add(whole)
            place = self._place_in_checkout(whole)
            if not place:
                return
            descriptor = open_descriptor(self._list, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            try:
                write(descriptor, place + b"\0")
            finally:
                close(descriptor)
        except (OSError, TypeError, ValueError, RecursionError):
            pass  # An error here would be raised in the project's own call of `open`.

    def _place_in_checkout(self, path: bytes) -> bytes:
        """The path by way of the checkout's own, or nothing if it lies outside.

        In a sandbox the user's checkout holds links into this one, and editable installs use them.
        """
        if path not in self._places:
            parent, _, name = path.rpartition(b"/")
            place = self._place_in_checkout(parent)
            if place:
                place += b"/" + name
            else:
                place = self._link_into_checkout(path)
            self._places[path] = place
        return self._places[path]

    def _link_into_checkout(self, path: bytes) -> bytes:
        try:
            target = readlink(path)
        except OSError:
            return b""
        if (target + b"/").startswith(self._tree + b"/"):
            return target
        return b""
