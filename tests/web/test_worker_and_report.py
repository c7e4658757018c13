"""The pages of a worker and of the report."""

import time
from pathlib import Path

import pytest
from playwright.sync_api import expect

from keiyaku import Akumas, Contracts, Reports, World
from keiyaku.akuma.model.events import Text
from keiyaku.akuma.store import turns
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.board.report import timeline
from keiyaku.contract.record import entries as e
from keiyaku.web import transcript
from support.agents import API
from support.browser import LAPTOP, PHONE, resize, serve
from support.contracts import document
from support.exams import if_told, scripted
from support.faces import install_scripted_provider
from support.model import Hold, Model, Say, Shell
from support.project import commit, wait_until

HOSTILE = "<script>alert(1)</script> [x](javascript:alert(1))"
FROM_THE_END = "document.documentElement.scrollHeight - scrollY - innerHeight"

expect.set_options(timeout=30_000)


@pytest.fixture
def akumas(project):
    akumas = Akumas.of(World.at(project.root))
    yield akumas
    if akumas.ls().total:
        akumas.kill(["aku/*/*"])


def press(page, name):
    """By the keyboard, and until the page that follows has loaded."""
    # A form changes the address just before it reloads, and that alone counts as a navigation.
    with page.expect_event("load"):
        page.get_by_role("button", name=name, exact=True).press("Enter")


def tell(page, text):
    page.keyboard.press("t")
    page.keyboard.insert_text(text)
    press(page, "Tell")


def test_a_person_watches_a_real_agent_and_decides_what_it_asks(project, akumas, open_page):
    project.user_settings(sandbox="ask")
    long_command = f"touch denied # {'padding ' * 80}\u202e the very end"
    hold = Hold(Say("Never heard."))
    steps = [Shell(f"echo '{HOSTILE}'; printf '\\033[31mred'; exit 3"), Shell(long_command), hold]
    with Model(*steps, Say(f"Changed course. {HOSTILE}")) as model, serve(project) as site:
        worker = akumas.call(API.define(project, model))
        page = open_page(site)
        page.goto(site.url(worker.id))
        expect(page.get_by_text("It has been told nothing yet.")).to_be_visible()
        tell(page, "Look around.")
        expect(page.locator(".worker-need pre")).to_contain_text(HOSTILE)
        first = worker.status().pause.request
        press(page, "Approve once")
        expect(page.locator(".worker-need pre")).to_contain_text(
            long_command.replace("\u202e", "\\u202e")
        )
        stale = site.post(f"worker/approve/{worker.id[4:]}", request=first)
        assert stale.status == 409 and f"not waiting on request {first}" in stale.text
        assert site.post(f"worker/approve/{worker.id[4:]}").status == 400

        command = page.locator(".line-command").first
        expect(command).to_contain_text("exit 3")
        expect(command.locator(".output")).to_be_hidden()
        command.locator("summary").press("Enter")
        assert f"{HOSTILE}\nred" in command.locator(".output").inner_text()
        resize(page, PHONE)
        press(page, "Deny")
        hold.wait_until_reached()
        assert not (project.root / "denied").exists()

        page.get_by_label("Interrupt its turn").check()
        tell(page, "Do something else.")
        expect(page.locator(".line-end")).to_contain_text(["Interrupted", "Answered"])
        expect(page.get_by_text(f"Changed course. {HOSTILE}")).to_have_count(1)
        expect(page.locator("#life")).to_have_text("asleep")
        expect(page.get_by_label("Tell it something")).to_be_empty()
        assert page.locator("main script, #transcript a").count() == 0
        assert site.get("aku/api/00000000").status == 404
        assert site.get(f"transcript/{worker.id[4:]}?after=x").status == 400


def test_a_long_transcript_grows_within_a_turn_and_keeps_the_readers_place(
    project, akumas, open_page, tmp_path, monkeypatch
):
    install_scripted_provider(project, tmp_path, monkeypatch)
    worker = akumas.call("full", budget=1)
    worker.ask("edit first.py\nsay paid\nspend 2")
    worker.tell("hang")
    store = WorkerStore(akumas.session.world)

    def says(*texts):
        with store.transaction():
            for text in texts:
                turns.record(store, worker.id, 2, Text(text))

    with serve(project) as site:
        page = open_page(site)
        page.goto(site.url(worker.id))
        expect(page.locator("#spent")).to_contain_text("$2.00 of a budget of $1.00")
        expect(page.locator("#worker-needs .line-prompt")).to_contain_text("hang")
        page.get_by_label("New whole budget").fill("5")
        press(page, "Raise the budget")
        wait_until(lambda: worker.status().turns == 2)
        many = [f"step {number}" for number in range(transcript.MOST_EVENTS + 50)]
        says(*many)
        said = page.locator(".line-text")
        expect(said).to_have_count(len(many))
        expect(page.locator("#tell")).to_be_in_viewport()

        page.reload()
        expect(said).to_have_count(transcript.MOST_EVENTS)
        page.get_by_label("Tell it something").fill("A draft")
        page.get_by_role("button", name="Show earlier").press("Enter")
        expect(page.locator(".line-edit")).to_contain_text("first.py")
        expect(page.locator("#earlier")).to_be_hidden()
        expect(page.get_by_text("step 50", exact=True)).to_be_in_viewport()
        place = page.evaluate("scrollY")
        says("the latest")
        expect(said).to_have_text([*many, "the latest"])
        assert page.evaluate("scrollY") == place and page.evaluate(FROM_THE_END) > 1000
        expect(page.locator("#transcript .line-prompt")).to_have_count(2)

        press(page, "Stop")
        expect(page.locator("#life")).to_have_text("killed")
        expect(page.get_by_label("Tell it something")).to_have_value("A draft")


