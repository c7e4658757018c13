"""Options and results that people bring with them from the original Keiyaku."""

import pytest

from keiyaku import Contracts, KeiyakuError, World
from keiyaku.akuma.store.database import WorkerStore
from support.contracts import document


def test_ls_lists_tasks_and_the_archetypes_that_can_be_called(project, akumas):
    project.archetype("broken", provider="command", command=["cat"], require=["nonsense"])
    worker = project.json("call", "echo", "--detach", "--cwd", project.root, cwd="/")
    listed = project.json("ls", "aku/")
    assert ([row["id"] for row in listed["rows"]], listed["total"]) == ([worker["id"]], 1)
    names = {row["name"] for row in listed["archetypes"]}
    assert names & {"echo", "sh", "broken"} == {"echo", "sh"}
    assert "--detach" in project.run("call", "echo", "hi", "-d", "--wait", "1s", exit=2).stderr
    task = project.json("task", "add", "Parse")["id"]
    project.run("task", "drop", task)
    assert [row["id"] for row in project.json("ls", "task/")["rows"]] == [task]
    assert "task/" in project.run("ls").stdout


def test_call_takes_a_schema_and_idle_says_why_it_returned(akumas, gate):
    worker = akumas.call("sh", f"{gate.script}; echo 7; exit", schema=int)
    gate.reached()
    waited = worker.idle(0)
    assert (waited.reason, waited.life) == ("deadline", "running")
    gate.open()
    assert worker.answer().answer == 7
    assert worker.idle().reason == "completed"
    with pytest.raises(KeiyakuError, match="no prompt"):
        akumas.call("sh", schema=int)


def test_a_bare_fork_and_its_own_forks_are_bare(project, akumas, scripted):
    source = akumas.call("full", "say one")
    source.idle()
    bare = akumas.select(project.json("fork", source.id, "--at", "turn/1", "--bare")["id"])
    bare.ask("say two")
    store = WorkerStore(akumas.session.world)
    forks = [source.fork(1), bare, bare.fork(1)]
    assert [store.worker(fork.id).birth.bare for fork in forks] == [False, True, True]


def test_region_overlap_and_a_summary_from_stdin(project):
    contracts = Contracts.of(World.at(project.root))
    for title, region in ("A", "src/**"), ("B", "src/b.py"), ("C", "docs/**"):
        view = contracts.bind(document(title, region=f"```\n{region}\n```"))
    assert [row["id"] for row in project.json("region", "--overlap")["rows"]] == ["kei/a", "kei/b"]
    project.run("review", "--unsatisfied", "-", stdin="Too little.", cwd=view.worktree)
    assert "Too little." in contracts.history("c").rows[-1].summary
    project.run("review", "c", "--satisfied", "--summary", "Good.", "-", exit=2)


@pytest.mark.confined
def test_the_actor_variable_names_a_lead_and_never_its_workers(project, akumas, monkeypatch):
    monkeypatch.setenv("KEIYAKU_ACTOR_ID", "lead")
    contracts = Contracts.of(World.at(project.root))
    view = contracts.bind(document())
    script = (
        "echo $KEIYAKU_ACTOR_ID; touch a; git add -f a .keiyaku; git commit -qm Work;"
        " KEIYAKU_ACTOR_ID=other keiyaku deliver >&2; exit 0"
    )
    worker = akumas.call("sh", script, workdir=view.worktree, allowed=["contract.deliver"])
    assert worker.answer().answer.strip() == worker.id
    assert contracts.review(view.id, satisfied=True).state == "landed"
    named = [row.by for row in contracts.history(view.id).rows if row.by]
    assert named[:3] == ["lead", worker.id, "lead"]
    assert project.git("ls-files").split() == ["README.md", "a"]
