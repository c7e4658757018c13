"""A live Pi: JSON commands in, responses and events out, a line each."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from uuid import uuid4

from msgspec.structs import replace

from keiyaku.akuma.model.events import Acknowledged, Outcome
from keiyaku.akuma.providers import vendors
from keiyaku.akuma.providers.base import Emit, Launcher, Prompt, Setup
from keiyaku.akuma.providers.pi import provider
from keiyaku.akuma.providers.pi.events import Translator, branch, text_of
from keiyaku.akuma.providers.stdio_agent import PATIENCE_SECONDS, Dialogue, Json, Rebuff, as_text
from keiyaku.system.files import write_atomically

DIALOGS = ("select", "confirm", "input", "editor")


class PiAgent(Dialogue):
    name = "Pi"
    login_hint = "Run `pi` and use /login, or set the API key of the model's vendor."

    def __init__(self, setup: Setup, launcher: Launcher, emit: Emit) -> None:
        self._transcript = launcher.state / "pi-conversation.jsonl"
        self._translator = Translator(setup.birth.workdir)
        self._responses: dict[str, Json] = {}
        self._awaited: deque[Prompt] = deque()  # sent, and not yet in the conversation
        self._running = False
        self._given_up: Outcome | None = None
        super().__init__(setup, launcher, emit)

    def permit(self, request: str, allowed: bool) -> None:
        """Pi never asks."""

    async def start(self) -> None:
        setup, path = self.setup, self._transcript
        # Given a file that is missing or empty, Pi would begin afresh.
        is_there = path.is_file() and not path.is_symlink() and path.stat().st_size
        if self.conversation and not is_there:
            raise Rebuff(f"{path} is gone")
        if self.conversation and setup.fork_point:
            write_atomically(path, branch(path.read_bytes(), setup.fork_point, setup.birth.workdir))
        reader, self._writer = await self.spawn([*setup.argv, *self._flags()])
        self._reading = asyncio.create_task(self._read(reader))
        self._reading.add_done_callback(lambda _: self.stir())
        self._session = (await self._ask("get_state"))["sessionId"]
        self.remember(self._session)

    async def turn(self) -> Outcome:
        self._translator, self._given_up = Translator(self.setup.birth.workdir), None
        try:
            await self._hand_over()
            while self._running:
                await self._until(
                    lambda: not self._running or self.prompts or self.interrupted or self._given_up
                )
                if self._running and (self.interrupted or self._given_up):
                    await self._ask("clear_queue")  # or it would go on with what is queued
                    await self._ask("abort")
                    break
                if self._running:
                    await self._hand_over()
        except Rebuff as error:
            return self.failed(str(error))
        if self._awaited:  # Steers that it never took begin the next turn.
            await self._ask("clear_queue")
            self.prompts.extendleft(reversed(self._awaited))
            self._awaited.clear()
        return replace(self._outcome(), fork_point=self._translator.fork_point)

    async def _hand_over(self) -> None:
        prompt = self.prompts.popleft()
        self._awaited.append(prompt)
        taken = await self._ask("prompt", message=as_text(prompt.text), streamingBehavior="steer")
        if taken.get("disposition") == "handled":  # by an extension: no model sees it
            self._awaited.remove(prompt)
            self.emit(Acknowledged(prompt.id))

    def _outcome(self) -> Outcome:
        last = self._translator.last
        stop = last.get("stopReason", "stop")
        if self._given_up:
            return self._given_up
        if stop == "aborted" or (self.interrupted and not (last and stop == "stop")):
            return Outcome("interrupted")
        if stop == "error":
            return self.failed(last.get("errorMessage", "the model call failed"))
        if stop == "length":
            return Outcome("failed", f"Pi stopped early (length): {text_of(last)}", "model")
        return Outcome("answered", text_of(last))

    async def _ask(self, command: str, **fields: object) -> Json:
        key = str(uuid4())
        self._write({"id": key, "type": command, **fields})
        await self._until(lambda: key in self._responses)
        response = self._responses.pop(key)
        if not response["success"]:
            raise Rebuff(response["error"])
        return vendors.table(response, "data")

    def _write(self, record: Json) -> None:
        self._writer.write(json.dumps(record).encode() + b"\n")

    async def _until(self, condition: Callable[[], object]) -> None:
        await self.until(lambda: condition() or self._reading.done())
        if not condition():
            raise self._reading.exception() or ConnectionError

    async def _read(self, reader: asyncio.StreamReader) -> None:
        async for line in reader:
            record = None
            with suppress(ValueError):  # A wrapper script may print what it likes.
                record = json.loads(line)
            self._hear(vendors.table(record))
            self.stir()

    def _hear(self, record: Json) -> None:
        match record:
            case {"type": "response", "id": key}:
                self._responses[key] = record
                self._running |= vendors.table(record, "data").get("disposition") == "started"
            case {"type": "agent_start" | "agent_settled" as kind}:
                self._running = kind == "agent_start"
            case {"type": "message_end", "message": {"role": "user"}} if self._awaited:
                self.emit(Acknowledged(self._awaited.popleft().id))
            case {"type": "turn_end"}:  # By now the file is written.
                self.remember(self._session, saved=True)
            case {"type": "auto_retry_start", "errorMessage": words}:
                outcome = self.failed(words)
                wait = (outcome.resets_at or 0) - time.time()
                if outcome.failure in ("login", "billing") or wait > PATIENCE_SECONDS:
                    self._given_up = outcome
            case {"type": "extension_ui_request", "id": key} if record["method"] in DIALOGS:
                self._write({"type": "extension_ui_response", "id": key, "cancelled": True})
        for event in self._translator.translate(record):
            self.emit(event)

    def _flags(self) -> Iterator[str]:
        birth, scratch = self.setup.birth, self.launcher.scratch
        archetype = birth.archetype
        yield from ("--mode", "rpc", "--session", str(self._transcript))
        if archetype.model:
            yield from ("--model", archetype.model)
        if archetype.effort:
            yield from ("--thinking", archetype.effort)
        if birth.readonly and birth.mode != "confined":
            yield from ("--tools", "read,grep,find,ls", "--no-mcp")
        if self.setup.system_prompt:
            path = scratch / "system-prompt.md"
            path.write_text(self.setup.system_prompt, encoding="utf-8")
            appends = archetype.system_prompt_mode == "append"
            users = provider.directory(self.launcher.env) / "APPEND_SYSTEM.md"
            if appends and users.is_file():  # The flag would take its place.
                yield from ("--append-system-prompt", str(users))
            yield from ("--append-system-prompt" if appends else "--system-prompt", str(path))
        endpoint = {"baseUrl": archetype.base_url} if archetype.base_url else {}
        if archetype.api_key_env:
            endpoint["apiKey"] = f"${archetype.api_key_env}"
        if endpoint:  # It has no flag for an address, and a key in a flag shows in `ps`.
            arguments = f"{json.dumps(vendors.of_model(archetype.model))}, {json.dumps(endpoint)}"
            path = scratch / "endpoint.js"
            path.write_text(f"export default (pi) => pi.registerProvider({arguments});\n")
            yield from ("--extension", str(path))
