"""As much of GitHub's API as `gh` needs for pull requests, on a Unix socket."""

import json
import socketserver
import threading
from http.server import BaseHTTPRequestHandler

URL = "http://github.localhost/team/project"


class Forge(socketserver.ThreadingUnixStreamServer):
    def __init__(self, path):
        super().__init__(str(path), _Handler)
        self.pulls = []
        self.failing = ()  # Requests with one of these words take effect, and get an error.
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def graphql(self, query, variables):
        if "createPullRequest" in query:
            url = f"{URL}/pull/{len(self.pulls) + 1}"
            self.pulls.append({**variables["input"], "url": url, "state": "OPEN"})
            return {"createPullRequest": {"pullRequest": {"id": url, "url": url}}}
        if "pullRequests" in query:
            head = variables.get("headBranch") or variables["headRefName"]
            states = variables.get("state") or variables["states"]
            nodes = [p for p in self.pulls if p["headRefName"] == head and p["state"] in states]
            nodes.reverse()
            return {"repository": {"pullRequests": {"nodes": nodes, "totalCount": len(nodes)}}}
        repository = {"id": "R", "name": "project", "owner": {"login": "team"}}
        return {
            "repository": repository
            | {"viewerPermission": "WRITE", "defaultBranchRef": {"name": "main"}}
        }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = self._body()
        data = self.server.graphql(request["query"], request.get("variables", {}))
        failed = any(word in request["query"] for word in self.server.failing)
        if failed:
            self._send({"errors": [{"message": "out of order"}]})
        else:
            self._send({"data": data})

    def do_PATCH(self):
        pull = self.server.pulls[int(self.path.rpartition("/")[2]) - 1]
        pull.update(self._body())
        pull["state"] = pull["state"].upper()
        self._send(pull)

    def _body(self):
        length = self.headers.get("content-length")
        if length:
            return json.loads(self.rfile.read(int(length)))
        chunks = b""
        while size := int(self.rfile.readline(), 16):
            chunks += self.rfile.read(size + 2)[:-2]
        return json.loads(chunks)

    def _send(self, value):
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass
