"""All that the built-in agent remembers. It is one value, so resuming and forking are exact."""

from typing import Any

from msgspec import Struct, field, json

from keiyaku.evidence.transcript.requirements import Measured

Message = dict[str, Any]
CHARACTERS_PER_TOKEN = 3


def tokens_in(value: object) -> int:
    """Estimate the tokens in a value, erring on the high side."""
    return len(json.encode(value)) // CHARACTERS_PER_TOKEN


class Memory(Struct):
    """This is stored as JSON in a conversation's notes, so the names of its fields are format."""

    messages: list[Message] = []
    goal: str = ""
    since: float = 0
    requires: tuple[str, ...] = ()
    corrections: list[str] = []
    jobs: list[str] = []
    measured: Measured = field(default_factory=Measured)
    dirty_before: dict[str, str] = {}  # Checksums of the uncommitted files when the goal began.

    def begin(
        self, goal: str, requires: tuple[str, ...], now: float, dirty: dict[str, str]
    ) -> None:
        """A new goal clears the evidence, and keeps the conversation."""
        self.goal = goal
        self.requires = requires
        self.since = now
        self.dirty_before = dirty
        self.corrections = []
        self.measured = Measured.towards(requires)

    def close_open_calls(self) -> None:
        """Answer the last reply's open calls, because an endpoint refuses a history with any."""
        answered = set()
        for message in reversed(self.messages):
            if message["role"] == "tool":
                answered.add(message["tool_call_id"])
                continue
            for call in message.get("tool_calls", ()):
                if call["id"] not in answered:
                    self.answer(call["id"], "This call was interrupted. Its effect is unknown.")
            return

    def answer(self, call: str, text: str) -> None:
        self.messages.append({"role": "tool", "tool_call_id": call, "content": text})

    def compact(self, room: int, evidence: str) -> None:
        """Drop the older messages. What must not be lost is restated word for word."""
        sizes = [tokens_in(message) for message in self.messages]
        if sum(sizes) <= room * 0.7:
            return
        cut = self._first_to_keep(sizes, room * 0.3)
        if cut < 2:
            return
        self.messages[:cut] = [{"role": "user", "content": self._summary(evidence)}]

    def _first_to_keep(self, sizes: list[int], room: float) -> int:
        """The earliest reply of the model from which the rest fits, or else its last reply.

        A cut at a reply never parts a tool call from its result.
        """
        cut = 0
        for index, message in enumerate(self.messages):
            if message["role"] == "assistant":
                cut = index
                if sum(sizes[index:]) <= room:
                    break
        return cut

    def _summary(self, evidence: str) -> str:
        parts = [
            "Earlier messages were dropped to save room. This still holds.",
            f"The goal:\n{self.goal}",
        ]
        for correction in self.corrections:
            parts.append(f"A correction:\n{correction}")
        if self.jobs:
            parts.append(f"Your jobs: {', '.join(self.jobs)}")
        parts.append(f"Files that you wrote: {', '.join(self.measured.written[-50:])}")
        if evidence:
            parts.append(evidence)
        return "\n\n".join(parts)
