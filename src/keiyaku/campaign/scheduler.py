"""Running a campaign's trials: which are still owed, and keeping what comes back."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from msgspec import Struct, json, msgpack
from msgspec.structs import replace

from keiyaku import executor, settings
from keiyaku.akuma.create import archetypes
from keiyaku.api.operation import Session
from keiyaku.campaign import one_trial
from keiyaku.campaign.gates import ScenarioExam
from keiyaku.campaign.ledger import Ledger, now
from keiyaku.campaign.records import Trial, TrialOrder
from keiyaku.campaign.rows import Scenario
from keiyaku.checks.model import DEFAULT_TIMEOUT
from keiyaku.consent import allowances
from keiyaku.contract.terms.parse import fenced
from keiyaku.errors import Fault, Refused
from keiyaku.executor import Parcel
from keiyaku.system.bounded import Cancelled
from keiyaku.system.digests import digest
from keiyaku.system.files import remove_tree, write_atomically
from keiyaku.system.locks import Lock
from keiyaku.system.text import first_few, slugify

KEPT_AS = {
    "transcript": "transcript.txt",
    "diff": "change.diff",
    "acceptance": "acceptance.txt",
    "gates": "gates.txt",
}

VISIBLE_CHECKS = "Your work will be checked with this, so run it before you finish:"
EXAMINERS_NAMES = "Hidden tests will judge it too. Their author says this of the names they use:"


class PlannedTrial(Struct, frozen=True):
    id: str
    scenario: Scenario
    worker: str
    sets_exam: bool = False


def runnable(ledger: Ledger, ids: Sequence[str]) -> list[Scenario]:
    """The scenarios that are named, or else all that can be run."""
    if ids:
        chosen = [ledger.scenario(id) for id in ids]
    else:
        chosen = [scenario for scenario in ledger.scenarios() if scenario.accept]
    if not chosen or not all(scenario.accept for scenario in chosen):
        ledger.header()  # If the whole campaign is missing, that is the better thing to say.
        hint = "give a scenario --fixture and --accept, or --from-contract"
        raise Refused("not-runnable", "a run needs scenarios that can be run", hint)
    for scenario in chosen:
        for name in scenario.expected_outputs:
            if Path(name).is_absolute() or ".." in Path(name).parts:
                raise Refused("not-runnable", f"the expected output {name} is outside the fixture")
    return chosen


def require_checks(scenarios: Sequence[Scenario]) -> None:
    lacking = [scenario.id for scenario in scenarios if not scenario.checks]
    if lacking:
        message = f"an exam is run by a visible check, and there is none in {first_few(lacking)}"
        raise Refused("no-check", message, "give the scenario --check, or choose with --scenario")


class SharedBudget:
    """Each trial in flight holds a share of what is left, so together they cannot overspend."""

    def __init__(self, usd: float | None, at_once: int) -> None:
        self._left = usd
        self._free_places = at_once
        self._lock = threading.Lock()

    def take(self) -> float | None:
        """A share, which is 0 when all is spent, and None when there is no limit."""
        with self._lock:
            if self._left is None:
                return None
            if self._left <= 0:
                return 0
            share = self._left / self._free_places
            self._left -= share
            self._free_places -= 1
            return share

    def give_back(self, share: float | None, spent: float) -> None:
        with self._lock:
            if self._left is not None and share is not None:
                self._left += share - spent
                self._free_places += 1


class TrialScheduler:
    def __init__(self, session: Session, ledger: Ledger, examiner: str | None = None) -> None:
        self._examiner = examiner
        self._exams: dict[str, ScenarioExam] = {}  # By scenario.
        self.outputs = ledger.path.with_name(f"{ledger.path.stem}-trials")
        self._session = session
        self._ledger = ledger
        self._campaign = ledger.header()
        self._server = settings.load(session.world).temporal
        self._stop = threading.Event()
        self._earlier: dict[str, Trial] = {}

    def run(
        self,
        scenarios: Sequence[Scenario],
        workers: Sequence[str],
        *,
        count: int,
        jobs: int,
        budget: float | None,
    ) -> list[str]:
        """Make the trials that are still owed, and return the ids of all that were asked for."""
        lock = Lock(self.outputs / f".{digest(self._campaign.id)[:12]}.lock")
        if not lock.try_acquire():
            raise Refused("already-running", f"another run is working on {self._campaign.id}")
        pool = ThreadPoolExecutor(jobs)
        try:
            self._earlier = {trial.id: trial for trial in self._ledger.trials()}
            wanted = self._plan(scenarios, workers, count)
            owed = [planned for planned in wanted if self._is_owed(planned)]
            owed_scenarios = dict.fromkeys(planned.scenario for planned in owed)
            shared = SharedBudget(budget, at_once=min(jobs, len(owed)))
            # Each `list` waits for all the calls, and raises what any of them raised.
            list(pool.map(self._require_work_to_do, owed_scenarios))
            if self._examiner:
                list(pool.map(lambda scenario: self._find_exam(scenario, shared), owed_scenarios))
                owed = [planned for planned in owed if planned.scenario.id in self._exams]
            list(pool.map(lambda planned: self._make(planned, shared), owed))
            return [planned.id for planned in wanted]
        finally:
            self._stop.set()
            pool.shutdown(cancel_futures=True)
            lock.release()

    def _plan(
        self, scenarios: Sequence[Scenario], workers: Sequence[str], count: int
    ) -> list[PlannedTrial]:
        """Every first try comes before any second one, so a run that stops early is still fair."""
        planned = []
        for number, scenario, worker in product(range(1, count + 1), scenarios, workers):
            # The mark gives a changed scenario, or a new version of the agent, trials of its own.
            marked = [scenario.id, self._campaign.agent_version, scenario.edition]
            if self._examiner:  # Its answer is part of what the worker is told.
                marked.append(self._examiner)
            mark = digest(*marked)[:6]
            id = f"{slugify(scenario.id, 'scenario')}-{mark}/{worker}/{number}"
            planned.append(PlannedTrial(id, scenario, worker))
        return planned

    def _is_owed(self, planned: PlannedTrial) -> bool:
        earlier = self._earlier.get(planned.id)
        return earlier is None or earlier.outcome == "broken"

    def _require_work_to_do(self, scenario: Scenario) -> None:
        """The acceptance must be able to run, and must fail on the untouched fixture."""
        result = self._submit(PlannedTrial(now(), scenario, worker=""), None)
        untouched = json.decode(result["trial"], type=Trial)
        judge = f"the acceptance of {scenario.id}"
        if untouched.outcome == "passed":
            message = f"{judge} passes on its untouched fixture"
            raise Refused("proves-nothing", message, "make it fail until the work is done")
        if untouched.outcome == "broken":
            raise Refused("not-runnable", f"{judge} can never pass: {untouched.reason}")

    def _find_exam(self, scenario: Scenario, budget: SharedBudget) -> None:
        """Every worker sits the same exam, which is paid for once."""
        assert self._examiner
        id = digest(scenario.id, scenario.edition, self._examiner)
        stored = self._ledger.exam(id)
        earlier = None
        if stored:
            earlier = msgpack.decode(stored, type=ScenarioExam)
        if earlier and not earlier.broken:
            self._exams[scenario.id] = earlier
            return
        share = budget.take()
        if share == 0:
            return
        # A server answers a known id with its first result, so a broken try needs a new id.
        name = id
        if earlier:
            name += now()
        try:
            result = self._submit(PlannedTrial(name, scenario, self._examiner, True), share)
        except Cancelled:
            return
        except Fault as fault:
            result = {"exam": msgpack.encode(ScenarioExam(why_none=fault.message, broken=True))}
        self._ledger.record_exam(id, result["exam"])
        exam = msgpack.decode(result["exam"], type=ScenarioExam)
        budget.give_back(share, exam.spent_usd)
        if not exam.broken:
            self._exams[scenario.id] = exam
        if exam.exam:
            self._session.progress(f"{scenario.id} has an exam, for ${exam.spent_usd:.4f}")
        else:
            self._session.progress(f"{scenario.id} has no exam: {exam.why_none}")

    def _make(self, planned: PlannedTrial, budget: SharedBudget) -> None:
        share = budget.take()
        if share == 0:
            return
        try:
            result = self._submit(planned, share)
        except Cancelled:
            return
        except Fault as fault:
            result = {"trial": json.encode(Trial(outcome="broken", reason=fault.message))}
        trial = self._record(planned, result)
        budget.give_back(share, trial.spent_usd)
        self._session.progress(f"{trial.id} {trial.outcome}: {trial.reason}")

    def _submit(self, planned: PlannedTrial, budget: float | None) -> Parcel:
        scenario = planned.scenario
        parcel = {"order": json.encode(self._order(planned, budget))}
        if scenario.fixture:
            parcel["fixture"] = self._ledger.content(scenario.fixture)
        if scenario.hidden:
            parcel["hidden"] = self._ledger.content(scenario.hidden)
        if scenario.id in self._exams:
            parcel["exam"] = msgpack.encode(self._exams[scenario.id])
        id = self._work_id(planned)
        return executor.submit(self._server, "trial", id, one_trial.work, parcel, self._stop.is_set)

    def _work_id(self, planned: PlannedTrial) -> str:
        """A server answers a known id with its first result, so a broken trial needs a new id."""
        broke_at = ""
        if planned.id in self._earlier:
            broke_at = self._earlier[planned.id].at
        campaign = self._campaign
        name = (campaign.started_at, campaign.id, planned.scenario.id, planned.id, broke_at)
        return f"trial-{digest(name)[:24]}"

    def _order(self, planned: PlannedTrial, budget: float | None) -> TrialOrder:
        scenario = planned.scenario
        world = self._session.world
        allowed = allowances.Allowances()
        if not self._server:  # A runner's ports and paths are for its own user to open.
            allowed = allowances.read(world)
        return TrialOrder(
            worker=planned.worker,
            archetype=archetypes.carry(world, planned.worker),
            prompt=self._prompt(scenario),
            accept=scenario.accept,
            script=scenario.script,
            outputs=scenario.expected_outputs,
            requires=scenario.requires,
            unchanged=scenario.unchanged,
            timeout=float(scenario.timeout or DEFAULT_TIMEOUT),
            budget=budget,
            concealed=self._concealed(),
            allowed=allowed,
            terms=scenario.user_prompt,
            checks=scenario.checks,
            setup=scenario.setup,
            sets_exam=planned.sets_exam,
        )

    def _prompt(self, scenario: Scenario) -> str:
        """It is unfair to judge a worker by a check or by names that it was never told."""
        parts = [scenario.user_prompt]
        untold = [check for check in scenario.checks if check.strip() not in scenario.user_prompt]
        if untold:
            parts += [VISIBLE_CHECKS, *(fenced(check, "bash").rstrip() for check in untold)]
        found = self._exams.get(scenario.id)
        if found and found.exam and found.exam.answer.strip():
            parts += [EXAMINERS_NAMES, fenced(found.exam.answer).rstrip()]
        return "\n\n".join(parts)

    def _concealed(self) -> list[str]:
        """The places where a worker could find the answer to any scenario."""
        paths = [str(self.outputs)]
        paths += [f"{self._ledger.path}{suffix}" for suffix in ("", "-wal", "-shm")]
        for scenario in self._ledger.scenarios():
            paths += scenario.originals
        return paths

    def _record(self, planned: PlannedTrial, result: Parcel) -> Trial:
        scenario = planned.scenario
        place = self.outputs / slugify(self._campaign.id, "campaign") / planned.id
        _write_outputs(place, scenario, result)
        trial = replace(
            json.decode(result["trial"], type=Trial),
            id=planned.id,
            scenario=scenario.id,
            edition=scenario.edition,
            capability=scenario.capability_id or scenario.domain,
            worker=planned.worker,
            version=self._campaign.agent_version,
            at=now(),
        )
        if "transcript" in result:
            trial = replace(trial, transcript=self._ledger.keep(result["transcript"]))
        if "diff" in result:
            trial = replace(trial, diff=self._ledger.keep(result["diff"]))
        self._ledger.record_trial(trial, str(place))
        return trial


def _write_outputs(place: Path, scenario: Scenario, result: Parcel) -> None:
    """Put a trial's files where the user can read them, in place of any from a broken try."""
    names = dict(KEPT_AS)
    for number, name in enumerate(scenario.expected_outputs):
        names[f"output-{number}"] = str(Path("outputs", name))
    remove_tree(place)
    for key, name in names.items():
        if key in result:
            write_atomically(place / name, result[key])
