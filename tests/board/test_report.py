"""The report of a night."""

import shlex
import subprocess
from html.parser import HTMLParser

from markdown_it import MarkdownIt

from keiyaku import Contracts, Reports, Tasks, World
from keiyaku.api.operation import Caller, Session
from keiyaku.board.report import remarks
from keiyaku.contract.record.store import Repository
from support.contracts import document
from support.exams import if_told, scripted
from support.hints import follow

HOSTILE = "<script>x</script> ![i](http://a.invalid/i) ``` $(touch owned) \x1b[2J"


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.names = set()
        self.text = ""
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.names.add(tag)

    def handle_data(self, data):
        self.text += data


def test_marked_lines_are_found_however_they_are_dressed():
    account = (
        "No CAVEAT: here\n- **CAVEAT:** one\n1. CAVEAT: two\nCAVEAT: none.\nCAVEAT:\nCAVEAT: one"
    )
    assert remarks.marked([account], "CAVEAT") == ["one", "two"]


def test_the_report_tells_the_night_and_each_command_moves_its_item_on(project):
    world = World.at(project.root)
    assert Reports.of(world).report().sections() == []
    account = f"Done.\nCAVEAT: {HOSTILE}\nFOLLOW-UP: --cache the table"
    script = if_told("# Good", f"touch good; printf %s {shlex.quote(account)}")
    script += if_told("# Seen", "touch seen; printf 'All of it.\\n\\nI did not try Windows.'")
    script += "if [ -e tried ]; then touch bad; fi\n" + if_told("# Bad", "touch tried")
    script += if_told("# Asks", "echo 'BLOCKED: Which format?'")
    scripted(project, "worker", script)
    contracts = Contracts.of(world)
    for title, gates in [("Good", []), ("Seen", ["reviewed"]), ("Bad", []), ("Asks", [])]:
        contracts.bind(
            document(title, check=f"test -e {title.lower()}"), gates=["verified", *gates]
        )
    project.run("run", "kei/good", "kei/seen", "kei/bad", "kei/asks", "--rounds", 1, exit=1)
    contracts.abandon(contracts.bind(document(f"Gone {HOSTILE[:47]}")).id)
    Repository(world).journal.flaky_tests.add(["test_clock"])
    for name, action in [("Held", "task.add"), ("Free", "task.*")]:
        Tasks(Session(world, worker=Caller("aku/w/00000000", (action,)))).add(name)

    report = Reports.of(world).report(out="night.html")
    assert (
        report.summary()
        == "1 landed, 1 waiting, 1 question, 1 failed, 4 rounds, 4 workers of unknown cost"
    )
    assert "proven by check 1" in report.landed[0].what
    assert "check 1 failed" in report.failed[0].what
    assert report.questions[0].words == "Which format?"
    assert report.questions[0].next.startswith("keiyaku answer kei/asks")
    assert {item.words for item in report.caveats} == {HOSTILE, "I did not try Windows."}
    assert not Reports.of(world).report(since=0).landed and Reports.of(world).report(since=0).failed

    project.run("report", "--out", "night.md")
    markdown = MarkdownIt().render((project.root / "night.md").read_text())
    for page in map(Tags, (markdown, (project.root / "night.html").read_text())):
        assert page.names.isdisjoint({"script", "img", "a"})
        assert page.text.count(HOSTILE[:47]) == 2 and "\x1b" not in page.text

    text = project.run("report").stdout
    assert "new file" in follow(project, text, "board/report/gather: keiyaku diff {}")
    assert "abandoned" in follow(project, text, "board/report/gather: keiyaku history {}")
    assert "Free" in follow(project, text, "board/report/gather: keiyaku task show {}")
    follow(project, text, "board/report/gather: keiyaku task resume {}")
    follow(project, text, "board/report/gather: keiyaku task add {}")
    follow(project, report.failed[0].next, "board/report/gather: keiyaku run {}")
    subprocess.run(report.waiting[0].next, shell=True, cwd=project.root, check=True)
    report = Reports.of(world).report()
    assert len(report.landed) == 3 and not report.waiting and not report.failed
    assert {item.id for item in report.follow_ups} == {"task/held", "task/free"}
    assert report.flaky[0].next == "keiyaku task add 'Mend the flaky test test_clock'"
