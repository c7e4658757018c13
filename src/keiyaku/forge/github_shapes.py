"""The parts of GitHub's answers that we read."""

from datetime import datetime

from msgspec import Raw, Struct


class Error(Struct, frozen=True):
    message: str = ""
    field: str = ""
    code: str = ""


class Failure(Struct, frozen=True):
    message: str
    errors: tuple[Error | str, ...] = ()


class Numbered(Struct, frozen=True):
    id: int


class User(Struct, frozen=True):
    login: str


class Repository(Struct, frozen=True):
    full_name: str


class Branch(Struct, frozen=True):
    ref: str
    sha: str
    label: str | None = None  # `owner:branch`.
    repo: Repository | None = None  # None once a fork is deleted.


class Pull(Numbered, frozen=True):
    number: int
    html_url: str
    state: str
    title: str
    base: Branch
    head: Branch
    body: str | None = None
    merged_at: str | None = None
    merge_commit_sha: str | None = None  # Before the merge, this is a trial merge.
    mergeable: bool | None = None  # None in a list, and while GitHub works it out.


class Output(Struct, frozen=True):
    title: str | None = None
    summary: str | None = None
    text: str | None = None
    annotations_count: int = 0


class App(Struct, frozen=True):
    slug: str = ""


class CheckRun(Numbered, frozen=True):
    name: str
    status: str
    output: Output
    conclusion: str | None = None
    html_url: str | None = None
    app: App | None = None
    check_suite: Numbered | None = None


class Annotation(Struct, frozen=True):
    path: str
    start_line: int
    message: str | None = None


class WorkflowRun(Numbered, frozen=True):
    workflow_id: int
    event: str
    check_suite_id: int = 0


class Status(Numbered, frozen=True):
    context: str
    state: str
    target_url: str | None = None
    description: str | None = None


class Comment(Numbered, frozen=True):
    html_url: str
    created_at: datetime
    body: str | None = None
    user: User | None = None


class LineComment(Comment, frozen=True, kw_only=True):
    node_id: str
    path: str
    diff_hunk: str = ""
    line: int | None = None  # None once a later push has outdated it.
    original_line: int | None = None
    subject_type: str = "line"
    in_reply_to_id: int | None = None
    pull_request_review_id: int | None = None


class Review(Numbered, frozen=True):
    state: str
    html_url: str
    body: str | None = None
    submitted_at: datetime | None = None
    user: User | None = None


class Label(Struct, frozen=True):
    name: str


class Ticket(Numbered, frozen=True):
    """An issue. To the API, a pull request is one too."""

    number: int
    html_url: str
    state: str
    title: str
    body: str | None = None
    user: User | None = None
    labels: tuple[Label, ...] = ()
    pull_request: dict[str, object] | None = None


class Permission(Struct, frozen=True):
    permission: str


class GraphResult(Struct, frozen=True):
    data: Raw = Raw(b"null")
    errors: tuple[Error, ...] = ()


class Viewer(Struct, frozen=True):
    viewer: User


class Node(Struct, frozen=True):
    id: str


class Nodes(Struct, frozen=True):
    nodes: list[Node]


class Thread(Struct, frozen=True, rename="camel"):
    is_resolved: bool
    comments: Nodes


class PageInfo(Struct, frozen=True, rename="camel"):
    has_next_page: bool
    end_cursor: str | None


class Threads(Struct, frozen=True, rename="camel"):
    nodes: list[Thread]
    page_info: PageInfo
