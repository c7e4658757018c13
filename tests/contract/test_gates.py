import pytest

from support.contracts import Bound, document, landings, result_of, ungated, verified


def test_work_lands_as_one_commit_once_verified_and_reviewed(project):
    contract = Bound(project, check="grep -q two a.txt")
    contract.commit({"a.txt": "one\n"}).commit({"a.txt": "two\n"})
    done = project.run("deliver", cwd=contract.path)
    assert "waits for review" in done.stdout
    assert "check 1 passed" in done.stderr
    assert landings(project) == []

    landed = contract.approve("--summary", "Looks right", "--actor", "lead")
    assert (landed["state"], landed["worktree"]) == ("landed", None)
    assert project.git("rev-list", "--count", "main") == "2"
    assert landings(project) == [contract.id]
    message = project.git("log", "-1", "--format=%B")
    assert "check 1 passed" in message
    assert "reviewed by lead: Looks right" in message
    assert (project.root / "a.txt").read_text() == "two\n"
    assert project.git("status", "--porcelain", "--ignored") == ""
    assert project.git("branch", "--format=%(refname:short)") == "main"
    assert not contract.path.exists()


def test_an_empty_delivery_is_refused(project):
    contract = ungated(project).commit({"a.txt": "a"}).commit({"a.txt": None})
    assert contract.deliver(exit=1)["error"]["code"] == "empty"


def test_an_approval_does_not_land_a_failed_check(project):
    contract = Bound(project, check="echo the parser is broken; exit 7").commit({"a": "a"})
    contract.deliver(exit=1)
    receipt = project.run("review", contract.id, "--satisfied", exit=1).stdout
    assert "check 1 failed (exit 7" in receipt
    assert "$ echo the parser is broken; exit 7\n  the parser is broken\n" in receipt
    assert "the parser is broken" in project.run("history", contract.id).stdout
    assert landings(project) == []


def test_a_change_of_indentation_makes_the_review_stale(project):
    contract = Bound(project).commit({"a.py": "if x:\n    a()\n    b()\n"})
    contract.approve()
    contract.commit({"a.py": "if x:\n    a()\nb()\n"})
    assert contract.deliver()["state"] == "delivered"
    assert contract.gate("reviewed") == "stale"
    assert contract.approve()["state"] == "landed"


def test_a_review_of_uncommitted_work_holds_once_that_is_committed(project):
    contract = Bound(project).write({"a": "a"})
    contract.approve()
    assert contract.deliver(exit=1)["error"]["code"] == "dirty"
    assert contract.commit({"a": "a"}).deliver()["state"] == "landed"


def test_a_moved_target_voids_the_checks_and_not_the_review(project, signals):
    contract = Bound(project, check=signals.command("ran")).commit({"a": "a"})
    contract.deliver()
    project.commit({"b": "b"})
    assert contract.gate("verified") == "stale"
    assert contract.approve()["state"] == "landed"
    assert signals.seen == ["ran"] * 3  # One of them was on the target, in search of proof.


def test_a_pass_is_reused(project, signals):
    contract = Bound(project, check=signals.command("ran")).commit({"a": "a"})
    assert project.json("audit", contract.id)["state"] == "open"
    assert signals.seen == ["ran"] * 2  # On the work, and on the target in search of proof.
    contract.deliver()
    assert contract.approve()["state"] == "landed"
    assert signals.seen == ["ran"] * 2


def test_delivering_again_runs_a_failed_check_again(project, signals):
    contract = verified(project, signals.command("ran", hold=True)).commit({"a": "a"})
    signals.release("ran", passing=False)
    contract.deliver(exit=1)
    signals.release("ran")
    assert contract.deliver()["state"] == "landed"


def test_checks_see_the_merged_tree_and_nothing_that_is_ignored(project):
    project.commit({".gitignore": "*.local\n"})
    contract = verified(project, "test -f ours && test -f theirs && test ! -e x.local")
    contract.commit({"ours": ""}).write({"x.local": ""})
    project.commit({"theirs": ""})
    assert contract.deliver()["state"] == "landed"


def test_a_check_that_runs_out_of_time_fails(project):
    text = document() + "## Verification\n```bash timeout=200ms\nsleep 600\n```\n"
    refusal = Bound(project, text=text).commit({"a": "a"}).deliver(exit=1)
    assert "timed out" in refusal["error"]["message"]


