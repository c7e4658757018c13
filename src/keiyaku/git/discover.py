"""Finding the repository that a directory belongs to, and its checkouts."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from keiyaku.git import private_place
from keiyaku.git.run import Git, GitAsTyped, GitError

# In a sandbox that cannot remap paths, git uses a copy of the git directory. This variable has
# three lines: that copy, the main checkout, and the real git directory.
MIRROR_VARIABLE = "KEIYAKU_GIT_MIRROR"


class Checkout(Struct, frozen=True):
    path: Path
    branch: str | None  # A full ref name, or None when detached.
    bare: bool


def discover(directory: Path) -> tuple[Path, Path] | None:
    """The main checkout and git's common directory, or None outside git."""
    for place in (directory, *directory.parents):
        owner = private_place.owner(place)
        if owner:
            main_checkout, admin = owner
            return main_checkout, admin.parent.parent
        if os.path.lexists(place / ".git"):
            break
    # Tasks and workers need no git, so outside a repository it does not have to be installed.
    if not _could_be_in_repository(directory):
        return None
    return discover_with(GitAsTyped(directory))


def discover_with(git: Git) -> tuple[Path, Path] | None:
    arguments = ("rev-parse", "--path-format=absolute", "--git-common-dir", "--git-dir")
    code, stdout, stderr = git.attempt(*arguments)
    if code and "not a git repository (or any" in stderr:
        return None
    if code:
        raise GitError(arguments, stderr)
    common, own = (Path(line).resolve() for line in stdout.splitlines())
    mirror, *real = os.environ.get(MIRROR_VARIABLE, "").split("\n")
    if mirror == str(common):
        return Path(real[0]), Path(real[1])
    if common.name == ".git" and (common / "index").exists():
        return common.parent, common
    if own != common:
        git = Git(common)
    first, *linked = checkouts(git)
    if first.bare:
        return _holder_of_default_branch(common, linked) or common, common
    return first.path, common


def _could_be_in_repository(directory: Path) -> bool:
    for place in (directory, *directory.parents):
        if os.path.lexists(place / ".git") or os.path.lexists(place / "HEAD"):
            return True
    return False


def _holder_of_default_branch(git_dir: Path, linked: list[Checkout]) -> Path | None:
    """A bare repository has no main checkout, so the one on the default branch stands in."""
    default = Git(git_dir).ask("symbolic-ref", "-q", "HEAD")
    for checkout in linked:
        if checkout.branch == default:
            return checkout.path
        if default and not checkout.branch and is_rebasing(checkout.path, default):
            return checkout.path
    return None


def checkouts(git: Git) -> list[Checkout]:
    """All of the repository's checkouts, with the main one first."""
    records = git("worktree", "list", "--porcelain", "-z").split("\0\0")[:-1]
    found = [_parse_checkout(record) for record in records]
    main = found[0]
    if not main.bare and not (main.path / ".git").exists():
        # For a submodule, or with --separate-git-dir, git names its own directory instead.
        if Path(git("rev-parse", "--absolute-git-dir")) != main.path:
            git = Git(main.path)
        code, top, _ = git.attempt("rev-parse", "--show-toplevel")
        if not code:
            found[0] = Checkout(Path(top.removesuffix("\n")), main.branch, bare=False)
    return found


def _parse_checkout(record: str) -> Checkout:
    attributes = {}
    for line in record.split("\0"):
        name, _, value = line.partition(" ")
        attributes[name] = value
    return Checkout(Path(attributes["worktree"]), attributes.get("branch"), "bare" in attributes)


def linked_worktrees(git_dir: Path) -> Iterator[tuple[Path, Path]]:
    """Each one's directory under `worktrees/`, and where its files are."""
    for pointer in git_dir.glob("worktrees/*/gitdir"):
        with suppress(FileNotFoundError):  # It is being removed.
            named = os.fsdecode(pointer.read_bytes()).removesuffix("\n")
            yield pointer.parent, Path(os.path.normpath(pointer.parent / named)).parent


def is_rebasing(path: Path, branch: str) -> bool:
    """Whether the checkout is rebasing the branch. Git lists such a checkout as detached."""
    answer = Git(path).attempt("rev-parse", "--absolute-git-dir")
    admin = Path(answer.stdout.removesuffix("\n"))
    for kind in ("rebase-merge", "rebase-apply"):
        head_name = admin / kind / "head-name"
        if head_name.is_file() and head_name.read_bytes().strip() == os.fsencode(branch):
            return True
    return False


def git_dir_of(place: Path) -> Path:
    """A checkout's own git directory, without running git."""
    own = place / ".git"
    if not own.is_file():
        return own
    return place / os.fsdecode(own.read_bytes()).removeprefix("gitdir: ").removesuffix("\n")
