"""Running a campaign's trials: which are still owed, and keeping what comes back."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, json
from msgspec.structs import replace

from keiyaku import executor, settings
from keiyaku.api.operation import Session
from keiyaku.campaign import one_trial as one_trial
from keiyaku.campaign.ledger import Ledger, Row, edition, now
from keiyaku.campaign.records import Cue, Order, Trial
from keiyaku.checks.model import DEFAULT_TIMEOUT
from keiyaku.errors import Fault, Refused
from keiyaku.executor import Parcel
from keiyaku.system.bounded import Cancelled
from keiyaku.system.digests import digest
from keiyaku.system.files import remove_tree, write_atomically
from keiyaku.system.locks import Lock
from keiyaku.system.text import read_file, slugify

KEPT_AS = {"transcript": "transcript.txt", "diff": "change.diff", "acceptance": "acceptance.txt"}


class Owed(Struct, frozen=True):
    id: str
    scenario: Row
    worker: str


def runnable(ledger: Ledger, ids: Sequence[str]) -> list[Row]:
    """The scenarios that are named, or else all that can be run."""
    chosen = [ledger.get("scenarios", id) for id in ids] or ledger.rows("scenarios", "accept != ''")
    if not (chosen and all(row["accept"] for row in chosen)):
        ledger.header()
        hint = "give a scenario --fixture and --accept, or --from-contract"
        raise Refused("not-runnable", "a run needs scenarios that can be run", hint)
    for name in (name for row in chosen for name in json.decode(row["expected_outputs_json"])):
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise Refused("not-runnable", f"the expected output {name} is outside the fixture")
    return chosen


class Trials:
    def __init__(self, session: Session, ledger: Ledger, budget: float | None) -> None:
        self.session, self.ledger, self.left = session, ledger, budget
        self.version = ledger.header()["agent_version"]
        self.outputs = ledger.path.with_name(f"{ledger.path.stem}-trials")
        self._server = settings.load(session.world).temporal
        self._stop, self._lock = threading.Event(), threading.Lock()
        self._in_flight = 0
        self._earlier: dict[str, Trial] = {}

    def run(
        self, scenarios: Sequence[Row], workers: Sequence[str], count: int, jobs: int
    ) -> list[str]:
        """The ids of all the trials asked for, of which only those still owed are made."""
        lock = Lock(self.outputs / f".{digest(self.ledger.campaign)[:12]}.lock")
        if not lock.try_acquire():
            raise Refused("already-running", f"another run is working on {self.ledger.campaign}")
        pool = ThreadPoolExecutor(jobs)
        try:
            self._earlier = {trial.id: trial for trial in self.ledger.trials()}
            wanted = [
                Owed(self._id(scenario, worker, number), scenario, worker)
                for number in range(1, count + 1)
                for scenario in scenarios
                for worker in workers
            ]
            done = {id for id, trial in self._earlier.items() if trial.outcome != "broken"}
            owed = [one for one in wanted if one.id not in done]
            distinct = {one.scenario["id"]: one.scenario for one in owed}
            list(pool.map(self._require_work_to_do, distinct.values()))
            list(pool.map(lambda one: self._make(one, min(jobs, len(owed))), owed))
            return [one.id for one in wanted]
        finally:
            self._stop.set()
            pool.shutdown(cancel_futures=True)
            lock.release()

    def _id(self, scenario: Row, worker: str, number: int) -> str:
        """A changed scenario, or a new version, is tried anew."""
        mark = digest(scenario["id"], self.version, edition(scenario))[:6]
        return f"{slugify(scenario['id'], 'scenario')}-{mark}/{worker}/{number}"

    def _require_work_to_do(self, scenario: Row) -> None:
        done = self._submit(Owed(now(), scenario, ""), None)
        untouched = json.decode(done["trial"], type=Trial)
        judge = f"the acceptance of {scenario['id']}"
        if untouched.outcome == "passed":
            message = f"{judge} passes on its untouched fixture"
            raise Refused("proves-nothing", message, "make it fail until the work is done")
        if untouched.outcome == "broken":
            raise Refused("not-runnable", f"{judge} can never pass: {untouched.reason}")

    def _make(self, owed: Owed, sharers: int) -> None:
        with self._lock:  # Each trial in flight holds a share, so together they cannot pass it.
            share = None if self.left is None else self.left / (sharers - self._in_flight)
            if self.left is not None and share is not None:
                if share <= 0:
                    return
                self.left -= share
                self._in_flight += 1
        with suppress(Cancelled):
            try:
                done = self._submit(owed, share)
            except Fault as fault:
                done = {"trial": json.encode(Trial(outcome="broken", reason=fault.message))}
            trial = self._keep(owed, done)
            with self._lock:
                if self.left is not None and share is not None:
                    self.left += share - trial.spent_usd
                    self._in_flight -= 1
            self.session.progress(f"{trial.id} {trial.outcome}: {trial.reason}")

    def _submit(self, owed: Owed, budget: float | None) -> Parcel:
        scenario, ledger = owed.scenario, self.ledger
        own = self.session.world.project / f"akuma/{owed.worker}.md"
        concealed = [str(self.outputs), *(f"{ledger.path}{end}" for end in ("", "-wal", "-shm"))]
        for row in ledger.rows("scenarios"):
            concealed += json.decode(row["originals_json"]).values()
        order = Order(
            worker=owed.worker,
            archetype=read_file(own) if own.is_file() else None,
            prompt=scenario["user_prompt"],
            accept=scenario["accept"],
            script=json.decode(scenario["script_json"], type=list[Cue]),
            outputs=json.decode(scenario["expected_outputs_json"]),
            requires=json.decode(scenario["requires_json"]),
            unchanged=json.decode(scenario["unchanged_json"]),
            timeout=float(scenario["timeout"] or DEFAULT_TIMEOUT),
            budget=budget,
            concealed=concealed,
        )
        parcel = {"order": json.encode(order)}
        parcel |= {
            key: ledger.content(scenario[key]) for key in ("fixture", "hidden") if scenario[key]
        }
        broke = self._earlier[owed.id].at if owed.id in self._earlier else ""
        own_name = (ledger.header()["started_at"], ledger.campaign, scenario["id"], owed.id, broke)
        id = f"trial-{digest(own_name)[:24]}"
        return executor.submit(self._server, "trial", id, one_trial.work, parcel, self._stop.is_set)

    def _keep(self, owed: Owed, done: Parcel) -> Trial:
        scenario, ledger = owed.scenario, self.ledger
        place = self.outputs / slugify(ledger.campaign, "campaign") / owed.id
        outputs = json.decode(scenario["expected_outputs_json"])
        names = KEPT_AS | {
            f"output-{n}": str(Path("outputs", name)) for n, name in enumerate(outputs)
        }
        remove_tree(place)
        for key in names.keys() & done.keys():
            write_atomically(place / names[key], done[key])
        trial = replace(
            json.decode(done["trial"], type=Trial),
            id=owed.id,
            scenario=scenario["id"],
            edition=edition(scenario),
            capability=scenario["capability_id"] or scenario["domain"],
            worker=owed.worker,
            version=self.version,
            at=now(),
            **{key: ledger.keep(done[key]) for key in ("transcript", "diff") if key in done},
        )
        ledger.record_trial(trial, str(place))
        return trial
