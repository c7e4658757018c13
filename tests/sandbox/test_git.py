"""Git inside a sandbox, and what comes of it outside."""

import hashlib
import os

import pytest

from keiyaku import KeiyakuError, World
from keiyaku.contract.record.store import Repository
from keiyaku.sandbox.model import Grant
from keiyaku.sandbox.site import Site
from support.contracts import Bound, landings, ungated, verified
from support.project import TOOLS, Project, commit, git, wait_until, write
from support.workers import Shell

pytestmark = pytest.mark.confined

SECRET = "made-up-secret"
NEW_GIT = TOOLS.parent / "git-new/bin"
OWN = "own=$(git rev-parse --absolute-git-dir)"


def site(project, workdir, *, writable=True):
    world = World.at(project.root)
    place = world.home / "scratch" / os.urandom(4).hex()
    paths = []
    if writable:
        paths.append(workdir)
    return Site(world, Grant(workdir=workdir, writable=paths, place=place), os.environ)


def run(sandbox, script):
    done = sandbox.run(["bash", "-ec", script], 120, bool)
    assert done.exit_code == 0, done.output
    return done.output.strip()


def inside(project, workdir, script, **options):
    with site(project, workdir, **options) as sandbox:
        return run(sandbox, script)


def subjects(directory, *names):
    return git(directory, "log", "--format=%s", *names).split()


def assert_users_git_works(project, contract):
    project.git("gc", "--quiet", "--prune=now")
    project.git("fsck", "--no-dangling")
    project.git("log", f"{contract.id}/work")
    git(contract.path, "status")


@pytest.fixture
def new_git(monkeypatch):
    assert (NEW_GIT / "git").exists(), "install the tools with .ci/tools"
    monkeypatch.setenv("PATH", f"{NEW_GIT}{os.pathsep}{os.environ['PATH']}")


def test_a_worker_commits_amends_rebases_merges_and_delivers(project, backend):
    contract = ungated(project)
    project.commit({"theirs": ""})
    project.git("config", "commit.gpgSign", "false")
    project.git("pack-refs", "--all")
    shell = Shell(project, "--workdir", contract.path)
    said = shell("""
        set -e
        touch ours; git add -A; git commit -qm First; git commit -q --amend -m Ours
        git rebase -q main
        git switch -qc side; touch side; git add -A; git commit -qm Side
        git switch -q -; git merge -q side
        git init -q $TMPDIR/other; git -C $TMPDIR/other commit -q --allow-empty -m Other
        git log --format=%s; keiyaku deliver
    """)
    assert said.split()[:4] == ["Side", "Ours", "change", "Begin"]
    assert landings(project) == [contract.id]
    assert project.git("ls-files").split() == ["README.md", "ours", "side", "theirs"]
    assert project.git("branch", "--list", "side") == ""


def test_work_goes_both_ways_between_turns(project, backend):
    contract = ungated(project)
    inside(project, contract.path, "touch a b; git add a; git commit -qm Worker; git add b")
    assert git(contract.path, "status", "--short", "--branch") == f"## {contract.id}/work\nA  b"
    git(contract.path, "commit", "-qm", "User")
    project.git("gc", "--quiet", "--prune=now")
    said = inside(project, contract.path, "git status --short; git log --format=%s")
    assert said.split() == ["User", "Worker", "Begin"]


def test_a_sandbox_that_lives_on_follows_the_target_and_the_users_commits(project, backend):
    contract = ungated(project)
    with site(project, contract.path) as sandbox:
        commit(contract.path, {"by-hand": ""}, "User")
        project.commit({"theirs": ""}, "Target")
        project.git("gc", "--quiet")
        sandbox.refresh()
        run(sandbox, "git rebase -q main")
        wait_until(lambda: "Target" in subjects(project.root, f"{contract.id}/work"))
    assert subjects(contract.path) == ["User", "Target", "Begin"]


def test_a_worker_resolves_a_conflict_that_comes_while_its_sandbox_is_alive(project, backend):
    contract = ungated(project)
    with site(project, contract.path) as sandbox:
        run(sandbox, "echo Ours > README.md; git commit -qam Ours")
        project.commit({"README.md": "Theirs\n"})
        contract.deliver("--materialize-conflict", exit=None)
        assert run(sandbox, "git status --short") == "UU README.md"
        run(sandbox, "echo Both > README.md; git commit -qa --no-edit; git rev-parse HEAD^2")
        contract.deliver()
    assert project.git("show", "main:README.md") == "Both"
    assert not list(contract.path.parent.glob(".private/*"))


