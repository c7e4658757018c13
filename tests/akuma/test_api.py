"""What the runtime of the built-in agent holds a model to."""

import time

import pytest

from support.agents import API
from support.model import Call, Fail, Model, Say, Shell, Stream
from support.project import write

pytestmark = [pytest.mark.agent, pytest.mark.confined]

TEST = Shell("python -m unittest -q")
FINISH = Call("finish", {"answer": "Done."})
SUITE = "import unittest\nclass T(unittest.TestCase):\n def test(self): assert open('answer').read() == '42'"


def edit(text, path="answer"):
    return Call("edit", {"path": path, "new": text})


def offered(request):
    return {tool["function"]["name"] for tool in request.body["tools"]}


def last(request):
    return request.body["messages"][-1]["content"]


@pytest.fixture
def model(project):
    project.commit({"test_it.py": SUITE})
    with Model() as model:
        API.define(project, model, require=["test"])
        yield model


def test_it_cannot_finish_without_current_evidence_and_lands_through_run(project, model):
    model.script(
        FINISH, edit("41"), TEST, Say("Done, so no `BLOCKED:` line."), edit("42"), TEST, FINISH
    )
    options = ("--check", "python -m unittest", "--gates", "verified", "--worker", "api")
    assert project.json("run", "--objective", "Answer", *options)["outcome"] == "landed"
    assert "no test was run" in last(model.requests[1])
    assert "edit" in offered(model.requests[3])
    assert "cannot finish yet" in last(model.requests[4])
    assert offered(model.requests[6]) == {"finish"}


def test_a_correction_keeps_the_evidence_and_a_new_goal_clears_it(project, akumas, model):
    model.script(edit("42"), TEST, FINISH, FINISH, FINISH, Say("BLOCKED: no"))
    worker = akumas.call("api", "First goal.")
    assert worker.ask("Are you sure?").answer == "Done."
    assert "edit" in offered(model.requests[3])
    project.run("evidence", worker.id, "--require", "test", "--require", "file:answer")
    project.run("goal", worker.id, "Second goal.", "--require", "test")
    worker.idle()
    assert "cannot finish yet" in last(model.requests[5])
    assert "First goal." in model.requests[5].text
    project.run("evidence", worker.id, exit=1)


def test_a_blocked_line_in_markdown_ends_the_turn_without_evidence(akumas, model):
    answer = "I tried.\n**BLOCKED:** there is no network"
    model.script(Say(answer))
    assert akumas.call("api").ask("Go.").answer == answer
    assert len(model.requests) == 1


def test_the_model_sees_the_tools_under_their_own_names(akumas, model):
    model.script(Say("BLOCKED: no"))
    akumas.call("api").ask("Go.")
    tools = [tool["function"] for tool in model.requests[0].body["tools"]]
    names = ["shell", "read", "edit", "image", "job", "commit", "finish"]
    assert [tool["name"] for tool in tools] == names
    assert [tool["parameters"]["title"].lower() for tool in tools] == names


def test_it_cannot_finish_until_the_named_command_of_its_archetype_passes(project, akumas, model):
    API.define(project, model, require=["run:sh -c true a,b"])
    model.script(FINISH, Shell("sh -c true a,b"), FINISH)
    assert akumas.call("api", "Go.").answer().answer == "Done."
    assert "a run of `sh -c true a,b`" in last(model.requests[0])
    assert "You cannot finish yet" in last(model.requests[1])


def test_status_shows_what_was_measured_beside_the_claim(project, akumas, model):
    API.define(project, model)
    model.script(TEST, Say("All tests pass."))
    worker = akumas.call("api", "Go.")
    worker.idle()
    assert "failed: exit 1" in project.json("status", worker.id)["measured"]


def test_bad_calls_get_corrections_and_drift_ends_the_turn(akumas, model):
    read = Call("read", {"path": "README.md"})
    model.script(Call("edit", {"file": 1}), Call("browse", {}), [read] * 9, *[read] * 50)
    assert akumas.call("api").ask("Go.").answer.endswith("BLOCKED: I made no progress")
    for number, words in enumerate(["bad arguments", "the tools now are", "at most 8"], 1):
        assert words in last(model.requests[number])
    assert "read" not in offered(model.requests[-1])
    assert len(model.requests) < 15


def test_compaction_keeps_what_matters_word_for_word(project, akumas, model):
    API.define(project, model, contextTokens=3000)
    model.script(Call("job", {"action": "start", "target": "true"}), edit("42"), TEST, FINISH)
    worker = akumas.call("api", "The goal is plum.")
    worker.idle()
    model.script(*(Shell(f"echo filler{n}; seq 500") for n in range(8)), FINISH)
    worker.ask("Mind the stone.")
    text = model.requests[-1].text
    assert "filler2" not in text
    for words in (
        "The goal is plum.",
        "Mind the stone.",
        project.json("job", "ls")["rows"][0]["id"],
        "test: not met: stale",
    ):
        assert words in text


