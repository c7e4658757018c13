"""Showing workers: what `status`, `history` and `ls` print for them."""

import time
from collections.abc import Iterator, Sequence
from textwrap import indent
from typing import Any

from keiyaku.akuma.model.events import Text
from keiyaku.akuma.store import pauses, walls
from keiyaku.akuma.views import MessageView, Status, TurnView, describe, how_to_resume
from keiyaku.api.akuma_operations import Receipt
from keiyaku.api.akuma_queries import History
from keiyaku.api.akuma_verbs import AkumaVerbs, Inspection, WholeTurn
from keiyaku.cli.common import Face, table
from keiyaku.system.text import counted, one_line
from keiyaku.system.units import format_cost, format_duration, format_time


def show_status(face: Face, name: str) -> None:
    inspection = AkumaVerbs(face.session).inspect(name)
    status = inspection.status
    rows = [(label, value) for label, value in _facts(inspection) if value]
    label = "recent"
    for activity in status.recent:
        rows.append((label, activity))
        label = ""
    details = [f"  {line}" for line in table(rows)]
    face.emit(inspection, [f"{name_of(status)} is {status.life}", *details])


def show_list(face: Face, pattern: str, limit: int) -> None:
    verbs = AkumaVerbs(face.session)
    found = verbs.ls(pattern, limit=limit)
    rows = []
    for row in found.rows:
        cost = format_cost(row.cost_usd, row.cost_estimated)
        rows.append((name_of(row), row.life, _ago(row), row.contract or "", cost))
    text = table(rows, found.total) or ["no workers"]
    if pattern != "aku/":
        face.emit(found, text)
        return
    ready = [each for each in verbs.archetypes().rows if not each.problem]
    cells = [(f"  {each.name}", each.provider, one_line(each.description)) for each in ready]
    text += ["", "archetypes that can be called:", *(table(cells) or ["  none"])]
    face.emit({"rows": found.rows, "total": found.total, "archetypes": ready}, text)


def show_history(face: Face, name: str, *, since: int | None, **options: Any) -> None:
    found = AkumaVerbs(face.session).look_back(name, since=since, **options)
    if isinstance(found, WholeTurn):
        _show_turn(face, found)
    elif since is None:
        face.emit(found, _history_lines(found, option_for_more="--before"))
    else:
        face.emit(found, _history_lines(found, option_for_more="--since"))


def lives(workers: Sequence[Status]) -> list[str]:
    return table([(name_of(row), row.life, _last_words(row)) for row in workers])


def name_of(worker: Status | Receipt) -> str:
    if worker.alias:
        return f"{worker.id} {worker.alias}"
    return worker.id


def _facts(inspection: Inspection) -> Iterator[tuple[str, str | None]]:
    """The labelled rows of `status`. One with no value is not shown."""
    status = inspection.status
    if status.pause:
        yield "paused", pauses.describe(status.pause)
        yield "next", how_to_resume(status)
    yield "agent", _agent(status)
    yield "directory", status.workdir
    yield "writable", ", ".join(status.writable)
    yield "contract", status.contract
    yield "parent", status.parent
    if status.forked_from:
        yield "fork of", f"{status.forked_from} at {status.forked_at}"
    yield "actions", " ".join(status.actions) or "none"
    yield "active", f"{_ago(status)}, after {counted(status.turns, 'turn')}"
    yield "cost", _cost(status)
    yield "paid by", status.payer
    if status.budget:
        yield "budget", status.budget.describe()
    yield "changed", _changed_files(status)
    if status.pending:
        yield "pending", counted(status.pending, "message")
    if status.uncertain:
        messages = counted(status.uncertain, "message")
        yield "uncertain", f"{messages} handed to the agent and never acknowledged"
    yield "answer", one_line(status.answer or "")
    yield "measured", inspection.measured
    yield "problem", " ".join((status.problem or "").split())
    for wall in status.walls:
        yield "sandbox", wall
    for note in inspection.notes:
        yield "note", note


def _agent(status: Status) -> str:
    agent = status.provider
    if status.model:
        agent += f" {status.model}"
    if status.readonly:
        return f"{agent} ({status.confinement}, read-only)"
    return f"{agent} ({status.confinement})"


def _cost(status: Status) -> str:
    cost = format_cost(status.cost_usd, status.cost_estimated) or "unknown"
    if status.input_tokens:
        cost += f"; {status.input_tokens} tokens in, {status.output_tokens} out"
    return cost


def _changed_files(status: Status) -> str:
    files = ", ".join(status.changed)
    left_out = status.changed_total - len(status.changed)
    if left_out:
        files += f" and {left_out} more"
    return files


def _last_words(status: Status) -> str:
    if status.pause:
        return pauses.describe(status.pause)
    if status.life == "running":
        return ""
    return one_line(status.answer or status.problem or "")


def _history_lines(history: History, option_for_more: str) -> Iterator[str]:
    yield f"{history.id} is {history.life}"
    for turn in history.rows:
        yield from _turn_lines(turn)
    for message in history.pending:
        yield _said(message)
    left_out = history.total - len(history.rows)
    if left_out:
        yield f"({counted(left_out, 'more turn')} not shown; use {option_for_more} or --limit)"


def _show_turn(face: Face, whole: WholeTurn) -> None:
    failure = whole.failure()
    if failure:
        raise failure  # Stdout is for the answer alone, so the reason goes to stderr.
    if whole.answer_wanted:
        face.emit(whole, whole.turn.answer or "")
    else:
        face.emit(whole, _turn_lines(whole.turn))


def _turn_lines(turn: TurnView) -> Iterator[str]:
    heading = f"{turn.id}  {format_time(turn.started_at)}  {turn.ending or 'running'}"
    if turn.ended_at:
        heading += f" in {format_duration(turn.ended_at - turn.started_at)}"
    yield heading
    for message in turn.messages:
        yield _said(message)
    earlier = turn.events_total - len(turn.events)
    if earlier:
        yield f"  ({counted(earlier, 'earlier event')}; see --id {turn.id})"
    events = [event for event in turn.events if not walls.is_wall(event)]
    if turn.answer is not None and events and isinstance(events[-1], Text):
        events = events[:-1]  # The last text is the answer, which is shown below.
    for event in events:
        yield f"  {describe(event)}"
    if turn.answer:
        yield _marked(turn.answer, "<")
    elif turn.problem:
        yield _marked(turn.problem, "!")
    for wall in turn.walls:
        yield _marked(wall, "!")


def _said(message: MessageView) -> str:
    text = message.text.rstrip()
    if message.state != "delivered":
        text = f"({message.state}) {text}"
    return _marked(text, ">")


def _marked(text: str, mark: str) -> str:
    """Every line gets the mark, blank ones too."""
    return indent(text, f"  {mark} ", lambda _: True)


def _ago(status: Status) -> str:
    return f"{format_duration(max(time.time() - status.active_at, 0))} ago"
