"""The operation that runs the whole loop."""

import os
import shlex
from collections.abc import Iterable, Sequence
from itertools import chain, repeat

from msgspec.structs import replace

from keiyaku import task_link
from keiyaku.api.akuma_handles import Akumas
from keiyaku.api.contracts import Contracts
from keiyaku.api.operation import Operations, Session, operation
from keiyaku.contract.commands import waiver
from keiyaku.contract.record import project_settings
from keiyaku.contract.record.proof import waived_by
from keiyaku.contract.record.run_options import RunOptions
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms import parse
from keiyaku.contract.terms.markdown import Outline
from keiyaku.errors import Refused, Usage
from keiyaku.run.exam import marking
from keiyaku.run.options import ARCHETYPE, Choices, archetypes, of_settings
from keiyaku.run.report import ContractReport, RunResult
from keiyaku.run.scheduler import RunScheduler
from keiyaku.run.work_source import BindOptions, WorkSource
from keiyaku.run.workers import RunWorkers
from keiyaku.sandbox import modes
from keiyaku.settings import RunDefaults
from keiyaku.system.background import spawn_detached
from keiyaku.system.text import first_few
from keiyaku.task.store import TaskStore


class Runs(Operations):
    @operation("run.run", needs="contract.bind")
    def run(
        self,
        *,
        contracts: Sequence[str] = (),
        documents: Sequence[str] = (),
        sources: Sequence[str | None] = (),
        objective: str | None = None,
        ready: bool = False,
        checks: Sequence[str] = (),
        gates: Sequence[str] | None = None,
        target: str | None = None,
        pull_request: bool = False,
        proof: str | None = None,
        worker: str | None = None,
        reviewer: str | None = None,
        examiner: str | None = None,
        rounds: int | None = None,
        attempts: int | None = None,
        jobs: int | None = None,
        budget: float | None = None,
        turn_timeout: float | None = None,
        silence_timeout: float | None = None,
        detach: bool = False,
    ) -> RunResult:
        """Have workers fulfil contracts or ready tasks, going back to them with each failure.

        `worker` may be several archetypes with commas between: each takes over from the last.
        An option that is left out is as the contract last had it, or else as the settings say.
        Work that nobody reviews needs proof, unless `proof` is `none`.
        An `examiner` first writes hidden tests from the terms, which the work must pass.
        """
        session = self.session
        bind_options = BindOptions(checks, gates, target, pull_request, proof)
        kinds_of_work = [objective is not None, ready, bool(contracts or documents)]
        if kinds_of_work.count(True) != 1:
            raise Usage("usage", "run takes one of: contracts, --objective, --ready")
        if contracts:
            _refuse_bind_options(bind_options)
        counts = [count for count in (rounds, attempts, jobs) if count is not None]
        if not all(check.strip() for check in checks) or min(counts, default=1) < 1:
            raise Usage("usage", "--check needs a command, and a count is at least 1")
        if not all(limit is None or limit > 0 for limit in (turn_timeout, silence_timeout)):
            raise Usage("usage", "a timeout must be longer than 0")

        if waived_by(proof) and session.worker:
            raise waiver.refusal()

        repo = task_link.repository(session.repo)
        project_settings.require_runnable_checks(repo.world)
        for note in project_settings.untrusted_notes(repo.world):
            session.progress(note)
        ids = [Contracts(session).status(name).id for name in contracts]
        if objective is not None:
            documents = [parse.compose(objective)]
        defaults = repo.settings().run
        if not contracts:
            bind_options = _over_defaults(bind_options, defaults)
        attempts = attempts or defaults.attempts
        jobs = jobs or defaults.jobs
        typed = RunOptions(
            worker, reviewer, examiner, rounds, budget, turn_timeout, silence_timeout
        )
        choices = Choices(typed, of_settings(defaults))
        work = WorkSource(
            session, repo, bind_options, choices=choices, ready=ready, attempts=attempts
        )
        if ready and worker is None and defaults.worker is None:
            last = _last_archetype(work.left_unfinished())
            choices = Choices(typed, replace(choices.defaults, worker=last))
            work = WorkSource(
                session, repo, bind_options, choices=choices, ready=ready, attempts=attempts
            )
        bound = _already_bound(repo, work, ids, documents)
        in_use = [choices.for_contract(contract) for contract in bound]
        if ready or len(bound) < len(ids) + len(documents):
            in_use.append(choices.for_new_contract())
        budget = min((each.budget for each in in_use if each.budget is not None), default=None)
        for options in dict.fromkeys(in_use):
            self._require_rights_and_archetypes(options, budget)
        if choices.for_new_contract().examiner and choices.for_new_contract() in in_use:
            _require_checks_for_exams(session, repo, ids, documents, checks)
        if modes.mode(session.repo) != "confined":
            session.progress(
                "unconfined: your settings turn the sandbox off for workers and checks"
            )

        for text, source in zip(documents, chain(sources, repeat(None)), strict=False):
            ids.append(work.bind_or_resume(text, source))
        ids = _one_of_each_race(repo, ids)
        for id in ids:  # Whatever would be refused is refused now, before any work starts.
            work.take(id).lock.release()

        # These arguments of `keiyaku run` would go on with the same work.
        arguments = list(ids)
        if ready:
            arguments = ["--ready", *_bind_flags(bind_options)]
        flags = {
            "worker": worker,
            "reviewer": reviewer,
            "examiner": examiner,
            "proof": proof,
            "rounds": rounds,
            "attempts": attempts,
            "jobs": jobs,
            "budget": typed.budget,
        }
        arguments += [f"--{name}={value}" for name, value in flags.items() if value is not None]
        for name, limit in (("turn", turn_timeout), ("silence", silence_timeout)):
            if limit is not None:
                arguments.append(f"--{name}-timeout={limit:f}s")
        if detach:
            return self._detach(arguments)

        workers = RunWorkers(session, budget)
        # A worker that runs rivals need not have the right to abandon, so this session has no
        # worker. It is used only to abandon the rivals that lose.
        as_user = Contracts(Session(session.world, repo=session.repo))
        scheduler = RunScheduler(repo, workers, session.progress, as_user)
        try:
            if ready:
                return _run_ready_tasks(scheduler, work, workers, jobs)
            return _run_contracts(scheduler, work, workers, jobs, ids)
        except BaseException:
            workers.halt("the run was stopped")
            self._note_how_to_go_on(scheduler.reports, arguments)
            raise

    def _require_rights_and_archetypes(self, options: RunOptions, budget: float | None) -> None:
        self.session.require("contract.deliver")
        names = list(archetypes(options))
        if options.reviewer:
            self.session.require("contract.review")
            names.append(options.reviewer)
        if options.examiner is not None:
            names.append(options.examiner)
        Akumas(self.session).require_archetypes(names, budget)

    def _detach(self, arguments: list[str]) -> RunResult:
        session = self.session
        if session.worker:
            raise Refused(
                "not-allowed", "a worker's run cannot outlive its rights", "leave out --detach"
            )
        where = ["-C", str(session.cwd)]
        if session.repo != session.world:
            where.append(f"--repo={session.repo.root}")
        log = session.world.state / "runs" / f"{os.urandom(4).hex()}.log"
        spawn_detached("keiyaku", [*where, "run", *arguments], log)
        return RunResult([], 0, log=str(log))

    def _note_how_to_go_on(self, reports: Sequence[ContractReport], arguments: list[str]) -> None:
        """After Ctrl-C the user is shown these lines, in place of one for each bind and call."""
        effects = self.session.effects
        effects[:] = [f"{report.id}: {report.outcome}" for report in reports]
        effects.append(f"all work is kept; go on with: keiyaku run {shlex.join(arguments)}")