def test_the_report_leads_to_an_answer_and_to_a_revert(project, akumas, signals, open_page):
    world = World.at(project.root)
    contracts = Contracts.of(world)
    with serve(project) as site:
        page = open_page(site)
        page.goto(site.url("report"))
        expect(page.get_by_text("Nothing happened in this time")).to_be_visible()
        assert site.get("report?since=soon").status == 400

        asks = if_told("As JSON", "touch asks", "echo 'BLOCKED: Which format?'")
        good = f"touch good; echo 'CAVEAT: {HOSTILE}'"
        scripted(project, "worker", if_told("# Good", good, asks))
        for title in "Good", "Asks":
            contracts.bind(document(title, check=f"test -e {title.lower()}"), gates=["verified"])
        project.run("run", "kei/good", "kei/asks", exit=1)
        later = contracts.bind(document("Later"), after=["kei/good"], gates=[])
        commit(Path(later.worktree), {"later": ""})
        assert contracts.deliver(later.id).commit
        assert site.get("revert/asks").status == 404

        expect(page.locator("#landed li")).to_have_count(2)
        expect(page.locator("#caveats")).to_contain_text(HOSTILE)
        expect(page.locator("#total-cost")).to_have_text("Unknown")
        expect(page.locator("#cost")).to_contain_text("leaves out 2 workers of unknown cost")
        lane = page.locator(".lane", has_text="Good")
        for shape in ".span-round", ".span-checks", ".mark-landed":
            expect(lane.locator(shape).first).to_be_visible()
        expect(page.locator(".lane", has_text="Asks").locator(".span-wait")).to_be_visible()
        resize(page, PHONE)
        page.get_by_role("link", name="Week").press("Enter")
        expect(page.locator(".periods [aria-current]")).to_have_text("Week")

        page.goto(site.url(akumas.ls("kei/asks").rows[0].id))
        expect(page.locator("#answer")).to_contain_text("Which format?")
        page.keyboard.press("a")
        page.keyboard.insert_text("As JSON")
        press(page, "Answer")
        page.goto(site.url("report"))
        expect(page.locator("#landed li")).to_have_count(3)

        project.settings(checks={"held": {"run": signals.command("check", hold=True)}})
        page.get_by_role("link", name="Revert kei/good").press("Enter")
        expect(page.locator("#built-on")).to_contain_text("kei/later was bound to come after it")
        assert "built on it: kei/later" in project.run("revert", "good", "--dry-run").stdout
        assert len(Reports.of(world).report().timeline) == 3
        resize(page, LAPTOP)
        page.get_by_label("Reason").fill("Too slow")
        press(page, "Revert")
        signals.wait_for("check")
        expect(page.locator("#under-way")).to_contain_text('Revert "Good"')
        signals.release("check")
        expect(lane.locator(".mark-reverted")).to_be_visible()
        assert not (project.root / "good").exists()
        assert "Why: Too slow" in contracts.show(contracts.status("good").reverted_by).document


def test_a_timeline_shows_setbacks_and_waits_and_ends_a_killed_round():
    journal = [
        e.Briefed(1, "w", "aku/w/1", "", at=1),
        e.Delivered("h", "b", "c", {}, at=2),
        e.Setback("check-failed", "", at=3),
        e.Account(1, "", at=4),
        e.RunEnded("failed", "", at=5),
        e.Briefed(2, "w", "aku/w/1", "", at=6),
    ]

    def kinds(since, is_moving):
        return [span.kind for span in timeline.spans(journal, since, is_moving=is_moving)]

    assert kinds(0, True) == ["round", "failed", "round", "open", "wait", "round"]
    assert kinds(5.5, False) == ["wait", "round", "wait"]
    journal.append(e.Landed("c", at=7))
    assert kinds(time.time(), False) == []
