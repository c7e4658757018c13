"""One contract in the hands of one loop: what all the loop's steps share."""

from keiyaku import task_link
from keiyaku.contract.record.entries import Actor, Judged
from keiyaku.contract.record.gates import REVIEWED
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.run.ending import LoopEnded
from keiyaku.run.shortfall import AMENDED, OBJECTED, Shortfall
from keiyaku.system.progress import Progress
from keiyaku.system.text import one_line


class Case:
    def __init__(self, repo: Repository, id: str, progress: Progress) -> None:
        self.repo = repo
        self.id = id
        self.progress = progress
        self.heard = 0  # The contract's `news` when the loop last decided what to do.

    def current(self) -> Contract:
        return task_link.follow(self.repo, self.repo.journal.get(self.id), begin=True)

    def is_stopped(self) -> bool:
        return bool(self.current().task_stop)

    def open(self) -> Contract:
        """The contract as it stands now. If it allows no more work, the loop ends here."""
        return _workable(self.current())

    def take_in(self) -> Contract:
        """As `open`, for a caller that will act on all that has happened so far."""
        contract = self.current()
        self.heard = contract.news
        return _workable(contract)


def _workable(contract: Contract) -> Contract:
    if contract.state in ("landed", "abandoned"):
        raise LoopEnded(contract.state)
    if contract.task_stop:
        raise LoopEnded("paused", contract.task_stop)
    return contract


def unheard(contract: Contract, reviewer: str | None) -> Shortfall | None:
    """An objection or a change of the terms that the worker has not been told of.

    The briefing finds the words for it, since it must carry them whatever its own cause is.
    """
    is_amended = bool(contract.briefings) and contract.terms_news > contract.briefed_news
    objection = untold_objection(contract)
    delivery = contract.delivery
    if delivery and contract.delivered_news is None and is_delivered_since_briefing(contract):
        is_amended = False  # Whoever delivered by hand has vouched for the work.
        if objection and objection.change != delivery.change:
            objection = None
    if objection:
        words = objection.summary or " ".join(map(str, objection.comments))
        reason = f"the reviewer objects: {one_line(words, 300)}".removesuffix(": ")
        if reviewer and objection.by.worker and not is_amended:
            return Shortfall(reason, "", OBJECTED)
        return Shortfall(reason, "", OBJECTED, "extra")
    if is_amended:
        return Shortfall("the terms have changed", "", AMENDED, "free")
    return None


def untold_objection(contract: Contract) -> Judged | None:
    if contract.objection_news > contract.briefed_news:
        return contract.judgment(REVIEWED)
    return None


def rounds_so_far(contract: Contract) -> int:
    if not contract.briefings:
        return 0
    return contract.briefings[-1].round


def last_words(contract: Contract) -> str:
    """What the worker said at the end of its latest turn, if it got that far."""
    if has_answered(contract):
        return contract.accounts[-1].text
    return ""


def has_answered(contract: Contract) -> bool:
    return bool(contract.accounts) and contract.accounts[-1].at > contract.briefings[-1].at


def is_delivered_since_briefing(contract: Contract) -> bool:
    if not contract.delivery:
        return False
    return not contract.briefings or contract.delivery.at > contract.briefings[-1].at


def author(contract: Contract) -> Actor:
    """The loop delivers in the name of the worker, which therefore cannot review that work."""
    if not contract.briefings:
        return Actor()
    return Actor(worker=contract.briefings[-1].worker)
