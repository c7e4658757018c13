"""Ending a contract's worktree. It goes only once all that it holds is reachable from a ref."""

from collections.abc import Sequence

from msgspec.structs import replace

from keiyaku.checks import setup
from keiyaku.contract.record.entries import Cleaned
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.worktree import ignored_work, leftovers
from keiyaku.errors import Fault, KeiyakuError
from keiyaku.git import spare_index, submodules
from keiyaku.git.commits import is_ancestor, private_commit, refs, tree_of
from keiyaku.git.submodule_store import ObjectStore
from keiyaku.git.worktree import Worktree
from keiyaku.sandbox import places
from keiyaku.system.files import remove_set_aside, set_aside
from keiyaku.system.meanwhile import meanwhile
from keiyaku.system.progress import Progress
from keiyaku.system.text import first_few, storable


def rescue(repo: Repository, contract: Contract) -> str | None:
    """Put the work that git sees on a ref and name it; None if there is none to lose."""
    try:
        return _rescue(repo, contract)
    except (KeiyakuError, OSError) as error:
        message = f"could not save the work of {contract.id}: {error}"
        hint = f"it stays in {repo.worktree(contract).path}"
        raise Fault("rescue-failed", message, hint) from error


def _rescue(repo: Repository, contract: Contract) -> str | None:
    git = repo.git
    worktree = repo.worktree(contract)
    ref = _rescue_ref(contract)
    worktree.private.exchange()
    known = refs(git, worktree.branch, ref)
    earlier = known.get(ref)  # After a crash, the journal may not know of it.
    heads = [known.get(worktree.branch, contract.bound.base)]
    trees = []
    if worktree.exists:
        heads = [*worktree.heads(contract.bound.base), *heads]
        trees = _trees_in(repo, contract, heads[0])
    safe = earlier or _safe_commit(contract)
    own_tree = tree_of(git, heads[0])
    on_disk, *staged = trees or [own_tree]
    staged = [tree for tree in staged if tree not in (on_disk, own_tree)]
    reachable = all(is_ancestor(git, head, safe) for head in set(heads))
    if reachable and (not trees or on_disk == tree_of(git, safe)) and (earlier or not staged):
        if earlier:
            return ref
        return None
    parents = heads + [private_commit(git, tree, heads[:1], "What was staged") for tree in staged]
    if earlier:
        parents.append(earlier)
    git("update-ref", ref, private_commit(git, on_disk, parents, f"Work on {contract.id}"))
    return ref


def _rescue_and_look(repo: Repository, contract: Contract) -> tuple[str | None, bool]:
    """`rescue`, and whether the worktree is known to hold nothing at all that needs saving.

    That is the usual case, and `deliver` waits to hear it, so both searches are made at once.
    """
    if not repo.worktree(contract).exists:
        return rescue(repo, contract), False
    with meanwhile(lambda: ignored_work.find(repo, contract, _safe_commit(contract))) as ignored:
        rescued = rescue(repo, contract)
        return rescued, rescued is None and not ignored().paths


def _rescue_ignored(repo: Repository, contract: Contract, rescued: str | None) -> Cleaned:
    """Save the work that git ignores too. `rescued` is the ref that has the rest, if any does."""
    worktree = repo.worktree(contract)
    if not worktree.exists:
        return Cleaned(rescued)
    rest = rescued or _safe_commit(contract)
    work = ignored_work.find(repo, contract, rest)
    ignored_work.require_savable(work)
    private = ignored_work.unfit_for_git(repo, contract, work.paths)
    directory = ""
    if private:
        directory = str(ignored_work.save_outside_git(repo, contract, private))
    for_git = sorted(set(work.paths) - set(private))
    if for_git:
        with spare_index.holding_tree(repo.git_dir, worktree.path, rest) as git:
            spare_index.add(git, for_git)
            tree = git("write-tree")
        rescued = _rescue_ref(contract)
        commit = private_commit(repo.git, tree, [rest], f"Ignored files of {contract.id}")
        repo.git("update-ref", rescued, commit)
    return Cleaned(
        rescued, ignored=_names(for_git), private=_names(private), private_directory=directory
    )


def _names(paths: Sequence[str]) -> tuple[str, ...]:
    return tuple(storable(path) for path in paths[: ignored_work.MOST_NAMES])


def _rescue_ref(contract: Contract) -> str:
    return f"refs/keiyaku/rescued/{contract.slug}"


def _trees_in(repo: Repository, contract: Contract, head: str) -> list[str]:
    """The tree of the files on disk, and then the tree of the index if that may differ."""
    worktree = repo.worktree(contract)
    captured = worktree.capture(head, contract.bound.copied)
    nested = captured.staged.nested
    if nested:
        raise Fault("nested-repository", f"it holds other repositories: {first_few(nested)}")
    _require_saved_submodules(worktree, captured.tree, contract.bound.base)
    trees = [captured.tree]
    if not captured.staged.as_it_was:
        index = worktree.staged_tree(head)
        if index:
            trees.append(index)
    base = contract.bound.base
    if contract.delivery:
        base = contract.delivery.base
    not_work = leftovers.Leftovers(repo, contract.slug, worktree, base)
    return [not_work.taken_out_of(tree) for tree in trees]


def _safe_commit(contract: Contract) -> str:
    """The newest commit of the contract's whose content the target holds."""
    if contract.landed and contract.delivery:
        return contract.delivery.head
    return contract.bound.base


def _require_saved_submodules(worktree: Worktree, tree: str, base: str) -> None:
    """No ref of this repository can hold another repository's work."""
    paths = list(submodules.set_aside(worktree.admin, tree))
    paths += submodules.set_aside(worktree.private.path, tree)
    if submodules.declared_in(worktree.path):
        store = ObjectStore.of_project(worktree.git_dir, base)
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
        worktree = repo.worktree(contract)
        cache = places.worktree_cache(repo.world, contract.slug)
        rescued = None
        saved = Cleaned()
        kept = ""
        unsettled = ""
        try:
            repo.notify_closed(contract)
        except (KeiyakuError, OSError) as error:
            unsettled = f"its task did not follow: {error}"
        try:
            rescued, holds_nothing = _rescue_and_look(repo, contract)
            hooks = repo.settings().worktree.destroy
            if hooks and worktree.exists:
                setup.run_hooks(repo.world, hooks, worktree.path, progress)
                rescued, holds_nothing = _rescue_and_look(repo, contract)
            if not holds_nothing:
                saved = _rescue_ignored(repo, contract, rescued)
                rescued = saved.rescued
            with repo.locks.worktrees():
                worktree.remove()
            ignored_work.forget_setup(repo, contract.slug)
            leftovers.forget(repo, contract.slug)
            set_aside(cache)
        except (KeiyakuError, OSError) as error:
            kept = str(error)
        (repo.world.concealed / contract.slug).unlink(missing_ok=True)
        newly_rescued = rescued is not None and rescued != contract.rescued
        if not contract.cleaned or contract.cleaned.kept != kept or newly_rescued:
            entry = replace(saved, rescued=rescued, kept=kept, note=unsettled)
            contract = repo.journal.append(id, entry)
    repo.watchers.notify(id)
    # Deleting is slow, so it comes after the news that `deliver` waits for.
    try:
        remove_set_aside(worktree.path.parent)
        remove_set_aside(cache.parent)
    except OSError as error:
        progress(f"some files of a removed worktree could not be deleted: {error}")
    return contract
