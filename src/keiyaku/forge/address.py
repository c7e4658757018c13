"""From a git remote, or a link that a browser shows, to a repository on a forge."""

import re
import subprocess
from contextlib import suppress
from urllib.parse import urlsplit

from keiyaku.errors import Refused
from keiyaku.forge import hosts
from keiyaku.forge.model import Address
from keiyaku.git.run import Git
from keiyaku.settings import ForgeEntry
from keiyaku.system.files import keiyaku_home
from keiyaku.system.patterns import lazy_pattern

SSH_SECONDS = 10
_OTHER_NAMES = {
    "ssh.github.com": "github.com",
    "www.github.com": "github.com",
    "altssh.gitlab.com": "gitlab.com",
    "www.gitlab.com": "gitlab.com",
}
_USUAL_PORTS = {"http": 80, "https": 443}
_SCP_LIKE = lazy_pattern(r"([^/]*@)?(?P<host>\[[^\]/]+\]|[^/:@]+):(?!//|:)(?P<path>.+)")
_HOST = lazy_pattern(r"\w[\w.-]*|[0-9A-Fa-f:]+", re.ASCII)
_SEGMENT = lazy_pattern(r"(?!\.\.?$|-$)[\w.+~-]+", re.ASCII)
_ISSUE_PAGE = lazy_pattern(
    r"(?P<path>.+?/.+?)/(-/work_items|-/issues|issues)(/(?P<number>[1-9][0-9]{0,17})(/files)?)?"
)


def of_git_remote(git: Git, remote: str) -> Address:
    """`url.insteadOf` may spell out a short name, or lead to a mirror. So either URL may count."""
    urls = [git("remote", "get-url", "--", remote), git.ask("config", f"remote.{remote}.url")]
    found = []
    refusals = []
    for url in dict.fromkeys(filter(None, urls)):
        try:
            found.append(of_remote(url))
        except Refused as refusal:
            refusals.append(refusal)
    entries = hosts.known(keiyaku_home())
    for address in found:
        if hosts.entry_of(entries, address.host):
            return address
    if found:
        return found[0]
    if refusals:
        raise refusals[0]
    raise _no_address(remote)


def of_remote(url: str) -> Address:
    scp_like = _SCP_LIKE.fullmatch(url)
    if scp_like:
        return _of_ssh(url, scp_like["host"].strip("[]"), scp_like["path"])
    scheme, name, port, path = _split(url)
    if scheme in _USUAL_PORTS:
        return _of_web(url, scheme, name, port, path)
    if scheme in ("ssh", "git+ssh", "ssh+git", "git"):
        return _of_ssh(url, name, path)
    raise _no_address(url)


def of_link(url: str) -> tuple[Address, int | None]:
    """The repository, and the issue's number if the link is to an issue."""
    if not url.lower().startswith(("http://", "https://")):
        return of_remote(url), None
    scheme, name, port, path = _split(url)
    page = _ISSUE_PAGE.fullmatch(path.strip("/"))
    if not page:
        return _of_web(url, scheme, name, port, path), None
    address = _of_web(url, scheme, name, port, page["path"])
    if page["number"]:
        return address, int(page["number"])
    return address, None


def _split(url: str) -> tuple[str, str, int | None, str]:
    try:
        parts = urlsplit(url)
        return parts.scheme, parts.hostname or "", parts.port, parts.path
    except ValueError:
        raise _no_address(url) from None


def _of_web(url: str, scheme: str, name: str, port: int | None, path: str) -> Address:
    if not _HOST.fullmatch(name):
        raise _no_address(url)
    entries = hosts.known(keiyaku_home())
    host = _bracketed(_OTHER_NAMES.get(name, name))
    is_usual = port in (None, _USUAL_PORTS[scheme])
    port = port or _USUAL_PORTS[scheme]
    if not is_usual or f"{host}:{port}" in entries:
        host = f"{host}:{port}"
    if host in hosts.PUBLIC:
        scheme = "https"
    segments = _segments(url, path)
    for count in range(len(segments) - 2, 0, -1):
        under_a_path = "/".join([host, *segments[:count]])
        if under_a_path in entries:
            return Address(under_a_path, "/".join(segments[count:]), scheme)
    entry = entries.get(host)
    if len(segments) == 2 or not entry or entry.kind == "gitlab":
        return Address(host, "/".join(segments), scheme)
    if entry.kind == "github" or host in hosts.PUBLIC or segments[-2] in ("pulls", "src"):
        raise _no_address(url)
    # Gitea has no nested groups, so what comes before the owner is the server's own path.
    return Address("/".join([host, *segments[:-2]]), "/".join(segments[-2:]), scheme)


def _of_ssh(url: str, name: str, path: str) -> Address:
    if not _HOST.fullmatch(name):
        raise _no_address(url)
    path = "/".join(_segments(url, path))
    entries = hosts.known(keiyaku_home())
    host = _web_host(entries, name)
    if not host:
        name = _behind_alias(name)
        host = _web_host(entries, name)
    return Address(host or _bracketed(name.lower()), path)


def _web_host(entries: dict[str, ForgeEntry], name: str) -> str | None:
    """An SSH remote does not say on which port the web pages are. The user's entry does."""
    name = name.lower()
    name = _bracketed(_OTHER_NAMES.get(name, name))
    if name in entries:
        return name
    matching = [host for host in entries if host.startswith((f"{name}:", f"{name}/"))]
    if len(matching) > 1:
        message = f"an SSH remote at {name} could mean any of {', '.join(matching)}"
        hint = "give the remote its https URL, or keep only one of these in `forges`"
        raise Refused("forge-address", message, hint)
    return next(iter(matching), None)


def _behind_alias(name: str) -> str:
    """`ssh -G` prints the settings for a host, and connects to nothing."""
    with suppress(OSError, subprocess.SubprocessError):
        printed = subprocess.check_output(
            ["ssh", "-G", "--", name],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            encoding="utf-8",
            errors="replace",
            timeout=SSH_SECONDS,
        )
        for line in printed.lower().splitlines():
            key, _, value = line.partition(" ")
            if key == "hostname" and _HOST.fullmatch(value):
                return value
    return name


def _bracketed(name: str) -> str:
    if ":" in name:
        return f"[{name}]"
    return name


def _segments(url: str, path: str) -> list[str]:
    segments = path.strip("/").removesuffix(".git").split("/")
    if len(segments) < 2 or not all(map(_SEGMENT.fullmatch, segments)):
        raise _no_address(url)
    return segments


def _no_address(url: str) -> Refused:
    shown = re.sub(r"(?<=://).*@", "", url)
    message = f"{shown!r} is not the address of a repository on a forge, or of an issue"
    return Refused("forge-address", message, "one is like https://HOST/OWNER/NAME")
