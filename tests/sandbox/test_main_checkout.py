import os
import re
from pathlib import Path

import pytest

from keiyaku.sandbox.checkout_files import MOST_COPIED_BYTES
from support.contracts import Bound
from support.hints import follow
from support.project import git, wait_until, write
from support.workers import Shell

pytestmark = pytest.mark.confined


def saved_refs(project):
    return project.git("for-each-ref", "--format=%(refname)", "refs/keiyaku/saved").split()


def test_the_user_s_work_is_saved_once_and_comes_back_as_the_receipt_says(project):
    project.commit({".gitignore": "*.db\n.env\nbig/\n"})
    mine = {"README.md": "edited", "notes/new.txt": "untracked"}
    write(project.root, mine | {"dev.db": "rows", ".env": "A=1", ".env.local": "B=2", "big/x": ""})
    os.truncate(project.root / "big/x", MOST_COPIED_BYTES + 1)
    shell = Shell(project, "true")
    (ref,) = saved_refs(project)
    assert ".env.local" not in project.git("ls-tree", ref)

    shell("git clean -fdx; git show HEAD:README.md > README.md; rm -rf .env big")
    assert saved_refs(project) == [ref]
    assert not (project.root / "notes").exists()
    assert (project.root / ".env").read_text() == "A=1"
    assert (project.root / "big/x").exists()

    said = "\n".join(shell.receipt["notes"])
    project.git(*re.search(r"bring it back: git (.*)", said)[1].split())
    assert {name: (project.root / name).read_text() for name in mine} == mine
    copies = Path(re.search(r"copied to (.*)", said)[1])
    assert (copies / "dev.db").read_text() == "rows"
    assert (copies / ".env.local").read_text() == "B=2"


def test_each_start_saves_what_is_new_and_a_clean_checkout_saves_nothing(project):
    shell = Shell(project, "true")
    project.run("wait", shell.id)
    assert (saved_refs(project), shell.receipt["notes"]) == ([], [])
    write(project.root, {"later": "mine"})
    shell("rm later")
    (ref,) = saved_refs(project)
    assert project.git("show", f"{ref}:later") == "mine"
    assert ref in str(project.json("status", shell.id)["notes"])


def test_what_the_user_s_programs_run_is_read_only(project):
    tracked = [
        *("tools/hooks/pre-commit", "team.gitconfig", "scripts/clean.sh", "scripts/push.sh"),
        *(".pre-commit-config.yaml", "lefthook.yml", "api/.envrc", "mise.toml"),
        *(".config/mise/config.toml", ".vscode/tasks.json", ".claude/settings.json"),
    ]
    ignored = ["env/pyvenv.cfg", "env/bin/activate", "node_modules/.bin/x", "node_modules/x/x.js"]
    project.commit(dict.fromkeys(tracked, "") | {".gitignore": "env/\nnode_modules/\n"})
    write(project.root, dict.fromkeys(ignored, ""))
    (project.root / "tools/hooks/pre-push").symlink_to("../../scripts/push.sh")
    project.git("config", "core.hooksPath", "tools/hooks")
    project.git("config", "include.path", "../team.gitconfig")
    project.git("config", "filter.tidy.clean", "sh scripts/clean.sh")
    names = " ".join([*tracked, *ignored, "tools/hooks/post-merge", "README.md", "scripts/new"])
    script = f"mv tools moved; for f in {names}; do echo '#' >> $f && echo wrote $f; done"
    assert re.findall(r"wrote (.*)", Shell(project)(script)) == ["README.md", "scripts/new"]


def test_what_a_worker_creates_for_them_is_set_aside_with_a_note(project):
    project.commit({".gitignore": "out/\n", "shared.sh": "", "lib/a": ""})
    (project.root / ".envrc").symlink_to("shared.sh")
    project.git("config", "core.hooksPath", "hooks")
    made = [".vscode/tasks.json", "hooks/pre-commit", "out/deep/.envrc"]
    made += ["src/.mcp.json", ".worktreeinclude", ".zed/pyvenv.cfg"]
    shell = Shell(project)
    shell(
        f"for f in {' '.join(made)} src/app.py; do mkdir -p $(dirname $f); echo '# new' > $f; done;"
        "rm .envrc; echo '# new' > .envrc"
    )
    assert [name for name in made if (project.root / name).exists()] == []
    assert (project.root / ".envrc").readlink() == Path("shared.sh")
    assert (project.root / "src/app.py").exists()
    notes = project.json("status", shell.id)["notes"]
    for note in notes:
        if "if it is yours" in note:
            follow(project, note, "sandbox/main_checkout: mv {}")
    assert {(project.root / name).read_text() for name in [*made, ".envrc"]} == {"# new\n"}


def test_a_missing_file_that_git_includes_cannot_be_made_and_nothing_is_left(project):
    project.git("config", "include.path", "../local.gitconfig")
    project.git("config", "--add", "include.path", "../conf/git/more")
    shell = Shell(project)
    assert not shell.succeeds("echo '#' > local.gitconfig || mkdir -p conf/git")
    project.run("wait", shell.id)
    assert sorted(os.listdir(project.root)) == [".git", ".keiyaku", "README.md"]


def test_a_link_does_not_lead_the_move_out_of_the_checkout(project, tmp_path):
    write(tmp_path, {"elsewhere/hooks/pre-commit": "mine"})
    project.git("config", "core.hooksPath", "tools/hooks")
    Shell(project)(f"ln -s {tmp_path}/elsewhere tools")
    assert not (project.root / "tools").is_symlink()
    assert (tmp_path / "elsewhere/hooks/pre-commit").read_text() == "mine"


def test_what_is_committed_while_the_worker_runs_stays(project):
    shell = Shell(project, "touch started; until test -e go; do sleep 0.05; done")
    wait_until((project.root / "started").exists)
    project.commit({".vscode/settings.json": "{}"})
    write(project.root, {"go": ""})
    project.run("wait", shell.id)
    assert (project.root / ".vscode/settings.json").exists()


def test_a_worktree_of_the_user_s_own_is_guarded_too(project, tmp_path):
    project.git("worktree", "add", "-q", str(tmp_path / "side"))
    write(tmp_path / "side", {"draft": "mine"})
    Shell(project, "--workdir", tmp_path / "side")("rm draft; touch .envrc")
    (ref,) = saved_refs(project)
    assert git(tmp_path / "side", "show", f"{ref}:draft") == "mine"
    assert not (tmp_path / "side/.envrc").exists()


def test_a_call_outside_its_contract_s_worktree_says_so(project):
    contract = Bound(project)
    inside = Shell(project, "--contract", contract.id, "--workdir", contract.path)
    assert inside.receipt["notes"] == []
    receipt = project.run("call", "shell", "--contract", contract.id).stdout
    assert f"outside the worktree of {contract.id}" in receipt
    assert f"--workdir {contract.path}" in receipt
