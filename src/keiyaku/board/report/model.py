"""What a report holds."""

from typing import Literal

from msgspec import Struct

from keiyaku.system.text import counted
from keiyaku.system.units import format_cost, format_time

SpanKind = Literal["open", "round", "checks", "failed", "wait"]


class Item(Struct, frozen=True):
    id: str
    title: str
    what: str  # In one line: its proof, what it waits for, or why it failed.
    next: str  # The command that moves it on.
    words: str = ""  # An agent's own, whole.
    rounds: int = 0
    cost_usd: float | None = None
    cost_estimated: bool = False

    def spent(self) -> str:
        parts = [format_cost(self.cost_usd, self.cost_estimated)]
        if self.rounds:
            parts.insert(0, counted(self.rounds, "round"))
        return ", ".join(filter(None, parts))


class Span(Struct, frozen=True):
    """A stretch of a contract's life. One that has `failed` is a delivery that was set back."""

    kind: SpanKind
    what: str
    started_at: float
    ended_at: float | None = None  # None while it lasts.


class Course(Struct, frozen=True):
    """What one contract went through, and what it has cost."""

    id: str
    title: str
    state: str
    spans: list[Span]
    landed_at: float | None
    reverted_at: float | None
    cost_usd: float | None
    cost_estimated: bool
    unpriced: int  # How many of its workers have no known cost.


class Report(Struct, frozen=True):
    since: float
    made_at: float
    questions: list[Item]
    waiting: list[Item]
    failed: list[Item]
    landed: list[Item]
    under_way: list[Item]
    abandoned: list[Item]
    caveats: list[Item]
    follow_ups: list[Item]
    flaky: list[Item]
    timeline: list[Course]  # In the order in which they were bound.
    rounds: int  # Those that began in this time.
    cost_usd: float | None  # All that the workers who were active in this time have cost.
    cost_estimated: bool
    unpriced: int  # How many of those workers have no known cost.
    unreadable: list[str]
    file: str | None = None  # Where it was written.

    def heading(self) -> str:
        return f"Since {format_time(self.since)[:16].replace('T', ' ')} UTC"

    def summary(self) -> str:
        parts = [
            f"{len(self.landed)} landed",
            f"{len(self.waiting)} waiting",
            counted(len(self.questions), "question"),
            f"{len(self.failed)} failed",
            counted(self.rounds, "round"),
            format_cost(self.cost_usd, self.cost_estimated),
        ]
        if self.unpriced:
            parts.append(f"{counted(self.unpriced, 'worker')} of unknown cost")
        return ", ".join(filter(None, parts))

    def sections(self) -> list[tuple[str, list[Item]]]:
        """Those that hold anything, with what needs somebody first."""
        named = {
            "Questions": self.questions,
            "Waiting": self.waiting,
            "Failed": self.failed,
            "Landed": self.landed,
            "Under way": self.under_way,
            "Abandoned": self.abandoned,
            "Caveats": self.caveats,
            "Follow-ups": self.follow_ups,
            "Flaky tests": self.flaky,
        }
        return [(title, items) for title, items in named.items() if items]
