"""A live Codex. Its SDK blocks on each request, and reads the replies on a thread of its own."""

import asyncio
import os
import sys
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from openai_codex.client import CodexClient, CodexConfig
from openai_codex.errors import CodexError, JsonRpcError
from openai_codex.models import Notification, UnknownNotification

from keiyaku.akuma.model.events import Failure, Outcome
from keiyaku.akuma.providers.base import Emit, Launcher, Prompt, Setup
from keiyaku.akuma.providers.codex import options
from keiyaku.akuma.providers.codex.account import Account
from keiyaku.akuma.providers.codex.events import FIXES, Translator
from keiyaku.akuma.providers.loose_json import Json
from keiyaku.akuma.providers.saved_login import LoginError
from keiyaku.akuma.providers.threaded_agent import ThreadedAgent
from keiyaku.errors import Refused

START_SECONDS = 45
APPROVALS = ("item/commandExecution/requestApproval", "item/fileChange/requestApproval")
DECISIONS = {True: "accept", False: "decline", None: "cancel"}
# The replies to questions that nobody is there to answer.
REFUSALS: dict[str, Json] = {
    "item/permissions/requestApproval": {"permissions": {}, "scope": "turn"},
    "item/tool/requestUserInput": {"answers": {}},
    "mcpServer/elicitation/request": {"action": "decline"},
}


class Client(CodexClient):
    """Passes on notifications in their order. The SDK would sort them into a queue per turn."""

    on_notification: Callable[[str, Json], None]

    def _coerce_notification(self, method: str, params: object) -> Notification:
        if not isinstance(params, dict):
            params = {}
        self.on_notification(method, params)
        return Notification(method, UnknownNotification({}))

    def call(self, method: str, params: Json) -> Any:
        return self._request_raw(method, params)

    def raise_when_gone(self) -> None:
        """Block until the SDK's reader ends, and raise whatever ended it."""
        while True:
            self.next_notification()

    def last_words(self) -> str:
        if self._stderr_thread:
            self._stderr_thread.join(0.5)
        return self._stderr_tail(20)


