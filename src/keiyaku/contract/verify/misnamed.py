"""Modules of the product that have a test's name, as Jinja's `tests.py` has."""

import ast
import posixpath
import re
from collections.abc import Iterator, Sequence

from keiyaku.evidence.tests.file_contents import is_helper, parse_python
from keiyaku.evidence.tests.file_roles import role
from keiyaku.git.commits import Change, files_holding
from keiyaku.git.run import Git
from keiyaku.git.trees import Tree

_ENDINGS = (".py", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
_SUITES = ("test/", "tests/", "__tests__/", "e2e/")


def among(git: Git, target: Tree, changes: Sequence[Change]) -> set[str]:
    """The changed files that are named like tests, but that the product imports.

    Only the target is asked, so a delivery cannot free a test by importing it. A module that is
    there to assert is never one of them: to weaken it would weaken the tests that use it.
    """
    found = set()
    for change in changes:
        path = change.path
        if change.status != "M" or not path.endswith(_ENDINGS) or path.startswith(_SUITES):
            continue
        if role(path) not in ("test", "support") or is_helper(path, target.read(path) or ""):
            continue
        users = files_holding(git, target.name, posixpath.basename(_module(path)))
        if any(_is_used_by_the_product(path, user, target) for user in users):
            found.add(path)
    return found


def _is_used_by_the_product(path: str, user: str, target: Tree) -> bool:
    if role(user) or not user.endswith(_ENDINGS):
        return False
    # A script outside the package, such as `runtests.py`, may import its tests to run them.
    if posixpath.dirname(user).partition("/")[0] != posixpath.dirname(path).partition("/")[0]:
        return False
    text = target.read(user) or ""
    return _imports(user, text, _module(path)) and not is_helper(user, text)


def _module(path: str) -> str:
    return re.sub(r"(/(__init__|index))?(\.(py|[cm]?[jt]sx?))?$", "", path)


def _imports(user: str, text: str, module: str) -> bool:
    directory = posixpath.dirname(user)
    if user.endswith(".py"):
        return module in _python_imports(directory, text)
    for name in re.findall(r"""(?m)^[^/*\n]*\b(?:from|import|require)[ (]+["'](\.[^"']*)""", text):
        if _module(posixpath.normpath(posixpath.join(directory, name))) == module:
            return True
    return False


def _python_imports(directory: str, text: str) -> Iterator[str]:
    """Each path, without its ending, that an import in this directory may mean."""
    tree = parse_python(text)
    if tree is None:
        return
    parts = directory.split("/")
    above = ["/".join(parts[:end]) for end in range(len(parts), -1, -1)]
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        names = [alias.name for alias in node.names]
        # An absolute import does not start in the importer's own package.
        roots = above[1:]
        if isinstance(node, ast.ImportFrom):
            package = node.module or ""
            names = [package, *(f"{package}.{name}".lstrip(".") for name in names)]
            if node.level:
                roots = above[node.level - 1 : node.level]
        for root in roots:
            for name in names:
                yield posixpath.join(root, name.replace(".", "/"))
