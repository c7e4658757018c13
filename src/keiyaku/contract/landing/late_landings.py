"""Landings that we learn of late: a push that got no reply, or a pull request that was merged."""

from keiyaku.contract.record.entries import Landed
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.git import commits


def holds(repo: Repository, tip: str, commit: str) -> bool:
    """Whether `commit` exists, and is in the history of `tip`."""
    return bool(commits.resolve(repo.git, commit)) and commits.is_ancestor(repo.git, commit, tip)


def settle_doubt(repo: Repository, contract: Contract, tip: str) -> bool:
    """If a push whose outcome we never learned did arrive, record the landing and return True."""
    doubt = contract.doubt
    if not doubt or not holds(repo, tip, doubt.new):
        return False
    return record_landing(repo, contract, doubt.commit)


def refresh(repo: Repository, contract: Contract) -> Contract:
    """The contract, once the remote has said what became of a push that is in doubt."""
    if contract.doubt and not contract.closed and not contract.intent:
        settle_doubt(repo, contract, repo.tip_for(contract, fetch=True))
    return repo.journal.get(contract.id)


def record_landing(repo: Repository, contract: Contract, commit: str) -> bool:
    """A newer delivery may have been made meanwhile. If `commit` lacks it, a ref keeps it."""
    delivery = contract.delivery
    assert delivery
    note = ""
    with_delivery = commits.merge(repo.git, commit, delivery.head, delivery.base)
    if with_delivery.tree != commits.tree_of(repo.git, commit):
        repo.git("update-ref", f"refs/keiyaku/rescued/{contract.slug}", delivery.head)
        note = "what landed is not all of its last delivery"
    return repo.record(contract, Landed(commit, note))
