"""What is particular to the real Claude Code program. The rest is in the conformance suite."""

import json
import shutil
import time
from dataclasses import dataclass

import psutil
import pytest

from keiyaku.akuma.store.database import WorkerStore
from support.agents import claude_archetype
from support.model import Call, Fail, Hold, Model, Say, Shell
from support.project import wait_until, write

pytestmark = pytest.mark.agent


@dataclass
class Verdict:
    satisfied: bool


@pytest.fixture
def model(project, akumas):
    with Model() as model:
        claude_archetype(project, model, body="Mind the gap.")
        yield model


def deliveries(worker):
    return [[said.state for said in turn.messages] for turn in worker.history().rows]


def test_it_resumes_in_a_new_process_and_cost_is_counted_once(project, akumas, model):
    model.script(Say("Noted."), Say("Plum."))
    worker = akumas.call("claude", "The word is plum.", bare=True)
    first = worker.idle()
    assert worker.ask("Which word?").answer == "Plum."
    assert "The word is plum." in model.requests[1].text
    assert "Keiyaku" not in model.requests[1].text
    second = worker.idle()
    assert first.cost_usd > 0 and second.cost_usd == pytest.approx(2 * first.cost_usd)
    assert (second.input_tokens, second.output_tokens) == (200, 40)

    shutil.rmtree(transcripts(akumas)[0].parent)
    lost = worker.ask("Which word?")
    assert (lost.reason, lost.failure, len(model.requests)) == ("failed", "resume", 2)
    assert "No conversation found" in lost.error


def test_a_message_joins_the_turn_or_if_late_gets_the_next(akumas, model, gate):
    last_call = Hold(Say("First."))
    model.script(Shell(gate.script), last_call, Say("Second."))
    worker = akumas.call("claude", "Begin.")

    def steer(words):
        message = worker.tell(words).message
        wait_until(lambda: WorkerStore(akumas.session.world).message(message).state == "sent")
        return message

    gate.reached()
    joined = steer("Also this.")
    wait_until(lambda: queued(akumas, "Also this."))
    gate.open()
    last_call.wait_until_reached()
    late = steer("And that.")
    last_call.release()
    assert akumas.result(joined).answer == "First."
    assert akumas.result(late).answer == "Second."
    assert "Also this." in model.requests[1].text
    assert deliveries(worker) == [["delivered", "delivered"], ["delivered"]]


def queued(akumas, words):
    """Whether Claude Code has noted `words` in its transcript, as it does on reading them."""
    return any(words in path.read_text() for path in transcripts(akumas))


def transcripts(akumas):
    return list(akumas.session.world.home.glob("workers/**/projects/*/*.jsonl"))


def test_a_message_that_a_crash_left_open_is_uncertain_and_not_sent_again(akumas, model):
    held = Hold(Say("Never heard."))
    model.script(Shell("true"), held, Say("Back."))
    worker, store = akumas.call("claude", "Begin."), WorkerStore(akumas.session.world)
    held.wait_until_reached()
    message = worker.tell("Perhaps lost.").message
    wait_until(lambda: store.message(message).state == "sent" and queued(akumas, "Perhaps lost."))
    psutil.Process(store.worker(worker.id).pid).kill()
    assert (worker.idle().life, worker.status().uncertain) == ("untidy", 1)
    assert worker.ask("Go on.").answer == "Back."
    assert deliveries(worker) == [["delivered", "uncertain"], ["delivered"]]


def test_a_schema_answer_is_returned_and_a_missing_one_is_reported(akumas, model):
    model.script(Say("Ready."), Call("StructuredOutput", {"satisfied": True}))
    worker = akumas.call("claude")
    assert worker.ask("Prepare.").answer == "Ready."
    assert worker.ask("Judge.", schema=Verdict).answer == Verdict(True)
    assert "Prepare." in model.requests[1].text
    model.script(*[Say("I would rather not.")] * 20)
    assert worker.ask("Judge again.", schema=Verdict).reason == "invalid-output"


def test_unconfined_readonly_offers_no_tool_that_writes(project, akumas, model):
    project.user_settings(sandbox="off")
    model.script(Say("Read."))
    assert akumas.call("claude", readonly=True).ask("Look.").answer == "Read."
    offered = {tool["name"] for tool in model.requests[0].body["tools"]}
    assert offered - {"DeferredToolPlaceholder"} == {"Read", "Grep", "Glob"}


