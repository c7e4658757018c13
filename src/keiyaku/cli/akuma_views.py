"""Showing workers: what `status`, `history` and `ls` print for them."""

import time
from collections.abc import Iterator, Sequence
from textwrap import indent

import msgspec

from keiyaku.akuma.model.events import Text
from keiyaku.akuma.store import names, pauses
from keiyaku.akuma.views import Said, TurnView, describe
from keiyaku.api.akuma_handles import Akumas, Status
from keiyaku.api.akuma_queries import DEFAULT_TURNS
from keiyaku.api.evidence import Evidence
from keiyaku.api.operation import DEFAULT_ROWS
from keiyaku.cli.common import Face, table
from keiyaku.errors import Refused, Usage
from keiyaku.system.text import counted, one_line
from keiyaku.system.units import format_duration, format_time


def show_status(face: Face, name: str) -> None:
    status = Akumas(face.session).status(name)
    own = not face.session.mailbox and status.answer is not None
    measured = Evidence(face.session).doubt(status.id) if own else None
    agent = " ".join(filter(None, [status.provider, status.model]))
    cost = "unknown" if status.cost_usd is None else f"${status.cost_usd:.4f}"
    tokens = f"{status.input_tokens} tokens in, {status.output_tokens} out"
    doubt = f"{counted(status.uncertain, 'message')} handed to the agent and never acknowledged"
    left_out = status.changed_total - len(status.changed)
    facts = {
        "paused": status.pause and pauses.describe(status.pause),
        "next": way_on(status),
        "agent": f"{agent} ({status.confinement}{', read-only' if status.readonly else ''})",
        "directory": status.workdir,
        "writable": ", ".join(status.writable),
        "contract": status.contract,
        "parent": status.parent,
        "fork of": status.forked_from and f"{status.forked_from} at {status.forked_at}",
        "actions": " ".join(status.actions) or "none",
        "active": f"{_ago(status)}, after {counted(status.turns, 'turn')}",
        "cost": f"{cost}; {tokens}" if status.input_tokens else cost,
        "paid by": status.payer,
        "budget": status.budget and status.budget.describe(),
        "changed": ", ".join(status.changed) + (f" and {left_out} more" if left_out else ""),
        "pending": status.pending and counted(status.pending, "message"),
        "uncertain": status.uncertain and doubt,
        "answer": one_line(status.answer or ""),
        "measured": measured,
        "problem": one_line(status.problem or "", 300),
    }
    rows = [(label, str(value)) for label, value in facts.items() if value]
    rows += [("" if n else "recent", line) for n, line in enumerate(status.recent)]
    shown = msgspec.structs.asdict(status) | {"measured": measured}
    face.emit(shown, [f"{_name(status)} is {status.life}", *(f"  {row}" for row in table(rows))])


def way_on(status: Status) -> str:
    """What ends a worker's pause."""
    if status.pause is None:
        return ""
    if status.pause.kind == "permission":
        return f"keiyaku approve {status.id} --request {status.pause.request}, or deny"
    if status.pause.kind == "budget" and status.budget:
        return f"keiyaku approve {status.budget.holder} --budget USD, to raise the budget"
    return "it goes on by itself"


def show_list(face: Face, pattern: str, limit: int | None) -> None:
    found = Akumas(face.session).ls(pattern, limit=DEFAULT_ROWS if limit is None else limit)
    rows = [(_name(row), row.life, _ago(row), row.contract or "") for row in found.rows]
    face.emit(found, table(rows, found.total) or ["no workers"])


def show_history(
    face: Face,
    name: str,
    *,
    last: bool = False,
    turn: str | None = None,
    before: int | None = None,
    since: int | None = None,
    limit: int | None = None,
) -> None:
    if last + (turn is not None) + (before is not None or since is not None) > 1:
        raise Usage("usage", "choose one of --last, --id, and --before or --since")
    akumas = Akumas(face.session)
    if last or turn is not None:
        return _show_turn(face, akumas, name, None if turn is None else names.turn_number(turn))
    limit = DEFAULT_TURNS if limit is None else limit
    history = akumas.history(name, before=before, since=since, limit=limit)
    lines = [f"{history.id} is {history.life}"]
    lines += [line for row in history.rows for line in _turn_lines(row)]
    lines += map(_said, history.pending)
    if left_out := history.total - len(history.rows):
        onward = "--before" if since is None else "--since"
        lines.append(f"({counted(left_out, 'more turn')} not shown; use {onward} or --limit)")
    return face.emit(history, lines)


def lives(workers: Sequence[Status]) -> list[str]:
    def last_words(row: Status) -> str:
        if row.pause:
            return pauses.describe(row.pause)
        return one_line(row.answer or row.problem or "") if row.life != "running" else ""

    return table([(_name(row), row.life, last_words(row)) for row in workers])


def _show_turn(face: Face, akumas: Akumas, name: str, number: int | None) -> None:
    status, view = akumas.status(name), akumas.turn(name, number)
    keys = msgspec.to_builtins(view) | {"id": status.id, "life": status.life}
    keys["turn"] = names.turn_number(view.id)
    if number is not None:
        return face.emit(keys, _turn_lines(view))
    if view.answer is None:
        message = f"{view.id} of {status.id} has no answer ({view.ending})"
        raise Refused("no-answer", message, view.problem or "", **keys)
    return face.emit(keys, view.answer)


def _turn_lines(turn: TurnView) -> Iterator[str]:
    took = f" in {format_duration(turn.ended_at - turn.started_at)}" if turn.ended_at else ""
    yield f"{turn.id}  {format_time(turn.started_at)}  {turn.ending or 'running'}{took}"
    yield from map(_said, turn.messages)
    if earlier := turn.events_total - len(turn.events):
        yield f"  ({counted(earlier, 'earlier event')}; see --id {turn.id})"
    events = turn.events
    if turn.answer is not None and events and isinstance(events[-1], Text):
        events = events[:-1]  # It is the answer.
    yield from (f"  {describe(event)}" for event in events)
    if words := turn.answer or turn.problem:
        yield indent(words, "  < " if turn.answer else "  ! ", lambda _: True)


def _said(message: Said) -> str:
    note = "" if message.state == "delivered" else f"({message.state}) "
    return indent(note + message.text.rstrip(), "  > ", lambda _: True)


def _name(status: Status) -> str:
    return f"{status.id} {status.alias}" if status.alias else status.id


def _ago(status: Status) -> str:
    return f"{format_duration(max(time.time() - status.active_at, 0))} ago"
