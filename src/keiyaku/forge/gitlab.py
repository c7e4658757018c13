"""GitLab, where a pull request is called a merge request."""

from contextlib import suppress
from typing import Literal
from urllib.parse import quote

from keiyaku.errors import Refused
from keiyaku.forge import gitlab_pipelines
from keiyaku.forge import gitlab_shapes as wire
from keiyaku.forge.gitlab_api import Api
from keiyaku.forge.model import Address, ForgeJob, Head, Issue, PullRequest, Remark

DEVELOPER = 30  # The lowest access level that may push.


class GitLab:
    def __init__(self, address: Address, token: str) -> None:
        self.address = address
        self._api = Api(address, token)
        self._ids: dict[str, int] = {}

    def _id(self, project: Address) -> int:
        """A project that has moved can be read by its old path, but changed only by its id."""
        if project.path not in self._ids:
            path = f"projects/{quote(project.path, safe='')}"
            self._ids[project.path] = self._api.get(path, wire.Numbered).id
        return self._ids[project.path]

    def _path(self, what: str) -> str:
        return f"projects/{self._id(self.address)}/{what}"

    def pull_requests(self, head: Head) -> list[PullRequest]:
        path = self._path("merge_requests")
        listed = self._api.listed(path, wire.MergeRequest, source_branch=head.branch, state="all")
        listed.sort(key=lambda request: request.iid, reverse=True)
        return [self._in_full(request) for request in listed if self._is_from(request, head)]

    def _is_from(self, request: wire.MergeRequest, head: Head) -> bool:
        """Anybody's fork can have a branch of this name. Of a deleted fork, the author is left."""
        if request.source_branch != head.branch:
            return False
        if request.source_project_id is None:
            return head.repository != self.address and _author(request) == self.own_account()
        try:
            return request.source_project_id == self._id(head.repository)
        except Refused as error:
            if error.code == "forge-not-found":
                return False
            raise

    def _in_full(self, listed: wire.MergeRequest) -> PullRequest:
        """GitLab looks for conflicts when it is asked about one request, and not for a list."""
        if listed.state == "opened":
            return self.pull_request(listed.iid)
        return _pull_request(listed)

    def pull_request(self, number: int) -> PullRequest:
        return _pull_request(self._merge_request(number))

    def _merge_request(self, number: int) -> wire.MergeRequest:
        return self._api.get(self._path(f"merge_requests/{number}"), wire.MergeRequest)

    def open_pull_request(self, head: Head, base: str, title: str, body: str) -> PullRequest:
        made = self._api.send(
            "post",
            f"projects/{self._id(head.repository)}/merge_requests",
            wire.MergeRequest,
            source_branch=head.branch,
            target_project_id=self._id(self.address),
            target_branch=base,
            title=title,
            description=body,
        )
        return _pull_request(made)

    def update_pull_request(self, number: int, base: str, title: str, body: str) -> None:
        self._change(f"merge_requests/{number}", target_branch=base, title=title, description=body)

    def close_pull_request(self, number: int) -> None:
        self._change(f"merge_requests/{number}", state_event="close")

    def _change(self, what: str, **fields: str) -> None:
        self._api.send("put", self._path(what), wire.Numbered, **fields)

    def jobs(self, pull: PullRequest) -> list[ForgeJob]:
        if not pull.head_commit:  # GitLab fills it in a moment after the request is opened.
            return []
        request = self._merge_request(pull.number)
        return gitlab_pipelines.jobs(self._api, request, pull.head_commit)

    def end_of_log(self, job: ForgeJob) -> str:
        return gitlab_pipelines.end_of_log(self._api, job)

    def remarks(self, number: int) -> list[Remark]:
        return self._remarks(f"merge_requests/{number}")

    def _remarks(self, what: str) -> list[Remark]:
        """Internal notes are left out, since a worker's reply could make them public."""
        threads = self._api.listed(self._path(f"{what}/discussions"), wire.Discussion)
        notes = [note for thread in threads for note in thread.notes]
        notes.sort(key=lambda note: note.id)
        return [
            _remark(note, f"{self.address.url}/-/{what}")
            for note in notes
            if not (note.system or note.internal or note.confidential)
        ]

    def comment(self, number: int, text: str) -> None:
        self._post(f"merge_requests/{number}", text)

    def _post(self, what: str, text: str) -> None:
        self._api.send("post", self._path(f"{what}/notes"), dict[str, object], body=text)

    def can_write(self, author: str) -> bool:
        """`members/all` also has those who are members through a group."""
        if not author:
            return False
        with suppress(Refused):
            for user in self._api.get("users", list[wire.User], username=author):
                if user.username.lower() == author.lower():
                    member = self._api.get(self._path(f"members/all/{user.id}"), wire.Member)
                    is_active = member.state == member.membership_state == "active"
                    return is_active and member.access_level >= DEVELOPER
        return False

    def own_account(self) -> str:
        return self._api.get("user", wire.User).username

    def issue(self, number: int) -> Issue:
        return _issue(self._api.get(self._path(f"issues/{number}"), wire.Ticket))

    def open_issues(self, label: str) -> list[Issue]:
        query = {"state": "opened", "order_by": "created_at", "sort": "asc"}
        if label.lower() not in ("none", "any"):  # To the filter, these are no labels' names.
            query["labels"] = label
        tickets = self._api.listed(self._path("issues"), wire.Ticket, **query)
        return [_issue(ticket) for ticket in tickets if label in ticket.labels]

    def issue_remarks(self, number: int) -> list[Remark]:
        return self._remarks(f"issues/{number}")

    def comment_on_issue(self, number: int, text: str) -> None:
        self._post(f"issues/{number}", text)

    def close_issue(self, number: int) -> None:
        self._change(f"issues/{number}", state_event="close")


def _pull_request(request: wire.MergeRequest) -> PullRequest:
    state: Literal["open", "closed", "merged"] = _state(request)
    merge_commit = ""
    if request.state == "merged":
        state = "merged"
        # A fast-forward makes no merge commit. The target gets the squashed commit, or the head.
        merge_commit = request.merge_commit_sha or request.squash_commit_sha or request.sha or ""
    return PullRequest(
        request.iid,
        request.web_url,
        state,
        request.title,
        request.description or "",
        request.target_branch,
        request.sha or "",
        merge_commit,
        may_conflict=state == "open" and request.has_conflicts,
    )


def _issue(ticket: wire.Ticket) -> Issue:
    return Issue(
        ticket.iid,
        ticket.web_url,
        _state(ticket),
        ticket.title,
        ticket.description or "",
        _author(ticket),
        ticket.labels,
    )


def _remark(note: wire.Note, page: str) -> Remark:
    position = note.position or wire.Position()
    return Remark(
        f"note-{note.id}",
        _author(note),
        note.body or "",
        f"{page}#note_{note.id}",
        position.new_path or position.old_path or "",
        position.new_line or position.old_line or 0,
        asks_nothing=bool(note.resolved),
    )


def _state(ticket: wire.Ticket) -> Literal["open", "closed"]:
    if ticket.state in ("opened", "locked"):  # A request is locked while it is being merged.
        return "open"
    return "closed"


def _author(post: wire.Note | wire.Ticket) -> str:
    """What was imported may be filed under whoever imported it, who did not write it."""
    if post.imported or post.author is None:
        return ""
    return post.author.username
