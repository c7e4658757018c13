"""What is particular to the MCP server. test_faces.py compares its results with the other faces'."""

import asyncio
import os
from contextlib import asynccontextmanager

import psutil
import pytest
from mcp import ClientSession, MCPError, StdioServerParameters, stdio_client

from keiyaku import table
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.world import World
from support.contracts import landings, ungated
from support.faces import RawClient, install_scripted_provider
from support.project import wait_until, write

RELEASED_OPTIONS = {
    "akuma_call": "akuma body workdir writableDirectories contract bare detach wait timeoutMs schema repo",
    "akuma_tell": "akuma body interrupt detach repo",
    "akuma_ask": "akuma body schema interrupt detach timeoutMs repo",
    "akuma_wait": "akuma completion timeoutMs repo",
    "akuma_status": "akuma repo",
    "akuma_list": "archetype limit repo",
    "akuma_definitions": "repo",
    "akuma_history": "akuma id last before since limit repo",
    "akuma_fork": "akuma at workdir repo",
    "akuma_kill": "akuma repo",
}


@asynccontextmanager
async def served(project):
    """A server, driven by the MCP library's own client."""
    server = StdioServerParameters(
        command="keiyaku", args=["mcp"], cwd=project.root, env=dict(os.environ)
    )
    async with stdio_client(server) as streams, ClientSession(*streams) as client:
        await client.initialize()

        async def call(tool, /, ok=True, progress=None, **arguments):
            reply = await client.call_tool(tool, arguments, progress_callback=progress)
            assert reply.structured_content["ok"] == ok, reply.structured_content
            return reply.structured_content

        call.client = client
        yield call


def test_tools_are_described_and_bad_calls_start_nothing(project):
    project.archetype("sh", provider="command", command=["bash"])

    async def use():
        async with served(project) as call:
            with pytest.raises(MCPError, match="no tool nothing"):
                await call("nothing")
            for bad, code in [
                ({"body": "x", "timeoutMs": 1}, "usage"),
                ({"body": "x", "schema": {"type": 1}}, "bad-schema"),
                ({"wait": True}, "no-prompt"),
                ({"schema": {"type": "integer"}}, "no-prompt"),
                ({"allowed": "job.start"}, "usage"),
                ({"colour": "red"}, "usage"),
            ]:
                assert (await call("akuma_call", akuma="sh", ok=False, **bad))["error"][
                    "code"
                ] == code
            assert (await call("akuma_list"))["total"] == 0
            return {tool.name: tool for tool in (await call.client.list_tools()).tools}

    tools = asyncio.run(use())
    for name, tool in tools.items():
        assert tool.description, name
        assert "$ref" not in str(tool.input_schema), name
    for name, options in RELEASED_OPTIONS.items():
        assert set(options.split()) <= tools[name].input_schema["properties"].keys()
    for name in table.INTERNAL | table.NOT_FOR_AGENTS:
        assert table.find(name).name.replace(".", "_") not in tools


def test_a_lead_gives_a_budget_an_alias_and_keys_and_raises_the_budget(
    project, tmp_path, monkeypatch
):
    install_scripted_provider(project, tmp_path, monkeypatch)
    options = {"alias": "@w", "budget": 1, "key": "k", "readonly": True, "allowed": ["task.hold"]}
    with RawClient(project) as server:
        paused = server.use("akuma_call", akuma="full", body="runaway 1", wait=True, **options)
        assert (paused["ok"], paused["error"]["code"]) == (False, "paused")
        assert server.use("akuma_call", akuma="full", key="k")["id"] == paused["id"]
        status = server.use("akuma_status", akuma="@w")
        assert (status["readonly"], status["budget"]["limit_usd"]) == (True, 1)
        assert "task.hold" in status["actions"]
        assert server.use("akuma_approve", akuma="@w", budget=1000)["life"] == "running"
        first, again = (
            server.use("akuma_ask", akuma="@w", body=f"say {word}", key="a") for word in "xy"
        )
        assert first["answer"] == again["answer"] == "x"
        first, again = (server.use("akuma_tell", akuma="@w", body="say z", key="t") for _ in "12")
        assert first["message"] == again["message"]
        fork = server.use("akuma_fork", akuma="@w", at="turn/2", bare=True, detach=True)
        assert WorkerStore(World.at(project.root)).worker(fork["id"]).birth.bare
        some = server.use("akuma_definitions", limit=1)
        assert len(some["rows"]) == 1 < some["total"]


