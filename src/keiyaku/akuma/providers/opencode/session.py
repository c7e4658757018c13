"""A live OpenCode: ACP to drive it, and its own event stream for what ACP leaves out.

The stream tells when a prompt is taken, what each model call costs, why one failed, how long a
retry will wait, and all that a subagent does or asks.
"""

import asyncio
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from msgspec.structs import replace

from keiyaku.akuma.model.events import Outcome, Usage
from keiyaku.akuma.providers import classify_failure
from keiyaku.akuma.providers.acp.events import tool_events
from keiyaku.akuma.providers.acp.session import AcpAgent
from keiyaku.akuma.providers.base import Emit, Launcher, Prompt, Setup
from keiyaku.akuma.providers.loose_json import Json, table
from keiyaku.akuma.providers.opencode import config, relay
from keiyaku.akuma.providers.opencode.fork import fork
from keiyaku.akuma.providers.opencode.login import OpenCodeLogin
from keiyaku.akuma.providers.opencode.settings import Settings
from keiyaku.akuma.providers.saved_login import copy_server_logins
from keiyaku.akuma.providers.stdio_agent import LONGEST_RETRY_SECONDS, AgentError, as_text

CATCH_UP_SECONDS = 2
KINDS = {"bash": "execute", "edit": "edit", "write": "edit", "apply_patch": "edit"}


