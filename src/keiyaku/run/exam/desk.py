"""The examiner's checkout of the target. It borrows nothing from a repository that holds work."""

import os

from msgspec import Struct, msgpack

from keiyaku.checks import setup
from keiyaku.checks.scratch import Scratch
from keiyaku.checks.workspaces.moving import check_out_for_worker
from keiyaku.contract.exam import files as exam_files
from keiyaku.contract.exam.files import ExamFile
from keiyaku.contract.exam.rules import Flaw
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.store import Repository
from keiyaku.contract.worktree import snapshot
from keiyaku.git import shallow, spare_index
from keiyaku.git.staging import BY_PRODUCTS
from keiyaku.git.trees import Tree
from keiyaku.git.untrusted import Untrusted
from keiyaku.sandbox.places import EXAMINERS, reviews_of
from keiyaku.system.digests import digest
from keiyaku.system.files import remove_tree, write_atomically
from keiyaku.system.progress import Progress
from keiyaku.system.text import MIB, first_few

MOST_FILES = 200
LARGEST_FILE = MIB


class Ready(Struct, frozen=True):
    """A checkout as it was when its setup had run."""

    commit: str
    by_setup: dict[bytes, str]  # A digest of each file that setup added or changed.


class Desk:
    def __init__(self, repo: Repository, name: str) -> None:
        self._repo = repo
        self.path = reviews_of(repo.world) / name
        # It lies beside the checkout, where neither setup nor the examiner can write.
        self._note = self.path.with_name(f".{name}.ready")

    @classmethod
    def for_topic(cls, repo: Repository, race: str, topic: str) -> "Desk":
        """One that is still there was left by a crash. Its name is its examiner's key."""
        prefix = f"{_prefix(race)}{topic[:12]}-"
        for left_over in reviews_of(repo.world).glob(f"{prefix}*"):
            return cls(repo, left_over.name)
        return cls(repo, prefix + os.urandom(4).hex())

    @property
    def is_ready(self) -> bool:
        return self._note.exists() and self.path.is_dir()

    @property
    def commit(self) -> str:
        return self._ready().commit

    def prepare(self, contract: Contract, progress: Progress) -> None:
        """Check out the target and set it up. An exam that is to be revised is put in it."""
        repo = self._repo
        self.remove()
        commit = repo.tip(contract.destination, fetch=True)
        hooks = repo.settings().worktree.create
        left = check_out_for_worker(repo.world, self.path, commit, hooks, snapshot.tools())
        self._stop_borrowing(commit)
        setup.run_hooks(repo.world, left, self.path, progress)
        edited, new = self._changes(commit)
        by_setup = {os.fsencode(path): self._digest(path) for path in (*edited, *new)}
        if contract.exam:
            placed = exam_files.place(exam_files.load(repo, contract.exam), Tree(repo.git, commit))
            for path, file in placed.files.items():
                Untrusted(self.path).write(path, file.data, file.mode)
        write_atomically(self._note, msgpack.encode(Ready(commit, by_setup)))

    def collect(self) -> dict[str, ExamFile] | Flaw:
        """The files that the examiner has added."""
        ready = self._ready()

        def is_the_examiners(path: str) -> bool:
            return ready.by_setup.get(os.fsencode(path)) != self._digest(path)

        edited, new = (list(filter(is_the_examiners, each)) for each in self._changes(ready.commit))
        if edited:
            details = f"Put {first_few(edited, 20)} back as they were. Your tests go in new files."
            return Flaw("it changes a file that exists already", details)
        if len(new) > MOST_FILES:
            details = f"An exam has at most {MOST_FILES} files. You left {first_few(new, 20)}."
            return Flaw("it has too many files", details)
        files = {}
        for path in new:
            file = self._read(path)
            if not file:
                details = f"{path} must be a plain file of at most 1 MiB, and not a link."
                return Flaw("it holds a link or a large file", details)
            files[path] = file
        return files

    def remove(self) -> None:
        self._note.unlink(missing_ok=True)
        remove_tree(self.path)

    def _ready(self) -> Ready:
        return msgpack.decode(self._note.read_bytes(), type=Ready)

    def _stop_borrowing(self, commit: str) -> None:
        """Leave it with the one commit, and with no branch or object of anybody's work."""
        own = self.path / ".git"
        (own / "packed-refs").unlink()
        (own / "objects/info/alternates").unlink()
        with Scratch(self._repo.world).directory() as place:
            shallow.unpack(own, commit, shallow.pack(self._repo.git_dir, commit, place))

    def _changes(self, commit: str) -> tuple[list[str], list[str]]:
        """The edited paths and the new ones. No command here stores an object."""
        with spare_index.holding_tree(self._repo.git_dir, self.path, commit) as git:
            git.attempt("update-index", "-q", "--ignore-submodules", "--refresh")
            edited = git.fields("diff-files", "-z", "--name-only", "--ignore-submodules")
            excluded = [f"--exclude={pattern}" for pattern in (*BY_PRODUCTS, ".*_cache/")]
            return edited, git.fields("ls-files", "-z", "--others", "--exclude-standard", *excluded)

    def _digest(self, path: str) -> str:
        return digest(Untrusted(self.path).read(path))

    def _read(self, path: str) -> ExamFile | None:
        try:
            with Untrusted(self.path).open(path) as file:
                data = file.read(LARGEST_FILE + 1)
                executable = bool(os.fstat(file.fileno()).st_mode & 0o100)
        except OSError:
            return None
        if len(data) > LARGEST_FILE:
            return None
        return ExamFile(data, executable)


def clear_desks(repo: Repository, race: str) -> None:
    for path in reviews_of(repo.world).glob(f"{_prefix(race)}*"):
        Desk(repo, path.name).remove()


def _prefix(race: str) -> str:
    return f"{EXAMINERS}{digest(race)[:12]}-"