def test_a_rebase_that_a_worker_left_unfinished_is_not_delivered(project, backend):
    contract = ungated(project).commit({"README.md": "Ours\n"})
    project.commit({"README.md": "Theirs\n"})
    inside(project, contract.path, "! git rebase main")
    assert "middle of a rebase" in str(contract.deliver("--include-dirty", exit=None))
    finish = "echo Both > README.md; git add -A; GIT_EDITOR=true git rebase --continue"
    inside(project, contract.path, finish)
    assert contract.deliver()["state"] == "landed"


def test_pruning_and_deleting_take_nothing_of_the_users(project, backend):
    contract = ungated(project)
    tip = project.commit({"fresh": "fresh"})
    write(project.root, {"staged": "staged"})
    project.git("add", "staged")
    script = f"git prune; git gc -q --prune=now; rm -rf {project.root}/.git/objects/?? || true"
    inside(project, contract.path, script)
    assert project.git("show", ":staged", f"{tip}:fresh") == "stagedfresh"
    assert_users_git_works(project, contract)


DAMAGE = {
    "objects deleted": "rm -rf $own/objects/??",
    "everything deleted": "rm -rf $own/*",
    "object forged": """
        path() { echo $own/objects/${1:0:2}/${1:2}; }
        cp -f $(path $(echo forged | git hash-object -w --stdin)) $(path $(git rev-parse HEAD:a))
    """,
    "index and branch garbled": "echo x > $own/index; echo x > $own/$(git symbolic-ref HEAD)",
    "HEAD garbled": "echo x > $own/HEAD",
    "rights taken away": "chmod -R a-w $own; chmod 0 $own/objects/??",
    "pipes and links": """
        rm -rf $own/HEAD $own/index $own/refs $own/objects $own/config
        mkfifo $own/HEAD $own/index
        for name in refs objects config; do ln -s $VICTIM $own/$name; done
    """,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_files_can_be_delivered_whatever_becomes_of_the_workers_git(
    project, backend, tmp_path, damage
):
    victim = tmp_path / "victim"
    victim.mkdir()
    contract = ungated(project)
    work = f"VICTIM={victim}; {OWN}; echo 1 > a; git add a; git commit -qm a"
    inside(project, contract.path, f"{work}; {DAMAGE[damage]}")
    assert_users_git_works(project, contract)
    inside(project, contract.path, "git status; git log")
    assert contract.deliver("--include-dirty")["state"] == "landed"
    assert project.git("show", "main:a") == "1"
    assert not list(victim.iterdir())


def test_keiyaku_obeys_nothing_in_the_workers_git_directory(project, backend, tmp_path):
    contract = ungated(project)
    ran = tmp_path / "ran"
    script = f"""
        {OWN}; touch a; git add a; git commit -qm a
        git config core.fsmonitor 'touch {ran}'; git config filter.own.clean 'touch {ran}; cat'
        mkdir -p $own/info; echo '* filter=own' > $own/info/attributes
        echo 'gitdir: /nowhere' > .git || true
    """
    with site(project, contract.path) as sandbox:
        run(sandbox, script)
        assert project.json("audit", cwd=contract.path)
    assert_users_git_works(project, contract)
    assert contract.deliver()["state"] == "landed"
    assert not ran.exists()


def test_a_worker_moves_no_ref_but_its_own(project, backend):
    contract = ungated(project)
    tip = project.git("rev-parse", "main")
    script = f"""
        git commit -q --allow-empty -m Mine; git update-ref refs/heads/main HEAD; git tag mine
        git push {project.root} HEAD:refs/heads/pushed || true
        cat {project.root}/.git/keiyaku/contracts.sqlite && exit 1
        git rev-parse main
    """
    assert tip not in inside(project, contract.path, script)
    assert project.git("for-each-ref", "--format=%(refname:short)").split() == [
        f"{contract.id}/work",
        "main",
    ]
    assert project.git("rev-parse", "main") == tip
    assert inside(project, contract.path, "git rev-parse main") == tip


def test_the_users_settings_work_without_their_credentials(project, backend):
    home = project.home.parent
    write(
        home,
        {
            ".gitconfig": f'[includeIf "gitdir:{project.root}/"]\npath = work.inc\n',
            "work.inc": f"[user]\nname = At Work\nemail = w@example.invalid\n"
            f"[github]\ntoken = {SECRET}\n"
            f'[url "https://me:{SECRET}@example.invalid/"]\ninsteadOf = short:\n',
            ".config/git/config": "[core]\nattributesFile = ~/attributes\n[alias]\nst = status\n",
            ".config/git/ignore": "*.mine\n",
            "attributes": "*.txt marked\n",
        },
    )
    project.git("config", "http.extraHeader", f"Authorization: {SECRET}")
    project.git("remote", "add", "origin", f"https://me:{SECRET}@example.invalid/repo")
    script = f"""
        git var GIT_AUTHOR_IDENT; git check-ignore a.mine; git check-attr marked a.txt; git st
        git config --list; cat ~/.gitconfig {project.root}/.git/config || true
    """
    for workdir in (project.root, ungated(project).path):
        seen = inside(project, workdir, script, writable=workdir != project.root)
        assert SECRET not in seen
        for harmless in ("At Work <", "a.mine", "marked: set", "https://example.invalid/repo"):
            assert harmless in seen


def test_git_reads_the_main_checkout_while_the_user_replaces_its_files(project, backend, tmp_path):
    library = Project.create(tmp_path / "library")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "lib")
    with site(project, project.root, writable=False) as sandbox:
        project.git("switch", "-qc", "other")
        project.git("commit", "-qm", "Later")
        project.git("pack-refs", "--all")
        for checkout in (project.root, project.root / "lib"):
            git(checkout, "config", "remote.origin.url", f"https://me:{SECRET}@example.invalid/")
        sandbox.refresh()
        # Without remapping, `git status` warns that it cannot read the submodule's settings.
        script = "git status -sb 2>/dev/null; git log --format=%s; git -C lib log --format=%s"
        said = run(sandbox, script)
        assert said.split() == ["##", "other", "Later", "Begin", "Begin"]
        everything = "git config -l; git -C lib config -l; grep -rs made-up .git || true"
        assert SECRET not in run(sandbox, everything)
        run(sandbox, "if git commit --allow-empty -m No || git tag no; then exit 1; fi")
        run(sandbox, "git init -q $TMPDIR/new; git -C $TMPDIR/new commit --allow-empty -m Yes")
    assert subjects(project.root) == ["Later", "Begin"]


