"""What can be said against an exam without running it."""

import posixpath
import re
from collections.abc import Collection

from msgspec import Struct

from keiyaku.contract.exam.files import Files
from keiyaku.evidence.tests.file_contents import CODE_ENDINGS
from keiyaku.evidence.tests.file_roles import is_build_manifest, role
from keiyaku.system.patterns import lazy_pattern
from keiyaku.system.text import first_few

SHORTEST_QUOTE = 10

# A runner loads these by their names alone, and they then act on other tests too.
_ACTS_ON_OTHER_TESTS = lazy_pattern(
    r"(.*/)?(conftest\.py|(spec|rails|test)_helper\.\w+|(jest|vitest|test)[.-]setup\.\w+"
    r"|setup(Tests)?\.\w+|__mocks__/.*|META-INF/.*|junit-platform\.properties|\.[^/]*(/.*)?)"
)
_NO_PART_OF_A_CASE = lazy_pattern(
    r"(from|import|use|using|package|mod)\b|#|//|/?\*|\"\"\"|.*\brequire\(|\"[\w./-]+\"$"
)
_HOLDS_A_CASE = lazy_pattern(r"""["'`]|\b\d|(?i:assert|expect|\btest)""")


class Flaw(Struct, frozen=True):
    """Why an exam goes back to its examiner."""

    reason: str  # Anybody may read this, so it names no file and quotes nothing.
    details: str = ""  # For the examiner alone.


def in_files(files: Files, targets_paths: Collection[str]) -> Flaw | None:
    unfit = [path for path in files if not _may_hold(path, files, targets_paths)]
    if unfit:
        details = (
            f"Remove {first_few(unfit, 20)}. An exam holds only tests and their data, in the "
            "project's places for tests. It cannot hold product code, a runner's configuration, "
            "a file such as conftest.py that acts on other tests, or a module that has the name "
            "of one of the project's. Put fixtures and helpers in your test files."
        )
        return Flaw("it holds a file that is not one of its tests", details)
    if not any(role(path) == "test" or path.endswith(CODE_ENDINGS) for path in files):
        details = "You left no new test file in your directory. What git ignores does not count."
        return Flaw("it holds no test", details)
    return None


def _may_hold(path: str, files: Files, targets_paths: Collection[str]) -> bool:
    if _ACTS_ON_OTHER_TESTS.fullmatch(path) or is_build_manifest(path):
        return False
    if role(path) != "support":
        return role(path) == "test"
    directory, name = posixpath.split(path)
    if name == "__init__.py":  # It changes how Python imports all that lies beside it.
        is_new = not any(other.startswith(f"{directory}/") for other in targets_paths)
        if not is_new or files[path].data.strip():
            return False
        name = posixpath.basename(directory)
    elif not name.endswith(CODE_ENDINGS):
        return True
    return name.partition(".")[0] not in _modules(targets_paths)


def _modules(paths: Collection[str]) -> set[str]:
    """The names by which the product's code is imported. A test's helper could stand in for one."""
    names: set[str] = set()
    for path in paths:
        if path.endswith(CODE_ENDINGS) and not role(path):
            names.update(part.partition(".")[0] for part in path.split("/"))
    return names


def in_answer(answer: str, files: Files, public_terms: str) -> Flaw | None:
    quoted = quotations(answer, files, public_terms)
    if not quoted:
        return None
    details = "\n".join(["The worker must not see these lines of your tests:", *quoted[:10]])
    return Flaw("its examiner's answer quotes the tests", details)


def quotations(text: str, files: Files, public_terms: str) -> list[str]:
    """The lines of the tests that `text` repeats. Imports and what the terms say are no secret."""
    said = _squeezed(text)
    public = _squeezed(public_terms)
    found = []
    for file in files.values():
        for line in map(str.strip, file.text.splitlines()):
            if _NO_PART_OF_A_CASE.match(line) or not _HOLDS_A_CASE.search(line):
                continue
            case = _squeezed(re.sub(r"^assert\s", "", line)).rstrip(",;:{")
            if len(case) >= SHORTEST_QUOTE and case in said and case not in public:
                found.append(line)
    return found


def _squeezed(text: str) -> str:
    return re.sub(r"\s+", "", text).replace('"', "'")
