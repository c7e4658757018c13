"""Binding a contract: an id, a branch and a worktree, all of them or none.

A contract enters the journal only once its worktree is ready. Until then a locked claim holds
its slug, and a claim that is there but not locked marks a bind that crashed and is to be undone.
"""

import os
from collections import deque
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from keiyaku.checks import setup
from keiyaku.checks.base import Base
from keiyaku.contract.commands import waiver
from keiyaku.contract.record import gates
from keiyaku.contract.record.entries import Actor, Bound, Reversal, TaskLink
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.record.targets import Target
from keiyaku.contract.terms.model import Terms
from keiyaku.contract.worktree import ignored_work, leftovers, snapshot, terms_file
from keiyaku.errors import Refused
from keiyaku.git.commits import refs
from keiyaku.git.discover import linked_worktrees
from keiyaku.git.run import Git
from keiyaku.git.worktree import Worktree, branch_of
from keiyaku.sandbox.places import held_by
from keiyaku.system.files import remove_tree
from keiyaku.system.locks import Lock, is_held
from keiyaku.system.progress import Progress
from keiyaku.system.text import slugify


def bind(
    repo: Repository,
    terms: Terms,
    *,
    target: Target,
    chosen_gates: tuple[str, ...] | None,
    after: Sequence[str],
    fork_of: Contract | None,
    rival: bool,
    task: TaskLink | None,
    unattended: bool,
    waives_proof: bool,
    by: Actor,
    progress: Progress,
    reverts: Reversal | None = None,
    start: str | None = None,
    issue: str = "",
    users_words: bool = False,
) -> Contract:
    """`start` is what the worktree holds at first, where some work is done already."""
    from keiyaku.checks.workspaces import moving, tender  # No other verb should wait for these.

    settings = repo.settings()
    gates.refuse_verified_without_checks(chosen_gates, terms, settings)
    prerequisites = check_prerequisites(repo, None, after)
    tip = repo.tip(target, fetch=True)
    base = tip
    original_id = None
    race = None
    if fork_of:
        waiver.refuse_dropping_gate(fork_of, chosen_gates, by)
        base = fork_of.bound.base
        original_id = fork_of.id
        if rival:
            race = fork_of.race
    if reverts:
        base = reverts.commit
    start = start or base
    claim = _claim_slug(repo, slugify(terms.title, "contract"))
    slug = claim.path.name
    parent = repo.worktrees
    if by.worker:
        parent = held_by(repo.world, by.worker)
    try:
        repo.world.note_address()
        if terms.hidden_files and not repo.hidden_files(terms.hidden_files).exists():
            message = "the files of its hidden checks have been cleaned away"
            raise Refused("no-directory", message, "name them again with --hidden-dir")
        repo.git("update-ref", branch_of(slug), start, "")
        with repo.locks.worktrees():  # Git fails on a worktree that another git has half made.
            worktree = Worktree.add(repo.git_dir, _require_vacant(parent / slug), branch_of(slug))
        # A fork may start from another target's commit, but never from a worker's branch.
        runs_target = not target.is_a_workers and not (fork_of and fork_of.destination.is_a_workers)
        hooks = settings.worktree.create
        tools = snapshot.tools()
        with moving.shipping(repo.world, hooks, tools, start, worktree.path) as shipment:
            worktree.fill(start)
            copied = setup.copy_included(repo.world, worktree.path)
            if shipment.is_all_of_setup():
                shipment.unpack()
            else:
                with leftovers.noting_setup(repo, slug, worktree, start, copied):
                    left = shipment.unpack()
                    setup.run_hooks(
                        repo.world, left, worktree.path, progress, runs_target=runs_target
                    )
        if shipment.is_cold and runs_target:
            tender.start(repo.world, Base(tip, target.branch, target.remote), tools)
        if hooks or copied:
            ignored_work.note_setup(repo, slug, worktree.path, start)
        entry = Bound(
            terms=terms,
            target=target,
            base=base,
            worktree=str(worktree.path.resolve()),
            worktree_name=worktree.name,
            gates=chosen_gates,
            after=prerequisites,
            copied=copied,
            fork_of=original_id,
            race=race,
            task=task,
            unattended=unattended,
            waives_proof=waives_proof,
            reverts=reverts,
            issue=issue,
            users_words=users_words,
            by=by,
        )
        contract = _record(repo, f"kei/{slug}", entry)
        terms_file.write_first(repo, contract)
        return contract
    finally:
        claim.release()
        settle_claims(repo)


