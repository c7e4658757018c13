"""The real Claude Code program, on a scripted model."""

import shutil
from dataclasses import dataclass

import psutil
import pytest

from keiyaku.akuma.events import Command, FileChange, Text
from keiyaku.akuma.store import Store
from support.agents import claude_archetype
from support.model import Call, Fail, Hold, Model, Say, Shell
from support.project import wait_until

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


def test_it_works_unattended_and_its_activity_is_reported(project, akumas, model):
    path = str(project.root / "new.txt")
    write = Call("Write", {"file_path": path, "content": "written"})
    model.script(write, Shell("cat new.txt; exit 3"), Shell("touch made"), Say("All done."))
    asked = project.run("call", "claude", "/clear is only text", "--wait", "2m", "--alias", "@c")
    assert asked.stdout == "All done.\n"
    assert f"edit {path}\n$ cat new.txt; exit 3  (exit 3)\n$ touch made\n" in asked.stderr
    edit, failed, passed, said = akumas.turn("@c").events
    assert (edit, said) == (FileChange(path), Text("All done."))
    assert failed == Command("cat new.txt; exit 3", 3, "Exit code 3\nwritten")
    assert passed.exit_code == 0 and (project.root / "made").exists()
    for words in "/clear is only text", "Mind the gap.", "started by Keiyaku":
        assert words in model.requests[0].text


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

    shutil.rmtree(project.home.parent / ".claude" / "projects")
    lost = worker.ask("Which word?")
    assert (lost.reason, lost.failure, len(model.requests)) == ("failed", "resume", 2)
    assert "No conversation found" in lost.error


def test_a_message_joins_the_turn_or_if_late_gets_the_next(akumas, model, gate):
    last_call = Hold(Say("First."))
    model.script(Shell(gate.script), last_call, Say("Second."))
    worker = akumas.call("claude", "Begin.")

    def steer(words):
        message = worker.tell(words).message
        wait_until(lambda: Store(akumas.session.world).message(message).state == "sent")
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
    transcripts = akumas.session.world.home.parent.glob(".claude/projects/*/*.jsonl")
    return any(words in path.read_text() for path in transcripts)


def test_interrupt_and_kill_end_its_commands_and_keep_the_conversation(project, akumas, model):
    held = Hold(Say("Never heard."))
    model.script(held, Shell("echo $$ > pid; exec sleep 600"), Say("Back."))
    worker = akumas.call("claude", "First task.")
    held.wait_until_reached()
    worker.tell("Second task.", interrupt=True)
    path = project.root / "pid"
    command = psutil.Process(int(wait_until(lambda: path.exists() and path.read_text())))
    assert worker.kill().life == "killed"
    assert not command.is_running()
    assert worker.ask("Third task.").answer == "Back."
    assert "First task." in model.requests[-1].text
    assert [turn.ending for turn in worker.history().rows] == ["interrupted", "killed", "answered"]


def test_a_message_that_a_crash_left_open_is_uncertain_and_not_sent_again(akumas, model):
    held = Hold(Say("Never heard."))
    model.script(Shell("true"), held, Say("Back."))
    worker, store = akumas.call("claude", "Begin."), Store(akumas.session.world)
    held.wait_until_reached()
    message = worker.tell("Perhaps lost.").message
    wait_until(lambda: store.message(message).state == "sent" and queued(akumas, "Perhaps lost."))
    psutil.Process(store.worker(worker.id).pid).kill()
    assert (worker.idle().life, worker.status().uncertain) == ("untidy", 1)
    assert worker.ask("Go on.").answer == "Back."
    assert deliveries(worker) == [["delivered", "uncertain"], ["delivered"]]


def test_schema_answers_and_one_that_never_comes(akumas, model):
    model.script(Say("Ready."), Call("StructuredOutput", {"satisfied": True}))
    worker = akumas.call("claude")
    assert worker.ask("Prepare.").answer == "Ready."
    assert worker.ask("Judge.", schema=Verdict).answer == Verdict(True)
    assert "Prepare." in model.requests[1].text
    model.script(*[Say("I would rather not.")] * 20)
    assert worker.ask("Judge again.", schema=Verdict).reason == "invalid-output"


def test_readonly_offers_no_tool_that_writes(akumas, model):
    model.script(Say("Read."))
    assert akumas.call("claude", readonly=True).ask("Look.").answer == "Read."
    offered = {tool["name"] for tool in model.requests[0].body["tools"]}
    assert offered - {"DeferredToolPlaceholder"} == {"Read", "Grep", "Glob"}


def test_archetype_keys_reach_the_model(project, akumas, model, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", "made-up-team-key")
    keys = {"systemPromptMode": "replace", "apiKeyEnv": "TEAM_KEY", "effort": "low"}
    claude_archetype(project, model, "own", "Only this.", **keys)
    model.script(Say("Yes."))
    assert akumas.call("own", bare=True).ask("Hello.").answer == "Yes."
    (request,) = model.requests
    assert request.body["system"][-1]["text"] == "Only this."
    assert request.body["output_config"]["effort"] == "low"
    assert "made-up-team-key" in request.headers.values()


@pytest.mark.parametrize(("status", "failure"), [(401, "login"), (400, "model")])
def test_a_failed_model_call_fails_the_turn(akumas, model, status, failure):
    model.script(*[lambda r: Say("Better.") if "Again." in r.text else Fail(status)] * 40)
    worker = akumas.call("claude")
    result = worker.ask("Hello.")
    assert (result.reason, result.failure, result.life) == ("failed", failure, "stranded")
    assert result.error
    assert worker.ask("Again.").answer == "Better."


def test_a_crash_in_the_first_model_call_leaves_a_usable_worker(akumas, model):
    held = Hold(Say("Never heard."))
    model.script(held, Say("Back."))
    worker, store = akumas.call("claude", "Begin."), Store(akumas.session.world)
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


def test_an_agent_that_dies_at_start_is_quoted(project, akumas, model):
    claude_archetype(project, model, command=["sh", "-c", "echo bad install >&2; exit 9"])
    result = akumas.call("claude").ask("Hello.")
    assert result.failure == "start" and "bad install" in result.error


def test_w7_a_large_prompt_and_a_10_mb_event(akumas, model):
    model.script(Say("word " * 2_000_000))
    result = akumas.call("claude").ask("word " * 200_000)
    assert result.reason == "answered" and result.answer.count("word") == 2_000_000
