"""How the loop of one contract ends."""

from keiyaku.run.report import Outcome


class LoopEnded(Exception):
    """Every way out of the loop raises this, success included."""

    def __init__(self, outcome: Outcome, reason: str = "") -> None:
        self.outcome = outcome
        self.reason = reason


class NoExam(LoopEnded):
    """The examiner had its turns, and gave up or set no sound exam."""
