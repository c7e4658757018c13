"""Submodules in our checkouts. Each is a repository of its own that borrows a store's objects.

A worker can write all of such a repository, its configuration too. So once it is made, git never
runs in it: it runs in a stand-in that has copies of its refs and index.
"""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from keiyaku.errors import BadDelivery, Refused
from keiyaku.git import plumbing, ref_files
from keiyaku.git.commits import refs, resolve, tree_of
from keiyaku.git.discover import git_dir_of
from keiyaku.git.run import Git
from keiyaku.git.staging import stage_everything
from keiyaku.git.submodule_store import ObjectStore, Submodule
from keiyaku.system.files import write_atomically


def declared_in(directory: Path) -> bool:
    """Callers ask this first, so that a project without submodules pays nothing for them."""
    return os.path.lexists(directory / ".gitmodules")


def fill(
    git_dir: Path, directory: Path, tree: str, *, trusted: str, before: str | None = None
) -> None:
    """Check out the submodules of `tree`. With `before`, move those that differ from that tree.

    Only the `.gitmodules` of the revision `trusted` may say where to fetch from.
    """
    if declared_in(directory):
        _fill(ObjectStore.of_project(git_dir, trusted), directory, tree, before)


def _fill(parent: ObjectStore, directory: Path, tree: str, before: str | None) -> None:
    earlier = {}
    if before:
        earlier = {submodule.path: submodule.commit for submodule in parent.submodules(before)}
    for submodule in parent.submodules(tree):
        place = directory.resolve() / submodule.path
        old = earlier.get(submodule.path)
        behind_a_link = (place / ".git").resolve() != place / ".git"
        if old == submodule.commit or behind_a_link:
            continue
        store = submodule.store()
        if not submodule.obtain(store, submodule.commit):
            if parent.is_never_updated(submodule.name):
                continue
            message = f"{_named(submodule)} is not here and was not fetched"
            hint = "in the main checkout, run: git submodule update --init --recursive"
            raise Refused("no-submodule", message, hint)
        if old and (place / ".git").is_dir():
            _move(store, place, old, submodule.commit)
        elif _has_files(place):
            continue
        else:
            _check_out(store, place, submodule.commit)
        if declared_in(place):
            _fill(store, place, submodule.commit, old)


def _has_files(directory: Path) -> bool:
    return directory.is_dir() and any(directory.iterdir())


def _check_out(store: ObjectStore, place: Path, commit: str) -> None:
    # Tools that work out a project's version read the tags.
    tags = ref_files.as_packed(refs(store.git, "refs/tags"))
    plumbing.check_out_borrowing(store.git_dir, place, commit, tags)
    url = store.git.ask("config", "remote.origin.url")
    if url:
        Git(place)("remote", "add", "--", "origin", _without_login(url))


def require_published(parent: ObjectStore, tree: str, paths: set[str]) -> None:
    """Refuse a pointer to a commit that only a worktree has: it would dangle once that is gone."""
    by_path = {submodule.path: submodule for submodule in parent.submodules(tree)}
    for path in sorted(paths):
        submodule = by_path.get(path)
        if not submodule:
            message = f"{path} is a submodule that .gitmodules does not declare"
            quoted = shlex.quote(path)
            hint = (
                f"in the worktree, run: git config -f .gitmodules submodule.{quoted}.path {quoted}"
                f" && git config -f .gitmodules submodule.{quoted}.url URL"
            )
            raise BadDelivery("nested-repository", message, hint)
        store = submodule.store()
        if not submodule.obtain(store, submodule.commit):
            hint = "push that commit to the submodule's remote, then deliver again"
            if not store.git.ask("config", "remote.origin.url"):
                key = shlex.quote(f"submodule.{submodule.name}.url")
                hint = f"allow its remote in the main checkout: git config {key} URL"
            message = f"{_named(submodule)} is neither in the main checkout nor on a known remote"
            raise BadDelivery("unpushed-submodule", message, hint)


