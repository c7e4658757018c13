"""What we post on a forge: the reply after a round, and the comment that closes an issue.

Each post ends in a mark with a key. The forge is searched for that before anything is posted, so a
crash or a lost answer between the post and its journal entry leads to no second one.
"""

from collections.abc import Sequence
from http import HTTPStatus

from keiyaku.contract.landing import pull_requests
from keiyaku.contract.record.entries import IssueSettled, Replied
from keiyaku.contract.record.pull_state import Ask, comments_among, jobs_among
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify import keys
from keiyaku.errors import Refused
from keiyaku.forge import address, markdown, registry
from keiyaku.forge.model import Forge, Remark
from keiyaku.system.digests import digest
from keiyaku.system.patterns import lazy_pattern
from keiyaku.system.text import counted, first_few, one_line

LONGEST_WORDS = 8_000
_MARK = lazy_pattern(r"<!-- keiyaku-post: (\w+) -->")


def key_in(remark: Remark) -> str:
    """Only the last line counts, since a person's answer may quote a post of ours."""
    found = _MARK.fullmatch(remark.text.rstrip().rpartition("\n")[2])
    if not found:
        return ""
    return found[1]


def is_ours(remark: Remark, own_account: str) -> bool:
    return remark.author == own_account and bool(key_in(remark))


def _is_posted(forge: Forge, remarks: Sequence[Remark], key: str) -> bool:
    authors = {remark.author for remark in remarks if key_in(remark) == key}
    return bool(authors) and forge.own_account() in authors


def _marked(text: str, key: str) -> str:
    return f"{text}\n\n<!-- keiyaku-post: {key} -->"


def reply(repo: Repository, forge: Forge, contract: Contract) -> None:
    """Answer all that the worker was told of, in one comment."""
    number = pull_requests.number_of(contract)
    key = digest(contract.bound.at, contract.briefings[-1].at)[:16]
    if not _is_posted(forge, forge.remarks(number), key):
        forge.comment(number, _marked(_reply(repo, contract), key))
    repo.journal.append(contract.id, Replied(contract.pull.commit))


def _reply(repo: Repository, contract: Contract) -> str:
    asks = contract.pull.unanswered
    subjects = markdown.inert(_subjects(contract, asks))
    lead = f"Updated in {contract.pull.commit}, for {subjects}."
    if all(ask.commit == contract.pull.commit for ask in asks):
        lead = f"Nothing was changed for {subjects}."
    # A conflict or a failed check can add turns before the reply. The first holds the answer.
    since = min(ask.told_at for ask in asks)
    accounts = [account.text.strip() for account in contract.accounts if account.at > since]
    words = "\n\n".join(dict.fromkeys(filter(None, accounts)))
    for key in keys.known_keys(repo.world):
        words = words.replace(key.value, f"[{key.name}]")
    if not words:
        return lead
    if len(words) > LONGEST_WORDS:
        words = f"{words[:LONGEST_WORDS]} …"
    return f"{lead} The worker says:\n\n{markdown.quoted(words)}"


def _subjects(contract: Contract, asks: list[Ask]) -> str:
    parts = []
    jobs = [one_line(job.name, 60) for job in jobs_among(asks)]
    if jobs:
        parts.append(f"the failure of {first_few(jobs)}")
    authors = [comment.author for comment in comments_among(asks)]
    if authors:
        parts.append(f"{counted(len(authors), 'comment')} by {first_few(sorted(set(authors)))}")
    if any(ask.subject is None for ask in asks):
        parts.append(f"the conflict with {contract.destination.branch}")
    return " and ".join(parts)


def _done(contract: Contract) -> str:
    assert contract.landed
    if not contract.pull_request:  # A kill came between its opening and our note of that.
        return f"Done, and merged as {contract.landed.commit}."
    return f"Done in {contract.pull_request}, merged as {contract.landed.commit}."


def close_issue(repo: Repository, contract: Contract) -> None:
    """The forge has often closed it already, and then nothing is posted."""
    note = ""
    try:
        where, number = address.of_link(contract.bound.issue)
        if number is None:
            raise Refused("forge-not-found", "that is not the address of an issue")
        forge = registry.connect(repo.world, where)
        if forge.issue(number).state == "open":
            key = digest(contract.bound.at, contract.bound.issue)[:16]
            if not _is_posted(forge, forge.issue_remarks(number), key):
                forge.comment_on_issue(number, _marked(_done(contract), key))
            forge.close_issue(number)
    except Refused as refusal:
        # A new token would mend a login, but gives a fork's contributor no right to close issues.
        if refusal.code == "forge-login" and refusal.details.get("status") != HTTPStatus.FORBIDDEN:
            raise
        note = f"{contract.bound.issue} could not be closed: {refusal.message}"
    repo.journal.append(contract.id, IssueSettled(note))
