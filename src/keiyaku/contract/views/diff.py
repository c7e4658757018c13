"""All that a reviewer reads: the terms, the evidence, the worker's words and the change."""

from msgspec import Struct

from keiyaku.contract.record import entries as e
from keiyaku.contract.record.gates import REVIEWED
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.views import changed_tests
from keiyaku.contract.views.status import ContractView, views
from keiyaku.contract.worktree import snapshot
from keiyaku.errors import Refused
from keiyaku.git.commits import FileStat, file_stats, merge, patch, resolve
from keiyaku.system.digests import digest
from keiyaku.system.text import first_few


class Words(Struct, frozen=True):
    """What the worker said at the end of a round."""

    round: int
    text: str


class Review(Struct, frozen=True):
    satisfied: bool
    by: str
    change: str
    summary: str
    comments: tuple[e.Comment, ...]


class Diff(Struct, frozen=True):
    diff: str  # Empty if only the files were asked for.
    digest: str  # The hash of the whole change, also where `diff` is only a part of it.
    contract: ContractView
    terms: str
    files: list[FileStat]
    accounts: list[Words]
    last_review: Review | None
    since_review: bool  # `diff` and `files` hold only what is new since `last_review`.
    notes: list[str]
    terms_digest: str | None  # A worker gets none, since it covers the hidden checks too.
    delivered: bool  # This very change was delivered, so the evidence is about it.
    test_changes: list[changed_tests.ChangedTest]


def describe(
    repo: Repository, contract: Contract, *, stat: bool, since_review: bool, show_hidden: bool
) -> Diff:
    base, head, change = _change_of(repo, contract)
    notes = []
    if contract.delivery and contract.delivery.change != change:
        notes.append("the worktree has changed since the delivery, which the evidence is about")
    judged = contract.judgment(REVIEWED)
    last_review = None
    if judged:
        by = str(judged.by)
        last_review = Review(judged.satisfied, by, judged.change, judged.summary, judged.comments)
        if judged.terms != digest(contract.terms.document):
            notes.append("the terms have changed since the last review")
    earlier = None
    if since_review:
        earlier = _as_reviewed(repo, contract, base, notes)
    old = earlier or base
    text = ""
    if not stat:
        text = patch(repo.git, old, head)
    terms = contract.terms.public
    terms_digest = None
    if show_hidden:
        terms = contract.terms.document
        terms_digest = digest(terms)
    return Diff(
        diff=text,
        digest=change,
        contract=views(repo, [contract])[0],
        terms=terms,
        files=file_stats(repo.git, old, head),
        accounts=[Words(account.round, account.text) for account in contract.accounts],
        last_review=last_review,
        since_review=earlier is not None,
        notes=notes,
        terms_digest=terms_digest,
        delivered=contract.delivery is not None and contract.delivery.change == change,
        test_changes=changed_tests.of(repo, contract, change),
    )


def _change_of(repo: Repository, contract: Contract) -> tuple[str, str, str]:
    """Its base, its head and its hash. An exam is in none of them, even after the landing."""
    if not contract.closed:
        work = snapshot.take(repo, contract, store_large=False)
        return work.base, snapshot.readable(repo, work), work.change
    delivery = contract.delivery
    if delivery and resolve(repo.git, delivery.head):
        return delivery.base, delivery.head, delivery.change
    message = f"{contract.id} is {contract.state}, and git holds no delivery of it"
    hint = ""
    if contract.landed:
        hint = f"it landed as {contract.landed.commit[:12]}"
    elif contract.rescued:
        hint = f"its work is saved on {contract.rescued}"
    raise Refused("no-worktree", message, hint)


def _as_reviewed(repo: Repository, contract: Contract, base: str, notes: list[str]) -> str | None:
    """The tree of the change that was last reviewed, moved onto the work's present `base`.

    So what the target gained in between is on both sides, and does not show.
    """
    judged = contract.judgment(REVIEWED)
    if not judged:
        notes.append("nobody has reviewed it yet, so this is the whole change")
        return None
    seen: e.Judged | e.Delivered = judged
    if not judged.head:  # Then a delivery of the same change may tell its commits.
        for _, entry in repo.journal.entries(contract.id):
            if isinstance(entry, e.Delivered) and entry.change == judged.change:
                seen = entry
    if not seen.head or not resolve(repo.git, seen.head):
        notes.append("git no longer holds what was reviewed, so this is the whole change")
        return None
    moved = merge(repo.git, base, seen.head, seen.base)
    if moved.conflicts:
        where = f"{contract.target} in {first_few(moved.conflicts)}"
        notes.append(f"what was reviewed conflicts with {where}; this shows how that was resolved")
    return moved.tree
