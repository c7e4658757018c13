"""Whether a contract whose run has ended has work for a loop again."""

from keiyaku import task_link
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository


def has_news(repo: Repository, contract: Contract) -> bool:
    """Whether something has happened that its last loop did not take in, and that a loop can use.

    This reads the task's file, and runs git only for a contract that ended on a red target.
    A loop notes at its end how much it has heard, so the same news never starts a second one.
    """
    ended = contract.last_run
    if not ended or contract.this_run or contract.closed:
        return False
    contract = task_link.follow(repo, contract)
    if contract.closed or contract.task_stop or contract.question:
        return False
    heard = ended.heard or 0
    if max(contract.terms_news, contract.objection_news) > heard:
        return True
    if contract.pull.is_given_up:
        return False
    if contract.proposed and contract.pull.untold:
        return True
    setback = contract.setback
    if setback and not setback.is_flaw and setback.cause != "exam-outdated":
        return False
    if contract.news > heard:
        return True
    if not ended.red_tip or not setback:
        return False
    return repo.tip(contract.destination) != ended.red_tip
