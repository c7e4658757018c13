"""Each thing that the built-in agent waits for: a command, a model, a person."""

import os
import subprocess
import tempfile
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeVar

from keiyaku.akuma.model.events import Outcome
from keiyaku.akuma.providers.base import Emit, Launcher, Setup
from keiyaku.akuma.providers.builtin.memory import Message
from keiyaku.akuma.providers.builtin.model import Model
from keiyaku.akuma.providers.builtin.tools import ScriptResult
from keiyaku.akuma.providers.threaded_agent import ThreadedAgent

COMMAND_SECONDS = 600
LARGEST_OUTPUT = 9 << 20
Value = TypeVar("Value")


class Interrupted(Exception):
    """The supervisor asked for the turn to end while the agent was waiting for something."""


class BadReply(Exception):
    """The model refused, or its reply was cut short."""


class ActingAgent(ThreadedAgent):
    """Carries out actions, each of which an interrupt can end. A subclass chooses them."""

    def __init__(self, setup: Setup, launcher: Launcher, emit: Emit) -> None:
        archetype = setup.birth.archetype
        key = launcher.user_env.get(archetype.api_key_env or "")
        self.model = Model(archetype.base_url or "", archetype.model or "", key, archetype.effort)
        super().__init__(setup, launcher, emit)

    @abstractmethod
    async def turn(self) -> Outcome: ...

    async def serve(self) -> None:
        while True:
            await self.begin_turn()
            outcome = await self._try_turn()
            if outcome.status == "failed":
                self.prompts.clear()
            self.end_turn(outcome)

    async def _try_turn(self) -> Outcome:
        try:
            probe = await self.run_script("true")
            if probe.exit_code != 0:
                return Outcome("failed", f"its shell did not start: {probe.text}", "start")
            return await self.turn()
        except Interrupted:
            return Outcome("interrupted")
        except Exception as error:  # There is no process to lose, so another turn may follow.
            return self.explain(error)

    def explain(self, error: Exception) -> Outcome:
        return Outcome("failed", f"the agent stopped: {error!r}", "agent")

    async def is_allowed(self, action: str) -> bool:
        allowed = await self.ask_permission(action)
        if self.interrupted:
            raise Interrupted
        return bool(allowed)

    async def run_script(
        self, script: str, stdin: bytes = b"", *, outside: bool = False, data: bool = False
    ) -> ScriptResult:
        """Run a shell script, in the sandbox unless `outside` is set.

        With `data`, stderr is left out unless the script fails, because a warning from the
        shell must not be taken for part of a file.
        """
        with (
            tempfile.TemporaryFile() as input_file,
            tempfile.TemporaryFile() as output_file,
            tempfile.TemporaryFile() as error_file,
        ):
            input_file.write(stdin)
            input_file.seek(0)
            process = self.launcher.spawn(
                [*self.setup.argv, "-c", script.replace("\0", "")],
                stdin=input_file,
                stdout=output_file,
                stderr=error_file if data else output_file,
                confined=not outside,
            )
            try:
                await self._run_interruptibly(lambda: process.wait(COMMAND_SECONDS))
            except subprocess.TimeoutExpired:
                output_file.write(b"\n[stopped after ten minutes: use the job tool]")
            finally:
                process.terminate()
            exit_code = process.wait()
            size = output_file.seek(0, os.SEEK_END)
            output_file.seek(max(0, size - LARGEST_OUTPUT))
            output = output_file.read()
            if exit_code != 0:
                error_file.seek(0)
                output += error_file.read(LARGEST_OUTPUT)
            return ScriptResult(exit_code, output)

    async def complete(
        self, model: Model, messages: Sequence[Message], tools: Sequence[Message] = ()
    ) -> Message:
        reply = await self._run_interruptibly(lambda: model.complete(messages, tools))
        self.emit(reply.usage)
        if reply.fault:
            raise BadReply(reply.fault)
        return reply.message

    async def ask_about_image(self, image: str, question: str) -> str:
        archetype = self.setup.birth.archetype
        model = self.model
        if archetype.image_base_url:
            # The archetype's key belongs to the main endpoint, so this one does not get it.
            name = archetype.image_model or archetype.model or ""
            model = Model(archetype.image_base_url, name, None)
        parts = [
            {"type": "text", "text": question},
            {"type": "image_url", "image_url": {"url": image}},
        ]
        reply = await self.complete(model, [{"role": "user", "content": parts}])
        return str(reply["content"])

    async def _run_interruptibly(self, work: Callable[[], Value]) -> Value:
        """Run blocking work on a thread of its own, which an interrupt leaves behind."""
        result = self.start_in_thread(work)
        await self.wait_until(lambda: self.interrupted or result.done())
        if self.interrupted:
            raise Interrupted
        return result.result()
