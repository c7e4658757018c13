"""The built-in agent's thread, and each thing that it waits for: a command, a model, a person."""

import os
import subprocess
import tempfile
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

from keiyaku.akuma.model.events import Outcome, PermissionRequest
from keiyaku.akuma.providers.base import Emit, Launcher, Prompt, Setup
from keiyaku.akuma.providers.builtin.memory import Message
from keiyaku.akuma.providers.builtin.model import Model
from keiyaku.system.threads import in_background

COMMAND_SECONDS = 600
LARGEST_OUTPUT = 9 << 20
Value = TypeVar("Value")


class Interrupted(Exception):
    pass


class BadReply(Exception):
    pass


class Workplace(ABC):
    def __init__(self, setup: Setup, launcher: Launcher, emit: Emit) -> None:
        self.setup, self.launcher, self.emit = setup, launcher, emit
        archetype = setup.birth.archetype
        key = launcher.env.get(archetype.api_key_env or "")
        self.model = Model(archetype.base_url or "", archetype.model or "", key, archetype.effort)
        self.prompts: deque[Prompt] = deque()
        self._changed = threading.Condition()
        self._answers: dict[str, bool] = {}
        self._interrupted = self._closed = False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    @abstractmethod
    def turn(self) -> Outcome: ...

    def send(self, prompt: Prompt) -> None:
        with self._changed:
            self.prompts.append(prompt)
            self._changed.notify_all()

    def interrupt(self) -> None:
        with self._changed:
            self._interrupted = True
            self._changed.notify_all()

    def permit(self, request: str, allowed: bool) -> None:
        with self._changed:
            self._answers[request] = allowed
            self._changed.notify_all()

    def close(self) -> None:
        self._closed = True
        self.interrupt()
        self._thread.join(3)

    def may(self, action: str) -> bool:
        request = os.urandom(6).hex()
        self.emit(PermissionRequest(request, action))
        self._until(lambda: request in self._answers)
        return self._answers.pop(request)

    def run(
        self, script: str, stdin: bytes = b"", *, outside: bool = False, data: bool = False
    ) -> tuple[int, bytes]:
        """For `data`, stderr is left out unless the script fails: a shell's warning is no data."""
        key = self.setup.birth.archetype.api_key_env  # Its commands have no use for that.
        with (
            tempfile.TemporaryFile() as given,
            tempfile.TemporaryFile() as said,
            tempfile.TemporaryFile() as aside,
        ):
            given.write(stdin)
            given.seek(0)
            argv = [*self.setup.argv, "-c", script.replace("\0", "")]
            process = self.launcher.spawn(
                argv,
                env={key: ""} if key else {},
                stdin=given,
                stdout=said,
                stderr=aside if data else said,
                confined=not outside,
            )
            try:
                self._awaited(lambda: process.wait(COMMAND_SECONDS))
            except subprocess.TimeoutExpired:
                said.write(b"\n[stopped after ten minutes: use the job tool]")
            finally:
                process.terminate()
            code = process.wait()
            said.seek(max(0, said.seek(0, os.SEEK_END) - LARGEST_OUTPUT))
            aside.seek(0)
            return code, said.read() + (aside.read(LARGEST_OUTPUT) if code else b"")

    def complete(
        self, model: Model, messages: Sequence[Message], tools: Sequence[Message] = ()
    ) -> Message:
        reply = self._awaited(lambda: model.complete(messages, tools))
        self.emit(reply.usage)
        if reply.fault:
            raise BadReply(reply.fault)
        return reply.message

    def look(self, image: str, question: str) -> str:
        archetype, model = self.setup.birth.archetype, self.model
        if archetype.image_base_url:  # The key is for the other endpoint, and does not come here.
            name = archetype.image_model or archetype.model or ""
            model = Model(archetype.image_base_url, name, None)
        parts = [
            {"type": "text", "text": question},
            {"type": "image_url", "image_url": {"url": image}},
        ]
        return str(self.complete(model, [{"role": "user", "content": parts}])["content"])

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self.prompts or self._closed)
            if self._closed:
                return
            try:
                code, said = self.run("true")
                words = f"its shell did not start: {said.decode(errors='replace')}"
                outcome = Outcome("failed", words, "start") if code else self.turn()
            except Interrupted:
                outcome = Outcome("interrupted")
            except Exception as error:  # Whatever it is, the turn must end.
                outcome = Outcome("failed", f"the agent stopped: {error!r}", "agent")
            if outcome.status == "failed":
                self.prompts.clear()
            self._interrupted = self._closed
            self.emit(outcome)

    def _until(self, condition: Callable[[], bool]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._interrupted or condition())
        if self._interrupted:
            raise Interrupted

    def _awaited(self, work: Callable[[], Value]) -> Value:
        """On a thread of its own, which an interruption leaves behind."""
        result = in_background(work)
        result.add_done_callback(self._stir)
        self._until(result.done)
        return result.result()

    def _stir(self, _: object) -> None:
        with self._changed:
            self._changed.notify_all()
