"""The `proven` gate in a run: what lands unreviewed, what waits, and who can waive proof."""

import json

import pytest

from keiyaku.contract.terms.parse import waives_proof
from support.contracts import Bound, document, landings
from support.hints import follow, said
from support.project import wait_until, write
from support.workers import Shell

RUN = ("run", "--objective", "Double it", "--check", "python -m unittest", "--gates", "verified")
TEST = "import unittest, calc\nclass T(unittest.TestCase):\n    def test_{}(self): self.assertEqual({})\n"
TODO = "echo '# TODO' >> calc.py"
FIX = f"echo 'def double(n): return n + n' > calc.py; printf '{TEST.format('two', 'calc.double(2), 4')}' > test_two.py"


@pytest.fixture
def green(project):
    files = {
        "calc.py": "def double(n): return n\n",
        "test_zero.py": TEST.format("zero", "calc.double(0), 0"),
    }
    project.commit(files | {".gitignore": "__pycache__\n"})
    return project


def worker(project, script, name="worker"):
    project.archetype(name, provider="command", command=["bash", "-c", f"prompt=$(cat); {script}"])


def test_unproven_work_goes_back_once_and_then_waits_for_a_person(green):
    worker(green, TODO)
    green.run("task", "add", "Double it")
    result = green.json("run", "--ready", *RUN[3:], "--rounds", "5")
    assert (result["outcome"], result["rounds"]) == ("waiting", 2)
    assert (result["contract"]["proof"]["status"], landings(green)) == ("unproven", [])
    assert green.json("task", "show", "double-it")["state"] == "in_progress"
    (needed,) = green.json("status")["attention"]
    assert needed["kind"] == "review"
    assert "these checks passed before the work too" in needed["what"]

    assert green.json("run", "kei/double-it")["rounds"] == 2
    follow(green, needed["next"], "contract/record/gates: keiyaku review {} --satisfied")
    assert "unproven: these checks passed before the work too" in green.git("log", "-1")


def test_a_worker_that_is_told_adds_proof_and_lands_with_it(green):
    worker(green, f'if [[ $prompt = *"passed before the work too"* ]]; then {FIX}; else {TODO}; fi')
    result = green.json(*RUN)
    assert (result["outcome"], result["rounds"]) == ("landed", 2)
    assert result["contract"]["proof"]["by"] == ["test_two.py::T::test_two"]
    assert "proven by test_two.py::T::test_two (failing on main)" in green.git("log", "-1")


def test_with_no_round_left_it_waits_and_another_worker_may_still_try(green):
    worker(green, TODO)
    worker(green, FIX, "strong")
    closing = green.run(*RUN, "--rounds", "1").stdout
    assert "is verified, and waits for review, since it is unproven" in closing
    assert green.json("run", "kei/double-it", "--worker", "strong")["outcome"] == "landed"


def test_only_proven_work_ends_a_race(green, signals):
    slow = f"{signals.command('slow', hold=True)}; {FIX}"
    worker(green, f"if [[ $PWD = *-2 ]]; then {slow}; else {TODO}; fi")
    run = green.start("--json", *RUN, "--attempts", "2", "--rounds", "1")
    signals.wait_for("slow")
    wait_until(lambda: green.json("history", "kei/double-it")["rows"][-1]["kind"] == "run-ended")
    signals.release("slow")
    assert json.loads(run.communicate()[0])["id"] == "kei/double-it-2"
    assert landings(green) == ["kei/double-it-2"]


@pytest.mark.parametrize("how", ["flag", "terms", "setting", "later"])
def test_a_person_can_waive_proof(green, how):
    worker(green, TODO)
    arguments = RUN
    if how == "setting":
        green.settings(proof="none")
    if how == "terms":
        write(green.home, {"terms.md": document(check="true", proof="None: it is only a comment.")})
        arguments = ("run", green.home / "terms.md", "--gates", "verified")
    if how == "later":
        assert green.json(*RUN, "--rounds", "1")["outcome"] == "waiting"
    if how in ("flag", "later"):
        arguments += ("--proof", "none")
    result = green.json(*arguments)
    assert (result["outcome"], result["rounds"]) == ("landed", 1)
    assert result["contract"]["proof"]["status"] == "waived"


def test_a_cloned_project_cannot_waive_proof_unasked(project):
    project.settings(proof="none", trusted=False)
    contract = Bound(project, "--gates", "proven", check="true").commit({"a": ""})
    assert contract.deliver()["state"] == "delivered"
    assert project.json("amend", contract.id, "--proof", "none")["state"] == "landed"


def test_bind_gives_just_the_gates_that_were_asked_for(project):
    receipt = Bound(project, "--gates", "verified", check="true").commit({"a": ""}).deliver()
    assert (receipt["state"], receipt["proof"]["status"]) == ("landed", "unproven")


