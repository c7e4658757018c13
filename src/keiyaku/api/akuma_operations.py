"""The operations that change workers, over plain values. `akuma_handles` builds on them."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.akuma import rights, views
from keiyaku.akuma.create import fork, preflight
from keiyaku.akuma.create.configure import CallOptions, configure, configure_fork
from keiyaku.akuma.model.records import Archetype, Birth, Life, MessageState, Worker
from keiyaku.akuma.model.schemas import JsonSchema
from keiyaku.akuma.store import budgets, inbox, names, pauses
from keiyaku.akuma.supervisor import kill, lifecycle, owner_lock
from keiyaku.akuma.views import Status
from keiyaku.api.akuma_queries import AkumaQueries
from keiyaku.api.operation import Listing, operation
from keiyaku.errors import KeiyakuError, Refused
from keiyaku.sandbox import main_checkout, places
from keiyaku.system import bell


class Definition(Struct, frozen=True):
    name: str
    provider: str = ""
    description: str = ""
    problem: str | None = None


class Receipt(Struct, frozen=True):
    id: str
    life: Life
    alias: str | None
    workdir: str
    confinement: str
    message: int | None
    delivery: MessageState | None
    notes: tuple[str, ...] = ()


class Decision(Struct, frozen=True):
    id: str
    life: Life
    request: int | None
    action: str
    allowed: bool


class Killed(Struct, frozen=True):
    rows: list[Status]
    total: int

    def failure(self) -> KeiyakuError | None:
        hung = [worker.id for worker in self.rows if worker.life == "hung"]
        if hung:
            return Refused("hung", f"{', '.join(hung)} would not stop")
        return None


class AkumaOperations(AkumaQueries):
    @operation("akuma.archetype", needs=None, reads=True)
    def archetype(self, name: str) -> Archetype:
        """The archetype, with its variables blank, once a worker of it could start."""
        options = CallOptions(only_asking=True)
        birth = configure(self._store, name, options, self.session.cwd, self._caller())
        found = birth.archetype
        return replace(found, env=dict.fromkeys(found.env, ""))

    @operation("akuma.archetypes", needs=None, reads=True)
    def archetypes(self, *, limit: int | None = None) -> Listing[Definition]:
        """Every archetype, with what would stop a worker of it from starting."""
        from keiyaku.akuma.create import archetypes  # It imports YAML.

        known = list(archetypes.names(self.session.world))
        rows = []
        for name in known[:limit]:
            try:
                found = self.archetype(name)
                rows.append(Definition(name, found.provider, found.description))
            except KeiyakuError as refusal:
                rows.append(Definition(name, problem=str(refusal)))
        return Listing(rows, len(known))

    @operation("akuma.call", needs="akuma.call")
    def create(
        self,
        archetype: str,
        prompt: str | None = None,
        *,
        alias: str | None = None,
        contract: str | None = None,
        workdir: str | None = None,
        schema: JsonSchema | None = None,
        allowed: Sequence[str] = (),
        writable: Sequence[str] = (),
        readonly: bool = False,
        bare: bool = False,
        powerless: bool = False,
        budget: float | None = None,
        key: str | None = None,
        host: str | None = None,
    ) -> Receipt:
        """Give birth to a worker. The same `key` again returns the first, and starts nothing."""
        store = self._store
        caller = self._caller()
        inbox.check(prompt, schema, key)
        key = rights.own_key(caller, key)
        known = store.worker_with_key(key)
        notes = []
        if known is None:
            options = CallOptions(
                contract=contract,
                repo=self.session.repo,
                workdir=workdir,
                allowed=allowed,
                writable=writable,
                readonly=readonly,
                bare=bare,
                powerless=powerless,
                budget=budget,
            )
            birth = configure(store, archetype, options, self.session.cwd, caller)
            worker = self._add(birth, alias, key, prompt, schema, host)
            notes += self._outside_its_contract(birth)
            if prompt is not None and caller is None:
                notes += self._save_users_work(worker, birth)
        else:
            worker = known.id
        self.session.effects.append(f"{worker} was called, and lives on")
        message = None
        first = store.message_with_key(worker, inbox.FIRST)
        if first:
            inbox.restore_if_withdrawn(store, first, host)
            message = first.id
        lifecycle.wake(store, worker)
        return replace(self._receipt(worker, message), notes=tuple(notes))

    @operation("akuma.fork", needs="akuma.call")
    def branch(
        self, name: str, turn: int, *, workdir: str | None = None, bare: bool = False
    ) -> Receipt:
        """A new worker that remembers what `name` did up to the end of `turn`, and no more."""
        store = self._store
        source = self._own(name, "fork")
        point = fork.point(store, source, turn)
        new = configure_fork(
            store, source, turn, workdir, self.session.cwd, self._caller(), bare=bare
        )
        worker = fork.make(store, source, point, new)
        self.session.effects.append(f"{worker} was forked, and lives on")
        return self._receipt(worker, None)

    @operation("akuma.approve", needs="akuma.tell")
    def approve(self, name: str, *, request: int | None = None) -> Decision:
        """Allow, once, what the worker is asking. With `request`, that one and no later one."""
        rights.require_power_to_approve(self._caller())
        return self._decide(name, request, allowed=True)

    @operation("akuma.deny", needs="akuma.tell")
    def deny(self, name: str, *, request: int | None = None) -> Decision:
        """Refuse what the worker is asking. It goes on without."""
        return self._decide(name, request, allowed=False)

    @operation("akuma.fund", needs="akuma.tell")
    def fund(self, name: str, budget: float) -> Status:
        """Set the whole budget of a worker and its descendants. Those that it had paused go on."""
        store = self._store
        worker = self._own(name, "fund")
        with store.change(worker.id):
            budgets.reset(store, worker, budget, self._caller())
            tree = store.tree(worker.id)
            for sharer in tree:
                pauses.lift_if_funded(store, sharer)
        for sharer in tree:
            lifecycle.wake(store, sharer.id)
        return self.status(worker.id)

    @operation("akuma.tell", needs="akuma.tell")
    def send(
        self,
        name: str,
        prompt: str,
        *,
        own_turn: bool = False,
        schema: JsonSchema | None = None,
        interrupt: bool = False,
        key: str | None = None,
        host: str | None = None,
    ) -> Receipt:
        """Store a message and wake the worker. It may join a turn, unless it needs its own."""
        store = self._store
        inbox.check(prompt, schema, key)
        worker = self._own(name, "tell")
        key = rights.own_key(self._caller(), key)
        earlier = store.message_with_key(worker.id, key)
        if earlier:
            inbox.restore_if_withdrawn(store, earlier, host)
            lifecycle.wake(store, worker.id)
            return self._receipt(worker.id, earlier.id)
        preflight.check_startable(worker.birth)
        steers = not own_turn and schema is None
        message = inbox.post(
            store,
            worker.id,
            prompt,
            key=key,
            schema=schema,
            steers=steers,
            interrupt=interrupt,
            owner=host,
        )
        self.session.effects.append(f"{worker.id} has the message, and works on")
        lifecycle.wake(store, worker.id)
        return self._receipt(worker.id, message)

    @operation("akuma.kill", needs="akuma.kill")
    def kill(self, workers: Sequence[str]) -> Killed:
        """Stop the workers and their descendants. History and pending messages are kept."""
        targets = rights.within_reach(self._store, self._caller(), workers, self._several(workers))
        self.session.effects += [f"{worker} was told to stop" for worker in targets]
        stopped = kill.kill(self._store, targets)
        return Killed([self.status(worker) for worker in stopped], len(stopped))

    @operation("akuma.close-host", needs=None)
    def close_host(self, host: str) -> None:
        """Stop the turns of a `Host` that has closed, as their supervisors would on their own."""
        if not owner_lock.is_open(host):
            kill.stop_owned_turns(self._store, host)

    def _add(
        self,
        birth: Birth,
        alias: str | None,
        key: str | None,
        prompt: str | None,
        schema: JsonSchema | None,
        owner: str | None,
    ) -> str:
        """Store a new worker with its first prompt, in one transaction. Returns its id."""
        store = self._store
        if alias is not None:
            alias = names.alias(alias)
        payer = preflight.payer(birth)
        with store.transaction():
            # Check the caller again. If it was killed meanwhile, that kill would miss this child.
            caller = self._caller()
            winner = store.worker_with_key(key)
            if winner:  # Another call with the same key came first.
                return winner.id
            if alias:
                holder = names.lookup(store, alias)
                if holder:
                    rights.require_descendant(store, caller, holder, f"take {alias} from")
            worker = store.new_id(birth.archetype.name)
            store.add(worker, birth, payer, alias=alias, key=key)
            if prompt is not None:
                inbox.post(store, worker, prompt, key=inbox.FIRST, schema=schema, owner=owner)
        return worker

    def _outside_its_contract(self, birth: Birth) -> list[str]:
        """`--contract` only records the contract, and is easily taken to choose the directory."""
        if not birth.contract or not self.session.repo.git_dir:
            return []
        from keiyaku.contract.record.store import Repository  # Other calls need no contracts.

        repo = Repository(self.session.repo)
        if repo.journal.states([birth.contract]).get(birth.contract) not in ("open", "delivered"):
            return []
        worktree = repo.worktree(repo.journal.get(birth.contract)).path
        if Path(birth.workdir).is_relative_to(worktree):
            return []
        return [
            f"it works outside the worktree of {birth.contract}, so its changes are no part of "
            f"that contract; to work there, call with: --workdir {shlex.quote(str(worktree))}"
        ]

    def _save_users_work(self, worker: str, birth: Birth) -> list[str]:
        """Each start of the worker does this too. Here it lets the receipt say where."""
        if birth.mode != "confined":
            return []
        writable = [Path(path) for path in birth.writable]
        if not birth.readonly:
            writable.append(Path(birth.workdir))
        world = self._store.world
        return main_checkout.save_now(world, places.place_of(world, worker), writable)

    def _decide(self, name: str, request: int | None, *, allowed: bool) -> Decision:
        store = self._store
        worker = self._own(name, "answer for").id
        decided = pauses.decide(store, worker, request, allowed=allowed)
        bell.ring(lifecycle.doorbell(store, worker))
        lifecycle.wake(store, worker)
        return Decision(worker, store.worker(worker).life, decided.request, decided.words, allowed)

    def _own(self, name: str, verb: str) -> Worker:
        """The named worker, if the caller has a say over it."""
        worker = self._find(name)
        rights.require_descendant(self._store, self._caller(), worker, verb)
        return worker

    def _receipt(self, name: str, message: int | None) -> Receipt:
        status = views.status(self._store, self._store.worker(name))
        delivery = None
        if message:
            delivery = self._store.message(message).state
        return Receipt(
            id=status.id,
            life=status.life,
            alias=status.alias,
            workdir=status.workdir,
            confinement=status.confinement,
            message=message,
            delivery=delivery,
        )
