"""A live conversation over the Agent Client Protocol."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from acp import PROTOCOL_VERSION, RequestError
from acp.connection import Connection

from keiyaku.akuma.model.events import Acknowledged, Event, Outcome, Usage
from keiyaku.akuma.providers import user_files
from keiyaku.akuma.providers.acp import gemini
from keiyaku.akuma.providers.acp.events import Translator, action
from keiyaku.akuma.providers.base import Emit, Launcher, Prompt, Setup
from keiyaku.akuma.providers.loose_json import Json, table
from keiyaku.akuma.providers.stdio_agent import AgentError, StdioAgent, as_text

AUTH_REQUIRED = RequestError.auth_required().code
SIGNS_OF_WORK = ("agent_message_chunk", "agent_thought_chunk", "tool_call", "plan")


class AcpAgent(StdioAgent):
    name = "The agent"
    login_hint = "Run the agent in a terminal and log in, or name its key in `apiKeyEnv`."

    def __init__(self, setup: Setup, launcher: Launcher, emit: Emit) -> None:
        self.session = ""
        # This is None between turns, so the history that a resume replays is not reported again.
        self.translator: Translator | None = None
        self.unacknowledged: Prompt | None = None  # The agent has shown no sign of taking this.
        super().__init__(setup, launcher, emit)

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
            raise AgentError(_describe_request_error(error)) from error

    async def notify(self, method: str, **params: object) -> None:
        await self._connection.send_notification(method, params)

    def on_notification(self, method: str, params: Json) -> None:
        """Take a notification that ACP does not define."""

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
        raise AgentError("it offers no way to load a conversation")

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
        raise AgentError(f"it offers no choice of {category.replace('_', ' ')}, so not {value!r}")

    async def turn(self) -> Outcome:
        translator = Translator()
        self.translator = translator
        try:
            response = await self.converse()
        except AgentError as error:
            if self.interrupted:
                return Outcome("interrupted")
            return self.failed(str(error))
        finally:
            self.report(translator.flush())
            self.translator = None
            self.unacknowledged = None
        stop = response.get("stopReason")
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
        if self.conversation.notes:
            call = self.send_prompt()
        else:  # ACP has no system prompt, so the instructions lead the first message.
            call = self.send_prompt(self.setup.system_prompt)
        await self.wait_until(lambda: call.done() or self.interrupted)
        if not call.done():
            await asyncio.sleep(0)  # The prompt goes out first.
            await self.cancel()
        response = await call
        self.acknowledge()
        self._count_tokens(response)
        return response

    def send_prompt(self, preamble: str = "") -> asyncio.Task[Json]:
        """Send the next prompt. The task ends when the agent has finished with it."""
        prompt = self.prompts.popleft()
        self.unacknowledged = prompt
        text = "\n\n".join(part for part in (preamble, prompt.text) if part)
        blocks = [{"type": "text", "text": as_text(text)}]
        call = asyncio.create_task(
            self.request("session/prompt", sessionId=self.session, prompt=blocks)
        )
        call.add_done_callback(lambda _: self.wake())
        return call

    async def cancel(self) -> None:
        await self.notify("session/cancel", sessionId=self.session)

    def acknowledge(self) -> None:
        if self.unacknowledged:
            self.remember(self.session, prompted=True)
            self.emit(Acknowledged(self.unacknowledged.id))
            self.unacknowledged = None
            self.wake()

    def report(self, events: Iterable[Event]) -> None:
        for event in events:
            self.emit(event)

    def track_progress(self, update: Json) -> None:
        """Learn from an update whether the prompt was taken, and what has been spent."""
        cost = table(update, "cost")
        if update.get("sessionUpdate") in SIGNS_OF_WORK:
            self.acknowledge()
        elif cost.get("currency") == "USD":
            self.acknowledge()
            self._count_cost(cost["amount"])

    async def allows(self, what: str) -> bool:
        if self.setup.birth.mode != "guarded":
            return True
        return bool(await self.ask_permission(what))

    def _count_cost(self, total: float) -> None:
        assert self.conversation
        before = self.conversation.notes.get("cost_usd", 0.0)
        self.remember(self.session, cost_usd=total)
        if total >= before:
            self.emit(Usage(0, 0, total - before))
        else:  # The agent has started its count again.
            self.emit(Usage(0, 0, total))

    def _count_tokens(self, response: Json) -> None:
        usage = table(response, "usage")
        quota = table(response, "_meta", "quota", "token_count")  # Gemini CLI reports here.
        if usage:
            self.emit(Usage(usage.get("inputTokens") or 0, usage.get("outputTokens") or 0))
        elif quota:
            self.emit(Usage(quota.get("input_tokens") or 0, quota.get("output_tokens") or 0))

    async def _receive(self, method: str, params: Any, is_notification: bool) -> Json | None:
        if method == "session/request_permission":
            return {"outcome": await self._decide(params["toolCall"], params["options"])}
        if not is_notification:
            raise RequestError.method_not_found(method)
        if method != "session/update":
            self.on_notification(method, table(params))
        elif self.translator and params["sessionId"] == self.session:
            self.track_progress(params["update"])
            self.report(self.translator.translate(params["update"]))
        return None

    async def _decide(self, call: Json, options: list[Json]) -> Json:
        if self.translator:
            self.track_progress({"sessionUpdate": "tool_call"})
            call = self.translator.amend(call)
        # One approval serves once, so "always" is never chosen.
        wanted = "reject_once"
        if await self.allows(action(call)):
            wanted = "allow_once"
        if self.interrupted:
            return {"outcome": "cancelled"}
        for option in options:
            if option["kind"] == wanted:
                return {"outcome": "selected", "optionId": option["optionId"]}
        return {"outcome": "cancelled"}


class GeminiAgent(AcpAgent):
    def furnish(self) -> None:
        launcher = self.launcher
        settings = gemini.Settings(launcher.user_env)
        env_file = user_files.env_file_for_worker(
            settings.env_file, settings.variables(), settings.withheld()
        )
        launcher.put(settings.env_file, env_file)
        for path in settings.imports():  # It refuses an import that is a link to elsewhere.
            launcher.put(path, path.read_bytes())
        key = settings.key()
        if key:
            url, stand_in = launcher.route(key.url, key.value)
            self.stand_ins = {gemini.URL_VARIABLE: url, "GEMINI_API_KEY": stand_in}
        if settings.uses_login:
            self.keep_copy_of(gemini.GeminiLogin(settings.login_file, self.setup, launcher))


def _describe_request_error(error: RequestError) -> str:
    """Put an error in words from which `classify_failure` can tell its kind."""
    words = str(error)
    data = table(error.data)
    details = data.get("details") or data.get("message")
    if details:
        words = f"{words}: {details}"
    if error.code == AUTH_REQUIRED and "authentication required" not in words.lower():
        words = f"Authentication required: {words}"
    if 400 <= error.code < 600:  # Gemini CLI passes on the model's HTTP status as the code.
        words = f"{error.code} {words}"
    return words
