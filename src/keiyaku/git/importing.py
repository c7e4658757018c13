"""Taking a worker's objects and index into the user's repository, verified.

Git never runs in the worker's directory. Its plain object files are linked into a quarantine,
which git reads under the user's configuration. What is wanted leaves there as a pack, and
unpacking that works out each object's id from its content.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from keiyaku.errors import Fault
from keiyaku.git import plumbing
from keiyaku.git.commits import GITLINK
from keiyaku.git.run import Git, GitError
from keiyaku.git.untrusted import Untrusted
from keiyaku.system.patterns import lazy_pattern

_OBJECT_FILE = lazy_pattern(r"objects/([0-9a-f]{2}/[0-9a-f]+|pack/[\w-]+\.(pack|idx))")
_SHARED_INDEX = lazy_pattern(r"sharedindex\.[0-9a-f]+")
# The system's own words, and git's for a write that failed. A git that was killed says nothing.
_MACHINE_FAULT = lazy_pattern(
    r"no space left|quota exceeded|out of diskspace|input/output error|read-only file system"
    r"|file too large|too many open files|cannot allocate memory|out of memory"
    r"|insufficient permission|(unable|failed) to (write|create)|failed: $",
    re.IGNORECASE,
)


class Unsound(Fault):
    """What the worker left is missing, corrupt or forged."""

    def __init__(self, reason: object) -> None:
        super().__init__("git", f"the worker's git files cannot be used: {reason}")


class Quarantine:
    def __init__(self, git_dir: Path, source: Untrusted, directory: Path) -> None:
        self._git_dir = git_dir
        self._source = source
        self._directory = directory
        # In a partial clone, an id that a worker made up must not start a fetch.
        self._real = Git(git_dir, GIT_NO_LAZY_FETCH="1")
        self._both = self._real.using(GIT_OBJECT_DIRECTORY=str(directory / "objects"))
        (directory / "objects/info").mkdir(parents=True)
        plumbing.borrow_objects(directory, git_dir)

    def take_commits(self, commits: Collection[str]) -> None:
        """Afterwards the repository has these commits, and all that they lead to."""
        if not commits:
            return
        self._gather()
        # A broken ref of the user's is passed over. A missing commit of ours is caught below.
        options = ("--objects", "--no-object-names", "--ignore-missing")
        walk = ("rev-list", *options, *commits, "--not", "--all")
        try:
            self._transfer(self._both(*walk).split())
            self._real(*walk)
        except GitError as error:
            if _is_the_machines_fault(error):
                raise
            raise Unsound(error) from error
        self._require(commits, "commit")

    def take_index(self, worktree: Path, index: Path) -> None:
        """Make `index` list what the worker's does. Only entries cross, never the file itself."""
        git = plumbing.on_tree(self._git_dir, worktree, index)
        theirs = self._entries(worktree)
        ours = _by_path(git)
        changed = [path for path in ours | theirs if ours.get(path) != theirs.get(path)]
        if not changed:
            return
        lines = []
        blobs = set()
        skipped = []
        for path in changed:
            for _, _, id, _ in ours.get(path, [])[:1]:
                lines.append(f"0 {'0' * len(id)} 0\t{path}\0")
            for tag, mode, id, stage in theirs.get(path, []):
                lines.append(f"{mode} {id} {stage}\t{path}\0")
                if mode != GITLINK:
                    blobs.add(id)
                if tag == "S":  # A sparse checkout left it out, so it has not been deleted.
                    skipped.append(f"{path}\0")
        self._take_blobs(blobs)
        git("update-index", "-z", "--index-info", stdin="".join(lines))
        if skipped:
            git("update-index", "-z", "--skip-worktree", "--stdin", stdin="".join(skipped))

    def _entries(self, worktree: Path) -> dict[str, list[list[str]]]:
        try:
            for name in ("index", *filter(_SHARED_INDEX.fullmatch, self._source.names())):
                self._source.copy_out(name, self._directory / name)
            return _by_path(plumbing.on_tree(self._git_dir, worktree, self._directory / "index"))
        except (OSError, GitError) as error:
            if _is_the_machines_fault(error):
                raise
            raise Unsound(error) from error

    def _take_blobs(self, blobs: set[str]) -> None:
        missing = self._not_here(blobs, "blob")
        if not missing:
            return
        self._gather()
        try:
            self._transfer(missing)
        except GitError as error:
            if _is_the_machines_fault(error):
                raise
            raise Unsound(error) from error
        self._require(missing, "blob")

    def _gather(self) -> None:
        for name in filter(_OBJECT_FILE.fullmatch, self._source.files("objects")):
            link = self._directory / name
            link.parent.mkdir(exist_ok=True)
            with suppress(FileExistsError, FileNotFoundError, NotADirectoryError):
                self._source.link_out(name, link)

    def _transfer(self, ids: list[str]) -> None:
        if not ids:
            return
        base = self._directory / "objects/outgoing"
        options = ("--quiet", "--local", "--non-empty", "--window=0", "--compression=1")
        listed = "".join(f"{id}\n" for id in ids)
        for name in self._both("pack-objects", *options, str(base), stdin=listed).split():
            self._real.read_file(Path(f"{base}-{name}.pack"), "unpack-objects", "-q", "--strict")

    def _require(self, ids: Collection[str], kind: str) -> None:
        missing = self._not_here(ids, kind)
        if missing:
            raise Unsound(f"there is no {kind} {missing[0]}")

    def _not_here(self, ids: Collection[str], kind: str) -> list[str]:
        if not ids:
            return []
        listed = "".join(f"{id}\n" for id in ids)
        kinds = self._real("cat-file", "--batch-check=%(objecttype)", stdin=listed).split("\n")
        return [id for id, found in zip(ids, kinds, strict=True) if found != kind]


@contextmanager
def quarantine(git_dir: Path, source: Untrusted) -> Iterator[Quarantine]:
    with TemporaryDirectory(prefix="quarantine-", dir=source.root.parent) as directory:
        yield Quarantine(git_dir, source, Path(directory))


def _is_the_machines_fault(error: Exception) -> bool:
    """Then the worker's files may be sound, and the import must be tried again."""
    return bool(_MACHINE_FAULT.search(str(error)))


def _by_path(git: Git) -> dict[str, list[list[str]]]:
    """For each path in the index, the tag, mode, id and stage of each of its entries."""
    found: dict[str, list[list[str]]] = {}
    for entry in git.fields("ls-files", "-z", "-t", "--stage"):
        details, _, path = entry.partition("\t")
        found.setdefault(path, []).append(details.split())
    return found
