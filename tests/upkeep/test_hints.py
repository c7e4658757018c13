"""The commands in hints about trust, allowances and upkeep do what they promise."""

import json
import tomllib
from pathlib import Path

import pytest

from support.contracts import verified
from support.hints import follow, said
from support.project import Project


def test_trust_is_given_and_taken_back(project):
    project.settings(trusted=False, region="advise")
    receipt = follow(project, said(project, "doctor"), "consent/trust: keiyaku trust")
    assert "keiyaku trust" not in said(project, "settings")
    follow(project, receipt, "cli/trust: keiyaku trust --revoke")
    follow(project, said(project, "settings"), "settings: keiyaku trust")
    assert "keiyaku trust" not in said(project, "settings")


def test_an_untrusted_check_runs_once_it_is_trusted(project):
    project.user_settings(sandbox="off")
    project.settings(trusted=False, checks={"unit": {"run": "true"}})
    contract = verified(project).commit({"a": ""})
    follow(project, said(project, "deliver", contract.id), "settings: keiyaku trust")
    assert contract.deliver()["state"] == "landed"


def test_a_port_is_opened_and_then_found_in_each_listing(project):
    project.user_settings(sandbox={"network": "host"})
    diagnosis = said(project, "doctor")
    project.user_settings()
    follow(project, diagnosis, "upkeep/doctor: keiyaku allow --port N", N=5432)
    assert "5432" in follow(project, said(project, "allow", "--revoke"), "cli/trust: keiyaku allow")
    refusal = said(project, "allow", "--revoke", "--port", "5433")
    assert "5432" in follow(project, refusal, "consent/allowances: keiyaku allow")
    assert "5432" in follow(project, refusal, "consent/allowances: keiyaku settings")
    refusal = said(project, "allow", "--port", "70000")
    assert "--port N" in follow(project, refusal, "consent/allowances: keiyaku allow --help")


def test_a_plain_directory_becomes_a_repository(tmp_path):
    project = Project(tmp_path / "plain")
    project.root.mkdir()
    follow(project, said(project, "doctor"), "upkeep/doctor: git init")
    assert project.json("ls", "kei/")["rows"] == []


def test_a_moved_repository_is_reconciled(project, tmp_path):
    verified(project)
    moved = Project(project.root.rename(tmp_path / "moved"))
    follow(moved, said(moved, "doctor"), "upkeep/doctor: keiyaku reconcile")
    moved.run("doctor")


def test_without_a_terminal_the_board_is_printed(project):
    project.run("task", "add", "A")
    assert "task/a" in follow(project, said(project, "board"), "cli/hosts: keiyaku status")


@pytest.mark.agent
def test_an_entry_of_codex_that_cannot_be_completed_is_made_anew(project):
    project.run("install", "codex")
    config = Path.home() / ".codex/config.toml"
    server = tomllib.loads(config.read_text())["mcp_servers"]["keiyaku"]
    inline = ", ".join(f"{key} = {json.dumps(server[key])}" for key in ("command", "args"))
    config.write_text(f"[mcp_servers]\nkeiyaku = {{ {inline} }}\n")
    follow(
        project, said(project, "install", "codex"), "upkeep/codex_config: keiyaku uninstall codex"
    )
    project.run("install", "codex")
    assert tomllib.loads(config.read_text())["mcp_servers"]["keiyaku"] == server
