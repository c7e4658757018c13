"""Telling the commands that watch a contract that something has happened to it."""

from pathlib import Path

from keiyaku.system.bell import Listener, ring


class Watchers:
    def __init__(self, directory: Path) -> None:
        self._directory = directory / "watched"

    def listen(self, id: str) -> Listener:
        return Listener(self._place(id) / "bell")

    def notify(self, id: str) -> None:
        ring(self._place(id) / "bell")

    def say(self, id: str, line: str) -> None:
        """Add a line of progress."""
        path = self.progress_file(id)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(f"{line}\n".encode(errors="replace"))
        self.notify(id)

    def progress_file(self, id: str) -> Path:
        return self._place(id) / "progress"

    def _place(self, id: str) -> Path:
        return self._directory / id.removeprefix("kei/")
