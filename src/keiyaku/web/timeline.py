"""Where a report's spans lie on its timeline. Places are per cent of the width, so any fits."""

import math
import time

from msgspec import Struct

from keiyaku.board.report.model import Course, Report, Span
from keiyaku.system.units import format_duration

MINUTE = 60
HOUR = 3600
DAY = 86400
STEPS = (2, 5, 15, 30, MINUTE, 2 * MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE, HOUR)
LONG_STEPS = (2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY)
MOST_TICKS = 5  # So many labels fit on a phone.
SHORTEST_SECONDS = 5
THINNEST_BAR = 0.4
LABEL_MARGIN = 7  # A label that is nearer to an edge would be cut off.


class Bar(Struct, frozen=True):
    kind: str
    x: float
    width: float
    words: str


class Mark(Struct, frozen=True):
    x: float
    words: str
    kind: str = ""


class Lane(Struct, frozen=True):
    course: Course
    bars: list[Bar]
    marks: list[Mark]


class Chart(Struct, frozen=True):
    lanes: list[Lane]
    ticks: list[Mark]
    begins: str


class _Scale(Struct, frozen=True):
    start: float
    end: float

    def x(self, moment: float) -> float:
        share = (moment - self.start) / (self.end - self.start)
        return round(100 * min(max(share, 0), 1), 2)


def chart(report: Report) -> Chart:
    """It covers the part of the period in which there was a contract, in this machine's zone."""
    starts = [course.spans[0].started_at for course in report.timeline]
    start = max(min(starts, default=report.since), report.since)
    ends = [course.spans[-1].ended_at or report.made_at for course in report.timeline]
    ends += [course.reverted_at for course in report.timeline if course.reverted_at]
    scale = _Scale(start, max([*ends, start + SHORTEST_SECONDS]))
    lanes = [_lane(course, scale, report.made_at) for course in report.timeline]
    return Chart(lanes, _ticks(scale), clock(start))


def _lane(course: Course, scale: _Scale, now: float) -> Lane:
    moments = {"landed": course.landed_at, "reverted": course.reverted_at}
    if course.state == "abandoned":
        moments["abandoned"] = course.spans[-1].ended_at
    marks = [Mark(scale.x(at), f"{kind} {clock(at)}", kind) for kind, at in moments.items() if at]
    bars = [_bar(span, scale, now) for span in course.spans]
    # Work is drawn last, so that a long wait does not cover a short round.
    return Lane(course, sorted(bars, key=lambda bar: bar.kind not in ("open", "wait")), marks)


def _bar(span: Span, scale: _Scale, now: float) -> Bar:
    end = span.ended_at or now
    x = min(scale.x(span.started_at), 100 - THINNEST_BAR)
    width = round(max(scale.x(end) - x, THINNEST_BAR), 2)
    lasted = format_duration(max(end - span.started_at, 0))
    return Bar(span.kind, x, width, f"{span.what}: {lasted} from {clock(span.started_at)}")


def _ticks(scale: _Scale) -> list[Mark]:
    least = (scale.end - scale.start) / MOST_TICKS
    steps = (*STEPS, *LONG_STEPS, math.ceil(least / DAY) * DAY)
    step = next(step for step in steps if step >= least)
    pattern = "%H:%M"
    if step < MINUTE:
        pattern = "%H:%M:%S"
    elif step >= DAY:
        pattern = "%-d %b"
    elif step >= 6 * HOUR:
        pattern = "%a %H:%M"
    offset = time.localtime(scale.end).tm_gmtoff
    first = math.ceil((scale.start + offset) / step) * step - offset
    ticks = [
        Mark(scale.x(at), time.strftime(pattern, time.gmtime(at + offset)))
        for at in range(first, math.ceil(scale.end), step)
    ]
    return [tick for tick in ticks if LABEL_MARGIN <= tick.x <= 100 - LABEL_MARGIN]


def clock(moment: float) -> str:
    """The zone is named, since a reader at the end of a tunnel may be in another."""
    return time.strftime("%-d %b %H:%M %Z", time.localtime(moment))
