"""What a scripted model can do in answer to one request."""

import threading
from dataclasses import dataclass, field

INPUT_TOKENS, OUTPUT_TOKENS = 100, 20  # what every answer claims to have used


@dataclass
class Say:
    text: str


@dataclass
class Shell:
    """Run a command with whichever shell tool the agent has."""

    command: str


@dataclass
class Call:
    tool: str
    arguments: dict


@dataclass
class Stream:
    """These very chunks, for what only some servers send."""

    chunks: list


@dataclass
class Fail:
    status: int
    message: str = "scripted failure"
    details: dict = field(default_factory=dict)  # more keys for the error
    headers: dict = field(default_factory=dict)


class Hold:
    """Keep the request open until `release`, then answer with `then`."""

    def __init__(self, then):
        self._then = then
        self._reached, self._released = threading.Event(), threading.Event()

    def wait_until_reached(self, timeout=60):
        assert self._reached.wait(timeout), "the agent never made the held request"

    def release(self):
        self._released.set()

    def stall(self):
        self._reached.set()
        self._released.wait()
        return self._then
