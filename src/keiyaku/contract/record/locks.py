"""Every lock on a repository's contracts, in the order in which they may be taken.

A process that holds one lock may wait only for a lock that is lower in this list:

1. `choosing_task`
2. `run`
3. `driver`
4. `claim`
5. `contract`
6. `check_run`
7. a check's slot, and then its port (`checks/slots.py`)
8. `worktrees`, `hidden_files` or the list of scratch directories (`checks/scratch.py`)
9. a transaction on the journal

`run`, `driver` and `claim` say who is alive. Nobody waits for them, and so they may be tried
while a lower lock is held.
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

    def choosing_task(self) -> Lock:
        """Held while `run` picks a ready task and binds it, so that two runs pick two tasks."""
        return Lock(self._locks / "taking-tasks")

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

    def check_run(self, key: str) -> Lock:
        """Held while a check runs, so that others who want the same run wait for its result."""
        # A key is a digest. A short prefix keeps the number of lock files bounded.
        return Lock(self._locks / "subjects" / key[:3])

    def worktrees(self) -> Lock:
        """Held while git's list of worktrees is read or changed. Git fails on a half-made one."""
        return Lock(self._locks / "worktrees")

    def hidden_files(self) -> Lock:
        """Held while a copy of hidden files gets its final name."""
        return Lock(self._locks / "hidden")
