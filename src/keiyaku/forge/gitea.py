"""Gitea and Forgejo."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Literal
from urllib.parse import quote, urljoin

from keiyaku.errors import Refused
from keiyaku.forge import gitea_api as wire
from keiyaku.forge import job_logs
from keiyaku.forge.model import Address, ForgeJob, Head, Issue, JobState, PullRequest, Remark

WRITING = ("write", "admin", "owner")
JOB_STATES: dict[str, JobState] = {
    "success": "passed",
    "skipped": "passed",
    "warning": "passed",
    "failure": "failed",
    "error": "failed",
}


class Gitea:
    def __init__(self, address: Address, token: str) -> None:
        self.address = address
        self._api = wire.Api(address, token)
        self._repo = f"repos/{address.path}"

    def pull_requests(self, head: Head) -> list[PullRequest]:
        # The API cannot filter by branch. With the oldest first, a new one shifts no page.
        pulls = self._api.listed(f"{self._repo}/pulls", wire.Pull, state="all", sort="oldest")
        pulls = [pull for pull in pulls if pull.head.label == head.branch]
        if not pulls:
            return []
        # The remote may spell the name in another case, or as it was before a renaming.
        source = self._api.get(f"repos/{head.repository.path}", wire.Repository)
        pulls.sort(key=lambda pull: pull.number, reverse=True)
        return [_pull_request(pull) for pull in pulls if pull.head.repo == source]

    def pull_request(self, number: int) -> PullRequest:
        return _pull_request(self._api.get(f"{self._repo}/pulls/{number}", wire.Pull))

    def open_pull_request(self, head: Head, base: str, title: str, body: str) -> PullRequest:
        source = head.branch
        if head.repository.path.lower() != self.address.path.lower():
            owner = head.repository.path.partition("/")[0]
            source = f"{owner}:{head.branch}"
        path = f"{self._repo}/pulls"
        pull = self._api.post(path, wire.Pull, head=source, base=base, title=title, body=body)
        return _pull_request(pull)

    def update_pull_request(self, number: int, base: str, title: str, body: str) -> None:
        self._api.patch(f"{self._repo}/pulls/{number}", base=base, title=title, body=body)

    def close_pull_request(self, number: int) -> None:
        self._api.patch(f"{self._repo}/pulls/{number}", state="closed")

    def jobs(self, pull: PullRequest) -> list[ForgeJob]:
        path = f"{self._repo}/statuses/{pull.head_commit}"
        statuses = self._api.listed(path, wire.Status, sort="highestindex")
        statuses.sort(key=lambda status: status.id)
        latest = {status.context: status for status in statuses}
        return [self._job(pull.head_commit, status) for status in latest.values()]

    def _job(self, commit: str, status: wire.Status) -> ForgeJob:
        url = status.target_url
        if url.startswith("/"):  # Actions gives only a path.
            with suppress(ValueError):
                url = urljoin(self.address.url, url)
        state = JOB_STATES.get(status.status, "pending")
        # The statuses of each commit are counted from 1.
        return ForgeJob(f"{commit}:{status.id}", status.context, state, url, status.description)

    def end_of_log(self, job: ForgeJob) -> str:
        """Only Actions keeps logs. Of the job's URL, nothing but its two numbers is used."""
        pattern = re.escape(self.address.url) + r"/actions/runs/([0-9]+)/jobs/([0-9]+)"
        link = re.fullmatch(pattern, job.url, re.IGNORECASE)
        if not link:
            return ""
        page = f"actions/runs/{link[1]}/jobs/{link[2]}"
        # Older servers have no such API, and logs expire.
        with suppress(Refused):
            run = self._run_id(job.id.partition(":")[0], link[1])
            log = self._log_in_run(run, f"/{self.address.path}/{page}".lower())
            if log:
                return job_logs.of_actions(log)
        with suppress(Refused):
            return job_logs.of_actions(self._api.public_tail(f"{page}/logs"))
        return ""

    def _run_id(self, commit: str, in_link: str) -> int:
        """Gitea 1.25 lists runs only for an owner. A later one has the id in its links."""
        with suppress(Refused):
            path = f"{self._repo}/actions/runs"
            for run in self._api.get(path, wire.Runs, head_sha=commit, limit=50).workflow_runs:
                if _actions_page(run.html_url) == in_link:
                    return run.id
        return int(in_link)

    def _log_in_run(self, run: int, job_page: str) -> str:
        actions = f"{self._repo}/actions"
        seen: set[wire.Linked] = set()
        page = 1
        while True:
            jobs = self._api.get(f"{actions}/runs/{run}/jobs", wire.Jobs, page=page).jobs
            for job in jobs:
                if job.html_url.lower().endswith(job_page):
                    return self._api.tail(f"{actions}/jobs/{job.id}/logs")
            if seen.issuperset(jobs):
                return ""
            seen.update(jobs)
            page += 1

    def remarks(self, number: int) -> list[Remark]:
        dated = [(comment.created_at, _remark(comment)) for comment in self._comments(number)]
        for review in self._api.listed(f"{self._repo}/pulls/{number}/reviews", wire.Review):
            if review.state not in ("PENDING", "REQUEST_REVIEW"):
                dated += self._remarks_of_review(number, review)
        dated.sort(key=lambda pair: pair[0])
        return [remark for _, remark in dated]

    def _remarks_of_review(self, number: int, review: wire.Review) -> list[tuple[datetime, Remark]]:
        dated = []
        if review.body.strip():
            remark = Remark(
                f"review-{review.id}",
                _login(review.user),
                review.body,
                review.html_url,
                asks_nothing=review.dismissed or review.state == "APPROVED",
            )
            dated.append((review.submitted_at, remark))
        if not review.comments_count:
            return dated
        path = f"{self._repo}/pulls/{number}/reviews/{review.id}/comments"
        comments = self._api.get(path, list[wire.Comment])
        # Only the first comment of a thread says that the thread is resolved.
        resolved = {_thread(comment) for comment in comments if comment.resolver}
        for comment in sorted(comments, key=lambda comment: comment.id):
            is_settled = review.dismissed or _thread(comment) in resolved
            dated.append((comment.created_at, _remark(comment, asks_nothing=is_settled)))
        return dated

    def comment(self, number: int, text: str) -> None:
        self.comment_on_issue(number, text)

    def can_write(self, author: str) -> bool:
        if not author:
            return False
        path = f"{self._repo}/collaborators/{quote(author, safe='')}/permission"
        # Only administrators may ask this about others, and it overlooks a team's right to code.
        with suppress(Refused):
            if self._api.get(path, wire.Permission).permission in WRITING:
                return True
        with suppress(Refused):
            return self._is_seen_to_write(author)
        return False

    def _is_seen_to_write(self, author: str) -> bool:
        """Issues can be assigned to all who write, but also to members of teams that only read."""
        if not _is_among(author, self._api.get(f"{self._repo}/assignees", list[wire.User])):
            return False
        teams = self._teams()
        if any(self._is_member(author, team) for team in teams if _writes_code(team)):
            return True
        readers = [team for team in teams if not _writes_code(team)]
        return all(self._is_member(author, team) is False for team in readers)

    def _teams(self) -> list[wire.Team]:
        try:
            return self._api.get(f"{self._repo}/teams", list[wire.Team])
        except Refused as error:
            if error.details.get("status") == 405:  # The owner is a person, who has no teams.
                return []
            raise

    def _is_member(self, author: str, team: wire.Team) -> bool | None:
        """None if the forge will not say. It shows a team only to its members."""
        with suppress(Refused):
            return _is_among(author, self._api.listed(f"teams/{team.id}/members", wire.User))
        return None

    def own_account(self) -> str:
        return self._api.get("user", wire.User).login

    def issue(self, number: int) -> Issue:
        ticket = self._api.get(f"{self._repo}/issues/{number}", wire.Ticket)
        if ticket.pull_request is not None:
            raise Refused("forge-not-found", f"{ticket.html_url} is a pull request, not an issue")
        return _issue(ticket)

    def open_issues(self, label: str) -> list[Issue]:
        query = {"state": "open", "type": "issues"}
        if "," not in label:
            query["labels"] = label
        tickets = self._api.listed(f"{self._repo}/issues", wire.Ticket, **query)
        tickets.sort(key=lambda ticket: ticket.number)
        # The server drops a label that it does not know from the filter, and lists everything.
        return [issue for issue in map(_issue, tickets) if label in issue.labels]

    def issue_remarks(self, number: int) -> list[Remark]:
        return [_remark(comment) for comment in self._comments(number)]

    def comment_on_issue(self, number: int, text: str) -> None:
        self._api.post(f"{self._repo}/issues/{number}/comments", wire.Numbered, body=text)

    def close_issue(self, number: int) -> None:
        self._api.patch(f"{self._repo}/issues/{number}", state="closed")

    def _comments(self, number: int) -> list[wire.Comment]:
        return self._api.listed(f"{self._repo}/issues/{number}/comments", wire.Comment)


