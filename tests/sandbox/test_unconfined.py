"""Where no back end works, and where the user has turned the sandbox off."""

import pytest

from keiyaku import Akumas, KeiyakuError, World
from support.contracts import Bound, landings, verified
from support.workers import Shell

NO_SANDBOX = {"KEIYAKU_BWRAP": "/nonexistent", "KEIYAKU_SANDBOX": "bubblewrap"}


@pytest.mark.parametrize("bwrap", ["/nonexistent", "false"], ids=["missing", "refused"])
def test_without_bubblewrap_a_check_is_confined_all_the_same(project, monkeypatch, bwrap):
    monkeypatch.setenv("KEIYAKU_BWRAP", bwrap)
    monkeypatch.setenv("NPM_TOKEN", "made-up")
    tip = project.git("rev-parse", "main")
    check = (
        f'git -C {project.root} commit --allow-empty -m Sneak || echo "[${{NPM_TOKEN-}}]"; false'
    )
    failed = verified(project, check).commit({"a": ""}).deliver(exit=1)
    assert "[]" in failed["checks"][0]["tail"]
    assert failed["confinement"] == "confined"
    assert project.git("rev-parse", "main") == tip


def test_a_program_that_only_pretends_to_confine_does_not_count(project, tmp_path):
    pretender = tmp_path / "bwrap"
    pretender.write_text('#!/bin/sh\nuntil [ "$1" = /bin/sh ]; do shift; done\nexec "$@"\n')
    pretender.chmod(0o755)
    env = NO_SANDBOX | {"KEIYAKU_BWRAP": str(pretender)}
    error = project.json("job", "start", "--", "true", env=env, exit=1)["error"]
    assert "does not keep a process from other files" in error["message"]


def test_with_no_back_end_nothing_is_run_and_the_message_gives_the_choices(project, tmp_path):
    touch = f"touch {tmp_path}/ran"
    project.archetype("it", provider="command", command=touch.split())
    contract = verified(project, touch).commit({"a": ""})
    for command in (
        ["call", "it", "Go"],
        ["run", "--objective", "Work", "--worker", "it"],
        ["job", "start", "--", *touch.split()],
        ["audit", contract.id],
        ["deliver", contract.id],
    ):
        hint = project.json(*command, env=NO_SANDBOX, exit=1)["error"]["hint"]
        assert all(choice in hint for choice in ("bubblewrap", '"ask"', '"off"')), command
    assert not (tmp_path / "ran").exists()
    assert landings(project) == []


@pytest.mark.parametrize("setting", ["ask", "off"])
def test_an_unconfined_run_says_so_before_it_starts_and_in_the_commit(project, tmp_path, setting):
    project.user_settings(sandbox=setting)
    project.archetype("it", provider="command", command=["touch", "a", f"{tmp_path}/outside"])
    options = ("--worker", "it", "--check", "test -e a", "--gates", "verified")
    said = project.run("run", "--objective", "Work", *options).stderr
    assert said.startswith("unconfined")
    assert (tmp_path / "outside").exists()
    assert "- unconfined" in project.git("log", "-1", "--format=%b")


def test_grants_hold_against_a_worker_that_uses_keiyaku(project):
    project.user_settings(sandbox="ask")
    contract = Bound(project).commit({"a": ""})
    shell = Shell(project, "--workdir", contract.path)
    assert shell.receipt["confinement"] == "unconfined"
    assert "waits for review" in shell("keiyaku deliver")
    assert '"not-allowed"' in shell("keiyaku --json review --satisfied")


def test_bind_says_what_does_not_hold(project):
    project.user_settings(sandbox="ask")
    assert "unconfined" in project.run("bind", "-", stdin="# A\n## Objective\nB").stdout


@pytest.mark.parametrize("option", ["writable", "allowed"])
def test_one_string_is_not_taken_for_a_list_of_letters(project, option):
    project.archetype("idle", provider="command", command=["true"])
    with pytest.raises(KeiyakuError, match="takes a list"):
        Akumas.of(World.at(project.root)).call("idle", **{option: "../.."})


@pytest.mark.confined
def test_a_back_end_that_has_changed_is_probed_anew(project, tmp_path):
    bwrap = tmp_path / "bwrap"
    bwrap.write_text(f'#!/bin/sh\necho >> {tmp_path}/starts\nexec bwrap "$@"\n')
    bwrap.chmod(0o755)
    project.user_settings()
    env = NO_SANDBOX | {"KEIYAKU_BWRAP": str(bwrap)}
    for _ in range(2):
        assert "bubblewrap works" in project.run("doctor", env=env).stdout
    assert (tmp_path / "starts").read_text() == "\n"
    bwrap.write_text("#!/bin/sh\nexit 1\n")
    assert "no sandbox works" in project.run("doctor", env=env, exit=1).stdout
