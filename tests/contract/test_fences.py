"""A contract's fences share one checkout, and the project's checks do not."""

import pytest

from support.contracts import Bound, document, landings, result_of, verified
from support.crashes import settle
from support.project import wait_until

BUILD = "mkdir out; cp README.md out/built"


def fenced(project, *fences, options=(), title="Work"):
    """Each fence is a script, or a pair of its attributes and its script."""
    text = ""
    for fence in fences:
        attributes, script = fence if isinstance(fence, tuple) else ("", fence)
        text += f"```bash {attributes}\n{script}\n```\n"
    text = document(title, verification=text)
    return Bound(project, "--gates", "verified", *options, text=text)


def test_later_fences_use_what_was_built_once(project, signals, backend, tmp_path):
    (tmp_path / "hidden").mkdir()
    (tmp_path / "hidden/answer").write_text("42")
    project.settings(checks={"apart": {"run": "test ! -e out"}})
    spoil = "test -e out/built; rm out/built"
    nothing_hidden = 'test -z "${KEIYAKU_HIDDEN-}"; test ! -e ../hidden'
    hidden = f'test -e "$KEIYAKU_HIDDEN/answer"; {spoil}'
    contract = fenced(
        project,
        ("hidden", hidden),
        f"{signals.command('built')}; {BUILD}; {nothing_hidden}",
        ("hidden", f"{hidden}; if ({signals.command('leak')}); then exit 1; fi"),
        f"test -e out/built; {nothing_hidden}",
        options=("--hidden-dir", tmp_path / "hidden"),
    )
    receipt = contract.commit({"a": ""}).deliver()
    assert receipt["state"] == "landed"
    names = [check["name"] for check in receipt["checks"]]
    assert names == ["check 1", "check 2", "check 3", "check 4", "check apart"]
    assert signals.seen == ["built"] * 2  # Once on the delivery, and once on the target.


def test_a_result_is_not_reused_after_other_fences(project):
    contract = fenced(project, BUILD, "test -e out/built").commit({"a": ""})
    project.run("audit", contract.id)
    amendment = "## Replace: Verification\n```bash\ntrue\n```\n```bash\ntest -e out/built\n```"
    project.run("amend", contract.id, "-", stdin=amendment)
    assert "check 2 failed" in contract.deliver(exit=1)["error"]["message"]


def test_what_a_fence_leaves_beside_the_checkout_is_not_written_through(project, tmp_path):
    mine = tmp_path / "mine"
    mine.write_text("untouched")
    contract = fenced(project, f"ln -sf {mine} ../check", "true").commit({"a": ""})
    assert contract.deliver()["state"] == "landed"
    assert mine.read_text() == "untouched"


@pytest.mark.parametrize(
    ("first", "proof", "proves"),
    [
        ("cp feature built", "test -e built", False),
        ("test -e feature", "test -e feature", True),
        ("cat * > .built", "grep -q new .built", True),
    ],
)
def test_an_earlier_fence_that_fails_on_the_target_proves_nothing(project, first, proof, proves):
    contract = fenced(project, first, ("proves", proof)).commit({"feature": "new"})
    receipt = contract.deliver(exit=0 if proves else 1)
    assert proves or "it proves nothing" in receipt["error"]["message"]


def test_a_test_that_an_earlier_fence_builds_is_the_target_s(project):
    project.commit({"tests/make.sh": "echo 'test ! -e broken' > built.sh"})
    contract = fenced(project, "sh tests/make.sh", "sh built.sh")
    contract.commit({"broken": "", "tests/make.sh": "echo true > built.sh"})
    assert contract.deliver(exit=1)["error"]["code"] == "tests-changed"


def test_each_member_of_a_stack_keeps_its_own_order(project):
    first = verified(project, title="First").commit({"first": ""})
    members = []
    for name, other in (("x", "y"), ("y", "x")):
        fences = (f"touch {name}.o", f"test -e {name}.o; test ! -e {other}.o")
        member = fenced(project, *fences, options=("--after", first.id), title=name)
        member.commit({name: ""}).deliver()
        members.append(member.id)
    first.deliver()
    settle(project)
    assert landings(project) == [first.id, *members]
    assert len(project.git("reflog", "main").splitlines()) == 3


def test_a_fence_that_the_top_of_a_stack_breaks_is_no_red_target(project):
    first = verified(project, title="First").commit({"first": ""})
    after = ("--after", first.id)
    lower = fenced(project, "test -e x; test ! -e y", options=after, title="Lower")
    top = fenced(project, "true", options=after, title="Top")
    lower.commit({"x": ""}).deliver()
    top.commit({"y": ""}).deliver()
    first.deliver()
    reason = settle(project)[top.id]["setback"]["reason"]
    assert f"once merged with {lower.id}" in reason
    assert "fails on main too" not in reason


def test_a_project_s_check_runs_only_for_its_paths(project):
    project.settings(checks={"web": {"run": "false", "paths": ["web/**"]}})
    elsewhere = Bound(project, "--gates", "verified").commit({"a": ""}).deliver()
    assert "no check ran: it touches none of their `paths`" in elsewhere["notes"]
    inside = Bound(project, "--gates", "verified").commit({"web/a": ""})
    assert "it fails on main too" in inside.deliver(exit=1)["error"]["message"]


def kept_refs(project):
    return project.git("for-each-ref", "refs/keiyaku/checking")


def test_collecting_garbage_during_a_check_does_no_harm(project, signals):
    check = f"{signals.command('ran', hold=True)}; git cat-file -e HEAD"
    contract = verified(project, check).commit({"a": ""})
    project.commit({"b": ""})
    watcher = project.start("--json", "deliver", contract.id)
    signals.wait_for("ran")
    project.git("gc", "--quiet", "--prune=now")
    signals.release("ran")
    assert result_of(watcher)["state"] == "landed"
    wait_until(lambda: not kept_refs(project))


def test_what_a_killed_audit_kept_is_let_go(project, signals):
    contract = verified(project, signals.command("ran", hold=True)).commit({"a": ""})
    audit = project.start("audit", contract.id)
    signals.wait_for("ran")
    project.run("status")
    assert kept_refs(project)
    audit.kill()
    audit.communicate()
    project.run("status")
    assert not kept_refs(project)
