"""The options of `run` that a contract remembers. They are stored, so their names are a format."""

from msgspec import Struct
from msgspec.structs import asdict, replace

NOBODY = "none"  # As a reviewer or an examiner, it takes away the one that would be there.


class RunOptions(Struct, frozen=True, omit_defaults=True):
    """None means that nothing was said."""

    worker: str | None = None  # Archetypes, with commas between.
    reviewer: str | None = None
    examiner: str | None = None
    rounds: int | None = None
    budget: float | None = None
    turn_seconds: float | None = None
    silence_seconds: float | None = None

    def over(self, others: "RunOptions") -> "RunOptions":
        """These options, and the others where these say nothing."""
        said = {name: value for name, value in asdict(self).items() if value is not None}
        for role in ("reviewer", "examiner"):
            if said.get(role) in (NOBODY, ""):
                said[role] = None
        return replace(others, **said)
