"""The operation that runs the whole loop."""

import shlex
from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from pathlib import Path

from msgspec.structs import replace

from keiyaku import task_link
from keiyaku.api.akuma_handles import Akumas
from keiyaku.api.contracts import Contracts
from keiyaku.api.operation import Session, operation
from keiyaku.api.runs import StoredRuns
from keiyaku.contract.commands import waiver
from keiyaku.contract.record import project_settings
from keiyaku.contract.record.proof import waived_by
from keiyaku.contract.record.run_options import RunOptions
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms import parse
from keiyaku.contract.terms.markdown import Outline
from keiyaku.errors import Refused, Usage
from keiyaku.git.run import Git
from keiyaku.run import preflight
from keiyaku.run.dry_run import foresee, to_take_up
from keiyaku.run.exam import marking
from keiyaku.run.lifetime import Lifetime
from keiyaku.run.options import ARCHETYPE, Choices, archetypes, of_settings
from keiyaku.run.report import DetachedRun, RunResult
from keiyaku.run.work_source import WorkSource
from keiyaku.run_store import QUEUED, BindOptions, Run, RunRequest, RunRow, RunStore
from keiyaku.sandbox import modes
from keiyaku.settings import RunDefaults
from keiyaku.system.background import hand_on
from keiyaku.system.text import first_few
from keiyaku.task.store import TaskStore

PROCESS = "keiyaku.processes.run"


class Runs(StoredRuns):
    """Runs, which go back to a worker until its work lands."""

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
        watch: bool = False,
        detach: bool = False,
        dry_run: bool = False,
    ) -> RunResult:
        """Have workers fulfil contracts or ready tasks, going back to them with each failure.

        `worker` may be several archetypes with commas between: each takes over from the last.
        An option that is left out is as the contract last had it, or else as the settings say.
        Work that nobody reviews needs proof, unless `proof` is `none`.
        An `examiner` first writes hidden tests from the terms, which the work must pass.
        With `watch` it stays, and goes on after each review, answer or new task. Give that
        `detach` too, which returns the run's id at once. `dry_run` only says what would start.
        """
        session = self.session
        bind_options = BindOptions(tuple(checks), _tupled(gates), target, pull_request, proof)
        kinds_of_work = [objective is not None, ready, bool(contracts or documents)]
        if kinds_of_work.count(True) != 1:
            raise Usage("usage", "run takes one of: contracts, --objective, --ready")
        if contracts:
            _refuse_tasks(contracts)
            _refuse_bind_options(bind_options)
        counts = [count for count in (rounds, attempts, jobs) if count is not None]
        if not all(check.strip() for check in checks) or min(counts, default=1) < 1:
            raise Usage("usage", "--check needs a command, and a count is at least 1")
        if not all(limit is None or limit > 0 for limit in (turn_timeout, silence_timeout)):
            raise Usage("usage", "a timeout must be longer than 0")

        if waived_by(proof) and session.worker:
            raise waiver.refusal()
        if detach and session.worker:
            raise Refused(
                "not-allowed", "a worker's run cannot outlive its rights", "leave out --detach"
            )

        repo = task_link.repository(session.repo)
        project_settings.require_runnable_checks(repo.world)
        for note in project_settings.untrusted_notes(repo.world):
            session.progress(note)
        ids = [Contracts(session).status(name).id for name in contracts]
        if objective is not None:
            documents = [parse.compose(objective)]
        typed = RunOptions(
            worker, reviewer, examiner, rounds, budget, turn_timeout, silence_timeout
        )
        defaults = repo.settings().run
        bind = replace(bind_options, checks=preflight.where_typed(session, checks))
        if not contracts:
            bind = _over_defaults(bind, defaults)
        request = RunRequest(
            contracts=tuple(ids),
            watch=watch,
            bind=bind,
            typed=typed,
            defaults=of_settings(defaults),
            attempts=attempts or defaults.attempts,
            jobs=jobs or defaults.jobs,
        )
        if ready:
            request = _for_ready_tasks(session, repo, request)
        elif watch:
            request = replace(request, inherited=_left_by_killed_watches(session))
        options = self._require_sound(repo, request, documents, dry_run=dry_run)
        if dry_run:
            return RunResult([], 0, steps=foresee(session, repo, request, documents))

        work = WorkSource(session, repo, request)
        for text, source in zip(documents, chain(sources, repeat(None)), strict=False):
            ids.append(work.bind_or_resume(text, source))
        ids = _one_of_each_race(repo, ids)
        for id in ids:  # Whatever would be refused is refused now, before any work starts.
            work.take(id).lock.release()

        wanted = Run(
            request=replace(request, contracts=tuple(ids)),
            options=options,
            repository=str(session.repo.root),
            workdir=str(session.cwd),
            contracts=dict.fromkeys(ids, RunRow(QUEUED)),
        )
        if session.worker:
            wanted = replace(wanted, owner=session.worker.id)
        if detach:
            return self._detach(wanted)
        return self._carry_out(wanted, bind_options)

    def _require_sound(
        self, repo: Repository, request: RunRequest, documents: Sequence[str], *, dry_run: bool
    ) -> RunOptions:
        """Refuse what could not succeed. Returns the options to store with the run."""
        session = self.session
        ids = request.contracts
        choices = Choices(request.typed, request.defaults)
        bound = _already_bound(repo, WorkSource(session, repo, request), ids, documents)
        in_use = [choices.for_contract(contract) for contract in bound]
        if request.tasks is not None or len(bound) < len(ids) + len(documents):
            in_use.append(choices.for_new_contract())
        budget = min((each.budget for each in in_use if each.budget is not None), default=None)
        for options in dict.fromkeys(in_use):
            self._require_rights_and_archetypes(options, budget)
        if all(options.examiner for options in in_use):
            _require_checks_for_exams(session, repo, ids, documents, request.bind.checks)
        if modes.mode(session.repo) != "confined":
            session.progress(
                "unconfined: your settings turn the sandbox off for workers and checks"
            )
        preflight.look_at_checks(session, repo, request, documents, may_run_setup=not dry_run)
        return replace(in_use[0], budget=budget)

    def _require_rights_and_archetypes(self, options: RunOptions, budget: float | None) -> None:
        self.session.require("contract.deliver")
        names = list(archetypes(options))
        if options.reviewer:
            self.session.require("contract.review")
            names.append(options.reviewer)
        if options.examiner is not None:
            names.append(options.examiner)
        Akumas(self.session).require_archetypes(names, budget)

    def _detach(self, wanted: Run) -> DetachedRun:
        world = self.session.world
        run, lock = RunStore(world).begin(wanted)
        try:
            hand_on(lock, PROCESS, [run.id, *world.arguments], Path(run.log))
        finally:
            lock.release()
        return DetachedRun([], 0, log=run.log, run=run.id, id=run.id)

    def _carry_out(self, wanted: Run, as_typed: BindOptions) -> RunResult:
        lifetime = Lifetime(self.session, *RunStore(self.session.world).begin(wanted))
        try:
            return lifetime.carry_out()
        except BaseException:
            # After Ctrl-C the user is shown these lines, in place of one for each bind and call.
            effects = self.session.effects
            effects[:] = [f"{report.id}: {report.outcome}" for report in lifetime.reports]
            arguments = _arguments(wanted.request, as_typed)
            effects.append(f"all work is kept; go on with: keiyaku run {shlex.join(arguments)}")
            raise


