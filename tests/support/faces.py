"""A real `keiyaku mcp` process, spoken to line by line, and a provider that tests can script."""

import json
import shutil
import subprocess
from itertools import count
from pathlib import Path

from support.project import write


class RawClient:
    """Leaving the block closes the server's stdin, and waits for the server to end by itself."""

    def __init__(self, project, most_descriptors=1024):
        self.process = subprocess.Popen(
            ["sh", "-c", f"ulimit -n {most_descriptors}; exec keiyaku mcp"],
            cwd=project.root,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._ids = count(1)

    def __enter__(self):
        client = {"name": "test", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        self._result_of(self._request("initialize", hello))
        self._send(method="notifications/initialized")
        return self

    def __exit__(self, *_):
        try:
            self.process.communicate(timeout=60)
        finally:
            self.process.kill()

    def tools(self):
        listed = self._result_of(self._request("tools/list", {}))["tools"]
        return {tool["name"]: tool for tool in listed}

    def use(self, tool, /, **arguments):
        return self._result_of(self.begin(tool, **arguments))["structuredContent"]

    def begin(self, tool, /, **arguments):
        """Call a tool without waiting for it. Returns the request's id."""
        return self._request("tools/call", {"name": tool, "arguments": arguments})

    def cancel(self, request):
        self._send(method="notifications/cancelled", params={"requestId": request})

    def next_progress(self):
        message = json.loads(self.process.stdout.readline())
        assert message.get("method") == "notifications/progress", message
        return message["params"]["message"]

    def _request(self, method, params):
        id = next(self._ids)
        if method == "tools/call":
            params = params | {"_meta": {"progressToken": id}}
        self._send(id=id, method=method, params=params)
        return id

    def _send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def _result_of(self, request):
        for line in self.process.stdout:
            message = json.loads(line)
            if message.get("id") == request:
                assert "result" in message, message
                return message["result"]
        raise AssertionError("the server ended")


def install_scripted_provider(project, tmp_path, monkeypatch):
    """Defines the archetype `full`, whose prompts are scripts for tests/akuma/scripted.py."""
    site = tmp_path / "site"
    about = {
        "METADATA": "Name: scripted\nVersion: 1\n",
        "entry_points.txt": "[keiyaku.providers]\nfull = scripted:full\n",
    }
    write(site / "scripted-1.dist-info", about)
    shutil.copy(Path(__file__).parents[1] / "akuma" / "scripted.py", site)
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.syspath_prepend(site)
    project.archetype("full", provider="full")