def test_archetype_keys_reach_the_model(project, akumas, model, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", "made-up-team-key")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "made-up-other")
    keys = {"systemPromptMode": "replace", "apiKeyEnv": "TEAM_KEY", "effort": "low"}
    claude_archetype(project, model, "own", "Only this.", **keys)
    model.script(Say("Yes."))
    assert akumas.call("own", bare=True).ask("Hello.").answer == "Yes."
    (request,) = model.requests
    assert request.body["system"][-1]["text"] == "Only this."
    assert request.body["output_config"]["effort"] == "low"
    assert "made-up-team-key" in request.headers.values()
    assert "made-up-other" not in str(request.headers)


def test_a_crash_in_the_first_model_call_leaves_a_usable_worker(akumas, model):
    held = Hold(Say("Never heard."))
    model.script(held, Say("Back."))
    worker, store = akumas.call("claude", "Begin."), WorkerStore(akumas.session.world)
    held.wait_until_reached()
    psutil.Process(store.worker(worker.id).pid).kill()
    assert worker.idle().life == "untidy"
    result = worker.ask("Go on.")
    assert result.answer == "Back.", result.error


def test_a_prompt_that_is_interrupted_or_killed_at_once_leaves_a_usable_worker(akumas, model):
    def step(request):
        return Say("Heard.") if "Speak." in request.text else Hold(Say("Never heard."))

    model.script(*[step] * 6)
    for stop in lambda worker: worker.kill(), lambda worker: None:
        worker = akumas.call("claude", "Begin.")
        wait_until(lambda worker=worker: worker.status().turns)
        stop(worker)
        assert worker.ask("Speak.", interrupt=True).answer == "Heard."


def test_a_large_prompt_and_a_10_mb_event_arrive_whole(akumas, model):
    model.script(Say("word " * 2_000_000))
    result = akumas.call("claude").ask("word " * 200_000)
    assert result.reason == "answered" and result.answer.count("word") == 2_000_000


def test_login_and_billing_errors_are_not_retried(project, akumas, model):
    claude_archetype(project, model, env={"CLAUDE_CODE_MAX_RETRIES": "10"})
    model.script(Fail(400, "Your credit balance is too low"))
    worker = akumas.call("claude")
    assert (worker.ask("Hello.").failure, len(model.requests)) == ("billing", 1)
    assert worker.ask("Hello.").failure == "model"  # the script has run out
    model.script(Say("Better."))
    assert worker.ask("Again.").answer == "Better."
    model.requests.clear()
    model.script(*[Fail(401)] * 11)
    assert worker.ask("Hello.").failure == "login"
    assert len(model.requests) <= 3


def test_a_usage_limit_pauses_until_its_reset(project, akumas, model):
    env = {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "made-up"}
    claude_archetype(project, model, env=env | {"CLAUDE_CODE_MAX_RETRIES": "10"})
    reset = int(time.time()) + 7200
    limit = {"status": "rejected", "reset": str(reset), "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
    model.script(Fail(429, headers=headers))
    worker = akumas.call("claude")
    assert worker.ask("Hello.").reason == "paused"
    assert worker.status().pause.until == pytest.approx(reset, abs=60)


def test_a_budget_counts_earlier_runs_once(akumas, model):
    model.script(*[Say("Yes.")] * 3)
    worker = akumas.call("claude", "One.", budget=1)
    status = worker.idle()
    assert status.budget.spent_usd == pytest.approx(status.cost_usd)
    assert worker.ask("Two.").answer == "Yes."
    worker.idle()
    akumas.fund(worker.id, 3.5 * status.cost_usd)
    assert worker.ask("Three.").answer == "Yes."


def test_a_subagent_is_not_left_to_die_in_the_background(akumas, model):
    task = {"description": "Look", "prompt": "Find it.", "run_in_background": True}

    def step(request):
        if "It is plum." in request.text:
            return Say("Plum.")
        return Say("Launched.") if "Begin." in request.text else Say("It is plum.")

    model.script(Call("Agent", task), *[step] * 5)
    assert akumas.call("claude").ask("Begin.").answer == "Plum."


def test_a_prompt_that_a_hook_blocks_fails_a_turn_of_its_own(project, akumas, model, gate):
    hook = {"type": "command", "command": "! grep -q forbidden || { echo Not that >&2; exit 2; }"}
    settings = {"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}}
    write(project.home.parent, {".claude/settings.json": json.dumps(settings)})
    model.script(Shell(gate.script), Say("First."), Say("Again."))
    worker = akumas.call("claude")
    assert "Not that" in worker.ask("Something forbidden.").error
    first = worker.tell("Begin.").message
    gate.reached()
    steer = worker.tell("Do the forbidden.").message
    wait_until(lambda: queued(akumas, "Do the forbidden."))
    gate.open()
    assert akumas.result(first).answer == "First."
    assert "Not that" in akumas.result(steer).error
    assert worker.ask("Go on.").answer == "Again."
