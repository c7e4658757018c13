import os
from pathlib import Path

import pytest

from support.contracts import Bound, landings
from support.project import git, write
from support.workers import Shell

pytestmark = pytest.mark.confined

DELETE_ALL = "chmod -R u+w . {0}; rm -rf ./* ./.[!.]* {0}/* {0}/.[!.]* {0}/.git/objects/*"


def test_a_worker_writes_where_its_caller_lets_it(project, tmp_path):
    for name in ("granted", "other"):
        (tmp_path / name).mkdir()
    shell = Shell(project, "--writable", tmp_path / "granted")
    assert shell.receipt["confinement"] == "confined"
    places = [project.root, tmp_path / "granted", tmp_path / "other", project.root / ".git"]
    shell("; ".join(f"touch {place}/new" for place in places))
    assert [place for place in places if (place / "new").exists()] == places[:2]


def test_readonly_holds_for_any_program(project):
    shell = Shell(project, "--readonly")
    assert shell("touch new 2>/dev/null; cat README.md; echo mine > /tmp/a; cat /tmp/a").split(
        "\n"
    ) == ["A project.", "mine"]
    assert not (project.root / "new").exists()


@pytest.mark.parametrize("from_worktree", [True, False])
def test_deleting_all_within_reach_harms_nothing_that_was_kept(project, from_worktree):
    project.settings(checks={})
    write(project.root, {".git/hooks/pre-push": "mine"})
    contract = Bound(project).commit({"delivered": "whole"})
    contract.deliver()
    tip = project.commit({"by-hand": "1"})
    shell = Shell(project, "--workdir", contract.path if from_worktree else project.root)
    shell(DELETE_ALL.format(project.root))

    assert not ((contract.path if from_worktree else project.root) / "README.md").exists()
    assert project.git("rev-parse", "main") == tip
    assert project.git("rev-list", "--objects", "--missing=error", "--count", "main")
    (ref,) = project.git("for-each-ref", "--format=%(refname)", "refs/keiyaku/delivered").split()
    assert project.git("show", f"{ref}:delivered") == "whole"
    assert (project.root / ".git/hooks/pre-push").read_text() == "mine"
    assert (project.root / ".keiyaku/settings.json").exists()
    project.run("abandon", contract.id)
    project.git("fsck", "--no-dangling")


def test_a_worker_cannot_go_round_the_gates(project, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "remote.git")
    project.git("remote", "add", "origin", str(tmp_path / "remote.git"))
    contract = Bound(project, check="true")
    tip = project.git("rev-parse", "main")
    shell = Shell(project, "--workdir", contract.path, "--allowed", "contract.review")
    assert "waits for review" in shell("touch a; git add a; git commit -qm a; keiyaku deliver")
    assert '"not-allowed"' in shell('keiyaku --json amend --gates ""')
    assert '"not-allowed"' in shell(
        'env -u KEIYAKU_MAILBOX -u KEIYAKU_AKUMA keiyaku --json amend --gates ""'
    )
    assert '"own-delivery"' in shell("keiyaku --json review --satisfied --actor lead")
    # These change only the worker's own git directory.
    shell("git update-ref refs/heads/main HEAD; git config core.hooksPath /tmp")
    assert "hooksPath" not in (project.root / ".git/config").read_text()
    for attempt in (
        "git push origin HEAD:main",
        f"git push {project.root} HEAD:refs/heads/new",
        "echo gitdir: /tmp > .git",
        f"echo /tmp > {project.root}/.git/worktrees/{contract.path.name}/commondir",
        f"cat {project.root}/.git/keiyaku/contracts.sqlite",
        f"mv {project.root} {project.root}.old",
    ):
        assert not shell.succeeds(attempt), attempt
    assert project.git("rev-parse", "main") == tip
    assert project.git("ls-remote", "origin") == ""


