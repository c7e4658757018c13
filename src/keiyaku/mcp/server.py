"""`keiyaku mcp`: the tools over stdio. Runs that it starts belong to it, unless detached."""

import asyncio
import json
import threading
from functools import partial
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from keiyaku.api.operation import Session
from keiyaku.api.owner import Host
from keiyaku.mcp.tools import all_tools
from keiyaku.mcp.workers import WorkerTools
from keiyaku.system.threads import in_background
from keiyaku.world import World

INSTRUCTIONS = (
    "Keiyaku hands work to background agents and lets only proven work reach main. Read "
    "board_status between decisions. Bind a contract, call a worker in its worktree, then deliver "
    "and review. A result with ok false says why, and what to do next."
)


async def serve(cwd: Path, repo: World | None) -> None:
    tools, host = all_tools(), Host()

    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        listed = [
            types.Tool(
                name=tool.name,
                description=tool.description,
                input_schema=tool.schema,
                annotations=types.ToolAnnotations(read_only_hint=tool.read_only),
            )
            for tool in tools.values()
        ]
        return types.ListToolsResult(tools=listed)

    async def call_tool(
        context: ServerRequestContext[Any, Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        loop, steps, cancelled = asyncio.get_running_loop(), count(1), threading.Event()

        def progress(line: str) -> None:
            if not cancelled.is_set():
                report = context.session.report_progress(next(steps), message=line)
                asyncio.run_coroutine_threadsafe(report, loop)

        def owner(kind: type) -> object:
            session = Session(World.at(cwd), cwd=cwd, repo=repo, progress=progress)
            return WorkerTools(session, host, cancelled) if kind is WorkerTools else kind(session)

        if params.name not in tools:
            raise MCPError(types.INVALID_PARAMS, f"there is no tool {params.name}")
        use = partial(tools[params.name].use, owner, params.arguments or {})
        try:  # Not in the loop's own pool, which would hold up the exit behind a long wait.
            result = await asyncio.wrap_future(in_background(use))
        finally:
            cancelled.set()
        text = types.TextContent(type="text", text=json.dumps(result))
        return types.CallToolResult(content=[text], structured_content=result)

    server = Server(
        "keiyaku",
        version=version("keiyaku"),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    with host:
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())
