"""The built-in agent's tools. Each acts through the sandbox, so none can do more than its shell."""

import base64
import mimetypes
import os
import shlex
import sys
from collections.abc import Callable
from typing import Protocol

import msgspec
from msgspec import Struct

from keiyaku.akuma.model.events import Command, Event, FileChange, Tool
from keiyaku.akuma.model.records import Birth
from keiyaku.akuma.providers.builtin import calls
from keiyaku.akuma.providers.builtin.memory import Memory
from keiyaku.evidence.transcript.requirements import WorkerAction

SHOWN = 6000  # The model sees at most this many characters of a result.
LARGEST_FILE = 8 << 20
KEIYAKU = f"{shlex.quote(sys.executable)} -P -m keiyaku"
NEVER_COMMITTED = (".keiyaku", "**/.env", "**/.env.*", "**/*.pem", "**/__pycache__/**")
GO_TO_TOP = 'cd "$(git rev-parse --show-toplevel)"'
# Reads `git status -z`, and prints each path and its checksum, with a NUL after each.
CHECKSUM_EACH = (
    'while IFS= read -rd "" e; do printf "%s\\0%s\\0" "${e:3}" "$(cksum <"${e:3}")"; done'
)


class ScriptResult(Struct, frozen=True):
    exit_code: int | None  # None if the script was not run, or has not ended.
    output: bytes

    @property
    def text(self) -> str:
        return self.output.decode(errors="replace")


class Actions(Protocol):
    """What the tools need the agent to do for them."""

    async def run_script(
        self, script: str, stdin: bytes = b"", *, outside: bool = False, data: bool = False
    ) -> ScriptResult: ...

    async def is_allowed(self, action: str) -> bool:
        """Pause the worker until a person answers."""

    async def ask_about_image(self, image: str, question: str) -> str: ...


