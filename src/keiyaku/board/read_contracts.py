"""The open contracts, as the board shows them, and what each of them needs from somebody."""

import time
from collections.abc import Collection

from keiyaku import task_link
from keiyaku.board.model import (
    FAILED_LIVES,
    Concern,
    ContractFacts,
    ContractLine,
    FailedRound,
    FlakyLine,
    WorkerLine,
)
from keiyaku.contract.commands.heal import heal
from keiyaku.contract.landing.glance import glance
from keiyaku.contract.record.entries import RunEnded, Setback
from keiyaku.contract.record.gates import PROVEN, REVIEWED, VERIFIED
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.views import bypasses
from keiyaku.contract.views.status import ContractView, awaited, situation, views
from keiyaku.system.locks import is_held
from keiyaku.system.text import first_few
from keiyaku.world import World

BYPASSES_SHOWN = 3
FLAKE_SHOWN_SECONDS = 30 * 24 * 3600


def read(world: World, *, ask_forge: bool = False) -> ContractFacts:
    repo = task_link.repository(world)
    heal(repo)
    live = repo.journal.live()
    if ask_forge and glance(repo, live):
        heal(repo)  # This sees a merge through, so that its task is done.
        live = repo.journal.live()
    live = [task_link.follow(repo, contract) for contract in live]
    contracts = [contract for contract in live if not contract.closed]
    open_ids = {contract.id for contract in contracts}

    lines = []
    failed_rounds = {}
    for contract, view in zip(contracts, views(repo, contracts), strict=True):
        concern = (
            _missing_target(view)
            or _question_or_hold(repo, contract, view)
            or _setback(view)
            or _endless_wait(view, open_ids)
        )
        failed_run = _failed_run(contract)
        if concern is None and failed_run:
            what = f"its run {failed_run.outcome}: {failed_run.reason}"
            concern = Concern(view.id, "failed", what, f"keiyaku run {view.id}")
            failed_rounds[view.id] = FailedRound(_last_round_began(contract), failed_run.at)
        if concern is None:
            concern = _moving_target(contract, view) or _on_the_forge(repo, contract, view)
        if concern is None:
            concern = _awaited_judgment(view) or _stopped_run(repo, contract, view)
        line = ContractLine(
            id=view.id,
            state=view.state,
            title=view.title,
            situation=situation(view),
            gates={gate.name: gate.status for gate in view.gates},
            task=view.task,
            waits_for=view.waits_for,
            concern=concern,
        )
        lines.append(line)
    recent = repo.journal.flaky_tests.since(time.time() - FLAKE_SHOWN_SECONDS)
    flaky = [FlakyLine(each.test, each.flakes, each.runs, each.last_at) for each in recent]
    return ContractFacts(lines, _bypasses(repo), failed_rounds, flaky)


def without_settled_failures(world: World, workers: list[WorkerLine]) -> list[WorkerLine]:
    """A worker's failure on a contract that has since been closed needs nobody."""
    failed = [worker for worker in workers if worker.life in FAILED_LIVES]
    ids = {worker.contract for worker in failed if worker.contract}
    if not ids:
        return workers
    states = Repository(world).journal.states(ids)
    closed = {id for id, state in states.items() if state in ("landed", "abandoned")}
    settled = {worker.id for worker in failed if worker.contract in closed}
    return [worker for worker in workers if worker.id not in settled]


def _missing_target(view: ContractView) -> Concern | None:
    if not view.retarget:
        return None
    return Concern(view.id, "failed", f"the branch {view.target} does not exist", view.retarget)


def _question_or_hold(repo: Repository, contract: Contract, view: ContractView) -> Concern | None:
    if view.question and not contract.task_stop:
        return Concern(view.id, "question", view.question, view.next)
    if not view.held or is_held(repo.locks.run(contract.race).path) or _failed_run(contract):
        return None
    return Concern(view.id, "held", view.held, view.next)


def _setback(view: ContractView) -> Concern | None:
    setback = view.setback
    if setback is None:
        return None
    next_step = _next_step_after(setback, view.id)
    if setback.cause == "conflict":
        return Concern(view.id, "conflicted", setback.reason, next_step)
    return Concern(view.id, "failed", setback.reason, next_step)


