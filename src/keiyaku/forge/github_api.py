"""Requests to GitHub's API through `gh api`, which holds the user's login."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import IO, TypeVar
from urllib.parse import parse_qsl, urlencode, urlsplit

import msgspec
from msgspec import Struct

from keiyaku.errors import Fault, KeiyakuError, Refused
from keiyaku.forge import failures, job_logs
from keiyaku.forge import github_shapes as wire
from keiyaku.forge.model import Address, Unavailable
from keiyaku.git.run import outside_git
from keiyaku.system.text import one_line

GH_SECONDS = 120
PAGE_SIZE = 100
RATE_LIMIT_SECONDS = 60  # What GitHub asks for when no header says.
NOT_LOGGED_IN = 4  # An exit code of gh.
OWN_HOSTS = ("github.com", "github.localhost")  # gh takes any other for GitHub Enterprise.
ALLOW_ESCAPES = "--allow-escape-sequences"
OPTIONS = (
    "--include",
    "--header=Accept: application/vnd.github+json",
    "--header=X-GitHub-Api-Version: 2022-11-28",
)
QUIET = {
    "GH_PROMPT_DISABLED": "1",
    "GH_NO_UPDATE_NOTIFIER": "1",
    "GH_FORCE_TTY": "",
    "GH_DEBUG": "0",
    "NO_COLOR": "1",
    "CLICOLOR_FORCE": "0",
}

Shape = TypeVar("Shape")
Item = TypeVar("Item", bound=wire.Numbered)


class _Answer(Struct, frozen=True):
    status: int  # 0 if there was no answer.
    headers: dict[str, str]
    body: bytes
    exit_code: int
    complaint: str


class Api:
    def __init__(self, address: Address, token: str | None, named_tokens: Collection[str]) -> None:
        self._address = address
        self._token = token
        self._named_tokens = named_tokens

    def get(self, path: str, shape: type[Shape]) -> Shape:
        return self._decode(self._request("GET", path).body, shape)

    def send(self, method: str, path: str, shape: type[Shape], **fields: str) -> Shape:
        return self._decode(self._request(method, path, fields).body, shape)

    def listed(self, path: str, shape: type[Item], within: str = "", **query: str) -> list[Item]:
        """`within` is the key of the list, where each page is an object."""
        found: dict[int, Item] = {}  # An item may move to the next page while we read.
        asked = set()
        page = urlencode({**query, "per_page": PAGE_SIZE})
        while page and page not in asked:
            asked.add(page)
            answer = self._request("GET", f"{path}?{page}")
            items = answer.body
            if within:
                items = bytes(self._decode(items, dict[str, msgspec.Raw]).get(within, b""))
            listed: list[Item] = self._decode(items, list[shape])  # type: ignore[valid-type]
            for item in listed:
                found[item.id] = item
            page = _next_page(answer.headers)
        return list(found.values())

    def query(self, query: str, shape: type[Shape], **variables: object) -> Shape:
        """GraphQL reports its errors with the status 200."""
        answer = self._run("POST", "graphql", {"query": query, "variables": variables})
        if answer.status != 200:
            raise self._failure(answer)
        result = self._decode(answer.body, wire.GraphResult)
        if result.errors:
            said = "; ".join(error.message for error in result.errors)
            raise self._rate_limit(answer, said) or Refused("forge", one_line(said, 300))
        return self._decode(bytes(result.data), shape)

    def tail(self, path: str) -> str:
        """`gh` follows the redirect to where a log is kept."""
        answer = self._run("GET", path, read=_read_end)
        if ALLOW_ESCAPES in answer.complaint:  # Old versions print colours, and lack this option.
            answer = self._run("GET", path, read=_read_end, options=(ALLOW_ESCAPES,))
        return self._accepted(answer).body.decode("utf-8-sig", "replace")

    def _request(self, method: str, path: str, fields: object = None) -> _Answer:
        return self._accepted(self._run(method, path, fields))

    def _accepted(self, answer: _Answer) -> _Answer:
        if answer.exit_code or not 200 <= answer.status < 300:
            raise self._failure(answer)
        return answer

    def _run(
        self,
        method: str,
        path: str,
        fields: object = None,
        read: Callable[[IO[bytes]], bytes] = lambda file: file.read(),
        options: tuple[str, ...] = (),
    ) -> _Answer:
        argv = ["gh", "api", path, f"--method={method}", *OPTIONS, *options]
        sent = b""
        if fields is not None:
            argv.append("--input=-")
            sent = msgspec.json.encode(fields)
        with tempfile.TemporaryFile() as output:  # A log may be too large to hold in memory.
            try:
                done = subprocess.run(
                    argv,
                    cwd="/",
                    env=self._environment(),
                    input=sent,
                    stdout=output,
                    stderr=subprocess.PIPE,
                    timeout=GH_SECONDS,
                )
            except FileNotFoundError as error:
                hint = "install it, then: gh auth login"
                raise Fault("no-gh", f"{self._address.host} is reached by gh", hint) from error
            except subprocess.TimeoutExpired as error:
                raise Unavailable(f"gh gave no answer in {GH_SECONDS} seconds") from error
            output.seek(0)
            status, headers = _read_head(output)
            complaint = one_line(done.stderr.decode(errors="replace"), 300)
            return _Answer(status, headers, read(output), done.returncode, complaint)

    def _environment(self) -> dict[str, str]:
        env = outside_git(os.environ) | QUIET
        host = self._address.host
        if host in OWN_HOSTS or env.get("GH_HOST", "").lower() != host:
            # gh sends these to every host but its own: one in a stranger's link, or a log's.
            env.pop("GH_ENTERPRISE_TOKEN", None)
            env.pop("GITHUB_ENTERPRISE_TOKEN", None)
            env.pop("CODESPACES", None)  # With this, GITHUB_TOKEN goes to every host too.
        if host not in _hosts_of_gh_token(env):
            # gh sends these to every customer's host under ghe.com too.
            env.pop("GH_TOKEN", None)
            env.pop("GITHUB_TOKEN", None)
        for name in self._named_tokens:  # `forges` gives each of these to one host.
            env.pop(name, None)
        env["GH_HOST"] = host  # Unlike `--hostname`, this may have a port.
        # Only new versions of gh know that a host under ghe.com is no Enterprise server.
        if self._token and (host in OWN_HOSTS or host.endswith(".ghe.com")):
            env["GH_TOKEN"] = self._token
        if self._token and host not in OWN_HOSTS:
            env["GH_ENTERPRISE_TOKEN"] = self._token
        return env

    def _failure(self, answer: _Answer) -> KeiyakuError:
        host = self._address.host
        if answer.exit_code == NOT_LOGGED_IN or answer.status == 401:
            hint = f"log in with `gh auth login --hostname {host}`, or name a token in `forges`"
            return Refused("forge-login", f"gh has no valid login for {host}", hint)
        if answer.status < 300:
            message = f"no whole answer from {host}: {answer.complaint}"
            if "x509:" in answer.complaint:  # To wait would not mend a certificate.
                return Refused("forge", message)
            return Unavailable(message)
        said = _said(answer.body)
        if answer.status in (403, 429):
            limit = self._rate_limit(answer, said)
            if limit:
                return limit
        return failures.of_status(self._address, answer.status, answer.headers, said)

    def _rate_limit(self, answer: _Answer, said: str) -> Unavailable | None:
        is_used_up = answer.headers.get("x-ratelimit-remaining") == "0"
        if not is_used_up and answer.status != 429 and "rate limit" not in said.lower():
            return None
        wait = failures.retry_seconds(answer.headers)
        # Every answer has a reset time. It says nothing about a secondary limit.
        if not wait and is_used_up:
            wait = failures.seconds_until(answer.headers.get("x-ratelimit-reset", ""))
        message = f"{self._address.host} limits our rate: {one_line(said, 300)}"
        return Unavailable(message, wait or RATE_LIMIT_SECONDS)

    def _decode(self, body: bytes, shape: type[Shape]) -> Shape:
        try:
            return msgspec.json.decode(body, type=shape)
        except msgspec.DecodeError as error:
            message = f"{self._address.host} does not answer as GitHub does: {error}"
            raise Refused("forge", message) from error


def _hosts_of_gh_token(env: dict[str, str]) -> tuple[str, ...]:
    named = env.get("GH_HOST", "").lower()
    if named.endswith(".ghe.com"):
        return (named,)
    return OWN_HOSTS


def _read_head(output: IO[bytes]) -> tuple[int, dict[str, str]]:
    status = re.match(rb"HTTP/\S+ (\d{3})", output.readline())
    if not status:
        return 0, {}
    headers = {}
    for line in output:
        if not line.strip():
            break
        name, _, value = line.decode(errors="replace").partition(":")
        headers[name.lower()] = value.strip()
    return int(status[1]), headers


def _read_end(output: IO[bytes]) -> bytes:
    start = output.tell()
    size = output.seek(0, os.SEEK_END)
    output.seek(max(start, size - job_logs.MOST_BYTES))
    return output.read()


def _next_page(headers: dict[str, str]) -> str:
    """Only the link's query is used, so no answer can send us to another host."""
    link = re.search(r'<([^>]*)>; *rel="next"', headers.get("link", ""))
    if not link:
        return ""
    return urlencode(parse_qsl(urlsplit(link[1]).query))


def _said(body: bytes) -> str:
    """The message of a 422 is only "Validation Failed". The cause is in its list of errors."""
    with suppress(msgspec.DecodeError):
        failure = msgspec.json.decode(body, type=wire.Failure)
        return "; ".join([failure.message, *map(_cause, failure.errors)])
    return ""


def _cause(error: wire.Error | str) -> str:
    if isinstance(error, str):
        return error
    return error.message or f"{error.field} is {error.code}"