def test_commit_takes_only_this_goal_s_unprotected_files(project, akumas, model):
    API.define(project, model)
    bound = project.json("bind", "-", stdin="# A\n## Objective\nB\n## Protected\ngolden/")
    write(bound["worktree"], {"earlier": "not mine"})
    model.script(
        edit("42"),
        Shell("mkdir golden; touch golden/a .env by-shell"),
        Call("commit", {"message": "Mine"}),
        FINISH,
    )
    akumas.call("api", workdir=bound["worktree"], contract=bound["id"]).ask("Go.")
    project.run("show", bound["id"])  # Keiyaku imports a worker's commits as it reads the worktree.
    assert project.git("show", "--name-only", "--format=", bound["branch"]).split() == [
        "answer",
        "by-shell",
    ]


def test_what_the_sandbox_forbids_pauses_at_no_cost(backend, project, akumas, model, worktree):
    API.define(project, model)
    model.script(edit("once", str(project.root / "outside")), FINISH)
    worker = akumas.call("api", "Go.", workdir=str(worktree))
    assert (worker.idle().life, len(model.requests)) == ("paused", 1)
    project.run("approve", worker.id)
    assert worker.idle().answer == "Done."
    assert (project.root / "outside").read_text() == "once"


def test_images_and_keys_go_only_where_the_archetype_says(project, akumas, model, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "made-up-key")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "authorization: ambient\nX-Team : ambient")
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:9")
    write(project.root, {"a.png": "pixels"})
    with Model() as local:
        API.define(project, model, apiKeyEnv="MY_API_KEY", imageBaseUrl=f"{local.url}/v1")
        model.script(
            Call("image", {"path": "a.png", "question": "What?"}),
            Shell("env; cat /proc/1/environ"),
            FINISH,
        )
        assert akumas.call("api").ask("Go.").answer == "Done."
    assert last(model.requests[1]) == "A title"  # What the other server says to any aside.
    sent = str(model.requests[0].headers)
    assert "Bearer made-up-key" in sent and "ambient" not in sent
    assert "base64" not in model.requests[2].text
    assert "made-up-key" not in model.requests[2].text


def piece(stop=None, **delta):
    return {"choices": [{"delta": delta or None, "finish_reason": stop}]}


@pytest.mark.parametrize(
    ("chunks", "failure", "words"),
    [
        ([piece(content="Half"), piece("length")], "model", "length limit"),
        ([piece(content="Half")], "model", "broken stream"),
        ([piece(refusal="No."), piece("stop")], "model", "refused: No."),
        ([{"error": {"message": "Sorry", "code": 402}}], "billing", "Sorry"),
    ],
)
def test_a_reply_that_is_not_whole_is_no_answer(project, akumas, model, chunks, failure, words):
    API.define(project, model)
    model.script(Stream(chunks))
    result = akumas.call("api").ask("Go.")
    assert (result.failure, words in result.error) == (failure, True)


def test_calls_with_no_index_and_counts_that_are_null_are_accepted(project, akumas, model):
    API.define(project, model)
    calls = [
        {"id": name, "function": {"name": "edit", "arguments": f'{{"path": "{name}", "new": ""}}'}}
        | {"extra_content": {"signature": name}}
        for name in "ab"
    ]
    nothing = {"choices": [], "usage": {"prompt_tokens": None, "completion_tokens": None}}
    model.script(Stream([*(piece(tool_calls=[call]) for call in calls), nothing]), FINISH)
    status = akumas.call("api", "Go.").idle()
    assert (project.root / "a").exists() and (project.root / "b").exists()
    assert "signature" in str(model.requests[1].body)
    assert status.input_tokens > 200


def test_a_history_that_the_model_finds_too_long_is_compacted(project, akumas, model):
    API.define(project, model)
    too_long = Fail(400, "the request exceeds the available context size")
    model.script(*(Shell(f"echo filler{n}; seq 500") for n in range(4)), too_long, FINISH)
    worker = akumas.call("api")
    assert worker.ask("The goal is plum.").answer == "Done."
    assert "plum" in model.requests[-1].text and "filler0" not in model.requests[-1].text
    model.script(*[too_long] * 9)
    assert "contextTokens" in worker.ask("More.").error


def test_a_rate_limit_pauses_for_as_long_as_its_header_says(akumas, model):
    model.script(Fail(429, headers={"retry-after": "7200", "x-should-retry": "false"}))
    worker = akumas.call("api")
    assert worker.ask("Go.").reason == "paused"
    assert worker.status().pause.until == pytest.approx(time.time() + 7200, abs=120)
