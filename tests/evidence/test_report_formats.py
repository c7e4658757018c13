"""TAP and the dialects of JUnit XML."""

import pytest

from keiyaku.checks.probes import Probe
from support.project import write


@pytest.fixture
def report_of(tmp_path):
    def read(output="", files=None):
        tree = tmp_path / "tree"
        tree.mkdir()
        probe = Probe(tmp_path, tree, lenient=False)
        probe.variables({})
        write(tree, files or {})
        probe.read_output(output.encode())
        return probe.report()

    return read


@pytest.mark.parametrize(
    ("output", "counts"),
    [
        ("1..2\nok 1 - a\nnot ok 2 - b", (1, 1, 0)),
        ("ok 1\nok 2\n1..2\nok 1\n1..1", (3, 0, 0)),
        ("1..2\nok\nnot ok", (1, 1, 0)),
        ("1..3\nok 1 # skip no\nnot ok 2 # TODO\nok 3 - a \\# SKIP", (1, 0, 2)),
        ("1..1\nnot ok 1 # SKIP", (0, 1, 0)),
        ("ok\n1..1\nok then\nok 1 a\nok\nok 200 from the server", (1, 0, 0)),
        ("ok 1 file copied\n1..2\nok 1 a\nok 2 b", (2, 0, 0)),
        ("TAP version 14\n    ok 1 - inner\n    1..1\nok 1 - outer\n1..1", (1, 0, 0)),
        ("1..0 # SKIP nothing to do", (0, 0, 0)),
    ],
)
def test_tap_is_counted(report_of, output, counts):
    report = report_of(output)
    assert report.runners == ("TAP",)
    assert not report.unfinished
    assert (report.passed, report.failed, report.skipped) == counts


@pytest.mark.parametrize(
    "output",
    [
        "1..2\nok 1",
        "1..1\nok 1\nok 2",
        "ok 1\nok 2\n1..3",
        "TAP version 13\nok 1",
        "1..1\nok 1\nBail out! no database",
        "1..2\nok 1\n1..1\nok 1",
    ],
)
def test_tap_that_breaks_its_plan_is_unfinished(report_of, output):
    assert report_of(output).unfinished == ("TAP",)


@pytest.mark.parametrize(
    "output", ["ok", "not ok, retrying\nok", "1..10", "ok 200\nok 200", "okay"]
)
def test_ordinary_output_is_not_tap(report_of, output):
    assert report_of(output).runners == ()


def found(report):
    return {test.id: (test.file, test.outcome) for test in report.tests}


SUREFIRE = """<testsuite name="com.x.ATest">
  <testcase name="flaky" classname="com.x.ATest"><flakyFailure/><flakyError/></testcase>
  <testcase name="fails" classname="com.x.ATest"><failure/><rerunFailure/></testcase>
  <testcase name="inner" classname="com.x.ATest$Inner"><skipped/></testcase>
</testsuite>"""


def test_surefires_tests_are_found_in_the_module_of_their_report(report_of):
    source = "two/src/test/java/com/x/ATest.java"
    files = {
        "one/src/test/java/com/x/ATest.java": "",
        source: "",
        "two/target/surefire-reports/TEST-com.x.ATest.xml": SUREFIRE,
    }
    assert found(report_of(files=files)) == {
        "com.x.ATest::flaky": (source, "passed"),
        "com.x.ATest::fails": (source, "failed"),
        "com.x.ATest$Inner::inner": (source, "skipped"),
    }


def test_gradles_display_names_and_kotlins_directories_hide_no_file(report_of):
    xml = '<testsuite name="Sums"><testcase name="adds()" classname="Sums"/></testsuite>'
    files = {"src/test/kotlin/ATest.kt": "", "build/test-results/test/TEST-com.x.ATest.xml": xml}
    assert found(report_of(files=files)) == {"Sums::adds()": ("src/test/kotlin/ATest.kt", "passed")}


GOOGLE_TEST = """<testsuites name="AllTests"><testsuite name="S">
  <testcase name="A" file="../t/a.cc" status="run" result="completed" classname="S"/>
  <testcase name="DISABLED_B" status="notrun" result="suppressed" classname="S"/>
  <testcase name="C/0" status="run" result="skipped" classname="Some/P"/>
</testsuite></testsuites>"""


def test_googletests_disabled_tests_are_skips(report_of):
    files = {"t/a.cc": "TEST(S, DISABLED_B) {}\nTEST_P(P, C) {}", "build/out.xml": GOOGLE_TEST}
    assert found(report_of(files=files)) == {
        "S::A": ("t/a.cc", "passed"),
        "S::DISABLED_B": ("t/a.cc", "skipped"),
        "Some/P::C/0": ("t/a.cc", "skipped"),
    }


def test_cases_count_at_any_depth(report_of):
    xml = """<testsuites><testcase name="top"><failure/></testcase>
      <testsuite name="a"><testsuite name="b"><testcase name="deep" status="disabled"/></testsuite>
      </testsuite><testsuite name="broken"><error/></testsuite></testsuites>"""
    assert found(report_of(files={"out.xml": xml})) == {
        "top": ("", "failed"),
        "a::b::deep": ("", "skipped"),
        "broken": ("", "failed"),
    }


def test_a_source_file_that_is_a_link_is_not_read(report_of, tmp_path):
    write(tmp_path, {"outside.bats": '@test "a" { true; }'})
    report_of()
    (tmp_path / "tree/a.bats").symlink_to("../outside.bats")
    probe = Probe(tmp_path, tmp_path / "tree", lenient=False)
    probe.read_output(b"1..1\nok 1 a\n")
    assert found(probe.report()) == {"TAP::a": ("", "passed")}
