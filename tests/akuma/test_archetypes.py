import pytest

from keiyaku import KeiyakuError
from support.project import write


def says(word):
    return f"---\nprovider: command\ncommand: [echo, {word}]\n---\n"


def test_a_project_adds_archetypes_but_shadows_none_of_the_users(project, akumas):
    write(project.home, {"akuma/both.md": says("user")})
    write(project.root / ".keiyaku/akuma", {"both.md": says("project"), "own.md": says("project")})
    assert akumas.call("both").ask("?").answer == "user"
    assert akumas.call("own").ask("?").answer == "project"


def test_a_projects_archetype_opens_no_path(project, akumas):
    text = "---\nprovider: command\ncommand: [cat]\nwritable: [/]\n---\n"
    write(project.root, {".keiyaku/akuma/greedy.md": text})
    with pytest.raises(KeiyakuError, match="cannot set `writable`"):
        akumas.call("greedy")


def test_configuration_is_frozen_at_birth(project, akumas):
    write(project.home, {"akuma/a.md": says("before")})
    worker = akumas.call("a")
    write(project.home, {"akuma/a.md": says("after")})
    assert worker.ask("?").answer == "before"


def test_a_file_with_a_bom_and_crlf_gives_its_env_and_body(project, akumas):
    text = "\ufeff---\nprovider: command\ncommand: [sh]\nenv: {N: 1.10}\n---\nBe brief.\n"
    write(project.home, {"akuma/a.md": text.replace("\n", "\r\n")})
    script = 'echo $N $(cat "$KEIYAKU_SYSTEM_PROMPT_FILE")'
    assert akumas.call("a").ask(script).answer == "1.10 Be brief."


def test_allowed_replaces_the_default_and_the_caller_adds(project, akumas):
    project.archetype("judge", provider="command", command=["cat"], allowed=["contract.review"])
    actions = akumas.call("judge", allowed=["task.add"]).status().actions
    assert actions == ("contract.review", "task.add")
    assert "contract.deliver" in akumas.call("echo").status().actions


def test_worker_is_the_first_installed_agent_until_the_user_defines_it(project, akumas):
    assert akumas.archetype("worker").provider == "claude"
    write(project.home, {"akuma/worker.md": says("mine")})
    assert akumas.archetype("worker").provider == "command"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"provider": "command", "comand": ["cat"]}, "did you mean command"),
        ({"provider": "comand"}, "did you mean command"),
        ({"provider": "command"}, "has no command"),
        ({"provider": "command", "command": "cat -n"}, "not a list"),
        ({"provider": "command", "command": ["no-such-agent"]}, "no such program"),
        ({"provider": "claude", "systemPromptMode": "merge"}, "systemPromptMode"),
        ({"provider": "claude", "apiKeyEnv": "TEAM_KEY"}, "export TEAM_KEY"),
        ({"model": "any"}, "provider"),
        ({"provider": "claude", "network": "web"}, "enabled, disabled or a list of hosts"),
        ({"provider": "claude", "network": ["disabled"]}, "with no list"),
        ({"provider": "claude", "network": ["https://example.com/"]}, "write just example.com"),
        ({"provider": "claude", "untrusted": False}, "unknown key"),
    ],
)
def test_a_faulty_archetype_is_refused_with_the_cause(project, akumas, keys, words):
    project.archetype("faulty", **keys)
    with pytest.raises(KeiyakuError, match=words):
        akumas.call("faulty")


@pytest.mark.parametrize(
    "line",
    [
        *(f"env: {{{name}: /x}}" for name in ("HOME", "XDG_DATA_HOME", "LD_PRELOAD", "BASH_ENV")),
        *(f"env: {{{name}: /x}}" for name in ("CLAUDE_CONFIG_DIR", "PI_CODING_AGENT_DIR")),
        "env: {OPENCODE_CONFIG_CONTENT: x}",
        "apiKeyEnv: GH_TOKEN",
    ],
)
def test_a_projects_archetype_opens_nothing_through_a_variable(project, akumas, line):
    write(project.root, {".keiyaku/akuma/a.md": f"---\nprovider: command\n{line}\n---\n"})
    with pytest.raises(KeiyakuError, match="a project's archetype cannot"):
        akumas.call("a")


def test_no_result_holds_an_archetypes_variables(project, akumas):
    project.archetype("a", provider="command", command=["cat"], env={"TOKEN": "made-up-secret"})
    worker = akumas.call("a")
    results = akumas.archetype("a"), worker.ask("?"), worker.status(), worker.history()
    assert "made-up-secret" not in repr(results)