def _run_ready_tasks(
    scheduler: RunScheduler, work: WorkSource, workers: RunWorkers, at_once: int
) -> RunResult:
    scheduler.run(work.take_next_task, at_once, only_race=False)
    halted = None
    if work.has_ready_tasks():  # A budget that ran out just as the work did has stopped nothing.
        halted = workers.halt_reason()
    reports = scheduler.reports
    red = work.red_target.current()
    if red and not halted:
        halted = f"{red[0]}, so only a task that names it or its failing tests was taken"
    unfinished = work.count_unfinished_tasks()
    return RunResult(reports, len(reports), halted, unfinished, red_checks=[c.name for c in red])


def _run_contracts(
    scheduler: RunScheduler, work: WorkSource, workers: RunWorkers, at_once: int, ids: list[str]
) -> RunResult:
    races = (work.take(id) for id in ids)  # Each is locked only when its turn comes.
    scheduler.run(lambda: next(races, None), at_once, only_race=len(ids) == 1)
    reports = scheduler.reports
    halted = None
    if len(reports) < len(ids):
        halted = workers.halt_reason()
    return RunResult(reports, len(reports), halted)


def _over_defaults(options: BindOptions, defaults: RunDefaults) -> BindOptions:
    gates = options.gates
    if gates is None:
        gates = defaults.gates
    return replace(
        options,
        gates=gates,
        target=options.target or defaults.target,
        pull_request=options.pull_request or defaults.pull_request,
        proof=options.proof or defaults.proof,
    )


