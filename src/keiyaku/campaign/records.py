"""What a trial is given, and what comes of it."""

from typing import Literal

from msgspec import Struct


class Cue(Struct, frozen=True, forbid_unknown_fields=True):
    """A scripted message. It waits for the turn to end, or only for the file `once` to appear."""

    say: str
    once: str | None = None
    interrupt: bool = False


class Order(Struct, frozen=True, kw_only=True):
    worker: str
    archetype: str | None  # The text of a project's own, which a fixture does not have.
    prompt: str
    accept: str
    script: list[Cue]
    outputs: list[str]
    requires: list[str]
    unchanged: list[str]
    timeout: float
    budget: float | None = None
    concealed: list[str] = []


class Trial(Struct, frozen=True, kw_only=True):
    id: str = ""
    scenario: str = ""
    edition: str = ""  # Of the scenario, as it stood then.
    capability: str = ""
    worker: str = ""
    version: str = ""
    at: str = ""
    outcome: Literal["passed", "failed", "broken"]
    reason: str
    claimed_done: bool = False
    cost_usd: float | None = None
    spent_usd: float = 0  # As a budget counts it.
    seconds: float = 0
    conversation: str = ""
    transcript: str = ""  # These two are hashes of the ledger's contents.
    diff: str = ""
