"""A mock of GitHub's published API, for the real `gh`, which reaches it on a Unix socket.

`support.mock_forge` has the helpers and the switches.
"""

import os
import socketserver
import tempfile
import time

import pytest

from keiyaku.forge.model import Address
from support.mock_forge import PAGE_LIMIT, Handler, MockForge, Reply
from support.project import git, write

ADDRESS = Address("github.localhost", "team/project", "http")
URL = ADDRESS.url
LOG_HOST = "logs.localhost"
ROOT = "(?:/api/v3)?"  # Enterprise has its API under this path.
REPO = f"{ROOT}/repos/team/project"


class MockGitHub(MockForge):
    kind = "github"
    routes = (
        (f"GET {ROOT}/user", "_user"),
        ("POST (?:/api)?/graphql", "_graphql"),
        (f"GET {ROOT}/repos/team/old-name(.*)", "_moved"),
        (f"GET {ROOT}/repos/([^/]+/[^/]+)", "_repository"),
        (f"GET {REPO}/pulls", "_list_pulls"),
        (f"POST {REPO}/pulls", "_create_pull"),
        (rf"GET {REPO}/pulls/(\d+)", "_get_pull"),
        (rf"PATCH {REPO}/(pulls|issues)/(\d+)", "_update"),
        (rf"GET {REPO}/pulls/(\d+)/reviews", "_list_reviews"),
        (rf"GET {REPO}/pulls/(\d+)/comments", "_list_line_comments"),
        (f"GET {REPO}/issues", "_list_issues"),
        (rf"GET {REPO}/issues/(\d+)", "_get_issue"),
        (rf"GET {REPO}/issues/(\d+)/comments", "_list_comments"),
        (rf"POST {REPO}/issues/(\d+)/comments", "_create_comment"),
        (rf"GET {REPO}/commits/(\w+)/status", "_combined_status"),
        (rf"GET {REPO}/commits/(\w+)/check-runs", "_list_checks"),
        (rf"GET {REPO}/check-runs/(\d+)", "_get_check"),
        (rf"GET {REPO}/check-runs/(\d+)/annotations", "_list_annotations"),
        (f"GET {REPO}/actions/runs", "_list_workflow_runs"),
        (rf"GET {REPO}/actions/jobs/(\d+)/logs", "_redirect_to_log"),
        (r"GET /stored/(\d+)", "_log"),
        (f"GET {REPO}/collaborators/([^/]+)/permission", "_permission"),
    )

    def __init__(self, directory, monkeypatch):
        super().__init__(ADDRESS, directory, monkeypatch)
        self.checks = {}
        self.is_app = False  # Whether the token is that of an app's installation.

    def issue_url(self, number):
        return f"{self.url}/issues/{number}"

    def pull_url(self, number):
        return f"{self.url}/pull/{number}"

    def limit_rate(self, seconds=None, *, primary=False, status=403):
        """To lift it, set `limit` to None."""
        headers = {"x-ratelimit-remaining": 4000, "x-ratelimit-reset": int(time.time()) + 3000}
        message = "You have exceeded a secondary rate limit."
        if primary:
            headers = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + seconds}
            message = "API rate limit exceeded for user ID 1."
        elif seconds:
            headers["retry-after"] = seconds
        self.limit = Reply(status, {"message": message}, headers)

    def review(self, number, text="", *, path=None, line=1, event="COMMENT", by="maintainer"):
        """With a `path`, the text is on that line. Other events: APPROVED, REQUEST_CHANGES."""
        state = {"COMMENT": "COMMENTED", "REQUEST_CHANGES": "CHANGES_REQUESTED"}.get(event, event)
        if not path:
            return self.post(number, "review", text, by, state=state)
        review = self.post(number, "review", "", by, state=state)
        where = {"path": path, "line": line, "outdated": False, "reply_to": None}
        where["hunk"] = self._hunk(self.tickets[number], path)
        return self.post(number, "line", text, by, review=review, **where)

    def _hunk(self, pull, path):
        if not self.head(pull):
            return "@@ -0,0 +1 @@\n+a line"
        diff = git(self._bare[pull.source], "diff", f"{pull.base}...{pull.sha}", "--", path)
        return diff[diff.find("@@") :]

    def job(self, commit, name, outcome, log=None, app="github-actions", **fields):
        """A check run. The outcome is a conclusion, `queued` or `in_progress`."""
        fields = {"suite": 1, "workflow": 1, "output": {}, "annotations": []} | fields
        check = self.made(commit=commit, name=name, outcome=outcome, log=log, app=app, **fields)
        self.checks[check.id] = check
        return check

    def admit(self, request):
        given = request.headers.get("authorization", "").rpartition(" ")[2]
        if request.headers["host"] != LOG_HOST and given != self.token:
            raise Reply(401, {"message": "Bad credentials"})

    def _user(self, _):
        if self.is_app:
            return Reply(403, {"message": "Resource not accessible by integration"})
        return {"login": "bot"}

    def _graphql(self, request):
        if "viewer" in request.body["query"]:
            return {"data": {"viewer": {"login": "bot[bot]" if self.is_app else "bot"}}}
        variables = request.body["variables"]
        firsts = [post for post in self.posts(variables["number"], "line") if not post.reply_to]
        start = int(variables["after"] or 0)
        end = start + PAGE_LIMIT
        nodes = [
            {"isResolved": post.resolved, "comments": {"nodes": [{"id": f"PRRC_{post.id}"}]}}
            for post in firsts[start:end]
        ]
        more = {"hasNextPage": end < len(firsts), "endCursor": str(end)}
        threads = {"reviewThreads": {"nodes": nodes, "pageInfo": more}}
        return {"data": {"repository": {"pullRequest": threads}}}

    def _moved(self, request, _):
        where = request.target.replace("old-name", "project", 1)
        return Reply(301, {"message": "Moved Permanently"}, {"Location": where})

    def _repository(self, _, path):
        if path.lower() not in (self.address.path, *self._bare):
            return Reply(404, {"message": "Not Found"})
        return {"full_name": path.lower()}

    def _ticket(self, ticket):
        shown = self.issue(ticket.number) | {
            "id": ticket.id,
            "html_url": self.issue_url(ticket.number),
            "body": ticket.body or None,
            "user": {"login": ticket.by},
            "labels": [{"name": name} for name in ticket.labels],
        }
        if ticket.branch:
            url = self.pull_url(ticket.number)
            shown |= {"html_url": url, "pull_request": {"html_url": url}}
        return shown

    def _pull(self, pull):
        head = {"ref": pull.branch, "sha": self.head(pull), "label": _label(pull)}
        return self._ticket(pull) | {
            "head": head | {"repo": {"full_name": pull.source}},
            "base": {"ref": pull.base, "sha": "0" * 40},
            "merged_at": pull.merged and pull.at,
            "merge_commit_sha": pull.merged or "f" * 40,  # Until then, a trial merge.
        }

    def _list_pulls(self, request):
        state = request.query.get("state", "open")
        pulls = [pull for pull in self.pull_tickets() if state in ("all", pull.state)]
        if ":" in request.query.get("head", ""):
            pulls = [pull for pull in pulls if _label(pull) == request.query["head"]]
        return self.page(request, [self._pull(pull) for pull in reversed(pulls)])

    def _get_pull(self, _, number):
        pull = self.find(number, is_pull=True)
        mergeable = None
        if pull.state == "open":
            mergeable = bool(self.merged_tree(pull))
        return self._pull(pull) | {"mergeable": mergeable}

    def _create_pull(self, request):
        asked = request.body
        owner, _, branch = asked["head"].rpartition(":")
        source = asked.get("head_repo", f"{owner or 'team'}/project")
        if not self.tip(source, branch):
            return _invalid(field="head", code="invalid")
        if not self.tip(self.address.path, asked["base"]):
            return _invalid(field="base", code="invalid")
        if self.is_open_already(source, branch, asked["base"]):
            return _invalid(message=f"A pull request already exists for {asked['head']}.")
        number = self.open_pull(branch, source, asked["base"], asked["title"], asked["body"], "bot")
        return Reply(201, self._pull(self.tickets[number]) | {"mergeable": None})

    def _update(self, request, kind, number):
        ticket = self.find(number, is_pull=kind == "pulls" or None)
        if request.body.get("state") == "closed":
            self.close(ticket.number)
        vars(ticket).update(request.body)
        return self._ticket(ticket)

    def _list_issues(self, request):
        state = request.query.get("state", "open")
        wanted = set(request.query.get("labels", "").lower().split(",")) - {""}
        found = [
            self._ticket(ticket)
            for ticket in self.tickets.values()
            if state in ("all", ticket.state) and wanted <= set(map(str.lower, ticket.labels))
        ]
        if request.query.get("direction") != "asc":
            found.reverse()
        return self.page(request, found)

    def _get_issue(self, _, number):
        return self._ticket(self.find(number))

    def _post(self, number, post):
        return {
            "id": post.id,
            "html_url": f"{self.issue_url(number)}#{post.id}",
            "body": post.text,
            "user": post.by and {"login": post.by},
            "author_association": "MEMBER",  # Even a member may be unable to write.
        }

    def _comment(self, number, post):
        return self._post(number, post) | {"created_at": post.at}

    def _list_comments(self, request, number):
        return self.page(request, [self._comment(number, p) for p in self.posts(number, "comment")])

    def _create_comment(self, request, number):
        post = self.comment(self.find(number).number, request.body["body"], "bot")
        return Reply(201, self._comment(number, post))

    def _list_reviews(self, request, number):
        reviews = []
        for post in self.posts(number, "review"):
            reviews.append(self._post(number, post) | {"state": post.state})
            if post.state != "PENDING":
                reviews[-1]["submitted_at"] = post.at
        return self.page(request, reviews)

    def _list_line_comments(self, request, number):
        comments = []
        for post in self.posts(number, "line"):
            shown = self._comment(number, post) | {
                "node_id": f"PRRC_{post.id}",
                "pull_request_review_id": post.review.id,
                "path": post.path,
                "line": None if post.outdated else post.line,
                "original_line": post.line,
                "diff_hunk": post.hunk,
            }
            if post.reply_to:
                shown["in_reply_to_id"] = post.reply_to.id
            comments.append(shown)
        return self.page(request, comments)

    def _combined_status(self, request, commit):
        statuses = [
            {key: getattr(status, key) for key in ("id", "state", "context", "description")}
            | {"target_url": status.url}
            for status in self.latest_statuses(commit)
        ]
        return self.page(request, statuses, "statuses")

    def _check(self, check):
        progress = {"status": "completed", "conclusion": check.outcome}
        if check.outcome in ("queued", "in_progress"):
            progress = {"status": check.outcome, "conclusion": None}
        output = {"title": None, "summary": None, "text": None} | check.output
        return progress | {
            "id": check.id,
            "name": check.name,
            "html_url": f"{self.url}/runs/{check.id}",
            "app": {"slug": check.app},
            "check_suite": {"id": check.suite},
            "output": output | {"annotations_count": len(check.annotations)},
        }

    def _list_checks(self, request, commit):
        latest = {(c.suite, c.name): c for c in self.checks.values() if c.commit == commit}
        return self.page(request, [*map(self._check, reversed(latest.values()))], "check_runs")

    def _get_check(self, _, check):
        return self._check(self.checks[int(check)])

    def _list_annotations(self, _, check):
        return self.checks[int(check)].annotations

    def _list_workflow_runs(self, request):
        checks = [c for c in self.checks.values() if c.commit == request.query["head_sha"]]
        runs = [
            {"id": suite, "check_suite_id": suite, "workflow_id": workflow, "event": "pull_request"}
            for suite, workflow in {check.suite: check.workflow for check in checks}.items()
        ]
        return self.page(request, runs, "workflow_runs")

    def _redirect_to_log(self, _, check):
        if self.checks[int(check)].log is None:
            return Reply(410, {"message": "Gone"})
        return Reply(302, headers={"Location": f"http://{LOG_HOST}/stored/{check}"})

    def _log(self, _, check):
        lines = self.checks[int(check)].log.splitlines()
        stamped = "".join(f"2024-05-06T07:08:09.1234567Z {line}\n" for line in lines)
        return stamped.encode("utf-8-sig")

    def _permission(self, _, login):
        if "bot" not in self.writers:
            said = "Must have push access to view collaborator permission."
            return Reply(403, {"message": said})
        if login in self.writers:
            return {"permission": "write"}
        if login.endswith("[bot]"):
            return {"permission": "none"}
        if login == "stranger":
            return {"permission": "read"}
        return Reply(404, {"message": f"{login} is not a user"})


def _label(pull):
    return f"{pull.source.partition('/')[0]}:{pull.branch}"


def _invalid(**error):
    return Reply(422, {"message": "Validation Failed", "errors": [error]})


@pytest.fixture
def github(tmp_path, environment, monkeypatch):
    """A test that uses it needs `gh`. Whatever host `gh` asks for, it reaches only this."""
    with tempfile.TemporaryDirectory() as short:  # A socket's path may not be long.
        write(os.environ["HOME"], {".config/gh/config.yml": f"http_unix_socket: {short}/s\n"})
        server = socketserver.ThreadingUnixStreamServer(f"{short}/s", Handler)
        with MockGitHub(tmp_path, monkeypatch).serving(server) as forge:
            yield forge
