"""Runs `opencode acp`, and carries its HTTP API over the same standard streams as ACP.

    python -I -S relay.py PORT PROGRAM [ARGUMENT]...

That API is on the sandbox's own loopback, where Keiyaku cannot connect, so this runs inside. It
passes ACP's lines on, and adds three notifications. Keiyaku sends `_keiyaku/listen`, and from then
on gets a `_keiyaku/event` for each event. `_keiyaku/permit` answers a request for permission.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import threading
from base64 import b64encode
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import IO

HOST = "127.0.0.1"
USER = "opencode"
LISTEN = "_keiyaku/listen"
EVENT = "_keiyaku/event"
PERMIT = "_keiyaku/permit"


class Relay:
    def __init__(self, port: int) -> None:
        with socket.create_server((HOST, port)) as probe:  # Port 0 finds one that is free.
            self._port = probe.getsockname()[1]
        # With no password, any process on the same loopback could run commands through the API.
        self._password = secrets.token_urlsafe()
        self._writing = threading.Lock()

    def run(self, argv: list[str]) -> int:
        login = {"OPENCODE_SERVER_USERNAME": USER, "OPENCODE_SERVER_PASSWORD": self._password}
        agent = subprocess.Popen(
            [*argv, "--hostname", HOST, "--port", str(self._port)],
            env=os.environ | login,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert agent.stdout
        # Keiyaku reads OpenCode's last words until nobody has standard error open.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
        threading.Thread(target=self._pass_input, args=(agent.stdin,), daemon=True).start()
        for line in agent.stdout:
            self._write(line)
        return agent.wait()

    def _pass_input(self, agent: IO[bytes]) -> None:
        with suppress(BrokenPipeError), agent:
            for line in sys.stdin.buffer:
                message = json.loads(line)
                if message.get("method") == LISTEN:
                    threading.Thread(target=self._pass_events, daemon=True).start()
                elif message.get("method") == PERMIT:
                    self._permit(**message["params"])
                else:
                    agent.write(line)
                    agent.flush()

    def _pass_events(self) -> None:
        with suppress(OSError, HTTPException), closing(self._call("GET", "/event")) as stream:
            for line in stream:
                if line.startswith(b"data:") and line.endswith(b"\n"):
                    self._write_event(json.loads(line.removeprefix(b"data:")))
        self._write_event({"type": "end"})

    def _permit(self, request: str, reply: str) -> None:
        with suppress(OSError, HTTPException):  # The request went with its turn.
            self._call("POST", f"/permission/{request}/reply", json.dumps({"reply": reply})).close()

    def _call(self, method: str, path: str, body: str | None = None) -> HTTPResponse:
        login = b64encode(f"{USER}:{self._password}".encode()).decode()
        headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
        connection = HTTPConnection(HOST, self._port)
        connection.request(method, path, body, headers)
        return connection.getresponse()

    def _write_event(self, event: object) -> None:
        message = {"jsonrpc": "2.0", "method": EVENT, "params": event}
        self._write(json.dumps(message).encode() + b"\n")

    def _write(self, line: bytes) -> None:
        with self._writing:
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    # An ordinary exit would wait for the thread that is reading standard input.
    os._exit(Relay(int(sys.argv[1])).run(sys.argv[2:]))
