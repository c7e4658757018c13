"""The calls that the built-in agent's model can make. The model reads these docstrings."""

from typing import Literal

import msgspec

from keiyaku.akuma.providers.builtin.memory import Message


class ToolCall(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class ShellCall(ToolCall, frozen=True):
    """Run a bash command in the working directory. For one that takes many minutes, use job."""

    command: str


class ReadCall(ToolCall, frozen=True):
    """Read a text file, from line `start`."""

    path: str
    start: int = 1


class EditCall(ToolCall, frozen=True):
    """Replace `old`, which must occur once, by `new`. With no `old`, write the whole file."""

    path: str
    new: str
    old: str = ""


class ImageCall(ToolCall, frozen=True):
    """Ask a question about an image file."""

    path: str
    question: str


class JobCall(ToolCall, frozen=True):
    """A long command that outlives this turn. `target` is the command to start, or a job's id."""

    action: Literal["start", "status", "wait", "logs", "kill"]
    target: str


class CommitCall(ToolCall, frozen=True):
    """Commit the files that you changed for this goal."""

    message: str


class FinishCall(ToolCall, frozen=True):
    """End your turn with your answer. Set `blocked` if you could not reach the goal."""

    answer: str
    blocked: bool = False


# The model calls tools by these names, and stored conversations hold them.
CALLS: dict[str, type[ToolCall]] = {
    "shell": ShellCall,
    "read": ReadCall,
    "edit": EditCall,
    "image": ImageCall,
    "job": JobCall,
    "commit": CommitCall,
    "finish": FinishCall,
}


def definition(name: str) -> Message:
    """A tool as Chat Completions describes it to the model."""
    _, components = msgspec.json.schema_components([CALLS[name]])
    (schema,) = components.values()
    schema["title"] = name.capitalize()  # Otherwise the model would see the name of our class.
    function = {"name": name, "description": schema.pop("description"), "parameters": schema}
    return {"type": "function", "function": function}
