"""What a run looks at in the checks before it binds anything or pays for a turn."""

import shlex
from collections.abc import Sequence
from contextlib import suppress

from keiyaku.api.operation import Session
from keiyaku.contract.record import gates, targets
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms import parse
from keiyaku.contract.terms.model import Terms
from keiyaku.errors import Refused
from keiyaku.git.run import Git
from keiyaku.run import programs, task_order
from keiyaku.run_store import BindOptions, RunRequest
from keiyaku.system.text import first_few
from keiyaku.task.store import TaskStore

MOST_TASKS_READ = 200


def where_typed(session: Session, checks: Sequence[str]) -> tuple[str, ...]:
    """The checks, each made to run in the folder where it was typed."""
    if not checks or session.repo != session.world or session.cwd == session.world.root:
        return tuple(checks)
    folder = (Git(session.cwd).ask("rev-parse", "--show-prefix") or "").removesuffix("/")
    if not folder:
        return tuple(checks)
    session.progress(f"--check runs in {folder}/; for it to run at the root, type it at the root")
    if folder.startswith("-"):
        folder = f"./{folder}"
    return tuple(f"cd {shlex.quote(folder)}\n{check}" for check in checks)


def look_at_checks(
    session: Session,
    repo: Repository,
    request: RunRequest,
    documents: Sequence[str],
    *,
    may_run_setup: bool,
) -> None:
    """Say what has no check, and refuse if a check's program is missing."""
    bind = request.bind
    named = [repo.journal.get(id) for id in request.contracts]
    wanted = [(parse.parse(parse.with_checks(text, bind.checks)), bind) for text in documents]
    for contract in named:
        if not contract.closed:
            as_bound = BindOptions(gates=contract.gates, target=contract.target)
            wanted.append((contract.terms, as_bound))
    tasks = _terms_of_tasks(session, request)
    _note_unchecked(session, repo, [terms for terms, _ in wanted] + tasks)
    if repo.settings().worktree.create and not may_run_setup:
        return
    for terms, options in wanted:
        require_programs(repo, options, terms)
    if request.tasks is not None:  # A check of a task's own stops only that task, when it is taken.
        shared = parse.parse(parse.with_checks(parse.compose("Any task"), bind.checks))
        _require(repo, bind, shared, "\n".join(map(_prose, tasks)))


def require_programs(repo: Repository, bind: BindOptions, terms: Terms) -> None:
    _require(repo, bind, terms, _prose(terms))


def _terms_of_tasks(session: Session, request: RunRequest) -> list[Terms]:
    if request.tasks is None:
        return []
    store = TaskStore(session.world)
    store.refresh()
    parents = store.parents()
    found = []
    for row in store.rows("unfinished", prefix=request.tasks, limit=MOST_TASKS_READ):
        with suppress(Refused, OSError):  # To bind it says what is wrong.
            task = store.read(row.id)
            if row.id not in parents or not task_order.only_groups(store, task):
                found.append(task_order.terms_of(task, request.bind.checks))
    return found


def _note_unchecked(session: Session, repo: Repository, wanted: Sequence[Terms]) -> None:
    titles = [repr(terms.title) for terms in wanted if not terms.checks]
    if titles and not repo.settings().checks:
        session.progress(
            f"no check will test the work on {first_few(titles, 3)};"
            " give one under Verification, with --check, or in the setting `checks`"
        )


def _require(repo: Repository, bind: BindOptions, terms: Terms, prose: str) -> None:
    settings = repo.settings()
    chosen = gates.choose(bind.gates, settings)
    if chosen is not None and gates.VERIFIED not in chosen and not bind.checks:
        return
    target = None
    if bind.target and "/" not in bind.target:
        target = targets.Target(bind.target)
    # With no paths given, this leaves out the project's checks that apply only to some.
    for checkout in gates.by_checkout(terms, settings, ()):
        programs.require(repo, checkout, prose, target)


def _prose(terms: Terms) -> str:
    text = terms.public
    for check in terms.checks:
        text = text.replace(check.script, "")
    return text
