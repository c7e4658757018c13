"""A scenario from landed work: the code before it, its terms, and its tests as the judge."""

import shlex
from pathlib import Path

from keiyaku.contract.gates import all_checks
from keiyaku.contract.repository import Repository
from keiyaku.contract.state import Contract
from keiyaku.errors import Refused
from keiyaku.evidence.roles import role
from keiyaku.git.checkout import throwaway
from keiyaku.system import archives
from keiyaku.system.files import remove_tree

TESTS = "landed-tests"


def harvest(repo: Repository, contract: Contract) -> tuple[bytes, bytes, str]:
    """The fixture, the hidden files, and the acceptance command."""
    settings = repo.settings()
    checks = all_checks(contract.terms, settings)
    if not contract.landed or not checks:
        raise Refused(
            "not-runnable",
            f"a scenario needs landed work with a check, and {contract.id} is not that",
        )
    with repo.scratch() as place:
        before, hidden = place / "before", place / "hidden"
        throwaway(repo.git_dir, before, repo.git("rev-parse", f"{contract.landed.commit}^"))
        remove_tree(before / ".keiyaku")  # Its tasks may tell the answer.
        if files := contract.terms.hidden_files:
            archives.unpack(archives.pack(repo.hidden_files(files)), hidden)
        throwaway(repo.git_dir, hidden / TESTS, contract.landed.commit)
        _keep_only_tests(hidden / TESTS)
        steps = [shlex.join(hook.argv) for hook in settings.worktree.create]
        steps.append(f'cp -R "$KEIYAKU_HIDDEN/{TESTS}/." .')
        steps += [f"(\n{check.script}\n)" for check in checks]
        return archives.pack(before), archives.pack(hidden), "\n".join(steps)


def _keep_only_tests(root: Path) -> None:
    for path in list(root.rglob("*")):
        if not path.is_dir() and role(str(path.relative_to(root))) not in (
            "test",
            "support",
            "runner",
        ):
            path.unlink()
