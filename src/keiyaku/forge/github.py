"""GitHub and GitHub Enterprise."""

from collections.abc import Collection, Hashable
from contextlib import suppress
from datetime import datetime
from typing import Literal
from urllib.parse import quote

from keiyaku.errors import Refused
from keiyaku.forge import github_shapes as wire
from keiyaku.forge import job_logs
from keiyaku.forge.github_api import Api
from keiyaku.forge.model import Address, ForgeJob, Head, Issue, JobState, PullRequest, Remark

# All else is pending. One failure in a matrix cancels all its siblings.
JOB_STATES: dict[str, JobState] = {
    "cancelled": "idle",
    "stale": "idle",
    "action_required": "idle",
    "success": "passed",
    "neutral": "passed",
    "skipped": "passed",
    "failure": "failed",
    "error": "failed",
    "timed_out": "failed",
    "startup_failure": "failed",
}
WRITING = ("admin", "maintain", "write")
THREADS = """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewThreads(first: 100, after: $after) {
        nodes { isResolved comments(first: 1) { nodes { id } } }
        pageInfo { hasNextPage endCursor }
      }
    }
  }
}
"""


class GitHub:
    def __init__(
        self, address: Address, token: str | None, named_tokens: Collection[str] = ()
    ) -> None:
        self.address = address
        self._api = Api(address, token, named_tokens)
        self._repo = f"repos/{quote(address.path)}"
        self._names: dict[str, str] = {}

    def _name(self, repository: Address) -> str:
        """Its name today. A remote may still have the one from before a move."""
        path = repository.path
        if path not in self._names:
            self._names[path] = self._api.get(f"repos/{quote(path)}", wire.Repository).full_name
        return self._names[path]

    def _for_changes(self) -> str:
        """`gh` follows a moved repository's redirect only when it has nothing to send."""
        return f"repos/{quote(self._name(self.address))}"

    def pull_requests(self, head: Head) -> list[PullRequest]:
        source = head.repository.path
        with suppress(Refused):  # A fork may be deleted once its work is merged.
            source = self._name(head.repository)
        label = _label(source, head.branch)
        pulls = self._api.listed(f"{self._repo}/pulls", wire.Pull, head=label, state="all")
        pulls.sort(key=lambda pull: pull.number, reverse=True)
        return [self._in_full(pull) for pull in pulls if _is_from(pull.head, source, head.branch)]

    def _in_full(self, listed: wire.Pull) -> PullRequest:
        """A list does not say what conflicts."""
        if listed.state == "open":
            return self.pull_request(listed.number)
        return _pull_request(listed)

    def pull_request(self, number: int) -> PullRequest:
        return _pull_request(self._api.get(f"{self._repo}/pulls/{number}", wire.Pull))

    def open_pull_request(self, head: Head, base: str, title: str, body: str) -> PullRequest:
        source = self._name(head.repository)
        fields = {"head": _label(source, head.branch), "base": base, "title": title, "body": body}
        target = self._name(self.address)
        if source != target and _owner(source) == _owner(target):
            fields["head_repo"] = source  # An organization may own a fork of its own repository.
        path = f"{self._for_changes()}/pulls"
        return _pull_request(self._api.send("POST", path, wire.Pull, **fields))

    def update_pull_request(self, number: int, base: str, title: str, body: str) -> None:
        self._change(f"pulls/{number}", base=base, title=title, body=body)

    def close_pull_request(self, number: int) -> None:
        self._change(f"pulls/{number}", state="closed")

    def _change(self, what: str, **fields: str) -> None:
        self._api.send("PATCH", f"{self._for_changes()}/{what}", wire.Numbered, **fields)

    def jobs(self, pull: PullRequest) -> list[ForgeJob]:
        commit = f"{self._repo}/commits/{quote(pull.head_commit)}"
        runs = self._api.listed(f"{commit}/check-runs", wire.CheckRun, "check_runs")
        # The combined status has only the latest of each context.
        statuses = self._api.listed(f"{commit}/status", wire.Status, "statuses")
        latest = self._latest(runs, pull.head_commit)
        return [*map(_job_of_check, latest), *map(_job_of_status, statuses)]

    def _latest(self, runs: list[wire.CheckRun], commit: str) -> list[wire.CheckRun]:
        """A workflow that runs again on a commit gets a new suite, and the old one stays listed.

        But two workflows may each have a job of one name, and neither may hide the other.
        """
        workflows: dict[int, Hashable] = {}
        if len({run.name for run in runs}) < len(runs):
            path = f"{self._repo}/actions/runs"
            with suppress(Refused):
                for one in self._api.listed(
                    path, wire.WorkflowRun, "workflow_runs", head_sha=commit
                ):
                    workflows[one.check_suite_id] = (one.workflow_id, one.event)
        latest = {}
        for run in sorted(runs, key=lambda run: run.id):
            suite = (run.check_suite or run).id
            latest[workflows.get(suite, suite), run.name] = run
        return list(latest.values())

    def end_of_log(self, job: ForgeJob) -> str:
        kind, _, number = job.id.partition("-")
        if kind == "actions":  # A job of Actions has the id of its check run.
            with suppress(Refused):  # Logs expire, and the token may not be allowed to read them.
                log = self._api.tail(f"{self._repo}/actions/jobs/{int(number)}/logs")
                return job_logs.of_actions(log)
        if kind != "status":
            with suppress(Refused):
                return self._output(int(number))
        return ""

    def _output(self, check: int) -> str:
        path = f"{self._repo}/check-runs/{check}"
        output = self._api.get(path, wire.CheckRun).output
        parts = [output.title, output.summary, output.text]
        if output.annotations_count:
            for note in self._api.get(f"{path}/annotations", list[wire.Annotation]):
                parts.append(f"{note.path}:{note.start_line}: {note.message or ''}")
        return job_logs.plain("\n".join(filter(None, parts)))

    def remarks(self, number: int) -> list[Remark]:
        pull = f"{self._repo}/pulls/{number}"
        dated = [(comment.created_at, _remark(comment)) for comment in self._comments(number)]
        on_lines = self._api.listed(f"{pull}/comments", wire.LineComment)
        reviews = self._api.listed(f"{pull}/reviews", wire.Review)
        for review in reviews:
            if review.state != "PENDING" and review.submitted_at and (review.body or "").strip():
                dated.append((review.submitted_at, _remark_of_review(review)))
        if on_lines:
            dated += self._remarks_on_lines(number, on_lines, reviews)
        dated.sort(key=lambda pair: pair[0])
        return [remark for _, remark in dated]

    def _remarks_on_lines(
        self, number: int, comments: list[wire.LineComment], reviews: list[wire.Review]
    ) -> list[tuple[datetime, Remark]]:
        states: dict[int | None, str] = {review.id: review.state for review in reviews}
        first_of_resolved = self._resolved(number)
        resolved = {comment.id for comment in comments if comment.node_id in first_of_resolved}
        dated = []
        for comment in comments:
            state = states.get(comment.pull_request_review_id)
            thread = comment.in_reply_to_id or comment.id
            if state != "PENDING":
                is_settled = state == "DISMISSED" or thread in resolved
                dated.append((comment.created_at, _remark_on_line(comment, is_settled)))
        return dated

    def _resolved(self, number: int) -> set[str]:
        """The first comment of each resolved thread. Only GraphQL tells."""
        owner, _, name = self.address.path.partition("/")
        shape = dict[str, dict[str, dict[str, wire.Threads]]]
        found: set[str] = set()
        cursors: list[str | None] = [None]
        while True:
            data = self._api.query(
                THREADS, shape, owner=owner, name=name, number=number, after=cursors[-1]
            )
            threads = data["repository"]["pullRequest"]["reviewThreads"]
            for thread in threads.nodes:
                if thread.is_resolved:
                    found.update(comment.id for comment in thread.comments.nodes)
            if not threads.page_info.has_next_page or threads.page_info.end_cursor in cursors:
                return found
            cursors.append(threads.page_info.end_cursor)

    def comment(self, number: int, text: str) -> None:
        self.comment_on_issue(number, text)

    def can_write(self, author: str) -> bool:
        """A post's `author_association` will not do: a member or a collaborator may only read."""
        if not author:
            return False
        path = f"{self._repo}/collaborators/{quote(author, safe='')}/permission"
        with suppress(Refused):
            return self._api.get(path, wire.Permission).permission in WRITING
        with suppress(Refused):  # Only a writer may ask that. But an owner can always push.
            return author.lower() == _owner(self._name(self.address)).lower()
        return False

    def own_account(self) -> str:
        with suppress(Refused):  # An app's token, such as that of Actions, is no user's.
            return self._api.get("user", wire.User).login
        login = self._api.query("query { viewer { login } }", wire.Viewer).viewer.login
        return login.removesuffix("[bot]") + "[bot]"

    def issue(self, number: int) -> Issue:
        ticket = self._api.get(f"{self._repo}/issues/{number}", wire.Ticket)
        if ticket.pull_request is not None:
            raise Refused("forge-not-found", f"{ticket.html_url} is a pull request, not an issue")
        return _issue(ticket)

    def open_issues(self, label: str) -> list[Issue]:
        query = {"state": "open", "sort": "created", "direction": "asc"}
        if "," not in label:  # The filter would take it for two labels.
            query["labels"] = label
        tickets = self._api.listed(f"{self._repo}/issues", wire.Ticket, **query)
        issues = [_issue(ticket) for ticket in tickets if ticket.pull_request is None]
        return [issue for issue in issues if label.lower() in map(str.lower, issue.labels)]

    def issue_remarks(self, number: int) -> list[Remark]:
        return [_remark(comment) for comment in self._comments(number)]

    def _comments(self, number: int) -> list[wire.Comment]:
        return self._api.listed(f"{self._repo}/issues/{number}/comments", wire.Comment)

    def comment_on_issue(self, number: int, text: str) -> None:
        path = f"{self._for_changes()}/issues/{number}/comments"
        self._api.send("POST", path, wire.Numbered, body=text)

    def close_issue(self, number: int) -> None:
        self._change(f"issues/{number}", state="closed", state_reason="completed")


