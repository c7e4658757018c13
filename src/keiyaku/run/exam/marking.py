"""Whether what an examiner has left is an exam."""

from keiyaku.checks.context import CheckContext
from keiyaku.contract.exam import on_target, rules
from keiyaku.contract.exam.files import Files, place
from keiyaku.contract.exam.on_target import Sound
from keiyaku.contract.exam.rules import Flaw
from keiyaku.contract.exam.sitting import Sitting
from keiyaku.contract.record import gates, kept_objects
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms.model import Terms
from keiyaku.contract.verify import keys
from keiyaku.contract.verify.failures import passes
from keiyaku.contract.verify.run_cache import CachedCheck
from keiyaku.contract.worktree import snapshot
from keiyaku.errors import Refused
from keiyaku.git.commits import files_holding
from keiyaku.git.trees import Tree
from keiyaku.settings import Settings
from keiyaku.system.progress import Progress


def require_check(terms: Terms, settings: Settings) -> None:
    if all(check.hidden for check in gates.all_checks(terms, settings)):
        raise no_check()


def no_check() -> Refused:
    message = "an exam is run by the contract's public checks, and there is none"
    hint = (
        "give the command that runs the tests with --check, under Verification or in the settings"
    )
    return Refused("no-check", message, hint)


def mark(
    repo: Repository, contract: Contract, commit: str, files: Files, answer: str, progress: Progress
) -> Sound | Flaw:
    """`commit` is the target's, and `answer` is what the worker will be told."""
    target = Tree(repo.git, commit)
    public = contract.terms.public
    flaw = rules.in_files(files, target.entries) or rules.in_answer(answer, files, public)
    flaw = flaw or _holds_a_key(repo, commit, files)
    if flaw:
        return flaw

    settings = repo.settings()
    groups = [contract.terms.checks, *((check,) for check in gates.project_checks(settings))]
    destination = contract.destination
    with kept_objects.keeping(repo) as keep:
        context = CheckContext(
            repo.world,
            settings,
            tools=snapshot.tools(),
            progress=progress,
            branch=destination.branch,
            remote=destination.remote,
            keep=keep,
            users_scripts=gates.users_scripts(contract, settings),
        )
        placed = place(files, target).files
        sitting = Sitting(repo, context, groups, commit, placed)
        if _needs_the_network(repo, context, sitting, commit):
            sitting = Sitting(repo, context, groups, commit, placed, downloads=True)
        return on_target.try_exam(repo, sitting, target, f"{public}\n{answer}")


def _needs_the_network(
    repo: Repository, context: CheckContext, sitting: Sitting, commit: str
) -> bool:
    """Whether a check does worse on the target when it is sealed, as it is with an exam.

    The ordinary run comes first, since it may fill the cache that sealed runs start from.
    """
    for group in sitting.groups:
        checks = [fence.check for fence in group]
        for number, fence in enumerate(group):
            earlier = [check for check in checks[:number] if not check.runs_on_a_copy]
            ordinary = CachedCheck(repo, context, fence.check, commit, earlier).on_target()
            sealed = fence.bare.on_target()
            if not ordinary or not sealed or passes(sealed):
                continue
            if passes(ordinary) or ordinary.report.passed > sealed.report.passed:
                return True
    return False


def _holds_a_key(repo: Repository, commit: str, files: Files) -> Flaw | None:
    """The exam will be committed, and an examiner can read the same keys as a worker."""
    for key in keys.known_keys(repo.world):
        for path, file in files.items():
            if key.value in file.text and not files_holding(repo.git, commit, key.value):
                return Flaw("it holds a secret", f"Take the value of {key.name} out of {path}.")
    return None
