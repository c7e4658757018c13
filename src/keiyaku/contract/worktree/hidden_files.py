"""Keeping hidden checks from workers: our copy of their files, and the user's originals."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec import json
from msgspec.structs import replace

from keiyaku.contract.record.store import Repository
from keiyaku.contract.terms.model import Terms
from keiyaku.errors import Refused
from keiyaku.system.digests import digest
from keiyaku.system.files import remove_tree, sha256_of, write_atomically


def attach(repo: Repository, terms: Terms, directory: Path) -> Terms:
    """Copy the directory, and give the copy to the hidden checks."""
    if not directory.is_dir():
        raise Refused("no-directory", f"{directory} is not a directory")
    if not any(check.hidden for check in terms.checks):
        message = "--hidden-dir is for hidden checks, and the contract has none"
        raise Refused("no-check", message, "mark a fence under Verification as ```bash hidden")
    inside = repo.world.root.is_relative_to(directory) or repo.world.home.is_relative_to(directory)
    if inside or is_tracked(repo, directory):
        message = f"{directory} holds files of the repository, which every worker can read"
        raise Refused("not-hidden", message, "keep hidden files out of git")
    for path in directory.rglob("*"):
        if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(directory):
            message = f"{path} is a link out of {directory}, to where workers may read"
            raise Refused("not-hidden", message, "move what it names into the directory")
    draft = repo.hidden_files(f".{os.urandom(6).hex()}")
    try:
        shutil.copytree(directory, draft, ignore=shutil.ignore_patterns("__pycache__"))
        files = filter(Path.is_file, sorted(draft.rglob("*")))
        name = digest([_fingerprint(draft, path) for path in files])
        with repo.locks.hidden_files():
            if not repo.hidden_files(name).exists():
                draft.rename(repo.hidden_files(name))
    finally:
        remove_tree(draft)
    return with_files(terms, name)


def with_files(terms: Terms, name: str) -> Terms:
    checks = []
    for check in terms.checks:
        if check.hidden:
            check = replace(check, files=name)
        checks.append(check)
    return replace(terms, checks=tuple(checks), hidden_files=name)


def is_tracked(repo: Repository, path: Path) -> bool:
    root = repo.world.root
    return path.is_relative_to(root) and bool(repo.git.attempt("ls-files", "--", str(path))[1])


def conceal(repo: Repository, slug: str, originals: Sequence[Path]) -> None:
    """Have every sandbox mask these, for as long as the contract lives."""
    listing = repo.world.concealed / slug
    known = []
    if listing.exists():
        known = json.decode(listing.read_bytes())
    if originals:
        write_atomically(listing, json.encode([*known, *map(str, originals)]))


def _fingerprint(root: Path, path: Path) -> tuple[bytes, int, str]:
    return os.fsencode(path.relative_to(root)), path.stat().st_mode, sha256_of(path)
