"""The inbox in a real browser, and with it what every page shares: live updates, forms and keys."""

import signal
from contextlib import suppress

import psutil
from markupsafe import Markup
from playwright.sync_api import expect

from keiyaku import Contracts, Tasks, World
from keiyaku.api.operation import Session
from keiyaku.board import model
from keiyaku.run.operations import Runs
from keiyaku.web.pages.inbox import values_of
from keiyaku.web.rendering import TEMPLATES
from support.browser import LAPTOP, PHONE, resize, serve
from support.project import Project, write

HOSTILE = "<script>alert(1)</script> [x](javascript:alert(1)) \u202egpj.exe " + "long" * 40
WORKER = """case $(cat) in
    *"Use 42"*) until [ -e go ]; do sleep 0.05; done; rm go; echo 42 > answer;;
    *) printf 'QUESTION: Which number?\\n- 41\\n- <b>42</b>\\n';;
esac"""
# Chromium without a screen takes every tab to be in sight.
SET_HIDDEN = """hidden => {
    Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""


def test_the_inbox_follows_the_work_and_takes_an_answer(project, open_page):
    project.archetype("worker", provider="command", command=["bash", "-c", WORKER])
    session = Session(World.at(project.root), cwd=project.root)
    tasks = Tasks(session)

    def ask(objective):
        report = Runs(session).run(objective=objective, checks=["grep 42 answer"], rounds=2)
        assert report.rows[0].outcome == "blocked"

    with serve(project) as site:
        page = open_page(site, LAPTOP)
        assert page.url == site.url()
        expect(page.locator("#needs-you")).to_contain_text("Nothing needs you")
        page.keyboard.press("Tab")
        expect(page.get_by_text("Skip to the content")).to_be_in_viewport()

        ask("First")
        expect(page).to_have_title("(1) Inbox · Keiyaku")
        expect(page.locator(".question")).to_have_text("Which number?\n- 41\n- <b>42</b>")
        page.keyboard.press("?")
        expect(page.locator("#keys")).to_contain_text("Answer the first question")
        page.keyboard.press("Escape")

        # A draft, its caret and the focus outlast updates, and no key fires while typing.
        first = page.get_by_label("Your answer to kei/first")
        page.keyboard.press("a")
        page.keyboard.type("Use 2? j")
        for _ in "2? j":
            page.keyboard.press("ArrowLeft")
        ask("Second")
        tasks.add(HOSTILE[:50])
        write(project.root, {".keiyaku/tasks/by-hand.md": "---\ntitle: [\n---\n"})
        tasks.add("Write the manual")
        expect(page.locator("#ready")).to_contain_text("Write the manual")
        expect(page.locator("#ready")).to_contain_text("<script>alert(1)</script>")
        expect(page.locator(".inbox-fault")).to_contain_text("by-hand")
        page.keyboard.type("4")
        expect(first).to_have_value("Use 42? j")
        resize(page, PHONE)

        # A refusal is shown in its form.
        second = page.get_by_label("Your answer to kei/second")
        second.fill("  ")
        second.press("Control+Enter")
        expect(page.locator(".form-error")).to_be_visible()
        second.fill(HOSTILE)

        first.press("Control+Enter")
        expect(page.locator("#notice")).to_have_text("Answered kei/first. The work goes on.")
        expect(second).to_have_value(HOSTILE)
        expect(page.locator("#workers")).to_contain_text("First")
        expect(page.locator("#under-way")).to_contain_text("kei/first")
        expect(page.locator("#runs")).to_contain_text("running")
        children = psutil.Process(site.process.pid).children()
        assert children
        for child in children:
            with suppress(psutil.NoSuchProcess):
                assert site.link.partition("=")[2] not in str([child.environ(), child.cmdline()])
        write(Contracts(session).status("kei/first").worktree, {"go": ""})

        badges = page.locator(".concern > .badge")
        expect(badges).to_have_text(["question", "review"])
        expect(page.locator("#runs .badge")).not_to_have_text("running")
        assert "Use 42? j" in Contracts(session).show("kei/first").document
        for key in "jjjk":
            page.keyboard.press(key)
        expect(page.get_by_role("link", name="First", exact=True).first).to_be_focused()
        resize(page, LAPTOP)

        # A tab that is out of sight gives up its stream, and catches up when it is back.
        with page.expect_event("requestfailed", lambda request: "/events?" in request.url):
            page.evaluate(SET_HIDDEN, True)
        tasks.add("Meanwhile")
        page.evaluate(SET_HIDDEN, False)
        expect(page.locator("#ready")).to_contain_text("Meanwhile")

        # The page's stream is open, and must not keep the server from ending.
        site.process.send_signal(signal.SIGINT)
        assert site.process.wait(10) == 0
        assert "Traceback" not in site.process.stderr.read()
        expect(page.locator("#offline")).to_be_visible()


def test_a_directory_that_is_no_world_is_named_and_left_alone(tmp_path):
    directory = tmp_path / "nowhere"
    directory.mkdir()
    with serve(Project(directory)) as site:
        assert "There is no project here" in site.get().text
    assert list(directory.iterdir()) == []


def test_costs_budgets_and_every_kind_of_concern_are_shown():
    workers = [
        model.WorkerLine(f"aku/w/{cost}", None, "running", None, 0, "", False, cost, cost == 2)
        for cost in (1.5, 2, None)
    ]
    board = model.Board(
        attention=[
            model.Concern("kei/x", kind, "\x1b[2J", "mend it", 3)
            for kind in model.MOST_URGENT_FIRST
        ],
        contracts=[model.ContractLine("kei/x", "bound", "X", "", {}, None, [], None)],
        workers=workers,
        ready=[],
        cycles=[["task/a", "task/b", "task/a"]],
        bypasses=["main: 1234567 By hand"],
        unreadable={},
        totals={"attention": 9, "contracts": 1, "workers": 4, "running": 4, "ready": 0},
        world="/project",
        runs=[model.RunLine("run/1", "running", "ready tasks", "", 3.5, 5)],
    )
    html = TEMPLATES.get_template("inbox.html").render(
        values_of(board), shell=None, url=str, link=str
    )
    text = Markup(html).striptags()
    assert "At least ~$3.50 on the work that is open The cost of 1 worker is not known" in text
    assert "$3.50 of $5.00" in text
    assert "failed X kei/x holds up 3 \\x1b[2J mend it" in text
    assert "task/a → task/b → task/a" in text
    assert "1 more" in text and "By hand" in text
