"""A live Pi: JSON commands in, responses and events out, a line each."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from uuid import uuid4

from msgspec.structs import replace

from keiyaku.akuma.model.events import Acknowledged, Outcome
from keiyaku.akuma.providers.base import Emit, Launcher, Prompt, Setup
from keiyaku.akuma.providers.loose_json import Json, table
from keiyaku.akuma.providers.model_key import STAND_IN_VARIABLE
from keiyaku.akuma.providers.pi.events import Translator, branch, text_of
from keiyaku.akuma.providers.pi.login import PiLogin
from keiyaku.akuma.providers.pi.settings import Settings
from keiyaku.akuma.providers.saved_login import copy_server_logins
from keiyaku.akuma.providers.stdio_agent import (
    LONGEST_RETRY_SECONDS,
    AgentError,
    StdioAgent,
    as_text,
)
from keiyaku.system.files import write_atomically

DIALOGS = ("select", "confirm", "input", "editor")


class PiAgent(StdioAgent):
    name = "Pi"
    login_hint = "Run `pi` and use /login, or set the API key of the model's vendor."

    def __init__(self, setup: Setup, launcher: Launcher, emit: Emit) -> None:
        archetype = setup.birth.archetype
        self._settings = Settings(archetype, launcher.user_env)
        self._endpoint = {}  # What to lay over the settings of the model's vendor.
        if archetype.base_url:
            self._endpoint["baseUrl"] = archetype.base_url
        if archetype.api_key_env:
            self._endpoint["apiKey"] = f"${archetype.api_key_env}"
        self._transcript = launcher.state / "pi-conversation.jsonl"
        self._translator = Translator(setup.birth.workdir)
        self._responses: dict[str, Json] = {}
        # These prompts have been sent, but Pi has not yet put them in the conversation.
        self._unacknowledged: deque[Prompt] = deque()
        self._running = False
        # The failure to report when Pi is retrying a call that cannot succeed soon.
        self._futile_retry: Outcome | None = None
        super().__init__(setup, launcher, emit)

    def furnish(self) -> None:
        key = self._settings.key()
        stand_in = None
        if key:
            url, stand_in = self.launcher.route(key.url, key.value)
            self._endpoint = {"baseUrl": url, "apiKey": f"${STAND_IN_VARIABLE}"}
            self.stand_ins = dict.fromkeys((STAND_IN_VARIABLE, *key.variables), stand_in)
        copy_server_logins(self.launcher, self._settings.server_logins_file)
        self.keep_copy_of(PiLogin(self._settings, stand_in, self.setup, self.launcher))

    async def start(self) -> None:
        if self.conversation:
            self._prepare_transcript()
        reader, self._writer = await self.spawn([*self.setup.argv, *self._flags()])
        self._reading = asyncio.create_task(self._read(reader))
        self._reading.add_done_callback(lambda _: self.wake())
        state = await self._ask("get_state")
        self._session = state["sessionId"]
        self.remember(self._session)

    def _prepare_transcript(self) -> None:
        path = self._transcript
        # Given a file that is missing or empty, Pi would begin afresh.
        if not path.is_file() or path.is_symlink() or path.stat().st_size == 0:
            raise AgentError(f"{path} is gone")
        if self.setup.fork_point:
            forked = branch(path.read_bytes(), self.setup.fork_point, self.setup.birth.workdir)
            write_atomically(path, forked)

    async def turn(self) -> Outcome:
        self._translator = Translator(self.setup.birth.workdir)
        self._futile_retry = None
        try:
            await self._send_prompt()
            await self._steer_until_settled()
        except AgentError as error:
            return self.failed(str(error))
        if self._unacknowledged:  # Prompts that Pi never took begin the next turn.
            await self._ask("clear_queue")
            self.prompts.extendleft(reversed(self._unacknowledged))
            self._unacknowledged.clear()
        return replace(self._outcome(), fork_point=self._translator.fork_point)

    async def _steer_until_settled(self) -> None:
        while True:
            await self._wait_while_alive(
                lambda: not self._running or self.prompts or self._must_stop()
            )
            if not self._running:
                return
            if self._must_stop():
                await self._ask("clear_queue")  # Otherwise Pi would go on with what is queued.
                await self._ask("abort")
                return
            await self._send_prompt()

    def _must_stop(self) -> bool:
        return self.interrupted or self._futile_retry is not None

    async def _send_prompt(self) -> None:
        prompt = self.prompts.popleft()
        self._unacknowledged.append(prompt)
        taken = await self._ask("prompt", message=as_text(prompt.text), streamingBehavior="steer")
        if taken.get("disposition") == "handled":  # An extension took it, and no model sees it.
            self._unacknowledged.remove(prompt)
            self.emit(Acknowledged(prompt.id))

    def _outcome(self) -> Outcome:
        last = self._translator.last
        stop = last.get("stopReason", "stop")
        if self._futile_retry:
            return self._futile_retry
        finished = bool(last) and stop == "stop"
        if stop == "aborted" or (self.interrupted and not finished):
            return Outcome("interrupted")
        if stop == "error":
            return self.failed(last.get("errorMessage", "the model call failed"))
        if stop == "length":
            return Outcome("failed", f"Pi stopped early (length): {text_of(last)}", "model")
        return Outcome("answered", text_of(last))

    async def _ask(self, command: str, **fields: object) -> Json:
        key = str(uuid4())
        self._write({"id": key, "type": command, **fields})
        await self._wait_while_alive(lambda: key in self._responses)
        response = self._responses.pop(key)
        if not response["success"]:
            raise AgentError(response["error"])
        return table(response, "data")

    def _write(self, record: Json) -> None:
        self._writer.write(json.dumps(record).encode() + b"\n")

    async def _wait_while_alive(self, condition: Callable[[], object]) -> None:
        await self.wait_until(lambda: condition() or self._reading.done())
        if not condition():
            raise self._reading.exception() or ConnectionError

    async def _read(self, reader: asyncio.StreamReader) -> None:
        async for line in reader:
            try:
                record = json.loads(line)
            except ValueError:  # A wrapper script may print what it likes.
                continue
            self._on_record(table(record))
            self.wake()

    def _on_record(self, record: Json) -> None:
        match record:
            case {"type": "response", "id": key}:
                self._responses[key] = record
                if table(record, "data").get("disposition") == "started":
                    self._running = True
            case {"type": "agent_start" | "agent_settled" as kind}:
                self._running = kind == "agent_start"
            case {"type": "message_end", "message": {"role": "user"}} if self._unacknowledged:
                self.emit(Acknowledged(self._unacknowledged.popleft().id))
            case {"type": "turn_end"}:  # By now the file is written.
                self.remember(self._session, saved=True)
            case {"type": "auto_retry_start", "errorMessage": words}:
                outcome = self.failed(words)
                wait = (outcome.resets_at or 0) - time.time()
                if outcome.failure in ("login", "billing") or wait > LONGEST_RETRY_SECONDS:
                    self._futile_retry = outcome
            case {"type": "extension_ui_request", "id": key} if record["method"] in DIALOGS:
                self._write({"type": "extension_ui_response", "id": key, "cancelled": True})
        for event in self._translator.translate(record):
            self.emit(event)

    def _flags(self) -> list[str]:
        birth = self.setup.birth
        archetype = birth.archetype
        flags = ["--mode", "rpc", "--session", str(self._transcript)]
        if archetype.model:
            flags += ["--model", archetype.model]
        if archetype.effort:
            flags += ["--thinking", archetype.effort]
        if birth.readonly and birth.mode != "confined":
            flags += ["--tools", "read,grep,find,ls", "--no-mcp"]
        if self.setup.system_prompt:
            flags += self._system_prompt_flags()
        if self._endpoint:
            flags += ["--extension", str(self._write_endpoint_extension())]
        return flags

    def _system_prompt_flags(self) -> list[str]:
        path = self.launcher.scratch / "system-prompt.md"
        path.write_text(self.setup.system_prompt, encoding="utf-8")
        if self.setup.birth.archetype.system_prompt_mode != "append":
            return ["--system-prompt", str(path)]
        flags = []
        users_file = self._settings.root / "APPEND_SYSTEM.md"
        if users_file.is_file():  # Pi ignores this file once the flag is given, so name it too.
            flags += ["--append-system-prompt", str(users_file)]
        return [*flags, "--append-system-prompt", str(path)]

    def _write_endpoint_extension(self) -> Path:
        """Pi has no flag for an address, and a key in a flag would show in `ps`."""
        arguments = f"{json.dumps(self._settings.vendor)}, {json.dumps(self._endpoint)}"
        path = self.launcher.scratch / "endpoint.js"
        path.write_text(f"export default (pi) => pi.registerProvider({arguments});\n")
        return path