class CodexAgent(ThreadedAgent):
    def __init__(self, setup: Setup, launcher: Launcher, emit: Emit) -> None:
        self._translator = Translator(setup.conversation)
        self._outcomes: deque[Outcome] = deque()  # These have not been reported yet.
        self._sent: dict[str, Prompt] = {}
        self._turn: str | None = None
        self._interrupt_sent = False
        self._stage: Failure = "start"  # The kind of failure that an error would be now.
        self._account: Account | None = None
        env = dict(launcher.env)
        if setup.birth.mode == "confined":
            self._account = Account(setup, launcher)
            env |= self._account.env
        config = CodexConfig(
            launch_args_override=(str(launcher.executable(setup.argv)), "app-server"),
            cwd=setup.birth.workdir,
            env=env,
            client_name="keiyaku",
            client_title="Keiyaku",
        )
        self._client = Client(config, self._on_request)
        self._client.on_notification = self._on_notification
        self._client.start()
        super().__init__(setup, launcher, emit)

    def close(self) -> None:
        super().close()
        if self._account:
            self._account.close()
        with suppress(OSError):  # Codex has gone already.
            self._client.close()

    def _on_request(self, method: str, params: Json | None) -> Json:
        """Answer a question from Codex, on the SDK's reader thread.

        The SDK reads nothing until this returns, not even the reply to an interrupt. So both an
        interrupt and the end of the loop cancel the question.
        """
        if method == "account/chatgptAuthTokens/refresh" and self._account:
            return self._account.replace_rejected_token()
        if method not in APPROVALS or params is None:
            return REFUSALS.get(method, {})
        question = self.ask_permission(self._translator.action(params))
        try:
            allowed = asyncio.run_coroutine_threadsafe(question, self.loop).result()
        except (CancelledError, RuntimeError):  # The loop is closing, or has closed.
            allowed = None
        return {"decision": DECISIONS[allowed]}

    def _on_notification(self, method: str, params: Json) -> None:
        """Report what Codex did, on the SDK's reader thread."""
        for event in self._translator.translate(method, params):
            if isinstance(event, Outcome):
                self.call_soon(partial(self._outcomes.append, event))
            else:
                self.emit(event)
        if method == "error" and self._translator.futile_retry:
            self.call_soon(self.wake)

    async def serve(self) -> None:
        gone = self.start_in_thread(self._client.raise_when_gone)
        await asyncio.wait_for(self.run_in_thread(self._client.initialize), START_SECONDS)
        if self._account:
            await self.run_in_thread(partial(self._account.log_in, self._call_for_login))
        await self._open_thread()
        self._stage = "agent"
        while True:
            await self.wait_until(
                lambda: self._outcomes or self.prompts or self._must_interrupt() or gone.done()
            )
            if self._outcomes:
                await self._conclude(self._outcomes.popleft())
            elif self.prompts:
                prompt = self.prompts.popleft()
                self._sent[prompt.id] = prompt
                self._translator.unacknowledged.add(prompt.id)
                await self._offer(prompt)
            elif gone.done():
                gone.result()
            else:
                await self._send_interrupt()

    def _call_for_login(self, method: str, params: Json) -> None:
        try:
            self._client.call(method, params)
        except CodexError as error:
            raise LoginError(f"Codex refused the login: {error}\n{FIXES['login']}") from error

    async def _open_thread(self) -> None:
        """Start, resume or fork a thread, which is what Codex calls a conversation."""
        setup = self.setup
        sandboxed = options.needs_own_sandbox(setup.birth) and await self._sandbox_works()
        route: Json = {}
        if self._account:
            route = self._account.config
        params = options.thread(setup, self.launcher, route, sandboxed=sandboxed)
        if not params["modelProvider"] and not route and await self._lacks_login():
            self._stage = "login"
            raise Refused("no-login", f"Codex is not logged in.\n{FIXES['login']}")
        method = "thread/start"
        if setup.conversation:
            self._stage = "resume"
            method = "thread/resume"
            params |= {"threadId": setup.conversation.id, "excludeTurns": True}
        if setup.fork_point:
            method = "thread/fork"
            params["lastTurnId"] = setup.fork_point
        try:
            opened = await self._request(method, params)
        except JsonRpcError:
            if not setup.conversation or setup.birth.mode != "confined":
                raise
            await self.run_in_thread(self._repoint_index)
            opened = await self._request(method, params)
        self._translator.thread = opened["thread"]["id"]
        self._translator.model = opened.get("model")
        if setup.fork_point and not setup.birth.bare:
            await self._request_on_thread("thread/inject_items", options.new_instructions(setup))

    def _repoint_index(self) -> None:
        script = Path(__file__).with_name("repoint.py")
        argv = [os.path.realpath(sys.executable), "-I", "-S", str(script)]
        self.launcher.spawn(argv).communicate()

    async def _lacks_login(self) -> bool:
        try:
            found = await self._request("account/read", {})
        except JsonRpcError:  # The turn will show whether a login is missing.
            return False
        return bool(found["requiresOpenaiAuth"] and not found["account"])

    async def _sandbox_works(self) -> bool:
        probe = {"command": ["true"], "sandboxPolicy": {"type": "readOnly"}}
        try:
            result = await self._request("command/exec", probe)
        except JsonRpcError:
            return False
        return bool(result["exitCode"] == 0)

    async def _offer(self, prompt: Prompt) -> None:
        """Start a turn with the prompt, or add it to the turn that is running."""
        self.in_turn = True
        params = options.turn(prompt)
        if self._turn is None:
            started = await self._request_on_thread("turn/start", params)
            self._turn = started["turn"]["id"]
            return
        with suppress(JsonRpcError):  # The turn has just ended, so `_conclude` offers it again.
            await self._request_on_thread("turn/steer", params | {"expectedTurnId": self._turn})

    def _must_interrupt(self) -> bool:
        if self._turn is None or self._interrupt_sent:
            return False
        return self.interrupted or self._translator.futile_retry is not None

    async def _send_interrupt(self) -> None:
        self._interrupt_sent = True
        with suppress(JsonRpcError):  # The turn has just ended.
            await self._request_on_thread("turn/interrupt", {"turnId": self._turn})

    async def _conclude(self, outcome: Outcome) -> None:
        """Report a turn's end, and start another turn for the prompts that it never took."""
        self._turn = None
        self._interrupt_sent = False
        if outcome.status == "interrupted":  # An interrupt leaves Codex's commands running.
            await self._request_on_thread("thread/backgroundTerminals/clean", {})
        self.end_turn(outcome)
        unacknowledged = self._translator.unacknowledged
        self._sent = {key: sent for key, sent in self._sent.items() if key in unacknowledged}
        if outcome.status != "failed":
            for prompt in self._sent.values():
                await self._offer(prompt)

    async def _request(self, method: str, params: Json) -> Any:
        return await self.run_in_thread(partial(self._client.call, method, params))

    async def _request_on_thread(self, method: str, params: Json) -> Any:
        return await self._request(method, params | {"threadId": self._translator.thread})

    def explain(self, error: Exception) -> Outcome:
        if isinstance(error, LoginError):
            return Outcome("failed", str(error), "login")
        if isinstance(error, Refused):
            return Outcome("failed", str(error), self._stage)
        words = self._describe(error)
        if self._stage == "start":
            text = f"Codex did not start: {words}"
        elif self._stage == "resume":
            text = f"Codex could not resume: {words}\nIf its thread is lost, call a new worker."
        else:
            text = f"Codex stopped: {words}"
        return Outcome("failed", text, self._stage)

    def _describe(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"it said nothing in {START_SECONDS}s. Try `codex` by hand."
        if isinstance(error, JsonRpcError):
            return error.message
        if isinstance(error, CodexError | OSError):  # The process has gone.
            return self._client.last_words() or repr(error)
        return repr(error)
