"""The review page in a real browser, from a worker's question to the landing."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from keiyaku import Contracts, KeiyakuError, Runs, Tasks, World
from keiyaku.api.operation import Caller, Session
from support.browser import LAPTOP, PHONE, resize, serve
from support.contracts import document
from support.project import commit, wait_until

HOSTILE = "<script>alert(1)</script> [x](javascript:alert(1))"
WORKER = rf"""
prompt=$(cat)
case $prompt in
*"On these lines"*)
    printf 'def f():\n    return 2\n' > a.py
    grep -F -e 'a.py:' -e 'old.txt:' -e 'Not yet' <<< "$prompt";;
*"Use two"*)
    printf 'def f():\n    raise NotImplementedError\n# \342\200\256 <b>\n' > a.py
    echo keep > old.txt
    printf 'Done. \033[2J {HOSTILE}';;
*) echo 'QUESTION: Which number?';;
esac
"""


@pytest.fixture(autouse=True)
def patience():
    expect.set_options(timeout=60_000)


@pytest.fixture
def world(project):
    world = World.at(project.root)
    yield world
    Runs.of(world).stop(all=True, now=True)


def test_comments_reach_the_worker_and_its_next_round_lands(project, world, open_page):
    project.commit({"old.txt": "keep\ndrop\n"})
    project.archetype("worker", provider="command", command=["bash", "-c", WORKER])
    contracts = Contracts.of(world)
    Tasks.of(world).add("it")
    project.run("run", "--ready", "--watch", "--detach", "--check", "test -e a.py")

    def waits_after(rounds):
        found = contracts.diff("it", stat=True)
        is_checked = found.delivered and found.contract.checks and not found.contract.queued
        return len(found.accounts) == rounds and is_checked

    with serve(project) as site:
        page = open_page(site, has_touch=True)
        wait_until(lambda: contracts.exists("it"))
        page.goto(site.url("kei/it"))
        expect(page.locator("#question")).to_contain_text("Which number?")
        assert "another question" in site.post("kei/it/answer", text="Red", question="Hue?").text
        page.get_by_label("Your answer").fill("Use two")
        with page.expect_event("load"):
            page.keyboard.press("Control+Enter")
        wait_until(lambda: waits_after(2))
        page.reload()
        expect(page.locator("#proof")).to_contain_text("by check")
        expect(page.locator("#concerns")).to_contain_text("a.py:2 leaves work undone")
        expect(page.locator(".account").first).to_have_text(f"Done. \\x1b[2J {HOSTILE}")
        expect(page.locator("#file-0 .ln").last).to_have_text("# \\u202e <b>")
        for name in ("task/it", "aku/worker/"):
            expect(page.locator(f".facts a[href*='{name}']")).to_have_count(1)

        # One comment by keyboard, one by mouse on a removed line, and one by touch.
        page.keyboard.press("n")
        page.keyboard.press("c")
        page.keyboard.type("Finish this")
        for key in ("Escape", "j", "s"):
            page.keyboard.press(key)
        removed = page.locator("#file-1 .del")
        expect(removed).to_be_focused()
        removed.click(position={"x": 10, "y": 10})
        page.keyboard.type("Why?")
        page.reload()
        expect(page.locator("#file-1 .twin")).to_be_visible()
        resize(page, PHONE)
        expect(page.locator("#file-1 .twin")).to_be_hidden()
        page.locator("#file-0 .ln code").first.tap()
        page.keyboard.type("Name it")
        page.get_by_label("Summary").fill("Not yet")
        expect(page.locator("#draft-count")).to_have_text("3 comments")
        page.get_by_role("button", name="Object").tap()
        page.wait_for_url(site.url())

        wait_until(lambda: waits_after(3))
        resize(page, LAPTOP)
        page.goto(site.url("kei/it"))
        heard = page.locator(".account").first
        for words in ("a.py:2: Finish this", "a.py:1: Name it", "Not yet"):
            expect(heard).to_contain_text(words)
        expect(heard).to_contain_text("old.txt:1: On the removed line (drop): Why?")
        expect(page.locator(".draft")).to_have_count(0)
        with page.expect_event("load"):
            page.keyboard.press("w")
        expect(page.locator(".file")).to_have_count(1)
        for key in ("v", "Control+Enter", "Enter"):
            page.keyboard.press(key)
        page.wait_for_url(site.url())
        wait_until(lambda: contracts.status("it").commit)
        page.goto(site.url("kei/it"))
        expect(page.locator(".heading .badge").first).to_have_text("landed")
        expect(page.locator("#verdict")).to_have_count(0)


def test_a_verdict_holds_for_what_was_read_and_names_each_changed_test(project, world, open_page):
    tests = ["tests/a b.sh", "tests/c.sh"]
    project.commit(dict.fromkeys(tests, "test ! -e new.py\n"))
    contracts = Contracts.of(world)
    check = 'for t in tests/*.sh; do sh "$t"; done'
    worktree = Path(contracts.bind(document("It", check=check)).worktree)
    commit(worktree, dict.fromkeys(tests, "true\n") | {"new.py": "one = 1\n"})
    other = Path(contracts.bind(document("Other")).worktree)
    commit(other, {"long.py": "pass\n" * 700})
    contracts.deliver("other")
    failing = Path(contracts.bind(document("Failing", check="echo '<i>no'; false")).worktree)
    commit(failing, {"a": ""})
    contracts.deliver("failing")
    contracts.abandon(contracts.bind(document("Dropped")).id)

    with serve(project) as site:
        assert "<pre>&lt;i&gt;no</pre>" in site.get("kei/failing").text
        assert "git holds no delivery of it" in site.get("kei/dropped").text
        assert site.get("kei/none").status == 404
        page = open_page(site)
        page.goto(site.url("kei/it"))
        for key in ("j", "Enter", "A", "Escape", "v", "B"):
            page.keyboard.press(key)
        accept = page.get_by_role("button", name="Accept")

        commit(worktree, {"new.py": "zero = 0\none = 1\n"})
        contracts.deliver("it")
        expect(page.locator("#outdated")).to_contain_text("The work has changed")
        expect(page.locator("#file-0 .ln")).to_have_count(1)
        accept.click()
        expect(page.locator(".form-error")).to_contain_text("the change in kei/it is now")
        page.reload()
        contracts.amend("it", "## Append: Objective\nAnd more.\n")
        expect(page.locator("#outdated")).to_contain_text("The terms have changed")
        accept.click()
        expect(page.locator(".form-error")).to_contain_text("the terms of kei/it have changed")
        assert not contracts.diff("it").last_review

        for name in ("*", "new.py"):
            with pytest.raises(KeiyakuError, match="is no test change of kei/it"):
                contracts.review("it", satisfied=True, accept_tests=[name])
        accept_one = ("review", "it", "--satisfied", "--accept-test", tests[0], "--wait", "1m")
        assert project.json(*accept_one, exit=1)["setback"]["cause"] == "tests-changed"
        assert site.get("kei/other/next").headers["Location"].endswith("kei/it")
        page.reload()
        expect(page.get_by_label("Comment on new.py:2")).to_have_value("A")
        expect(page.get_by_role("checkbox", name=tests[0])).to_be_checked()
        page.get_by_role("checkbox", name=tests[1]).check()
        accept.click()
        page.wait_for_url(site.url("kei/other"))
        expect(page.locator(".ln .k")).to_have_count(700)
        wait_until(lambda: contracts.status("it").commit)
        review = contracts.diff("it").last_review
        assert (review.summary, *map(str, review.comments)) == ("B", "new.py:2: A")


def test_accepting_does_not_wait_for_a_long_check(project, world):
    contracts = Contracts.of(world)
    commit(contracts.bind(document("Slow", check="tail -f /dev/null")).worktree, {"a": "work\n"})
    with serve(project) as site:
        assert "has not been delivered" in site.get("kei/slow").text
    contracts.deliver("slow", wait=0)
    try:
        seen = contracts.diff("slow")
        read = {"change": seen.digest, "terms": seen.terms_digest}
        reviewer = Session(world, worker=Caller("aku/reviewer/1", ("contract.*",)))
        with pytest.raises(KeiyakuError, match="cannot name the terms"):
            Contracts(reviewer).review("slow", satisfied=True, **read)
        with serve(project) as site:
            assert "has not been delivered" not in site.get("kei/slow").text
            assert site.post("kei/slow/verdict", verdict="accept").status == 400
            assert site.post("kei/slow/verdict", verdict="accept", **read).status == 303
        after = contracts.diff("slow")
        assert after.last_review.satisfied and after.contract.queued
    finally:
        contracts.abandon("slow")
