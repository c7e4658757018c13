"""Where a submodule's commits are kept: in the user's own clone of it, or else in one of ours."""

import os
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct

from keiyaku.git import plumbing
from keiyaku.git.commits import GITLINK, resolve
from keiyaku.git.discover import discover_with
from keiyaku.git.run import Git
from keiyaku.system.locks import Lock


class SubmoduleUrl(Struct, frozen=True):
    url: str  # Empty if nothing that we trust names one.
    from_user: bool  # It is in the user's own configuration, and not just in `.gitmodules`.


class ObjectStore(Struct, frozen=True):
    """A git directory that no worker can write."""

    git_dir: Path
    # The revision whose `.gitmodules` may say where to fetch from. A delivery's may not: it would
    # choose what is fetched with the user's credentials.
    trusted: str = "HEAD"
    checkout: Path | None = None

    @classmethod
    def of_project(cls, git_dir: Path, trusted: str = "HEAD") -> "ObjectStore":
        found = discover_with(Git(git_dir))
        if not found:
            return cls(git_dir, trusted)
        main_checkout, _ = found
        return cls(git_dir, trusted, main_checkout)

    @property
    def git(self) -> Git:
        # We name a work tree ourselves, because `core.worktree` may name one that is gone.
        return Git(self.git_dir, GIT_DIR=".", GIT_WORK_TREE=".")

    def submodules(self, tree: str) -> list["Submodule"]:
        declared = self._declared(tree, "path")
        names = {path: name for name, path in declared.items() if _is_plain(name)}
        paths = [path for path in names if _is_plain(path)]
        if not paths:
            return []
        found = []
        for record in self.git.fields("ls-tree", "-rz", tree, "--", *paths):
            details, _, path = record.partition("\t")
            mode, _, commit = details.split()
            if mode == GITLINK and path in names:
                found.append(Submodule(self, names[path], path, commit))
        return found

    def url_of(self, name: str) -> SubmoduleUrl:
        configured = self.git.ask("config", f"submodule.{name}.url")
        if configured:
            return SubmoduleUrl(configured, from_user=True)
        url = self._declared(self.trusted, "url").get(name, "")
        if url.startswith(("./", "../")):
            origin = self.git.ask("config", "remote.origin.url") or str(self.checkout)
            url = _relative_url(origin, url)
        return SubmoduleUrl(url, from_user=False)

    def is_never_updated(self, name: str) -> bool:
        configured = self.git.ask("config", f"submodule.{name}.update")
        return (configured or self._declared(self.trusted, "update").get(name)) == "none"

    def _declared(self, tree: str, key: str) -> dict[str, str]:
        """One setting of each submodule in the tree's `.gitmodules`, by the submodule's name."""
        blob = f"--blob={tree}:.gitmodules"
        pattern = rf"^submodule\..*\.{key}$"
        listed = self.git.attempt("config", "-z", "--no-includes", blob, "--get-regexp", pattern)
        values = {}
        for entry in listed.stdout.split("\0"):
            if entry:
                setting, _, value = entry.partition("\n")
                values[setting.removeprefix("submodule.").removesuffix(f".{key}")] = value
        return values


class Submodule(Struct, frozen=True):
    """A submodule as one tree of its parent has it."""

    parent: ObjectStore
    name: str
    path: str
    commit: str

    def store(self) -> ObjectStore:
        """The user's own clone of the submodule, or else one that we make and keep."""
        parent = self.parent
        place = None
        if parent.checkout:
            place = parent.checkout / self.path
        for directory in (parent.git_dir, *self._admin_of_checkout()):
            if (directory / "modules" / self.name / "HEAD").is_file():
                return ObjectStore(directory / "modules" / self.name, self.commit, place)
        ours = parent.git_dir / "keiyaku-modules" / quote(os.fsencode(self.name), safe="")
        with Lock(ours / "keiyaku.lock"):
            if not (ours / "HEAD").exists():
                plumbing.init(ours, self.commit, "--bare")
            # A clone that lies in the checkout itself is in a worker's reach: only objects count.
            if place and (place / ".git/objects").is_dir():
                plumbing.borrow_objects(ours, place / ".git")
            url = parent.url_of(self.name).url
            if url:
                ObjectStore(ours).git("config", "--", "remote.origin.url", url)
        return ObjectStore(ours, self.commit, place)

    def obtain(self, store: ObjectStore, commit: str) -> bool:
        """Whether `store` has the commit, if need be after a fetch."""
        if resolve(store.git, commit):
            return True
        git = store.git
        is_ours = store.git_dir.parent.name == "keiyaku-modules"
        if is_ours and not self.parent.url_of(self.name).from_user:
            git = git.using(GIT_PROTOCOL_FROM_USER="0")  # `git submodule` does the same.
        fetch = ("fetch", "--quiet", "--no-recurse-submodules", "--no-write-fetch-head", "origin")
        for wanted in ("+refs/heads/*:refs/remotes/origin/*", f"{commit}:refs/keiyaku/{commit}"):
            git.attempt(*fetch, wanted)
            if resolve(git, commit):
                return True
        return False

    def _admin_of_checkout(self) -> list[Path]:
        """In a bare repository, submodules are cloned for each worktree."""
        pointers = self.parent.git_dir.glob("worktrees/*/gitdir")
        own = os.fsencode(f"{self.parent.checkout}/.git\n")
        return [pointer.parent for pointer in pointers if pointer.read_bytes() == own]


def _is_plain(path: str) -> bool:
    return {"", ".", ".."}.isdisjoint(path.split("/"))


def _relative_url(origin: str, url: str) -> str:
    """Resolve a `./` or `../` URL against the parent's, which may be `host:path`."""
    origin = origin.rstrip("/")
    separator = "/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            if "/" not in origin:
                separator = ":"
            origin = origin.rpartition(separator)[0]
    return f"{origin}{separator}{url}"
