"""Repositories as people really have them."""

import os
import shutil
import subprocess

import pytest

from support.contracts import landings, ungated, verified
from support.hints import follow, said
from support.project import Project, commit, git, write


def add_submodule(parent, source, path):
    git(parent.root, "-c", "protocol.file.allow=always", "submodule", "add", str(source.root), path)
    parent.git("commit", "-qm", f"Add {path}")


@pytest.fixture
def library(project, tmp_path):
    """The remote of the project's submodule `lib`, which has a submodule `deep`."""
    library, deep = Project.create(tmp_path / "library"), Project.create(tmp_path / "deep")
    add_submodule(library, deep, "deep")
    add_submodule(project, library, "lib")
    project.git("-c", "protocol.file.allow=always", "submodule", "update", "--init", "--recursive")
    return library


def move_library(contract, library):
    new = library.commit({"new.txt": "new\n"})
    git(contract.path / "lib", "fetch", "-q", "--no-recurse-submodules", "origin")
    git(contract.path / "lib", "checkout", "-q", new)
    git(contract.path, "commit", "-qam", "Move lib")
    return new


def lands(project, check="test -f a.txt"):
    contract = verified(project, check).commit({"a.txt": "a\n"})
    contract.deliver()
    assert landings(project)[-1] == contract.id
    return contract


def test_submodules_are_complete_without_their_remotes(project, library, tmp_path):
    shutil.rmtree(library.root)
    shutil.rmtree(tmp_path / "deep")
    contract = verified(project, "test -f lib/deep/README.md; git -C lib log -1; test -f a.txt")
    assert (contract.path / "lib/deep/README.md").exists()
    assert git(contract.path, "status", "--porcelain") == ""
    contract.commit({"a.txt": "a\n"}).deliver()
    assert not contract.path.exists()


def test_a_submodule_that_the_user_never_cloned_is_fetched(project, library, tmp_path):
    project.git("config", "--global", "protocol.file.allow", "always")
    git(tmp_path, "clone", "-q", str(project.root), "clone")
    lands(Project(tmp_path / "clone"), "test -f lib/deep/README.md; test -f a.txt")


def test_a_submodule_that_cannot_be_fetched_is_got_by_the_user(project, library, tmp_path):
    git(tmp_path, "clone", "-q", str(project.root), "clone")
    clone = Project(tmp_path / "clone")
    refusal = said(clone, "bind", "-", stdin="# A\n\n## Objective\nB.\n")
    project.git("config", "--global", "protocol.file.allow", "always")
    follow(clone, refusal, "git/submodules: git submodule update --init --recursive")
    project.git("config", "--global", "--unset", "protocol.file.allow")
    lands(clone, "test -f lib/deep/README.md")


def test_an_undeclared_submodule_is_declared(project, tmp_path):
    source = Project.create(tmp_path / "source")
    project.git("config", "--global", "protocol.file.allow", "always")
    contract = verified(project, 'test -f "the lib/README.md"')
    (contract.path / "the lib").mkdir()
    pointer = f"160000,{source.git('rev-parse', 'HEAD')},the lib"
    git(contract.path, "update-index", "--add", "--cacheinfo", pointer)
    git(contract.path, "commit", "-qm", "Embed")
    hint = (
        "git/submodules: git config -f .gitmodules submodule.{}.path {}"
        " && git config -f .gitmodules submodule.{}.url URL"
    )
    follow(project, said(project, "deliver", contract.id), hint, cwd=contract.path, URL=source.root)
    refusal = said(project, "deliver", contract.id, "--include-dirty")
    follow(project, refusal, "git/submodules: git config {} URL", URL=source.root)
    assert contract.deliver("--include-dirty")["state"] == "landed"


def test_a_moved_submodule_lands_and_the_user_is_told_what_to_run(project, library):
    contract = verified(project, "test -f lib/new.txt")
    new = move_library(contract, library)
    receipt = project.run("deliver", contract.id).stdout
    follow(project, receipt, "git/update_checkouts: git submodule update --init --recursive -- {}")
    assert git(project.root / "lib", "rev-parse", "HEAD") == new
    assert project.git("status", "--porcelain") == ""