def _next_step_after(setback: Setback, id: str) -> str:
    if setback.cause == "tests-changed":  # Its own hint is too long for one line of the board.
        accept = f"keiyaku review {id} --satisfied --accept-test-changes"
        return f"if the work is meant to change those tests: {accept}"
    if setback.cause == "out-of-scope":  # The board would cut its command short.
        return f"undo those changes, or see how to allow them: keiyaku status {id}"
    if not setback.hint:
        return f"see why: keiyaku status {id}"
    return "; ".join(setback.hint.splitlines())


def _endless_wait(view: ContractView, open_ids: Collection[str]) -> Concern | None:
    abandoned = [id for id in view.waits_for if id not in open_ids]
    if not abandoned:
        return None
    what = f"it waits for {first_few(abandoned)}, which will never land"
    return Concern(view.id, "failed", what, f"keiyaku amend {view.id} --clear-after")


def _moving_target(contract: Contract, view: ContractView) -> Concern | None:
    """To be overtaken once is ordinary."""
    if not view.queued or contract.lost_tries < 2:
        return None
    what = f"{view.target} keeps moving: {contract.lost_tries} tries to land have been overtaken"
    next_step = f"hold other commits to {view.target} until it lands: keiyaku status {view.id}"
    return Concern(view.id, "overtaken", what, next_step)


def _on_the_forge(repo: Repository, contract: Contract, view: ContractView) -> Concern | None:
    if not view.proposed or not view.forge_wants or is_held(repo.locks.run(contract.race).path):
        return None
    what = f"{view.forge_wants} on {view.pull_request}"
    if view.forge_doubt:
        what += f" ({view.forge_doubt})"
    # With nothing new for a worker, other jobs are still running, or it has given its answer.
    next_step = f"keiyaku history {view.id}"
    if contract.pull.untold or contract.pull.unanswered:
        next_step = f"keiyaku run {view.id}"
    return Concern(view.id, "failed", what, next_step)


def _failed_run(contract: Contract) -> RunEnded | None:
    """The end of its last run, if that went badly and nothing has happened since."""
    ended = contract.last_run
    if ended and ended.outcome == "failed" and ended.at == contract.updated:
        return ended
    return None


def _last_round_began(contract: Contract) -> float:
    if contract.briefings:
        return contract.briefings[-1].at
    if contract.delivery:  # Somebody delivered by hand, and the run began with the review.
        return contract.delivery.at
    return contract.updated


def _awaited_judgment(view: ContractView) -> Concern | None:
    if view.state != "delivered" or view.queued or view.held:
        return None
    if view.proposed:
        what = f"{view.pull_request} is open"
        if view.forge_doubt:
            what += f" ({view.forge_doubt})"
        return Concern(view.id, "review", what, "once merged: keiyaku reconcile")
    for gate in view.gates:
        if gate.name == VERIFIED or gate.status == "satisfied":
            continue
        if gate.status == "unsatisfied":
            what = f"{gate.name}: {gate.detail or gate.status}"
            return Concern(view.id, "failed", what, f"keiyaku show {view.id}")
        what = gate.name
        if gate.name in (REVIEWED, PROVEN):
            what = awaited(view)
        return Concern(view.id, "review", f"waits for {what}", gate.command(view.id))
    return None


def _stopped_run(repo: Repository, contract: Contract, view: ContractView) -> Concern | None:
    if not contract.this_run or view.queued or is_held(repo.locks.run(contract.race).path):
        return None
    return Concern(contract.id, "failed", "its run was stopped", f"keiyaku run {contract.id}")


def _bypasses(repo: Repository) -> list[str]:
    found = bypasses.recent(repo)
    lines = [
        f"{bypass.target}: {bypass.commit[:7]} {bypass.subject}"
        for bypass in found[:BYPASSES_SHOWN]
    ]
    if len(found) > BYPASSES_SHOWN:
        lines.append(f"and {len(found) - BYPASSES_SHOWN} more")
    return lines
