"""The built-in agent's tools. Each acts through the sandbox, so none can do more than its shell."""

import base64
import mimetypes
import os
import shlex
import sys
from collections.abc import Callable
from typing import Literal, Protocol

import msgspec
from msgspec import Struct

from keiyaku.akuma.model.events import Command, Event, FileChange, Tool
from keiyaku.akuma.model.records import Birth
from keiyaku.akuma.providers.builtin.memory import Memory, Message
from keiyaku.evidence.transcript.requirements import Record

SHOWN = 6000
LARGEST_FILE = 8 << 20
KEIYAKU = f"{shlex.quote(sys.executable)} -P -m keiyaku"
NEVER_COMMITTED = (".keiyaku", "**/.env", "**/.env.*", "**/*.pem", "**/__pycache__/**")


class Call(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Shell(Call, frozen=True):
    """Run a bash command in the working directory. For one that takes many minutes, use job."""

    command: str


class Read(Call, frozen=True):
    """Read a text file, from line `start`."""

    path: str
    start: int = 1


class Edit(Call, frozen=True):
    """Replace `old`, which must occur once, by `new`. With no `old`, write the whole file."""

    path: str
    new: str
    old: str = ""


class Image(Call, frozen=True):
    """Ask a question about an image file."""

    path: str
    question: str


class Job(Call, frozen=True):
    """A long command that outlives this turn. `target` is the command to start, or a job's id."""

    action: Literal["start", "status", "wait", "logs", "kill"]
    target: str


class Commit(Call, frozen=True):
    """Commit the files that you changed for this goal."""

    message: str


class Finish(Call, frozen=True):
    """End your turn with your answer. Set `blocked` if you could not reach the goal."""

    answer: str
    blocked: bool = False


CALLS: dict[str, type[Call]] = {
    kind.__name__.lower(): kind for kind in (Shell, Read, Edit, Image, Job, Commit, Finish)
}


def definition(name: str) -> Message:
    (schema,) = msgspec.json.schema_components([CALLS[name]])[1].values()
    function = {"name": name, "description": schema.pop("description"), "parameters": schema}
    return {"type": "function", "function": function}


class Hands(Protocol):
    def run(
        self, script: str, stdin: bytes = b"", *, outside: bool = False, data: bool = False
    ) -> tuple[int, bytes]: ...

    def may(self, action: str) -> bool:
        """Pause until somebody answers."""

    def look(self, image: str, question: str) -> str: ...


class Tools(Struct):
    hands: Hands
    birth: Birth
    memory: Memory
    emit: Callable[[Event], None]
    progressed: bool = False  # By the last call.

    def use(self, call: Call) -> str:
        self.progressed = False
        words: str = getattr(self, f"_{type(call).__name__.lower()}")(call)
        if len(words) <= SHOWN:
            return words
        return f"{words[: SHOWN // 2]}\n[cut]\n{words[-SHOWN // 2 :]}"

    def dirty(self, excluded: tuple[str, ...] = ()) -> dict[str, str]:
        """Uncommitted files, each with a checksum."""
        specs = [f":(top,exclude,glob){glob}{end}" for glob in excluded for end in ("", "/**")]
        listing = f"git status -z --no-renames --untracked-files=all -- :/ {shlex.join(specs)}"
        each = (
            'while IFS= read -rd "" e; do printf "%s\\0%s\\0" "${e:3}" "$(cksum <"${e:3}")"; done'
        )
        script = f'exec 2>/dev/null; cd "$(git rev-parse --show-toplevel)"; {listing} | {each}'
        fields = self.hands.run(script, data=True)[1].decode(errors="replace").split("\0")
        return dict(zip(fields[::2], fields[1::2], strict=False))

    def _act(self, action: str, script: str, stdin: bytes = b"") -> tuple[int | None, str]:
        """Unconfined it asks first. Confined it asks once the sandbox has stopped it."""
        if self.birth.mode == "guarded" and not self.hands.may(action):
            return None, "Permission was denied."
        code, output = self.hands.run(script, stdin)
        stopped = code and b"Read-only file system" in output.rstrip().rpartition(b"\n")[2]
        asks = stopped and self.birth.mode == "confined" and not self.birth.readonly
        if asks and self.hands.may(f"outside the sandbox: {action}"):
            code, output = self.hands.run(script, stdin, outside=True)
        return code, output.decode(errors="replace")

    def _record(self, command: str, code: int | None, output: str) -> str:
        self.emit(Command(command, code, output[-SHOWN:]))
        self.progressed = self.memory.measured.add(Record(command, code, output[-SHOWN:]))
        return f"exit {code}\n{output}" if code is not None else output

    def _shell(self, call: Shell) -> str:
        return self._record(call.command, *self._act(call.command, call.command))

    def _load(self, path: str) -> tuple[int, bytes]:
        script = f"head -c {LARGEST_FILE + 1} -- {shlex.quote(path)}"
        code, content = self.hands.run(script, data=True)
        return (1, b"The file is over 8 MiB.") if len(content) > LARGEST_FILE else (code, content)

    def _read(self, call: Read) -> str:
        self.emit(Tool("read", call.path))
        lines = self._load(call.path)[1].decode(errors="replace").splitlines(keepends=True)
        rest = "".join(lines[max(call.start, 1) - 1 :])
        shown = rest[: SHOWN - 100]
        following = max(call.start, 1) + shown.count("\n")
        return shown + (f"\n[more from line {following}]" if shown != rest else "")

    def _edit(self, call: Edit) -> str:
        content = call.new.encode(errors="replace")
        if call.old:
            code, before = self._load(call.path)
            old = call.old.encode(errors="replace")
            if code:
                return before.decode(errors="replace")
            if before.count(old) != 1:
                return f"`old` occurs {before.count(old)} times."
            content = before.replace(old, content)
        path = os.path.normpath(os.path.join(self.birth.workdir, call.path))
        script = f"mkdir -p {shlex.quote(os.path.dirname(path))} && cat > {shlex.quote(path)}"
        status, words = self._act(f"write {path}", script, content)
        if status != 0:
            return words
        self.emit(FileChange(path))
        self.progressed = self.memory.measured.add(Record(edit=path))
        return "Written."

    def _image(self, call: Image) -> str:
        self.emit(Tool("image", call.path))
        kind, (code, content) = mimetypes.guess_type(call.path)[0] or "", self._load(call.path)
        if code:
            return content.decode(errors="replace")
        if not kind.startswith("image/"):
            return "That is not an image file."
        url = f"data:{kind};base64,{base64.b64encode(content).decode()}"
        return self.hands.look(url, call.question)

    def _job(self, call: Job) -> str:
        self.emit(Tool("job", f"{call.action} {call.target}"))
        self.progressed = call.action in ("start", "wait")
        verb, target = f"{KEIYAKU} job {call.action} --", shlex.quote(call.target)
        if call.action != "start":
            return self.hands.run(f"{verb} {target}")[1].decode(errors="replace")
        code, said = self._act(call.target, f"{verb} bash -c {target}")
        if code == 0:
            self.memory.jobs.append(f"{said.split()[0]} ({call.target})")
            self._record(call.target, None, "")  # It may change anything, and proves nothing.
        return said

    def _commit(self, call: Commit) -> str:
        protected: list[str] = []
        if contract := self.birth.contract:
            script = f"{KEIYAKU} --json region {shlex.quote(contract)}"
            code, said = self.hands.run(script, data=True)
            if code:
                return f"The Protected paths of {contract} are unknown: {said.decode()}"
            for row in msgspec.json.decode(said)["rows"]:
                protected += [pattern.rstrip("/") for pattern in row["protected"]]
        now = self.dirty((*NEVER_COMMITTED, *protected))
        own = [path for path, sum in now.items() if self.memory.dirty_before.get(path) != sum]
        if not own:
            return "This goal has changed no file that may be committed."
        paths, message = shlex.join(own), shlex.quote(call.message)
        top = 'cd "$(git rev-parse --show-toplevel)"'
        stage = f"git update-index --add --remove -- {paths}"
        command = f"{top} && {stage} && git --literal-pathspecs commit -q -m {message} -- {paths}"
        return self._record(command, *self._act(command, command))
