"""An exam's files: where they are kept, and where they go in a tree. Git gets them last of all."""

import os
import posixpath
import re
from collections.abc import Collection, Mapping
from itertools import count
from pathlib import PurePosixPath

from msgspec import Struct

from keiyaku.checks.model import EXAM_FILES
from keiyaku.contract.record.entries import Exam
from keiyaku.contract.record.store import Repository
from keiyaku.errors import Refused
from keiyaku.evidence.tests.file_roles import role
from keiyaku.git.trees import Entry, Tree
from keiyaku.system.digests import digest
from keiyaku.system.files import remove_tree, write_atomically

# In these languages a file holds a class of its own name.
_NAMED_AFTER_A_CLASS = (".java", ".kt", ".cs", ".php", ".swift")


class ExamFile(Struct, frozen=True):
    data: bytes
    executable: bool = False

    @property
    def text(self) -> str:
        return os.fsdecode(self.data)

    @property
    def mode(self) -> int:
        if self.executable:
            return 0o755
        return 0o644


Files = Mapping[str, ExamFile]


class Placed(Struct, frozen=True):
    """An exam as it would lie in one tree."""

    files: dict[str, ExamFile]
    blocked: list[str]  # The tree has something else at these paths, and they cannot change.


def store(repo: Repository, files: Files) -> str:
    """Keep the files where no worker can read them, and return the name of that place."""
    contents = sorted((os.fsencode(path), file) for path, file in files.items())
    name = EXAM_FILES + digest(contents)
    if repo.hidden_files(name).exists():
        return name
    draft = repo.hidden_files(f".{os.urandom(6).hex()}")
    try:
        draft.mkdir(parents=True)
        for path, file in files.items():
            write_atomically(draft / path, file.data, file.mode)
        with repo.locks.hidden_files():
            if not repo.hidden_files(name).exists():
                draft.rename(repo.hidden_files(name))
    finally:
        remove_tree(draft)
    return name


def load(repo: Repository, exam: Exam) -> dict[str, ExamFile]:
    top = repo.hidden_files(exam.files)
    if not top.is_dir():
        raise Refused("no-exam", f"the exam's files are gone from {top}")
    files = {}
    for path in filter(os.path.isfile, sorted(top.rglob("*"))):
        executable = bool(path.stat().st_mode & 0o100)
        files[str(path.relative_to(top))] = ExamFile(path.read_bytes(), executable)
    return files


def place(files: Files, tree: Tree, beside: Collection[str] = ()) -> Placed:
    """Nothing of the tree's is replaced. A test whose name is taken gets another name.

    `beside` are the paths of other exams that will lie in the same tree.
    """
    placed = Placed({}, [])
    taken = {*tree.entries, *beside}
    for path, file in files.items():
        if tree.read(path) == file.text or not _is_taken(path, taken):
            placed.files[path] = file
        elif role(path) == "test" and not _lies_under_a_file(path, taken):
            name, renamed = _renamed(path, file, tree, taken, {*files, *placed.files})
            placed.files[name] = renamed
        else:
            placed.blocked.append(path)
    return placed


def tree_with(repo: Repository, tree: str, placed: Files) -> str:
    """The tree that lands. Workers can read git's objects, so this is called only to land it."""
    if not placed:
        return tree
    top = repo.hidden_files(store(repo, placed))
    edits: dict[str, Entry | None] = {}
    for path, file in placed.items():
        blob = repo.git("hash-object", "-w", f"--path={path}", "--", str(top / path))
        edits[path] = (f"100{file.mode:o}", blob)
    return Tree(repo.git, tree).edited(edits)


def _is_taken(path: str, entries: Collection[str]) -> bool:
    if path in entries or _lies_under_a_file(path, entries):
        return True
    if any(other.startswith(f"{path}/") for other in entries):
        return True
    # Outside packages, pytest refuses two test files of one name, wherever they lie.
    name = posixpath.basename(path)
    in_a_package = posixpath.join(posixpath.dirname(path), "__init__.py") in entries
    if role(path) == "test" and name.endswith(".py") and not in_a_package:
        return any(posixpath.basename(other) == name for other in entries)
    return False


def _lies_under_a_file(path: str, entries: Collection[str]) -> bool:
    return any(str(parent) in entries for parent in PurePosixPath(path).parents)


def _renamed(
    path: str, file: ExamFile, tree: Tree, taken: Collection[str], others: Collection[str]
) -> tuple[str, ExamFile]:
    """Runners find a test by how its name begins or ends, so that end stays as it is."""
    directory, name = posixpath.split(path)
    stem, dot, ending = name.partition(".")
    for number in count(1):
        mark = "exam"
        if number > 1:
            mark += str(number)
        renamed = file
        if name.endswith(_NAMED_AFTER_A_CLASS):
            new_stem = mark.capitalize() + stem
            text = re.sub(rf"\b{re.escape(stem)}\b", new_stem, file.text)
            renamed = ExamFile(os.fsencode(text), file.executable)
        elif re.search(r"[_-](tests?|spec)$", stem):
            new_stem = f"{mark}_{stem}"
        else:
            new_stem = f"{stem}_{mark}"
        new_path = posixpath.join(directory, new_stem + dot + ending)
        is_free = tree.read(new_path) == renamed.text or not _is_taken(new_path, taken)
        if is_free and new_path not in others:
            break
    return new_path, renamed
