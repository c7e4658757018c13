"""The branch that a pull request is made from. It goes where `git push` would: maybe to a fork."""

import shlex
from contextlib import suppress

from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.errors import Refused
from keiyaku.forge import address
from keiyaku.forge.model import Address, Head
from keiyaku.git.commits import resolve
from keiyaku.git.remote import BranchAtPushUrl, RemoteBranch
from keiyaku.git.run import Git
from keiyaku.system.digests import digest


def of(repo: Repository, contract: Contract) -> RemoteBranch:
    """Its name has a suffix, as another machine may use the same slug."""
    name = f"keiyaku/{contract.slug}-{digest(contract.bound.at)[:6]}"
    remote = _holder(repo.git, contract, name) or _push_remote(repo.git, contract)
    url = repo.git("remote", "get-url", "--push", "--", remote)
    if url != repo.git("remote", "get-url", "--", remote):
        return BranchAtPushUrl(remote, name, url)
    return RemoteBranch(remote, name)


def on_forge(repo: Repository, contract: Contract) -> Head:
    branch = of(repo, contract)
    pushed_to = _pushed_to(repo.git, branch.remote)
    upstream = address.of_git_remote(repo.git, contract.destination.remote)
    # The same repository may have another scheme or case in the URL that is pushed to.
    if not pushed_to or not _is_fork(pushed_to, upstream):
        return Head(upstream, branch.name)
    return Head(Address(upstream.host, pushed_to.path, upstream.scheme), branch.name)


def fork_hint(repo: Repository, contract: Contract) -> str:
    """For a push that was refused: how to push to another remote on the same forge, if any."""
    if contract.pull.is_open:  # It cannot change its head.
        return ""
    git = repo.git
    upstream = _fetched_from(git, contract.destination.remote)
    if not upstream or on_forge(repo, contract).repository != upstream:
        return ""
    for remote in git("remote").splitlines():
        other = _pushed_to(git, remote)
        if other and _is_fork(other, upstream):
            root = shlex.quote(str(repo.world.root))
            key = shlex.quote(f"branch.{contract.destination.branch}.pushRemote")
            return (
                f"if {other.path} is your fork, send pull requests from there with: "
                f"git -C {root} config {key} {shlex.quote(remote)}"
            )
    return ""


def _holder(git: Git, contract: Contract, name: str) -> str:
    """An open pull request cannot change its head, whatever git's settings have come to say."""
    if not contract.pull.is_open:
        return ""
    holders = []
    for remote in git("remote").splitlines():
        if resolve(git, RemoteBranch(remote, name).tracking):
            holders.append(remote)
    if len(holders) != 1:
        return ""
    return holders[0]


def _push_remote(git: Git, contract: Contract) -> str:
    target = contract.destination
    chosen = git.ask("config", f"branch.{target.branch}.pushRemote")
    # A target that was renamed on the forge may still have its old name here.
    chosen = chosen or git.ask("config", f"branch.{contract.bound.target.branch}.pushRemote")
    chosen = chosen or git.ask("config", "remote.pushDefault")
    if not chosen or chosen == target.remote:
        return target.remote
    if chosen not in git("remote").splitlines():
        message = f"git is set to push {target.branch} to something that is no remote's name"
        hint = f"correct branch.{target.branch}.pushRemote or remote.pushDefault in git's settings"
        raise Refused("no-remote", message, hint)
    # No pull request can come from a mirror or a backup on another host.
    other = _pushed_to(git, chosen)
    upstream = _fetched_from(git, target.remote)
    if other and upstream and _is_fork(other, upstream):
        return chosen
    return target.remote


def _is_fork(other: Address, upstream: Address) -> bool:
    return other.host == upstream.host and other.path.lower() != upstream.path.lower()


def _fetched_from(git: Git, remote: str) -> Address | None:
    with suppress(Refused):
        return address.of_git_remote(git, remote)
    return None


def _pushed_to(git: Git, remote: str) -> Address | None:
    """`insteadOf` may spell out a short name, or lead to a mirror. So either URL may count."""
    url = git("remote", "get-url", "--push", "--", remote)
    if url == git("remote", "get-url", "--", remote):
        return _fetched_from(git, remote)
    for each in filter(None, [url, git.ask("config", f"remote.{remote}.pushurl")]):
        with suppress(Refused):
            return address.of_remote(each)
    return None
