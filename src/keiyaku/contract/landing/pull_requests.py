"""Landing by pull request: opening one, updating it, and learning that it was merged or closed."""

import shlex
from contextlib import suppress

from keiyaku.contract.landing import commit_message, description, head_branch, late_landings
from keiyaku.contract.record import forge_looks
from keiyaku.contract.record.entries import Proposed, Pushing, Setback
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.errors import Fault, KeiyakuError, Refused
from keiyaku.forge import address, registry
from keiyaku.forge.model import Address, Forge, PullRequest
from keiyaku.git.commits import is_ancestor, public_commit, resolve, tree_of
from keiyaku.git.remote import RemoteBranch


def address_of(repo: Repository, contract: Contract) -> Address:
    assert contract.destination.shared
    return address.of_git_remote(repo.git, contract.destination.shared.remote)


def connect(repo: Repository, contract: Contract) -> Forge:
    return registry.connect(repo.world, address_of(repo, contract))


def propose(repo: Repository, contract: Contract, parent: str, tree: str) -> None:
    """Push the work and open a pull request. After a crash, this finds the one that it opened."""
    forge = connect(repo, contract)
    known = find(repo, forge, contract)
    if known and _record_merge(repo, contract, known):
        return
    commit = _push(repo, contract, parent, tree)
    if not commit:
        return
    assert contract.destination.shared
    base = contract.destination.shared.name
    title, body = description.compose(repo, contract, forge.address, parent)
    if known and known.state == "open":
        pull = known
        forge.update_pull_request(pull.number, base, title, description.updated(pull.body, body))
    else:
        pull = forge.open_pull_request(head_branch.on_forge(repo, contract), base, title, body)
    repo.record(contract, Proposed(pull.url, commit))
    # Somebody may have abandoned the contract while its pull request was being opened.
    if repo.journal.get(contract.id).state == "abandoned":
        forge.close_pull_request(pull.number)


def _push(repo: Repository, contract: Contract, parent: str, tree: str) -> str | None:
    """The commit that the branch now holds, or None if the contract has moved on."""
    head = head_branch.of(repo, contract)
    there = _replaceable(repo, contract, head)
    message = commit_message.compose(contract, repo.settings())
    commit = public_commit(repo.git, tree, parent, message)
    # The same work as a new commit would start the forge's CI again, and void its approvals.
    if there and there in contract.pushed and _content(repo, there) == _content(repo, commit):
        commit = there
    if not repo.record(contract, Pushing(commit)):
        return None
    if commit == there:
        return commit
    complaint = head.push(repo.git, repo.git_dir, commit, only_from=there)
    if complaint:
        # This tells an outage, and a push of somebody else's just now, from a refusal.
        _replaceable(repo, contract, head)
        message = f"could not push {head.name} to {head.remote}: {complaint}"
        raise Fault("push-refused", message, head_branch.fork_hint(repo, contract))
    return commit


def _content(repo: Repository, commit: str) -> tuple[str, str | None, str]:
    message = repo.git("cat-file", "commit", commit).partition("\n\n")[2]
    return tree_of(repo.git, commit), resolve(repo.git, f"{commit}^"), message


def fetch_head(repo: Repository, head: RemoteBranch) -> str | None:
    """Where the pull request's branch is now, or None if there is no such branch."""
    with suppress(Refused):
        head.fetch(repo.git, repo.git_dir)
        return resolve(repo.git, head.tracking)
    return None


def _replaceable(repo: Repository, contract: Contract, head: RemoteBranch) -> str | None:
    """Where the branch is, provided that to replace it loses nobody's commits."""
    there = fetch_head(repo, head)
    if not there:
        return None
    assert contract.delivery
    if there in contract.pushed or is_ancestor(repo.git, there, contract.delivery.head):
        return there
    worktree = shlex.quote(str(repo.worktree(contract).path))
    hint = f"bring that into the worktree with: git -C {worktree} merge --no-edit {there[:12]}"
    raise Refused("foreign-commits", f"somebody else has pushed to {head.name}", hint)


def refresh(repo: Repository, forge: Forge, contract: Contract) -> PullRequest | None:
    """Record that it was merged or closed. Returns the pull request if it is neither."""
    found = find(repo, forge, contract)
    if not found:
        return None
    if found.state == "open":
        _note_renamed_target(repo, contract, found)
        return found
    if not _record_merge(repo, contract, found) and contract.pull.is_open:
        hint = f"open another with: keiyaku deliver {contract.id}"
        reason = f"{found.url} was closed without merging into {contract.target}"
        repo.record(contract, Setback("declined", reason, hint))
    return None


def _note_renamed_target(repo: Repository, contract: Contract, pull: PullRequest) -> None:
    if not contract.proposed or pull.base == contract.destination.branch:
        return
    try:
        repo.tip_for(contract, fetch=True)
    except Refused as gone:
        repo.record(contract, Setback("blocked", gone.message, gone.hint))


def close(repo: Repository, contract: Contract) -> str:
    """Close it, or say why it may still be open. One that was merged lands the contract."""
    try:
        forge = connect(repo, contract)
        found = find(repo, forge, contract)
        if found and not _record_merge(repo, contract, found) and found.state == "open":
            forge.close_pull_request(found.number)
    except KeiyakuError as error:
        return f"{contract.pull_request or 'any pull request of it'} stays open: {error.message}"
    return ""


def _record_merge(repo: Repository, contract: Contract, pull: PullRequest) -> bool:
    """Whether it was merged into the target. Somebody may have given it another base."""
    if pull.state != "merged":
        return False
    tip = _tip_after_merge(repo, contract, pull)
    commit: str | None = tip
    if pull.merge_commit:
        commit = resolve(repo.git, pull.merge_commit)
    if not commit or not is_ancestor(repo.git, commit, tip):
        return False
    if contract.bound.issue:
        forge_looks.keep(repo, contract)  # Its issue is then closed, whatever happens next.
    late_landings.record_landing(repo, contract, commit)
    return True


def _tip_after_merge(repo: Repository, contract: Contract, pull: PullRequest) -> str:
    """When the target is renamed, the forge moves its pull requests to the new name."""
    with suppress(Refused):
        return repo.tip(contract.destination, fetch=True)
    assert contract.destination.shared
    base = RemoteBranch(contract.destination.shared.remote, pull.base)
    return fetch_head(repo, base) or repo.tip_for(contract, fetch=True)


def number_of(contract: Contract) -> int:
    """Every forge ends a pull request's URL with its number."""
    assert contract.pull_request
    return int(contract.pull_request.rpartition("/")[2])


def find(repo: Repository, forge: Forge, contract: Contract) -> PullRequest | None:
    """The one that is open, or else the newest. To ask by number is the cheaper way."""
    is_here = (contract.pull_request or "").lower().startswith(f"{forge.address.url.lower()}/")
    if contract.pull.is_open and is_here:
        pull = forge.pull_request(number_of(contract))
        if pull.state != "closed":
            return pull
    found = forge.pull_requests(head_branch.on_forge(repo, contract))
    return min(found, key=lambda pull: pull.state != "open", default=None)
