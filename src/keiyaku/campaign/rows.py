"""The ledger's rows, and the changes that a user can make to them.

A row has one field for each column of its table, in the same order, and `--json` prints it as it
is. Text that was never given is empty. A field whose name ends in `_json` holds JSON text.
"""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from msgspec import Struct, field, json

from keiyaku.campaign.records import Cue


class LedgerRow(Struct, frozen=True):
    table: ClassVar[str]
    noun: ClassVar[str]  # What messages and error codes call it.


class CampaignRow(LedgerRow, frozen=True):
    table = "campaigns"
    noun = "campaign"

    id: str
    status: str
    objective: str
    agent_version: str
    started_at: str
    updated_at: str


class Capability(LedgerRow, frozen=True):
    """Something that an agent should be able to do."""

    table = "capabilities"
    noun = "capability"

    campaign_id: str
    id: str
    priority: int
    status: str
    domain: str
    subdomain: str
    description: str
    last_test_id: str
    updated_at: str


class Scenario(LedgerRow, frozen=True):
    """A prompt, and how its result is judged. It can be run if it has `accept`."""

    table = "scenarios"
    noun = "scenario"

    campaign_id: str
    id: str
    profile: str
    prompt_quality: str
    status: str
    domain: str
    subdomain: str
    capability_id: str
    user_prompt: str
    validation_plan: str
    updated_at: str
    fixture: str  # This and `hidden` are the hashes of archives among the ledger's contents.
    hidden: str
    accept: str
    timeout: str
    expected_outputs_json: str
    requires_json: str
    unchanged_json: str
    script_json: str
    originals_json: str
    checks_json: str
    setup_json: str

    @property
    def checks(self) -> list[str]:
        """The visible checks, by which the gates judge a trial."""
        return json.decode(self.checks_json, type=list[str])

    @property
    def setup(self) -> list[dict[str, Any]]:
        return json.decode(self.setup_json, type=list[dict[str, Any]])

    @property
    def expected_outputs(self) -> list[str]:
        return json.decode(self.expected_outputs_json, type=list[str])

    @property
    def requires(self) -> list[str]:
        return json.decode(self.requires_json, type=list[str])

    @property
    def unchanged(self) -> list[str]:
        return json.decode(self.unchanged_json, type=list[str])

    @property
    def script(self) -> list[Cue]:
        return json.decode(self.script_json, type=list[Cue])

    @property
    def originals(self) -> list[str]:
        """The places that its files came from. They would give the answer away."""
        return list(json.decode(self.originals_json, type=dict[str, str]).values())

    @property
    def edition(self) -> str:
        """A hash of all that could change a trial's outcome. Stored trials hold it."""
        defining = [
            self.user_prompt,
            self.fixture,
            self.hidden,
            self.accept,
            self.expected_outputs_json,
            self.requires_json,
            self.unchanged_json,
            self.script_json,
            self.timeout,
        ]
        if self.checks:  # Without any, the hash is the one that older trials hold.
            defining += [self.checks_json, self.setup_json]
        return hashlib.sha256(json.encode(defining)).hexdigest()[:12]


class CampaignTest(LedgerRow, frozen=True):
    """A test that the user runs, or a trial that reached a verdict."""

    table = "test_items"
    noun = "test"

    campaign_id: str
    id: str
    profile: str
    prompt_quality: str
    status: str
    capability_id: str
    scenario_id: str
    title: str
    prompt_path: str
    validation_plan: str
    agent_version: str
    session_id: str
    tmux_session: str
    started_at: str
    finished_at: str
    result_summary: str
    updated_at: str
    expected_outputs_json: str
    evidence_json: str


class CampaignEvent(LedgerRow, frozen=True):
    """Something that happened in a test."""

    table = "events"
    noun = "event"

    id: int
    campaign_id: str
    test_id: str
    occurred_at: str
    kind: str
    detail: str
    evidence_path: str


class Fix(LedgerRow, frozen=True):
    """A change to the agent that a test led to."""

    table = "fixes"
    noun = "fix"

    id: int
    status: str
    campaign_id: str
    test_id: str
    repo: str
    commit_hash: str
    release_version: str
    summary: str
    created_at: str
    files_json: str
    validation_json: str


class EvidenceFile(LedgerRow, frozen=True):
    """A file that was named when a test was finished, and its hash at that time."""

    table = "evidence"
    noun = "evidence"

    campaign_id: str
    test_id: str
    path: str
    sha256: str


class Changes(Struct, frozen=True):
    """A field's encoded name is its column. None leaves what is stored as it is."""


class CapabilityChanges(Changes, frozen=True, kw_only=True):
    domain: str
    subdomain: str | None
    description: str
    priority: int | None


class ScenarioChanges(Changes, frozen=True, kw_only=True):
    domain: str
    subdomain: str | None
    capability_id: str | None
    profile: str | None
    prompt_quality: str | None
    user_prompt: str
    validation_plan: str | None
    fixture: str | None
    hidden: str | None
    accept: str | None
    timeout: float | None
    expected_outputs: Sequence[str] | None = field(name="expected_outputs_json")
    requires: Sequence[str] | None = field(name="requires_json")
    unchanged: Sequence[str] | None = field(name="unchanged_json")
    script: Sequence[Cue] | None = field(name="script_json")
    originals: Mapping[str, str] | None = field(name="originals_json")
    checks: Sequence[str] | None = field(name="checks_json")
    setup: Sequence[object] | None = field(name="setup_json")


class CampaignTestChanges(Changes, frozen=True, kw_only=True):
    title: str
    capability_id: str | None = None
    scenario_id: str | None = None
    profile: str | None = None
    prompt_quality: str | None = None
    prompt_path: str | None = None
    validation_plan: str | None = None
    agent_version: str | None = None
    session_id: str | None = None
    expected_outputs: Sequence[str] | None = field(default=None, name="expected_outputs_json")


class NewFix(Changes, frozen=True, kw_only=True):
    repo: str
    summary: str
    commit_hash: str | None
    release_version: str | None
    files: Sequence[str] | None = field(name="files_json")
    validation: Sequence[str] | None = field(name="validation_json")