def _owner(repository: str) -> str:
    return repository.partition("/")[0]


def _label(repository: str, branch: str) -> str:
    return f"{_owner(repository)}:{branch}"


def _is_from(head: wire.Branch, repository: str, branch: str) -> bool:
    """Anybody's fork can have a branch of this name."""
    if head.ref != branch:
        return False
    if head.repo:
        return head.repo.full_name.lower() == repository.lower()
    return (head.label or "").lower() == _label(repository, branch).lower()


def _pull_request(pull: wire.Pull) -> PullRequest:
    state: Literal["open", "closed", "merged"] = _state(pull.state)
    merge_commit = ""
    if pull.merged_at:
        state = "merged"
        merge_commit = pull.merge_commit_sha or ""
    return PullRequest(
        pull.number,
        pull.html_url,
        state,
        pull.title,
        pull.body or "",
        pull.base.ref,
        pull.head.sha,
        merge_commit,
        may_conflict=state == "open" and pull.mergeable is False,
    )


def _job_of_check(run: wire.CheckRun) -> ForgeJob:
    kind = "check"
    if run.app and run.app.slug == "github-actions":
        kind = "actions"
    outcome = run.status
    if run.status == "completed":
        outcome = run.conclusion or ""
    return ForgeJob(
        f"{kind}-{run.id}",
        run.name,
        JOB_STATES.get(outcome, "pending"),
        run.html_url or "",
        run.output.title or outcome.replace("_", " "),
    )


