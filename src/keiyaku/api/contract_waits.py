"""Whether anything is still going on for a contract that somebody waits for."""

from collections.abc import Callable, Iterable, Sequence

from keiyaku import task_link
from keiyaku.akuma.model.records import Worker
from keiyaku.api.operation import Session
from keiyaku.contract.landing import watch
from keiyaku.contract.views.status import situation, views
from keiyaku.run_store import RunStore
from keiyaku.system.locks import is_held

Enough = Callable[[Iterable[bool]], bool]  # `any` or `all`.


class ContractWaits:
    def __init__(self, session: Session) -> None:
        self._repo = task_link.repository(session.repo)
        self._runs = RunStore(session.world)
        self._caller = None
        if session.worker:
            self._caller = session.worker.id

    def exists(self, id: str) -> bool:
        return bool(self._repo.journal.states([id]))

    def is_at_rest(self, id: str, workers: Sequence[Worker], enough: Enough) -> bool:
        """Enough of its workers have stopped, and so have its checks and its run."""
        others = [worker for worker in workers if worker.id != self._caller]
        if others and not enough(worker.life != "running" for worker in others):
            return False
        contract = self._repo.journal.get(id)
        if watch.is_queued(self._repo, contract):
            watch.start_driver(self._repo, contract.target)
            return False
        # A run waits for a worker that is paused, and for one that is itself waiting here.
        if len(others) < len(workers) or any(worker.life == "paused" for worker in others):
            return True
        if self._has_a_run_of_its_own(id):
            return False
        has_ended = contract.closed or (contract.last_run and not contract.this_run)
        return bool(has_ended) or not is_held(self._repo.locks.run(contract.race).path)

    def _has_a_run_of_its_own(self, id: str) -> bool:
        """A detached run, such as `answer` starts, is stored before its process takes the lock."""
        requests = [run.request for run in self._runs.alive()]
        return any(request.contracts == (id,) and not request.watch for request in requests)

    def situation(self, id: str) -> str:
        return situation(views(self._repo, [self._repo.journal.get(id)])[0])
