"""Adding to the journal of a contract that is still open."""

from collections.abc import Callable

from keiyaku.contract.landing import watch
from keiyaku.contract.record import entries as e
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.worktree import terms_file
from keiyaku.errors import Refused


def change(repo: Repository, id: str, decide: Callable[[Contract], e.Entry]) -> Contract:
    """Append what `decide` makes of the contract. A landing under way is waited out first."""
    while True:
        with repo.journal.transaction():
            contract = require_open(repo.journal.get(id))
            if not contract.intent:
                entry = decide(contract)
                contract = repo.journal.append(id, entry)
                break
        watch.wait_for(repo, contract, lambda now: now.intent is None)
    if isinstance(entry, e.Amended | e.ArcOpened):
        terms_file.refresh(repo, id)
    repo.watchers.notify(id)
    return contract


def require_open(contract: Contract) -> Contract:
    if contract.closed:
        how = "was abandoned"
        if contract.landed:
            how = "has landed"
        hint = f"start anew on the same terms with: keiyaku bind --fork-of {contract.id}"
        raise Refused(contract.state, f"{contract.id} {how}", hint)
    return contract


def retry(repo: Repository, id: str, by: e.Actor) -> Contract:
    return change(repo, id, lambda _: e.Retried(by=by))
