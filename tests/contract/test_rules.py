"""The pure rules: a contract's state, its gates, and the queue's plan. No process runs here."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from msgspec.structs import replace

from keiyaku.checks.model import Check
from keiyaku.contract.record import entries as e
from keiyaku.contract.record import gates, queue_plan
from keiyaku.contract.record.state import fold
from keiyaku.contract.record.targets import Target
from keiyaku.contract.terms.model import Terms
from keiyaku.errors import Refused
from keiyaku.settings import Hook, ProjectCheck, Settings, WorktreeHooks
from keiyaku.system.digests import digest

SETTINGS = Settings()
TERMS = Terms("Title", "Objective", "first", "first", checks=(Check("check 1", "true"),))
TIP = "tip"


class Story:
    """A journal in memory, with one method for each thing that can happen to a contract."""

    def __init__(self, id="kei/a", first_number=1, after=(), target="main"):
        self.id = id
        self.first_number = first_number
        self.entries = [e.Bound(TERMS, Target(target), "base", "/worktree", "a", None, after)]

    @property
    def contract(self):
        return fold(self.id, enumerate(self.entries, self.first_number))

    def standing(self, settings=SETTINGS, states=None, tip=TIP):
        return gates.evaluate(self.contract, settings, states or {}, tip)

    def gate(self, name, **options):
        return {gate.name: gate.status for gate in self.standing(**options).gates}[name]

    def add(self, entry):
        self.entries.append(entry)
        return self

    def deliver(self, change="x", by="ann"):
        return self.add(e.Delivered("head", "base", change, {}, by=e.Actor(by)))

    def amend(self, document="second"):
        return self.add(e.Amended(replace(TERMS, document=document), None, self.contract.after))

    def verify(self, tip=TIP):
        return self.add(e.Verified(tip, "tree", gates.basis(self.contract, SETTINGS), ()))

    def review(self, satisfied=True, change="x", by="bob", accepts=()):
        terms = digest(self.contract.terms.document)
        return self.add(e.Judged("reviewed", satisfied, terms, change, "", accepts, by=e.Actor(by)))

    def fail(self, cause="check-failed", before=()):
        return self.add(e.Setback(cause, "why", before=before))

    def retry(self):
        return self.add(e.Retried())

    def play(self, steps):
        for verb, *arguments in steps:
            getattr(self, verb)(*arguments)
        return self


def ready(**options):
    return Story(**options).deliver().verify().review()


changes = st.sampled_from(["x", "y"])
people = st.sampled_from(["ann", "bob", "cy"])
steps = st.lists(
    st.one_of(
        st.tuples(st.just("deliver"), changes, people),
        st.tuples(st.just("amend"), st.sampled_from(["first", "second"])),
        st.tuples(st.just("verify"), st.sampled_from([TIP, "older"])),
        st.tuples(st.just("review"), st.booleans(), changes, people),
        st.tuples(st.sampled_from(["fail", "retry"])),
    ),
    max_size=5,
)


def deserves_to_land(history):
    """The rule for landing, worked out from what happened and without the code under test."""
    document = "first"
    deliverers = set()
    delivered = None
    verified_on = None
    approval = None
    for verb, *arguments in history:
        if verb == "review":
            satisfied, change, reviewer = arguments
            approval = (document, change, reviewer) if satisfied else None
        elif verb == "verify":
            verified_on = arguments[0]
        else:
            verified_on = None
        if verb == "deliver":
            delivered = arguments[0]
            deliverers.add(arguments[1])
        if verb == "amend":
            document = arguments[0]
    if verified_on != TIP or not approval:
        return False
    return approval[:2] == (document, delivered) and approval[2] not in deliverers


@given(steps, steps)
@example([], [])
@example([], [("verify", "older")])
@example([], [("review", False, "x", "cy")])
@example([], [("amend", "second"), ("verify", TIP)])
@example([], [("deliver", "y", "ann"), ("verify", TIP)])
def test_work_may_land_exactly_when_every_gate_is_satisfied(earlier, later):
    success = [("deliver", "x", "ann"), ("verify", TIP), ("review", True, "x", "bob")]
    history = earlier + success + later
    standing = Story().play(history).standing()
    assert standing.may_land == deserves_to_land(history)
    assert standing.may_land == all(gate.status == "satisfied" for gate in standing.gates)


def test_work_with_a_missing_gate_may_not_land():
    assert not Story().deliver().verify().standing().may_land
    assert not Story().deliver().review().standing().may_land


@given(steps, people, st.booleans())
def test_a_deliverer_s_own_approval_never_counts(history, person, review_first):
    acts = [("deliver", "x", person), ("review", True, "x", person)]
    if review_first:
        acts.reverse()
    story = Story().play(history + acts).verify()
    assert story.gate("reviewed") == "missing"
    assert not story.standing().may_land


def test_a_fork_of_the_deliverer_counts_as_the_deliverer():
    story = Story().add(e.Delivered("head", "base", "x", {}, by=e.Actor(worker="w1"))).verify()
    fork = e.Actor(worker="w2", forked_from=("w1",))
    story.add(e.Judged("reviewed", True, digest("first"), "x", by=fork))
    assert story.gate("reviewed") == "missing"


@given(steps, st.sampled_from(["deliver", "amend", "retry"]))
def test_a_new_delivery_an_amendment_or_a_retry_voids_a_verification(history, verb):
    story = Story().play(history).deliver().verify()
    assert story.gate("verified") == "satisfied"
    story.play([(verb,)])
    assert story.gate("verified") == "missing"
    assert story.contract.revision == len(story.entries)


@pytest.mark.parametrize(
    "changed",
    [
        Settings(checks={"lint": ProjectCheck("false")}),
        Settings(worktree=WorktreeHooks(create=(Hook(("make",)),))),
        Settings(region="advise"),
    ],
    ids=["checks", "setup", "region"],
)
def test_changed_project_checks_void_a_verification(changed):
    assert ready().gate("verified", settings=changed) == "stale"
    assert not ready().standing(changed).ready


def test_a_setting_that_no_check_depends_on_voids_nothing():
    assert ready().standing(Settings(stack_size=1)).may_land


def test_withdrawing_accepted_test_changes_voids_a_verification():
    story = Story().deliver().review(accepts=("tests/a.py",)).verify()
    assert story.standing().may_land
    assert story.review().gate("verified") == "stale"


def test_a_moved_target_leaves_work_ready_for_a_stack_but_not_for_landing():
    standing = ready().standing(tip="newer")
    assert standing.ready
    assert not standing.may_land


@pytest.mark.parametrize("state", ["open", "delivered", "abandoned", "landed"])
def test_work_waits_until_its_prerequisite_has_landed(state):
    standing = ready(after=("kei/b",)).standing(states={"kei/b": state})
    assert standing.may_land == (state == "landed")


def test_a_setback_from_before_the_prerequisite_landed_is_lifted_by_that_landing():
    story = Story(after=("kei/b",)).deliver().fail(before=("kei/b",))
    assert story.standing(states={"kei/b": "open"}).set_back
    assert not story.standing(states={"kei/b": "landed"}).set_back
    assert story.fail().standing(states={"kei/b": "landed"}).set_back


def test_blocked_work_keeps_its_verification_and_may_not_land():
    story = ready().fail("blocked")
    assert story.gate("verified") == "satisfied"
    assert not story.standing().may_land


def test_a_setback_during_a_landing_leaves_that_landing_in_doubt():
    intent = e.Intent("old", "new", "new")
    contract = ready().add(intent).fail("fault").contract
    assert contract.intent is None
    assert contract.doubt == intent


def test_later_settings_do_not_change_the_gates_of_landed_work():
    story = ready().add(e.Landed("commit"))
    standing = story.standing(Settings(checks={"lint": ProjectCheck("false")}), tip="newer")
    assert {gate.status for gate in standing.gates} == {"satisfied"}


@pytest.mark.parametrize("name", ["review", "verify", "reviewd", "Two Words"])
def test_a_mistyped_gate_is_refused(name):
    with pytest.raises(Refused) as refusal:
        gates.choose([name], SETTINGS)
    assert refusal.value.code == "bad-gate"


SITUATIONS = {
    "open": lambda story: story,
    "unchecked": lambda story: story.deliver(),
    "unreviewed": lambda story: story.deliver().verify(),
    "ready": lambda story: story.deliver().verify().review(),
    "failed": lambda story: story.deliver().review().fail(),
    "proposed": lambda story: story.deliver().verify().review().add(e.Proposed("url", "commit")),
    "abandoned": lambda story: story.deliver().verify().review().add(e.Abandoned("", None)),
}


def line_of(situations):
    """Contracts whose ids are their positions in `situations`, delivered in that order."""
    line = []
    for position, situation in enumerate(situations):
        story = SITUATIONS[situation](Story(str(position), first_number=10 * position))
        line.append(queue_plan.InLine(story.contract, story.standing()))
    return line


def positions(contracts):
    return [int(contract.id) for contract in contracts]


@given(
    st.lists(st.sampled_from([*SITUATIONS, "ready", "ready"]), max_size=8),
    st.integers(1, 4),
    st.booleans(),
    st.booleans(),
    st.data(),
)
def test_a_stack_holds_only_ready_contracts_in_delivery_order(
    situations, largest, stacking, patient, data
):
    line = data.draw(st.permutations(line_of(situations)))
    work = queue_plan.plan(line, {"0"}, largest=largest, stacking=stacking, patient=patient)
    first_ready = [n for n, situation in enumerate(situations) if situation == "ready"][:largest]
    unchecked = [n for n, situation in enumerate(situations) if situation == "unchecked" and n]
    if stacking:
        assert work.stack == ()
    elif patient:
        assert positions(work.stack) in ([], first_ready)
    else:
        assert positions(work.stack) == first_ready
    if patient and (stacking or work.stack):
        assert work.verify == ()
    else:
        assert positions(work.verify) == unchecked


@pytest.mark.parametrize(("largest", "stack", "verify"), [(2, [], [1]), (1, [0], [])])
def test_a_patient_stack_waits_for_others_only_while_it_has_room(largest, stack, verify):
    line = line_of(["ready", "unchecked"])
    work = queue_plan.plan(line, (), largest=largest, stacking=False, patient=True)
    assert positions(work.stack) == stack
    assert positions(work.verify) == verify


def test_each_target_s_queue_is_numbered_by_itself():
    other = ready(id="other", target="release", first_number=5)
    line = line_of(["unchecked", "failed", "ready"])
    line.append(queue_plan.InLine(other.contract, other.standing()))
    assert queue_plan.places(line) == {
        "0": queue_plan.Place(1, "its own checks"),
        "2": queue_plan.Place(2, "its stack's checks"),
        "other": queue_plan.Place(1, "its stack's checks"),
    }
