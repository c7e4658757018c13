"""What the user has in the checkout, and what a worker has committed, is not lost or leaked."""

import os
import signal
import time

import pytest

from keiyaku.akuma.store.database import WorkerStore
from keiyaku.akuma.supervisor import lifecycle
from keiyaku.git import importing
from keiyaku.git.run import Git, GitError
from keiyaku.git.untrusted import Untrusted
from keiyaku.sandbox import main_checkout, places
from keiyaku.system.locks import is_held
from keiyaku.world import World
from support.contracts import Bound
from support.hints import follow
from support.project import wait_until, write
from support.workers import Shell

pytestmark = pytest.mark.confined


def held(project, first="true", then="true"):
    script = f"{first}; touch started; until test -e go; do sleep 0.05; done; {then}"
    shell = Shell(project, script)
    wait_until((project.root / "started").exists)
    return shell


def notes_at_the_end(project, shell):
    write(project.root, {"go": ""})
    project.run("wait", shell.id)
    return project.json("status", shell.id)["notes"]


def kill_supervisor(project, shell):
    store = WorkerStore(World.at(project.root))
    os.kill(store.worker(shell.id).pid, signal.SIGKILL)
    wait_until(lambda: not is_held(lifecycle.lock_file(store, shell.id)))
    return store.world


def test_only_the_user_s_own_links_are_followed_into_a_worktree(project, tmp_path):
    patterns = ".env*\nnode_modules/\n"
    project.commit({".gitignore": patterns, ".worktreeinclude": patterns})
    write(tmp_path, {"shared": "shared", "secret": "secret"})
    write(project.root, {"node_modules/x/x.js": "", "node_modules/.bin/y": "", "conf/env": ""})
    (project.root / ".env").symlink_to(tmp_path / "shared")
    (project.root / ".env.via").symlink_to("conf/secret")
    (project.root / "node_modules/.bin/x").symlink_to("../x/x.js")
    shell = held(project, f"ln -s {tmp_path}/secret .env.x; rm -r conf; ln -s {tmp_path} conf")
    during = Bound(project).path
    notes_at_the_end(project, shell)
    for tree in (during, Bound(project).path):
        assert not (tree / ".env").is_symlink()
        assert (tree / ".env").read_text() == "shared"
        for name in (".env.x", ".env.via", "node_modules/.bin/x"):
            assert (tree / name).is_symlink()


def test_a_linked_keiyaku_directory_is_guarded(project):
    (project.root / "ours").mkdir()
    (project.root / ".keiyaku").symlink_to("ours")
    Shell(project)("touch ours/planted; rm .keiyaku; mkdir .keiyaku")
    assert not (project.root / "ours/planted").exists()
    assert os.readlink(project.root / ".keiyaku") == "ours"


def test_a_change_to_a_guarded_file_is_named_and_can_be_undone(project):
    write(project.root, {".envrc": "first"})
    shell = held(project, then="echo planted >> .envrc")
    write(project.root, {"draft": "second"})
    (project.root / "draft").replace(project.root / ".envrc")
    (note,) = [note for note in notes_at_the_end(project, shell) if note.startswith(".envrc ")]
    follow(project, note, "sandbox/main_checkout: cp {}")
    assert (project.root / ".envrc").read_text() == "first"


def test_new_repositories_and_environments_are_named_and_stay(project):
    shell = held(project)
    project.git("init", "-q", "mine")
    made = [".venv/pyvenv.cfg", "node_modules/x/.vscode/a", "py/pyvenv.cfg"]
    write(project.root, dict.fromkeys(made, ""))
    named = {note.split()[0] for note in notes_at_the_end(project, shell)}
    assert named == {".venv", "node_modules", "py", "mine/.git"}
    assert all((project.root / name).exists() for name in [*made, "mine/.git"])


@pytest.mark.parametrize("verb", ["status", "kill", "reconcile"])
def test_the_guard_is_finished_after_a_crash(project, verb):
    shell = held(project, "touch .envrc")
    kill_supervisor(project, shell)
    arguments = [shell.id]
    if verb == "reconcile":
        arguments = []
    project.run(verb, *arguments)
    assert not (project.root / ".envrc").exists()


def test_what_is_newer_than_a_long_dead_sandbox_is_only_named(project):
    shell = held(project)
    world = kill_supervisor(project, shell)
    (record,) = world.state.glob("checkout/start/*")
    yesterday = time.time() - 86400
    os.utime(record, (yesterday, yesterday))
    write(project.root, {".envrc": "mine"})
    place = places.place_of(world, shell.id)
    main_checkout.finish_abandoned(world, place)
    assert (project.root / ".envrc").exists()
    assert main_checkout.notes(world, place)[-1].startswith(".envrc is newer")
    project.run("kill", shell.id)


def test_a_full_disk_does_not_make_the_worker_s_commits_unsound(project, tmp_path, monkeypatch):
    def fail(self, file, *arguments):
        raise GitError(arguments, "fatal: write error: No space left on device")

    theirs = tmp_path / "theirs"
    project.git("clone", "-q", ".", str(theirs))
    identity = ("-c", "user.name=a", "-c", "user.email=a@example.com")
    project.git("-C", str(theirs), *identity, "commit", "--allow-empty", "-m", "work")
    commit = Git(theirs)("rev-parse", "HEAD")
    monkeypatch.setattr(Git, "read_file", fail)
    opened = importing.quarantine(project.root / ".git", Untrusted(theirs / ".git"))
    with opened as quarantine, pytest.raises(GitError, match="No space"):
        quarantine.take_commits([commit])


def test_a_delivery_says_why_commits_were_not_imported(project):
    contract = Bound(project)
    Shell(project, "--contract", contract.id, "--workdir", contract.path)(
        "echo a > a; git add a; d=$(git rev-parse --git-dir);"
        f"echo {'1' * 40} > $d/$(git symbolic-ref HEAD)"
    )
    refused = project.run("deliver", contract.id, exit=1)
    assert "were not imported" in refused.stdout + refused.stderr


def test_clean_drops_only_saved_work_that_exists_elsewhere(project):
    project.commit({".gitignore": "*.db\n"})
    for text in ("lost", "kept"):
        write(project.root, {"draft": text, "dev.db": text})
        project.run("wait", Shell(project, "true").id)
    state = World.at(project.root).state
    wait_until(lambda: not list(state.glob("checkout/start/*")))
    project.run("clean")
    assert len(project.git("for-each-ref", "refs/keiyaku/saved").splitlines()) == 2
    project.run("clean", "--older-than", "0s")
    (ref,) = project.git("for-each-ref", "--format=%(refname)", "refs/keiyaku/saved").split()
    assert project.git("show", f"{ref}:draft") == "lost"
    assert [copy.read_text() for copy in state.glob("checkout/ignored/*/dev.db")] == ["lost"]
    assert not list(state.glob("checkout/notes/*"))
