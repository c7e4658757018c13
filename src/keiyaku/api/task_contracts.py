"""What a change to tasks means for the contracts that are bound to them."""

import sys
from collections.abc import Collection, Iterable

from keiyaku import task_link
from keiyaku.api.operation import Session
from keiyaku.contract.landing import watch
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.task.model import Task


def tell(session: Session, task_ids: Collection[str], is_set_aside: bool) -> None:
    """Bring their contracts up to date, and stop the workers of those that may not go on."""
    repo = task_link.repository(session.repo)
    for task, seen in _open_contracts(repo, task_ids):
        contract = task_link.follow(repo, seen)
        if contract.task_stop:
            _stop_workers(session, contract)
        elif contract != seen and watch.is_queued(repo, contract):
            watch.wake(repo, contract.target)
        if not is_set_aside:
            continue
        words = f"{task} has an open contract, which can still land"
        is_vouched_for = contract.delivery and contract.delivered_news is None
        if contract.task_stop and not is_vouched_for:
            words = f"the work on {task} is stopped, and is kept in an open contract"
        session.progress(f"{words}; end it with: keiyaku abandon {contract.id}")


def require_right_to_amend(session: Session, tasks: Iterable[Task]) -> None:
    texts = {task.id: (task.title, task.body) for task in tasks}
    for task, contract in _open_contracts(task_link.repository(session.repo), texts):
        seen = contract.task_seen
        if seen and (seen.title, seen.body) != texts[task]:
            session.require("contract.amend")


def _open_contracts(repo: Repository, task_ids: Collection[str]) -> list[tuple[str, Contract]]:
    found = []
    for contract in repo.journal.live():
        link = contract.bound.task
        if link and link.id in task_ids and not contract.closed:
            found.append((link.id, contract))
    return found


def _stop_workers(session: Session, contract: Contract) -> None:
    """A live run would do this within seconds, but a worker outlives a run that was killed."""
    from keiyaku.api.akuma_handles import Akumas  # Other verbs start faster without workers.

    # The session has no worker, since whoever may hold a task may stop all work on it.
    akumas = Akumas(Session(session.world, repo=session.repo))
    briefed = {briefing.worker for briefing in contract.briefings}
    if session.worker:
        briefed.discard(session.worker.id)
    for worker in akumas.ls(contract.id, limit=sys.maxsize).rows:
        if worker.id in briefed:
            akumas.stop_turn(worker.id)
