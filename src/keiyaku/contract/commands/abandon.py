"""Giving a contract up."""

from keiyaku.contract.commands.change import change, require_open
from keiyaku.contract.record import entries as e
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.worktree import remove
from keiyaku.system.progress import Progress


def abandon(
    repo: Repository, contract: Contract, note: str, by: e.Actor, progress: Progress
) -> Contract:
    if contract.aim.shared:
        from keiyaku.contract.landing.swap import require_outcome

        contract = require_outcome(repo, contract)
    rescued, left_open = remove.rescue(repo, require_open(contract)), ""
    if contract.pushed:
        from keiyaku.contract.landing.pull_requests import close

        left_open = close(repo, contract)
    contract = change(repo, contract.id, lambda _: e.Abandoned(note, rescued, left_open, by=by))
    return remove.clean_up(repo, contract.id, progress)
