"""A worker's history as a list of lines, read a stretch at a time in either direction."""

import re
from typing import Literal

from msgspec import Struct

from keiyaku.akuma.model.events import Activity, Command, FileChange, PermissionRequest, Text, Tool
from keiyaku.akuma.store.walls import is_wall
from keiyaku.akuma.views import MessageView, Status, TurnView
from keiyaku.api.akuma_queries import AkumaQueries
from keiyaku.errors import Usage
from keiyaku.system.text import printable, visible
from keiyaku.system.units import format_duration

MOST_TURNS = 5
MOST_EVENTS = 200
LONGEST_TEXT = 50_000

Kind = Literal[
    "turn", "prompt", "text", "command", "edit", "tool", "wall", "asks", "answer", "problem", "end"
]


class Line(Struct, frozen=True):
    id: str
    kind: Kind
    text: str
    output: str = ""
    exit_code: int | None = None
    at: float | None = None


class Place(Struct, frozen=True):
    """A point in a history: in this turn, after so many of its events and messages."""

    turn: int
    events: int = 0
    messages: int = 0

    def __str__(self) -> str:
        return f"{self.turn}.{self.events}.{self.messages}"

    @classmethod
    def parse(cls, text: str) -> "Place":
        if not re.fullmatch(r"[1-9][0-9]{0,8}(\.[0-9]{1,9}){2}", text):
            raise Usage("usage", f"{text!r} is not a place in a transcript")
        return cls(*map(int, text.split(".")))


BEGINNING = Place(1)


class Stretch(Struct, frozen=True):
    lines: list[Line]
    earlier: Place | None  # Where it begins, if there is more before that.
    end: Place


def latest(akumas: AkumaQueries, worker: Status) -> Stretch:
    end = Place(worker.turns + 1)
    if not worker.turns:
        return Stretch([], None, end)
    turn = akumas.turn(worker.id, worker.turns, start=-MOST_EVENTS)
    start = turn.events_total - len(turn.events)
    lines = _lines(turn, start, _sent_since(turn, start))
    end = _end_of(worker.turns, turn, turn.events_total)
    return _going_back(akumas, worker, Place(worker.turns, start), lines, end)


def before(akumas: AkumaQueries, worker: Status, place: Place) -> Stretch:
    if not place.events:
        return _going_back(akumas, worker, place, [], place)
    start = max(place.events - MOST_EVENTS, 0)
    turn = akumas.turn(worker.id, place.turn, start=start, end=place.events)
    messages = [each for each in _sent_since(turn, start) if each.after_events < place.events]
    lines = _lines(turn, start, messages)
    return _going_back(akumas, worker, Place(place.turn, start), lines, place)


def after(akumas: AkumaQueries, worker: Status, place: Place) -> Stretch:
    """What is new. The event before `place` comes again, since an answer may only repeat it."""
    lines: list[Line] = []
    for number in range(place.turn, worker.turns + 1)[:MOST_TURNS]:
        start = max(place.events - 1, 0)
        turn = akumas.turn(worker.id, number, start=start, end=start + MOST_EVENTS)
        reached = start + len(turn.events)
        due = [each for each in turn.messages if each.after_events <= reached]
        lines += _lines(turn, start, due[place.messages :])
        place = _end_of(number, turn, reached)
        if place.turn == number:
            break
    return Stretch(lines, None, place)


def _going_back(
    akumas: AkumaQueries, worker: Status, place: Place, lines: list[Line], end: Place
) -> Stretch:
    """Put earlier turns before `lines`, which begin at `place`, while there is room."""
    for _ in range(MOST_TURNS - 1):
        room = MOST_EVENTS - len(lines)
        if place.events or place == BEGINNING or room <= 0:
            break
        turn = akumas.turn(worker.id, place.turn - 1, start=-room)
        start = turn.events_total - len(turn.events)
        lines = _lines(turn, start, _sent_since(turn, start)) + lines
        place = Place(place.turn - 1, start)
    if place == BEGINNING:
        return Stretch(lines, None, end)
    return Stretch(lines, place, end)


def _sent_since(turn: TurnView, start: int) -> list[MessageView]:
    return [message for message in turn.messages if message.after_events >= start]


def _end_of(number: int, turn: TurnView, reached: int) -> Place:
    if turn.ending and reached >= turn.events_total:
        return Place(number + 1)
    return Place(number, reached, sum(each.after_events <= reached for each in turn.messages))


def _lines(turn: TurnView, start: int, messages: list[MessageView]) -> list[Line]:
    name = turn.id.replace("/", "-")
    placed = [
        (each.after_events, Line(f"message-{each.id}", "prompt", _shown(each.text)))
        for each in messages
    ]
    for index, event in enumerate(turn.events, start):
        placed.append((index, _event(f"{name}-{index}", event)))
    lines = [line for _, line in sorted(placed, key=lambda pair: pair[0])]
    if not start:
        lines.insert(0, Line(name, "turn", turn.id.replace("turn/", "Turn "), at=turn.started_at))
    if turn.ending and start + len(turn.events) >= turn.events_total:
        lines += _ending(name, turn)
    return lines


def _ending(name: str, turn: TurnView) -> list[Line]:
    lines = []
    last_words = [event.text.strip() for event in turn.events[-1:] if isinstance(event, Text)]
    if turn.answer and turn.answer.strip() not in last_words:
        lines.append(Line(f"{name}-answer", "answer", _shown(turn.answer)))
    if turn.problem:
        lines.append(Line(f"{name}-problem", "problem", _shown(turn.problem)))
    words = str(turn.ending)
    if turn.ended_at:
        words += f" after {format_duration(turn.ended_at - turn.started_at)}"
    return [*lines, Line(f"{name}-end", "end", words)]


def _event(id: str, event: Activity) -> Line:
    match event:
        case Text(text):
            return Line(id, "text", _shown(text))
        case Command(command, exit_code, output):
            return Line(id, "command", _shown(visible(command)), _shown(output), exit_code)
        case FileChange(path):
            return Line(id, "edit", _shown(visible(path)))
        case Tool(_, subject) if is_wall(event):
            return Line(id, "wall", _shown(subject))
        case Tool(name, subject):
            return Line(id, "tool", _shown(f"{name} {subject}"))
        case PermissionRequest(action=action):
            return Line(id, "asks", _shown(visible(action)))


def _shown(text: str) -> str:
    if len(text) > LONGEST_TEXT:
        half = LONGEST_TEXT // 2
        gap = f"… {len(text) - 2 * half:,} characters are left out …"
        text = f"{text[:half]}\n{gap}\n{text[-half:]}"
    return printable(text).strip("\n")