def test_an_objection_holds_even_proven_work(project):
    contract = Bound(project, "--gates", "proven", check="test -s a").commit({"a": "a"})
    assert project.json("audit", contract.id)["proof"]["by"] == ["check 1"]
    project.run("review", contract.id, "--unsatisfied")
    assert (contract.deliver()["state"], contract.gate("proven")) == ("delivered", "unsatisfied")
    project.run("attest", contract.id, "proven", "--satisfied", exit=1)


def test_a_worker_cannot_waive_proof(project):
    contract = Bound(project, "--gates", "proven", check="true")
    project.run("task", "add", "Old")
    waiver = "printf '# T\\n## Objective\\nx\\n## Proof\\nnone\\n'"
    attempts = [
        f"keiyaku --json amend {contract.id} --proof none",
        f"keiyaku --json amend {contract.id} --gates verified",
        # From here, a second amendment could drop the review.
        f"keiyaku --json amend {contract.id} --gates reviewed",
        f"keiyaku --json bind --fork-of {contract.id} --gates verified",
        f"printf '## Add: Proof\\nnone\\n' | keiyaku --json amend {contract.id} -",
        f"keiyaku --json bind --fork-of {contract.id} --proof none",
        f"{waiver} | keiyaku --json bind -",
        f"{waiver} | keiyaku --json bind - --task old",
        f'keiyaku --json task add New --body "$({waiver})"',
        f'keiyaku --json task update old --body "$({waiver})"',
        "printf '+ New\\n## Proof\\nnone\\n' | keiyaku --json task compose -",
        f"keiyaku --json run {contract.id} --proof none --worker shell",
    ]
    actions = ["contract.amend", "contract.bind", "task.update", "task.compose", "task.start"]
    shell = Shell(project, *(f"--allowed={name}" for name in actions), "--workdir", contract.path)
    lines = shell("\n".join(f"{attempt} 2>/dev/null" for attempt in attempts)).splitlines()
    messages = [json.loads(line).get("error", {}).get("message") for line in lines]
    assert messages == ["a worker cannot waive proof"] * len(attempts)
    assert project.json("task", "ls", "--all")["total"] == 1


def test_a_leads_run_adds_the_gate_without_the_right_to_amend(project):
    worker(project, "echo '# TODO' > made")
    project.commit({"terms.md": document("Make it", check="true")})
    lead = Shell(project, "--allowed=contract.bind")
    lead("keiyaku bind terms.md --gates verified")
    report = json.loads(lead("keiyaku --json run make-it --rounds 1 2>/dev/null"))
    assert report.get("error") is None
    assert (report["outcome"], landings(project)) == ("waiting", [])


@pytest.mark.parametrize(
    ("section", "waived"),
    [
        ("none", True),
        ("None. It is a refactoring.", True),
        ("**NONE** because it is prose", True),
        ("<!-- why? -->\r\n- none: docs only", True),
        ("None of the tests cover this yet, so add one.", False),
        ("Nonetheless, add a test.", False),
        ("A test that fails today. None exists.", False),
        ("", False),
    ],
)
def test_only_a_plain_none_waives(section, waived):
    assert waives_proof(document(proof=section)) == waived


def test_a_declared_test_change_waits_for_a_person_and_spends_no_more_rounds(green):
    worker(
        green,
        "sed -i 's/return n/return 1/' calc.py; sed -i 's/), 0)/), 1)/' test_zero.py; echo TEST CHANGE: one",
    )
    result = green.json(*RUN)
    assert (result["outcome"], result["rounds"]) == ("waiting", 1)
    assert "--accept-test-changes" in result["contract"]["setback"]["hint"]


@pytest.mark.long
def test_a_brief_leaves_out_what_does_not_apply_and_the_reviewer_hears_every_round(green):
    worker(
        green,
        f'if [[ $prompt = *"Try again"* ]]; then {FIX}; echo Second; else {TODO}; echo First doubt; fi',
    )
    no, yes = (json.dumps({"satisfied": each, "summary": "Try again"}) for each in (False, True))
    worker(
        green,
        f"if [[ $prompt = *\"proven by\"* ]]; then echo '{yes}'; else echo '{no}'; fi",
        "critic",
    )
    author, first, second = green.json(*RUN, "--reviewer", "critic")["workers"]

    def brief(id):
        return green.run("history", id, "--id", "turn/1").stdout

    for words in (
        "What counts as proof",
        "Try the checks yourself",
        "TEST CHANGE:",
        "BLOCKED: <reason>",
    ):
        assert words in brief(author)
    for words in ("Region", "Protected", "cannot see", "setup"):
        assert words not in brief(author)
    assert "these checks passed before the work too" in brief(first)
    assert "First doubt" in brief(second)
    assert "Second" in brief(second)


def test_held_work_says_how_to_read_it_and_that_a_review_accepted_it(project):
    contract = Bound(project, "--gates", "verified,proven", check="true").commit({"a.txt": "A\n"})
    held = said(project, "deliver", contract.id)
    assert "+A" in follow(project, held, "cli/receipts: keiyaku diff {}")
    assert "accepted by a review" in said(project, "review", contract.id, "--satisfied")
