"""Having a contract's work go on, once somebody has given it what it waited for."""

from keiyaku import task_link
from keiyaku.api.operation import Session
from keiyaku.errors import Refused
from keiyaku.run.operations import Runs
from keiyaku.run.report import RunResult
from keiyaku.run_store import RunStore
from keiyaku.system.locks import is_held


def go_on(session: Session, contract_id: str) -> RunResult | None:
    """Start a detached run with the options that the contract remembers. Store the news first.

    Returns None if none is needed, because the contract is closed, or a live run has it or will
    take it up.
    """
    repo = task_link.repository(session.repo)
    contract = repo.journal.get(contract_id)
    if contract.closed or is_held(repo.locks.run(contract.race).path):
        return None
    if RunStore(session.world).taker_of(repo.world, contract):
        return None
    try:
        return Runs(session).run(contracts=[contract.id], detach=True)
    except Refused as refusal:
        if refusal.code != "already-running":
            raise
        return None
