"""Making contracts of documents and tasks, and taking a contract for one run."""

from collections.abc import Sequence

from msgspec import Struct

from keiyaku import task_link
from keiyaku.api.contracts import Contracts
from keiyaku.api.operation import Session
from keiyaku.contract.commands.amend import amend
from keiyaku.contract.record.entries import Actor, OptionsChosen, TaskSeen
from keiyaku.contract.record.gates import PROVEN, REVIEWED, VERIFIED, choose, required
from keiyaku.contract.record.proof import waived_by
from keiyaku.contract.record.run_options import RunOptions
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms import parse
from keiyaku.errors import Refused
from keiyaku.run.loop import LoopOptions
from keiyaku.run.options import Choices, for_loop, required_gates
from keiyaku.run.red_target import RedTarget
from keiyaku.run_store import RunRequest
from keiyaku.system.locks import Lock
from keiyaku.task.model import Task

RECENT_CONTRACTS = 500


class Race(Struct, frozen=True):
    """One contract, or several rivals for the same work, of which only one may land."""

    ids: Sequence[str]
    lock: Lock  # Held from the moment that a run takes the race, so no other run takes it too.
    options: LoopOptions


class WorkSource:
    def __init__(self, session: Session, repo: Repository, request: RunRequest) -> None:
        self._session = session
        self._repo = repo
        self._request = request
        self._options = request.bind
        self._choices = Choices(request.typed, request.defaults)
        self._contracts = Contracts(session)
        self.red_target = RedTarget(repo)

    def bind_task(self, task: Task) -> str:
        id = self._bind(parse.of_task(task.title, task.body), task=task.id)
        # Setup can take minutes, and an edit in that time must count as one.
        contract = self._repo.journal.append(id, TaskSeen(task.title, task.body))
        task_link.follow(self._repo, contract)
        return id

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
            is_inherited = contract.landed and contract.id in self._request.inherited
            if contract.closed and not landed_unseen and not is_inherited:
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
            if self._request.tasks is not None:
                red_target = self.red_target
            return Race(ids, lock, for_loop(options, red_target))
        except BaseException:
            lock.release()
            raise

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
        while len(ids) < self._request.attempts:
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
