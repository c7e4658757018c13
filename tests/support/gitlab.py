"""A mock of GitLab's published API, on loopback. The project is in a nested group.

`support.mock_forge` has the helpers and the switches.
"""

import time
from http.server import ThreadingHTTPServer

import pytest

from keiyaku.forge.model import Address
from support.mock_forge import Handler, MockForge, Reply

API = "/api/v4"
ANY = rf"{API}/projects/(\d+)"
OURS = f"{API}/projects/1"
TICKET = rf"{OURS}/(merge_requests|issues)/(\d+)"
NOT_FOUND = {"message": "404 Not found"}


class MockGitLab(MockForge):
    kind = "gitlab"
    routes = (
        (f"GET {API}/user", "_own_user"),
        (f"GET {API}/users", "_find_users"),
        (f"GET {API}/projects/([^/]+)", "_get_project"),
        (rf"GET {OURS}/members/all/(\d+)", "_get_member"),
        (f"GET {OURS}/merge_requests", "_list_merge_requests"),
        (f"POST {ANY}/merge_requests", "_create_merge_request"),
        (f"GET {OURS}/issues", "_list_issues"),
        (f"GET {TICKET}", "_get_ticket"),
        (f"PUT {TICKET}", "_update"),
        (f"GET {TICKET}/discussions", "_list_discussions"),
        (f"POST {TICKET}/notes", "_create_note"),
        (rf"GET {ANY}/repository/commits/(\w+)", "_get_commit"),
        (rf"GET {ANY}/repository/commits/(\w+)/statuses", "_list_statuses"),
        (rf"GET {ANY}/pipelines/(\d+)/(jobs|bridges)", "_list_jobs"),
        (rf"GET {ANY}/jobs/(\d+)/trace", "_trace"),
    )

    def __init__(self, port, directory, monkeypatch):
        address = Address(f"127.0.0.1:{port}", "firm/team/project", "http")
        super().__init__(address, directory, monkeypatch)
        self.users = ["maintainer", "bot", "stranger", "reporter"]  # The ids count from 1.
        self.projects = [address.path]  # So do these.
        self.pipelines = {}
        self.head_pipelines = {}  # By the number of the merge request.

    def issue_url(self, number):
        return f"{self.url}/-/issues/{number}"

    def pull_url(self, number):
        return f"{self.url}/-/merge_requests/{number}"

    def project_id(self, path):
        if path not in self.projects:
            self.projects.append(path)
        return self.projects.index(path) + 1

    def limit_rate(self, seconds=None, *, by_reset=False):
        """To lift it, set `limit` to None."""
        headers = {}
        if by_reset:
            headers["RateLimit-Reset"] = int(time.time()) + seconds
        elif seconds:
            headers["Retry-After"] = seconds
        self.limit = Reply(429, b"Retry later", headers)

    def note(self, number, text, by="maintainer", reply_to=None, **shown):
        """`shown` are further keys of the API's note, such as `system`."""
        return self.post(number, "note", text, by, reply_to=reply_to, shown=shown)

    def review(self, number, text="", *, path=None, line=1, event="COMMENT", by="maintainer"):
        """With a `path`, the text is on that line. Other events: APPROVED, PENDING."""
        if event == "PENDING":  # Draft notes have an API of their own.
            return self.post(number, "draft", text, by)
        if event == "APPROVED":
            self.note(number, "approved this merge request", by, system=True)
        if path:
            position = {"old_path": path, "new_path": path, "old_line": None, "new_line": line}
            return self.note(number, text, by, type="DiffNote", position=position)
        return text and self.note(number, text, by)

    def pipeline(self, sha, head_of=None, project=1, parents=(), **shown):
        """With `parents`, it runs on a merged result."""
        ref = f"refs/merge-requests/{head_of}/{'merge' if parents else 'head'}"
        made = self.made(sha=sha, project=project, parents=parents, jobs=[])
        made.shown = {"id": made.id, "project_id": project, "sha": sha, "ref": ref}
        made.shown |= {"status": "running", "web_url": f"{self.url}/-/pipelines/{made.id}"} | shown
        self.pipelines[made.id] = made
        self.head_pipelines[head_of] = made.shown
        return made

    def job(self, pipeline, name, status, log="", allow_failure=False, triggers=None):
        job = self.made(name=name, log=log, triggers=triggers)
        job.shown = {"id": job.id, "name": name, "status": status, "allow_failure": allow_failure}
        pipeline.jobs.append(job)
        return job

    def admit(self, request):
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self.token not in (bearer, request.headers["private-token"]):
            raise Reply(401, {"message": "401 Unauthorized"})

    def _user(self, name):
        return {"id": self.users.index(name) + 1, "username": name, "state": "active"}

    def _own_user(self, _):
        return self._user("bot")

    def _find_users(self, request):
        asked = request.query["username"].lower()
        return [self._user(name) for name in self.users if name == asked]

    def _get_member(self, _, user):
        name = self.users[int(user) - 1]
        if name == "stranger":
            return Reply(404, NOT_FOUND)
        return self._user(name) | {"access_level": 30 if name in self.writers else 20}

    def _get_project(self, _, path):
        if path not in (self.address.path, *self._bare):
            return Reply(404, {"message": "404 Project Not Found"})
        return {"id": self.project_id(path), "path_with_namespace": path}

    def _ticket(self, ticket):
        shown = {
            "id": ticket.id,
            "iid": ticket.number,
            "web_url": self.issue_url(ticket.number),
            "state": {"open": "opened"}.get(ticket.state, ticket.state),
            "title": ticket.title,
            "description": ticket.body or None,
            "author": self._user(ticket.by),
            "labels": ticket.labels,
        }
        if ticket.branch:
            shown |= self._merge_request(ticket)
        return shown

    def _merge_request(self, pull):
        shown = {
            "web_url": self.pull_url(pull.number),
            "source_branch": pull.branch,
            "target_branch": pull.base,
            "source_project_id": self.project_id(pull.source) if pull.source else None,
            "target_project_id": 1,
            "sha": self.head(pull) or None,
            "merge_commit_sha": None,
            "squash_commit_sha": None,
            "has_conflicts": False,
        }
        if pull.merged:
            shown["state"] = "merged"
            if pull.how != "fast-forward-only":
                shown[f"{pull.how}_commit_sha"] = pull.merged
        return shown

    def _find(self, kind, number):
        return self.find(number, is_pull=kind == "merge_requests")

    def _get_ticket(self, _, kind, number):
        ticket = self._find(kind, number)
        shown = self._ticket(ticket)
        if ticket.branch:
            shown["head_pipeline"] = self.head_pipelines.get(ticket.number)
            shown["has_conflicts"] = ticket.state == "open" and not self.merged_tree(ticket)
        return shown

    def _listed(self, request, tickets):
        state = request.query.get("state", "all")
        found = [shown for shown in map(self._ticket, tickets) if state in ("all", shown["state"])]
        if request.query.get("sort") != "asc":
            found.reverse()
        return self.page(request, found)

    def _list_merge_requests(self, request):
        branch = request.query.get("source_branch")
        return self._listed(request, [p for p in self.pull_tickets() if branch in (None, p.branch)])

    def _list_issues(self, request):
        wanted = set(request.query.get("labels", "").split(",")) - {""}
        issues = [ticket for ticket in self.tickets.values() if not ticket.branch]
        return self._listed(request, [issue for issue in issues if wanted <= set(issue.labels)])

    def _create_merge_request(self, request, project):
        asked = request.body
        assert asked.get("target_project_id", int(project)) == 1
        source = self.projects[int(project) - 1]
        branch = asked["source_branch"]
        base = asked["target_branch"]
        if self.is_open_already(source, branch, base):
            said = "Another open merge request already exists for this source branch"
            return Reply(409, {"message": [said]})
        number = self.open_pull(branch, source, base, asked["title"], asked["description"], "bot")
        return Reply(201, self._ticket(self.tickets[number]))

    def _update(self, request, kind, number):
        ticket = self._find(kind, number)
        if request.body.get("state_event") == "close":
            self.close(ticket.number)
        for key, name in (("title", "title"), ("description", "body"), ("target_branch", "base")):
            if key in request.body:
                setattr(ticket, name, request.body[key])
        return self._ticket(ticket)

    def _note(self, post, first):
        shown = {"id": post.id, "body": post.text, "author": self._user(post.by), "system": False}
        if post.kind == "note":
            shown |= {"resolved": first.resolved} | post.shown
        return shown

    def _list_discussions(self, request, kind, number):
        threads = {}
        for post in self._find(kind, number).posts:
            first = getattr(post, "reply_to", None) or post
            if post.kind != "draft":
                threads.setdefault(first.id, []).append(self._note(post, first))
        return self.page(request, [{"id": f"{n:040x}", "notes": t} for n, t in threads.items()])

    def _create_note(self, request, kind, number):
        post = self.comment(self._find(kind, number).number, request.body["body"], "bot")
        return Reply(201, self._note(post, post))

    def _pipelines(self, project):
        return [each for each in self.pipelines.values() if each.project == int(project)]

    def _get_commit(self, _, project, sha):
        for pipeline in self._pipelines(project):
            if pipeline.sha == sha:
                return {"id": sha, "parent_ids": pipeline.parents}
        return Reply(404, NOT_FOUND)

    def _list_statuses(self, request, project, sha):
        """An outside service's, and the jobs of every pipeline on that commit."""
        found = []
        for pipeline in self._pipelines(project):
            if pipeline.sha == sha:
                found += [job.shown for job in _latest(pipeline)]
        for status in self.latest_statuses(sha) if project == "1" else ():
            state = {"failure": "failed", "error": "failed"}.get(status.state, status.state)
            said = {"description": status.description, "target_url": status.url}
            found.append({"id": status.id, "name": status.context, "status": state} | said)
        return self.page(request, found)

    def _list_jobs(self, request, project, number, kind):
        pipeline = self.pipelines[int(number)]
        if pipeline.project != int(project):
            return Reply(404, NOT_FOUND)
        found = []
        for job in reversed(_latest(pipeline)):
            shown = job.shown | {"web_url": f"{self.url}/-/jobs/{job.id}"}
            if kind == "jobs" and not job.triggers:
                found.append(shown)
            if kind == "bridges" and job.triggers:
                found.append(shown | {"downstream_pipeline": job.triggers.shown})
        return self.page(request, found)

    def _trace(self, _, project, number):
        for pipeline in self._pipelines(project):
            for job in pipeline.jobs:
                if job.id == int(number) and not job.triggers:
                    return job.log.encode()
        return Reply(404, NOT_FOUND)


def _latest(pipeline):
    return list({job.name: job for job in pipeline.jobs}.values())


@pytest.fixture
def gitlab(tmp_path, environment, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    with MockGitLab(server.server_port, tmp_path, monkeypatch).serving(server) as forge:
        yield forge
