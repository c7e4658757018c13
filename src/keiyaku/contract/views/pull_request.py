"""What is known of a contract's pull request, in words."""

import time

from keiyaku.contract.record import forge_looks
from keiyaku.contract.record.pull_state import comments_among
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.system.text import counted, first_few, one_line
from keiyaku.system.units import format_duration


def wants(contract: Contract) -> str:
    """What stands in the way of the merge, apart from a conflict, which is a setback."""
    pull = contract.pull
    if contract.closed or not pull.is_open:
        return ""
    parts = []
    if pull.jobs and pull.jobs.failed:
        parts.append(f"CI failed ({first_few([job.name for job in pull.jobs.failed], 4)})")
    authors = [comment.author for comment in comments_among(pull.untold + pull.unanswered)]
    if authors:
        names = first_few(sorted(set(authors)), 4)
        parts.append(f"no reply yet to {counted(len(authors), 'comment')} by {names}")
    return "; ".join(parts)


def doubt(repo: Repository, contract: Contract) -> str:
    """How old our knowledge is, if the last look at the forge failed."""
    if contract.closed or not contract.pull.is_open:
        return ""
    last = forge_looks.read(repo, contract)
    if not last.trouble:
        return ""
    age = format_duration(round(time.time() - (last.answered or contract.updated)))
    return f"what is known of its pull request is {age} old: {one_line(last.trouble, 300)}"


def open_issue(repo: Repository, contract: Contract) -> tuple[str, ...]:
    """A note, if the last try at closing the issue of a merged pull request failed."""
    if not contract.owes_issue or not forge_looks.read(repo, contract).trouble:
        return ()
    return (f"{contract.bound.issue} may still be open; close it with: keiyaku reconcile",)
