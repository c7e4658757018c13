"""A live conversation over the Agent Client Protocol."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from uuid import uuid4

from acp import PROTOCOL_VERSION, RequestError
from acp.connection import Connection

from keiyaku.akuma.model.events import Acknowledged, Event, Outcome, PermissionRequest, Usage
from keiyaku.akuma.providers.acp.events import Translator, action
from keiyaku.akuma.providers.base import Emit, Launcher, Prompt, Setup
from keiyaku.akuma.providers.stdio_agent import Dialogue, Json, Rebuff, as_text
from keiyaku.akuma.providers.vendors import table

AUTH_REQUIRED = RequestError.auth_required().code
SIGNS_OF_WORK = ("agent_message_chunk", "agent_thought_chunk", "tool_call", "plan")


class AcpAgent(Dialogue):
    name = "The agent"
    login_hint = "Run the agent in a terminal and log in, or name its key in `apiKeyEnv`."

    def __init__(self, setup: Setup, launcher: Launcher, emit: Emit) -> None:
        self.session = ""
        self.translator: Translator | None = None  # None between turns, as when history replays
        self.awaited: Prompt | None = None
        self._verdicts: dict[str, bool] = {}
        super().__init__(setup, launcher, emit)

    def permit(self, request: str, allowed: bool) -> None:
        self.soon(lambda: self._verdicts.update({request: allowed}))

    async def start(self) -> None:
        await self.connect(self.setup.argv)

    async def connect(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> None:
        reader, writer = await self.spawn(argv, env)
        self._connection = Connection(self._receive, writer, reader)
        hello = await self.request("initialize", protocolVersion=PROTOCOL_VERSION)
        opened = await self._open(table(hello, "agentCapabilities"))
        archetype = self.setup.birth.archetype
        if archetype.model:
            opened = await self._choose(opened, "model", archetype.model)
        if archetype.effort:
            await self._choose(opened, "thought_level", archetype.effort)
        self.remember(self.session)

    async def request(self, method: str, **params: object) -> Json:
        try:
            return table(await self._connection.send_request(method, params))
        except RequestError as error:
            data = table(error.data)
            details = data.get("details") or data.get("message")
            words = f"{error}: {details}" if details else str(error)
            if error.code == AUTH_REQUIRED and "authentication required" not in words.lower():
                words = f"Authentication required: {words}"
            # Gemini CLI passes on the model's HTTP status as the code.
            raise Rebuff(f"{error.code} {words}" if 400 <= error.code < 600 else words) from error

    async def _open(self, abilities: Json) -> Json:
        place = {"cwd": self.setup.birth.workdir, "mcpServers": []}
        if self.conversation is None:
            opened = await self.request("session/new", **place)
            self.session = opened["sessionId"]
            return opened
        self.session = self.conversation.id
        if table(abilities, "sessionCapabilities").get("resume") is not None:
            return await self.request("session/resume", sessionId=self.session, **place)
        if abilities.get("loadSession"):
            return await self.request("session/load", sessionId=self.session, **place)
        raise Rebuff("it offers no way to load a conversation")

    async def _choose(self, state: Json, category: str, value: str) -> Json:
        for option in state.get("configOptions") or ():
            if option.get("category") == category:
                choice = {"configId": option["id"], "value": value}
                return await self.request(
                    "session/set_config_option", sessionId=self.session, **choice
                )
        if category == "model" and state.get("models"):
            await self.request("session/set_model", sessionId=self.session, modelId=value)
            return state
        raise Rebuff(f"it offers no choice of {category.replace('_', ' ')}, so not {value!r}")

    async def turn(self) -> Outcome:
        translator = self.translator = Translator()
        try:
            stop = (await self.converse()).get("stopReason")
        except Rebuff as error:
            return Outcome("interrupted") if self.interrupted else self.failed(str(error))
        finally:
            self.report(translator.flush())
            self.translator = self.awaited = None
        if stop == "end_turn":
            return Outcome("answered", translator.answer)
        if stop == "cancelled":
            return Outcome("interrupted")
        return Outcome(
            "failed", f"{self.name} stopped early ({stop}): {translator.answer}", "model"
        )

    async def converse(self) -> Json:
        """Hand over the turn's prompts, and return the agent's last response."""
        assert self.conversation
        # ACP has no system prompt, so the instructions lead the first message.
        call = self.prompt("" if self.conversation.notes else self.setup.system_prompt)
        await self.until(lambda: call.done() or self.interrupted)
        if not call.done():
            await asyncio.sleep(0)  # The prompt goes out first.
            await self.cancel()
        response = await call
        self.acknowledge()
        self._count_tokens(response)
        return response

    def prompt(self, preamble: str = "") -> asyncio.Task[Json]:
        self.awaited = self.prompts.popleft()
        text = as_text("\n\n".join(filter(None, [preamble, self.awaited.text])))
        blocks = [{"type": "text", "text": text}]
        call = asyncio.create_task(
            self.request("session/prompt", sessionId=self.session, prompt=blocks)
        )
        call.add_done_callback(lambda _: self.stir())
        return call

    async def cancel(self) -> None:
        await self._connection.send_notification("session/cancel", {"sessionId": self.session})

    def acknowledge(self) -> None:
        if self.awaited:
            self.remember(self.session, prompted=True)
            self.emit(Acknowledged(self.awaited.id))
            self.awaited = None
            self.stir()

    def report(self, events: Iterable[Event]) -> None:
        for event in events:
            self.emit(event)

    def notice(self, update: Json) -> None:
        """Draw from an update whether the prompt was taken, and what has been spent."""
        if update.get("sessionUpdate") in SIGNS_OF_WORK:
            self.acknowledge()
        elif (cost := table(update, "cost")).get("currency") == "USD" and self.conversation:
            self.acknowledge()
            total, before = cost["amount"], self.conversation.notes.get("cost_usd", 0.0)
            self.remember(self.session, cost_usd=total)
            self.emit(Usage(0, 0, total - before if total >= before else total))

    async def allows(self, what: str) -> bool:
        if self.setup.birth.mode != "guarded":
            return True
        request = str(uuid4())
        self.emit(PermissionRequest(request, what))
        await self.until(lambda: request in self._verdicts or self.interrupted)
        return self._verdicts.pop(request, False)

    def _count_tokens(self, response: Json) -> None:
        if usage := table(response, "usage"):
            self.emit(Usage(usage.get("inputTokens") or 0, usage.get("outputTokens") or 0))
        elif quota := table(response, "_meta", "quota", "token_count"):  # Gemini CLI's
            self.emit(Usage(quota.get("input_tokens") or 0, quota.get("output_tokens") or 0))

    async def _receive(self, method: str, params: Any, is_notification: bool) -> Json | None:
        if method == "session/request_permission":
            return {"outcome": await self._decide(params["toolCall"], params["options"])}
        if not is_notification:
            raise RequestError.method_not_found(method)
        if method == "session/update" and self.translator and params["sessionId"] == self.session:
            self.notice(params["update"])
            self.report(self.translator.translate(params["update"]))
        return None

    async def _decide(self, call: Json, options: list[Json]) -> Json:
        if self.translator:
            self.notice({"sessionUpdate": "tool_call"})
            call = self.translator.amend(call)
        # One approval serves once, so "always" is never chosen.
        wanted = "allow_once" if await self.allows(action(call)) else "reject_once"
        chosen = next((option for option in options if option["kind"] == wanted), None)
        if chosen is None or self.interrupted:
            return {"outcome": "cancelled"}
        return {"outcome": "selected", "optionId": chosen["optionId"]}
