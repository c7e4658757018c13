"""Reading a report's facts. What still needs somebody is in it, however old it is."""

import shlex
import sys
import time
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from keiyaku import task_link
from keiyaku.akuma.store import costs
from keiyaku.akuma.store.database import WorkerStore
from keiyaku.board.collect import collect
from keiyaku.board.model import Board, Concern
from keiyaku.board.report import remarks, timeline
from keiyaku.board.report.model import Course, Item, Report
from keiyaku.contract.record.entries import Entry
from keiyaku.contract.record.flaky_tests import FlakyTest
from keiyaku.contract.record.state import Contract
from keiyaku.contract.views.status import ContractView, situation, views
from keiyaku.system.text import one_line, printable
from keiyaku.system.units import format_time
from keiyaku.task.store import TaskStore
from keiyaku.world import World


def gather(world: World, repo: World, since: float) -> Report:
    board = collect(world, repo, sys.maxsize, hide_workers_words=False)
    contracts: list[Contract] = []
    seen: list[ContractView] = []
    flaky: list[FlakyTest] = []
    entries: dict[str, list[Entry]] = {}
    if repo.git_dir and "contracts" not in board.unreadable:
        repository = task_link.repository(repo)
        journal = repository.journal
        still_open = [contract for contract in journal.live() if not contract.closed]
        by_id = {each.id: each for each in (*still_open, *journal.updated_since(since))}
        contracts = sorted(by_id.values(), key=lambda contract: contract.updated)
        seen = views(repository, contracts)
        flaky = journal.flaky_tests.since(since)
        entries = {id: [entry for _, entry in journal.entries(id)] for id in by_id}
    spent: dict[str, list[costs.Cost]] = {}
    active = []
    if "workers" not in board.unreadable:
        spent = costs.by_contract(world, repo, [contract.id for contract in contracts])
        workers = WorkerStore(world).all_workers()
        active = [costs.of_worker(worker) for worker in workers if worker.active_at >= since]
    total = costs.total(active)

    lanes = Lanes(board, since)
    for contract, view in zip(contracts, seen, strict=True):
        lanes.add(contract, view, costs.total(spent.get(contract.id, [])))
    lanes.add_other_concerns()
    moving = {item.id for item in lanes.under_way}
    courses = [
        _course(each, entries[each.id], spent.get(each.id, []), since, each.id in moving)
        for each in sorted(contracts, key=lambda contract: contract.bound.at)
    ]
    tasks = TaskStore(world)
    began = [briefed.at for contract in contracts for briefed in contract.briefings]
    return Report(
        since=since,
        made_at=time.time(),
        questions=lanes.questions,
        waiting=lanes.waiting,
        failed=lanes.failed,
        landed=lanes.landed,
        under_way=lanes.under_way,
        abandoned=lanes.abandoned,
        caveats=[item for contract in contracts for item in _caveats(contract, since)],
        follow_ups=_follow_ups(contracts, tasks, world, since),
        flaky=[_flaky(test) for test in flaky],
        timeline=[course for course in courses if course.spans],
        rounds=sum(at >= since for at in began),
        cost_usd=total.usd,
        cost_estimated=total.estimated,
        unpriced=sum(cost.usd is None for cost in active),
        unreadable=[fault for faults in board.unreadable.values() for fault in faults],
    )


class Lanes:
    """Sorts contracts by what has become of them. The board says what each one needs."""

    def __init__(self, board: Board, since: float) -> None:
        self.questions: list[Item] = []
        self.waiting: list[Item] = []
        self.failed: list[Item] = []
        self.landed: list[Item] = []
        self.under_way: list[Item] = []
        self.abandoned: list[Item] = []
        self._since = since
        self._concerns = {concern.id: concern for concern in board.attention}

    def add(self, contract: Contract, view: ContractView, cost: costs.Cost) -> None:
        item = Item(
            id=view.id,
            title=view.title,
            what=situation(view),
            next=_how_to_read(contract),
            rounds=len(contract.briefings),
            cost_usd=cost.usd,
            cost_estimated=cost.estimated,
        )
        concern = self._concerns.pop(view.id, None)
        if contract.landed:
            if contract.landed.at >= self._since:
                self.landed.append(replace(item, what=_landing(view)))
        elif contract.closed:
            if view.rescued:
                item = replace(item, what=f"its work is saved on {view.rescued}")
            self.abandoned.append(item)
        elif concern:
            if view.setback and view.setback.cause == "check-failed" and contract.briefings:
                concern = replace(concern, next=f"keiyaku run {view.id}")
            self._add_concern(item, concern, view)
        elif view.state == "delivered" and not view.queued and not view.setback:
            self.waiting.append(item)
        else:
            self.under_way.append(item)

    def add_other_concerns(self) -> None:
        for concern in self._concerns.values():
            self._add_concern(Item(concern.id, "", "", ""), concern, None)

    def _add_concern(self, item: Item, concern: Concern, view: ContractView | None) -> None:
        item = replace(item, what=one_line(concern.what, 600), next=concern.next)
        if concern.kind == "question":
            self.questions.append(replace(item, what="", words=concern.what))
        elif concern.kind == "review" and view and view.proof.status != "unproven":
            self.waiting.append(replace(item, what=f"{item.what}; {view.proof.summary}"))
        elif concern.kind in ("review", "held", "paused", "overtaken"):
            self.waiting.append(item)
        else:
            self.failed.append(item)


