"""Recording a review, or evidence for a custom gate."""

import re
from collections.abc import Sequence

from msgspec import Struct

from keiyaku.contract.commands.change import change, require_open, retry
from keiyaku.contract.record import entries as e
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.verify import keys
from keiyaku.contract.views import changed_tests
from keiyaku.contract.worktree import snapshot
from keiyaku.errors import Refused, Usage
from keiyaku.git.trees import Tree
from keiyaku.system.digests import digest
from keiyaku.system.text import first_few


class Subject(Struct, frozen=True):
    """The change that a verdict is about, and the commits between which it lies."""

    change: str
    base: str = ""
    head: str = ""


def judge(
    repo: Repository,
    seen: Contract,
    gate: str,
    satisfied: bool,
    summary: str,
    by: e.Actor,
    change_seen: str | None = None,
    accepts: Sequence[str] = (),
    *,
    named: str | None = None,
    named_terms: str | None = None,
    named_tests: Sequence[str] = (),
    comments: Sequence[e.Comment] = (),
) -> Contract:
    """Record a verdict on the terms as `seen`, and on the worktree as it is (or `change_seen`).

    `named` is the start of the hash of the change that the judge means, and `named_terms` of the
    terms'. `named_tests` are accepted like `accepts`, but each must really have been changed.
    """
    require_open(seen)
    if by.identities & seen.deliverers:
        message = f"{by} delivered {seen.id}, and cannot also judge it"
        raise Refused("own-delivery", message, "ask somebody else")
    subject = _subject(repo, seen, change_seen)
    if named is not None:
        _require_named(repo, seen, subject.change, named.lower())
    if named_terms is not None:
        _require_terms(seen, named_terms.lower())
    if named_tests:
        _require_changed(repo, seen, subject.change, named_tests)
        accepts = [*accepts, *dict.fromkeys(named_tests)]
    for comment in comments:
        _require_line(repo, subject, comment)
    is_delivered = seen.delivery is not None and seen.delivery.head == subject.head
    if subject.head and not is_delivered:  # No other ref keeps it for a later comparison.
        repo.git("update-ref", f"refs/keiyaku/judged/{seen.slug}/{gate}", subject.head)
    entry = e.Judged(
        gate,
        satisfied,
        digest(seen.terms.document),
        subject.change,
        keys.redact(repo.world, summary),  # A commit and a pull request will show it.
        tuple(accepts),
        tuple(comments),
        subject.base,
        subject.head,
        by=by,
    )
    contract = change(repo, seen.id, lambda _: entry)
    if not satisfied or not contract.setback:
        return contract
    cause = contract.setback.cause
    if cause == "blocked" or (cause == "tests-changed" and accepts):
        return retry(repo, contract.id, by)
    return contract


def _subject(repo: Repository, contract: Contract, change_seen: str | None) -> Subject:
    if change_seen:
        subject = Subject(change_seen)
    else:
        work = snapshot.take(repo, contract, store_large=False)
        subject = Subject(work.change, work.base, snapshot.readable(repo, work))
    delivery = contract.delivery
    if delivery and delivery.change == subject.change:
        return Subject(delivery.change, delivery.base, delivery.head)
    return subject


def _require_named(repo: Repository, contract: Contract, current: str, named: str) -> None:
    if not re.fullmatch("[0-9a-f]{4,64}", named):
        raise Usage("usage", f"--change takes at least 4 digits of a change's hash, not {named!r}")
    if not current.startswith(named):
        message = f"the change in {contract.id} is now {current[:12]}, and not {named[:12]}"
        raise _stale(contract, message)
    for _, entry in repo.journal.entries(contract.id):
        if not isinstance(entry, e.Delivered | e.Judged):
            continue
        if entry.change != current and entry.change.startswith(named):
            message = f"more than one change of {contract.id} begins with {named}"
            raise Refused("ambiguous", message, "give more of the hash")


def _require_terms(contract: Contract, named: str) -> None:
    if not re.fullmatch("[0-9a-f]{4,64}", named):
        raise Usage("usage", f"--terms takes at least 4 digits of the terms' hash, not {named!r}")
    if not digest(contract.terms.document).startswith(named):
        raise _stale(contract, f"the terms of {contract.id} have changed since they were read")


def _stale(contract: Contract, message: str) -> Refused:
    return Refused("stale", message, f"read it again with: keiyaku diff {contract.id}")


def _require_changed(
    repo: Repository, contract: Contract, current: str, names: Sequence[str]
) -> None:
    changed = changed_tests.of(repo, contract, current)
    known = {test.name for test in changed} | {test.file for test in changed}
    for name in names:
        if name in known and name not in ("", e.ANY_CHANGE):
            continue
        hint = "the checks have found no changed test in this change"
        if changed:
            hint = f"its test changes are: {first_few([test.name for test in changed])}"
        raise Refused("bad-test", f"{name!r} is no test change of {contract.id}", hint)


def _require_line(repo: Repository, subject: Subject, comment: e.Comment) -> None:
    """A comment on a place that is not there would send its worker looking in vain."""
    place = f"{comment.path}:{comment.line}"
    if not comment.text.strip():
        raise Usage("usage", f"the comment on {place} is empty")
    text = Tree(repo.git, subject.head).read(comment.path)
    if text is None:  # The change may have deleted it.
        text = Tree(repo.git, subject.base).read(comment.path)
    if text is None:
        hint = "give its path from the repository's root"
        raise Refused("bad-comment", f"the work has no file {comment.path}", hint)
    last = text.removesuffix("\n").count("\n") + 1
    if not 1 <= comment.line <= last:
        raise Refused("bad-comment", f"there is no {place}: its lines are 1 to {last}")
