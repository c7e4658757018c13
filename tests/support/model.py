"""A scripted model on loopback, so that real agent programs run with no account.

A script is a list of steps, one for each request that offers tools. Steps know nothing of any
wire format: a wire (`wire_anthropic`, say) turns them into the events that its agents expect.
"""

import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.steps import Call, Fail, Hold, Say, Shell, Stream
from support.wire_anthropic import Anthropic, Bedrock, Vertex
from support.wire_chat import Chat
from support.wire_responses import Responses

__all__ = ["Call", "Fail", "Hold", "Model", "Request", "Say", "Shell", "Stream"]

WIRES = [Anthropic(), Bedrock(), Vertex(), Responses(), Chat()]


@dataclass
class Request:
    path: str
    body: dict
    headers: dict = field(repr=False)

    @property
    def text(self):
        """Every string in the request, for `"words" in request.text`."""
        return "\n".join(_strings(self.body))


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


class Model:
    """`with Model(Shell("ls"), Say("done")) as model:` serves at `model.url`.

    A step may also be a function from the request to a step.
    """

    def __init__(self, *steps):
        self.requests = []
        self.routes = {}  # other paths, each with a function from the request to its JSON answer
        self._steps = deque(steps)
        self._holds = []
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for hold in self._holds:
            hold.release()
        self._server.shutdown()
        self._server.server_close()

    def script(self, *steps):
        self._steps.extend(steps)

    def step_for(self, request):
        if not request.body.get("tools"):  # an aside, such as a title for the conversation
            return Say("A title")
        with self._lock:
            self.requests.append(request)
            step = self._steps.popleft() if self._steps else Fail(400, "the script has run out")
        if callable(step):
            step = step(request)
        if isinstance(step, Hold):
            self._holds.append(step)
            return step.stall()
        return step


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        request = Request(self.path.partition("?")[0], body, dict(self.headers))
        if route := self.server.model.routes.get(request.path):
            return self._send(200, "application/json", json.dumps(route(request)))
        wire = next((wire for wire in WIRES if request.path.endswith(wire.path)), None)
        if wire is None:
            return self._send(404, "application/json", "{}")
        step = self.server.model.step_for(request)
        if isinstance(step, Fail):
            error = json.dumps(wire.error(step))
            return self._send(step.status, "application/json", error, step.headers)
        if isinstance(wire, Bedrock):
            frames = b"".join(wire.frame(data) for _, data in wire.events(step, request))
            return self._send(200, wire.content_type, frames)
        events = "".join(_event(name, data) for name, data in wire.events(step, request))
        return self._send(200, "text/event-stream", events)

    do_GET = do_POST

    def _send(self, status, kind, data, headers=None):
        if isinstance(data, str):
            data = data.encode()
        try:
            self.send_response(status)
            self.send_header("content-type", kind)
            self.send_header("content-length", str(len(data)))
            for name, value in (headers or {}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)
        except ConnectionError:
            pass  # the agent was interrupted while its request was held

    def log_message(self, *_):
        pass


def _event(name, data):
    head = f"event: {name}\n" if name else ""
    return f"{head}data: {data if isinstance(data, str) else json.dumps(data)}\n\n"