def _course(
    contract: Contract, entries: list[Entry], spent: list[costs.Cost], since: float, is_moving: bool
) -> Course:
    total = costs.total(spent)
    landed_at = None
    if contract.landed:
        landed_at = contract.landed.at
    reverted_at = None
    if contract.reverted:
        reverted_at = contract.reverted.at
    return Course(
        id=contract.id,
        title=contract.terms.title,
        state=contract.state,
        spans=timeline.spans(entries, since, is_moving=is_moving),
        landed_at=landed_at,
        reverted_at=reverted_at,
        cost_usd=total.usd,
        cost_estimated=total.estimated,
        unpriced=sum(cost.usd is None for cost in spent),
    )


def _how_to_read(contract: Contract) -> str:
    if contract.state == "abandoned":
        return f"keiyaku history {contract.id}"
    return f"keiyaku diff {contract.id}"


def _landing(view: ContractView) -> str:
    assert view.commit
    parts = [f"on {view.target} as {view.commit[:12]}", view.proof.summary or view.proof.status]
    if view.reverted_by:
        parts.append(f"since reverted by {view.reverted_by}")
    return "; ".join(parts)


def _accounts(contract: Contract, since: float) -> list[str]:
    """Its worker's words, unless the work was given up or landed before the report's time."""
    if contract.state == "abandoned" or (contract.landed and contract.landed.at < since):
        return []
    return [account.text for account in contract.accounts]


def _caveats(contract: Contract, since: float) -> Iterator[Item]:
    accounts = _accounts(contract, since)
    item = Item(contract.id, contract.terms.title, "", _how_to_read(contract))
    caveats = remarks.marked(accounts, "CAVEAT")
    if caveats:
        yield replace(item, words="\n".join(caveats))
    elif accounts and not contract.question and not remarks.marked(accounts, "FOLLOW-UP"):
        ending = remarks.ending(accounts[-1])
        if ending:
            yield replace(item, what="its worker's last words, in case they hold one", words=ending)


def _follow_ups(
    contracts: Sequence[Contract], tasks: TaskStore, world: World, since: float
) -> list[Item]:
    rows = []
    if (world.project / "tasks").exists():
        tasks.refresh()
        rows = tasks.rows("all")
    titles = {row.title for row in rows}
    found = []
    for contract in contracts:
        for text in remarks.marked(_accounts(contract, since), "FOLLOW-UP"):
            title = _as_title(text)
            if title not in titles:
                found.append(Item(contract.id, contract.terms.title, "", _how_to_add(title), text))
    for row in rows:
        if row.created < format_time(since) or row.state not in ("open", "on_hold"):
            continue
        worker = tasks.read(row.id).created_by
        if not worker:
            continue
        command = f"keiyaku task show {shlex.quote(row.id)}"
        if row.state == "on_hold":
            command = f"keiyaku task resume {shlex.quote(row.id)}"
        found.append(Item(row.id, row.title, f"{row.state}, and added by {worker}", command))
    return found


def _flaky(test: FlakyTest) -> Item:
    what = f"failed {test.flakes} of {test.runs} runs"
    return Item(test.test, "", what, _how_to_add(_as_title(f"Mend the flaky test {test.test}")))


def _as_title(text: str) -> str:
    """One line, which no command would take for an option."""
    return one_line(printable(text), 200).lstrip("- ") or "Follow up"


def _how_to_add(title: str) -> str:
    return f"keiyaku task add {shlex.quote(title)}"
