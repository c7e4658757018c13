import asyncio

from textual.app import active_app

from keiyaku import World
from keiyaku.api.operation import Session
from keiyaku.contract.record.entries import RunEnded
from keiyaku.task_link import repository
from keiyaku.tui.app import BoardApp
from support.agents import API
from support.contracts import Bound, landings
from support.model import Model, Say, Shell
from support.project import wait_until


def drive(project, scene):
    async def run():
        app = BoardApp(Session(World.at(project.root)))
        async with app.run_test(size=(80, 24)) as pilot:

            async def until(condition):
                await asyncio.to_thread(wait_until, condition, 30)

            async def sees(words):
                await until(lambda: words in str(app._details.content))

            await scene(pilot.press, sees, until)

    asyncio.run(run())


def test_a_contract_shows_its_diff_and_can_be_reviewed(project):
    contract = Bound(project, check="true").commit({"a": "[bold]as typed[/]\n"})
    contract.deliver()

    async def scene(press, sees, until):
        await sees("+[bold]as typed[/]")
        await sees("check 1 passed")
        await press("o", *"no", "enter")
        await sees("unsatisfied")
        await press("n")
        await sees("only what is new since the last review")
        await press("r", "enter")
        await until(lambda: landings(project))
        await press("m")
        await until(lambda: "1 landed" in getattr(active_app.get().screen, "text", ""))
        await press("escape", "v", *"add-a-feature", "enter")
        await until(lambda: len(landings(project)) == 2)

    drive(project, scene)


def test_an_answer_is_refused_if_another_question_has_come_meanwhile(project):
    contract = Bound(project)
    journal = repository(World.at(project.root)).journal
    journal.append(contract.id, RunEnded("blocked", "Which number?"))

    async def scene(press, sees, until):
        app = active_app.get()
        await sees("Which number?")
        await press("w")
        assert "Which number?" in str(app.screen.query_one("Label").content)
        journal.append(contract.id, RunEnded("blocked", "Which colour?"))
        await press("2", "enter")
        await until(lambda: any("another question" in each.message for each in app._notifications))

    drive(project, scene)
    assert journal.get(contract.id).answers == ()


def test_a_worker_is_watched_answered_told_and_killed(project, signals):
    steps = (
        Shell("echo first"),
        Shell("echo second"),
        Shell(signals.command("in", hold=True)),
        Say("Never"),
    )
    with Model(*steps) as model:
        API.define(project, model)
        project.user_settings(sandbox="ask")
        id = project.json("call", "api", "Go")["id"]

        async def scene(press, sees, until):
            for words, key in [("echo first", "a"), ("echo second", "d"), ("exec 9", "a")]:
                await sees(f"paused: {words}")
                await press(key)
            await sees("$ echo first")
            await until(lambda: signals.seen)
            await press("t", *"hello", "enter")
            await sees("> hello")
            await press("k", "enter")
            await until(lambda: project.json("status", id)["life"] == "killed")

        drive(project, scene)
