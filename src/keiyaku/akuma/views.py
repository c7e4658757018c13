"""A worker's status and history, as callers see them."""

from msgspec import Struct
from msgspec.structs import replace

from keiyaku.akuma.model.events import Activity, Command, FileChange, PermissionRequest, Text, Tool
from keiyaku.akuma.model.records import Ending, Life, MessageState, Pause, Turn, Worker
from keiyaku.akuma.store import budgets, costs, walls
from keiyaku.akuma.store.budgets import Budget
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.sandbox import modes
from keiyaku.sandbox.model import Mode
from keiyaku.system.text import one_line

RECENT_EVENTS = 5
RECENT_FILES = 20
EXCERPT_LENGTH = 300
LONGEST_PROBLEM = 4000
ALL_EVENTS = slice(None)


class Status(Struct, frozen=True, kw_only=True):
    """A worker's state."""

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
    cost_estimated: bool  # Its agent reported none, so this is the price of its tokens.
    payer: str
    budget: Budget | None  # The tightest of its own and its ancestors'.
    changed: list[str]  # The files that its agent changed last.
    changed_total: int
    recent: list[str]
    answer: str | None  # The start of the last turn's answer.
    problem: str | None
    walls: list[str]  # What the sandbox refused it in the last turn, and how to allow that.


class MessageView(Struct, frozen=True):
    """A message to a worker, as its history shows it."""

    id: int
    state: MessageState
    text: str
    after_events: int = 0  # If it joined a turn: how many events that had when it was sent.


class TurnView(Struct, frozen=True):
    id: str
    started_at: float
    ended_at: float | None
    ending: Ending | None
    messages: list[MessageView]
    events: list[Activity]
    events_total: int
    answer: str | None
    problem: str | None
    walls: list[str]


def status(store: WorkerStore, worker: Worker) -> Status:
    """Every read here is by index, so it costs the same however long the history is."""
    birth = worker.birth
    turns = store.turn_count(worker.id)
    answer, problem = _answer_and_problem(store.turn(worker.id, turns), whole=False)
    recent = store.entries(worker.id, turns, last=RECENT_EVENTS)
    forked_at = None
    if birth.forked_at:
        forked_at = f"turn/{birth.forked_at}"
    pause = None
    if worker.life == "paused":
        pause = worker.pause
    cost = costs.of_worker(worker)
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
        forked_at=forked_at,
        writable=birth.writable,
        confinement=modes.label(birth.mode),
        mode=birth.mode,
        pause=pause,
        payer=worker.payer,
        budget=budgets.tightest(store, worker),
        changed=store.files(worker.id, RECENT_FILES),
        changed_total=worker.files_changed,
        born_at=worker.born_at,
        active_at=worker.active_at,
        turns=turns,
        pending=store.message_count(worker.id, "pending"),
        uncertain=store.message_count(worker.id, "uncertain"),
        input_tokens=worker.input_tokens,
        output_tokens=worker.output_tokens,
        cost_usd=cost.usd,
        cost_estimated=cost.estimated,
        recent=[describe(entry.event) for entry in recent if not walls.is_wall(entry.event)],
        answer=answer,
        problem=problem,
        walls=walls.of_turn(store, worker.id, turns),
    )


def from_outside(status: Status) -> Status:
    """What a worker may know of one that is not its own: nothing of the conversation."""
    pause = status.pause
    if pause:
        pause = replace(pause, words="")
    return replace(status, recent=[], changed=[], answer=None, problem=None, walls=[], pause=pause)


def how_to_resume(status: Status) -> str:
    """What ends a worker's pause, as a hint for the user."""
    if status.pause is None:
        return ""
    if status.pause.kind == "permission":
        return f"keiyaku approve {status.id} --request {status.pause.request}, or deny"
    if status.pause.kind == "budget" and status.budget:
        return f"keiyaku approve {status.budget.holder} --budget USD, to raise the budget"
    return "it goes on by itself"


def turn_view(
    store: WorkerStore, worker: str, turn: Turn, *, whole: bool, part: slice = ALL_EVENTS
) -> TurnView:
    """A `whole` one has that `part` of its events. Any other has the last ones, and excerpts."""
    messages: list[MessageView] = []
    for message in store.messages_of_turn(worker, turn.number):
        after_events = 0
        if messages:
            after_events = store.events_before(worker, turn.number, message.at)
        text = _excerpt(message.text, whole=whole)
        messages.append(MessageView(message.id, message.state, text, after_events))
    total = store.event_count(worker, turn.number)
    if whole:
        wanted = range(total)[part]
        events = store.events(worker, turn.number, wanted.start, len(wanted))
    else:
        recent = store.entries(worker, turn.number, last=RECENT_EVENTS)
        events = [_shortened(entry.event) for entry in recent]
    answer, problem = _answer_and_problem(turn, whole=whole)
    return TurnView(
        id=f"turn/{turn.number}",
        started_at=turn.started_at,
        ended_at=turn.ended_at,
        ending=turn.ending,
        messages=messages,
        events=events,
        events_total=total,
        answer=answer,
        problem=problem,
        walls=walls.of_turn(store, worker, turn.number),
    )


def waiting_messages(store: WorkerStore, worker: str, limit: int) -> list[MessageView]:
    pending = store.pending_messages(worker, limit)
    return [MessageView(message.id, message.state, _excerpt(message.text)) for message in pending]


def describe(event: Activity) -> str:
    """The event in one line."""
    match event:
        case Command(command, exit_code):
            if exit_code:
                return f"$ {one_line(command)}  (exit {exit_code})"
            return f"$ {one_line(command)}"
        case FileChange(path):
            return f"edit {one_line(path, EXCERPT_LENGTH)}"
        case Tool(name, subject) if walls.is_wall(event):
            return f"{name} {subject}"  # It ends with a command, which must not be cut.
        case Tool(name, subject):
            return one_line(f"{name} {subject}")
        case PermissionRequest(action=action):
            return f"asks permission: {one_line(action)}"
        case Text(text):
            return one_line(text)


def _answer_and_problem(turn: Turn | None, *, whole: bool) -> tuple[str | None, str | None]:
    if turn is None or turn.ending is None:
        return None, None
    if turn.ending == "answered":
        return _excerpt(turn.text, whole=whole), None
    if whole or turn.failure == "start" or len(turn.text) <= LONGEST_PROBLEM:
        return None, turn.text or None
    # A program gives the cause of its failure first or last, so the middle is what goes.
    half = LONGEST_PROBLEM // 2
    return None, f"{turn.text[:half]}\n…\n{turn.text[-half:]}"


def _shortened(event: Activity) -> Activity:
    if isinstance(event, Command):
        end_of_output = event.output[-EXCERPT_LENGTH:]
        return replace(event, command=_excerpt(event.command), output=end_of_output)
    if isinstance(event, Text):
        return Text(_excerpt(event.text))
    return event


def _excerpt(text: str, *, whole: bool = False) -> str:
    if whole or len(text) <= EXCERPT_LENGTH:
        return text
    return text[:EXCERPT_LENGTH] + "…"
