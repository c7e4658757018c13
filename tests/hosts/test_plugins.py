"""The real Claude Code and Codex install the plugin from a clone, and then lead with it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from keiyaku.upkeep.codex_config import GRACE_LINE, USUAL_VARIABLES
from keiyaku.upkeep.install import TOOL_SECONDS, program_of
from support.agents import CLAUDE, CODEX
from support.model import Call, Model, Say
from support.project import Project, git

ROOT = Path(__file__).parents[2]
PLUGIN = "src/keiyaku/hosts"
SKILLS = sorted(path.parent.name for path in ROOT.glob(f"{PLUGIN}/skills/*/SKILL.md"))


@pytest.fixture
def clone(tmp_path, environment):
    """A clone of the parts of this repository that a host reads."""
    origin = Project.create(tmp_path / "origin")
    for part in (".claude-plugin", ".agents", PLUGIN):
        shutil.copytree(ROOT / part, origin.root / part)
    shutil.copy(ROOT / ".gitignore", origin.root)
    origin.git("add", "-A")
    origin.git("commit", "-qm", "Add the plugin")
    git(tmp_path, "clone", "-q", "origin", "clone")
    return tmp_path / "clone"


def host(name, project, env, *arguments):
    done = subprocess.run(
        [*program_of(name), *arguments],
        cwd=project.root,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def tasks_of(project):
    return sorted(path.stem for path in project.root.glob(".keiyaku/tasks/**/*.md"))


@pytest.mark.agent
def test_claude_code_installs_the_plugin_and_its_tools_act_on_the_project(project, clone):
    plugins = "mcp__plugin_keiyaku_keiyaku"
    installed = "mcp__keiyaku"
    steps = [
        Call(f"{plugins}__task_add", {"title": "By the plugin"}),
        Say("Done."),
        Call(f"{plugins}__task_add", {"title": "By the plugin again"}),
        Call(f"{installed}__task_add", {"title": "By install"}),
        Say("Done."),
    ]
    lead = ["--allowedTools", plugins, installed, "-p", "--", "Go."]
    with Model(*steps) as model:
        env = os.environ | CLAUDE.configure(model, project.home.parent)
        host("claude", project, env, "plugin", "marketplace", "add", clone)
        host("claude", project, env, "plugin", "install", "keiyaku@keiyaku")
        host("claude", project, env, *lead)
        project.run("install", "claude", env=env)
        host("claude", project, env, *lead)

    # Claude Code may begin before a server is ready, so its first request can lack the tools.
    _, alone, _, _, with_both = model.requests
    for skill in SKILLS:
        assert f"- keiyaku:{skill}: " in alone.text
        assert f"- keiyaku:{skill}" in with_both.text
        assert f"- {skill}: " in with_both.text
    assert f"{plugins}__task_add" in alone.text
    assert tasks_of(project) == ["by-install", "by-the-plugin", "by-the-plugin-again"]


@pytest.mark.agent
def test_codex_installs_the_plugin_and_its_tools_act_on_the_project(project, clone):
    project.archetype("sh", provider="command", command=["bash"])
    add_task = Call("mcp__keiyaku.task_add", {"title": "By the plugin"})
    asked = {
        "akuma": "sh",
        "body": "echo $JAVA_HOME $GOFLAGS in $PWD",
        "wait": True,
        "readonly": True,
    }
    call_worker = Call("mcp__keiyaku.akuma_call", asked)
    lead = ["exec", "--sandbox", "workspace-write", "Go."]
    with Model(add_task, call_worker, Say("Done."), call_worker, Say("Done.")) as model:
        env = os.environ | CODEX.configure(model, project.home.parent) | {"JAVA_HOME": "/a-jdk"}
        # With plugins on, Codex asks for its maker's catalogue. Our own server turns that down.
        env |= {"https_proxy": model.url, "HTTPS_PROXY": model.url, "NO_PROXY": "127.0.0.1"}
        env["GOFLAGS"] = "one of install's"  # The plugin does not name this variable.
        config = project.home.parent / CODEX.settings
        config.write_text(GRACE_LINE + config.read_text().replace("features.plugins = false\n", ""))
        host("codex", project, env, "plugin", "marketplace", "add", clone)
        host("codex", project, env, "plugin", "add", "keiyaku@keiyaku")
        host("codex", project, env, *lead)
        project.run("install", "codex", env=env)
        host("codex", project, env, *lead)

    alone, _, after_the_worker, with_both, after_both = model.requests
    for skill in SKILLS:
        assert f"- keiyaku:{skill}: " in alone.text
        assert f"- keiyaku:{skill}: " in with_both.text
        assert f"- {skill}: " in with_both.text
    assert tasks_of(project) == ["by-the-plugin"]
    assert f"/a-jdk in {project.root}" in after_the_worker.text
    for request in (alone, with_both):
        names = [tool.get("name", "") for tool in request.body["tools"]]
        assert [name for name in names if "keiyaku" in name] == ["mcp__keiyaku"]
    assert "one of install's in" in after_both.text


def test_the_codex_plugin_gives_the_server_what_install_gives_it():
    manifest = json.loads((ROOT / PLUGIN / ".codex-plugin/plugin.json").read_text())
    server = manifest["mcpServers"]["keiyaku"]
    assert server["env_vars"] == USUAL_VARIABLES
    assert server["tool_timeout_sec"] == TOOL_SECONDS


@pytest.mark.parametrize("skill", SKILLS)
def test_a_skill_says_when_to_use_it_and_is_listed(skill):
    text = (ROOT / PLUGIN / "skills" / skill / "SKILL.md").read_text()
    keys = yaml.safe_load(text.split("---\n")[1])
    assert ". Use " in keys["description"]
    assert skill in (ROOT / PLUGIN / "skills/keiyaku/SKILL.md").read_text()
    assert f"| `{skill}` |" in (ROOT / "docs/hosts.md").read_text()
