"""Requests to GitLab's API through python-gitlab, which is never left to retry or to wait."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any, TypeVar

import gitlab
import msgspec
import requests

from keiyaku.errors import Refused
from keiyaku.forge import failures, job_logs
from keiyaku.forge import gitlab_shapes as wire
from keiyaku.forge.model import Address, Unavailable

TIMEOUT = 60
PAGE_SIZE = 100
RATE_LIMIT_SECONDS = 60  # Some of GitLab's limits send no header.

Shape = TypeVar("Shape")
Item = TypeVar("Item", bound=wire.Numbered | wire.Discussion)


class _Session(requests.Session):
    def rebuild_auth(
        self, prepared_request: requests.PreparedRequest, response: requests.Response
    ) -> None:
        """After a redirect, the library would put a login from `.netrc` in the token's place."""
        if self.should_strip_auth(response.url, prepared_request.url or ""):
            prepared_request.headers.pop("Authorization", None)


class Api:
    def __init__(self, address: Address, token: str) -> None:
        self._address = address
        # Every kind of access token works as a bearer token, which no redirect takes elsewhere.
        self._client = gitlab.Gitlab(
            f"{address.scheme}://{address.host}",
            oauth_token=token or None,
            timeout=TIMEOUT,
            session=_Session(),
        )
        self._client.session.hooks["response"].append(self._raise_failure)

    def get(self, path: str, shape: type[Shape], **query: object) -> Shape:
        with self._request("get", path, query_data=query) as response:
            return self._decode(response, shape)

    def send(self, method: str, path: str, shape: type[Shape], **fields: object) -> Shape:
        with self._request(method, path, post_data=fields) as response:
            return self._decode(response, shape)

    def listed(self, path: str, shape: type[Item], **query: object) -> list[Item]:
        """The links to further pages are not followed, as a server behind a proxy gets them wrong.

        A page may be empty and not the last, since what we may not see is dropped after paging.
        """
        found: dict[int | str, Item] = {}  # An item may move to the next page while we read.
        for page in count(1):
            asked = {**query, "page": page, "per_page": PAGE_SIZE}
            with self._request("get", path, query_data=asked) as response:
                items: list[Item] = self._decode(response, list[shape])  # type: ignore[valid-type]
            is_repeated = bool(items) and all(item.id in found for item in items)
            found.update((item.id, item) for item in items)
            has_more = "next" in response.links or response.headers.get("x-next-page")
            if is_repeated or not has_more:
                break
        return list(found.values())

    def tail(self, path: str) -> str:
        with self._request("get", path, streamed=True) as response:
            return job_logs.end_of(response.iter_content(job_logs.MOST_BYTES))

    @contextmanager
    def _request(self, method: str, path: str, **options: Any) -> Iterator[requests.Response]:
        host = self._address.host
        try:
            with self._client.http_request(
                method, f"/{path}", obey_rate_limit=False, max_retries=0, **options
            ) as response:
                yield response
        except (gitlab.GitlabError, requests.TooManyRedirects) as error:
            raise Refused("forge", f"{host} did not take the request: {error}") from error
        except requests.RequestException as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):  # To wait would not mend that.
                hint = "set $REQUESTS_CA_BUNDLE to the certificate of its authority"
                raise Refused("forge", f"{host} has no trusted certificate", hint) from error
            raise Unavailable(f"no whole answer from {host} ({type(error).__name__})") from error

    def _raise_failure(self, response: requests.Response, **_: object) -> None:
        """The library's own errors lack the headers, which say how long to stay away."""
        if response.ok:
            return
        with response:
            said = _said(response)
        failure = failures.of_status(self._address, response.status_code, response.headers, said)
        if response.status_code == 429:
            raise Unavailable(failure.message, _seconds_to_wait(response))
        raise failure

    def _decode(self, response: requests.Response, shape: type[Shape]) -> Shape:
        try:
            return msgspec.json.decode(response.content, type=shape)
        except msgspec.DecodeError as error:
            message = f"{self._address.host} does not answer as GitLab does: {error}"
            raise Refused("forge", message) from error


def _seconds_to_wait(response: requests.Response) -> float:
    reset = failures.seconds_until(response.headers.get("ratelimit-reset", ""))
    return failures.retry_seconds(response.headers) or reset or RATE_LIMIT_SECONDS


def _said(response: requests.Response) -> str:
    """A message may be a text, a list of them, or a list for each field that was wrong."""
    with suppress(msgspec.DecodeError):
        body = msgspec.json.decode(response.content, type=dict[str, object])
        said = body.get("message") or body.get("error_description") or body.get("error") or ""
        if isinstance(said, list):
            return "; ".join(map(str, said))
        return str(said)
    return ""
