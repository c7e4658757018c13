"""The real hosts, as leads on a scripted model, after `keiyaku install`."""

import os
import subprocess
import tomllib
from pathlib import Path

import pytest

from keiyaku.mcp.workers import CALL_WAIT_MS
from keiyaku.upkeep.install import DATA, program_of
from support.agents import CLAUDE, CODEX
from support.agents_npm import OPENCODE, PI
from support.contracts import document, landings
from support.model import Call, Model, Say, Shell
from support.project import write

pytestmark = pytest.mark.agent

UNATTENDED = {
    "claude": ["--allowedTools", "mcp__keiyaku", "-p", "--"],
    "codex": ["exec", "--sandbox", "workspace-write"],
    "opencode": ["run"],
    "pi": ["-p"],
}


def lead(project, agent, *steps):
    with Model(*steps, Say("Done.")) as model:
        env = os.environ | agent.configure(model, project.home.parent) | {"PWD": str(project.root)}
        project.run("install", agent.name, env=env)
        command = [*program_of(agent.name), *UNATTENDED[agent.name], "Go."]
        done = subprocess.run(
            command,
            cwd=project.root,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    for skill in DATA.glob("skills/*"):
        assert skill.name in model.requests[0].text
    return model


@pytest.mark.parametrize(
    ("agent", "tool"),
    [(CLAUDE, "mcp__keiyaku__akuma_call"), (PI, "akuma_call"), (OPENCODE, "keiyaku_akuma_call")],
    ids=["claude", "pi", "opencode"],
)
def test_the_lead_calls_a_worker_through_the_tools(project, agent, tool):
    project.archetype("sh", provider="command", command=["bash"])
    model = lead(
        project, agent, Call(tool, {"akuma": "sh", "body": "echo $((6 * 7))nd", "wait": True})
    )
    assert '"answer": "42nd"' in model.requests[-1].text.replace('":"', '": "')


def test_codex_in_its_sandbox_works_through_mcp(project):
    def tool(name, **arguments):
        return Call(f"mcp__keiyaku.{name}", arguments)

    def call_in_worktree(_):
        (worktree,) = project.home.glob("worktrees/*/*")
        return tool("akuma_call", akuma="sh", body="touch a", workdir=str(worktree), wait=True)

    project.archetype("sh", provider="command", command=["bash"])
    steps = tool("contract_bind", document=document(), gates=[]), call_in_worktree
    model = lead(
        project,
        CODEX,
        Shell("keiyaku call sh --readonly"),
        *steps,
        tool("contract_deliver", contract="add-a-feature", include_dirty=True),
    )
    assert "Keiyaku's MCP tools" in model.requests[1].text, model.requests[1].body["input"][-1]
    assert landings(project) == ["kei/add-a-feature"]


def test_installing_twice_changes_nothing_and_uninstalling_leaves_what_was_there(project):
    home = project.home.parent
    mine = {
        ".codex/config.toml": '# Mine\nmodel = "m"\n',
        ".config/opencode/skills/keiyaku/SKILL.md": "Mine",
    }
    write(home, mine)

    def changed(verb, exit):
        return [row["changed"] for row in project.json(verb, "--all", exit=exit)["rows"]]

    assert changed("install", 1) == [True, True, False, True]
    assert not any(changed("install", 1))
    assert changed("uninstall", 0) == [True, True, False, True]
    assert {name: Path(home, name).read_text() for name in mine} == mine
    assert [path.name for path in home.rglob("keiyaku*")] == ["keiyaku"]
    assert "keiyaku" not in (home / ".claude.json").read_text()


@pytest.mark.parametrize("verbs", [["uninstall"], ["install", "uninstall"]], ids="-".join)
def test_the_first_releases_skills_are_renewed_or_removed(project, verbs):
    folder = project.home.parent / ".pi/agent"
    old = "Old words.\n\n<!-- Installed by `keiyaku install`, which will overwrite it. -->\n"
    topics = "contracts delegating holding scripting supervising tasks".split()
    names = ["keiyaku", *(f"keiyaku-{topic}" for topic in topics)]
    write(folder, {f"skills/{name}/SKILL.md": old for name in [*names, "my-copy"]})
    for verb in verbs:
        project.run(verb, "pi")
        stale = [path for path in folder.glob("skills/*/SKILL.md") if path.read_text() == old]
        assert stale == [folder / "skills/my-copy/SKILL.md"]
    assert os.listdir(folder / "skills") == ["my-copy"]


def test_a_codex_leads_workers_get_its_home_and_keys(project, tmp_path, monkeypatch):
    project.home = tmp_path / "elsewhere/.keiyaku"
    monkeypatch.setenv("KEIYAKU_HOME", str(project.home))
    monkeypatch.setenv("TEAM_SECRET", "made-up-team-secret")
    project.archetype("sh", provider="command", command=["bash"], apiKeyEnv="TEAM_SECRET")
    asked = {"akuma": "sh", "body": "echo ${#TEAM_SECRET} letters", "wait": True, "readonly": True}
    model = lead(project, CODEX, Call("mcp__keiyaku.akuma_call", asked))
    assert "19 letters" in model.requests[-1].text, model.requests[-1].body["input"][-1]
    config = (tmp_path / "elsewhere/.codex/config.toml").read_text()
    assert "made-up" not in config
    server = tomllib.loads(config)["mcp_servers"]["keiyaku"]
    assert {"HTTPS_PROXY", "no_proxy", "ANTHROPIC_API_KEY"} <= set(server["env_vars"])
    assert "KEIYAKU_ACTOR_ID" in server["env_vars"]  # Or a lead could review its own delivery.
    assert server["tool_timeout_sec"] * 1000 > CALL_WAIT_MS


def test_installing_into_codex_again_keeps_what_the_user_chose(project, tmp_path):
    project.run("install", "codex")
    config = project.home.parent / ".codex/config.toml"
    command = tomllib.loads(config.read_text())["mcp_servers"]["keiyaku"]["command"]
    dotfile = tmp_path / "dotfile.toml"
    dotfile.write_text(
        f'# Mine\n[mcp_servers.keiyaku]\ncommand = "{command}"\nenv_vars = [\n  "MINE",\n]\n'
        'default_tools_approval_mode = "prompt"\n\n[mcp_servers.other]\nenv_vars = ["OTHER"]\n'
    )
    dotfile.chmod(0o600)
    config.unlink()
    config.symlink_to(dotfile)
    project.run("install", "codex", env={"NEW_API_KEY": "made-up-key"})
    servers = tomllib.loads(dotfile.read_text())["mcp_servers"]
    assert servers["keiyaku"]["default_tools_approval_mode"] == "prompt"
    assert {"MINE", "NEW_API_KEY", "KEIYAKU_HOME"} <= set(servers["keiyaku"]["env_vars"])
    assert servers["other"] == {"env_vars": ["OTHER"]}
    assert "# Mine\n" in dotfile.read_text()
    assert dotfile.stat().st_mode & 0o777 == 0o600
