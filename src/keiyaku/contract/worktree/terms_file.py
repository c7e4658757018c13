"""The copy of a contract's public terms in its worktree. Nothing reads it back, and it is no work.

It is a convenience, so a failure to write it stops nothing. A worker can plant links where it goes.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.errors import KeiyakuError
from keiyaku.git.commits import Change, resolve
from keiyaku.git.trees import Tree
from keiyaku.git.untrusted import Untrusted

FOLDER = ".keiyaku"
TERMS = f"{FOLDER}/KEIYAKU.md"
IGNORE = f"{FOLDER}/.gitignore"
_RULES = b"# Keiyaku wrote these two files for this worktree.\n/.gitignore\n/KEIYAKU.md\n"
# Prettier and markdownlint do not read our ignore file, and would blame the worker for the terms.
_UNLINTED = "<!-- markdownlint-disable -->\n<!-- prettier-ignore-start -->"
_UNLINTED_END = "<!-- prettier-ignore-end -->"


def write_first(repo: Repository, contract: Contract) -> None:
    """For a new worktree, in which whatever is there is the project's. So git need not be asked."""
    root = repo.worktree(contract).path
    taken = {name for name in (TERMS, IGNORE) if os.path.lexists(root / name)}
    with suppress(OSError):
        if _is_free_or_ordinary(root / FOLDER):
            _write(repo, contract, taken)


def refresh(repo: Repository, id: str) -> None:
    """Call this after the terms or the arc have changed."""
    with suppress(OSError, KeiyakuError):
        taken = _tracked(repo, repo.journal.get(id))
        # The journal stands still meanwhile, so older terms cannot be written over newer ones.
        with repo.journal.transaction():
            contract = repo.journal.get(id)
            if not contract.closed:
                _write(repo, contract, taken)


def is_ours(root: Path, name: str) -> bool:
    """Whether this untracked file of a worktree is one that was written here."""
    if name == IGNORE:
        return Untrusted(root).read(IGNORE) == _RULES
    return name == TERMS


def added_among(changes: Iterable[Change]) -> list[str]:
    """Our files, where these changes would bring them into a project that lacks them."""
    added = []
    for change in changes:
        if change.status != "A":
            continue
        if change.path == TERMS or (change.path == IGNORE and _is_id_of_rules(change.new)):
            added.append(change.path)
    return added


def _is_id_of_rules(blob: str) -> bool:
    stored = b"blob %d\0%s" % (len(_RULES), _RULES)
    return blob in (hashlib.sha1(stored).hexdigest(), hashlib.sha256(stored).hexdigest())


def _is_free_or_ordinary(folder: Path) -> bool:
    """A project may have a link, a file or a submodule by this name."""
    if not os.path.lexists(folder):
        return True
    if folder.is_symlink() or not folder.is_dir():
        return False
    names = os.listdir(folder)
    return bool(names) and ".git" not in names


def _tracked(repo: Repository, contract: Contract) -> set[str]:
    """Those of our names that the project uses, or did when the contract began."""
    taken = set()
    for commit in filter(None, (contract.bound.base, resolve(repo.git, contract.destination.ref))):
        entries = Tree(repo.git, commit).entries
        for name in (TERMS, IGNORE):
            if FOLDER in entries or name in entries or entries.directory(name):
                taken.add(name)
    return taken.union(contract.bound.copied)


def _write(repo: Repository, contract: Contract, taken: set[str]) -> None:
    if TERMS in taken:
        return
    worktree = Untrusted(repo.worktree(contract).path)
    if IGNORE in taken or worktree.read(IGNORE) not in (b"", _RULES):
        _exclude_everywhere(repo.git_dir)
    else:
        worktree.ensure(IGNORE, _RULES)
    # It is writable, since a formatter that runs over the whole tree fails on a file that is not.
    worktree.ensure(TERMS, _text(contract).encode(errors="replace"))


def _exclude_everywhere(git_dir: Path) -> None:
    """The folder's own ignore file is somebody else's, and git has no other for one worktree."""
    rule = f"/{TERMS}".encode()
    path = git_dir / "info/exclude"
    path.parent.mkdir(exist_ok=True)
    with path.open("a+b") as file:
        file.seek(0)
        if rule not in file.read().splitlines():
            file.write(b"\n%s\n" % rule)


def _text(contract: Contract) -> str:
    parts = [
        f"<!-- A copy of the terms of {contract.id}. To edit it changes nothing. -->",
        _UNLINTED,
        contract.terms.public.strip(),
    ]
    arc = contract.arc
    if arc:
        parts += [f"# Current arc: {arc.title}", arc.objective, arc.brief]
    return "\n\n".join([*parts, _UNLINTED_END]) + "\n"