def _record(repo: Repository, id: str, entry: Bound) -> Contract:
    """A rival sits its original's exam, or it could win the race without one."""
    with repo.journal.transaction():
        contract = repo.journal.append(id, entry)
        if not entry.race or not entry.fork_of:
            return contract
        original = repo.journal.get(entry.fork_of)
        if original.exam_set and not original.closed:
            return repo.journal.append(id, original.exam_set)
        return contract


def default_target(repo: Repository, cwd: Path) -> str:
    """The branch that the caller is on; in a contract's worktree, that contract's target."""
    contract = repo.containing(cwd)
    if contract:
        return contract.target
    branch = Git(cwd).ask("symbolic-ref", "--quiet", "HEAD")
    if branch:
        return branch.removeprefix("refs/heads/")
    raise Refused("no-target", "HEAD is detached", "name the branch to land on with --target")


def check_prerequisites(repo: Repository, own: str | None, names: Sequence[str]) -> tuple[str, ...]:
    """The ids of the named prerequisites. `own` is the contract that waits, if it exists yet."""
    found = [repo.find(name, repo.world.root) for name in names]
    for contract in found:
        if contract.state == "abandoned":
            raise Refused("abandoned", f"{contract.id} was abandoned, so it will never land")
    ids = tuple(dict.fromkeys(contract.id for contract in found))
    if own:
        _refuse_cycle(repo, own, ids)
    return ids


def _refuse_cycle(repo: Repository, own: str, prerequisites: Sequence[str]) -> None:
    routes = {id: [id] for id in prerequisites}
    pending = deque(prerequisites)
    while pending:
        id = pending.popleft()
        if id == own:
            raise Refused("cycle", f"that would close a cycle: {' -> '.join([id, *routes[id]])}")
        for earlier in repo.journal.get(id).after:
            if earlier not in routes:
                routes[earlier] = [*routes[id], earlier]
                pending.append(earlier)


def settle_claims(repo: Repository) -> None:
    """Drop the claims of binds that have ended, and undo those that never reached the journal."""
    claims = repo.locks.claims_directory
    if not claims.is_dir() or not os.listdir(claims):
        return
    with repo.locks.worktrees():
        for claim in claims.iterdir():
            if is_held(claim):
                continue
            if not repo.journal.states([f"kei/{claim.name}"]):
                _undo(repo, claim.name)
            claim.unlink()


def _require_vacant(path: Path) -> Path:
    if os.path.lexists(path):
        raise Refused("in-the-way", f"{path} is in the way of the new worktree", "remove it")
    return path


def _claim_slug(repo: Repository, wanted: str) -> Lock:
    with repo.locks.worktrees():
        branches = refs(repo.git, "refs/heads/kei")
        if "refs/heads/kei" in branches:
            message = "the branch `kei` is in the way of contracts' branches, which go under kei/"
            raise Refused("branch-in-the-way", message, "rename it: git branch -m kei NAME")
        branched = {name.split("/")[3] for name in branches}
        for number in count(1):
            slug = wanted
            if number > 1:
                slug = f"{wanted}-{number}"
            claim = repo.locks.claim(slug)
            on_disk = claim.path.exists() or (repo.worktrees / slug).exists()
            if not (on_disk or slug in branched or repo.journal.states([f"kei/{slug}"])):
                break
        claim.try_acquire()
        return claim


def _undo(repo: Repository, slug: str) -> None:
    for admin, path in linked_worktrees(repo.git_dir):
        if path.name == slug and path.is_relative_to(repo.worktrees):
            remove_tree(path)
            remove_tree(admin)
    remove_tree(repo.worktrees / slug)
    ignored_work.forget_setup(repo, slug)
    leftovers.forget(repo, slug)
    repo.git("update-ref", "-d", branch_of(slug))
