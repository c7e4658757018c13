"""The plan, a task's page and a run's page, in a real browser."""

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from keiyaku import KeiyakuError, Runs, Tasks, World
from support.browser import LAPTOP, PHONE, resize, serve
from support.project import wait_until, write

HOSTILE = "<script>alert(1)</script> \x1b[31m \u202egnp.exe"
OUTLINE = """\
+ Ship the parser
  + Read the grammar
  + Parse hours needs=read-the-grammar pri=0
  + Parse minutes needs=read-the-grammar
  + 営業時間の解析器を書き直して、祝日と深夜営業にも正しく対応できるようにする needs=parse-hours
+ Chores
  + Sweep
  + Dust
+ Old idea
"""
WAIT = {"timeout": 30_000}


def test_an_edit_is_refused_only_where_it_would_undo_a_change_made_meanwhile(project):
    tasks = Tasks.of(World.at(project.root))
    tasks.add("a", body="first")
    was = {"title": "a", "body": "first"}
    tasks.update(["a"], body="theirs")
    with pytest.raises(KeiyakuError, match="changed the body of task/a") as refusal:
        tasks.update(["a"], title="lost", body="mine", was=was)
    assert refusal.value.code == "stale"
    assert tasks.show("a").title == "a"
    tasks.update(["a"], body="theirs", was=was)
    (task,) = tasks.update(["a"], title="mine", was=was).rows
    assert (task.title, task.body) == ("mine", "theirs")
    with pytest.raises(KeiyakuError, match="not bdy"):
        tasks.update(["a"], body="mine", was={"bdy": "first"})


def test_a_person_reads_and_edits_the_plan(project, open_page):
    tasks = Tasks.of(World.at(project.root))
    with serve(project) as site:
        page = open_page(site)
        page.goto(site.url("plan"))
        expect(page.locator("#tasks")).to_contain_text("no tasks yet")

        tasks.compose(OUTLINE)
        tasks.move("done", ["read-the-grammar"])
        tasks.move("start", ["parse-minutes"])
        tasks.move("drop", ["old-idea"])
        files = {
            ".keiyaku/tasks/hen.md": "---\ntitle: Hen\nneeds: [egg]\n---\n",
            ".keiyaku/tasks/egg.md": "---\ntitle: Egg\nneeds: [hen, gone]\n---\n",
            ".keiyaku/tasks/bad.md": "---\n[\n",
        }
        write(project.root, files)
        odd = tasks.add(HOSTILE, body=f"{HOSTILE}\n\n  two").id
        expect(page.locator("#unfinished-alone")).to_contain_text("<script>alert(1)", **WAIT)
        expect(page.locator("#tasks")).to_contain_text("wait for each other")
        expect(page.locator("#tasks")).to_contain_text("bad.md")
        expect(page.locator(".task-family")).to_contain_text("Sweep")
        resize(page, PHONE)
        page.get_by_role("link", name="In progress 1").click()
        expect(page.locator(".task-node")).to_contain_text(["Parse minutes"])
        resize(page, LAPTOP)
        page.get_by_role("searchbox").fill("hours")
        page.keyboard.press("Enter")
        expect(page.locator("#tasks")).to_contain_text("No task matches")

        page.goto(site.url("plan?around=parse-hours"))
        page.locator(".task-graph a").first.focus()
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_contain_text("Parse")
        page.goto(site.url("task/parse-hours"))
        page.get_by_role("button", name="Hold").click()
        expect(page.get_by_role("button", name="Resume")).to_be_visible()
        assert tasks.show("parse-hours").state == "on_hold"

        resize(page, PHONE)
        page.get_by_role("link", name="Add a subtask").click()
        page.get_by_label("Title").fill("Noon")
        page.get_by_label("Description").fill("one\ntwo")
        page.get_by_label("Needs").fill("swep")
        page.get_by_role("button", name="Add", exact=True).click()
        expect(page.get_by_role("alert")).to_contain_text("did you mean task/sweep")
        page.get_by_label("Needs").fill("sweep")
        page.get_by_role("button", name="Add", exact=True).click()
        expect(page.locator("h1")).to_have_text("Noon")
        noon = tasks.show("noon")
        assert (noon.body, noon.parent) == ("one\ntwo", "task/parse-hours")

        page.get_by_role("link", name="Edit").click()
        page.get_by_label("Description").fill("mine")
        page.get_by_label("Needs").fill("dust")
        expect(page.locator("#meanwhile")).to_be_hidden()
        tasks.update(["noon"], body="theirs", priority=0)
        expect(page.locator("#meanwhile .prose")).to_have_text("theirs", **WAIT)
        page.get_by_role("button", name="Save", exact=True).click()
        expect(page.get_by_role("alert")).to_contain_text("changed the body")
        assert tasks.show("noon").body == "theirs"
        page.get_by_role("button", name="Save my changes over this").click()
        expect(page.locator("#notice")).to_have_text("Saved.")
        noon = tasks.show("noon")
        assert (noon.body, noon.priority, noon.needs) == ("mine", 0, ("task/dust",))

        for untouched in (odd.removeprefix("task/"), "egg"):
            page.goto(site.url(f"plan/edit/{untouched}"))
            page.get_by_label("Title").press("Enter")
            expect(page.locator("#notice")).to_have_text("Nothing was changed.")


def test_a_run_is_started_and_stopped_and_outlives_the_server(project, open_page):
    world = World.at(project.root)
    runs = Runs.of(world)
    Tasks.of(world).add("Make it")
    project.archetype("maker", provider="command", command=["sh", "-c", "cat >&2; touch made"])
    project.user_settings(run={"worker": "maker", "jobs": 2})
    try:
        with serve(project) as site:
            page = open_page(site)
            page.goto(site.url("plan/run"))
            page.get_by_placeholder("Default (maker)").fill("maker,maker")
            page.get_by_label("Check of new contracts").fill("test -e made")
            page.get_by_label("Watch").check()
            page.get_by_label("Budget").fill("plenty")
            page.get_by_role("button", name="Start").click()
            expect(page.get_by_role("alert")).to_contain_text("not plenty")
            page.get_by_label("Budget").fill("")
            page.get_by_role("button", name="Start").click()
            expect(page.locator("#run .plan-list")).to_contain_text("waiting kei/make-it", **WAIT)
            expect(page.locator("#log")).to_contain_text("kei/make-it")
            page.goto(site.url("task/make-it"))
            expect(page.locator(".top [aria-current]")).to_have_text("Plan")
            expect(page.get_by_role("link", name="kei/make-it")).to_be_visible()

        (run,) = runs.ls().rows
        assert (run.state, run.request.jobs, run.options.worker) == ("running", 2, "maker,maker")
        assert replace(run, cost_usd=2.4).spending == "$2.40"
        assert list(run.request.bind.checks) == ["test -e made"]
        with serve(project) as site:
            page = open_page(site, PHONE)
            page.goto(site.url("plan"))
            page.get_by_role("button", name="Stop", exact=True).click()
            wait_until(lambda: runs.status(run.id).state == "stopped")
            expect(page.locator("#run .badge").first).to_have_text("stopped", **WAIT)

            started = site.post("plan/run", contract="kei/make-it", watch="on")
            address = started.headers["Location"].removeprefix(site.prefix)
            assert site.post(address, now="yes").status == 303
            again = runs.status(address)
            assert (again.request.contracts, again.is_alive) == (("kei/make-it",), False)
    finally:
        runs.stop(all=True, now=True)
