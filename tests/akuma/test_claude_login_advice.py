"""What a user is told when Claude Code has no login."""

import os
import shlex

from keiyaku.akuma.providers.claude.login import advice
from keiyaku.akuma.supervisor.environment import inherited


def test_it_names_a_program_that_exists(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    program, *words = shlex.split(advice({}).split("`")[1])
    assert os.access(program, os.X_OK)
    assert words == ["auth", "login"]
    (tmp_path / "claude").touch(0o755)
    assert "`claude auth login`" in advice({})


def test_only_a_worker_that_claude_code_woke_mentions_the_token_that_it_hides():
    assert "OAUTH_TOKEN" not in advice(inherited({}))
    assert "export KEIYAKU_CLAUDE_OAUTH_TOKEN=" in advice(inherited({"CLAUDECODE": "1"}))