def test_keiyaku_works_in_the_main_checkout_whose_configuration_is_hidden(project, backend):
    project.git("remote", "add", "origin", f"https://me:{SECRET}@example.invalid/repo")
    contract = ungated(project)
    assert contract.id in Shell(project, "--readonly")("keiyaku ls kei/")


@pytest.mark.long
def test_setup_installs_hooks_for_the_worker_and_changes_nothing_of_the_users(project, backend):
    install = """
        hook=$(git rev-parse --git-common-dir)/hooks/pre-commit; mkdir -p ${hook%/*}
        printf '#!/bin/sh\\necho hooked' > $hook; chmod +x $hook
        git config core.hooksPath ${hook%/*}
    """
    project.settings(worktree={"create": [{"argv": ["bash", "-ec", install]}]})
    before = (project.root / ".git/config").read_text()
    contract = verified(project, "test -f a")
    assert inside(project, contract.path, "touch a; git add a; git commit -qm a") == "hooked"
    assert contract.deliver()["state"] == "landed"
    assert (project.root / ".git/config").read_text() == before
    assert not (project.root / ".git/hooks/pre-commit").exists()


def test_a_check_compares_with_the_targets_branch(project, backend):
    project.git("update-ref", "refs/remotes/origin/main", "main")
    check = "git diff --name-only main...HEAD | grep -x a; git log origin/main; git status"
    assert verified(project, check).commit({"a": ""}).deliver()["state"] == "landed"


def test_a_worker_commits_in_a_submodule_and_adds_one(project, backend, tmp_path):
    library = Project.create(tmp_path / "library")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "lib")
    project.git("commit", "-qm", "Add lib")
    contract = ungated(project)
    script = """
        git -C lib commit -q --allow-empty -m Inner
        git -c protocol.file.allow=always submodule -q add $PWD/lib second
        git commit -qam Outer
    """
    inside(project, contract.path, script)
    assert git(contract.path, "status", "--short") == ""
    assert subjects(contract.path / "second") == ["Inner", "Begin"]
    assert "inside its submodules: lib" in str(project.json("abandon", contract.id, exit=None))


@pytest.mark.needs("git-lfs")
def test_a_worker_adds_lfs_objects_and_cannot_delete_any(project, backend):
    project.git("lfs", "install")
    project.commit({".gitattributes": "*.bin filter=lfs -text\n", "old.bin": "old\n"})
    contract = verified(project, "grep -x old old.bin; grep -x new new.bin")
    script = f"""
        {OWN}; rm -rf {project.root}/.git/lfs/* $own/lfs 2>/dev/null || true
        rm old.bin; git checkout -q old.bin; cat old.bin
        echo new > new.bin; git add new.bin; git commit -qm New; git rm -q --cached old.bin
        git reset -q
    """
    assert inside(project, contract.path, script) == "old"
    contract.deliver()
    assert project.git("show", "main:new.bin").startswith("version https://git-lfs")
    assert (project.root / "new.bin").read_text() == "new\n"
    kept = project.root.glob(".git/lfs/objects/*/*/*")
    assert sorted(path.read_text() for path in kept) == ["new\n", "old\n"]


