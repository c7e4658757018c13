"""What is worth a notification: each new need for somebody, and the end of each run.

The board says who is needed. The events only say when a need that was told is over, so that the
next one of its kind is news again.
"""

import os
import sys
import time
from collections.abc import Mapping

from msgspec import Struct

from keiyaku import task_link
from keiyaku.board import events
from keiyaku.board.collect import collect
from keiyaku.board.events import WorldEvent
from keiyaku.board.model import Board, Concern
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.notify.ledger import Notice
from keiyaku.run.news import has_news
from keiyaku.run_store import Run, RunStore
from keiyaku.system.locks import is_held
from keiyaku.system.secrets import Secrets, passwords_in
from keiyaku.system.text import one_line, printable
from keiyaku.system.units import format_time
from keiyaku.world import World

RUN_ENDED = "run.ended"
FRESH_STARTS = frozenset(
    {
        "akuma.resumed",
        "akuma.turn-began",
        "contract.abandoned",
        "contract.answered",
        "contract.briefed",
        "contract.delivered",
        "contract.judged",
        "contract.landed",
        "contract.remarked",
        "contract.setback",
    }
)
# The board's own words may quote a hidden check or an examiner, so these go in their place.
WORDS = {
    "paused": "is paused",
    "failed": "has failed",
    "silent": "has gone silent",
    "conflicted": "conflicts with its target",
    "overtaken": "keeps being overtaken",
    "held": "is held",
    "review": "waits for review",
    "question": "has a question",
}


class Look(Struct, frozen=True):
    notices: list[Notice]
    cursor: str
    told: dict[str, list[str]]
    is_unsettled: bool  # Somebody may be needed as soon as a run lets go.
    is_live: bool  # A run or a worker could die or go silent, and no event would say so.


def look(world: World, cursor: str, told: Mapping[str, list[str]], since: str = "") -> Look:
    """`since` is when notifications were turned on, and is given only for the first look."""
    happened = _all_after(world, cursor)
    if happened:
        cursor = happened[-1].cursor
    happened = [event for event in happened if event.at >= since]
    over = {event.id for event in happened if event.kind in FRESH_STARTS}
    now_told = {id: kinds for id, kinds in told.items() if id not in over}

    board = collect(world, world, sys.maxsize, hide_workers_words=True)
    contracts = _open_contracts(world, board)
    runs = RunStore(world).alive()
    tended = {id for id, contract in contracts.items() if _is_tended(world, contract, runs)}
    # The board may be ahead of the events that were read, and these are left for the next look.
    moving = {event.id for event in _all_after(world, cursor)}
    stirred = {event.id for event in happened}

    notices = []
    is_unsettled = False
    for concern in board.attention:
        kinds = now_told.get(concern.id, [])
        if concern.kind in kinds or _was_taken_over(concern, board, contracts):
            continue
        if concern.id in moving or _is_left_to_a_run(concern, board, tended):
            is_unsettled = True
            continue
        now_told[concern.id] = [*kinds, concern.kind]
        if not since or concern.id in stirred:
            notices.append(_of_concern(world, concern, contracts.get(concern.id)))
    notices += [_of_run(world, event) for event in happened if event.kind == RUN_ENDED]
    is_live = bool(runs or tended or board.totals["running"])
    return Look(notices, cursor, now_told, is_unsettled, is_live)


def _all_after(world: World, cursor: str) -> list[WorldEvent]:
    found: list[WorldEvent] = []
    while True:
        page = events.after(world, world, cursor)
        found += page
        if len(page) < events.PAGE:
            return found
        cursor = page[-1].cursor


def _open_contracts(world: World, board: Board) -> dict[str, Contract]:
    if not board.contracts:
        return {}
    return {each.id: each for each in Repository(world).journal.live() if not each.closed}


def _is_tended(world: World, contract: Contract, runs: list[Run]) -> bool:
    """Whether a live run has it in hand, or will take it up again."""
    repo = task_link.repository(world)
    if is_held(repo.locks.run(contract.race).path):
        return True
    is_watched = any(run.request.watch and contract.id in run.contracts for run in runs)
    return is_watched and has_news(repo, contract)


def _is_left_to_a_run(concern: Concern, board: Board, tended: set[str]) -> bool:
    if concern.kind in ("question", "paused", "silent", "overtaken"):  # A run cannot mend these.
        return False
    for line in board.contracts:
        ids = [line.id, *(worker.id for worker in line.workers)]
        if concern.id in ids and line.id in tended:
            return True
    return False


def _was_taken_over(concern: Concern, board: Board, contracts: Mapping[str, Contract]) -> bool:
    """Whether it is a worker that failed, and a run has since given its work to another."""
    if concern.kind != "failed":
        return False
    for line in board.contracts:
        for worker in line.workers:
            if worker.id == concern.id and line.id in contracts:
                return any(each.at > worker.active_at for each in contracts[line.id].briefings)
    return False


def _of_concern(world: World, concern: Concern, contract: Contract | None) -> Notice:
    kind: str = concern.kind
    words = [concern.id]
    if contract:
        words.append(f"({one_line(contract.terms.title)})")
    words.append(WORDS.get(kind, "needs attention"))
    message = " ".join(words)
    # A worker has seen nothing hidden, but an examiner may ask about its own tests.
    if kind == "question" and contract and not contract.examiner:
        message += f": {concern.what}"
    return _notice(world, concern.id, kind, message, f"keiyaku status {concern.id}")


def _of_run(world: World, event: WorldEvent) -> Notice:
    """Only its tally and its spending are told. Why it halted may quote a check."""
    run = RunStore(world).find(event.id)
    ending = {"lost": "was killed", "stopped": "was stopped"}.get(run.state, "has ended")
    if run.error_code:
        ending += f" ({run.error_code})"
    message = f"{run.id} {ending}: {run.tally}; {run.spending}"
    return _notice(world, event.id, "run-ended", message, "keiyaku report")


def _notice(world: World, id: str, kind: str, message: str, next_step: str) -> Notice:
    message = Secrets(os.environ).redact(printable(message))
    for password in passwords_in(message):
        message = message.replace(password, "[withheld]")
    key = os.urandom(8).hex()
    root = printable(str(world.root))
    return Notice(key, format_time(time.time()), id, kind, one_line(message, 1000), next_step, root)
