"""`keiyaku mcp`: the tools over stdio. Runs that it starts belong to it, unless detached."""

import asyncio
import json
import os
import threading
from concurrent.futures import Future
from functools import partial
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from keiyaku.api.owner import Host
from keiyaku.mcp.calls import ToolCall
from keiyaku.mcp.tools import all_tools
from keiyaku.system.threads import in_background
from keiyaku.world import World

INSTRUCTIONS = (
    "Keiyaku hands work to background agents and lets only proven work reach main. Read "
    "board_status between decisions. Bind a contract, call a worker in its worktree, then deliver "
    "and review; or have `run` do all that. A result with ok false says why, and what to do next."
)


class Handlers:
    """Answers a client's requests. Each tool is used on a thread of its own."""

    def __init__(self, cwd: Path, repo: World | None, owner: Host) -> None:
        self._cwd = cwd
        self._repo = repo
        self._owner = owner
        self._tools = all_tools()
        self.unfinished: set[Future[dict[str, Any]]] = set()

    async def list_tools(self, _context: object, _params: object) -> types.ListToolsResult:
        listed = [
            types.Tool(
                name=tool.name,
                description=tool.description,
                input_schema=tool.schema,
                annotations=types.ToolAnnotations(read_only_hint=tool.read_only),
            )
            for tool in self._tools.values()
        ]
        return types.ListToolsResult(tools=listed)

    async def call_tool(
        self, context: ServerRequestContext[Any, Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if params.name not in self._tools:
            raise MCPError(types.INVALID_PARAMS, f"there is no tool {params.name}")
        loop = asyncio.get_running_loop()
        steps = count(1)
        cancelled = threading.Event()

        def progress(line: str) -> None:
            if not cancelled.is_set():
                report = context.session.report_progress(next(steps), message=line)
                asyncio.run_coroutine_threadsafe(report, loop)

        call = ToolCall(self._cwd, self._repo, self._owner, progress, cancelled)
        # The loop's own pool of threads would hold up the exit behind a long wait.
        work = in_background(partial(self._tools[params.name].use, call, params.arguments or {}))
        self.unfinished.add(work)
        work.add_done_callback(self.unfinished.discard)
        try:
            result = await asyncio.wrap_future(work)
        finally:
            cancelled.set()
        text = types.TextContent(type="text", text=json.dumps(result))
        return types.CallToolResult(content=[text], structured_content=result)


async def serve(cwd: Path, repo: World | None) -> None:
    with Host() as owner:
        handlers = Handlers(cwd, repo, owner)
        server = Server(
            "keiyaku",
            version=version("keiyaku"),
            instructions=INSTRUCTIONS,
            on_list_tools=handlers.list_tools,
            on_call_tool=handlers.call_tool,
        )
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())
    if handlers.unfinished:
        # Python waits for thread pools as it exits, and a campaign's pool would go on paying for
        # trials that nobody is waiting for. Every operation is safe to cut off at any point.
        os._exit(0)
