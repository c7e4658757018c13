"""What a trial is given, and what comes of it."""

from typing import Any, Literal

from msgspec import Struct

from keiyaku.akuma.model.records import CarriedArchetype
from keiyaku.consent.allowances import Allowances


class Cue(Struct, frozen=True, forbid_unknown_fields=True):
    """A scripted message. It waits for the turn to end, or only for the file `once` to appear."""

    say: str
    once: str | None = None
    interrupt: bool = False


class TrialOrder(Struct, frozen=True, kw_only=True):
    """All that is needed to make one trial, on this machine or on a runner."""

    worker: str  # An archetype's name. If it is empty, only the acceptance is run.
    archetype: CarriedArchetype | None  # If it is the project's own, since the fixture lacks it.
    prompt: str
    accept: str
    script: list[Cue]
    outputs: list[str]
    requires: list[str]
    unchanged: list[str]
    timeout: float
    budget: float | None = None
    concealed: list[str] = []  # Paths that the worker must not see.
    allowed: Allowances = Allowances()  # What `keiyaku allow` opened to the campaign's project.
    terms: str = ""  # The scenario's own prompt, which stands for a contract's terms.
    checks: list[str] = []  # The visible ones. Without any, no gate judges the trial.
    setup: list[dict[str, Any]] = []  # What they need first, as `worktree.create` has it.
    sets_exam: bool = False  # The worker is an examiner, and makes no trial.


class Trial(Struct, frozen=True, kw_only=True):
    """One worker's try at one scenario. A broken trial says nothing about the worker."""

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
    stopped: dict[str, bool] = {}  # By each gate that judged its claim of success.