def _require_checks_for_exams(
    session: Session,
    repo: Repository,
    ids: Sequence[str],
    documents: Sequence[str],
    checks: Sequence[str],
) -> None:
    """Of the ready tasks, one with a check is enough. Each of the others then fails by itself."""
    settings = repo.settings()
    if checks or settings.checks:
        return
    wanted = [repo.journal.get(id).terms for id in ids] + [parse.parse(text) for text in documents]
    if not wanted:
        store = TaskStore(session.world)
        tasks = [store.find(row.id) for row in store.ready()]
        bodies = [Outline(task.body) for task in tasks]
        if bodies and not any(body.find("verification") for body in bodies):
            raise marking.no_check()
    for terms in wanted:
        marking.require_check(terms, settings)


def _already_bound(
    repo: Repository, work: WorkSource, ids: Sequence[str], documents: Sequence[str]
) -> list[Contract]:
    contracts = [repo.journal.get(id) for id in ids]
    for text in documents:
        earlier = work.earlier_contract(text)
        if earlier:
            contracts.append(earlier)
    return contracts


def _last_archetype(contracts: Iterable[Contract]) -> str:
    names = {contract.briefings[-1].archetype for contract in contracts if contract.briefings}
    if not names:
        return ARCHETYPE
    if len(names) > 1:
        message = f"these contracts had different workers: {first_few(sorted(names))}"
        raise Usage("usage", message, "name --worker")
    return names.pop()


def _one_of_each_race(repo: Repository, ids: Sequence[str]) -> list[str]:
    by_race = {repo.journal.get(id).race: id for id in ids}
    return list(by_race.values())


def _refuse_bind_options(options: BindOptions) -> None:
    is_given = {
        "--check": bool(options.checks),
        "--pull-request": options.pull_request,
        "--target": options.target is not None,
        "--gates": options.gates is not None,
    }
    for flag, given in is_given.items():
        if given:
            hint = "for how to change a bound one, see: keiyaku amend --help"
            raise Usage("usage", f"{flag} is for a new contract", hint)


def _bind_flags(options: BindOptions) -> list[str]:
    """The options as the command line spells them."""
    flags = [f"--check={check}" for check in options.checks]
    if options.pull_request:
        flags.append("--pull-request")
    if options.target is not None:
        flags.append(f"--target={options.target}")
    if options.gates is not None:
        flags.append(f"--gates={','.join(options.gates)}")
    return flags