def unsaved(parent: ObjectStore, directory: Path, tree: str, *, commits: bool) -> Iterator[str]:
    """The submodules with uncommitted work, and with `commits` those with unpushed work too."""
    for submodule in parent.submodules(tree):
        place = directory / submodule.path
        if not place.is_symlink() and _has_files(place):
            yield from _unsaved_within(submodule, place, commits=commits)


def _unsaved_within(submodule: Submodule, place: Path, *, commits: bool) -> list[str]:
    """The submodule's own path if it holds unsaved work, or else those of its submodules."""
    own = git_dir_of(place)
    store = submodule.store()
    with _stand_in(own, submodule.commit) as git:
        if not (own / "HEAD").is_file():
            return [submodule.path]
        head = resolve(git, "HEAD")
        if not head or _is_dirty(git, place, head):
            return [submodule.path]
        if commits and not all(submodule.obtain(store, tip) for tip in _unpushed(git)):
            return [submodule.path]
    if not declared_in(place):
        return []
    if submodule.obtain(store, head):
        inner = unsaved(store, place, head, commits=commits)
        return [f"{submodule.path}/{path}" for path in inner]
    if commits:  # Its own submodules cannot be looked at, so they may hold work.
        return [submodule.path]
    return []


def set_aside(admin: Path, sample_id: str) -> Iterator[str]:
    """Submodules with unpushed commits whose git directories lie in a worktree's own, where
    `git rm` and `git submodule deinit` leave them."""
    for objects in admin.glob("modules/**/objects"):
        if (objects.parent / "HEAD").is_file():
            with _stand_in(objects.parent, sample_id) as git:
                if _unpushed(git):
                    yield str(objects.parent.relative_to(admin / "modules"))


def _named(submodule: Submodule) -> str:
    return f"commit {submodule.commit[:12]} of the submodule {submodule.path}"


def _without_login(url: str) -> str:
    scheme, _, rest = url.partition("://")
    if not ("http" in scheme and rest):
        return url
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"


def _move(store: ObjectStore, place: Path, old: str, new: str) -> None:
    with TemporaryDirectory(prefix="keiyaku-index-") as directory:
        index = Path(directory, "index")
        git = plumbing.on_tree(store.git_dir, place, index)
        git("read-tree", old)
        git.attempt("update-index", "-q", "--ignore-submodules", "--refresh")
        git("read-tree", "-m", "-u", "--no-recurse-submodules", old, new)
        write_atomically(place / ".git/index", index.read_bytes())
    write_atomically(place / ".git/HEAD", f"{new}\n".encode())


@contextmanager
def _stand_in(own: Path, sample_id: str) -> Iterator[Git]:
    """A temporary repository with the refs, index and objects of `own`, but not its config."""
    with TemporaryDirectory(prefix="keiyaku-submodule-") as name:
        copy = Path(name)
        plumbing.init(copy, sample_id, "--bare")
        plumbing.borrow_objects(copy, own.resolve())
        plain = (own / name for name in ("HEAD", "packed-refs", "shallow", "index", "info/exclude"))
        for file in (*plain, *own.glob("sharedindex.*"), *own.glob("refs/**/*")):
            if file.is_file() and not file.is_symlink():
                (copy / file.relative_to(own)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file, copy / file.relative_to(own))
        yield Git(copy, GIT_DIR=name)


def _is_dirty(stand_in: Git, place: Path, head: str) -> bool:
    git = plumbing.on_tree(stand_in.directory, place, stand_in.directory / "index")
    committed = tree_of(git, head)
    if git.attempt("write-tree").stdout.strip() != committed:
        return True
    return bool(stage_everything(git, ()).nested) or git("write-tree") != committed


def _unpushed(git: Git) -> set[str]:
    """The tips of branches, stashes and tags that no remote-tracking branch holds."""
    local = set(git("rev-list", "--all", "--not", "--remotes").split())
    return local & set(git("rev-list", "--no-walk", "--all").split())