class Tools(Struct):
    actions: Actions
    birth: Birth
    memory: Memory
    emit: Callable[[Event], None]
    progressed: bool = False  # Whether the last call made progress.

    async def use(self, call: calls.ToolCall) -> str:
        """Carry out a call, and return what the model is told."""
        self.progressed = False
        words = await self._dispatch(call)
        if len(words) <= SHOWN:
            return words
        return f"{words[: SHOWN // 2]}\n[cut]\n{words[-SHOWN // 2 :]}"

    async def _dispatch(self, call: calls.ToolCall) -> str:
        match call:
            case calls.ShellCall():
                return await self._shell(call)
            case calls.ReadCall():
                return await self._read(call)
            case calls.EditCall():
                return await self._edit(call)
            case calls.ImageCall():
                return await self._image(call)
            case calls.JobCall():
                return await self._job(call)
            case calls.CommitCall():
                return await self._commit(call)
        raise AssertionError(f"no tool carries out {call!r}")

    async def uncommitted_files(self, excluded: tuple[str, ...] = ()) -> dict[str, str]:
        """The checksum of each uncommitted file, by its path from the top of the repository."""
        specs = []
        for glob in excluded:
            specs.append(f":(top,exclude,glob){glob}")
            specs.append(f":(top,exclude,glob){glob}/**")
        listing = f"git status -z --no-renames --untracked-files=all -- :/ {shlex.join(specs)}"
        script = f"exec 2>/dev/null; {GO_TO_TOP}; {listing} | {CHECKSUM_EACH}"
        result = await self.actions.run_script(script, data=True)
        fields = result.text.split("\0")
        return dict(zip(fields[::2], fields[1::2], strict=False))

    async def _run_with_permission(
        self, action: str, script: str, stdin: bytes = b""
    ) -> ScriptResult:
        """Run a script that may write.

        A guarded worker asks a person first. A confined worker asks only after the sandbox has
        stopped the script, and then runs it again outside.
        """
        if self.birth.mode == "guarded" and not await self.actions.is_allowed(action):
            return ScriptResult(None, b"Permission was denied.")
        result = await self.actions.run_script(script, stdin)
        if self.birth.mode != "confined" or self.birth.readonly or not _hit_sandbox(action, result):
            return result
        if await self.actions.is_allowed(f"outside the sandbox: {action}"):
            return await self.actions.run_script(script, stdin, outside=True)
        return result

    def _record(self, command: str, result: ScriptResult) -> str:
        """Report a command and count it as evidence. Returns what the model is told."""
        output = result.text
        tail = output[-SHOWN:]
        self.emit(Command(command, result.exit_code, tail))
        self.progressed = self.memory.measured.add(WorkerAction(command, result.exit_code, tail))
        if result.exit_code is None:
            return output
        return f"exit {result.exit_code}\n{output}"

    async def _shell(self, call: calls.ShellCall) -> str:
        result = await self._run_with_permission(call.command, call.command)
        return self._record(call.command, result)

    async def _load(self, path: str) -> ScriptResult:
        script = f"head -c {LARGEST_FILE + 1} -- {shlex.quote(path)}"
        result = await self.actions.run_script(script, data=True)
        if len(result.output) > LARGEST_FILE:
            return ScriptResult(1, b"The file is over 8 MiB.")
        return result

    async def _read(self, call: calls.ReadCall) -> str:
        self.emit(Tool("read", call.path))
        loaded = await self._load(call.path)
        start = max(call.start, 1)
        lines = loaded.text.splitlines(keepends=True)
        rest = "".join(lines[start - 1 :])
        shown = rest[: SHOWN - 100]
        if shown == rest:
            return shown
        following = start + shown.count("\n")
        return f"{shown}\n[more from line {following}]"

    async def _edit(self, call: calls.EditCall) -> str:
        content = call.new.encode(errors="replace")
        if call.old:
            before = await self._load(call.path)
            if before.exit_code != 0:
                return before.text
            old = call.old.encode(errors="replace")
            occurrences = before.output.count(old)
            if occurrences != 1:
                return f"`old` occurs {occurrences} times."
            content = before.output.replace(old, content)
        path = os.path.normpath(os.path.join(self.birth.workdir, call.path))
        script = f"mkdir -p {shlex.quote(os.path.dirname(path))} && cat > {shlex.quote(path)}"
        written = await self._run_with_permission(f"write {path}", script, content)
        if written.exit_code != 0:
            return written.text
        self.emit(FileChange(path))
        self.progressed = self.memory.measured.add(WorkerAction(edit=path))
        return "Written."

    async def _image(self, call: calls.ImageCall) -> str:
        self.emit(Tool("image", call.path))
        loaded = await self._load(call.path)
        if loaded.exit_code != 0:
            return loaded.text
        media_type, _ = mimetypes.guess_type(call.path)
        if media_type is None or not media_type.startswith("image/"):
            return "That is not an image file."
        url = f"data:{media_type};base64,{base64.b64encode(loaded.output).decode()}"
        return await self.actions.ask_about_image(url, call.question)

    async def _job(self, call: calls.JobCall) -> str:
        self.emit(Tool("job", f"{call.action} {call.target}"))
        self.progressed = call.action in ("start", "wait")
        verb = f"{KEIYAKU} job {call.action} --"
        target = shlex.quote(call.target)
        if call.action != "start":
            result = await self.actions.run_script(f"{verb} {target}")
            return result.text
        result = await self._run_with_permission(call.target, f"{verb} bash -c {target}")
        if result.exit_code == 0:
            job_id = result.text.split()[0]
            self.memory.jobs.append(f"{job_id} ({call.target})")
            # A job that is still running may change anything, and proves nothing.
            self._record(call.target, ScriptResult(None, b""))
        return result.text

    async def _commit(self, call: calls.CommitCall) -> str:
        excluded = list(NEVER_COMMITTED)
        contract = self.birth.contract
        if contract:
            script = f"{KEIYAKU} --json region {shlex.quote(contract)}"
            region = await self.actions.run_script(script, data=True)
            if region.exit_code != 0:
                return f"The Protected paths of {contract} are unknown: {region.text}"
            for row in msgspec.json.decode(region.output)["rows"]:
                excluded += [pattern.rstrip("/") for pattern in row["protected"]]
        now = await self.uncommitted_files(tuple(excluded))
        before = self.memory.dirty_before
        changed = [path for path, checksum in now.items() if before.get(path) != checksum]
        if not changed:
            return "This goal has changed no file that may be committed."
        paths = shlex.join(changed)
        stage = f"git update-index --add --remove -- {paths}"
        commit = f"git --literal-pathspecs commit -q -m {shlex.quote(call.message)} -- {paths}"
        command = f"{GO_TO_TOP} && {stage} && {commit}"
        return self._record(command, await self._run_with_permission(command, command))


def _hit_sandbox(action: str, result: ScriptResult) -> bool:
    """Whether a script failed because it wrote where the sandbox forbids it."""
    last_line = result.output.rstrip().rpartition(b"\n")[2]
    refusals = [b"Read-only file system"]
    # Landlock and Seatbelt refuse in words that any command may print for other reasons. An edit
    # does nothing but write, so there they leave no doubt.
    if action.startswith("write "):
        refusals += [b"Permission denied", b"Operation not permitted"]
    return result.exit_code != 0 and any(words in last_line for words in refusals)
