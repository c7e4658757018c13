"""A worker's status and history, as callers see them."""

from msgspec import Struct
from msgspec.structs import replace

from keiyaku import sandbox
from keiyaku.akuma.model.events import Activity, Command, FileChange, PermissionRequest, Text, Tool
from keiyaku.akuma.model.records import Delivery, Ending, Life, Mode, Pause, Turn, Worker
from keiyaku.akuma.store import budgets
from keiyaku.akuma.store.budgets import Budget
from keiyaku.akuma.store.database import NO_LIMIT, Store
from keiyaku.system.text import one_line

RECENT = 5
FILES = 20
GLIMPSE = 300


class Status(Struct, frozen=True, kw_only=True):
    id: str
    alias: str | None
    life: Life
    archetype: str
    provider: str
    model: str | None
    workdir: str
    contract: str | None
    parent: str | None
    forked_from: str | None
    forked_at: str | None
    actions: tuple[str, ...]
    writable: tuple[str, ...]
    readonly: bool
    confinement: str
    mode: Mode
    pause: Pause | None
    born_at: float
    active_at: float
    turns: int
    pending: int
    uncertain: int  # Messages that the agent was handed and never acknowledged.
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    payer: str
    budget: Budget | None  # The tightest of its own and its ancestors'.
    changed: list[str]  # The files that its agent changed last.
    changed_total: int
    recent: list[str]
    answer: str | None  # The start of the last turn's answer.
    problem: str | None


class Said(Struct, frozen=True):
    id: int
    state: Delivery
    text: str


class TurnView(Struct, frozen=True):
    id: str
    started_at: float
    ended_at: float | None
    ending: Ending | None
    messages: list[Said]
    events: list[Activity]
    events_total: int
    answer: str | None
    problem: str | None


def status(store: Store, worker: Worker) -> Status:
    """Every read here is by index, so it costs the same however long the history is."""
    birth, turns = worker.birth, store.turn_count(worker.id)
    answer, problem = _words(store.turn(worker.id, turns), whole=False)
    return Status(
        id=worker.id,
        alias=worker.alias,
        life=worker.life,
        archetype=birth.archetype.name,
        provider=birth.archetype.provider,
        model=birth.archetype.model,
        workdir=birth.workdir,
        contract=birth.contract,
        parent=birth.parent,
        forked_from=birth.forked_from,
        actions=birth.actions,
        readonly=birth.readonly,
        forked_at=f"turn/{birth.forked_at}" if birth.forked_at else None,
        writable=birth.writable,
        confinement=sandbox.label(birth.mode),
        mode=birth.mode,
        pause=worker.pause if worker.life == "paused" else None,
        payer=worker.payer,
        budget=budgets.tightest(store, worker),
        changed=store.files(worker.id, FILES),
        changed_total=worker.files_changed,
        born_at=worker.born_at,
        active_at=worker.active_at,
        turns=turns,
        pending=store.count("messages", "worker = ? AND state = 'pending'", worker.id),
        uncertain=store.count("messages", "worker = ? AND state = 'uncertain'", worker.id),
        input_tokens=worker.input_tokens,
        output_tokens=worker.output_tokens,
        cost_usd=worker.cost_usd,
        recent=[describe(entry.event) for entry in store.entries(worker.id, turns, last=RECENT)],
        answer=answer,
        problem=problem,
    )


def from_outside(status: Status) -> Status:
    """What a worker may know of one that is not its own: nothing of the conversation."""
    pause = status.pause and replace(status.pause, words="")
    return replace(status, recent=[], changed=[], answer=None, problem=None, pause=pause)


def how_to_resume(status: Status) -> str:
    """What ends a worker's pause, as a hint for the user."""
    if status.pause is None:
        return ""
    if status.pause.kind == "permission":
        return f"keiyaku approve {status.id} --request {status.pause.request}, or deny"
    if status.pause.kind == "budget" and status.budget:
        return f"keiyaku approve {status.budget.holder} --budget USD, to raise the budget"
    return "it goes on by itself"


def turn_view(store: Store, worker: str, turn: Turn, *, whole: bool) -> TurnView:
    of_turn = ("worker = ? AND turn = ?", worker, turn.number)
    said = [Said(m.id, m.state, _cut(m.text, whole)) for m in store.messages(*of_turn)]
    entries = store.entries(worker, turn.number, last=NO_LIMIT if whole else RECENT)
    return TurnView(
        f"turn/{turn.number}",
        turn.started_at,
        turn.ended_at,
        turn.ending,
        said,
        [entry.event if whole else _glimpse(entry.event) for entry in entries],
        store.count("events", *of_turn),
        *_words(turn, whole=whole),
    )


def waiting_messages(store: Store, worker: str, limit: int) -> list[Said]:
    pending = store.messages("worker = ? AND state = 'pending'", worker, limit=limit)
    return [Said(message.id, message.state, _cut(message.text, False)) for message in pending]


def describe(event: Activity) -> str:
    match event:
        case Command(command, code):
            return f"$ {one_line(command)}" + (f"  (exit {code})" if code else "")
        case FileChange(path):
            return f"edit {one_line(path, GLIMPSE)}"
        case Tool(name, subject):
            return one_line(f"{name} {subject}")
        case PermissionRequest(action=action):
            return f"asks permission: {one_line(action)}"
        case Text(text):
            return one_line(text)


def _words(turn: Turn | None, *, whole: bool) -> tuple[str | None, str | None]:
    """The turn's answer, and what went wrong."""
    if turn is None or turn.ending is None:
        return None, None
    text = _cut(turn.text, whole)
    return (text, None) if turn.ending == "answered" else (None, text or None)


def _glimpse(event: Activity) -> Activity:
    if isinstance(event, Command):
        return replace(event, command=_cut(event.command, False), output=event.output[-GLIMPSE:])
    return Text(_cut(event.text, False)) if isinstance(event, Text) else event


def _cut(text: str, whole: bool) -> str:
    return text if whole or len(text) <= GLIMPSE else text[:GLIMPSE] + "…"
