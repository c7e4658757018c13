"""Conflicts with a target that has moved. Contracts that clash in one file resolve in turn.

If they all resolved at once, one would land, and each of the others would pay to resolve again.
"""

import shlex
import time
from contextlib import ExitStack

from keiyaku.contract.commands import deliver
from keiyaku.contract.record.entries import Setback
from keiyaku.contract.record.state import Contract
from keiyaku.git.sides import Logged, commits_touching, only_added_to
from keiyaku.run import prompts
from keiyaku.run.case import Case, author
from keiyaku.run.shortfall import Cost, Shortfall
from keiyaku.run.workers import RunWorkers
from keiyaku.system.digests import digest
from keiyaku.system.locks import Lock
from keiyaku.system.text import first_few, storable

MOST_FREE_CONFLICTS = 10  # In one run of one contract.
MOST_COMMITS = 10
LOCKS = 64  # Paths share so many lock files, which keeps their number and our descriptors bounded.
LOOK_SECONDS = 0.25


class Conflicts:
    def __init__(self, case: Case, workers: RunWorkers) -> None:
        self._case = case
        self._workers = workers
        self._locks = ExitStack()
        self._held: set[int] = set()
        self._count: int | None = None

    def bring_in(self, setback: Setback) -> Shortfall | None:
        """Merge the target into the worktree. Returns None if that leaves nothing to resolve."""
        self._wait_for_turn(setback)
        repo = self._case.repo
        before = self._case.open()
        contract = deliver.bring_in_conflict(repo, before, author(before))
        assert contract.merge
        if self._count is None:  # Those of an open pull request add up from loop to loop.
            self._count = sum(each.cause == "conflict" for each in before.charged)
        self._count += 1
        is_within_bound = self._count <= MOST_FREE_CONFLICTS
        if not contract.merge.paths and is_within_bound:
            return None
        # A worker that has thrown the last merge away meets the same conflict by its own doing.
        has_moved = before.merge is None or before.merge.tip != contract.merge.tip
        cost: Cost = "round"
        if has_moved and is_within_bound:
            cost = "free"
        return self._shortfall(contract, setback, cost)

    def left_untold(self, contract: Contract) -> Shortfall | None:
        """A run was killed after it had brought a conflict in, and before it told the worker."""
        setback = contract.setback
        merge = contract.merge
        if not setback or setback.cause != "conflict" or not merge or merge.theirs:
            return None
        if not contract.briefings or merge.at < contract.briefings[-1].at:
            return None
        self._wait_for_turn(setback)
        return self._shortfall(contract, setback, "free")

    def _shortfall(self, contract: Contract, setback: Setback, cost: Cost) -> Shortfall:
        assert contract.merge
        other_side = self._other_side(contract)
        reason = setback.reason
        if other_side:
            reason += f", against {first_few(other_side, 3)}"
        self._case.progress(reason)
        for advice in self._advice(contract):
            self._case.progress(advice)
            reason += f"; {advice}"
        paths = contract.merge.paths or setback.paths
        words = prompts.conflict(contract, paths, other_side)
        return Shortfall(storable(reason), storable(words), setback.cause, cost)

    def release(self) -> None:
        self._locks.close()
        self._held = set()

    def _wait_for_turn(self, setback: Setback) -> None:
        """Its turn lasts until the work lands, waits for somebody, or fails in another way."""
        target = self._case.open().target
        wanted = {int(digest(target, storable(path)), 16) % LOCKS for path in setback.paths}
        if wanted <= self._held:
            return
        self.release()
        has_said_so = False
        for number in sorted(wanted):  # In one order, so that no two loops wait for each other.
            lock = Lock(self._case.repo.directory / "conflicts" / str(number))
            while not lock.try_acquire():
                if not has_said_so:
                    self._case.progress("it waits while another contract resolves a conflict")
                    has_said_so = True
                self._pause()
            self._locks.callback(lock.release)
        self._held = wanted

    def _pause(self) -> None:
        self._case.open()
        self._workers.require_not_halted()
        time.sleep(LOOK_SECONDS)

    def _other_side(self, contract: Contract) -> list[str]:
        assert contract.merge and contract.delivery
        repo = self._case.repo
        merge = contract.merge
        commits = commits_touching(
            repo.git, contract.delivery.base, merge.tip, merge.paths, MOST_COMMITS
        )
        owners = repo.journal.landed_as(each.commit for each in commits)
        return [_named(each, owners.get(each.commit)) for each in commits]

    def _advice(self, contract: Contract) -> list[str]:
        assert contract.merge and contract.delivery
        git = self._case.repo.git
        delivery = contract.delivery
        paths = contract.merge.paths
        ours = only_added_to(git, delivery.base, delivery.head, paths)
        theirs = only_added_to(git, delivery.base, contract.merge.tip, paths)
        return [
            f"both sides only added lines to {path}; if their order does not matter, "
            f"put {shlex.quote(union_rule(path))} in .gitattributes, and git keeps both"
            for path in sorted(ours & theirs)[:3]
        ]


def union_rule(path: str) -> str:
    """A line of `.gitattributes`, in which a space would end the pattern."""
    pattern = "".join(map(_literally, path))
    return f"/{pattern} merge=union"


def _literally(character: str) -> str:
    if character.isspace():
        return "[[:space:]]"
    if character in "*?[\\":
        return f"\\{character}"
    return character


def _named(logged: Logged, contract: str | None) -> str:
    words = f"{logged.commit[:12]} {logged.subject}"
    if contract:
        words += f" ({contract})"
    return words
