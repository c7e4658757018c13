"""The parts of GitLab's answers that we read."""

from msgspec import Struct


class Numbered(Struct, frozen=True):
    id: int


class User(Numbered, frozen=True):
    username: str


class Member(Struct, frozen=True):
    access_level: int
    state: str = "active"
    membership_state: str = "active"


class Pipeline(Numbered, frozen=True):
    project_id: int
    sha: str
    status: str
    ref: str | None = None
    web_url: str = ""
    yaml_errors: str | None = None


class Commit(Struct, frozen=True):
    parent_ids: list[str]


class Job(Numbered, frozen=True):
    """A job, a job that triggers another pipeline, or a commit's status."""

    name: str
    status: str
    allow_failure: bool | None = None
    web_url: str | None = None
    target_url: str | None = None
    description: str | None = None
    failure_reason: str | None = None
    downstream_pipeline: Pipeline | None = None


class Ticket(Numbered, frozen=True):
    iid: int
    web_url: str
    state: str
    title: str
    description: str | None = None
    author: User | None = None
    labels: tuple[str, ...] = ()
    imported: bool = False


class MergeRequest(Ticket, frozen=True, kw_only=True):
    source_branch: str
    target_branch: str
    target_project_id: int
    source_project_id: int | None = None  # None once a fork is deleted.
    sha: str | None = None
    merge_commit_sha: str | None = None
    squash_commit_sha: str | None = None
    has_conflicts: bool = False
    head_pipeline: Pipeline | None = None  # A list leaves this out.


class Position(Struct, frozen=True):
    new_path: str | None = None
    old_path: str | None = None
    new_line: int | None = None  # None on a line that was removed.
    old_line: int | None = None


class Note(Numbered, frozen=True):
    body: str | None = None
    author: User | None = None
    system: bool = False
    internal: bool | None = None
    confidential: bool | None = None  # The older name of `internal`.
    imported: bool = False
    resolved: bool | None = None
    position: Position | None = None


class Discussion(Struct, frozen=True):
    id: str
    notes: list[Note]
