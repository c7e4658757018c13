"""Putting back what was removed or moved by hand. Nothing here deletes or overwrites work."""

import os
import shutil
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from keiyaku.checks import setup
from keiyaku.contract.record.entries import Actor, Repaired
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.worktree import ignored_work, leftovers, snapshot, terms_file
from keiyaku.errors import Refused
from keiyaku.git import relink
from keiyaku.git.commits import is_ancestor, private_commit, resolve, tree_of
from keiyaku.git.worktree import Worktree
from keiyaku.system.files import remove_tree, write_atomically
from keiyaku.system.progress import Progress


def repair(repo: Repository, id: str, by: Actor, progress: Progress) -> Iterator[str]:
    """Mend a contract's refs and worktree, telling each thing that was done."""
    with repo.locks.contract(id):
        contract = repo.journal.get(id)
        if contract.closed:
            return
        worktree = repo.worktree(contract)
        done: list[str] = []
        try:
            with repo.locks.worktrees():
                worktree = _own_worktree(repo, contract)
                worktree.private.exchange()
                done += _branch(repo, contract, worktree)
                done += _bring_back(contract, worktree)
                if not worktree.exists:  # The mark stays until the last file is back.
                    write_atomically(_mark(repo, contract), b"")
                    worktree.path.mkdir(parents=True)
                if relink.link(worktree) and not _mark(repo, contract).exists():
                    done.append("linked its worktree to the repository again")
            if _mark(repo, contract).exists():
                done += _restore(repo, contract, worktree)
                _set_up_again(repo, contract, worktree, progress)
            terms_file.refresh(repo, id)
            done += _delivered_ref(repo, contract)
        finally:
            if not done and worktree.exists and str(worktree.path) != contract.bound.worktree:
                done.append(f"found its worktree at {worktree.path}")
            if done:
                entry = Repaired("; ".join(done), str(worktree.path), worktree.name, by=by)
                repo.journal.append(id, entry)
            yield from done


def _set_up_again(
    repo: Repository, contract: Contract, worktree: Worktree, progress: Progress
) -> None:
    hooks = repo.settings().worktree.create
    if not hooks:
        return
    bound = contract.bound
    head = worktree.heads(bound.base)[0]
    base = snapshot.base_of(repo, contract, head, resolve(repo.git, contract.destination.ref))
    work = ignored_work.find(repo, contract, head).paths
    with leftovers.noting_setup(repo, contract.slug, worktree, base, bound.copied):
        setup.run_hooks(repo.world, hooks, worktree.path, progress)
    ignored_work.note_setup(repo, contract.slug, worktree.path, head, apart_from=work)


def _delivered_commit(repo: Repository, contract: Contract) -> str | None:
    """The last delivery, if there is one and git still has it."""
    if not contract.delivery:
        return None
    return resolve(repo.git, contract.delivery.head)


def _mark(repo: Repository, contract: Contract) -> Path:
    """A file that exists while the worktree is being restored, so that a crash is noticed."""
    return repo.directory / "restoring" / contract.slug


def _own_worktree(repo: Repository, contract: Contract) -> Worktree:
    """Where it belongs. Once pruned, its name under `worktrees/` may have gone to another."""
    worktree = replace(repo.worktree(contract), path=repo.place_for(contract))
    if os.path.lexists(worktree.path) and not worktree.exists:
        raise Refused("in-the-way", f"{worktree.path} is in the way of its worktree", "move it")
    own = (None, worktree.path, Path(contract.bound.worktree))
    for number in count(1):
        if relink.registered_at(worktree) in own or relink.is_on_its_branch(worktree):
            break
        worktree = replace(worktree, name=f"{contract.bound.worktree_name}{number}")
    return worktree


def _branch(repo: Repository, contract: Contract, worktree: Worktree) -> Iterator[str]:
    if resolve(repo.git, worktree.branch):
        return
    delivered = _delivered_commit(repo, contract)
    commit = relink.last_logged(worktree) or delivered or contract.bound.base
    repo.git("update-ref", worktree.branch, commit, "")
    yield f"made its branch again, at {commit[:12]}"


def _bring_back(contract: Contract, worktree: Worktree) -> Iterator[str]:
    """Sandboxes know a contract's worktree by its place, so one that was moved returns there."""
    if worktree.exists:
        return
    worktree.path.parent.mkdir(parents=True, exist_ok=True)
    for source in filter(None, (relink.registered_at(worktree), Path(contract.bound.worktree))):
        if not source.is_dir() or source.is_symlink():
            continue
        if relink.admin_named_by(source) == worktree.admin:
            shutil.move(source, worktree.path)
            yield f"moved its worktree from {source} to {worktree.path}"
        else:  # It answers to another repository, of which this one may be a copy.
            draft = worktree.path.with_name(f".copying-{contract.slug}")
            remove_tree(draft)
            shutil.copytree(source, draft, symlinks=True)
            draft.rename(worktree.path)
            yield f"copied its worktree from {source}, which is left as it was"
        return


def _restore(repo: Repository, contract: Contract, worktree: Worktree) -> Iterator[str]:
    git = repo.git
    head = worktree.heads(contract.bound.base)[0]
    staged = worktree.staged_tree(head) or tree_of(git, head)
    delivered = _delivered_commit(repo, contract)
    source = "its branch"
    on_branch = relink.is_on_its_branch(worktree)
    if delivered and on_branch and delivered != head and is_ancestor(git, head, delivered):
        if staged not in (tree_of(git, head), tree_of(git, delivered)):
            ref = f"refs/keiyaku/staged/{contract.slug}/{staged[:12]}"
            git("update-ref", ref, private_commit(git, staged, [head], "What was staged"))
            yield f"saved what was staged on {ref}"
        git("update-ref", worktree.branch, delivered, head)
        head = delivered
        staged = tree_of(git, delivered)
        source = "its last delivery"
    worktree.fill(private_commit(git, staged, [head], "What was staged"))
    setup.copy_included(repo.world, worktree.path)
    _mark(repo, contract).unlink()
    yield f"restored its worktree from {source}, at {worktree.path}"


def _delivered_ref(repo: Repository, contract: Contract) -> Iterator[str]:
    if not contract.delivery:
        return
    head = contract.delivery.head
    ref = f"refs/keiyaku/delivered/{contract.slug}/{head[:12]}"
    if not resolve(repo.git, head):
        message = f"git no longer has its delivery, {head[:12]}"
        raise Refused("delivery-lost", message, f"keiyaku deliver {contract.id}")
    if not resolve(repo.git, ref):
        repo.git("update-ref", ref, head)
        yield f"made {ref} again"
