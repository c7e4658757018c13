"""A run of the ready tasks, when one of the project's checks fails on the target."""

import pytest

from keiyaku import Tasks, World
from support.contracts import landings

RUN = ("run", "--ready", "--gates", "verified", "--proof", "none", "--rounds", "4")
WORK = 'cat >/dev/null; slug=$(basename "$PWD"); date +%N >"$slug"; [[ $slug != mend* ]] || rm red'


def plan(project, *titles):
    project.commit({"red": ""})
    project.settings(checks={"lint": {"run": "test ! -e red"}})
    project.archetype("worker", provider="command", command=["bash", "-c", WORK])
    tasks = Tasks.of(World.at(project.root))
    for title in titles:
        tasks.add(title)


def test_it_spends_one_more_round_and_ends_with_the_reason(project):
    plan(project, "a", "b", "c")
    result = project.json(*RUN, exit=1)
    assert [(row["task"], row["rounds"]) for row in result["rows"]] == [("task/a", 2)]
    assert "the project's check lint fails on main too" in result["halted"]
    assert "fails on main too" in result["error"]["message"]


@pytest.mark.long
def test_it_takes_the_task_that_names_the_check_and_then_goes_on(project):
    plan(project, "a", "b", "mend lint")
    result = project.json(*RUN)
    assert landings(project) == ["kei/mend-lint", "kei/a", "kei/b"]
    assert [row["rounds"] for row in result["rows"]] == [1, 2, 1]  # No new turn for `a`.
    assert result["halted"] is None
