"""Workers, for Python: call one, keep its handle, ask it things."""

import os
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from keiyaku.akuma import schemas
from keiyaku.akuma.views import Status
from keiyaku.akuma.waiting import Result
from keiyaku.api.akuma_operations import DEFAULT_TURNS, AkumaOperations, History, Receipt
from keiyaku.world import World

__all__ = ["Akuma", "Akumas", "History", "Receipt", "Result", "Status"]

Directory = str | os.PathLike[str]


class Akumas(AkumaOperations):
    """The workers of one World."""

    def call(
        self,
        archetype: str,
        prompt: str | None = None,
        *,
        alias: str | None = None,
        contract: str | None = None,
        workdir: Directory | None = None,
        allowed: Sequence[str] = (),
        writable: Sequence[Directory] = (),
        readonly: bool = False,
        bare: bool = False,
        key: str | None = None,
    ) -> "Akuma":
        """A new worker, or the one that was first called with `key`. Returns after its birth."""
        receipt = self.create(
            archetype,
            prompt,
            alias=alias,
            contract=contract,
            workdir=None if workdir is None else os.fspath(workdir),
            allowed=allowed,
            writable=[os.fspath(path) for path in writable],
            readonly=readonly,
            bare=bare,
            key=key,
        )
        return Akuma(self, receipt.id)

    def select(self, name: str) -> "Akuma":
        return Akuma(self, self.status(name).id)


class Akuma:
    """A handle on one worker. It holds no state, so any process or thread may have another."""

    def __init__(self, akumas: Akumas, id: str) -> None:
        self.id = id
        self._akumas = akumas

    @classmethod
    def select(cls, world: World, name: str) -> "Akuma":
        return Akumas.of(world).select(name)

    def __repr__(self) -> str:
        return f"Akuma({self.id!r})"

    def tell(self, prompt: str, *, interrupt: bool = False, key: str | None = None) -> Receipt:
        return self._akumas.send(self.id, prompt, interrupt=interrupt, key=key)

    def ask(
        self,
        prompt: str,
        *,
        schema: Any = None,
        timeout: float | None = None,
        key: str | None = None,
        interrupt: bool = False,
    ) -> Result:
        """The answer to exactly this prompt; with a `key` that was used before, to that one.

        `schema` is a dataclass, a msgspec or pydantic type, or a JSON Schema.
        """
        shape = None if schema is None else schemas.of(schema)
        receipt = self._akumas.send(
            self.id, prompt, own_turn=True, schema=shape, interrupt=interrupt, key=key
        )
        assert receipt.message is not None
        result = self._akumas.result(receipt.message, timeout=timeout)
        if schema is None or result.reason != "answered":
            return result
        try:
            return replace(result, answer=schemas.typed(result.answer, schema))
        except ValueError as error:
            return replace(result, reason="invalid-output", answer=None, error=str(error))

    def status(self) -> Status:
        return self._akumas.status(self.id)

    def history(
        self, *, before: int | None = None, since: int | None = None, limit: int = DEFAULT_TURNS
    ) -> History:
        return self._akumas.history(self.id, before=before, since=since, limit=limit)

    def idle(self, timeout: float | None = None) -> Status:
        """Wait until it has no work and its agent has no process, or until `timeout`."""
        return self._akumas.idle(self.id, timeout=timeout)

    def kill(self) -> Status:
        return self._akumas.kill([self.id]).rows[0]
