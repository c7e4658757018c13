"""Landing by pull request, through `gh`. The forge is asked each time what has become of one."""

import os
import re
import shlex
import subprocess

from msgspec import Struct, json

from keiyaku.contract.landing import commit_message, late_landings
from keiyaku.contract.record.entries import Proposed, Pushing, Setback
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.errors import Fault, KeiyakuError, Refused
from keiyaku.git.commits import is_ancestor, public_commit, resolve
from keiyaku.git.remote import RemoteBranch
from keiyaku.git.run import outside_git
from keiyaku.system.digests import digest

GH_SECONDS = 120


class Commit(Struct, frozen=True):
    oid: str


class PullRequest(Struct, frozen=True, rename="camel"):
    url: str
    state: str  # OPEN, CLOSED or MERGED.
    merge_commit: Commit | None = None
    is_cross_repository: bool = False


def propose(repo: Repository, contract: Contract, parent: str, tree: str) -> None:
    """Push the work and open a pull request. After a crash, this finds the one that it opened."""
    known = _find(repo, contract)
    if known and _record_merge(repo, contract, known):
        return
    head = _head(contract)
    message = commit_message.compose(contract, repo.settings())
    commit = public_commit(repo.git, tree, parent, message)
    there = _replaceable(repo, contract, head)
    if not repo.record(contract, Pushing(commit)):
        return
    complaint = head.push(repo.git, repo.git_dir, commit, only_from=there)
    if complaint:
        raise Fault("remote", f"could not push {head.name} to {head.remote}: {complaint}")
    url = _open_or_update(repo, contract, known, message)
    repo.record(contract, Proposed(url, commit))
    # Somebody may have abandoned the contract while its pull request was being opened.
    if repo.journal.get(contract.id).state == "abandoned":
        _patch(repo, url, state="closed")


def _open_or_update(
    repo: Repository, contract: Contract, known: PullRequest | None, message: str
) -> str:
    """Give the pull request the commit's message, and return its URL."""
    from keiyaku.contract.terms.parse import fenced  # This loads markdown-it.

    title, _, body = message.partition("\n\n")
    # Inside a fence, an objective's `@name` notifies nobody and its `closes #1` closes nothing.
    body = fenced(body, "text")
    if known and known.state == "OPEN":
        _patch(repo, known.url, title=title, body=body)
        return known.url
    assert contract.destination.shared
    head = _head(contract)
    options = [
        f"--repo={_url(repo, head)}",
        f"--base={contract.destination.shared.name}",
        f"--head={head.name}",
        f"--title={title}",
        "--body-file=-",
    ]
    printed = _gh(repo, "pr", "create", *options, stdin=body)
    return printed.split()[-1]


def _replaceable(repo: Repository, contract: Contract, head: RemoteBranch) -> str | None:
    """Where the branch is, provided that to replace it loses nobody's commits."""
    try:
        head.fetch(repo.git, repo.git_dir)
    except Refused:  # There is no such branch.
        return None
    there = resolve(repo.git, head.tracking)
    assert there
    assert contract.delivery
    if there in contract.pushed or is_ancestor(repo.git, there, contract.delivery.head):
        return there
    worktree = shlex.quote(str(repo.worktree(contract).path))
    hint = f"bring that into the worktree with: git -C {worktree} merge --no-edit {there[:12]}"
    raise Refused("foreign-commits", f"somebody else has pushed to {head.name}", hint)


def refresh(repo: Repository, contract: Contract) -> Contract:
    """The contract, once its pull request's merging or closing has been noticed."""
    if contract.closed or not contract.pushed:
        return contract
    found = _find(repo, contract)
    merged = found is not None and _record_merge(repo, contract, found)
    if found and not merged and found.state != "OPEN" and contract.proposed:
        hint = f"open another with: keiyaku deliver {contract.id}"
        reason = f"{found.url} was closed without merging into {contract.target}"
        repo.record(contract, Setback("declined", reason, hint))
    return repo.journal.get(contract.id)


def close(repo: Repository, contract: Contract) -> str:
    """Close it, or say why it may still be open. One that was merged lands the contract."""
    try:
        found = _find(repo, contract)
        if found and not _record_merge(repo, contract, found) and found.state == "OPEN":
            _patch(repo, found.url, state="closed")
    except KeiyakuError as error:
        return f"{contract.pull_request or 'any pull request of it'} stays open: {error.message}"
    return ""


def _record_merge(repo: Repository, contract: Contract, pull: PullRequest) -> bool:
    """Whether it was merged into the target. Somebody may have given it another base."""
    if pull.state != "MERGED":
        return False
    tip = repo.tip(contract.destination, fetch=True)
    commit: str | None = tip
    if pull.merge_commit:
        commit = resolve(repo.git, pull.merge_commit.oid)
    if not commit or not is_ancestor(repo.git, commit, tip):
        return False
    late_landings.record_landing(repo, contract, commit)
    return True


def _head(contract: Contract) -> RemoteBranch:
    """The pull request's branch. It has a suffix, as another machine may use the same slug."""
    assert contract.destination.shared
    return RemoteBranch(
        contract.destination.shared.remote,
        f"keiyaku/{contract.slug}-{digest(contract.bound.at)[:6]}",
    )


def _url(repo: Repository, head: RemoteBranch) -> str:
    """The remote's URL without any login, which would show in the list of processes."""
    return re.sub(r"(?<=://)[^/@]*@", "", repo.git("config", f"remote.{head.remote}.url"))


def _find(repo: Repository, contract: Contract) -> PullRequest | None:
    head = _head(contract)
    query = (f"--repo={_url(repo, head)}", f"--head={head.name}", "--state=all")
    listed = _gh(repo, "pr", "list", *query, "--json=url,state,mergeCommit,isCrossRepository")
    # Anybody's fork can have a branch of this name. `gh` lists the newest first.
    found = [p for p in json.decode(listed, type=list[PullRequest]) if not p.is_cross_repository]
    return min(found, key=lambda pull: pull.state != "OPEN", default=None)


def _patch(repo: Repository, url: str, **fields: str) -> None:
    host, owner, name, _, number = url.split("/")[-5:]
    request = (f"--hostname={host}", "--method=PATCH", f"repos/{owner}/{name}/pulls/{number}")
    _gh(repo, "api", *request, "--input=-", stdin=json.encode(fields).decode())


def _gh(repo: Repository, *arguments: str, stdin: str = "") -> str:
    quiet = {
        "GH_PROMPT_DISABLED": "1",
        "GH_NO_UPDATE_NOTIFIER": "1",
        "NO_COLOR": "1",
        "CLICOLOR_FORCE": "0",
    }
    try:
        done = subprocess.run(
            ["gh", *arguments],
            cwd=repo.world.root,
            env=outside_git(os.environ) | quiet,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=GH_SECONDS,
        )
    except FileNotFoundError as error:
        raise Fault(
            "no-gh", "a pull request needs gh", "install it, then: gh auth login"
        ) from error
    except subprocess.TimeoutExpired as error:
        raise Fault("gh", f"gh gave no answer in {GH_SECONDS} seconds") from error
    if done.returncode:
        raise Fault("gh", f"gh {arguments[0]} failed: {done.stderr.strip()}")
    return done.stdout
