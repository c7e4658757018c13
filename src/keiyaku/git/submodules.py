"""Submodules in our checkouts. Each is a repository of its own that borrows a store's objects.

A worker can write all of such a repository, its configuration too. So once it is made, git never
runs in it: it runs in a stand-in that has copies of its refs and index.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shlex import join
from tempfile import TemporaryDirectory

from keiyaku.errors import BadDelivery, Refused
from keiyaku.git import checkout
from keiyaku.git.commits import resolve, tree_of
from keiyaku.git.discover import git_dir_of
from keiyaku.git.run import Git
from keiyaku.git.staging import stage_everything
from keiyaku.git.submodule_store import Link, Store
from keiyaku.system.files import write_atomically


def declared_in(directory: Path) -> bool:
    """Asked first, so that a project without submodules pays nothing for them."""
    return os.path.lexists(directory / ".gitmodules")


def populate(parent: Store, directory: Path, tree: str, before: str | None = None) -> None:
    """Check out the submodules of `tree`. With `before`, move those that differ from that tree."""
    earlier = {link.path: link.commit for link in parent.links(before)} if before else {}
    for link in parent.links(tree):
        place, old = directory.resolve() / link.path, earlier.get(link.path)
        if old == link.commit or (place / ".git").resolve() != place / ".git":
            continue
        store = link.store()
        if not link.obtain(store, link.commit):
            if parent.is_never_updated(link.name):
                continue
            hint = "in the main checkout, run: git submodule update --init --recursive"
            raise Refused("no-submodule", f"{_named(link)} is not here and was not fetched", hint)
        if old and (place / ".git").is_dir():
            _move(store, place, old, link.commit)
        elif not (place.is_dir() and any(place.iterdir())):
            checkout.borrowing(store.git_dir, place, link.commit, store.git)
            if url := store.git.ask("config", "remote.origin.url"):
                Git(place)("remote", "add", "--", "origin", _without_login(url))
        else:
            continue
        if declared_in(place):
            populate(store, place, link.commit, old)


def require_published(parent: Store, tree: str, paths: set[str]) -> None:
    """A pointer to a commit that only a worktree has would dangle once that worktree is gone."""
    links = {link.path: link for link in parent.links(tree)}
    for path in sorted(paths):
        if not (link := links.get(path)):
            message = f"{path} is a submodule that .gitmodules does not declare"
            raise BadDelivery("nested-repository", message, "add it with `git submodule add`")
        store = link.store()
        if not link.obtain(store, link.commit):
            hint = "push that commit to the submodule's remote, then deliver again"
            if not store.git.ask("config", "remote.origin.url"):
                command = join(["git", "config", f"submodule.{link.name}.url", "URL"])
                hint = f"allow its remote in the main checkout: {command}"
            message = f"{_named(link)} is neither in the main checkout nor on a known remote"
            raise Refused("unpushed-submodule", message, hint)


def unsaved(parent: Store, directory: Path, tree: str, *, commits: bool) -> Iterator[str]:
    """The submodules with uncommitted work, and with `commits` those with unpushed work too."""
    for link in parent.links(tree):
        place = directory / link.path
        if place.is_symlink() or not place.is_dir() or not any(place.iterdir()):
            continue
        own, store = git_dir_of(place), link.store()
        with _stand_in(own, link.commit) as git:
            head = resolve(git, "HEAD") if (own / "HEAD").is_file() else None
            if (
                not head
                or _is_dirty(git, place, head)
                or (commits and not all(link.obtain(store, tip) for tip in _unpushed(git)))
            ):
                yield link.path
            elif declared_in(place) and not link.obtain(store, head):
                if commits:  # Its own submodules cannot be looked at, so they may hold work.
                    yield link.path
            elif declared_in(place):
                inner = unsaved(store, place, head, commits=commits)
                yield from (f"{link.path}/{path}" for path in inner)


def set_aside(admin: Path, like: str) -> Iterator[str]:
    """Submodules with unpushed commits whose git directories lie in a worktree's own, where
    `git rm` and `git submodule deinit` leave them."""
    for objects in admin.glob("modules/**/objects"):
        if (objects.parent / "HEAD").is_file():
            with _stand_in(objects.parent, like) as git:
                if _unpushed(git):
                    yield str(objects.parent.relative_to(admin / "modules"))


def _named(link: Link) -> str:
    return f"commit {link.commit[:12]} of the submodule {link.path}"


def _without_login(url: str) -> str:
    scheme, _, rest = url.partition("://")
    if not ("http" in scheme and rest):
        return url
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"


def _move(store: Store, place: Path, old: str, new: str) -> None:
    with TemporaryDirectory(prefix="keiyaku-index-") as directory:
        index = Path(directory, "index")
        git = checkout.on_tree(store.git_dir, place, index)
        git("read-tree", old)
        git.attempt("update-index", "-q", "--ignore-submodules", "--refresh")
        git("read-tree", "-m", "-u", "--no-recurse-submodules", old, new)
        write_atomically(place / ".git/index", index.read_bytes())
    write_atomically(place / ".git/HEAD", f"{new}\n".encode())


@contextmanager
def _stand_in(own: Path, like: str) -> Iterator[Git]:
    with TemporaryDirectory(prefix="keiyaku-submodule-") as name:
        copy = Path(name)
        checkout.init(copy, like, "--bare")
        checkout.borrow(copy, own.resolve())
        plain = (own / name for name in ("HEAD", "packed-refs", "shallow", "index", "info/exclude"))
        for file in (*plain, *own.glob("sharedindex.*"), *own.glob("refs/**/*")):
            if file.is_file() and not file.is_symlink():
                (copy / file.relative_to(own)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file, copy / file.relative_to(own))
        yield Git(copy, GIT_DIR=name)


def _is_dirty(stand_in: Git, place: Path, head: str) -> bool:
    git = checkout.on_tree(stand_in.directory, place, stand_in.directory / "index")
    committed = tree_of(git, head)
    if git.attempt("write-tree")[1].strip() != committed:
        return True
    return bool(stage_everything(git, ()).nested) or git("write-tree") != committed


def _unpushed(git: Git) -> set[str]:
    """The tips of branches, stashes and tags that no remote-tracking branch holds."""
    local = set(git("rev-list", "--all", "--not", "--remotes").split())
    return local & set(git("rev-list", "--no-walk", "--all").split())
