"""From what a caller asks for to a `Birth`. A child never gets more than its parent has.

What a child would get by default is narrowed silently. What was asked for outright is refused.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from keiyaku import settings
from keiyaku.akuma.create import preflight
from keiyaku.akuma.model.records import Archetype, Birth, Worker
from keiyaku.akuma.providers import registry
from keiyaku.akuma.store import budgets, names
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.errors import Refused
from keiyaku.sandbox import modes, places
from keiyaku.sandbox.model import Mode
from keiyaku.settings import Reach
from keiyaku.system import bell
from keiyaku.world import World

GENERATIONS = 4  # The user's own worker is the first.
STRICTEST_FIRST: tuple[Mode, ...] = get_args(Mode)


class CallOptions(Struct, frozen=True, kw_only=True):
    contract: str | None = None
    workdir: str | None = None
    allowed: Sequence[str] = ()
    writable: Sequence[str] = ()
    readonly: bool = False
    bare: bool = False
    powerless: bool = False
    budget: float | None = None
    only_asking: bool = False  # No worker will be made, so it does not matter where it would work.
    repo: World | None = None  # Where the contract is, if not in the worker's own World.


def configure(
    store: WorkerStore, name: str, options: CallOptions, cwd: Path, parent: Worker | None
) -> Birth:
    from keiyaku.akuma.create import archetypes  # It imports YAML, which only a call needs.

    archetype = archetypes.find(store.world, name)
    asked_for = [preflight.directory(path, cwd) for path in options.writable]
    by_default = [preflight.directory(path, cwd) for path in archetype.writable]
    if options.budget is not None:
        budgets.check(options.budget)
    contract = options.contract
    contract_repository = None
    if contract:
        contract = names.contract_id(contract)
        contract_repository = store.repository_name(options.repo or store.world)
    actions = preflight.actions(archetype, options.allowed)
    if options.powerless:
        actions = ()
    new = Birth(
        archetype=archetype,
        mode=modes.mode(store.world),
        workdir=preflight.directory(options.workdir or ".", cwd),
        actions=actions,
        writable=tuple(dict.fromkeys(by_default + asked_for)),
        readonly=options.readonly or archetype.readonly,
        bare=options.bare,
        contract=contract,
        contract_repository=contract_repository,
        budget_usd=options.budget,
    )
    if parent:
        _refuse_excess(store, parent, replace(options, writable=asked_for))
    new = _checked(store, new, parent)
    if not options.only_asking:
        _require_guardable(store.world, new)
    return new


def configure_fork(
    store: WorkerStore,
    source: Worker,
    turn: int,
    workdir: str | None,
    cwd: Path,
    parent: Worker | None,
    *,
    bare: bool,
) -> Birth:
    directory = source.birth.workdir
    if workdir:
        directory = preflight.directory(workdir, cwd)
    budget_usd = source.budget_usd
    if parent is None:
        # The user's fork stands outside the source's tree, so it needs a budget of its own.
        budget = budgets.tightest(store, source)
        if budget:
            budget_usd = budget.limit_usd
    new = replace(
        source.birth,
        workdir=directory,
        bare=bare or source.birth.bare,
        budget_usd=budget_usd,
        parent=None,
        forked_from=source.id,
        forked_at=turn,
    )
    new = _checked(store, new, parent)
    _require_guardable(store.world, new)
    return new


def narrowed(actions: Sequence[str], held: Sequence[str]) -> tuple[str, ...]:
    """The actions that both lists grant."""
    both = []
    for wanted in actions:
        for granted in held:
            if _covers(granted, wanted):
                both.append(wanted)
            elif _covers(wanted, granted):
                both.append(granted)
    return tuple(dict.fromkeys(both))


def _covers(wide: str, narrow: str) -> bool:
    noun = narrow.partition(".")[0]
    return wide in (narrow, f"{noun}.*")


def _checked(store: WorkerStore, new: Birth, parent: Worker | None) -> Birth:
    if parent:
        new = _as_child(store, new, parent)
    if new.mode == "confined":
        modes.working_backend(store.world)
    bell.require_fifos(store.world.home)
    preflight.check_startable(new)
    if new.budget_usd is not None or (parent and budgets.tightest(store, parent)):
        budgets.check_countable(new.archetype)
    return new


def _require_guardable(world: World, birth: Birth) -> None:
    if birth.mode != "confined":
        return
    writable = list(birth.writable)
    if not birth.readonly:
        writable.append(birth.workdir)
    modes.require_guardable(world, map(Path, writable))


def _refuse_excess(store: WorkerStore, parent: Worker, options: CallOptions) -> None:
    """Refuse a parent that asks outright for more than it has itself."""
    for action in options.allowed:
        if action not in narrowed([action], parent.birth.actions):
            raise Refused("not-allowed", f"{parent.id} is not allowed {action}, so cannot grant it")
    for path in options.writable:
        if not _inside(path, _writable(store, parent)):
            raise Refused("not-allowed", f"{parent.id} cannot write {path}, so cannot grant it")
    if options.budget is not None:
        budgets.require_within(store, parent, options.budget)


def _as_child(store: WorkerStore, new: Birth, parent: Worker) -> Birth:
    """Narrow the new worker to what its parent may do, or refuse it."""
    if len(store.lineage(parent)) >= GENERATIONS:
        message = f"workers call workers only to the depth limit of {GENERATIONS} generations"
        raise Refused("too-deep", message, "do this work yourself")
    spent = budgets.exhausted(store, parent.id)
    if spent:
        raise Refused("budget-spent", f"the budget has run out: {spent.describe()}")
    writable = _writable(store, parent)
    is_reviewer = _awaits_reviewer(store, new.workdir) and not parent.birth.readonly
    if not (is_reviewer or _inside(new.workdir, [parent.birth.workdir, *writable])):
        message = f"{parent.id} cannot call a worker in {new.workdir}, which is not its own"
        raise Refused("not-allowed", message, f"use --workdir {parent.birth.workdir}")
    if parent.birth.mode == "guarded" and _asks(parent.birth) and not _asks(new):
        message = f"{parent.id} has to ask before it acts, and {new.archetype.name} would not"
        raise Refused("not-allowed", message, modes.HOW_TO_CONFINE)
    return replace(
        new,
        archetype=_within_network_of(parent, new.archetype, store.world),
        parent=parent.id,
        mode=min(new.mode, parent.birth.mode, key=STRICTEST_FIRST.index),
        actions=narrowed(new.actions, parent.birth.actions),
        writable=tuple(path for path in new.writable if _inside(path, writable)),
        readonly=new.readonly or not (is_reviewer or _inside(new.workdir, writable)),
    )


def _within_network_of(parent: Worker, archetype: Archetype, world: World) -> Archetype:
    held = parent.birth.archetype.network
    if archetype.network == "enabled":
        return replace(archetype, network=held)
    if archetype.network == "disabled":
        return archetype
    reach: Reach = settings.openings(world).network
    if held != "enabled":
        reach = held
    if reach == "disabled":
        return replace(archetype, network="disabled")
    if isinstance(reach, str):
        return archetype
    return replace(archetype, network=_hosts_in_both(archetype.network, reach) or "disabled")


def _hosts_in_both(wanted: Sequence[str], held: Sequence[str]) -> tuple[str, ...]:
    """Either list may have wildcards, such as `*.example.com`."""
    both = []
    for host in wanted:
        for granted in held:
            if host == granted or fnmatchcase(host, granted):
                both.append(host)
            elif fnmatchcase(granted, host):
                both.append(granted)
    return tuple(dict.fromkeys(both))


def _awaits_reviewer(store: WorkerStore, workdir: str) -> bool:
    """Whether this is a review's checkout that no worker has been given yet.

    Such a checkout has a random name, which no worker can see until a reviewer has it. So a
    caller that knows the name is the one that had it made.
    """
    is_checkout = Path(workdir).parent == places.reviews_of(store.world).resolve()
    return is_checkout and all(worker.birth.workdir != workdir for worker in store.all_workers())


def _asks(worker: Birth) -> bool:
    return registry.find(worker.archetype.provider).capabilities.asks


def _writable(store: WorkerStore, worker: Worker) -> list[str]:
    if worker.birth.readonly:
        return list(worker.birth.writable)
    held = str(places.held_by(store.world, worker.id))
    return [worker.birth.workdir, held, *worker.birth.writable]


def _inside(path: str, roots: Sequence[str]) -> bool:
    """Hidden directories do not count: `.git`, settings and logins are closed to the parent."""
    for root in roots:
        if not Path(path).is_relative_to(root):
            continue
        below = Path(path).relative_to(root)
        if not any(part.startswith(".") for part in below.parts):
            return True
    return False