def _job_of_status(status: wire.Status) -> ForgeJob:
    return ForgeJob(
        f"status-{status.id}",
        status.context,
        JOB_STATES.get(status.state, "pending"),
        status.target_url or "",
        status.description or "",
    )


def _remark(comment: wire.Comment) -> Remark:
    text = comment.body or ""
    return Remark(f"comment-{comment.id}", _login(comment.user), text, comment.html_url)


def _remark_of_review(review: wire.Review) -> Remark:
    return Remark(
        f"review-{review.id}",
        _login(review.user),
        review.body or "",
        review.html_url,
        asks_nothing=review.state in ("APPROVED", "DISMISSED"),
    )


def _remark_on_line(comment: wire.LineComment, is_settled: bool) -> Remark:
    line = comment.line or comment.original_line or 0
    if comment.subject_type == "file":
        line = 0
    return Remark(
        f"line-{comment.id}",
        _login(comment.user),
        comment.body or "",
        comment.html_url,
        comment.path,
        line,
        comment.diff_hunk,
        is_settled,
    )


def _issue(ticket: wire.Ticket) -> Issue:
    return Issue(
        ticket.number,
        ticket.html_url,
        _state(ticket.state),
        ticket.title,
        ticket.body or "",
        _login(ticket.user),
        tuple(label.name for label in ticket.labels),
    )


def _state(state: str) -> Literal["open", "closed"]:
    if state == "open":
        return "open"
    return "closed"


def _login(user: wire.User | None) -> str:
    if user is None:
        return ""
    return user.login
