"""All that the built-in agent remembers. It is one value, so resuming and forking are exact."""

from typing import Any

from msgspec import Struct, field, json

from keiyaku.evidence.transcript.requirements import Measured

Message = dict[str, Any]
CHARACTERS_PER_TOKEN = 3


def tokens_in(value: object) -> int:
    """A guess, on the high side."""
    return len(json.encode(value)) // CHARACTERS_PER_TOKEN


class Memory(Struct):
    messages: list[Message] = []
    goal: str = ""
    since: float = 0
    requires: tuple[str, ...] = ()
    corrections: list[str] = []
    jobs: list[str] = []
    measured: Measured = field(default_factory=Measured)
    dirty_before: dict[str, str] = {}  # Uncommitted files when the goal began, by content.

    def begin(
        self, goal: str, requires: tuple[str, ...], now: float, dirty: dict[str, str]
    ) -> None:
        """A new goal clears the evidence, and keeps the conversation."""
        self.goal, self.requires, self.since, self.dirty_before = goal, requires, now, dirty
        self.corrections, self.measured = [], Measured()

    def close_open_calls(self) -> None:
        """An endpoint refuses a conversation in which a call has no answer."""
        answered = set()
        for message in reversed(self.messages):
            if message["role"] != "tool":
                for call in message.get("tool_calls", ()):
                    if call["id"] not in answered:
                        self.answer(call["id"], "This call was interrupted. Its effect is unknown.")
                return
            answered.add(message["tool_call_id"])

    def answer(self, call: str, text: str) -> None:
        self.messages.append({"role": "tool", "tool_call_id": call, "content": text})

    def compact(self, room: int, evidence: str) -> None:
        """Drop the older messages. What must not be lost is restated word for word."""
        sizes = [tokens_in(message) for message in self.messages]
        if sum(sizes) <= room * 0.7:
            return
        starts = [n for n, message in enumerate(self.messages) if message["role"] == "assistant"]
        cut = next((n for n in starts if sum(sizes[n:]) <= room * 0.3), starts[-1] if starts else 0)
        if cut < 2:
            return
        parts = [
            "Earlier messages were dropped to save room. This still holds.",
            f"The goal:\n{self.goal}",
            *(f"A correction:\n{correction}" for correction in self.corrections),
            f"Your jobs: {', '.join(self.jobs)}" if self.jobs else "",
            f"Files that you wrote: {', '.join(self.measured.written[-50:])}",
            evidence,
        ]
        self.messages[:cut] = [{"role": "user", "content": "\n\n".join(filter(None, parts))}]
