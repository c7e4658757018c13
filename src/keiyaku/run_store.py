"""Runs, stored. One is alive while its lock is held, and a free lock with no end means a kill."""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, json
from msgspec.structs import replace

from keiyaku.contract.record.run_options import RunOptions
from keiyaku.errors import Refused, did_you_mean
from keiyaku.system.bell import Listener
from keiyaku.system.db import Database
from keiyaku.system.locks import Lock, is_held
from keiyaku.system.text import first_few
from keiyaku.system.units import Deadline, format_cost
from keiyaku.world import World

if TYPE_CHECKING:  # `status` reads runs where there may be no contracts to load the code for.
    from keiyaku.contract.record.state import Contract

FILE = "runs.sqlite"
KILL_CHECK_SECONDS = 1  # A run that is killed rings no bell.
MIGRATIONS = [
    """
    CREATE TABLE runs (id TEXT PRIMARY KEY, ended REAL, run TEXT NOT NULL);
    CREATE INDEX runs_by_end ON runs (ended);
    CREATE TABLE changes (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        at REAL NOT NULL, run TEXT NOT NULL, kind TEXT NOT NULL, detail TEXT NOT NULL
    )
    """
]

State = Literal["running", "stopping", "ended", "stopped", "lost"]
# The outcomes of a contract that has had no end in this run.
QUEUED = "queued"
WORKING = "working"


class BindOptions(Struct, frozen=True):
    """What a run asks of each contract that it binds."""

    checks: tuple[str, ...] = ()
    gates: tuple[str, ...] | None = None
    target: str | None = None
    pull_request: bool = False
    proof: str | None = None  # This one is applied to contracts that are bound already, too.


class RunRequest(Struct, frozen=True, kw_only=True):
    """All that a process needs to carry a run out."""

    contracts: tuple[str, ...] = ()
    tasks: str | None = None  # For a run of the ready tasks: what their ids begin with.
    watch: bool = False
    bind: BindOptions = BindOptions()
    typed: RunOptions = RunOptions()
    defaults: RunOptions = RunOptions()
    attempts: int = 1
    jobs: int = 1
    # Contracts of a watch that was killed. One that failed there gets no new rounds for that.
    inherited: tuple[str, ...] = ()


class RunRow(Struct, frozen=True):
    """What has come of one contract, or of a task that could not be bound."""

    outcome: str
    reason: str = ""


class Run(Struct, frozen=True, kw_only=True):
    id: str = ""
    state: State = "running"
    request: RunRequest
    options: RunOptions  # Its first contract's, with the budget of the whole run.
    repository: str
    workdir: str
    owner: str = ""  # The worker that started it, if one did.
    log: str = ""
    started_at: float = 0
    ended_at: float | None = None
    stop_now: bool = False
    cost_usd: float | None = None  # None if no agent reported a cost.
    tokens: int = 0
    contracts: dict[str, RunRow] = {}
    halted: str = ""  # Why it ended while there was still work to do.
    error_code: str = ""  # With `error_message`, how `run` itself failed, or would have.
    error_message: str = ""

    @property
    def is_alive(self) -> bool:
        return self.ended_at is None

    @property
    def subject(self) -> str:
        words = first_few(self.request.contracts)
        if self.request.tasks is not None:
            words = "the ready tasks"
        if self.request.watch:
            return f"watching {words}"
        return words

    @property
    def tally(self) -> str:
        outcomes = [row.outcome for row in self.contracts.values()]
        counts = [f"{outcomes.count(outcome)} {outcome}" for outcome in dict.fromkeys(outcomes)]
        return ", ".join(counts) or "nothing taken"

    @property
    def spending(self) -> str:
        if self.cost_usd is None and self.options.budget is None:
            return "no cost reported"
        text = format_cost(self.cost_usd or 0)
        if self.options.budget is not None:
            text += f" of ${self.options.budget:g}"
        return text

    @property
    def summary(self) -> str:
        return "; ".join(filter(None, [self.tally, self.spending, self.halted]))


class RunChange(Struct, frozen=True):
    number: int
    at: float
    run: str
    kind: str
    detail: str


