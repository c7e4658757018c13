"""The commands in hints about workers and jobs do what they promise."""

import pytest

from support.hints import follow, said
from support.project import write

pytestmark = pytest.mark.usefixtures("scripted")


def test_what_is_not_there_is_looked_up(project, akumas):
    id = project.json("call", "full", "say hello", "--wait", "1m")["id"]
    assert id in follow(
        project, said(project, "status", "@zzz"), "akuma/store/names: keiyaku ls aku/"
    )
    refusal = said(project, "fork", id, "--at", "turn/9")
    assert "hello" in follow(project, refusal, "akuma/create/fork: keiyaku history {}")
    refusal = said(project, "history", id, "--id", "turn/9")
    assert "hello" in follow(project, refusal, "api/akuma_queries: keiyaku history {}")


def test_whoever_wants_an_answer_is_sent_to_ask(project):
    id = project.json("call", "echo", "--key", "k")["id"]
    refusal = said(project, "call", "echo", "one", "--key", "k", "--wait", "1m")
    assert "two" in follow(project, refusal, "api/akuma_verbs: keiyaku ask {} PROMPT", PROMPT="two")
    refusal = said(project, "tell", id, "three", "--wait", "1m")
    assert "four" in follow(project, refusal, "cli/akuma: keiyaku ask {} PROMPT", PROMPT="four")


def test_a_busy_worker_is_waited_for(project, gate):
    id = project.json("call", "sh")["id"]
    late = said(project, "ask", id, f"{gate.script}; echo $((6 * 7))x", "--wait", "1ms")
    gate.reached()
    write(project.root, {"schema.json": '{"type": "object"}'})
    busy = said(project, "ask", id, "echo {}", "--schema", "schema.json")
    gate.open()
    assert "42x" in follow(project, busy, "akuma/store/inbox: keiyaku wait {}")
    follow(project, late, "api/akuma_queries: keiyaku wait {}")
    assert "42x" in follow(project, late, "api/akuma_queries: keiyaku history {} --last")


def test_a_failure_is_looked_into(project):
    refusal = said(project, "call", "sh", "echo no $((6 * 7))x >&2; exit 7", "--wait", "1m")
    assert "42x" in follow(project, refusal, "api/akuma_queries: keiyaku history {}")
    assert "42x" in follow(project, said(project, "status"), "board/model: keiyaku status {}")


def test_a_request_is_approved_from_the_refusal_and_from_the_board(project, akumas):
    paused = project.json("call", "full", "ask rm\nask mv\nrecall", "--wait", "1m", exit=1)
    follow(project, paused["error"]["hint"], "akuma/views: keiyaku approve {} --request {}")
    project.run("wait", paused["id"])
    follow(project, said(project, "status"), "board/model: keiyaku approve {}")
    assert akumas.idle(paused["id"]).answer == "rm=yes mv=yes"


def test_a_run_whose_worker_is_paused_points_to_the_request(project):
    project.archetype("asking", provider="full", model="ask rm")
    closing = said(project, "run", "--objective", "A", "--check", "true", "--worker", "asking")
    assert "keiyaku approve" in follow(project, closing, "run/turn: keiyaku status {}")


def test_a_run_whose_examiner_is_paused_points_to_the_request(project):
    project.archetype("asking", provider="full", model="ask rm")
    roles = ("--worker", "asking", "--examiner", "asking")
    closing = said(project, "run", "--objective", "A", "--check", "true", *roles)
    assert "keiyaku approve" in follow(project, closing, "run/exam/examiner: keiyaku status {}")


def test_a_job_is_found_and_its_log_is_read(project):
    project.run("job", "start", "--key", "sum", "--", "sh", "-c", "echo $((6 * 7))x; false")
    refusal = project.json("job", "wait", "sum", exit=1)["error"]["hint"]
    assert "42x" in follow(project, refusal, "api/jobs: keiyaku job logs {}")
    assert "failed (exit 1)" in follow(
        project, said(project, "job", "status", "zzz"), "jobs/store: keiyaku job ls"
    )
