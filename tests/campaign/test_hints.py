"""The commands in hints about campaigns do what they promise."""

import sqlite3
from contextlib import closing

from support.hints import follow, said
from support.project import write


def test_a_hint_keeps_to_the_ledger_and_the_campaign_that_were_named(project):
    campaign = ("campaign", "--db", "my ledger", "--campaign", "mine")
    hint = "campaign/ledger: keiyaku campaign init --objective TEXT {}"
    follow(project, said(project, *campaign, "status"), hint, TEXT="Find out")
    project.run(*campaign, "test", "--id", "t", "--title", "T")
    project.run(*campaign, "start", "--id", "t")
    write(project.root, {"log": "ok"})
    finish = (*campaign, "finish", "--id", "t", "--summary", "S", "--evidence", '["log"]')
    finish += ("--status", "passed_after_fix")
    hint = "campaign/ledger: keiyaku campaign fix --id {} --repo REPO --summary TEXT {}"
    follow(project, said(project, *finish), hint, REPO="agent", TEXT="Mended")
    assert project.json(*finish)["status"] == "passed_after_fix"


def test_a_foreign_ledger_is_imported_and_then_shown(project):
    with closing(sqlite3.connect(project.root / "old one")) as old:
        old.executescript("""
            CREATE TABLE campaigns (id, objective); INSERT INTO campaigns VALUES ('g', 'Find out');
            CREATE TABLE capabilities (id, campaign_id); CREATE TABLE scenarios (id, campaign_id);
            CREATE TABLE test_items (id, campaign_id);
            CREATE TABLE events (id, test_id); CREATE TABLE fixes (id, test_id);""")
    refusal = said(project, "campaign", "status", "--db", "old one")
    receipt = follow(
        project, refusal, "campaign/tables: keiyaku campaign import {} --db NEW", NEW="new one"
    )
    assert "Find out" in follow(
        project, receipt, "cli/campaigns: keiyaku campaign status --db {} --campaign {}"
    )
