"""Ending a contract's worktree. It goes only once all that it holds is reachable from a ref."""

from keiyaku.checks import setup
from keiyaku.contract.record.entries import Cleaned
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.errors import Fault, KeiyakuError
from keiyaku.git import submodules
from keiyaku.git.commits import is_ancestor, private_commit, refs, tree_of
from keiyaku.git.packing import pack_loose_objects
from keiyaku.git.submodule_store import Store
from keiyaku.git.worktree import Worktree
from keiyaku.system.progress import Progress
from keiyaku.system.text import first_few


def rescue(repo: Repository, contract: Contract) -> str | None:
    """Put all of the worktree's work on a ref and name it; None if there is none to lose."""
    try:
        return _rescue(repo, contract)
    except (KeiyakuError, OSError) as error:
        message = f"could not save the work of {contract.id}: {error}"
        hint = f"it stays in {repo.worktree(contract).path}"
        raise Fault("rescue-failed", message, hint) from error


def _rescue(repo: Repository, contract: Contract) -> str | None:
    git, worktree = repo.git, repo.worktree(contract)
    ref = f"refs/keiyaku/rescued/{contract.slug}"
    known = refs(git, worktree.branch, ref)
    earlier = known.get(ref)  # After a crash, the journal may not know of it.
    heads, trees = [known.get(worktree.branch, contract.bound.base)], []
    if worktree.exists:
        heads = [*worktree.heads(contract.bound.base), *heads]
        captured = worktree.capture(heads[0], contract.bound.copied)
        if nested := captured.staged.nested:
            raise Fault("nested-repository", f"it holds other repositories: {first_few(nested)}")
        _require_saved_submodules(worktree, captured.tree, contract.bound.base)
        trees = [captured.tree]
        if not captured.staged.as_it_was and (index := worktree.staged_tree(heads[0])):
            trees.append(index)
    safe = earlier or (contract.delivery.head if contract.landed and contract.delivery else None)
    safe = safe or contract.bound.base
    own_tree = tree_of(git, heads[0])
    on_disk, *staged = trees or [own_tree]
    staged = [tree for tree in staged if tree not in (on_disk, own_tree)]
    reachable = all(is_ancestor(git, head, safe) for head in set(heads))
    if reachable and (not trees or on_disk == tree_of(git, safe)) and (earlier or not staged):
        return ref if earlier else None
    parents = heads + [private_commit(git, tree, heads[:1], "What was staged") for tree in staged]
    parents += filter(None, [earlier])
    git("update-ref", ref, private_commit(git, on_disk, parents, f"Work on {contract.id}"))
    pack_loose_objects(repo.git_dir)
    return ref


def _require_saved_submodules(worktree: Worktree, tree: str, base: str) -> None:
    """No ref of this repository can hold another repository's work."""
    paths = list(submodules.set_aside(worktree.admin, tree))
    if submodules.declared_in(worktree.path):
        store = Store.of_project(worktree.git_dir, base)
        paths += submodules.unsaved(store, worktree.path, tree, commits=True)
    if paths:
        message = f"push or discard the work inside its submodules: {first_few(sorted(set(paths)))}"
        raise Fault("unsaved-submodule", message)


def clean_up(repo: Repository, id: str, progress: Progress, *, again: bool = False) -> Contract:
    """Safe to run again after a crash, or from two processes. `again` retries a kept one."""
    with repo.locks.contract(id):
        contract = repo.journal.get(id)
        if contract.cleaned and not (again and contract.cleaned.kept):
            return contract
        worktree, rescued, kept, unsettled = repo.worktree(contract), None, "", ""
        try:
            repo.notify_closed(contract)
        except (KeiyakuError, OSError) as error:
            unsettled = f"its task did not follow: {error}"
        try:
            rescued = rescue(repo, contract)
            if (hooks := repo.settings().worktree.destroy) and worktree.exists:
                setup.run_hooks(repo.world, hooks, worktree.path, progress)
                rescued = rescue(repo, contract)
            with repo.locks.worktrees():
                worktree.remove()
        except (KeiyakuError, OSError) as error:
            kept = str(error)
        (repo.world.concealed / contract.slug).unlink(missing_ok=True)
        before = contract.cleaned and (contract.cleaned.kept, contract.rescued)
        if before != (kept, rescued or contract.rescued):
            contract = repo.journal.append(id, Cleaned(rescued, kept, unsettled))
    repo.watchers.notify(id)
    return contract
