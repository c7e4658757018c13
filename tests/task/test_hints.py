"""The commands in hints about tasks do what they promise."""

from support.contracts import Bound, document
from support.hints import follow, said


def test_the_listings_that_refusals_point_to(project):
    project.run("task", "add", "First")
    project.run("task", "add", "Second", "--needs", "first")
    project.run("task", "claim")
    assert "task/second" in follow(
        project, said(project, "task", "claim"), "api/tasks: keiyaku task blocked"
    )
    assert "task/first" in follow(
        project, said(project, "task", "show", "zzz"), "task/store: keiyaku task ls"
    )
    refusal = said(project, "task", "update", "first")
    assert "--priority" in follow(project, refusal, "api/tasks: keiyaku task update --help")


def test_a_closed_task_is_reopened_and_a_bound_one_gets_a_rival(project):
    project.run("task", "add", "A")
    project.run("task", "drop", "a")
    bind = ("bind", "-", "--task", "a")
    follow(project, said(project, *bind, stdin=document()), "task_link: keiyaku task reopen {}")
    Bound(project, "--task", "a")
    follow(project, said(project, *bind, stdin=document()), "task_link: keiyaku bind --fork-of {}")
    assert [line["task"] for line in project.json("status")["contracts"]] == ["task/a"] * 2
