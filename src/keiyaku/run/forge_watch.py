"""A run's polling of the pull requests that wait. What it learns goes in the journal, as news.

Under a watch this has a thread of its own, so a slow forge holds up nothing else.
"""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress

from keiyaku.contract.commands.change import retry
from keiyaku.contract.landing import watch
from keiyaku.contract.record import forge_looks
from keiyaku.contract.record.entries import Actor
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.errors import KeiyakuError
from keiyaku.system.bell import ring
from keiyaku.system.locks import is_held
from keiyaku.system.progress import Progress
from keiyaku.system.threads import in_background

LOOK_SECONDS = 1  # How soon a look that is due is taken.


class ForgeWatch:
    def __init__(
        self, repo: Repository, is_ours: Callable[[Contract], bool], progress: Progress
    ) -> None:
        self._repo = repo
        self._is_ours = is_ours
        self._progress = progress
        self._troubled: set[str] = set()  # Contracts whose trouble has been told.
        self._contracts: list[Contract] = []
        self._read_up_to = 0
        self._thread: Future[None] | None = None

    @contextmanager
    def polling(self) -> Iterator[None]:
        ended = threading.Event()

        def poll() -> None:
            while not ended.is_set():
                with suppress(KeiyakuError):  # A slip in the settings, which the scheduler tells.
                    self.look(only_if_due=True)
                ended.wait(LOOK_SECONDS)

        self._thread = in_background(poll)
        self._thread.add_done_callback(lambda _: ring(self._repo.world.bell))
        try:
            yield
        finally:
            ended.set()

    def require_alive(self) -> None:
        """A watch that had gone deaf would look like one with nothing to do."""
        if self._thread and self._thread.done():
            self._thread.result()

    def owes_an_issue(self) -> bool:
        """Whether one is still to be closed, and nothing but time stands in the way."""
        for contract in forge_looks.contracts(self._repo):
            last = forge_looks.read(self._repo, contract)
            can_pass = last.is_outage or not last.trouble
            if contract.owes_issue and can_pass and self._is_ours(contract):
                return True
        return False

    def look(self, *, only_if_due: bool) -> None:
        repo = self._repo
        looks = [(each, forge_looks.read(repo, each)) for each in self._waiting()]
        # A rate limit is the account's, so it holds for every pull request.
        if any(time.time() < last.barred_until for _, last in looks):
            return
        for contract, last in looks:
            is_due = not only_if_due or time.time() >= last.due
            # A loop looks for itself after each turn.
            is_in_hand = is_held(repo.locks.run(contract.race).path)
            if is_due and not is_in_hand and self._is_ours(contract) and not self._tend(contract):
                return

    def _waiting(self) -> list[Contract]:
        """An idle watch does not read every journal at each look."""
        journal = self._repo.journal
        number = journal.last_number()
        if number != self._read_up_to:
            owing = [each for each in forge_looks.contracts(self._repo) if each.owes_issue]
            self._contracts = [*filter(_waits_for_forge, journal.live()), *owing]
            self._read_up_to = number
        return self._contracts

    def _tend(self, contract: Contract) -> bool:
        """Returns False if the forge has asked us to stay away."""
        from keiyaku.contract.landing import polling  # A run with no pull request loads no client.

        repo = self._repo
        last = polling.tend(repo, contract.id)
        self._tell(contract, last.trouble)
        contract = repo.journal.get(contract.id)
        if contract.is_stalled_by_outage and not last.trouble:
            contract = retry(repo, contract.id, Actor())
        if watch.is_queued(repo, contract):
            watch.wake(repo, contract.target)
        return time.time() >= last.barred_until

    def _tell(self, contract: Contract, trouble: str) -> None:
        if trouble and contract.id not in self._troubled:
            self._progress(f"{contract.id}: the forge will be asked again, since {trouble}")
            self._troubled.add(contract.id)
        elif not trouble and contract.id in self._troubled:
            self._progress(f"{contract.id}: the forge answers again")
            self._troubled.remove(contract.id)


def _waits_for_forge(contract: Contract) -> bool:
    return not contract.closed and (contract.pull.is_open or contract.is_stalled_by_outage)
