"""An ACP agent's updates, in Keiyaku's vocabulary."""

from collections.abc import Iterator

from keiyaku.akuma.model.events import Command, Event, FileChange, Text, Tool
from keiyaku.akuma.providers.loose_json import Json, table

CHANGES = ("edit", "delete", "move")


class Translator:
    """One turn's updates. Text comes in chunks, and a tool call in instalments."""

    def __init__(self) -> None:
        self.answer = ""  # The last thing that the agent said.
        self._chunks: list[str] = []
        self._message: str | None = None
        self._calls: dict[str, Json] = {}

    def translate(self, update: Json) -> Iterator[Event]:
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(text)}}:
                if update.get("messageId") != self._message:
                    yield from self.flush()
                self._message = update.get("messageId")
                self._chunks.append(text)
            case {"sessionUpdate": "tool_call" | "tool_call_update"}:
                yield from self.flush()
                call = self.amend(update)
                if call.get("status") in ("completed", "failed"):
                    yield from tool_events(self._calls.pop(update["toolCallId"]))

    def amend(self, update: Json) -> Json:
        call = self._calls.setdefault(update["toolCallId"], {})
        call.update((key, value) for key, value in update.items() if value is not None)
        return call

    def flush(self) -> Iterator[Event]:
        text = "".join(self._chunks)
        self._chunks = []
        if text.strip():
            self.answer = text
            yield Text(text)


def tool_events(call: Json) -> list[Event]:
    kind = call.get("kind") or "other"
    if kind == "execute":
        return [_command(call)]
    paths = _paths(call)
    if kind in CHANGES and call["status"] == "completed" and paths:
        return [FileChange(path) for path in paths]
    return [Tool(kind, _subject(call))]


def _command(call: Json) -> Command:
    # ACP has no field for an exit code. This is where OpenCode puts it.
    exit_code = table(call, "rawOutput", "metadata").get("exit")
    if not isinstance(exit_code, int):
        exit_code = None
    output = "".join(table(part, "content").get("text", "") for part in call.get("content", ()))
    return Command(_subject(call), exit_code, output)


def action(call: Json) -> str:
    """What a person is asked to allow."""
    return f"{call.get('kind') or 'tool'}: {_subject(call)}"


def _subject(call: Json) -> str:
    paths = _paths(call)
    if paths and call.get("kind") in (*CHANGES, "read"):
        return ", ".join(paths)
    return str(table(call, "rawInput").get("command") or call.get("title", ""))


def _paths(call: Json) -> list[str]:
    places = [*call.get("locations", ()), *call.get("content", ())]
    paths = [place.get("path") for place in places]
    # OpenCode's apply_patch tool lists its files here.
    for patched in table(call, "rawOutput", "metadata").get("files", ()):
        paths.append(table(patched).get("filePath"))
    return list(dict.fromkeys(path for path in paths if path))
