"""What a run of the ready tasks does once one of the project's checks is red on the target.

No task can land until that is mended, so paying for more of them would be waste.
"""

import re
import threading

from msgspec import Struct

from keiyaku.contract.record.entries import CheckResult, Setback
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.record.targets import Target
from keiyaku.system.text import first_few


class RedCheck(Struct, frozen=True):
    name: str  # Its key in the settings.
    tests: tuple[str, ...]
    target: Target
    tip: str  # Where the target stood.

    def __str__(self) -> str:
        text = f"the project's check {self.name} fails on {self.target.name} too"
        if self.tests:
            text += f" ({first_few(self.tests, 5)})"
        return text

    def is_named_in(self, text: str) -> bool:
        """A test can be named in full, or by the last part of its id."""
        names = [self.name, *self.tests]
        names += [re.split(r"::| > ", test)[-1].partition("[")[0] for test in self.tests]
        for name in filter(None, names):
            if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE):
                return True
        return False


class RedTarget:
    """Shared by all the loops of one run, and by what chooses their tasks."""

    def __init__(self, repo: Repository) -> None:
        self._repo = repo
        self._lock = threading.Lock()
        self._red: dict[str, RedCheck] = {}
        self._had_a_round: set[str] = set()  # The checks on which one more round has been spent.

    def reason_to_stop(self, contract: Contract, setback: Setback) -> str | None:
        """Take note of a setback, and say why its contract gets no further round, if so."""
        if setback.cause != "check-failed":
            return None
        found = self._red_checks(contract, setback.checks)
        if not found:
            return None
        text = contract.terms.public
        for check in contract.terms.checks:
            text = text.replace(check.script, "")
        with self._lock:
            self._red.update({red.name: red for red in found})
            if any(red.is_named_in(text) for red in found):
                return None
            for red in found:
                if red.name in self._had_a_round:
                    return str(red)
            self._had_a_round.update(red.name for red in found)
        return None

    def recall(self, contract: Contract) -> None:
        """Take note of what an earlier run found, if the target has not moved since."""
        ended = contract.last_run
        if ended and contract.setback and ended.red_tip == self._repo.tip(contract.destination):
            self.reason_to_stop(contract, contract.setback)

    def current(self) -> list[RedCheck]:
        """The checks that are known to be red. Once the target moves, that is no longer known."""
        with self._lock:
            found = list(self._red.values())
        return [red for red in found if self._repo.tip(red.target) == red.tip]

    def _red_checks(self, contract: Contract, results: tuple[CheckResult, ...]) -> list[RedCheck]:
        names = {f"check {name}": name for name in self._repo.settings().checks}
        found = []
        for result in results:
            if result.red_target and result.name in names:
                tip = self._repo.tip(contract.destination)
                red = RedCheck(names[result.name], result.red_tests, contract.destination, tip)
                found.append(red)
        return found