def test_many_calls_leave_no_descriptor_or_thread_behind(project):
    project.archetype("sh", provider="command", command=["bash"])
    project.run("task", "add", "One")
    ungated(project)
    with RawClient(project, most_descriptors=256) as server:
        process = psutil.Process(server.process.pid)
        server.use("akuma_call", akuma="sh", alias="@w", body="true", wait=True)
        server.use("job_start", command=["true"], key="j")

        def use_many(times):
            for _ in range(times):
                assert server.use("board_status")["ok"]
                assert server.use("akuma_wait", akuma=["@w"])["ok"]
                assert server.use("job_wait", job="j")["ok"]
                assert server.use("events_read")["ok"]

        use_many(3)
        descriptors = process.num_fds()
        threads = process.num_threads()
        use_many(25)
        assert process.num_fds() <= descriptors
        # The library reads and writes stdio on a few pooled threads.
        wait_until(lambda: process.num_threads() <= threads + 2)


def test_a_cancelled_wait_gives_back_its_thread(project, signals):
    hold = signals.command("in", hold=True)
    with RawClient(project) as server:
        listeners = project.root / ".git/keiyaku/jobs"
        server.use("job_start", command=["bash", "-c", hold], key="j")
        signals.wait_for("in")
        request = server.begin("job_wait", job="j")
        server.next_progress()
        process = psutil.Process(server.process.pid)
        threads = {thread.id for thread in process.threads()}
        server.cancel(request)
        wait_until(lambda: threads - {thread.id for thread in process.threads()})
        wait_until(lambda: len(list(listeners.glob("*/bell/*"))) <= 1)  # The job's own.
        assert server.use("job_kill", job="j")["state"] == "killed"


def test_a_run_sends_progress_and_lands_though_its_call_is_cancelled(project, signals):
    hold = signals.command("in", hold=True)
    project.archetype("maker", provider="command", command=["bash", "-c", f"{hold}; touch made"])
    with RawClient(project) as server:
        request = server.begin(
            "run", objective="Make", checks=["test -e made"], worker="maker", gates=["verified"]
        )
        assert server.next_progress()
        signals.wait_for("in")
        server.cancel(request)
        assert server.use("board_status")["ok"]
        signals.release("in")
        wait_until(lambda: landings(project) == ["kei/make"])


@pytest.mark.parametrize("tool", ["run", "evidence_goal"])
def test_work_that_any_tool_begins_stops_with_the_server(project, signals, tool):
    hold = signals.command("in", hold=True)
    project.archetype("holder", provider="command", command=["bash", "-c", hold])
    with RawClient(project) as server:
        if tool == "run":
            server.begin("run", objective="Make", checks=["false"], worker="holder")
        else:
            worker = server.use("akuma_call", akuma="holder")["id"]
            server.use("evidence_goal", name=worker, prompt="Go")
        signals.wait_for("in")
    assert [row["life"] for row in project.json("ls", "aku/")["rows"]] == ["killed"]


def test_a_campaign_does_not_keep_the_server_from_ending(project, signals):
    hold = signals.command("in", hold=True)
    project.archetype("holder", provider="command", command=["bash", "-c", hold])
    write(project.root, {"start/a": ""})
    with RawClient(project) as server:
        server.use("campaign_init", objective="Try")
        server.use(
            "campaign_scenario", id="s", domain="d", prompt="Go", fixture="start", accept="false"
        )
        server.begin("campaign_run", worker="holder", trials=3)
        signals.wait_for("in")
    assert server.process.returncode == 0

    def holders():
        lines = [found.info["cmdline"] or [] for found in psutil.process_iter(["cmdline"])]
        return [line for line in lines if hold in line]

    wait_until(lambda: not holders())


def test_a_server_stops_only_its_own_runs_and_cancelling_stops_none(project, signals):
    project.archetype("sh", provider="command", command=["bash"])
    hold = signals.command("in", hold=True)

    async def use():
        async with served(project) as call:
            detached = (await call("akuma_call", akuma="sh", body=hold, detach=True))["id"]
            later = (await call("akuma_call", akuma="sh", body="true", wait=True))["id"]
            project.run("tell", later, hold)
            own, heard = (await call("akuma_call", akuma="sh"))["id"], asyncio.Event()

            async def progress(*_):
                heard.set()

            asking = asyncio.create_task(call("akuma_ask", akuma=own, body=hold, progress=progress))
            await heard.wait()
            await asyncio.to_thread(signals.wait_for, "in", 3)
            asking.cancel()
            assert (await call("akuma_status", akuma=own))["life"] == "running"
        return own, detached, later

    own, *others = asyncio.run(use())
    wait_until(lambda: project.json("status", own)["life"] == "killed")
    assert [project.json("status", id)["life"] for id in others] == ["running", "running"]