class RunStore:
    def __init__(self, world: World) -> None:
        self._world = world
        self._db = Database(world.state / FILE, MIGRATIONS, on_commit=world.announce)

    def lock_path(self, id: str) -> Path:
        return self._world.state / "runs" / f"{id.removeprefix('run/')}.lock"

    def begin(self, wanted: Run) -> tuple[Run, Lock]:
        """Store a new run. It is alive until the lock that comes with it is released."""
        id = f"run/{os.urandom(4).hex()}"
        lock = Lock(self.lock_path(id))
        lock.try_acquire()
        log = lock.path.with_suffix(".log")
        run = replace(wanted, id=id, log=str(log), started_at=time.time())
        try:
            log.touch(0o600)
            with self._db.write() as tx:
                tx.execute("INSERT INTO runs VALUES (?, NULL, ?)", (id, json.encode(run).decode()))
                self._note(id, "started", run.subject)
        except BaseException:
            lock.release()
            raise
        return run, lock

    def update(self, id: str, **changes: object) -> Run:
        """A run that has ended stays as it is."""
        with self._db.write() as tx:
            (run,) = self._read("id = ?", id)
            if not run.is_alive:
                return run
            run = replace(run, **changes)
            sql = "UPDATE runs SET ended = ?, run = ? WHERE id = ?"
            tx.execute(sql, (run.ended_at, json.encode(run).decode(), id))
            if not run.is_alive:
                self._note(id, "ended", run.summary)
        return run

    def end(self, id: str, state: State, **changes: object) -> Run:
        run = self.update(id, state=state, ended_at=time.time(), **changes)
        self.lock_path(id).unlink(missing_ok=True)
        return run

    def find(self, name: str, owner: str | None = None) -> Run:
        for run in self._select("id IN (?1, 'run/' || ?1)", name):
            if owner in (None, run.owner):
                return run
        near = did_you_mean(name, [run.id for run in self.all(owner)])
        hint = near or "list them with: keiyaku ls run/"
        raise Refused("unknown-run", f"there is no run {name}", hint)

    def all(self, owner: str | None = None) -> list[Run]:
        """The live ones first, and among those and the rest, the latest first."""
        return [run for run in self._select("1") if owner in (None, run.owner)]

    def alive(self) -> list[Run]:
        return [run for run in self._select("ended ISNULL") if run.is_alive]

    def taker_of(self, repo: World, contract: "Contract") -> str | None:
        """The live run that is sure to hear of news for this contract."""
        task = contract.bound.task
        for run in self.alive():
            request = run.request
            if run.state != "running" or run.repository != str(repo.root):
                continue
            row = run.contracts.get(contract.id)
            if row and (request.watch or row.outcome == QUEUED):
                return run.id
            is_among_its_tasks = task and request.tasks and task.id.startswith(request.tasks)
            if request.watch and is_among_its_tasks and contract.was_run:
                return run.id
        return None

    def since(self, moment: float) -> list[Run]:
        """Those that are alive, or have ended since then."""
        return self._select("ended ISNULL OR ended >= ?", moment)

    def wait(self, id: str, timeout: float | None) -> Run:
        deadline = Deadline(timeout)
        with Listener(self._world.bell) as bell:
            while True:
                run = self.find(id)
                if not run.is_alive or deadline.passed:
                    return run
                bell.wait(deadline.left(KILL_CHECK_SECONDS))

    def changes(self, after: int, limit: int) -> list[RunChange]:
        self.alive()  # This records the end of any that has been killed.
        sql = "SELECT * FROM changes WHERE number > ? ORDER BY number LIMIT ?"
        return [RunChange(*row) for row in self._db.query(sql, after, limit)]

    def _note(self, id: str, kind: str, detail: str) -> None:
        with self._db.write() as tx:
            sql = "INSERT INTO changes (at, run, kind, detail) VALUES (?, ?, ?, ?)"
            tx.execute(sql, (time.time(), id, kind, detail))

    def _select(self, where: str, *values: object) -> list[Run]:
        runs = []
        for run in self._read(where, *values):
            if run.is_alive and not is_held(self.lock_path(run.id)):
                runs.append(self.end(run.id, "lost", halted="its process was killed"))
            else:
                runs.append(run)
        return sorted(runs, key=lambda run: (not run.is_alive, -run.started_at))

    def _read(self, where: str, *values: object) -> list[Run]:
        rows = self._db.query(f"SELECT run FROM runs WHERE {where}", *values)
        return [json.decode(row[0], type=Run) for row in rows]
