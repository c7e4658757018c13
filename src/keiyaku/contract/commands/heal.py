"""Putting right what a crash left half done. Every command on contracts begins with this."""

from keiyaku.contract.commands.bind import settle_claims
from keiyaku.contract.landing.watch import queued_contracts, start_driver, wait_for
from keiyaku.contract.record import kept_objects
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository


def heal(repo: Repository) -> None:
    """Undo binds that crashed, give every queue with work a driver, and see through any landing
    that was cut short."""
    if any(repo.locks.claims_directory.glob("*")):
        settle_claims(repo)
    kept_objects.sweep(repo)
    queued = queued_contracts(repo)
    restarted = set()
    for target in {contract.target for contract in queued}:
        if start_driver(repo, target):
            restarted.add(target)
    for contract in queued:
        if contract.target in restarted and (contract.intent or contract.closed):
            wait_for(repo, contract, _is_at_rest)


def _is_at_rest(contract: Contract) -> bool:
    """No landing is under way, and a closed contract has been cleaned up."""
    return not contract.intent and contract.closed == bool(contract.cleaned)