def test_a_commit_that_only_the_worktree_has_lands_once_pushed(project, library):
    contract = ungated(project)
    commit(contract.path / "lib", {"own.txt": "own\n"})
    git(contract.path, "commit", "-qam", "Move lib")
    assert "unpushed-submodule" in str(contract.deliver(exit=None))
    assert landings(project) == []
    git(contract.path / "lib", "push", "-q", "origin", "HEAD:refs/heads/own")
    contract.deliver()
    assert landings(project) == [contract.id]


def test_a_merge_of_the_target_moves_the_submodules_too(project, library):
    contract = ungated(project).commit({"README.md": "Ours.\n"})
    other = ungated(project).commit({"README.md": "Theirs.\n"})
    new = move_library(other, library)
    other.deliver()
    contract.deliver("--materialize-conflict", exit=None)
    assert (contract.path / "lib/new.txt").exists()
    contract.write({"README.md": "Both.\n"}).deliver("--include-dirty")
    assert landings(project) == [other.id, contract.id]
    assert project.git("rev-parse", "main:lib") == new


@pytest.mark.parametrize("work", ["edited", "committed", "stashed"])
def test_work_inside_a_submodule_is_never_removed(project, library, work):
    contract = ungated(project)
    deep = contract.path / "lib/deep"
    write(deep, {"README.md": "Precious.\n"})
    if work != "edited":
        git(deep, *(["commit", "-qam", "Precious"] if work == "committed" else ["stash"]))
    refusal = project.json("abandon", contract.id, exit=None)
    assert "inside its submodules: lib" in str(refusal)
    assert deep.exists()


def test_our_git_obeys_no_configuration_in_a_submodule(project, library, tmp_path):
    contract = ungated(project).commit({"a.txt": "a\n"})
    lib, ran = contract.path / "lib", tmp_path / "ran"
    git(lib, "config", "filter.own.clean", f"touch {ran}; cat")
    write(lib, {".git/info/attributes": "* filter=own\n"})
    os.utime(lib / "README.md", (1, 1))
    contract.deliver()
    assert not ran.exists()


def test_work_lands_in_a_repository_that_is_itself_a_submodule(project, library):
    inner = Project(project.root / "lib")
    lands(inner, "test -f deep/README.md; test -f a.txt")
    assert (inner.root / "a.txt").exists()
    assert inner.git("status", "--porcelain") == ""


@pytest.mark.needs("ssh-keygen")
def test_a_landing_is_signed_or_does_not_happen(project, tmp_path):
    key, signers = tmp_path / "key", tmp_path / "signers"
    contract = ungated(project).commit({"a.txt": "a\n"})
    project.git("config", "gpg.format", "ssh")
    project.git("config", "user.signingKey", str(key))
    project.git("config", "commit.gpgSign", "true")
    assert "could not be signed" in str(contract.deliver(exit=None))
    assert landings(project) == []
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", key], check=True)
    signers.write_text(f"test@example.invalid {key.with_suffix('.pub').read_text()}")
    contract.deliver()
    signature = ("-c", f"gpg.ssh.allowedSignersFile={signers}", "log", "-1", "--format=%G?")
    assert (landings(project), project.git(*signature)) == ([contract.id], "G")


def test_a_sparse_checkout_stays_sparse_and_worktrees_are_whole(project):
    project.commit({"in/a": "a\n", "out/b": "b\n", ".keiyaku/settings.json": "{}"})
    project.git("sparse-checkout", "set", "--sparse-index", "in")
    refused = project.run("bind", "-", stdin="# A\n\n## Objective\nB.\n", exit=None)
    follow(
        project,
        refused.stdout + refused.stderr,
        "contract/record/project_settings: git sparse-checkout add .keiyaku",
    )
    contract = verified(project, "test -f out/b; test -f out/c")
    assert (contract.path / "out/b").exists()
    contract.commit({"in/a": "new\n", "out/c": "c\n"}).deliver()
    assert (project.root / "in/a").read_text() == "new\n"
    assert not (project.root / "out").exists()
    assert project.git("status", "--porcelain") == ""


