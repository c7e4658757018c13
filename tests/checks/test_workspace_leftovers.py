"""What a workspace could keep of an earlier run, and a clean checkout never has."""

import mmap
import tempfile
from pathlib import Path

import pytest

from keiyaku.checks.workspaces import disk, listing, tender
from keiyaku.sandbox import places
from keiyaku.world import World
from support.project import write
from support.workspaces import delivery, run

pytestmark = pytest.mark.confined

INSTALL = {"argv": ["sh", "./install.sh"], "inputs": ["lock"]}


@pytest.fixture(autouse=True)
def prepared_on_demand(project, monkeypatch):
    monkeypatch.setattr(tender, "start", lambda *_: None)
    project.commit({"lock": "1\n", "code": "1\n", "install.sh": "cp lock deps\n"})
    project.settings(worktree={"create": [INSTALL]})


def output_of(project, script, commit="main"):
    done, _ = run(project, script, commit)
    assert done.exit_code == 0, done.output
    return done.output


def test_no_directory_stays_of_a_delivery_whose_check_removed_a_part_of_it(project):
    output_of(project, "rm -r new/inner", delivery(project, {"new/inner/file": ""}))
    output_of(project, "test ! -e new")


def test_an_included_build_product_is_never_newer_than_its_source(project):
    output_of(project, "true")
    write(project.root, {".worktreeinclude": "built\n", "built": "of other code\n"})
    output_of(project, "test code -nt built; git diff-index --quiet HEAD")
    stamps = "stat -c '%i %z' built code"
    assert output_of(project, stamps) == output_of(project, stamps)


def test_a_file_that_a_step_names_is_one_of_its_inputs(project):
    changed = delivery(project, {"install.sh": "echo other > deps\n"})
    assert output_of(project, "cat deps", changed) == "other\n"
    assert output_of(project, "cat deps") == "1\n"


def test_read_only_directories_are_put_right(project):
    project.commit({"install.sh": "mkdir -p deps/in; cp lock deps/in; chmod -R a-w deps/in\n"})
    look = "cat deps/in/lock code; stat -c %a . deps deps/in; ls -A . deps/in"
    harms = [
        "chmod u+w deps/in/lock; echo 2 > deps/in/lock",
        "mkdir -p junk/in; ln code junk/in; chmod 0 junk/in junk deps .",
        "true",
    ]
    assert len({output_of(project, f"{look}; {harm}") for harm in harms}) == 1


def test_a_write_through_a_map_is_seen_on_a_file_system_in_memory():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        tree = Path(name)
        write(tree, {"written": "a", "kept": "a"})
        before = listing.listed(tree)
        with (tree / "written").open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
            content[0] += 1
        assert listing.Sweep(tree, before, Path.unlink).missing == ["written"]


def test_a_worktree_s_cache_counts_toward_the_limit_and_stays(project):
    world = World.at(project.root)
    cache = places.worktree_cache(world, "work")
    write(cache, {"large": "x" * 10**6})
    write(places.workspaces_of(world), {"0/tree/small": "x"})
    assert [each.kind for each in disk.keep_within(world.home, 10**6)] == [disk.WORKSPACE]
    assert (cache / "large").exists()
