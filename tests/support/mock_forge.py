"""What the mocks of GitHub and GitLab share: real git repositories, people, and faults.

The helpers are those of `support.gitea`. Keiyaku is `bot`, who may write. `stranger` may only read.
Every helper acts as the maintainer, unless `by` says.
"""

import itertools
import json
import re
import subprocess
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from keiyaku.forge.model import Address
from support.project import Project, commit, git, write

TOKEN_VARIABLE = "TEAM_FORGE"
PAGE_LIMIT = 5  # So that a short list has several pages.


class Reply(Exception):
    """An answer other than a plain 200. A route may raise it or return it."""

    def __init__(self, status, body=b"", headers=None):
        self.status = status
        self.body = body
        self.headers = headers or {}


class MockForge:
    kind = ""
    routes = ()  # Each is a pattern for "METHOD /path", and the name of a method.

    def __init__(self, address, directory, monkeypatch):
        self.address = address
        self.url = address.url
        self.token = "made-up"
        self.writers = {"maintainer", "bot"}
        self.requests = []
        self.tickets = {}  # Issues and pull requests, by number.
        self.statuses = []
        # The switches. Each pattern is searched for in "METHOD /path".
        self.outage = ""  # These get a 503, and have no effect.
        self.losing = ""  # These take effect, and the connection is then dropped.
        self.limit = None  # The `Reply` that every request gets. See `limit_rate`.
        self._directory = directory
        self._monkeypatch = monkeypatch
        self._ids = itertools.count(1000)
        self._bare = {}
        self._lock = threading.Lock()

    @contextmanager
    def serving(self, server):
        server.forge = self
        self._server = server
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield self
        finally:
            self.stop()

    def stop(self):
        """From now on, no connection is accepted."""
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request):
        line = f"{request.method} {request.path}"
        self.requests.append(request)
        if self.outage and re.search(self.outage, line):
            return Reply(503, b"<html>Service Unavailable</html>")
        try:
            with self._lock:
                reply = self.limit or self._route(line, request)
        except Reply as raised:
            reply = raised
        if self.losing and re.search(self.losing, line):
            return None
        if isinstance(reply, Reply):
            return reply
        return Reply(200, reply)

    def _route(self, line, request):
        self.admit(request)
        for pattern, name in self.routes:
            found = re.fullmatch(pattern, line)
            if found:
                return getattr(self, name)(request, *map(unquote, found.groups()))
        return Reply(404, {"message": "Not Found"})

    def page(self, request, items, within=None):
        number = int(request.query.get("page", 1))
        body = items[(number - 1) * PAGE_LIMIT : number * PAGE_LIMIT]
        if within:
            body = {"total_count": len(items), within: body}
        if len(items) <= number * PAGE_LIMIT:
            return Reply(200, body)
        query = urlencode(request.query | {"page": number + 1})
        link = f'<http://{request.headers["host"]}{request.path}?{query}>; rel="next"'
        return Reply(200, body, {"Link": link})

    def made(self, **fields):
        """A record with a new id, and a time later than that of any other."""
        number = next(self._ids)
        at = datetime.fromtimestamp(1_700_000_000 + number, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return SimpleNamespace(id=number, at=at, **fields)

    def forges(self, poll="0.2s"):
        """The `forges` setting, for a test that writes the user's settings anew."""
        return {self.address.host: {"kind": self.kind, "tokenEnv": TOKEN_VARIABLE, "poll": poll}}

    def log_in(self, project, poll="0.2s"):
        path = project.home / "settings.json"
        keys = json.loads(path.read_text()) if path.exists() else {}
        write(project.home, {"settings.json": json.dumps(keys | {"forges": self.forges(poll)})})
        self._monkeypatch.setenv(TOKEN_VARIABLE, self.token)

    def connect(self, project, poll="0.2s", remote=None):
        """Make this the project's `origin`. `remote` is a bare clone that is its origin already."""
        self.log_in(project, poll)
        if remote:
            project.git("remote", "set-url", "origin", f"{self.url}.git")
            self._serve_git(self.address, remote.root)
        else:
            self._clone(project.root, self.address)
            project.git("remote", "add", "origin", f"{self.url}.git")
            project.git("push", "-qu", "origin", "main")
        self.remote = Project(self._bare[self.address.path])

    def _clone(self, source, address):
        bare = self._directory / f"{self.kind}-{len(self._bare)}.git"
        git(self._directory, "clone", "-q", "--bare", source, bare)
        self._serve_git(address, bare)

    def _serve_git(self, address, bare):
        self._bare[address.path] = bare
        for url in (address.url, f"{address.url}.git"):
            git(bare, "config", "--global", "--add", f"url.{bare}.insteadOf", url)

    def fork(self, by="bot"):
        """The address of a new fork. Its `url` will do for a remote."""
        address = Address(self.address.host, f"{by}/project", self.address.scheme)
        self._clone(self.remote.root, address)
        return address

    def commit(self, files, message="change", branch="main"):
        """Somebody else's commit."""
        clone = self._directory / f"clone-{next(self._ids)}"
        git(self._directory, "clone", "-qb", branch, self.remote.root, clone)
        made = commit(clone, files, message)
        git(clone, "push", "-q", "origin", branch)
        return made

    def _add_ticket(self, **fields):
        number = len(self.tickets) + 1
        self.tickets[number] = self.made(number=number, state="open", posts=[], **fields)
        return self.tickets[number]

    def open_issue(self, title, body="", labels=(), by="maintainer"):
        """Its number."""
        return self._add_ticket(title=title, body=body, labels=[*labels], by=by, branch="").number

    def open_pull(self, branch, source=None, base="main", title="Theirs", body="", by="stranger"):
        """Its number. `source` is the path of a fork."""
        source = source or self.address.path
        where = {"source": source, "branch": branch, "base": base, "sha": "", "merged": None}
        return self._add_ticket(title=title, body=body, labels=[], by=by, **where).number

    def label(self, number, name):
        self.tickets[number].labels.append(name)

    def find(self, number, *, is_pull=None):
        ticket = self.tickets.get(int(number))
        if not ticket or is_pull not in (None, bool(ticket.branch)):
            raise Reply(404, {"message": "Not Found"})
        return ticket

    def pull_tickets(self):
        return [ticket for ticket in self.tickets.values() if ticket.branch]

    def is_open_already(self, source, branch, base):
        opened = [pull for pull in self.pull_tickets() if pull.state == "open"]
        return (source, branch, base) in [(p.source, p.branch, p.base) for p in opened]

    def tip(self, path, branch):
        if path not in self._bare:
            return ""
        return git(
            self._bare[path], "for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}"
        )

    def head(self, pull):
        """It follows the branch while the pull request is open."""
        if pull.state == "open" or not pull.sha:
            pull.sha = self.tip(pull.source, pull.branch) or pull.sha
        return pull.sha

    def merged_tree(self, pull):
        """None if there is a conflict."""
        if pull.source != self.address.path and pull.source in self._bare:
            self.remote.git("fetch", "-q", self._bare[pull.source], pull.branch)
        argv = ["git", "merge-tree", "--write-tree", pull.base, self.head(pull)]
        done = subprocess.run(argv, cwd=self.remote.root, capture_output=True, text=True)
        return None if done.returncode else done.stdout.strip()

    def merge(self, number, how="squash"):
        """The commit that it made. The other ways are `merge` and `fast-forward-only`."""
        pull = self.tickets[number]
        tree = self.merged_tree(pull)
        assert tree, "it conflicts"
        parents = ["-p", pull.base]
        if how == "merge":
            parents += ["-p", pull.sha]
        made = pull.sha
        if how != "fast-forward-only":
            made = self.remote.git("commit-tree", tree, *parents, "-m", pull.title)
        self.remote.git("update-ref", f"refs/heads/{pull.base}", made)
        self.mark_merged(number, made, how)
        return made

    def mark_merged(self, number, made, how="squash"):
        """For a test that has moved a branch by itself."""
        self.close(number)
        self.tickets[number].merged = made
        self.tickets[number].how = how

    def close(self, number):
        """An issue or a pull request."""
        ticket = self.tickets[number]
        if ticket.branch:
            self.head(ticket)
        ticket.state = "closed"

    def issue(self, number):
        ticket = self.tickets[number]
        return {"number": number, "state": ticket.state, "title": ticket.title, "body": ticket.body}

    def pull(self, number):
        """With the keys that Gitea's has."""
        pull = self.tickets[number]
        return self.issue(number) | {
            "html_url": self.pull_url(number),
            "head": {"ref": pull.branch, "sha": self.head(pull)},
            "base": {"ref": pull.base},
            "merged": bool(pull.merged),
            "merge_commit_sha": pull.merged,
        }

    def pulls(self):
        """Open or not, the oldest first."""
        return [self.pull(pull.number) for pull in self.pull_tickets()]

    def post(self, number, kind, text, by, **fields):
        post = self.made(kind=kind, text=text, by=by, resolved=False, **fields)
        self.tickets[number].posts.append(post)
        return post

    def posts(self, number, kind):
        return [post for post in self.find(number).posts if post.kind == kind]

    def comment(self, number, text, by="maintainer"):
        """On an issue or a pull request."""
        return self.post(number, "comment", text, by)

    def comments(self, number, by=None):
        """The texts on an issue or a pull request, or only those of one account."""
        return [post.text for post in self.posts(number, "comment") if by in (None, post.by)]

    def status(self, commit, state, context="ci", description="", url=""):
        """What a CI service does. The states: pending, success, failure, error."""
        said = {"context": context, "description": description or None, "url": url or None}
        self.statuses.append(self.made(commit=commit, state=state, **said))

    def latest_statuses(self, commit):
        return list({s.context: s for s in self.statuses if s.commit == commit}.values())


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        url = urlsplit(self.path)
        request = SimpleNamespace(
            method=self.command,
            target=self.path,
            path=url.path,
            query=dict(parse_qsl(url.query)),
            headers=self.headers,
            body=json.loads(self._body() or "{}"),
        )
        reply = self.server.forge.answer(request)
        if reply is None:
            return
        body = reply.body
        content_type = "text/plain"
        if not isinstance(body, bytes):
            body = json.dumps(body).encode()
            content_type = "application/json"
        self.send_response(reply.status)
        headers = {"Content-Type": content_type, "Content-Length": len(body)}
        for name, value in (headers | reply.headers).items():
            self.send_header(name, str(value))
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = respond

    def _body(self):
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = b""
        while size := int(self.rfile.readline(), 16):
            chunks += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return chunks

    def log_message(self, *_):
        pass