def test_work_lands_in_a_shallow_clone(project, tmp_path):
    project.commit({"b.txt": "b\n"})
    git(tmp_path, "clone", "-q", "--depth=1", project.root.as_uri(), "shallow")
    lands(Project(tmp_path / "shallow"), "git log; test -f a.txt")


def test_a_bare_repository_is_one_world_from_each_worktree(project, tmp_path):
    project.commit(
        {
            ".keiyaku/settings.json": '{"worktree": {"create": [{"argv": ["touch", "made"]}]}}',
            ".gitignore": "made\n",
        }
    )
    bare = tmp_path / "bare.git"
    git(tmp_path, "clone", "-q", "--bare", str(project.root), str(bare))
    git(bare, "worktree", "add", "-q", "../trunk", "main")
    git(bare, "worktree", "add", "-qb", "side", "../side")
    write(tmp_path / "side", {".keiyaku/settings.json": "{}"})
    contract = verified(Project(bare), "test -f made; test -f a.txt").commit({"a.txt": "a\n"})
    project.json("-C", tmp_path / "side", "deliver", contract.id)
    assert (tmp_path / "trunk/a.txt").exists()
    assert git(tmp_path / "trunk", "status", "--porcelain") == ""


@pytest.mark.parametrize("elsewhere", [True, False])
def test_work_lands_on_a_target_that_is_checked_out_elsewhere_or_nowhere(
    project, tmp_path, elsewhere
):
    contract = ungated(project).commit({"a.txt": "a\n"})
    project.git("switch", "-qc", "other")
    if elsewhere:
        project.git("worktree", "add", "-q", "../trunk", "main")
    contract.deliver()
    assert landings(project) == [contract.id]
    assert not (project.root / "a.txt").exists()
    assert (tmp_path / "trunk/a.txt").exists() == elsewhere


def test_a_target_that_is_being_rebased_waits(project):
    project.commit({"b.txt": "b\n"})
    contract = ungated(project).commit({"a.txt": "a\n"})
    project.git("-c", "sequence.editor=sed -i.old s/^pick/edit/", "rebase", "-i", "HEAD~")
    assert "middle of a rebase" in str(contract.deliver(exit=None))
    project.git("rebase", "--continue")
    contract.deliver()
    assert landings(project) == [contract.id]


def test_work_lands_in_a_sha256_repository(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("GIT_DEFAULT_HASH", "sha256")
        project = Project.create(tmp_path / "long")
    lands(project, "git log; test -f a.txt")
    assert len(project.git("rev-parse", "main")) == 64


def test_a_file_name_that_is_not_utf8_lands(project):
    name = os.fsdecode(b"caf\xe9.txt")
    contract = verified(project, "test -f caf*.txt").write({name: "a\n"})
    assert "uncommitted" in str(contract.deliver(exit=None))
    contract.deliver("--include-dirty")
    assert (project.root / name).read_text() == "a\n"


@pytest.mark.parametrize("same_file", [True, False])
def test_a_rename_by_letter_case_lands_unless_another_file_has_the_new_name(project, same_file):
    contract = ungated(project)
    git(contract.path, "mv", "README.md", "readme.md")
    git(contract.path, "commit", "-qm", "Rename")
    if same_file:  # Where the file system ignores case, both names find the one file.
        project.git("config", "core.ignoreCase", "true")
        os.link(project.root / "README.md", project.root / "readme.md")
    else:
        write(project.root, {"readme.md": "Mine.\n"})
    said = str(contract.deliver(exit=None))
    assert ("local changes" in said) != same_file
    assert (landings(project) == [contract.id]) == same_file