def _for_ready_tasks(session: Session, repo: Repository, request: RunRequest) -> RunRequest:
    """The namespace and the target stay as they are now, whatever the user switches to later."""
    request = replace(request, tasks=TaskStore(session.world).prefix)
    if request.watch and request.bind.target is None and session.repo == session.world:
        branch = Git(session.cwd).ask("symbolic-ref", "--quiet", "HEAD")
        if branch and not branch.startswith("refs/heads/kei/"):
            target = branch.removeprefix("refs/heads/")
            request = replace(request, bind=replace(request.bind, target=target))
    if request.typed.worker is None and request.defaults.worker is None:
        last = _last_archetype(to_take_up(session, repo, request))
        request = replace(request, defaults=replace(request.defaults, worker=last))
    return request


def _left_by_killed_watches(session: Session) -> tuple[str, ...]:
    """The contracts whose latest run is a watch that was killed."""
    is_left: dict[str, bool] = {}
    for run in RunStore(session.world).all():
        if run.repository == str(session.repo.root):
            for id in run.contracts:
                is_left.setdefault(id, run.state == "lost" and run.request.watch)
    return tuple(id for id, left in is_left.items() if left)


def _tupled(gates: Sequence[str] | None) -> tuple[str, ...] | None:
    if gates is None:
        return None
    return tuple(gates)


def _arguments(request: RunRequest, as_typed: BindOptions) -> list[str]:
    """Those of a `run` that would go on with the same work."""
    typed = request.typed
    arguments = list(request.contracts)
    if request.tasks is not None:
        arguments = ["--ready", *_bind_flags(as_typed)]
    if typed.worker:
        arguments += ["--worker", typed.worker]
    flags = {
        "reviewer": typed.reviewer,
        "examiner": typed.examiner,
        "proof": as_typed.proof,
        "rounds": typed.rounds,
        "attempts": request.attempts,
        "jobs": request.jobs,
        "budget": typed.budget,
    }
    arguments += [f"--{name}={value}" for name, value in flags.items() if value is not None]
    for name, limit in (("turn", typed.turn_seconds), ("silence", typed.silence_seconds)):
        if limit is not None:
            arguments.append(f"--{name}-timeout={limit:f}s")
    if request.watch:
        arguments.append("--watch")
    return arguments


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


def _refuse_tasks(names: Sequence[str]) -> None:
    for name in names:
        if name.removeprefix("@").startswith("task/"):
            hint = "to see which tasks `--ready` would take: keiyaku task ready"
            raise Usage("usage", f"{name} is a task, and a run takes tasks by --ready", hint)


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
