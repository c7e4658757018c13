"""Jobs, stored. As with a worker, one is alive while its lock is held, and a free lock with no
end record is a crash."""

import os
import time
from pathlib import Path
from typing import Literal

from msgspec import Struct, json
from msgspec.structs import replace

from keiyaku.errors import Refused, did_you_mean
from keiyaku.system import background
from keiyaku.system.bell import Listener, ring
from keiyaku.system.db import Database
from keiyaku.system.locks import Lock, is_held
from keiyaku.system.units import Deadline
from keiyaku.world import World

ENTRY = "keiyaku.processes.job"
CRASH_CHECK_SECONDS = 0.5
RUNNING = "json_extract(job, '$.state') = 'running'"
KEYED = "id IN (SELECT id FROM keys WHERE key = ?1)"
MIGRATIONS = [
    """
    CREATE TABLE jobs (id TEXT PRIMARY KEY, owner TEXT NOT NULL, job TEXT NOT NULL);
    CREATE TABLE keys (owner TEXT NOT NULL, key TEXT NOT NULL, id TEXT, PRIMARY KEY (owner, key))
    """
]


class Job(Struct, frozen=True, kw_only=True):
    id: str = ""
    state: Literal["running", "succeeded", "failed", "killed", "lost"] = "running"
    command: tuple[str, ...]
    workdir: str
    writable: tuple[str, ...] = ()
    verify: str | None = None
    owner: str = ""  # The worker that started it, if one did.
    confinement: str
    exit_code: int | None = None
    verify_exit_code: int | None = None
    started_at: float = 0
    ended_at: float | None = None
    stopping: bool = False


class JobStore:
    def __init__(self, world: World) -> None:
        self.world = world
        self._db = Database(world.state / "jobs.sqlite", MIGRATIONS)

    def file(self, id: str, name: str) -> Path:
        return self.world.state / "jobs" / id.removeprefix("job/") / name

    def start(self, wanted: Job, key: str | None) -> Job:
        """A new job; or the one with this key, or the same command still running there."""
        with Lock(self.world.state / "jobs" / "starting"):
            known = self._select(f"owner = ?2 AND {KEYED}", key, wanted.owner)
            if known:
                return known[0]
            same = self._running(wanted)
            if same:
                self._give_key(same, key)
                return same
            job = replace(wanted, id=f"job/{os.urandom(4).hex()}", started_at=time.time())
            with Lock(self.file(job.id, "lock")) as lock:
                with self._db.write() as tx:
                    row = (job.id, job.owner, json.encode(job).decode())
                    tx.execute("INSERT INTO jobs VALUES (?, ?, ?)", row)
                    self._give_key(job, key)
                arguments = [job.id, *self.world.arguments]
                background.hand_on(lock, ENTRY, arguments, self.file(job.id, "log"))
        return job

    def all(self, owner: str | None) -> list[Job]:
        return self._select("?1 ISNULL OR owner = ?1", owner)

    def find(self, name: str, owner: str | None = None) -> Job:
        where = f"(id IN (?1, 'job/' || ?1) OR {KEYED}) AND (?2 ISNULL OR owner = ?2)"
        found = self._select(where, name, owner)
        if found:
            return found[0]
        hint = did_you_mean(name, [job.id for job in self.all(owner)]) or "see keiyaku job ls"
        raise Refused("unknown-job", f"there is no job {name}", hint)

    def update(self, id: str, **changes: object) -> None:
        with self._db.write() as tx:
            sql = f"UPDATE jobs SET job = json_patch(job, ?) WHERE id = ? AND {RUNNING}"
            tx.execute(sql, (json.encode(changes).decode(), id))
        ring(self.file(id, "bell"))

    def wait(self, id: str, timeout: float | None) -> Job:
        deadline = Deadline(timeout)
        with Listener(self.file(id, "bell")) as changes:
            while True:
                job = self.find(id)
                if job.state != "running" or deadline.passed:
                    return job
                changes.wait(deadline.left(CRASH_CHECK_SECONDS))

    def _running(self, wanted: Job) -> Job | None:
        for job in self._select(f"owner = ? AND {RUNNING}", wanted.owner):
            if (job.command, job.workdir) == (wanted.command, wanted.workdir):
                if wanted.verify not in (None, job.verify):
                    raise Refused("job-exists", f"{job.id} runs this with another --verify")
                return job
        return None

    def _give_key(self, job: Job, key: str | None) -> None:
        if key is not None:
            with self._db.write() as tx:
                tx.execute("INSERT INTO keys VALUES (?, ?, ?)", (job.owner, key, job.id))

    def _select(self, where: str, *values: object) -> list[Job]:
        sql = f"SELECT job FROM jobs WHERE {where} ORDER BY rowid DESC"
        jobs = [json.decode(row[0], type=Job) for row in self._db.query(sql, *values)]
        dead = [job for job in jobs if job.state == "running" and not self._is_alive(job)]
        if not dead:
            return jobs
        # `update` changes only a running job, so one that has just ended keeps its real end.
        for job in dead:
            self.update(job.id, state="lost", ended_at=time.time())
        return self._select(where, *values)

    def _is_alive(self, job: Job) -> bool:
        return any(is_held(self.file(job.id, name)) for name in ("lock", "keeper"))
