"""A live OpenCode: ACP to drive it, and its own event stream for what ACP leaves out.

That is when a prompt is taken, what each model call costs, why one failed, how long a retry will
wait, and all that a subagent does or asks.
"""

import asyncio
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from uuid import uuid4

from msgspec.structs import replace

from keiyaku.akuma.model.events import Outcome, Usage
from keiyaku.akuma.providers import classify_failure
from keiyaku.akuma.providers.acp.events import tool_events
from keiyaku.akuma.providers.acp.session import AcpAgent
from keiyaku.akuma.providers.base import Emit, Launcher, Prompt, Setup
from keiyaku.akuma.providers.opencode import config
from keiyaku.akuma.providers.opencode.fork import fork
from keiyaku.akuma.providers.opencode.server import Server
from keiyaku.akuma.providers.stdio_agent import PATIENCE_SECONDS, Json, Rebuff, as_text
from keiyaku.akuma.providers.vendors import table

CATCH_UP_SECONDS = 2
KINDS = {"bash": "execute", "edit": "edit", "write": "edit", "apply_patch": "edit"}


class OpenCodeAgent(AcpAgent):
    name = "OpenCode"
    login_hint = "Log in with `opencode auth login`, or set the API key of the model's vendor."

    def __init__(self, setup: Setup, launcher: Launcher, emit: Emit) -> None:
        self._server = Server()
        self._listening: bool | None = None  # None until the stream opens
        self._busy = self._idle = False
        self._point: str | None = None
        self._heard = self._answered = ""  # The ids, which sort by time, of the user's messages.
        self._error: Outcome | None = None  # as the stream told it
        self._given_up: Outcome | None = None
        self._reported: set[str] = set()  # A part can be announced more than once.
        self._questions: set[asyncio.Task[None]] = set()
        super().__init__(setup, launcher, emit)

    async def start(self) -> None:
        setup, launcher = self.setup, self.launcher
        instructions = launcher.scratch / "system-prompt.md"
        instructions.write_text(setup.system_prompt, encoding="utf-8")
        config.prepare(Path(setup.birth.workdir), launcher.env)
        env = config.variables(setup.birth, instructions, launcher.env)
        if self.conversation and setup.fork_point:
            parent = self.conversation.id
            self.remember(
                await asyncio.to_thread(fork, launcher, setup.argv, env, parent, setup.fork_point)
            )
        await self.connect([*setup.argv, "acp", *self._server.flags], env | self._server.env)
        threading.Thread(target=self._listen, daemon=True).start()
        await self.until(lambda: self._listening is not None)
        if not self._listening:
            raise Rebuff("its event stream would not open")

    async def turn(self) -> Outcome:
        self._point = self._error = self._given_up = None
        outcome = await super().turn()
        if self._given_up:
            outcome = self._given_up
        elif outcome.status == "failed":
            outcome = self._error or outcome
        return replace(outcome, fork_point=self._point)

    async def converse(self) -> Json:
        """A prompt sent during a turn joins it, and all are answered together at its end."""
        self._busy = self._idle = False
        calls = [self.prompt()]

        def over() -> bool:
            return all(call.done() for call in calls)

        def stopping() -> bool:
            return self.interrupted or self._given_up is not None

        def steered() -> bool:  # One at a time, or they could be stored out of order.
            return bool(self.prompts) and self.awaited is None and not stopping()

        while not over():
            if steered():
                self._idle = False
                calls.append(self.prompt())
            elif stopping() and self._busy:  # Before it is busy, a cancel finds nothing to end.
                self._busy = False
                await self.cancel()
            await self.until(lambda: over() or steered() or (stopping() and self._busy))
        with suppress(TimeoutError):  # A prompt refused outright leaves no mark on the stream.
            caught_up = self.until(lambda: self._idle or not self._listening)
            await asyncio.wait_for(caught_up, CATCH_UP_SECONDS)
        response = (await asyncio.gather(*calls))[-1]
        missed = len(calls) > 1 and self._heard > self._answered
        if missed and response.get("stopReason") == "end_turn" and not stopping():
            # It came after OpenCode's last look: stored, but shown to no model.
            self.prompts.appendleft(Prompt(str(uuid4()), "Attend to my last message."))
            return await self.converse()
        return response

    def notice(self, update: Json) -> None:
        """The stream tells both sooner and more exactly."""

    def _listen(self) -> None:
        try:
            for event in self._server.events():
                self.soon(partial(self._hear, event["type"], table(event, "properties")))
        finally:
            self.soon(partial(self._hear, "end", {}))

    def _hear(self, kind: str, about: Json) -> None:
        own = about.get("sessionID") == self.session
        match kind, about:
            case "server.connected" | "end", _:
                self._listening = kind != "end"
            case "message.part.updated", {"part": part}:
                self._hear_part(part, own)
            case "message.updated", {"info": {"role": "assistant"} as message} if own:
                self._point = message["id"]
                self._answered = max(self._answered, message["parentID"])
            case "session.status", {"status": {"type": "retry"} as retry}:
                self._consider(retry["message"], retry["next"] / 1000)
            case "session.status", {"status": {"type": state}} if own:
                self._busy = state == "busy"
                self._idle = state == "idle" and self.awaited is None
            case "session.error", {"error": {"data": {"message": words} as data}} if own:
                self._error = self.failed(words, data.get("statusCode"))
            case "permission.asked", _ if not own:  # Over ACP, it would wait for ever.
                question = asyncio.create_task(self._answer_subagent(about))
                self._questions.add(question)
                question.add_done_callback(self._questions.discard)

    def _hear_part(self, part: Json, own: bool) -> None:
        if part["id"] in self._reported:
            return
        match part:
            case {"type": "text"} if own and self.awaited:
                if part["text"] != as_text(self.awaited.text):
                    return
                self._heard = part["messageID"]
                self.acknowledge()
            case {"type": "step-finish", "tokens": tokens}:
                read = tokens["input"] + sum(tokens["cache"].values())
                self.emit(Usage(read, tokens["output"] + tokens["reasoning"], part["cost"]))
            case {"type": "tool", "state": {"status": "completed" | "error"}} if not own:
                self.report(tool_events(_as_call(part["tool"], part["state"])))
            case _:
                return
        self._reported.add(part["id"])

    def _consider(self, words: str, next_try: float) -> None:
        """OpenCode retries an empty account, and sleeps through a limit of any length."""
        if classify_failure.kind(words) in ("billing", "login"):
            self._given_up = self.failed(words)
        elif next_try - time.time() > PATIENCE_SECONDS:
            self._given_up = Outcome("failed", words, "usage-limit", resets_at=next_try)

    async def _answer_subagent(self, request: Json) -> None:
        subject = table(request, "metadata").get("command") or ", ".join(request["patterns"])
        allowed = await self.allows(f"{request['permission']}: {subject}")
        await asyncio.to_thread(self._server.permit, request["id"], allowed)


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