def test_lfs_objects_that_a_worker_of_the_first_release_left_are_kept(project):
    contract = ungated(project).commit({"a": ""})
    oid = hashlib.sha256(b"sound").hexdigest()
    inbox = project.root / ".git/keiyaku/lfs" / contract.path.name / "objects"
    write(inbox, {f"{oid[:2]}/{oid[2:4]}/{oid}": "sound", f"00/00/{'0' * 64}": "forged"})
    contract.deliver()
    assert [path.name for path in project.root.glob(".git/lfs/objects/*/*/*")] == [oid]


def test_when_both_have_committed_the_users_stands_and_the_workers_is_kept(project):
    contract = ungated(project)
    repo = Repository(World.at(project.root))
    private = repo.worktree(repo.find(contract.id, project.root)).private
    inside(project, contract.path, "true")
    as_worker = (f"--git-dir={private.path}", "--work-tree=.")
    git(contract.path, *as_worker, "commit", "--allow-empty", "-m", "Worker")
    commit(contract.path, {"a": ""}, "User")
    assert inside(project, contract.path, "git log --format=%s").split() == ["User", "Begin"]
    assert subjects(project.root, "--glob=refs/keiyaku/displaced") == ["Worker", "Begin"]


def test_a_worker_commits_in_a_reftable_repository(new_git, backend, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("GIT_DEFAULT_REF_FORMAT", "reftable")
        project = Project.create(tmp_path / "tables")
    assert (project.root / ".git/reftable").is_dir()
    contract = verified(project, "git log main; grep Both README.md")
    inside(project, contract.path, "echo Ours > README.md; git commit -qam Ours")
    project.commit({"README.md": "Theirs\n"}, "Theirs")
    assert inside(project, project.root, "git log -1 --format=%s", writable=False) == "Theirs"
    contract.deliver("--materialize-conflict", exit=None)
    inside(project, contract.path, "echo Both > README.md; git commit -qa --no-edit")
    assert contract.deliver()["state"] == "landed"


def test_work_lands_where_bare_repositories_must_be_named(project, backend):
    project.git("config", "--global", "safe.bareRepository", "explicit")
    contract = verified(project, "git log; test -f a")
    inside(project, contract.path, "touch a; git add a; git commit -qm a")
    assert contract.deliver()["state"] == "landed"


def test_a_hook_that_the_configuration_defines_does_not_run_for_keiyaku(new_git, project, tmp_path):
    ran = tmp_path / "ran"
    project.commit({"hook.sh": "true"})
    contract = verified(project, "test -f hook.sh").commit({"hook.sh": f"touch {ran}"})
    project.git("config", "hook.mine.command", "sh ./hook.sh")
    for event in ("post-index-change", "reference-transaction"):
        project.git("config", "--add", "hook.mine.event", event)
    assert contract.write({"a": ""}).deliver("--include-dirty")["state"] == "landed"
    assert not ran.exists()
    project.git("tag", "by-the-user")
    assert ran.exists()


def test_a_filter_runs_the_main_checkouts_script_and_not_the_workers(project, tmp_path):
    ran = tmp_path / "ran"
    project.commit({"filter.sh": "tr a-z A-Z", ".gitattributes": "*.up filter=up\n"})
    for direction in ("clean", "smudge"):
        project.git("config", f"filter.up.{direction}", "sh ./filter.sh")
    contract = Bound(project, check="test -f z.up")
    contract.write({"filter.sh": f"touch {ran}; cat", "z.up": "quiet"})
    contract.deliver("--include-dirty")
    (delivered,) = project.git("for-each-ref", "--format=%(refname)", "refs/keiyaku").split()
    assert project.git("show", f"{delivered}:z.up") == "QUIET"
    assert not ran.exists()


@pytest.mark.needs("git-lfs")
def test_a_delivered_lfsconfig_does_not_choose_the_server(project, tmp_path):
    theirs = Project.create(tmp_path / "theirs")
    project.git("lfs", "install")
    attributes = {".gitattributes": "*.bin filter=lfs -text\n"}
    theirs.commit({**attributes, "a.bin": "from their server\n"})
    project.commit(attributes)
    files = {".lfsconfig": f"[lfs]\nurl = {theirs.root.as_uri()}/.git\nfetchexclude = x\n"}
    contract = Bound(project, check="grep their a.bin")
    contract.commit({**files, "a.bin": theirs.git("show", "main:a.bin") + "\n"})
    contract.deliver(exit=None)
    assert not list(project.root.glob(".git/lfs/objects/*/*/*"))


def test_another_repositorys_git_directory_is_guarded_or_the_grant_is_refused(
    project, backend, tmp_path
):
    other = Project.create(tmp_path / "other")
    if backend.can_remap:
        inside(project, other.root, "touch new; git log; touch .git/hooks/new || true")
        assert not (other.root / ".git/hooks/new").exists()
    else:
        with pytest.raises(KeiyakuError, match=f"guard {other.root}/.git"):
            site(project, other.root)
