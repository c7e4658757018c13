"""The HTTP API that `opencode acp` opens on loopback, whether or not it is wanted."""

import json
import secrets
import socket
from base64 import b64encode
from collections.abc import Iterator
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse

from keiyaku.akuma.providers.loose_json import Json
from keiyaku.akuma.providers.stdio_agent import AgentError

HOST = "127.0.0.1"
USER = "opencode"


class Server:
    def __init__(self) -> None:
        with socket.create_server((HOST, 0)) as probe:
            self._port = probe.getsockname()[1]
        self.flags = ("--hostname", HOST, "--port", str(self._port))
        # With no password, any process on the machine could run commands through it.
        password = secrets.token_urlsafe()
        self.env = {"OPENCODE_SERVER_USERNAME": USER, "OPENCODE_SERVER_PASSWORD": password}
        self._login = "Basic " + b64encode(f"{USER}:{password}".encode()).decode()

    def events(self) -> Iterator[Json]:
        """Its events, from `server.connected` until it exits."""
        with suppress(OSError, HTTPException, AgentError), closing(self._call("/event")) as stream:
            for line in stream:
                if line.startswith(b"data:") and line.endswith(b"\n"):
                    yield json.loads(line.removeprefix(b"data:"))

    def permit(self, request: str, allowed: bool) -> None:
        with suppress(OSError, HTTPException, AgentError):  # The request went with its turn.
            reply = {"reply": "once" if allowed else "reject"}
            self._call(f"/permission/{request}/reply", reply).close()

    def _call(self, path: str, body: Json | None = None) -> HTTPResponse:
        connection = HTTPConnection(HOST, self._port)
        headers = {"Authorization": self._login, "Content-Type": "application/json"}
        if body:
            connection.request("POST", path, json.dumps(body), headers)
        else:
            connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        if response.status != 200:
            raise AgentError(f"its HTTP API answered {path} with {response.status}")
        return response
