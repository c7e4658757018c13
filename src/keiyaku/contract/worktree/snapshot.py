"""What a contract's worktree holds, as a commit that can be judged, delivered or rescued."""

import os

from msgspec import Struct

from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.worktree.leftovers import Leftovers
from keiyaku.errors import BadDelivery, Refused
from keiyaku.git import submodules
from keiyaku.git.commits import GITLINK, Change, changes, private_commit, tree_of
from keiyaku.git.submodule_store import ObjectStore
from keiyaku.git.trees import Tree
from keiyaku.system.digests import digest
from keiyaku.system.text import first_few

TOOL_VARIABLES = ("PATH", "PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX")


class Snapshot(Struct, frozen=True):
    head: str  # A commit with all of the work, whether or not that was committed.
    base: str  # The commit of the target's that the work builds on.
    tip: str  # Where the target is now.
    change: str  # A digest of every byte that differs between `base` and `head`.
    paths: tuple[str, ...]
    uncommitted: tuple[str, ...]
    withheld: tuple[str, ...]  # Files that were copied into the worktree, and are never delivered.
    unresolved: tuple[str, ...]  # Files that still have a conflict.
    not_imported: str = ""  # Why commits that a worker made are missing from `head`.
    has_leftovers: bool = False  # Some files differ on disk that the worker did not change.
    changes: tuple[Change, ...] = ()  # One for each of `paths`.
    unstored: tuple[str, ...] = ()  # Those of `paths` whose content git may not hold.


def take(repo: Repository, contract: Contract, *, store_large: bool = True) -> Snapshot:
    """Whoever only looks passes `store_large=False`, so that a stray dump never enters git."""
    worktree = repo.worktree(contract)
    tip = repo.tip_for(contract)
    if not worktree.exists:
        message = f"the worktree of {contract.id} is gone: {worktree.path}"
        raise Refused("no-worktree", message, "bring it back with: keiyaku reconcile")
    if worktree.is_rebasing:
        message = "the worktree is in the middle of a rebase or a series of cherry-picks"
        raise BadDelivery("unresolved", message, "finish it or abort it")
    heads = worktree.heads(contract.bound.base)
    head = heads[0]
    if len(heads) > 1:
        head = private_commit(repo.git, f"{head}^{{tree}}", heads, "Merge the target")
    base = base_of(repo, contract, head, tip)
    withheld = contract.bound.copied
    if withheld:  # One that the target has come to track is the project's file now.
        tracked = Tree(repo.git, base).entries
        withheld = tuple(path for path in withheld if path not in tracked)
    captured = worktree.capture(heads[0], withheld, store_large=store_large)
    leftovers = Leftovers(repo, contract.slug, worktree, base)
    nested = leftovers.others_among(captured.staged.nested)
    if nested:
        message = f"the worktree holds repositories of its own: {first_few(nested)}"
        raise BadDelivery("nested-repository", message, "remove their .git, or ignore them")
    if submodules.declared_in(worktree.path):
        store = ObjectStore.of_project(repo.git_dir, tip)
        dirty = list(submodules.unsaved(store, worktree.path, captured.tree, commits=False))
        if dirty:
            message = f"there is uncommitted work inside submodules: {first_few(dirty)}"
            raise BadDelivery("dirty-submodule", message, "commit and push it there, or undo it")
    uncommitted: tuple[str, ...] = ()
    tree = leftovers.taken_out_of(captured.tree)
    committed = tree_of(repo.git, head)
    if tree != committed:
        edits = changes(repo.git, leftovers.taken_out_of(committed), tree)
        left_out = set(withheld)
        uncommitted = tuple(edit.path for edit in edits if edit.path not in left_out)
        head = private_commit(repo.git, tree, heads, f"Work on {contract.id}")
    whole = changes(repo.git, base, tree)
    moved = {c.path for c in whole if c.new_mode == GITLINK}
    if moved:
        submodules.require_published(ObjectStore.of_project(repo.git_dir, tip), head, moved)
    # Every byte counts. A patch id would not serve: it ignores indentation.
    change = digest([(os.fsencode(c.path), c.old_mode, c.new_mode, c.old, c.new) for c in whole])
    return Snapshot(
        head,
        base,
        tip,
        change,
        tuple(c.path for c in whole),
        uncommitted,
        withheld,
        captured.staged.unresolved,
        worktree.private.not_imported,
        has_leftovers=tree != captured.tree,
        changes=tuple(whole),
        unstored=tuple(c.path for c in whole if c.path in captured.staged.unstored),
    )


def readable(repo: Repository, work: Snapshot) -> str:
    """`work.head`, with a note in the place of each large file that git does not hold."""
    tree = Tree(repo.git, work.head)
    notes = {}
    for path in work.unstored:
        mode, blob = tree.entries[path]
        if repo.git.attempt("cat-file", "-e", blob).code:
            notes[path] = tree.entry_for(f"(a large file that is not committed: {blob})\n", mode)
    if not notes:
        return work.head
    return private_commit(repo.git, tree.edited(notes), [work.base], "Work, less its large files")


def is_delivered(contract: Contract, work: Snapshot) -> bool:
    """Whether this very change was handed in, as `run` does without a commit."""
    return contract.delivery is not None and contract.delivery.change == work.change


def base_of(repo: Repository, contract: Contract, head: str, tip: str | None) -> str:
    """The newest commit of the target's that the work builds on, even if it was reset away."""
    seen = {contract.bound.base}
    if tip:
        seen.add(tip)
    if contract.merge:
        seen.add(contract.merge.tip)
    base = repo.git.ask("merge-base", head, *seen)
    if base:
        return base
    raise BadDelivery(
        "unrelated", f"the worktree's history shares no commit with {contract.target}"
    )


def tools() -> dict[str, str]:
    """What chooses this caller's tools. The queue's driver may have been started by another."""
    return {name: os.environ[name] for name in TOOL_VARIABLES if name in os.environ}


def require_commits(work: Snapshot, verb: str) -> None:
    if work.uncommitted:
        message = f"the worktree has uncommitted changes: {first_few(work.uncommitted)}"
        if work.not_imported:
            message += f"; the worker's last commits were not imported, since {work.not_imported}"
        raise Refused("dirty", message, f"commit them, or {verb} with --include-dirty")
