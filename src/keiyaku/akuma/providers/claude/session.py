"""A live Claude Code, driven through its asynchronous SDK."""

import asyncio
import json
import sys
from collections import deque
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any, cast

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient
from claude_agent_sdk.types import (
    EffortLevel,
    PermissionResult,
    PermissionResultAllow,
    PermissionResultDeny,
)

from keiyaku.akuma.model.events import Outcome
from keiyaku.akuma.model.variables import MAILBOX_VARIABLE
from keiyaku.akuma.providers.base import Emit, Launcher, Prompt, Setup
from keiyaku.akuma.providers.claude.config import WORKERS_TOKEN
from keiyaku.akuma.providers.claude.events import Translator, action
from keiyaku.akuma.providers.claude.login import ConfinedLogin, advice
from keiyaku.akuma.providers.claude.outside import NoLogin
from keiyaku.akuma.providers.threaded_agent import ThreadedAgent

READ_TOOLS = ["Read", "Grep", "Glob"]
INTERACTIVE_TOOLS = ["AskUserQuestion", "EnterPlanMode", "ExitPlanMode"]
MAX_MESSAGE = 256 << 20  # The SDK's reader dies on a larger message. Its default is 1 MiB.
START_SECONDS = 45
# On Linux, Claude Code's sandbox is bubblewrap, and whoever has that has no need to be asked.
HAS_OWN_SANDBOX = sys.platform == "darwin"


class ClaudeAgent(ThreadedAgent):
    def __init__(self, setup: Setup, launcher: Launcher, emit: Emit) -> None:
        self._program = launcher.executable(setup.argv)
        self._translator = Translator(
            setup.conversation, setup.fork_point, advice(launcher.user_env)
        )
        self._stderr: deque[str] = deque(maxlen=20)
        self._login: ConfinedLogin | None = None
        if setup.birth.mode == "confined":
            self._login = ConfinedLogin(setup.birth, launcher)
        super().__init__(setup, launcher, emit)

    async def serve(self) -> None:
        await self.begin_turn()
        try:
            if self._login:
                await self.run_in_thread(self._login.open)
            while True:
                await self._run_process(self.prompts[0].schema)
                await self.begin_turn()
        finally:
            if self._login:
                self._login.close()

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
        if isinstance(error, NoLogin):
            return Outcome("failed", str(error), "login")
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
        if self._login:
            options.settings = str(self._write_settings(self._login))
        self._restrict(options)
        self._set_system_prompt(options)
        return options

    def _write_settings(self, login: ConfinedLogin) -> Path:
        """Variables go here too, or a project's settings could send the login elsewhere."""
        path = self.launcher.scratch / "settings.json"
        path.write_text(json.dumps({**login.settings, "env": login.env}), encoding="utf-8")
        return path

    def _restrict(self, options: ClaudeAgentOptions) -> None:
        birth = self.setup.birth
        if birth.mode == "guarded" and HAS_OWN_SANDBOX:
            options.sandbox = {"enabled": True, "autoAllowBashIfSandboxed": True}
            # A `keiyaku` command in there speaks to the supervisor through the mailbox.
            options.add_dirs.append(self.launcher.env[MAILBOX_VARIABLE])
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
        env = dict(self.launcher.env)
        if self._login:
            env |= self._login.env
            # With this set, it keeps all its files there, and on macOS it does not take the
            # user's item in the Keychain for its own.
            env.setdefault("CLAUDE_CONFIG_DIR", f"{env['HOME']}/.claude")
            env["CLAUDE_CODE_TMPDIR"] = env.get("TMPDIR", "/tmp")
        else:
            env |= self._unconfined_login(env)
        # The process ends with the turn, and so would a subagent that it left in the background.
        env.setdefault("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1")
        return env

    def _unconfined_login(self, given: Mapping[str, str]) -> dict[str, str]:
        archetype = self.setup.birth.archetype
        env = {}
        if archetype.base_url:
            env["ANTHROPIC_BASE_URL"] = archetype.base_url
        if archetype.api_key_env:
            env["ANTHROPIC_API_KEY"] = given[archetype.api_key_env]
            if archetype.api_key_env != "ANTHROPIC_AUTH_TOKEN":
                env["ANTHROPIC_AUTH_TOKEN"] = ""  # It would be sent too, and take precedence.
        if given.get(WORKERS_TOKEN) and not given.get("CLAUDE_CODE_OAUTH_TOKEN"):
            env["CLAUDE_CODE_OAUTH_TOKEN"] = given[WORKERS_TOKEN]
        return env


async def _user_message(prompt: Prompt) -> AsyncIterator[dict[str, Any]]:
    yield {
        "type": "user",
        "uuid": prompt.id,
        "message": {"role": "user", "content": prompt.text},
        "parent_tool_use_id": None,
    }
