"""The ledger's tables. They keep AgInTiFlow's column names, but an id is per campaign."""


def _text(names: str, default: str = "") -> str:
    """The definitions of text columns, one for each word of `names`."""
    return ", ".join(f"{name} TEXT NOT NULL DEFAULT '{default}'" for name in names.split())


_OWN = "campaign_id TEXT NOT NULL, id TEXT NOT NULL"
_PROMPTED = f"{_text('profile', 'auto')}, {_text('prompt_quality', 'normal')}"

MIGRATIONS = [
    f"""
    CREATE TABLE campaigns (id TEXT PRIMARY KEY, {_text("status", "active")},
        {_text("objective agent_version started_at updated_at")});
    CREATE TABLE capabilities ({_OWN}, priority INTEGER NOT NULL DEFAULT 50,
        {_text("status", "untested")},
        {_text("domain subdomain description last_test_id updated_at")},
        PRIMARY KEY (campaign_id, id));
    CREATE TABLE scenarios ({_OWN}, {_PROMPTED}, {_text("status", "untested")},
        {_text("domain subdomain capability_id user_prompt validation_plan updated_at")},
        {_text("fixture hidden accept timeout")},  -- The first two are hashes of contents.
        {_text("expected_outputs_json requires_json unchanged_json script_json", "[]")},
        {_text("originals_json", "{}")},  -- Where those came from, to be masked in trials.
        PRIMARY KEY (campaign_id, id));
    CREATE TABLE test_items ({_OWN}, {_PROMPTED}, {_text("status", "pending")},
        {_text("capability_id scenario_id title prompt_path validation_plan agent_version")},
        {_text("session_id tmux_session started_at finished_at result_summary updated_at")},
        {_text("expected_outputs_json evidence_json", "[]")},
        PRIMARY KEY (campaign_id, id));
    CREATE INDEX tests_by_status ON test_items (campaign_id, capability_id, status);
    CREATE TABLE events (id INTEGER PRIMARY KEY,
        {_text("campaign_id test_id occurred_at kind detail evidence_path")});
    CREATE TABLE fixes (id INTEGER PRIMARY KEY, {_text("status", "implemented")},
        {_text("campaign_id test_id repo commit_hash release_version summary created_at")},
        {_text("files_json validation_json", "[]")});
    CREATE TABLE evidence ({_text("campaign_id test_id path sha256")},
        PRIMARY KEY (campaign_id, test_id, path));
    CREATE TABLE contents (sha256 TEXT PRIMARY KEY, data BLOB NOT NULL);
    CREATE TABLE trials ({_OWN}, trial TEXT NOT NULL, PRIMARY KEY (campaign_id, id));
    CREATE TABLE imports (sha256 TEXT NOT NULL, campaign_id TEXT NOT NULL)
    """,
    f"""
    ALTER TABLE scenarios ADD COLUMN {_text("checks_json", "[]")};
    ALTER TABLE scenarios ADD COLUMN {_text("setup_json", "[]")};
    CREATE TABLE exams ({_OWN}, exam BLOB NOT NULL, PRIMARY KEY (campaign_id, id))
    """,
]
