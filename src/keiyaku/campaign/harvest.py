"""What a scenario's trials are made from: the user's directories, or work that has landed."""

import shlex
from pathlib import Path

from msgspec import Struct

from keiyaku.checks.scratch import Scratch
from keiyaku.contract.record.gates import all_checks
from keiyaku.contract.record.store import Repository
from keiyaku.errors import Refused
from keiyaku.evidence.tests.file_roles import role
from keiyaku.git.checkout import throwaway
from keiyaku.settings import Hook
from keiyaku.system.archives import pack, unpack
from keiyaku.system.files import remove_tree
from keiyaku.world import World

TESTS = "landed-tests"


class Material(Struct, frozen=True):
    fixture: bytes | None  # An archive of what each trial starts from.
    hidden: bytes | None  # An archive of the files that only the judge sees.
    originals: dict[str, str]  # Places that would tell the answer, and so are masked in trials.
    accept: str | None
    prompt: str | None = None
    checks: tuple[str, ...] = ()  # Those that a worker may see.
    setup: tuple[Hook, ...] | None = None


def from_directories(
    cwd: Path, fixture: str | None, hidden: str | None, accept: str | None
) -> Material:
    packed_fixture = None
    packed_hidden = None
    originals = {}
    if fixture:
        packed_fixture = pack(cwd / fixture)
        originals["history"] = str((cwd / fixture / ".git").resolve())
    if hidden:
        place = (cwd / hidden).resolve()
        if fixture and place.is_relative_to((cwd / fixture).resolve()):
            raise Refused("not-hidden", f"{hidden} is inside the fixture, which the worker gets")
        packed_hidden = pack(place)
        originals["hidden"] = str(place)
    return Material(packed_fixture, packed_hidden, originals, accept)


def from_contract(world: World, name: str, cwd: Path) -> Material:
    """The code before the landing, its terms, and its checks with the tests that landed."""
    repo = Repository(world)
    contract = repo.find(name, cwd)
    settings = repo.settings()
    checks = all_checks(contract.terms, settings)
    if not contract.landed or not checks:
        message = f"a scenario needs landed work with a check, and {contract.id} is not that"
        raise Refused("not-runnable", message)
    with Scratch(world).directory() as place:
        before = place / "before"
        hidden = place / "hidden"
        throwaway(repo.git_dir, before, repo.git("rev-parse", f"{contract.landed.commit}^"))
        remove_tree(before / ".keiyaku")  # Its tasks may tell the answer.
        if contract.terms.hidden_files:
            unpack(pack(repo.hidden_files(contract.terms.hidden_files)), hidden)
        throwaway(repo.git_dir, hidden / TESTS, contract.landed.commit)
        _keep_only_tests(hidden / TESTS)
        packed_fixture = pack(before)
        packed_hidden = pack(hidden)
    steps = [shlex.join(hook.argv) for hook in settings.worktree.create]
    steps.append(f'cp -R "$KEIYAKU_HIDDEN/{TESTS}/." .')
    steps += [f"(\n{check.script}\n)" for check in checks]
    places = {"checkout": world.root, "history": repo.git_dir, "worktrees": repo.worktrees}
    originals = {kind: str(path) for kind, path in places.items()}
    accept = "\n".join(steps)
    visible = tuple(check.script for check in checks if not check.hidden)
    prompt = contract.terms.public
    setup = settings.worktree.create
    return Material(packed_fixture, packed_hidden, originals, accept, prompt, visible, setup)


def _keep_only_tests(root: Path) -> None:
    for path in list(root.rglob("*")):
        is_test = role(str(path.relative_to(root))) in ("test", "support", "runner")
        if not (is_test or path.is_dir()):
            path.unlink()
