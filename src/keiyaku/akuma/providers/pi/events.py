"""Pi's events and conversation files, in Keiyaku's vocabulary."""

import json
import os
from collections.abc import Iterator
from uuid import uuid4

from keiyaku.akuma.model.events import Command, Event, FileChange, Text, Tool, Usage
from keiyaku.akuma.providers.loose_json import Json, first_text, table
from keiyaku.akuma.providers.stdio_agent import AgentError

SUBJECTS = ("pattern", "path", "url", "query")


class Translator:
    """One turn's events."""

    def __init__(self, workdir: str) -> None:
        self._workdir = workdir
        self.last: Json = {}  # The model's last message.
        self._arguments: dict[str, Json] = {}

    def translate(self, event: Json) -> Iterator[Event]:
        match event:
            case {"type": "message_end", "message": {"role": "assistant"} as message}:
                self.last = message
                text = text_of(message)
                if text:
                    yield Text(text)
                yield from _spent(message["usage"])
            case (
                {"type": "compaction_end", "result": {"usage": dict(usage)}}
                | {"type": "message_end", "message": {"role": "toolResult", "usage": dict(usage)}}
                | {"type": "entry_appended", "entry": {"type": "usage", "usage": dict(usage)}}
            ):
                yield from _spent(usage)
            case {"type": "tool_execution_start", "toolCallId": call}:
                self._arguments[call] = table(event, "args")
            case {"type": "tool_execution_end", "toolCallId": call}:
                yield _tool_event(event, self._arguments.pop(call, {}), self._workdir)

    @property
    def fork_point(self) -> str | None:
        if not self.last:
            return None
        return str(self.last["timestamp"])


def text_of(message: Json) -> str:
    return "\n".join(part["text"] for part in message.get("content", ()) if part["type"] == "text")


def _spent(usage: Json) -> Iterator[Usage]:
    read = usage["input"] + usage["cacheRead"] + usage["cacheWrite"]
    if read or usage["output"]:
        yield Usage(
            read, usage["output"], usage["cost"]["total"], usage["cacheRead"], usage["cacheWrite"]
        )


def _tool_event(event: Json, arguments: Json, workdir: str) -> Event:
    name = event["toolName"]
    result = table(event, "result")
    if name == "bash":
        details = table(result, "structuredContent")
        output = details.get("output", text_of(result))
        return Command(str(arguments.get("command", "")), details.get("exit_code"), output)
    subject = first_text(arguments, SUBJECTS)
    if name in ("edit", "write") and not event["isError"]:
        return FileChange(os.path.normpath(os.path.join(workdir, subject)))
    return Tool(name, subject)


def branch(transcript: bytes, point: str, workdir: str) -> bytes:
    """A conversation file up to the end of the turn at `point`, as a new one in `workdir`.

    Pi works in the directory that the header names, wherever its process starts.
    """
    header, *lines = transcript.split(b"\n")[:-1]  # A last line may be half written.
    new_header = json.loads(header) | {"id": str(uuid4()), "cwd": workdir}
    kept = [json.dumps(new_header).encode()]
    reached = False
    for line in lines:
        message = table(json.loads(line), "message")
        if reached and message.get("role") != "toolResult":
            break
        kept.append(line)
        if message.get("role") == "assistant" and str(message["timestamp"]) == point:
            reached = True
    if not reached:
        raise AgentError("the conversation does not hold that turn")
    return b"".join(line + b"\n" for line in kept)
