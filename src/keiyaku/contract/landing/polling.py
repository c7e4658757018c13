"""Visits to the forge for one contract: one at a time, and no more often than the forge allows.

A visit raises no error of the forge's. It leaves its trouble in the contract's `Look`.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from keiyaku.contract.landing import posts, pull_news, pull_requests
from keiyaku.contract.record import forge_looks
from keiyaku.contract.record.forge_looks import Look
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.errors import KeiyakuError, Refused
from keiyaku.forge import registry
from keiyaku.forge.model import Unavailable

FALLBACK_POLL_SECONDS = 60  # For when the settings or the remote cannot be read.

Errand = Callable[[Repository, Contract, Look], None]


def look(repo: Repository, id: str, *, only_if_due: bool = False) -> Look:
    """Learn what has become of the pull request. This posts nothing."""
    return _visit(repo, id, _read, only_if_due=only_if_due)


def tend(repo: Repository, id: str, *, only_if_due: bool = False) -> Look:
    """Look, and post what a kill or an outage has left owing."""
    return _visit(repo, id, _tend, only_if_due=only_if_due)


def reply(repo: Repository, id: str) -> Look:
    """For a loop that has just handed its worker's work in."""
    return _visit(repo, id, _reply)


def notice_end_or_conflict(repo: Repository, contract: Contract) -> Contract:
    """What `deliver` must know first. Unlike a visit, this raises what goes wrong."""
    pull = pull_requests.refresh(repo, pull_requests.connect(repo, contract), contract)
    if pull:
        pull_news.note_conflict(repo, contract, pull)
    return repo.journal.get(contract.id)


def _visit(repo: Repository, id: str, errand: Errand, *, only_if_due: bool = False) -> Look:
    with repo.locks.forge(id):
        contract = repo.journal.get(id)
        last = forge_looks.read(repo, contract)
        if time.time() < last.barred_until or (only_if_due and time.time() < last.due):
            return last
        # This is written first, so that a visit which is cut short counts too.
        last = replace(last, due=time.time() + _poll_seconds(repo, contract))
        forge_looks.write(repo, contract, last)
        try:
            errand(repo, contract, last)
            last = replace(last, answered=time.time(), trouble="", is_outage=False)
        except KeiyakuError as error:
            last = replace(last, trouble=error.message, is_outage=error.is_outage)
            if isinstance(error, Unavailable):
                last = replace(last, barred_until=time.time() + error.retry_seconds)
        forge_looks.write(repo, contract, last)
        contract = repo.journal.get(id)
        if contract.closed and not contract.owes_issue:
            forge_looks.forget(repo, contract)
        return last


def _poll_seconds(repo: Repository, contract: Contract) -> float:
    with suppress(KeiyakuError):  # The errand meets the same error, and reports it.
        return registry.poll_seconds(repo.world, pull_requests.address_of(repo, contract))
    return FALLBACK_POLL_SECONDS


def _read(repo: Repository, contract: Contract, last: Look) -> None:
    if contract.closed:
        return
    forge = pull_requests.connect(repo, contract)
    pull = pull_requests.refresh(repo, forge, contract)
    if not pull or not contract.pull.is_open:
        return
    refusals = []
    for note in (
        partial(pull_news.note_comments, repo, forge, contract, pull, last.strangers),
        partial(pull_news.note_jobs, repo, forge, contract, pull),
        partial(pull_news.note_conflict, repo, contract, pull),
    ):
        try:
            note()
        except Refused as refusal:  # A token that may not read jobs can still read comments.
            refusals.append(refusal)
    if refusals:
        raise refusals[0]


def _tend(repo: Repository, contract: Contract, last: Look) -> None:
    if contract.is_stalled_by_outage:
        repo.tip(contract.destination, fetch=True)  # Git's server may be down by itself.
    try:
        _read(repo, contract, last)
    except Refused:
        _post_what_is_owed(repo, contract.id, last)
        raise
    _post_what_is_owed(repo, contract.id, last)


def _post_what_is_owed(repo: Repository, id: str, last: Look) -> None:
    contract = repo.journal.get(id)
    if contract.owes_issue:
        posts.close_issue(repo, contract)
    elif _is_round_over(contract):
        _reply(repo, contract, last)


def _is_round_over(contract: Contract) -> bool:
    """Whether the last turn's work has been handed in, be it changed or not."""
    if contract.this_run or not contract.last_run or not contract.briefings:
        return False
    is_delivered = contract.delivery and contract.delivery.at > contract.briefings[-1].at
    return bool(is_delivered) or contract.last_run.outcome == "waiting"


def _reply(repo: Repository, contract: Contract, _: Look) -> None:
    if contract.owes_reply:
        posts.reply(repo, pull_requests.connect(repo, contract), contract)
