"""From what a caller asks for to a `Birth`. A child never gets more than its parent has.

What a child would get by default is narrowed silently. What was asked for outright is refused.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from keiyaku import sandbox
from keiyaku.akuma.create import preflight
from keiyaku.akuma.model.records import Birth, Mode, Worker
from keiyaku.akuma.providers import registry
from keiyaku.akuma.store import budgets
from keiyaku.akuma.store.database import Store
from keiyaku.errors import Refused

GENERATIONS = 4  # The user's own worker is the first.
STRICTEST_FIRST: tuple[Mode, ...] = get_args(Mode)


class CallOptions(Struct, frozen=True):
    contract: str | None = None
    workdir: str | None = None
    allowed: Sequence[str] = ()
    writable: Sequence[str] = ()
    readonly: bool = False
    bare: bool = False
    budget: float | None = None
    contract_repository: str | None = None


def configure(
    store: Store, name: str, wishes: CallOptions, cwd: Path, parent: Worker | None
) -> Birth:
    from keiyaku.akuma.create import archetypes  # It brings YAML, which only a birth needs.

    archetype, contract = archetypes.find(store.world, name), wishes.contract
    opened = [preflight.directory(path, cwd) for path in wishes.writable]
    usual = [preflight.directory(path, cwd) for path in archetype.writable]
    if wishes.budget is not None:
        budgets.check(wishes.budget)
    new = Birth(
        archetype=archetype,
        mode=sandbox.mode(store.world),
        workdir=preflight.directory(wishes.workdir or ".", cwd),
        actions=preflight.actions(archetype, wishes.allowed),
        writable=tuple(dict.fromkeys(usual + opened)),
        readonly=wishes.readonly or archetype.readonly,
        bare=wishes.bare,
        contract=contract and f"kei/{contract.removeprefix('@').removeprefix('kei/')}",
        contract_repository=wishes.contract_repository,
        budget_usd=wishes.budget,
    )
    if parent:
        _refuse_excess(store, parent, replace(wishes, writable=opened))
    return _viable(store, new, parent)


def configure_fork(
    store: Store, source: Worker, turn: int, workdir: str | None, cwd: Path, parent: Worker | None
) -> Birth:
    # The user's fork stands outside the source's tree, so it needs a budget of its own.
    budget = None if parent else budgets.tightest(store, source)
    new = replace(
        source.birth,
        workdir=preflight.directory(workdir, cwd) if workdir else source.birth.workdir,
        budget_usd=budget.limit_usd if budget else source.budget_usd,
        parent=None,
        forked_from=source.id,
        forked_at=turn,
    )
    return _viable(store, new, parent)


def narrowed(actions: Sequence[str], held: Sequence[str]) -> tuple[str, ...]:
    """The actions that both lists grant."""
    both = [
        narrow
        for one in actions
        for other in held
        for narrow, wide in ((one, other), (other, one))
        if wide in (narrow, f"{narrow.partition('.')[0]}.*")
    ]
    return tuple(dict.fromkeys(both))


def _viable(store: Store, new: Birth, parent: Worker | None) -> Birth:
    if parent:
        new = _as_child(store, new, parent)
    preflight.check_startable(new)
    if new.budget_usd is not None or (parent and budgets.tightest(store, parent)):
        budgets.check_countable(new.archetype)
    return new


def _refuse_excess(store: Store, parent: Worker, wishes: CallOptions) -> None:
    for action in wishes.allowed:
        if action not in narrowed([action], parent.birth.actions):
            raise Refused("not-allowed", f"{parent.id} is not allowed {action}, so cannot grant it")
    for path in wishes.writable:
        if not _inside(path, _writable(store, parent)):
            raise Refused("not-allowed", f"{parent.id} cannot write {path}, so cannot grant it")
    if wishes.budget is not None:
        budgets.require_within(store, parent, wishes.budget)


def _as_child(store: Store, new: Birth, parent: Worker) -> Birth:
    if len(store.lineage(parent)) >= GENERATIONS:
        message = f"workers call workers only to the depth limit of {GENERATIONS} generations"
        raise Refused("too-deep", message, "do this work yourself")
    if spent := budgets.exhausted(store, parent.id):
        raise Refused("budget-spent", f"the budget has run out: {spent.describe()}")
    writable = _writable(store, parent)
    reviews = _awaits_reviewer(store, new.workdir) and not parent.birth.readonly
    if not (reviews or _inside(new.workdir, [parent.birth.workdir, *writable])):
        message = f"{parent.id} cannot call a worker in {new.workdir}, which is not its own"
        raise Refused("not-allowed", message, f"use --workdir {parent.birth.workdir}")
    if parent.birth.mode == "guarded" and _asks(parent.birth) and not _asks(new):
        message = f"{parent.id} has to ask before it acts, and {new.archetype.name} would not"
        raise Refused("not-allowed", message, sandbox.HOW_TO_CONFINE)
    return replace(
        new,
        parent=parent.id,
        mode=min(new.mode, parent.birth.mode, key=STRICTEST_FIRST.index),
        actions=narrowed(new.actions, parent.birth.actions),
        writable=tuple(path for path in new.writable if _inside(path, writable)),
        readonly=new.readonly or not (reviews or _inside(new.workdir, writable)),
    )


def _awaits_reviewer(store: Store, workdir: str) -> bool:
    """A review's checkout has a random name, which no worker can see until a reviewer has it."""
    is_checkout = Path(workdir).parent == sandbox.reviews_of(store.world).resolve()
    return is_checkout and all(worker.birth.workdir != workdir for worker in store.workers())


def _asks(worker: Birth) -> bool:
    return registry.find(worker.archetype.provider).capabilities.asks


def _writable(store: Store, worker: Worker) -> list[str]:
    held = str(sandbox.held_by(store.world, worker.id))
    own = [] if worker.birth.readonly else [worker.birth.workdir, held]
    return [*own, *worker.birth.writable]


def _inside(path: str, roots: Sequence[str]) -> bool:
    """Hidden directories do not count: `.git`, settings and logins are closed to the parent."""
    return any(
        Path(path).is_relative_to(root)
        and not any(part.startswith(".") for part in Path(path).relative_to(root).parts)
        for root in roots
    )
