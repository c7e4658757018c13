"""The copy of the terms in `.keiyaku/KEIYAKU.md` of each worktree."""

import shutil
import stat
from pathlib import Path

import pytest

from keiyaku import Contracts, KeiyakuError, Tasks, World, task_link
from support.contracts import document
from support.project import commit, git, write

TERMS = ".keiyaku/KEIYAKU.md"
MORE = "## Append: Objective\nAnd quickly.\n"


@pytest.fixture
def contracts(project):
    return Contracts.of(World.at(project.root))


def bind(contracts, text=None, **options):
    view = contracts.bind(text or document(), gates=[], **options)
    return view.id, Path(view.worktree)


def test_the_public_terms_stay_current_and_no_link_is_followed(contracts, tmp_path):
    hidden = "```bash\ntrue\n```\n```bash hidden\ntest sealed\n```"
    id, path = bind(contracts, document(verification=hidden))
    assert "Make it so." in (path / TERMS).read_text()
    assert "sealed" not in (path / TERMS).read_text()
    assert git(path, "status", "--porcelain") == ""

    outside = tmp_path / "outside"
    write(outside, {"KEIYAKU.md": "mine"})
    (path / TERMS).unlink()
    (path / TERMS).symlink_to(outside / "KEIYAKU.md")
    contracts.amend(id, MORE)
    assert "And quickly." in (path / TERMS).read_text()
    shutil.rmtree(path / ".keiyaku")
    (path / ".keiyaku").symlink_to(outside)
    contracts.arc(id, document="# Lexer\n## Objective\nTokens.\n## Brief\nBegin small.\n")
    assert "Begin small." in (path / TERMS).read_text()
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"KEIYAKU.md": "mine"}
    assert contracts.abandon(id).rescued is None


def test_a_formatter_of_the_whole_tree_is_told_to_pass_it_by_and_may_rewrite_it(contracts):
    id, path = bind(contracts)
    before, rest = (path / TERMS).read_text().split("<!-- prettier-ignore-start -->\n")
    assert "<!-- markdownlint-disable -->" in before
    assert "Make it so." in rest
    assert rest.endswith("\n\n<!-- prettier-ignore-end -->\n")
    assert (path / TERMS).stat().st_mode & stat.S_IWUSR
    (path / TERMS).write_text("formatted\n")
    commit(path, {"a": "1"})
    assert contracts.audit(id).paths == ("a",)


def test_it_follows_its_task_and_comes_back_with_a_repair(project, contracts):
    world = World.at(project.root)
    task = project.json("task", "add", "Add a feature", "--body", "Make it so.")["id"]
    id, path = bind(contracts, task=task)
    repo = task_link.repository(world)
    task_link.follow(repo, repo.journal.get(id), begin=True)
    Tasks.of(world).update([task], title="Add two features")
    task_link.follow(repo, repo.journal.get(id))
    assert "# Add two features" in (path / TERMS).read_text()
    shutil.rmtree(path)
    project.run("reconcile")
    assert "# Add two features" in (path / TERMS).read_text()


@pytest.mark.parametrize("how", ["committed", "staged", "unignored"])
def test_it_is_never_delivered_or_rescued(project, contracts, how):
    id, path = bind(contracts)
    if how == "unignored":
        (path / ".keiyaku/.gitignore").unlink()
    else:
        git(path, "add", "-f", ".keiyaku")
    if how == "committed":
        git(path, "commit", "-qm", "Add all")
    with pytest.raises(KeiyakuError, match="nothing to deliver") as refusal:
        contracts.deliver(id)
    assert ".keiyaku" not in refusal.value.message
    commit(path, {"a": "1"})
    landed = contracts.deliver(id, include_dirty=how == "staged")
    assert (landed.state, landed.rescued) == ("landed", None)
    assert project.git("ls-files").split() == ["README.md", "a"]


@pytest.mark.parametrize("name", [TERMS, ".keiyaku/.gitignore", ".keiyaku"])
def test_a_project_that_tracks_one_of_its_names_loses_nothing(project, contracts, name):
    project.commit({name: "theirs\n"})
    id, path = bind(contracts)
    contracts.amend(id, MORE)
    assert (path / name).read_text() == "theirs\n"
    assert git(path, "status", "--porcelain") == ""
    if name.endswith(".gitignore"):
        assert "And quickly." in (path / TERMS).read_text()
    commit(path, {name: "edited\n"})
    assert contracts.audit(id).paths == (name,)


def test_it_gives_way_to_a_file_that_the_target_comes_to_track(project, contracts):
    id, path = bind(contracts)
    commit(path, {"README.md": "ours\n"})
    project.commit({"README.md": "theirs\n", TERMS: "theirs\n"})
    contracts.deliver(id, materialize_conflict=True)
    contracts.amend(id, MORE)
    assert (path / TERMS).read_text() == "theirs\n"
    write(path, {"README.md": "both\n"})
    assert contracts.deliver(id, include_dirty=True).state == "landed"
    assert project.git("show", f"main:{TERMS}") == "theirs"
