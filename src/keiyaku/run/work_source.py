"""Where `run` gets its work: documents, bound contracts, and ready tasks."""

from collections.abc import Sequence

from msgspec import Struct

from keiyaku import task_link
from keiyaku.api.contracts import Contracts
from keiyaku.api.operation import Session
from keiyaku.api.tasks import Tasks
from keiyaku.contract.commands.amend import amend
from keiyaku.contract.record.entries import Actor, OptionsChosen
from keiyaku.contract.record.gates import PROVEN, REVIEWED, VERIFIED, choose, required
from keiyaku.contract.record.proof import waived_by
from keiyaku.contract.record.run_options import RunOptions
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms import parse
from keiyaku.errors import Refused
from keiyaku.run.options import Choices, for_loop, required_gates
from keiyaku.run.red_target import RedTarget
from keiyaku.run.report import ContractReport
from keiyaku.run.scheduler import Race
from keiyaku.task.store import TaskStore

RECENT_CONTRACTS = 500


class BindOptions(Struct, frozen=True):
    """What a run asks of each contract that it binds."""

    checks: Sequence[str]
    gates: Sequence[str] | None
    target: str | None
    pull_request: bool
    proof: str | None  # This one is applied to contracts that are bound already, too.


class WorkSource:
    def __init__(
        self,
        session: Session,
        repo: Repository,
        options: BindOptions,
        *,
        choices: Choices,
        ready: bool,
        attempts: int,
    ) -> None:
        """Each race is made up to `attempts` rivals."""
        self._session = session
        self._repo = repo
        self._options = options
        self._choices = choices
        self._ready = ready
        self._attempts = attempts
        self._contracts = Contracts(session)
        self.red_target = RedTarget(repo)
        self._tried: set[str] = set()  # The ids of the tasks and races that this run has taken.

    def bind_or_resume(self, text: str, source: str | None) -> str:
        """The id of the contract for a document. It is bound now, unless a run did so before."""
        earlier = self.earlier_contract(text)
        if earlier is None:
            return self._bind(text, source=source)
        if self._options.gates is not None and not earlier.closed:
            asked = choose(self._options.gates, self._repo.settings()) or ()
            chosen = self._with_runs_gates(asked, self._choices.for_contract(earlier))
            if chosen != earlier.chosen_gates:
                self._contracts.amend(earlier.id, gates=chosen)
        self._session.progress(f"taking up {earlier.id}")
        return earlier.id

    def earlier_contract(self, text: str) -> Contract | None:
        """The same terms again mean the same contract, until a run has seen that one closed."""
        options = self._options
        terms = parse.parse(parse.with_checks(text, options.checks))
        for contract in self._repo.journal.recent(RECENT_CONTRACTS):
            landed_unseen = contract.landed and contract.this_run
            if contract.closed and not landed_unseen:
                continue
            if not contract.bound.unattended or contract.bound.terms.document != terms.document:
                continue
            if options.target not in (None, contract.target):
                continue
            if options.pull_request and not contract.destination.pull_request:
                continue
            return contract
        return None

    def take(self, id: str) -> Race:
        """Lock a contract and its rivals for this run. The caller releases the lock."""
        contract = self._repo.journal.get(id)
        lock = self._repo.locks.run(contract.race)
        if not lock.try_acquire():
            hint = f"watch it with: keiyaku status {id}"
            raise Refused("already-running", f"another run is working on {id}", hint)
        try:
            options = self._choices.for_contract(contract)
            ids = self._prepare_rivals(contract, options)
            self._remember(ids, options)
            red_target = None
            if self._ready:
                red_target = self.red_target
            return Race(ids, lock, for_loop(options, red_target))
        except BaseException:
            lock.release()
            raise

    def take_next_task(self) -> Race | ContractReport | None:
        """First what a stopped run left unfinished, and then the best ready task."""
        with self._repo.locks.choosing_task():
            for contract in self.left_unfinished():
                if not contract.closed and not self._is_worth_taking(contract.terms.public):
                    continue
                race = self._resume(contract)
                if race:
                    return race
            return self._take_ready_task()

    def left_unfinished(self) -> list[Contract]:
        """The contracts that a stopped run did not finish, and whose tasks are still wanted."""
        store = TaskStore(self._session.world)
        stopped: list[tuple[Contract, str]] = []
        for contract in self._repo.journal.live():
            task = contract.bound.task
            if not task or not task.id.startswith(store.prefix) or contract.race in self._tried:
                continue
            seen_to_an_end = contract.last_run and not contract.this_run
            if contract.bound.unattended and not seen_to_an_end:
                stopped.append((contract, task.id))
        if stopped:
            store.refresh()
        return [
            contract for contract, task_id in stopped if contract.closed or store.is_wanted(task_id)
        ]

    def has_ready_tasks(self) -> bool:
        ready = TaskStore(self._session.world).ready()
        return any(row.id not in self._tried for row in ready)

    def count_unfinished_tasks(self) -> int:
        return Tasks(self._session).ls(limit=1).total

    def _is_worth_taking(self, text: str) -> bool:
        """While a check is red on the target, only work that may mend it is."""
        red = self.red_target.current()
        return not red or any(check.is_named_in(text) for check in red)

    def _resume(self, contract: Contract) -> Race | None:
        assert contract.bound.task
        try:
            race = self.take(contract.id)
        except Refused:
            return None
        self._tried.add(contract.race)
        try:
            if not contract.closed:
                task_link.start(self._repo, contract.bound.task)
            self._session.progress(f"taking up {contract.id}")
        except BaseException:
            race.lock.release()
            raise
        return race

    def _take_ready_task(self) -> Race | ContractReport | None:
        store = TaskStore(self._session.world)
        already_bound = set()
        for contract in self._repo.journal.live():
            if contract.bound.task and not contract.closed:
                already_bound.add(contract.bound.task.id)

        for row in store.ready():
            if row.id in self._tried or row.id in already_bound or store.waits_for_parts(row.id):
                continue
            try:
                task = store.find(row.id)
                if not self._is_worth_taking(f"{task.title}\n{task.body}"):
                    continue
                self._tried.add(row.id)
                id = self._bind(parse.of_task(task.title, task.body), task=task.id)
                race = self.take(id)
            except Refused as refusal:
                self._tried.add(row.id)
                if refusal.code == "claimed":  # Somebody else started the task just now.
                    continue
                return ContractReport(id=row.id, task=row.id, outcome="failed", reason=str(refusal))
            self._tried.add(race.ids[0])
            return race
        return None

    def _bind(self, text: str, *, source: str | None = None, task: str | None = None) -> str:
        gates = choose(self._options.gates, self._repo.settings())
        if gates is not None:
            gates = self._with_runs_gates(gates, self._choices.for_new_contract())
        view = self._contracts.bind(
            parse.with_checks(text, self._options.checks),
            source=source,
            task=task,
            gates=gates,
            proof=self._options.proof,
            target=self._options.target,
            pull_request=self._options.pull_request,
            unattended=True,
        )
        self._session.progress(f"bound {view.id} in {view.worktree}")
        return view.id

    def _remember(self, ids: Sequence[str], options: RunOptions) -> None:
        for id in ids:
            contract = self._repo.journal.get(id)
            if not contract.closed and contract.run_options != options:
                self._repo.journal.append(id, OptionsChosen(options))

    def _prepare_rivals(self, contract: Contract, options: RunOptions) -> list[str]:
        """The ids of the contracts in its race, after binding any rivals that are missing."""
        journal = self._repo.journal
        ids = [
            rival.id for rival in journal.live() if rival.race == contract.race and not rival.closed
        ]
        winner = journal.winner_of(contract.race)
        if winner:
            losers = [id for id in ids if id != winner]
            return [winner, *losers]
        if not ids:
            return [contract.id]

        for id in ids:
            self._bring_into_line(journal.get(id), options)
        while len(ids) < self._attempts:
            ids.append(self._contracts.bind(fork_of=ids[0], rival=True, unattended=True).id)
        return ids

    def _bring_into_line(self, contract: Contract, options: RunOptions) -> None:
        """Give a contract the gates that a run adds, and the run's word on proof."""
        had = contract.chosen_gates
        if had is None:
            had = required(contract, self._repo.settings())
        gates = self._with_runs_gates(had, options)
        proof = self._options.proof
        worker = self._session.worker
        if worker and gates == (*had, PROVEN) and proof is None:
            # Nobody asked for this gate, so the caller needs no right to amend.
            by = Actor(None, worker.id, worker.forked_from, worker.parent)
            amend(self._repo, contract.id, None, (), False, gates, False, None, by)
        elif gates != had:
            self._contracts.amend(contract.id, gates=gates, proof=proof)
        elif waived_by(proof, contract.waives_proof) != contract.waives_proof:
            self._contracts.amend(contract.id, proof=proof)

    def _with_runs_gates(self, chosen: Sequence[str], options: RunOptions) -> tuple[str, ...]:
        """Work that nobody will review must prove itself."""
        gates = [*chosen, *required_gates(options, has_checks=bool(self._options.checks))]
        if VERIFIED in gates and REVIEWED not in gates:
            gates.append(PROVEN)
        return tuple(dict.fromkeys(gates))
