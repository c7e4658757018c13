"""Requests to the API of Gitea or Forgejo, and the shapes of its answers."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from itertools import count
from typing import Any, TypeVar
from urllib.parse import urljoin

import msgspec
import requests
from msgspec import Struct

from keiyaku.errors import Refused
from keiyaku.forge import failures, job_logs
from keiyaku.forge.model import Address, Unavailable

TIMEOUTS = (15, 60)  # To connect, and for each read.
PAGE_SIZE = 50
MOST_REDIRECTS = 3


class Numbered(Struct, frozen=True):
    id: int


class User(Numbered, frozen=True):
    login: str


class Repository(Struct, frozen=True):
    full_name: str


class Branch(Struct, frozen=True):
    label: str  # Unlike `ref`, this is still the branch's name after the branch is deleted.
    sha: str
    repo: Repository | None = None


class Pull(Numbered, frozen=True):
    number: int
    html_url: str
    state: str
    title: str
    body: str
    base: Branch
    head: Branch
    merged: bool
    mergeable: bool
    merge_commit_sha: str | None = None


class Status(Numbered, frozen=True):
    context: str
    status: str
    target_url: str = ""
    description: str = ""


class Comment(Numbered, frozen=True):
    body: str
    html_url: str
    created_at: datetime
    user: User | None = None
    original_author: str = ""  # Who wrote it on the forge that it was migrated from.
    path: str = ""
    position: int = 0
    original_position: int = 0
    diff_hunk: str = ""
    resolver: User | None = None


class Review(Numbered, frozen=True):
    state: str
    body: str
    html_url: str
    submitted_at: datetime
    comments_count: int
    dismissed: bool = False
    user: User | None = None


class Label(Struct, frozen=True):
    name: str


class Ticket(Numbered, frozen=True):
    """An issue. To the API, a pull request is one too."""

    number: int
    html_url: str
    state: str
    title: str
    body: str
    user: User | None = None
    original_author: str = ""
    labels: list[Label] | None = None
    pull_request: dict[str, Any] | None = None


class Team(Numbered, frozen=True):
    permission: str
    units_map: dict[str, str] | None = None


class Permission(Struct, frozen=True):
    permission: str


class Linked(Numbered, frozen=True):
    html_url: str


class Runs(Struct, frozen=True):
    workflow_runs: list[Linked]


class Jobs(Struct, frozen=True):
    jobs: list[Linked]


Shape = TypeVar("Shape")
Item = TypeVar("Item", bound=Numbered)


class Api:
    def __init__(self, address: Address, token: str) -> None:
        self._address = address
        self._token = token
        self._root = f"{address.scheme}://{address.host}/api/v1/"
        self._session = requests.Session()

    def get(self, path: str, shape: type[Shape], **query: object) -> Shape:
        with self._request("GET", path, params=query) as response:
            return self._decode(response, shape)

    def post(self, path: str, shape: type[Shape], **fields: str) -> Shape:
        with self._request("POST", path, json=fields) as response:
            return self._decode(response, shape)

    def patch(self, path: str, **fields: str) -> None:
        with self._request("PATCH", path, json=fields) as response:
            self._decode(response, Numbered)

    def listed(self, path: str, shape: type[Item], **query: object) -> list[Item]:
        """A short page proves nothing, since the server caps `limit` as it likes.

        Some lists have no pages, and give everything each time.
        """
        found: dict[int, Item] = {}
        page_shape: Any = list[shape] | None  # type: ignore[valid-type]
        for page in count(1):
            paged = query | {"page": page, "limit": PAGE_SIZE}
            with self._request("GET", path, params=paged) as response:
                items = self._decode(response, page_shape) or []
            before = len(found)
            found.update({item.id: item for item in items})
            if len(found) == before or response.headers.get("X-Total-Count") == str(len(found)):
                break
        return list(found.values())

    def tail(self, path: str) -> str:
        with self._request("GET", path) as response:
            return job_logs.end_of(response.iter_content(job_logs.MOST_BYTES))

    def public_tail(self, page: str) -> str:
        """The end of a download from the repository's web pages, which take no token."""
        with self._answer("GET", f"{self._address.url}/{page}", {}) as response:
            if not response.headers.get("Content-Type", "").startswith("text/plain"):
                return ""
            return job_logs.end_of(response.iter_content(job_logs.MOST_BYTES))

    def _request(
        self, method: str, path: str, **options: Any
    ) -> AbstractContextManager[requests.Response]:
        return self._answer(method, self._root + path, options | {"auth": self._sign})

    @contextmanager
    def _answer(
        self, method: str, url: str, options: dict[str, Any]
    ) -> Iterator[requests.Response]:
        try:
            with self._followed(method, url, options) as response:
                if response.status_code >= 300:
                    status = response.status_code
                    said = self._complaint(response)
                    raise failures.of_status(self._address, status, response.headers, said)
                yield response
        except requests.exceptions.SSLError as error:
            message = f"no safe connection to {self._address.host}: {error}"
            hint = "if it has an authority of its own, name that file in $REQUESTS_CA_BUNDLE"
            raise Refused("forge", message, hint) from error
        except requests.RequestException as error:
            reason = type(error).__name__
            raise Unavailable(f"{self._address.host} gave no answer ({reason})") from error

    def _followed(self, method: str, url: str, options: dict[str, Any]) -> requests.Response:
        """A renamed repository redirects. The library would turn a POST into a GET for that."""
        for _ in range(MOST_REDIRECTS):
            response = self._session.request(
                method,
                url,
                timeout=TIMEOUTS,
                allow_redirects=False,
                stream=True,
                **options,
            )
            if not response.is_redirect:
                return response
            response.close()
            url = urljoin(url, response.headers["Location"])
            options = options | {"params": None}
            if not url.startswith(self._root):
                break
        message = f"{self._address.url} redirects to {url.partition('?')[0]!r}"
        raise Refused("forge", message, "if it has moved, give the remote its new URL")

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """As a plain header, the token would lose to a login in `.netrc`."""
        if self._token:
            request.headers["Authorization"] = f"token {self._token}"
        return request

    def _complaint(self, response: requests.Response) -> str:
        said = response.reason or ""
        with suppress(ValueError, KeyError, TypeError):
            said = str(response.json()["message"])
        if self._token:  # Forgejo quotes a token that it does not know.
            return said.replace(self._token, "[token]")
        return said

    def _decode(self, response: requests.Response, shape: type[Shape]) -> Shape:
        try:
            return msgspec.json.decode(response.content, type=shape)
        except msgspec.DecodeError as error:
            message = f"{self._address.host} does not answer as Gitea would: {error}"
            raise Refused("forge", message, "see to its `kind` in `forges`") from error
