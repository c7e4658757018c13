"""Where `run` gets its jobs: documents, bound contracts, and ready tasks."""

from collections.abc import Sequence

from msgspec import Struct

from keiyaku import task_link
from keiyaku.api.contracts import Contracts
from keiyaku.api.operation import Session
from keiyaku.api.tasks import Tasks
from keiyaku.contract.record.gates import choose
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms import parse
from keiyaku.errors import Refused
from keiyaku.run.report import Report
from keiyaku.run.scheduler import Job, take
from keiyaku.task.store import TaskStore

RECENT_CONTRACTS = 500


class Intake(Struct, frozen=True):
    session: Session
    repo: Repository
    checks: Sequence[str]
    gates: Sequence[str] | None
    wanted_gates: Sequence[str]  # To name a reviewer or a check is to ask for its gate.
    target: str | None
    pull_request: bool
    attempts: int
    tried: set[str] = set()  # Tasks and contracts that this run has taken.

    def earlier(self, text: str) -> Contract | None:
        """The same terms again mean the same contract, until a run has seen it closed."""
        terms = parse.parse(parse.with_checks(text, self.checks))
        for known in self.repo.journal.recent(RECENT_CONTRACTS):
            unfinished = not known.closed or (known.landed and known.this_run)
            same = known.bound.unattended and known.bound.terms.document == terms.document
            same &= self.target in (None, known.target)
            same &= known.aim.pull_request or not self.pull_request
            if unfinished and same:
                return known
        return None

    def left(self) -> list[Contract]:
        """The contracts for tasks that a stopped run did not finish, and are still wanted."""
        store = TaskStore(self.session.world)
        untried = (c for c in self.repo.journal.live() if c.race not in self.tried)
        stopped = [(c, task) for c in untried if (task := _stopped_task(c, store.prefix))]
        if stopped:
            store.index.refresh()
        wanted = "id = ? AND state IN ('open', 'in_progress')"
        return [c for c, task in stopped if c.closed or store.index.count(wanted, task)]

    def bind_or_resume(self, text: str, source: str | None) -> str:
        if not (known := self.earlier(text)):
            return self._bind(parse.with_checks(text, self.checks), source=source)
        chosen = choose(self.gates, self.repo.settings())
        if self.gates is not None and chosen != known.gates and not known.closed:
            Contracts(self.session).amend(known.id, gates=self.gates)
        self.session.progress(f"taking up {known.id}")
        return known.id

    def job_for(self, id: str) -> Job:
        contract = self.repo.journal.get(id)
        if not (lock := take(self.repo, contract.race)):
            hint = f"watch it with: keiyaku status {id}"
            raise Refused("already-running", f"another run is working on {id}", hint)
        try:
            return Job(self._rivals(contract), lock)
        except BaseException:
            lock.release()
            raise

    def next_task(self) -> Job | Report | None:
        """First what a run that was stopped left unfinished, then the best ready task."""
        store = TaskStore(self.session.world)
        with self.repo.locks.choosing_task():
            if resumed := next(filter(None, map(self._resume, self.left())), None):
                return resumed
            live = self.repo.journal.live()
            bound = {c.bound.task.id for c in live if c.bound.task and not c.closed}
            for row in store.ready():
                if row.id in self.tried or row.id in bound or store.waits_for_parts(row.id):
                    continue
                self.tried.add(row.id)
                try:
                    task = store.find(row.id)
                    text = parse.with_checks(parse.of_task(task.title, task.body), self.checks)
                    job = self.job_for(self._bind(text, task=task.id))
                except Refused as refusal:
                    if refusal.code == "claimed":
                        continue
                    return Report(id=row.id, task=row.id, outcome="failed", reason=str(refusal))
                self.tried.add(job.ids[0])
                return job
        return None

    def has_ready_tasks(self) -> bool:
        return any(row.id not in self.tried for row in TaskStore(self.session.world).ready())

    def unfinished_tasks(self) -> int:
        return Tasks(self.session).ls(limit=1).total

    def _resume(self, contract: Contract) -> Job | None:
        assert contract.bound.task
        try:
            job = self.job_for(contract.id)
        except Refused:
            return None
        self.tried.add(contract.race)
        if not contract.closed:
            task_link.start(self.repo, contract.bound.task)
        self.session.progress(f"taking up {contract.id}")
        return job

    def _bind(self, text: str, *, source: str | None = None, task: str | None = None) -> str:
        view = Contracts(self.session).bind(
            text,
            source=source,
            task=task,
            gates=self.gates,
            target=self.target,
            pull_request=self.pull_request,
            unattended=True,
        )
        self.session.progress(f"bound {view.id} in {view.worktree}")
        return view.id

    def _rivals(self, contract: Contract) -> list[str]:
        contracts, journal = Contracts(self.session), self.repo.journal
        ids = [c.id for c in journal.live() if c.race == contract.race and not c.closed]
        if winner := journal.winner_of(contract.race):
            return list(dict.fromkeys([winner, *ids]))
        for id in ids:
            names = [gate.name for gate in contracts.status(id).gates]
            if set(self.wanted_gates) - set(names):
                contracts.amend(id, gates=[*names, *self.wanted_gates])
        while ids and len(ids) < self.attempts:
            ids.append(contracts.bind(fork_of=ids[0], rival=True, unattended=True).id)
        return ids or [contract.id]


def _stopped_task(contract: Contract, prefix: str) -> str | None:
    """Its task, if that is in this namespace and no run has seen the contract to an end."""
    task, unfinished = contract.bound.task, contract.this_run or not contract.last_run
    if contract.bound.unattended and task and unfinished and task.id.startswith(prefix):
        return task.id
    return None
