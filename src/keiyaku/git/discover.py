"""Finding the repository that a directory belongs to, and its checkouts."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from keiyaku.git.run import Git, GitError


class Checkout(Struct, frozen=True):
    path: Path
    branch: str | None  # A full ref name, or None when detached.
    bare: bool


def discover(directory: Path) -> tuple[Path, Path] | None:
    """The main checkout and git's common directory, or None outside git."""
    # Tasks and workers need no git, so outside a repository it does not have to be installed.
    places = (directory, *directory.parents)
    if not any(os.path.lexists(place / name) for place in places for name in (".git", "HEAD")):
        return None
    git = Git(directory)
    arguments = ("rev-parse", "--path-format=absolute", "--git-common-dir", "--git-dir")
    code, stdout, stderr = git.attempt(*arguments)
    if code and "not a git repository (or any" in stderr:
        return None
    if code:
        raise GitError(arguments, stderr)
    common, own = (Path(line).resolve() for line in stdout.splitlines())
    if common.name == ".git" and (common / "index").exists():
        return common.parent, common
    first, *linked = checkouts(git if own == common else Git(common))
    if first.bare:
        # No checkout is the main one, so the one that holds the default branch stands in.
        default = Git(common).ask("symbolic-ref", "-q", "HEAD")
        holders = (
            c.path
            for c in linked
            if c.branch == default or (default and not c.branch and is_rebasing(c.path, default))
        )
        return next(holders, common), common
    return first.path, common


def checkouts(git: Git) -> list[Checkout]:
    found = []
    for record in git("worktree", "list", "--porcelain", "-z").split("\0\0")[:-1]:
        keys = dict(line.partition(" ")[::2] for line in record.split("\0"))
        found.append(Checkout(Path(keys["worktree"]), keys.get("branch"), "bare" in keys))
    main = found[0]
    if not main.bare and not (main.path / ".git").exists():
        # For a submodule, or with --separate-git-dir, git names its own directory instead.
        own = Path(git("rev-parse", "--absolute-git-dir")) == main.path
        code, top, _ = (git if own else Git(main.path)).attempt("rev-parse", "--show-toplevel")
        if not code:
            found[0] = Checkout(Path(top.removesuffix("\n")), main.branch, bare=False)
    return found


def linked_worktrees(git_dir: Path) -> Iterator[tuple[Path, Path]]:
    """Each one's directory under `worktrees/`, and where its files are."""
    for pointer in git_dir.glob("worktrees/*/gitdir"):
        with suppress(FileNotFoundError):  # It is being removed.
            named = os.fsdecode(pointer.read_bytes()).removesuffix("\n")
            yield pointer.parent, Path(os.path.normpath(pointer.parent / named)).parent


def is_rebasing(path: Path, branch: str) -> bool:
    """A checkout that is rebasing the branch is listed as detached."""
    admin = Path(Git(path).attempt("rev-parse", "--absolute-git-dir")[1].removesuffix("\n"))
    names = (admin / kind / "head-name" for kind in ("rebase-merge", "rebase-apply"))
    return any(
        name.is_file() and name.read_bytes().strip() == os.fsencode(branch) for name in names
    )


def git_dir_of(place: Path) -> Path:
    """A checkout's own git directory, without running git."""
    own = place / ".git"
    if not own.is_file():
        return own
    return place / os.fsdecode(own.read_bytes()).removeprefix("gitdir: ").removesuffix("\n")
