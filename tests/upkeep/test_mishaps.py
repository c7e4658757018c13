"""A lost journal, a full disk, and waiting for a contract."""

import subprocess
from pathlib import Path

import pytest

from keiyaku import Akumas, Contracts, World
from keiyaku.api.upkeep import Upkeep
from keiyaku.system import db
from support.contracts import document
from support.hints import follow, said
from support.project import commit, write


@pytest.mark.parametrize("is_emptied", [False, True])
def test_worktrees_that_the_journal_has_lost_are_named_and_taken_back(project, is_emptied):
    world = World.at(project.root)
    worktree = Path(Contracts.of(world).bind(document("It"), gates=[]).worktree)
    commit(worktree, {"a": "committed\n"})
    write(worktree, {"b": "not committed\n"})
    db.disconnect()
    for path in world.state.glob("contracts.sqlite*"):
        path.unlink()
    if is_emptied:
        (world.state / "contracts.sqlite").touch()

    found = said(project, "doctor")
    assert f"has no record of the worktree {worktree}" in found
    follow(project, found[found.index("restore that") :], "upkeep/doctor: keiyaku reconcile")
    seen = Contracts.of(world).diff("it")
    assert [file.path for file in seen.files] == ["a", "b"]
    assert [gate.name for gate in seen.contract.gates] == ["reviewed"]
    assert not Upkeep.of(world).doctor().failure()


@pytest.mark.agent  # It needs namespaces of its own, as those do.
def test_clean_makes_room_on_a_full_disk_or_says_that_it_cannot(project, tmp_path):
    write(tmp_path, {"disk/.keep": "", "terms.md": document()})
    script = """
        mount -t tmpfs -o size=4m none disk; cp -r project disk; cd disk/project
        export KEIYAKU_HOME=$PWD/../home KEIYAKU_DEBUG=
        keiyaku bind ../../terms.md > /dev/null
        cat /dev/zero > ../filler 2> /dev/null
        keiyaku clean
        mkdir -p ../home/workspaces/other/1; mv ../filler ../home/workspaces/other/1
        keiyaku clean && keiyaku ls kei/
    """
    done = subprocess.run(
        ["unshare", "-rm", "bash", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert "is full, after freeing 0 bytes" in done.stderr
    assert "workspaces" in done.stdout and done.stdout.endswith("open\n"), done.stdout + done.stderr


def test_waiting_for_a_contract_lasts_until_its_checks_end(project, signals):
    world = World.at(project.root)
    contracts = Contracts.of(world)
    view = contracts.bind(
        document("It", check=signals.command("check", hold=True)), gates=["verified"]
    )
    commit(Path(view.worktree), {"a": "a"})
    contracts.deliver("it", wait=0)
    assert Akumas.of(world).wait(["kei/it"], timeout=0).timed_out
    waiting = project.start("wait", "kei/it")
    signals.wait_for("check")
    assert waiting.poll() is None
    signals.release("check")
    assert waiting.communicate()[0] == "kei/it: landed\n"
