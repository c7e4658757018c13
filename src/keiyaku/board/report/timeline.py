"""How a contract spent its time, read from its journal."""

from collections.abc import Iterable

from msgspec.structs import replace

from keiyaku.board.report.model import Span, SpanKind
from keiyaku.contract.record import entries as e


def spans(entries: Iterable[e.Entry], since: float, *, is_moving: bool) -> list[Span]:
    """Those that reach past `since`. Unless it `is_moving`, nobody is at work on it now."""
    trail = _Trail()
    last_at = since
    for entry in entries:
        trail.take(entry)
        last_at = entry.at
    if not is_moving and trail.is_busy():  # A run that was killed has left no entry to say so.
        trail.begin("wait", "stopped", last_at)
    return [span for span in trail.spans if span.ended_at is None or span.ended_at >= since]


class _Trail:
    """Each span ends where the next begins."""

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self._round = ""  # The one that is open. A worker may deliver in the middle of it.

    def take(self, entry: e.Entry) -> None:
        at = entry.at
        match entry:
            case e.Bound():
                self.begin("open", "open", at)
            case e.Briefed():
                self._round = f"round {entry.round} ({entry.archetype})"
                self.begin("round", self._round, at)
            case e.ExaminerBriefed():
                self._round = f"the examiner's round {entry.round} ({entry.archetype})"
                self.begin("round", self._round, at)
            case e.Account() | e.ExamSet() | e.ExamUpheld():
                self._round = ""
                if self._now() == "round":
                    self.begin("open", "open", at)
            case e.RunEnded():
                self._round = ""
                if self._now() in ("round", "open"):
                    self.begin("wait", f"its run ended: {entry.outcome}", at)
            case e.Delivered() | e.Retried():
                self.begin("checks", "queue and checks", at)
            case e.Verified():
                self._rest("waiting to land", at)
            case e.Setback():
                if self._now() == "checks":
                    self.spans[-1] = replace(self.spans[-1], kind="failed", what=entry.cause)
                self._rest(f"waiting after {entry.cause}", at)
            case e.Judged(satisfied=False):
                self._rest("waiting after an objection", at)
            case e.Proposed():
                self._rest("waiting for its pull request", at)
            case e.Landed() | e.Abandoned():
                self._end(at)

    def is_busy(self) -> bool:
        return self._now() in ("round", "checks")

    def begin(self, kind: SpanKind, what: str, at: float) -> None:
        if self.spans and self.spans[-1].ended_at is not None:  # The contract is closed.
            return
        self._end(at)
        self.spans.append(Span(kind, what, at))

    def _rest(self, what: str, at: float) -> None:
        if self._round:
            self.begin("round", self._round, at)
        else:
            self.begin("wait", what, at)

    def _now(self) -> SpanKind | None:
        if self.spans and self.spans[-1].ended_at is None:
            return self.spans[-1].kind
        return None

    def _end(self, at: float) -> None:
        if self._now():
            self.spans[-1] = replace(self.spans[-1], ended_at=at)
