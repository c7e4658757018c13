"""Workers for an unattended loop, called with the rights of whoever started it."""

from pathlib import Path
from typing import Any

from keiyaku.api.akuma import Akuma, Akumas, Result, Status
from keiyaku.api.operation import Session

EVERY_ROW = 100_000


class SessionCrew:
    def __init__(self, session: Session) -> None:
        self._akumas = Akumas(session)

    def hire(self, archetype: str, workdir: Path, contract: str | None, key: str) -> str:
        return self._akumas.call(archetype, workdir=workdir, contract=contract, key=key).id

    def ask(self, worker: str, prompt: str, key: str, schema: Any = None) -> Result:
        handle = Akuma(self._akumas, worker)
        result = handle.ask(prompt, key=key, schema=schema)
        handle.idle()  # What it left running could still be writing.
        return result

    def stop(self, worker: str) -> None:
        if self._akumas.status(worker).life == "running":
            self._akumas.kill([worker])

    def working_on(self, contract: str) -> list[Status]:
        return self._akumas.ls(contract, limit=EVERY_ROW).rows
