import asyncio
import os
from contextlib import asynccontextmanager

import pytest
from mcp import ClientSession, MCPError, StdioServerParameters, stdio_client

from support.agents import API
from support.contracts import document
from support.model import Model, Say
from support.project import wait_until, write


@asynccontextmanager
async def served(project, used=None):
    server = StdioServerParameters(
        command="keiyaku", args=["mcp"], cwd=project.root, env=dict(os.environ)
    )
    async with stdio_client(server) as streams, ClientSession(*streams) as client:
        await client.initialize()

        async def call(tool, /, ok=True, progress=None, **arguments):
            result = (
                await client.call_tool(tool, arguments, progress_callback=progress)
            ).structured_content
            assert result["ok"] == ok, result
            (set() if used is None else used).add(tool)
            return result

        call.client = client
        yield call


@pytest.mark.agent
def test_every_tool(project):
    async def use():
        used = set()
        async with served(project, used) as call:
            await call("task_compose", outline="+ A\n+ B needs=a")
            await call("task_add", title="C")
            await call("task_update", tasks=["c"], priority=0)
            assert (await call("task_claim"))["id"] == "task/c"
            await call("task_move", verb="done", tasks=["c"])
            assert (await call("task_query", where="blocked"))["total"] == 1
            assert (await call("task_show", task="z", ok=False))["error"]["code"] == "unknown-task"
            for name in (
                "task_ls",
                "task_tree",
                "task_namespace",
                "task_doctor",
                "contract_list",
                "contract_region",
            ):
                await call(name)

            bound = await call("contract_bind", document=document(check="test -e a"), task="a")
            it = {"contract": bound["id"]}
            await call("contract_amend", gates=["verified", "reviewed", "ci"], **it)
            await call("contract_arc", document="# One\n## Objective\nO\n## Brief\nB", **it)
            write(bound["worktree"], {"b": ""})
            assert (await call("contract_audit", include_dirty=True, ok=False, **it))["error"][
                "code"
            ] == "check-failed"
            write(bound["worktree"], {"a": ""})
            await call("contract_deliver", include_dirty=True, **it)
            for name in ("contract_show", "contract_status", "contract_history", "contract_diff"):
                await call(name, **it)
            assert (await call("board_status"))["attention"][0]["id"] == bound["id"]
            await call("contract_attest", gate="ci", satisfied=True, **it)
            assert (await call("contract_review", satisfied=True, **it))["state"] == "landed"
            await call(
                "contract_abandon",
                contract=(await call("contract_bind", fork_of=bound["id"]))["id"],
            )

            assert "api" in [row["name"] for row in (await call("akuma_definitions"))["rows"]]
            await call("akuma_call", akuma="api", body="x", timeoutMs=1, ok=False)
            await call("akuma_call", akuma="api", body="x", schema={"type": 1}, ok=False)
            with pytest.raises(MCPError, match="no tool nothing"):
                await call("nothing")
            first = await call("akuma_call", akuma="api", body="One", wait=True)
            it = {"akuma": first["id"]}
            assert (await call("akuma_ask", body="Two", schema={"type": "integer"}, **it))[
                "answer"
            ] == 2
            await call("akuma_tell", body="Three", **it)
            await call("akuma_wait", akuma=[first["id"]], completion="all")
            assert (
                (await call("akuma_history", id="turn/1", **it))["answer"] == first["answer"] == "1"
            )
            assert (await call("akuma_status", **it))["turns"] == 3
            await call("akuma_kill", akuma=[(await call("akuma_fork", at="turn/1", **it))["id"]])
            assert (await call("akuma_call", akuma="api", body="Fail", wait=True, ok=False))[
                "id"
            ].startswith("aku/")
            assert (await call("akuma_list", archetype="api"))["total"] == 3
            assert used == {tool.name for tool in (await call.client.list_tools()).tools}

    with Model(Say("1"), Say("2"), Say("3")) as model:
        API.define(project, model)
        asyncio.run(use())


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