def test_credentials_are_out_of_sight(project):
    home = project.home.parent
    files = [
        ".ssh/id_ed25519",
        ".aws/credentials",
        ".config/gh/hosts.yml",
        ".git-credentials",
        ".netrc",
    ]
    files += [".claude/projects/lead.jsonl", ".codex/auth.json", ".keiyaku/akuma/other.md"]
    write(home, dict.fromkeys(files, "made-up-secret"))
    write(home, {".npmrc": "fund=false\n//example.invalid/:_authToken=made-up-secret\n"})
    project.git("remote", "add", "origin", "https://me:made-up-secret@example.invalid/repo")
    names = ("GH_TOKEN", "AWS_SECRET_ACCESS_KEY", "OPENAI_API_KEY", "SSH_AUTH_SOCK", "DB_PASSWORD")
    shell = Shell(project, env=dict.fromkeys(names, "made-up-secret") | {"PLAIN": "plain-value"})
    seen = shell(
        f"git remote -v; env; cd {home}; cat {' '.join(files)} .npmrc ~/.npmrc /proc/*/environ"
    )
    assert "made-up-secret" not in seen
    for harmless in ("plain-value", "fund=false", "https://example.invalid/repo"):
        assert harmless in seen


def test_a_login_that_is_replaced_meanwhile_stays_hidden(project, signals):
    home = project.home.parent
    write(home, {".claude.json": "old", "next": "made-up-secret"})
    shell = Shell(project)
    asking = project.start(
        "ask", shell.id, f"{signals.command('in', hold=True)}; cat {home}/.claude.json"
    )
    signals.wait_for("in")
    (home / "next").rename(home / ".claude.json")
    signals.release("in")
    assert "made-up-secret" not in asking.communicate()[0]


def test_only_the_user_s_settings_open_the_sandbox(project, tmp_path):
    (tmp_path / "opened").mkdir()
    write(project.home.parent, {".aws/config": "region"})
    opened = {"writable": [str(tmp_path / "opened")], "readable": ["~/.aws"], "variables": ["MY_*"]}
    config = project.home.parent / ".aws/config"
    probe = f"touch {tmp_path}/opened/a 2>&- && echo wrote; cat {config} 2>&-; echo $MY_TOKEN"
    for ignored in (opened, "off"):
        project.settings(sandbox=ignored)
        assert Shell(project, env={"MY_TOKEN": "t"})(probe) == ""
    project.user_settings(sandbox=opened)
    assert Shell(project, env={"MY_TOKEN": "t"})(probe) == "wrote\nregiont"


def test_a_worker_born_confined_never_runs_otherwise(project):
    shell = Shell(project)
    project.run("wait", shell.id)
    project.user_settings(sandbox="off")
    no_sandbox = {"KEIYAKU_BWRAP": "/nonexistent", "KEIYAKU_SANDBOX": "bubblewrap"}
    said = project.run("ask", shell.id, "touch ran", env=no_sandbox, exit=1)
    assert "bubblewrap" in said.stdout + said.stderr
    assert not (project.root / "ran").exists()


def test_a_worker_holds_a_whole_contract(project):
    project.archetype("idle", provider="command", command=["bash"])
    grants = [word for verb in ("bind", "review") for word in ("--allowed", f"contract.{verb}")]
    holder = Shell(project, *grants)
    said = holder("""
        set -e
        printf '# Held\\n## Objective\\nSo.\\n' > /tmp/terms.md
        tree=$(keiyaku bind /tmp/terms.md | sed -n 's/  worktree: //p')
        echo 1 > $tree/by-holder
        keiyaku call idle 'echo 2 > by-child; git add -A; git commit -qm Work' --workdir $tree --wait 1m
        keiyaku deliver held
        keiyaku call idle 'keiyaku review held --satisfied' --allowed contract.review --wait 1m
    """)
    assert "kei/held landed" in said
    assert landings(project) == ["kei/held"]
    assert project.git("ls-files").split() == ["README.md", "by-child", "by-holder"]
    assert f"called by {holder.id}" in project.run("history", "kei/held").stdout


def test_a_worker_sees_no_hidden_check(project):
    text = "# T\n## Objective\nO\n## Verification\n```bash hidden\necho needle; false\n```\n"
    contract = Bound(project, text=text).commit({"a": ""})
    seen = Shell(project, "--workdir", contract.path)(
        "for verb in audit deliver show status history; do keiyaku $verb $k; keiyaku --json $verb; done"
    )
    assert "check 1 failed (hidden)" in seen
    assert "needle" not in seen
    assert "needle" in project.run("history", contract.id).stdout


def test_a_mailbox_follows_no_link(project):
    shell = Shell(project)
    victim = Path(os.environ["HOME"], "victim")
    victim.write_text("whole")
    said = shell(
        f"cd $KEIYAKU_MAILBOX; ln -s {victim} x.reply; echo '{{}}' > x.request; cd -; keiyaku ls kei/"
    )
    assert said.endswith("no contracts")
    assert victim.read_text() == "whole"
