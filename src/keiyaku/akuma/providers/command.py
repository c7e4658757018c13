"""Any program as an agent: once per turn, prompt on stdin, answer on stdout."""

import os
import selectors
import shlex
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from keiyaku.akuma.model.events import Acknowledged, Command, Outcome, Usage
from keiyaku.akuma.model.records import Archetype
from keiyaku.akuma.providers.base import Capabilities, Emit, Footprint, Launcher, Prompt, Setup
from keiyaku.akuma.providers.programs import find_command

MAX_OUTPUT = 64 << 20
SIGN_OF_LIFE_SECONDS = 5
TAIL = 4000


class CommandProvider:
    capabilities = Capabilities(runs_users_command=True)

    def locate(self, archetype: Archetype, workdir: Path) -> tuple[str, ...]:
        return find_command(archetype, workdir)

    def footprint(self, archetype: Archetype, env: Mapping[str, str]) -> Footprint:
        return Footprint()

    def payer(self, archetype: Archetype, env: Mapping[str, str]) -> str:
        return ""

    def open(self, setup: Setup, launcher: Launcher, emit: Emit) -> "CommandAgent":
        return CommandAgent(setup.argv, setup.birth.archetype.body, launcher, emit)


class CommandAgent:
    def __init__(self, argv: tuple[str, ...], body: str, launcher: Launcher, emit: Emit) -> None:
        self._argv = argv
        self._env = {}
        if body:
            path = launcher.scratch / "system-prompt.md"
            path.write_text(body, encoding="utf-8")
            self._env["KEIYAKU_SYSTEM_PROMPT_FILE"] = str(path)
        self._launcher = launcher
        self._emit = emit
        self._process: subprocess.Popen[bytes] | None = None
        self._interrupted = False

    def send(self, prompt: Prompt) -> None:
        self._interrupted = False
        self._last_sign = time.monotonic()
        # A file, because writing to a pipe would block if the program never read it.
        with tempfile.TemporaryFile() as stdin:
            stdin.write(prompt.text.encode())
            stdin.seek(0)
            self._process = self._launcher.spawn(self._argv, env=self._env, stdin=stdin)
        self._emit(Acknowledged(prompt.id))
        threading.Thread(target=self._watch, args=(self._process,), daemon=True).start()

    def interrupt(self) -> None:
        self._interrupted = True
        if not self._terminate_program():
            self.close()

    def _terminate_program(self) -> bool:
        """Send SIGTERM to the program and its children. Returns whether there were any.

        The process that we hold is the keeper, which watches over the program. A signal to it, or
        to the sandbox, would end the program at once and leave it no time to tidy up.
        """
        import psutil

        if self._process is None or self._process.returncode is not None:
            return False
        signalled = False
        with suppress(psutil.Error):
            for process in psutil.Process(self._process.pid).children(recursive=True):
                if process.name() != "bwrap":
                    process.terminate()
                    signalled = True
        return signalled

    def permit(self, request: str, allowed: bool) -> None:
        raise AssertionError("a command never asks")

    def close(self) -> None:
        if self._process:
            self._process.terminate()

    def _show_life(self) -> None:
        """Output is all that tells a program at work from one that hangs."""
        if time.monotonic() - self._last_sign >= SIGN_OF_LIFE_SECONDS:
            self._last_sign = time.monotonic()
            self._emit(Usage(0, 0))

    def _watch(self, process: subprocess.Popen[bytes]) -> None:
        command = shlex.join(self._argv)
        output = _output(process, self._show_life)
        if output is None:
            words = f"{command} wrote more than the limit of {MAX_OUTPUT >> 20} MiB"
            self._emit(Outcome("failed", words, "agent"))
            return
        stdout, stderr = output
        answer = stdout.decode(errors="replace")
        errors = stderr.decode(errors="replace")
        tail = (answer[-TAIL:] + errors[-TAIL:]).strip()
        self._emit(Command(command, process.returncode, tail))
        if self._interrupted:
            self._emit(Outcome("interrupted"))
        elif process.returncode != 0:
            words = f"{command} exited with {process.returncode}\n{tail}".strip()
            self._emit(Outcome("failed", words, "agent"))
        else:
            self._emit(Outcome("answered", answer.removesuffix("\n")))


def _output(
    process: subprocess.Popen[bytes], on_output: Callable[[], None]
) -> tuple[bytearray, bytearray] | None:
    """Stdout and stderr up to the program's exit, or None if they pass the limit.

    End of file is no sign of that exit: a process that got away would keep the pipes open.
    """
    assert process.stdout and process.stderr
    exited, notify = os.pipe()

    def wait() -> None:
        process.wait()
        os.close(notify)

    threading.Thread(target=wait, daemon=True).start()
    out = bytearray()
    err = bytearray()
    with process.stdout, process.stderr, open(exited, "rb"), selectors.DefaultSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ, out)
        pipes.register(process.stderr, selectors.EVENT_READ, err)
        pipes.register(exited, selectors.EVENT_READ, bytearray())
        while True:
            timeout = None
            if exited not in pipes.get_map():
                timeout = 0  # The program has exited, so take only what is already in the pipes.
            ready = pipes.select(timeout)
            if not ready:
                break
            for key, _ in ready:
                chunk = os.read(key.fd, 1 << 16)
                if chunk:
                    key.data.extend(chunk)
                    on_output()
                else:
                    pipes.unregister(key.fd)
            if len(out) + len(err) > MAX_OUTPUT:
                return None
    return out, err


provider = CommandProvider()
