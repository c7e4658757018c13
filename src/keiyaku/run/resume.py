"""Having a contract's work go on, once somebody has given it what it waited for."""

from keiyaku import task_link
from keiyaku.api.operation import Session
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.errors import Refused
from keiyaku.run.operations import Runs
from keiyaku.run.report import RunResult
from keiyaku.run_store import QUEUED, RunStore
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
    if taker_of(session, repo, contract):
        return None
    try:
        return Runs(session).run(contracts=[contract.id], detach=True)
    except Refused as refusal:
        if refusal.code != "already-running":
            raise
        return None


def taker_of(session: Session, repo: Repository, contract: Contract) -> str | None:
    """The live run that is sure to hear of news for this contract."""
    task = contract.bound.task
    for run in RunStore(session.world).alive():
        request = run.request
        if run.state != "running" or run.repository != str(repo.world.root):
            continue
        row = run.contracts.get(contract.id)
        if row and (request.watch or row.outcome == QUEUED):
            return run.id
        is_among_its_tasks = task and request.tasks and task.id.startswith(request.tasks)
        was_run = contract.bound.unattended or contract.run_options
        if request.watch and is_among_its_tasks and was_run:
            return run.id
    return None
