"""Waking the queue and watching it. A command only watches, so killing one strands nothing."""

import os
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from keiyaku.contract import queue
from keiyaku.contract.repository import Progress, Repository
from keiyaku.contract.state import Contract
from keiyaku.errors import Fault
from keiyaku.system.bell import Listener, ring
from keiyaku.system.forking import fork_detached
from keiyaku.system.locks import Lock
from keiyaku.system.text import last_lines
from keiyaku.system.units import Deadline

DRIVER = "keiyaku.api.drive"
LIVENESS_SECONDS = 0.5
MOST_RESTARTS = 5


def driver_lock(repo: Repository, target: str, inherited: int | None = None) -> Lock:
    return Lock(_directory(repo, target) / "lock", inherited)


def driver_bell(repo: Repository, target: str) -> Path:
    return _directory(repo, target) / "bell"


def _directory(repo: Repository, target: str) -> Path:
    return repo.directory / "queues" / quote(target, safe="")


def is_queued(repo: Repository, contract: Contract) -> bool:
    return queue.is_queued(contract, *repo.standings([contract], None))


def targets_with_work(repo: Repository) -> set[str]:
    return {contract.target for contract in _queued(repo)}


def _queued(repo: Repository) -> list[Contract]:
    live = [contract for contract in repo.journal.live() if contract.state != "open"]
    standings = repo.standings(live, None) if live else []
    return [c for c, standing in zip(live, standings, strict=True) if queue.is_queued(c, standing)]


def start_driver(repo: Repository, target: str) -> bool:
    """Start one unless one lives. It inherits the lock, so many callers start only one."""
    lock = driver_lock(repo, target)
    if not lock.try_acquire():
        return False
    try:
        arguments = [target, str(lock.fileno()), *repo.world.arguments]
        log = _directory(repo, target) / "log"
        if not fork_detached(DRIVER, arguments, log, keep=lock.fileno()):
            from keiyaku.system.processes import spawn_detached

            spawn_detached(DRIVER, arguments, log, pass_fds=[lock.fileno()])
    finally:
        lock.release()
    return True


def wake(repo: Repository, target: str) -> None:
    if not start_driver(repo, target):
        ring(driver_bell(repo, target))


def heal(repo: Repository) -> None:
    """Undo binds that crashed, give every queue with work a driver, and see through any landing
    that was cut short."""
    if any(repo.lock("claims").path.glob("*")):
        from keiyaku.contract.binding import settle_claims

        settle_claims(repo)
    queued = _queued(repo)
    restarted = {t for t in {contract.target for contract in queued} if start_driver(repo, t)}
    for contract in queued:
        if contract.target in restarted and (contract.intent or contract.closed):
            wait_for(repo, contract, lambda now: not now.intent and now.closed == bool(now.cleaned))


def progress_so_far(repo: Repository, id: str) -> int:
    path = repo.progress_file(id)
    return path.stat().st_size if path.exists() else 0


def outcome(
    repo: Repository,
    contract: Contract,
    timeout: float | None,
    progress: Progress,
    since: int,
    meanwhile: Callable[[], object] = lambda: None,
) -> Contract:
    """Watch until the queue has nothing more to do for this contract, or the time is up."""
    if not is_queued(repo, contract):
        return contract
    wake(repo, contract.target)
    meanwhile()
    path = repo.progress_file(contract.id)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as lines:
        lines.seek(since)

        def settled(now: Contract) -> bool:
            for line in filter(None, os.fsdecode(lines.read()).splitlines()):
                progress(line)
            return not is_queued(repo, now)

        return wait_for(repo, contract, settled, timeout)


def wait_for(
    repo: Repository,
    contract: Contract,
    done: Callable[[Contract], bool],
    timeout: float | None = None,
) -> Contract:
    deadline, restarts = Deadline(timeout), 0
    with Listener(repo.bell(contract.id)) as listener:
        while True:
            seen, contract = contract, repo.journal.get(contract.id)
            if done(contract) or deadline.passed:
                return contract
            restarts = start_driver(repo, contract.target) + (restarts if contract == seen else 0)
            if restarts > MOST_RESTARTS:
                log = _directory(repo, contract.target) / "log"
                words = "\n".join(last_lines(log.read_text(errors="replace"), 3))
                raise Fault("driver-failed", f"the queue's driver keeps dying; see {log}", words)
            listener.wait(deadline.left(LIVENESS_SECONDS))
