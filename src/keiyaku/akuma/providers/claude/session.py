"""A live Claude Code. The SDK is asynchronous, so it runs on a thread of its own."""

import asyncio
import sys
import threading
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, Literal, cast
from uuid import uuid4

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient
from claude_agent_sdk.types import (
    EffortLevel,
    PermissionResult,
    PermissionResultAllow,
    PermissionResultDeny,
)

from keiyaku.akuma.model.events import Outcome, PermissionRequest
from keiyaku.akuma.providers.base import Emit, Launcher, Prompt, Setup
from keiyaku.akuma.providers.claude.events import Translator, action

READ_TOOLS = ["Read", "Grep", "Glob"]
INTERACTIVE_TOOLS = ["AskUserQuestion", "EnterPlanMode", "ExitPlanMode"]
MAX_MESSAGE = 256 << 20  # past its default of 1 MiB, the SDK's reader dies
START_SECONDS = 45
CLOSE_SECONDS = 3

Order = Prompt | Literal["interrupt", "close"]


class ClaudeAgent:
    def __init__(self, setup: Setup, launcher: Launcher, emit: Emit) -> None:
        self._setup = setup
        self._launcher = launcher
        self._program = launcher.executable(setup.argv)
        self._emit = emit
        self._translator = Translator(setup.conversation, setup.fork_point)
        self._decisions: dict[str, asyncio.Queue[bool]] = {}
        self._stderr: deque[str] = deque(maxlen=20)
        self._orders: asyncio.Queue[Order] = asyncio.Queue()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._main, daemon=True)
        self._thread.start()

    def send(self, prompt: Prompt) -> None:
        self._order(prompt)

    def interrupt(self) -> None:
        self._order("interrupt")

    def permit(self, request: str, allowed: bool) -> None:
        if decision := self._decisions.get(request):
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(decision.put_nowait, allowed)

    def close(self) -> None:
        self._order("close")
        self._thread.join(CLOSE_SECONDS)

    def _order(self, order: Order) -> None:
        with suppress(RuntimeError):  # the loop has closed, and reported why
            self._loop.call_soon_threadsafe(self._orders.put_nowait, order)

    def _main(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            try:
                runner.run(self._serve())
            except Exception as error:  # the SDK raises bare Exceptions too
                self._emit(self._death(error))

    async def _serve(self) -> None:
        order = await self._orders.get()
        while isinstance(order, Prompt):
            async with (
                asyncio.timeout(START_SECONDS) as starting,
                ClaudeSDKClient(self._options(order.schema)) as client,
            ):
                starting.reschedule(None)
                reading = asyncio.create_task(self._read(client))
                obeying = asyncio.create_task(self._obey(client, order))
                done, rest = await asyncio.wait(
                    [reading, obeying], return_when=asyncio.FIRST_COMPLETED
                )
                for task in rest:
                    task.cancel()
                order = done.pop().result()

    async def _obey(self, client: ClaudeSDKClient, first: Prompt) -> Order:
        """Carry out orders until one needs another process: a schema is a start-up option."""
        order: Order = first
        while True:
            if order == "interrupt":
                self._translator.interrupted = True
                await client.interrupt()
            elif isinstance(order, Prompt) and order.schema == first.schema:
                self._translator.awaited.add(order.id)
                await client.query(_user_message(order))
            else:
                return order
            order = await self._orders.get()

    async def _read(self, client: ClaudeSDKClient) -> Order:
        async for message in client.receive_messages():
            for event in self._translator.translate(message):
                self._emit(event)
            if self._translator.hopeless and not self._translator.interrupted:
                self._translator.interrupted = True
                self._orders.put_nowait("interrupt")
        raise EOFError("it exited in the middle of the conversation")

    async def _asked(self, tool: str, arguments: dict[str, Any], _: object) -> PermissionResult:
        birth = self._setup.birth
        if birth.mode != "guarded":
            return PermissionResultAllow()
        request = str(uuid4())
        self._decisions[request] = asyncio.Queue()
        self._emit(PermissionRequest(request, action(tool, arguments)))
        try:
            if await self._decisions[request].get():
                return PermissionResultAllow()
            return PermissionResultDeny(message="The user denied this.")
        finally:
            del self._decisions[request]

    def _death(self, error: Exception) -> Outcome:
        words = "\n".join(self._stderr) or str(error)
        if isinstance(error, TimeoutError):
            words = f"it said nothing in {START_SECONDS}s. Try `claude` by hand.\n{words}".strip()
        if self._translator.started:
            return Outcome("failed", f"Claude Code stopped: {words}", "agent")
        return self._translator.false_start(words)

    def _options(self, schema: dict[str, Any] | None) -> ClaudeAgentOptions:
        birth, conversation = self._setup.birth, self._translator.conversation
        archetype = birth.archetype
        options = ClaudeAgentOptions(
            cli_path=self._program,
            cwd=birth.workdir,
            env=self._env(),
            model=archetype.model,
            effort=cast(EffortLevel | None, archetype.effort),
            resume=conversation.id if conversation else None,
            fork_session=self._translator.fork_point is not None,
            resume_session_at=self._translator.fork_point,
            max_budget_usd=self._setup.budget_usd,
            add_dirs=list(birth.writable),
            # `bypassPermissions` exits when run as root; allowing each request does as well.
            permission_mode="acceptEdits",
            can_use_tool=self._asked,
            disallowed_tools=INTERACTIVE_TOOLS,
            include_partial_messages=True,  # for each model call's tokens
            output_format={"type": "json_schema", "schema": schema} if schema else None,
            verbatim_prompts=True,  # no slash commands or @file mentions: a prompt is text
            extra_args={"replay-user-messages": None},  # the echo is the acknowledgement
            max_buffer_size=MAX_MESSAGE,
            stderr=self._stderr.append,
        )
        if birth.mode == "guarded" and sys.platform == "darwin":
            # On Linux its sandbox is bubblewrap, which does not work here or we would be in it.
            options.sandbox = {"enabled": True, "autoAllowBashIfSandboxed": True}
        if birth.readonly and birth.mode != "confined":
            options.tools = READ_TOOLS
        # MCP servers act outside `tools`, and a remote one outside any sandbox.
        options.strict_mcp_config = birth.readonly
        if birth.forked_from:  # or it would keep the parent's, which names the parent's directory
            options.extra_args["system-prompt-snapshot"] = "off"
        path = self._launcher.scratch / "system-prompt.md"
        path.write_text(self._setup.system_prompt, encoding="utf-8")
        if archetype.system_prompt_mode == "replace":
            options.system_prompt = {"type": "file", "path": str(path)}
        else:
            options.system_prompt = {"type": "preset", "preset": "claude_code"}
            options.extra_args["append-system-prompt-file"] = str(path)
        return options

    def _env(self) -> dict[str, str]:
        archetype, env = self._setup.birth.archetype, dict(self._launcher.env)
        if archetype.base_url:
            env["ANTHROPIC_BASE_URL"] = archetype.base_url
        if archetype.api_key_env:
            env["ANTHROPIC_API_KEY"] = env[archetype.api_key_env]
            if archetype.api_key_env != "ANTHROPIC_AUTH_TOKEN":
                env["ANTHROPIC_AUTH_TOKEN"] = ""  # It would be sent too, and take precedence.
        # The process ends with the turn, and so would a subagent that it left in the background.
        env.setdefault("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1")
        return env


async def _user_message(prompt: Prompt) -> AsyncIterator[dict[str, Any]]:
    yield {
        "type": "user",
        "uuid": prompt.id,
        "message": {"role": "user", "content": prompt.text},
        "parent_tool_use_id": None,
    }
