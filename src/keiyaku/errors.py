"""Every error that a user can meet: what happened, and what would change it."""

from collections.abc import Iterable


class KeiyakuError(Exception):
    """`code` is stable, for programs. `details` join the JSON output, such as a new worker's id."""

    exit_code = 1

    def __init__(self, code: str, message: str, hint: str = "", **details: object) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint
        self.details = details

    @property
    def is_outage(self) -> bool:
        """Whether a forge or a remote could not be reached, which may pass by itself."""
        return self.code in ("forge-unavailable", "remote")

    @property
    def as_json(self) -> dict[str, object]:
        said = {"code": self.code, "message": self.message, "hint": self.hint}
        return {**self.details, "ok": False, "error": said}

    def __str__(self) -> str:
        if not self.hint:
            return self.message
        return f"{self.message}\n{self.hint}"


class Refused(KeiyakuError):
    """The request was understood, and the answer is no."""


class BadDelivery(Refused):
    """The work in a worktree cannot be handed in as it is. Whoever did the work can mend that."""


class Usage(KeiyakuError):
    """The request makes no sense as it was put."""

    exit_code = 2


class Fault(KeiyakuError):
    """The machine or Keiyaku itself failed. It says nothing about the work."""

    exit_code = 3


class TimedOut(KeiyakuError):
    """A wait ran out. The work goes on."""

    exit_code = 124


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """A hint with the near names, or nothing when none is near."""
    from difflib import get_close_matches  # Only a refusal needs it.

    near = get_close_matches(typed, list(known))
    if not near:
        return ""
    return f"did you mean {' or '.join(near)}?"