def _pull_request(pull: wire.Pull) -> PullRequest:
    state: Literal["open", "closed", "merged"] = _state(pull.state)
    if pull.merged:
        state = "merged"
    return PullRequest(
        pull.number,
        pull.html_url,
        state,
        pull.title,
        pull.body,
        pull.base.label,
        pull.head.sha,
        merge_commit=pull.merge_commit_sha or "",
        may_conflict=state == "open" and not pull.mergeable,
    )


def _issue(ticket: wire.Ticket) -> Issue:
    labels = tuple(label.name for label in ticket.labels or ())
    state = _state(ticket.state)
    author = _author(ticket)
    return Issue(ticket.number, ticket.html_url, state, ticket.title, ticket.body, author, labels)


def _remark(comment: wire.Comment, *, asks_nothing: bool = False) -> Remark:
    return Remark(
        f"comment-{comment.id}",
        _author(comment),
        comment.body,
        comment.html_url,
        comment.path,
        comment.position or comment.original_position,
        comment.diff_hunk,
        asks_nothing,
    )


def _state(state: str) -> Literal["open", "closed"]:
    if state == "open":
        return "open"
    return "closed"


def _author(post: wire.Comment | wire.Ticket) -> str:
    """What was migrated is filed under whoever migrated it, who did not write it."""
    if post.original_author:
        return ""
    return _login(post.user)


def _login(user: wire.User | None) -> str:
    if user is None:
        return ""
    return user.login


def _thread(comment: wire.Comment) -> tuple[str, int, int]:
    return comment.path, comment.position, comment.original_position


def _actions_page(url: str) -> str:
    return url.partition("/actions/runs/")[2]


def _is_among(login: str, users: list[wire.User]) -> bool:
    return any(user.login.lower() == login.lower() for user in users)


def _writes_code(team: wire.Team) -> bool:
    if team.permission in ("admin", "owner"):
        return True
    return (team.units_map or {}).get("repo.code") in WRITING