class OpenCodeAgent(AcpAgent):
    name = "OpenCode"
    login_hint = "Log in with `opencode auth login`, or set the API key of the model's vendor."

    def __init__(self, setup: Setup, launcher: Launcher, emit: Emit) -> None:
        self._route: Json = {}
        self._listening: bool | None = None  # This is None until the stream opens or fails to.
        self._busy = False
        self._idle = False
        self._point: str | None = None
        # The ids of the user's last message that OpenCode stored, and of the last that a model
        # answered. Ids sort by time.
        self._last_stored = ""
        self._last_answered = ""
        self._error: Outcome | None = None  # The turn's failure, as the stream described it.
        # The failure to report when OpenCode is retrying a call that cannot succeed soon.
        self._futile_retry: Outcome | None = None
        self._reported: set[str] = set()  # A part can be announced more than once.
        self._questions: set[asyncio.Task[None]] = set()
        super().__init__(setup, launcher, emit)

    def furnish(self) -> None:
        settings = Settings(self.setup.birth.archetype, self.launcher.user_env)
        key = settings.key()
        stand_in = None
        if key:
            url, stand_in = self.launcher.route(key.url, key.value)
            options = {"baseURL": url, "apiKey": stand_in}
            self._route = {"provider": {settings.vendor: {"options": options}}}
            self.stand_ins = dict.fromkeys(key.variables, stand_in)
        copy_server_logins(self.launcher, settings.server_logins_file)
        self.keep_copy_of(OpenCodeLogin(settings, stand_in, self.setup, self.launcher))

    async def start(self) -> None:
        setup = self.setup
        launcher = self.launcher
        instructions = launcher.scratch / "system-prompt.md"
        instructions.write_text(setup.system_prompt, encoding="utf-8")
        config.prepare(Path(setup.birth.workdir), launcher.user_env)
        env = config.variables(setup.birth, instructions, launcher.env, self._route)
        if self.conversation and setup.fork_point:
            parent = self.conversation.id
            self.remember(
                await asyncio.to_thread(fork, launcher, setup.argv, env, parent, setup.fork_point)
            )
        through_relay = [os.path.realpath(sys.executable), "-I", "-S", relay.__file__]
        await self.connect([*through_relay, str(launcher.port), *setup.argv, "acp"], env)
        await self.notify(relay.LISTEN)
        await self.wait_until(lambda: self._listening is not None)
        if not self._listening:
            raise AgentError("its event stream would not open")

    async def turn(self) -> Outcome:
        self._point = None
        self._error = None
        self._futile_retry = None
        outcome = await super().turn()
        if self._futile_retry:
            outcome = self._futile_retry
        elif outcome.status == "failed":
            outcome = self._error or outcome
        return replace(outcome, fork_point=self._point)

    async def converse(self) -> Json:
        """A prompt sent during a turn joins it, and all are answered together at its end."""
        self._busy = False
        self._idle = False
        calls = [self.send_prompt()]

        def all_answered() -> bool:
            return all(call.done() for call in calls)

        while not all_answered():
            if self._can_steer():
                self._idle = False
                calls.append(self.send_prompt())
            elif self._can_cancel():
                self._busy = False
                await self.cancel()
            await self.wait_until(lambda: all_answered() or self._can_steer() or self._can_cancel())
        with suppress(TimeoutError):  # A prompt refused outright leaves no mark on the stream.
            caught_up = self.wait_until(lambda: self._idle or not self._listening)
            await asyncio.wait_for(caught_up, CATCH_UP_SECONDS)
        responses = await asyncio.gather(*calls)
        response = responses[-1]
        missed = len(calls) > 1 and self._last_stored > self._last_answered
        if missed and response.get("stopReason") == "end_turn" and not self._must_stop():
            # The last prompt came as the turn ended. OpenCode stored it, but no model has seen it.
            self.prompts.appendleft(Prompt(str(uuid4()), "Attend to my last message."))
            return await self.converse()
        return response

    def _must_stop(self) -> bool:
        return self.interrupted or self._futile_retry is not None

    def _can_steer(self) -> bool:
        # Prompts go one at a time, or OpenCode could store them out of order.
        return bool(self.prompts) and self.unacknowledged is None and not self._must_stop()

    def _can_cancel(self) -> bool:
        # A cancel that comes before OpenCode is busy finds nothing to end.
        return self._must_stop() and self._busy

    def track_progress(self, update: Json) -> None:
        """Do nothing: the event stream tells the same sooner, and more exactly."""

    def on_notification(self, method: str, params: Json) -> None:
        if method == relay.EVENT:
            self._on_event(params["type"], table(params, "properties"))
            self.wake()

    def _on_event(self, kind: str, about: Json) -> None:
        own = about.get("sessionID") == self.session
        match kind, about:
            case "server.connected" | "end", _:
                self._listening = kind != "end"
            case "message.part.updated", {"part": part}:
                self._on_part(part, own)
            case "message.updated", {"info": {"role": "assistant"} as message} if own:
                self._point = message["id"]
                self._last_answered = max(self._last_answered, message["parentID"])
            case "session.status", {"status": {"type": "retry"} as retry}:
                self._on_retry(retry["message"], retry["next"] / 1000)
            case "session.status", {"status": {"type": state}} if own:
                self._busy = state == "busy"
                self._idle = state == "idle" and self.unacknowledged is None
            case "session.error", {"error": {"data": {"message": words} as data}} if own:
                self._error = self.failed(words, data.get("statusCode"))
            case "permission.asked", _ if not own:
                # A subagent's question never comes over ACP, so it would wait for ever.
                question = asyncio.create_task(self._answer_subagent(about))
                self._questions.add(question)
                question.add_done_callback(self._questions.discard)

    def _on_part(self, part: Json, own: bool) -> None:
        if part["id"] in self._reported:
            return
        match part:
            case {"type": "text"} if own and self.unacknowledged:
                if part["text"] != as_text(self.unacknowledged.text):
                    return
                self._last_stored = part["messageID"]
                self.acknowledge()
            case {"type": "step-finish", "tokens": tokens}:
                cache = tokens["cache"]
                read = tokens["input"] + sum(cache.values())
                said = tokens["output"] + tokens["reasoning"]
                self.emit(Usage(read, said, part["cost"], cache["read"], cache["write"]))
            case {"type": "tool", "state": {"status": "completed" | "error"}} if not own:
                self.report(tool_events(_as_call(part["tool"], part["state"])))
            case _:
                return
        self._reported.add(part["id"])

    def _on_retry(self, words: str, next_try: float) -> None:
        """OpenCode retries an empty account, and sleeps through a limit of any length."""
        if classify_failure.kind(words) in ("billing", "login"):
            self._futile_retry = self.failed(words)
        elif next_try - time.time() > LONGEST_RETRY_SECONDS:
            self._futile_retry = Outcome("failed", words, "usage-limit", resets_at=next_try)

    async def _answer_subagent(self, request: Json) -> None:
        subject = table(request, "metadata").get("command") or ", ".join(request["patterns"])
        reply = "reject"
        if await self.allows(f"{request['permission']}: {subject}"):
            reply = "once"
        await self.notify(relay.PERMIT, request=request["id"], reply=reply)


def _as_call(tool: str, state: Json) -> Json:
    """A subagent's tool call, as ACP would have put it."""
    return {
        "kind": KINDS.get(tool, tool),
        "status": state["status"],
        "title": state.get("title", ""),
        "rawInput": state["input"],
        "rawOutput": state,
        "locations": [{"path": state["input"].get("filePath")}],
        "content": [{"content": {"text": state.get("output") or state.get("error", "")}}],
    }
