"""An ACP agent's updates, in Keiyaku's vocabulary."""

from collections.abc import Iterator

from keiyaku.akuma.model.events import Command, Event, FileChange, Text, Tool
from keiyaku.akuma.providers.stdio_agent import Json
from keiyaku.akuma.providers.vendors import table

CHANGES = ("edit", "delete", "move")


class Translator:
    """One turn's updates. Text comes in chunks, and a tool call in instalments."""

    def __init__(self) -> None:
        self.answer = ""  # what it said last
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
        text, self._chunks = "".join(self._chunks), []
        if text.strip():
            self.answer = text
            yield Text(text)


def tool_events(call: Json) -> list[Event]:
    kind, paths = call.get("kind") or "other", _paths(call)
    if kind == "execute":
        code = table(call, "rawOutput", "metadata").get("exit")  # OpenCode's: ACP has no field
        output = "".join(table(part, "content").get("text", "") for part in call.get("content", ()))
        return [Command(_subject(call), code if isinstance(code, int) else None, output)]
    if kind in CHANGES and call["status"] == "completed" and paths:
        return [FileChange(path) for path in paths]
    return [Tool(kind, _subject(call))]


def action(call: Json) -> str:
    """What a person is asked to allow."""
    return f"{call.get('kind') or 'tool'}: {_subject(call)}"


def _subject(call: Json) -> str:
    if call.get("kind") in (*CHANGES, "read") and (paths := _paths(call)):
        return ", ".join(paths)
    return str(table(call, "rawInput").get("command") or call.get("title", ""))


def _paths(call: Json) -> list[str]:
    places = [*call.get("locations", ()), *call.get("content", ())]
    patched = table(call, "rawOutput", "metadata").get("files", ())  # by OpenCode's apply_patch
    paths = [place.get("path") for place in places] + [table(f).get("filePath") for f in patched]
    return list(dict.fromkeys(filter(None, paths)))
