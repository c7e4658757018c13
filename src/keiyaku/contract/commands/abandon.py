"""Giving a contract up."""

from keiyaku.contract.commands.change import change, require_open
from keiyaku.contract.landing import late_landings
from keiyaku.contract.record import entries as e
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.worktree import remove
from keiyaku.system.progress import Progress


def abandon(
    repo: Repository, contract: Contract, note: str, by: e.Actor, progress: Progress
) -> Contract:
    if contract.destination.shared:
        contract = late_landings.refresh(repo, contract)
    require_open(contract)
    rescued = remove.rescue(repo, contract)
    left_open = ""
    if contract.pushed:
        from keiyaku.contract.landing import pull_requests  # `deliver` starts faster without it.

        left_open = pull_requests.close(repo, contract)
    contract = change(repo, contract.id, lambda _: e.Abandoned(note, rescued, left_open, by=by))
    return remove.clean_up(repo, contract.id, progress)
