"""A live Claude Code, driven through its asynchronous SDK."""

import asyncio
import sys
from collections import deque
from collections.abc import AsyncIterator
from typing import Any, cast

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient
from claude_agent_sdk.types import (
    EffortLevel,
    PermissionResult,
    PermissionResultAllow,
    PermissionResultDeny,
)

from keiyaku.akuma.model.events import Outcome
from keiyaku.akuma.providers.base import Emit, Launcher, Prompt, Setup
from keiyaku.akuma.providers.claude.events import Translator, action
from keiyaku.akuma.providers.threaded_agent import ThreadedAgent

READ_TOOLS = ["Read", "Grep", "Glob"]
INTERACTIVE_TOOLS = ["AskUserQuestion", "EnterPlanMode", "ExitPlanMode"]
MAX_MESSAGE = 256 << 20  # The SDK's reader dies on a larger message. Its default is 1 MiB.
START_SECONDS = 45


class ClaudeAgent(ThreadedAgent):
    def __init__(self, setup: Setup, launcher: Launcher, emit: Emit) -> None:
        self._program = launcher.executable(setup.argv)
        self._translator = Translator(setup.conversation, setup.fork_point)
        self._stderr: deque[str] = deque(maxlen=20)
        super().__init__(setup, launcher, emit)

    async def serve(self) -> None:
        while True:
            await self.begin_turn()
            await self._run_process(self.prompts[0].schema)

    async def _run_process(self, schema: dict[str, Any] | None) -> None:
        """Run Claude Code until a prompt has another schema, which it takes only as it starts."""
        async with (
            asyncio.timeout(START_SECONDS) as starting,
            ClaudeSDKClient(self._options(schema)) as client,
        ):
            starting.reschedule(None)
            reading = asyncio.create_task(self._read(client))
            writing = asyncio.create_task(self._write(client, schema))
            try:
                done, _ = await asyncio.wait(
                    [reading, writing], return_when=asyncio.FIRST_COMPLETED
                )
            finally:
                reading.cancel()
                writing.cancel()
            done.pop().result()

    async def _write(self, client: ClaudeSDKClient, schema: dict[str, Any] | None) -> None:
        """Pass on prompts and interrupts, and return when the next prompt has another schema."""
        while True:
            await self.wait_until(lambda: self.prompts or self._must_interrupt())
            if not self.prompts:
                self._translator.interrupted = True
                await client.interrupt()
                continue
            if self.prompts[0].schema != schema:
                return
            prompt = self.prompts.popleft()
            self.in_turn = True
            self._translator.unacknowledged.add(prompt.id)
            await client.query(_user_message(prompt))

    def _must_interrupt(self) -> bool:
        if self._translator.interrupted:
            return False
        return self.interrupted or self._translator.futile_retry is not None

    async def _read(self, client: ClaudeSDKClient) -> None:
        async for message in client.receive_messages():
            for event in self._translator.translate(message):
                if isinstance(event, Outcome):
                    self.end_turn(event)
                    # Claude Code starts another turn by itself for a prompt that came too late.
                    self.in_turn = bool(self._translator.unacknowledged)
                else:
                    self.emit(event)
            if self._must_interrupt():
                self.wake()
        raise EOFError("it exited in the middle of the conversation")

    async def _can_use_tool(
        self, tool: str, arguments: dict[str, Any], _: object
    ) -> PermissionResult:
        if self.setup.birth.mode != "guarded":
            return PermissionResultAllow()
        # On an interrupt, Claude Code withdraws the question itself. A denial from us could
        # reach it first, and the model would then carry on.
        if await self.ask_permission(action(tool, arguments), interruptible=False):
            return PermissionResultAllow()
        return PermissionResultDeny(message="The user denied this.")

    def explain(self, error: Exception) -> Outcome:
        words = "\n".join(self._stderr) or str(error)
        if isinstance(error, TimeoutError):
            words = f"it said nothing in {START_SECONDS}s. Try `claude` by hand.\n{words}".strip()
        if self._translator.started:
            return Outcome("failed", f"Claude Code stopped: {words}", "agent")
        return self._translator.false_start(words)

    def _options(self, schema: dict[str, Any] | None) -> ClaudeAgentOptions:
        birth = self.setup.birth
        archetype = birth.archetype
        options = ClaudeAgentOptions(
            cli_path=self._program,
            cwd=birth.workdir,
            env=self._env(),
            model=archetype.model,
            effort=cast(EffortLevel | None, archetype.effort),
            fork_session=self._translator.fork_point is not None,
            resume_session_at=self._translator.fork_point,
            max_budget_usd=self.setup.budget_usd,
            add_dirs=list(birth.writable),
            # `bypassPermissions` exits when run as root; allowing each request does as well.
            permission_mode="acceptEdits",
            can_use_tool=self._can_use_tool,
            disallowed_tools=INTERACTIVE_TOOLS,
            include_partial_messages=True,  # These carry the tokens of each model call.
            verbatim_prompts=True,  # A prompt is text, with no slash commands or @file mentions.
            extra_args={"replay-user-messages": None},  # The echo acknowledges a prompt.
            max_buffer_size=MAX_MESSAGE,
            stderr=self._stderr.append,
        )
        if self._translator.conversation:
            options.resume = self._translator.conversation.id
        if schema:
            options.output_format = {"type": "json_schema", "schema": schema}
        self._restrict(options)
        self._set_system_prompt(options)
        return options

    def _restrict(self, options: ClaudeAgentOptions) -> None:
        birth = self.setup.birth
        if birth.mode == "guarded" and sys.platform == "darwin":
            # On Linux, Claude Code's sandbox is bubblewrap. If that worked here, the worker
            # would be confined rather than guarded.
            options.sandbox = {"enabled": True, "autoAllowBashIfSandboxed": True}
        if birth.readonly and birth.mode != "confined":
            options.tools = READ_TOOLS
        # MCP servers act outside `tools`, and a remote one outside any sandbox.
        options.strict_mcp_config = birth.readonly

    def _set_system_prompt(self, options: ClaudeAgentOptions) -> None:
        birth = self.setup.birth
        if birth.forked_from:
            # A fork would otherwise keep its parent's prompt, which names the parent's directory.
            options.extra_args["system-prompt-snapshot"] = "off"
        path = self.launcher.scratch / "system-prompt.md"
        path.write_text(self.setup.system_prompt, encoding="utf-8")
        if birth.archetype.system_prompt_mode == "replace":
            options.system_prompt = {"type": "file", "path": str(path)}
        else:
            options.system_prompt = {"type": "preset", "preset": "claude_code"}
            options.extra_args["append-system-prompt-file"] = str(path)

    def _env(self) -> dict[str, str]:
        archetype = self.setup.birth.archetype
        env = dict(self.launcher.env)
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
