"""A loop's dealings with its open pull request: looking at it, replying, and the next round."""

from contextlib import suppress

from keiyaku.contract.commands import their_commits
from keiyaku.contract.landing import polling
from keiyaku.contract.record.entries import MergeBegun
from keiyaku.contract.record.forge_looks import Look
from keiyaku.contract.record.pull_state import comments_among, jobs_among
from keiyaku.errors import Fault
from keiyaku.run import forge_prompts
from keiyaku.run.case import Case, author
from keiyaku.run.ending import LoopEnded
from keiyaku.run.shortfall import FORGE, Shortfall
from keiyaku.system.text import counted, first_few


class PullRounds:
    def __init__(self, case: Case) -> None:
        self._case = case
        self._repo = case.repo

    def look(self) -> None:
        """A run does not open another pull request in the place of one that somebody closed."""
        if self._case.open().pull.is_open:
            self._tell(polling.look(self._repo, self._case.id))
        contract = self._case.open()
        if contract.setback and contract.setback.cause == "declined":
            raise LoopEnded("failed", contract.setback.reason)

    def reply(self) -> None:
        if self._case.open().owes_reply:
            self._tell(polling.reply(self._repo, self._case.id))

    def next_round(self) -> Shortfall | None:
        """The briefing finds the words for what the forge asks, whatever its own cause is."""
        contract = self._case.open()
        asks = contract.pull.untold
        if not contract.proposed or not asks:
            return None
        reasons = []
        jobs = [job.name for job in jobs_among(asks)]
        if jobs:
            reasons.append(f"CI failed ({first_few(jobs, 4)})")
        if comments_among(asks):
            reasons.append(f"it has {counted(len(comments_among(asks)), 'new comment')}")
        reason = f"on {contract.pull_request}, {' and '.join(reasons)}"
        self._case.progress(reason)
        words = ""
        with suppress(Fault):  # They are also looked for before the branch is replaced.
            merged = self.bring_in_their_commits()
            if merged:
                words = forge_prompts.their_commits(merged)
        return Shortfall(reason, words, FORGE)

    def bring_in_their_commits(self) -> MergeBegun | None:
        contract = self._case.open()
        merged = their_commits.bring_in(self._repo, contract, author(contract))
        if merged:
            self._case.progress(f"merged {merged.theirs[:12]}, which somebody pushed to its branch")
        return merged

    def _tell(self, look: Look) -> None:
        if look.trouble:
            self._case.progress(f"the forge could not be asked: {look.trouble}")
