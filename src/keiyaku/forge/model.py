"""What every forge can do, and the records in which it answers.

All text in these records was written by somebody else. It is material to quote, and never becomes
a check, a Region or a waiver.
"""

from typing import Literal, Protocol

from msgspec import Struct

from keiyaku.errors import Fault


class Address(Struct, frozen=True):
    """A repository on a forge."""

    host: str  # As a browser would name it, with any port, and any sub-path of the server.
    path: str  # Such as `team/project`. On GitLab, groups may be nested.
    scheme: str = "https"

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.host}/{self.path}"


class Head(Struct, frozen=True):
    """A pull request's branch, which is in the repository itself or in a fork of it."""

    repository: Address
    branch: str


class PullRequest(Struct, frozen=True):
    number: int
    url: str
    state: Literal["open", "closed", "merged"]
    title: str
    body: str
    base: str  # The branch that it is to be merged into.
    head_commit: str
    merge_commit: str = ""
    # A forge works this out in the background, so it can be late, or wrong for a moment.
    may_conflict: bool = False


# What is skipped or allowed to fail has passed. An idle job was cancelled or waits for a person:
# it says nothing of the work, and nobody need wait for it.
JobState = Literal["pending", "idle", "passed", "failed"]


class ForgeJob(Struct, frozen=True):
    """The latest try of a CI job on one commit, or a status that an outside service set there."""

    id: str  # Another try of the same job has another id.
    name: str
    state: JobState
    url: str = ""
    summary: str = ""


class Remark(Struct, frozen=True):
    """A comment, the text of a review, or a review's comment on a line."""

    id: str  # Unique among all the remarks of one pull request or issue.
    author: str
    text: str
    url: str = ""
    path: str = ""
    line: int = 0  # 0 if it is about no line.
    lines: str = ""  # The piece of the diff that it is about, where the forge tells.
    asks_nothing: bool = False  # It is an approval, or its thread is resolved or dismissed.


class Issue(Struct, frozen=True):
    number: int
    url: str
    state: Literal["open", "closed"]
    title: str
    body: str
    author: str
    labels: tuple[str, ...] = ()


class Unavailable(Fault):
    """The forge is down, or limits our rate. The same request may well work later."""

    def __init__(self, message: str, retry_seconds: float = 0) -> None:
        super().__init__("forge-unavailable", message)
        self.retry_seconds = retry_seconds  # How long the forge asked us to stay away, if it did.


class Forge(Protocol):
    """One repository on a forge. Lists are whole, whatever the number of pages.

    No request that changes something is ever repeated by itself, since one that got no answer may
    have taken effect. The caller looks first, and then asks again.
    """

    address: Address

    def pull_requests(self, head: Head) -> list[PullRequest]:
        """All that were ever opened here from that branch of that repository, the newest first."""

    def pull_request(self, number: int) -> PullRequest: ...

    def open_pull_request(self, head: Head, base: str, title: str, body: str) -> PullRequest: ...

    def update_pull_request(self, number: int, base: str, title: str, body: str) -> None: ...

    def close_pull_request(self, number: int) -> None: ...

    def jobs(self, pull: PullRequest) -> list[ForgeJob]:
        """Those of its head commit."""

    def end_of_log(self, job: ForgeJob) -> str:
        """Empty if the forge keeps no log. A job's own URL is never fetched."""

    def remarks(self, number: int) -> list[Remark]:
        """All that was said on a pull request, the oldest first. Drafts are left out."""

    def comment(self, number: int, text: str) -> None:
        """Post on a pull request."""

    def can_write(self, author: str) -> bool:
        """Whether this account may push to the repository. If the forge will not say, no."""

    def own_account(self) -> str:
        """The name of the account that our posts come from."""

    def issue(self, number: int) -> Issue: ...

    def open_issues(self, label: str) -> list[Issue]:
        """Those with this label, the oldest first. Pull requests are none."""

    def issue_remarks(self, number: int) -> list[Remark]: ...

    def comment_on_issue(self, number: int, text: str) -> None: ...

    def close_issue(self, number: int) -> None: ...
