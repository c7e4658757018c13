"""Waking the queue and watching it. A command only watches, so killing one strands nothing."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from keiyaku.contract.record import queue_plan
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.errors import Fault
from keiyaku.system import background, forking
from keiyaku.system.bell import ring
from keiyaku.system.locks import is_held
from keiyaku.system.progress import Progress
from keiyaku.system.text import last_lines
from keiyaku.system.units import Deadline

DRIVER = "keiyaku.processes.driver"
LIVENESS_SECONDS = 0.5
MOST_RESTARTS = 5


def driver_bell(repo: Repository, target: str) -> Path:
    return repo.locks.driver(target).path.with_name("bell")


def driver_log(repo: Repository, target: str) -> Path:
    return repo.locks.driver(target).path.with_name("log")


def start_driver(repo: Repository, target: str) -> bool:
    """Start one unless one is alive. Returns whether it was started."""
    return background.start_unless_alive(
        repo.locks.driver(target),
        DRIVER,
        [target, *repo.world.arguments],
        driver_log(repo, target),
        may_fork=True,
    )


def readying_driver(repo: Repository, target: str) -> AbstractContextManager[None]:
    """For the block in which a delivery is read. A driver that is forked after it starts warm."""
    if is_held(repo.locks.driver(target).path):
        return nullcontext()
    return forking.importing_meanwhile([DRIVER, "keiyaku.checks.execute", "tree_sitter_bash"])


def is_queued(repo: Repository, contract: Contract) -> bool:
    (standing,) = repo.standings([contract], repo.settings())
    return queue_plan.is_queued(contract, standing)


def targets_with_work(repo: Repository) -> set[str]:
    return {contract.target for contract in queued_contracts(repo)}


def queued_contracts(repo: Repository) -> list[Contract]:
    live = [contract for contract in repo.journal.live() if contract.state != "open"]
    if not live:
        return []
    line = repo.line(live, repo.settings())
    return [item.contract for item in line if queue_plan.is_queued(item.contract, item.standing)]


def wake(repo: Repository, target: str) -> None:
    if not start_driver(repo, target):
        ring(driver_bell(repo, target))


def progress_so_far(repo: Repository, id: str) -> int:
    path = repo.watchers.progress_file(id)
    if not path.exists():
        return 0
    return path.stat().st_size


def outcome(
    repo: Repository,
    contract: Contract,
    timeout: float | None,
    progress: Progress,
    since: int,
) -> Contract:
    """Watch until the queue has nothing more to do for this contract, or the time is up."""
    if not is_queued(repo, contract):
        return contract
    wake(repo, contract.target)
    path = repo.watchers.progress_file(contract.id)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as lines:
        lines.seek(since)

        def settled(now: Contract) -> bool:
            for line in os.fsdecode(lines.read()).splitlines():
                if line:
                    progress(line)
            return not is_queued(repo, now)

        return wait_for(repo, contract, settled, timeout)


def wait_for(
    repo: Repository,
    contract: Contract,
    done: Callable[[Contract], bool],
    timeout: float | None = None,
) -> Contract:
    """Wait until `done` holds or the time is up, and start a new driver whenever one dies."""
    deadline = Deadline(timeout)
    restarts = 0  # Since the contract last changed.
    with repo.watchers.listen(contract.id) as listener:
        while True:
            seen = contract
            contract = repo.journal.get(contract.id)
            if done(contract) or deadline.passed:
                return contract
            if contract != seen:
                restarts = 0
            if start_driver(repo, contract.target):
                restarts += 1
            if restarts > MOST_RESTARTS:
                log = driver_log(repo, contract.target)
                words = "\n".join(last_lines(log.read_text(errors="replace"), 3))
                raise Fault("driver-failed", f"the queue's driver keeps dying; see {log}", words)
            listener.wait(deadline.left(LIVENESS_SECONDS))