def test_a_wait_that_runs_out_and_a_killed_caller_strand_nothing(project, signals):
    contract = verified(project, signals.command("ran", hold=True)).commit({"a": "a"})
    assert contract.deliver("--wait", "100ms", exit=124)["queued"]
    caller = project.start("--json", "review", contract.id, "--satisfied")
    signals.release("ran")
    result_of(caller)
    assert landings(project) == [contract.id]


def test_an_amendment_makes_the_review_stale(project):
    contract = Bound(project).commit({"a": "a"})
    contract.approve()
    project.run("amend", "-", stdin="## Append: Objective\nAnd more.", cwd=contract.path)
    contract.deliver()
    assert contract.gate("reviewed") == "stale"
    assert "Make it so.\n\nAnd more." in project.run("show", contract.id).stdout


def test_an_objection_outranks_an_earlier_approval(project):
    contract = Bound(project).commit({"a": "a"})
    contract.approve()
    project.run("review", contract.id, "--unsatisfied", "--summary", "-", stdin="No.")
    assert contract.deliver()["state"] == "delivered"
    assert contract.gate("reviewed") == "unsatisfied"


@pytest.mark.parametrize("review_first", [True, False])
def test_one_actor_cannot_deliver_and_review(project, review_first):
    contract = Bound(project).commit({"a": "a"})
    if review_first:
        contract.approve("--actor", "agent")
    assert contract.deliver("--actor", "agent")["state"] == "delivered"
    assert contract.approve("--actor", "agent", exit=1)["error"]["code"] == "own-delivery"
    assert contract.approve("--actor", "lead")["state"] == "landed"


def test_a_dependent_lands_after_its_prerequisite(project):
    first = ungated(project, title="First")
    second = Bound(project, "--after", first.id, "--gates", "", title="Second")
    assert second.commit({"b": "b"}).deliver()["waits_for"] == [first.id]
    cycle = project.json("amend", first.id, "--after", second.id, exit=1)
    assert "kei/first -> kei/second -> kei/first" in cycle["error"]["message"]
    first.commit({"a": "a"}).deliver()
    assert second.deliver()["state"] == "landed"
    assert landings(project) == [first.id, second.id]


def test_verified_needs_a_check_and_the_settings_can_give_one(project):
    refusal = project.json("bind", "-", "--gates", "verified", stdin=document(), exit=1)
    assert refusal["error"]["code"] == "no-check"
    project.settings(gates={"solo": {"gates": ["verified"]}}, checks={"own": {"run": "test -f a"}})
    contract = Bound(project, "--gates", "solo")
    assert "check own failed" in contract.commit({"b": ""}).deliver(exit=1)["error"]["message"]
    assert contract.commit({"a": ""}).deliver()["state"] == "landed"


def test_region_reports_overlap_and_blocks_nothing(project):
    first = Bound(project, title="First", region="src/**")
    Bound(project, title="Elsewhere", region="docs/")
    second = Bound(project, title="Second", region="- src/a.py\n- README.md")
    assert second.receipt["overlaps"] == [{"contract": first.id, "patterns": ["src/a.py"]}]
    rows = project.json("region", "--path", "src/b.py")["rows"]
    assert [row["id"] for row in rows] == [first.id]


def test_arcs_forks_and_lists(project):
    first = Bound(project, check="true")
    project.run("arc", first.id, "-", stdin="# Part one\n## Objective\nLex.\n## Brief\nBegin.")
    assert "Current arc: Part one" in project.run("show", "@add-a-feature").stdout
    fork = project.json("bind", "--fork-of", first.id)
    assert fork["id"] == "kei/add-a-feature-2"
    listed = project.json("ls", "kei/", "--limit", "1")
    assert (len(listed["rows"]), listed["total"]) == (1, 2)
    assert "did you mean kei/add-a-feature" in project.run("show", "add-a-featur", exit=1).stderr


@pytest.mark.needs("zsh")
def test_each_shell_passes_and_fails(project):
    fences = "".join(f"```{shell}\ntest -e a | cat\n```\n" for shell in ("bash", "sh", "zsh"))
    contract = Bound(project, "--gates", "verified", text=f"{document()}## Verification\n{fences}")
    assert not any(
        check["passed"] for check in contract.commit({"b": ""}).deliver(exit=1)["checks"]
    )
    assert contract.commit({"a": ""}).deliver()["state"] == "landed"
