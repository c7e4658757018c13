"""The locks on a repository's contracts, and the order in which locks may be taken.

A process that holds a lock may wait only for one that comes later in this list:

1. `choosing_task` or `reverting`
2. `run`
3. `driver`
4. `claim`
5. `contract` or `forge`
6. `check_run`
7. a check's slot, and then its port (`checks/slots.py`)
8. `worktrees`, `hidden_files`, `keepers` or the list of scratch directories (`checks/scratch.py`)
9. the locks that `git/` holds while it fetches, packs objects or makes a submodule's store
10. a transaction on the journal

No thread holds two locks of kind 5 or two of kind 6. That matters for `check_run`, where
different runs can share one lock.

`run`, `driver` and `claim` say who is alive. They are only tried and never waited for, so they
may be tried while a later lock is held: a bind tries its claim while it holds `worktrees`.

One wait is not for a lock. A command that holds `contract` may wait for the driver to conclude a
landing (`commands/change.py`), so the driver must not need `contract` while an intent is open.
"""

from pathlib import Path
from urllib.parse import quote

from keiyaku.system.locks import Lock


class Locks:
    def __init__(self, directory: Path) -> None:
        self._locks = directory / "locks"
        self._queues = directory / "queues"
        self.runs_directory = self._locks / "runs"
        self.claims_directory = self._locks / "claims"
        self.keepers_directory = self._locks / "keepers"

    def choosing_task(self) -> Lock:
        """Held while `run` picks a ready task and binds it, so that two runs pick two tasks."""
        return Lock(self._locks / "taking-tasks")

    def reverting(self) -> Lock:
        """Held while a revert is bound and delivered, so that a landing gets only one."""
        return Lock(self._locks / "reverting")

    def abandoning(self) -> Lock:
        """Shared from when a contract's worker is stopped until the journal says why it was."""
        return Lock(self._locks / "abandoning")

    def run(self, race: str) -> Lock:
        """Held by the one `run` that works on a contract and its rivals."""
        return Lock(self.runs_directory / race.removeprefix("kei/"))

    def driver(self, target: str) -> Lock:
        """Held by the one process that drives a target's queue. Its log and bell lie beside it."""
        return Lock(self._queues / quote(target, safe="") / "lock")

    def claim(self, slug: str) -> Lock:
        """Held by a bind from when it picks a slug until the journal knows the contract."""
        return Lock(self.claims_directory / slug)

    def contract(self, id: str) -> Lock:
        """Held while a contract's worktree is read as a delivery, repaired or removed."""
        return Lock(self._locks / "contracts" / id.removeprefix("kei/"))

    def forge(self, id: str) -> Lock:
        """Held while the forge is asked about a contract, so that nothing is posted twice."""
        return Lock(self._locks / "forge" / id.removeprefix("kei/"))

    def check_run(self, key: str) -> Lock:
        """Held while a check runs, so that others who want the same run wait for its result."""
        # A key is a digest. A short prefix keeps the number of lock files bounded.
        return Lock(self._locks / "subjects" / key[:3])

    def worktrees(self) -> Lock:
        """Held while git's list of worktrees is read or changed. Git fails on a half-made one."""
        return Lock(self._locks / "worktrees")

    def keepers(self) -> Lock:
        """Held while a lock is added to `keepers_directory`, or the free ones are removed."""
        return Lock(self._locks / "keeping")

    def hidden_files(self) -> Lock:
        """Held while a copy of hidden files gets its final name."""
        return Lock(self._locks / "hidden")
