"""What uv, Poetry and pip share: `pyproject.toml`, and the checks that it implies."""

import re
import tomllib
from collections.abc import Collection, Iterable
from typing import Any

from keiyaku.errors import Refused
from keiyaku.git.trees import Tree
from keiyaku.init.toolchains import leavings
from keiyaku.init.toolchains.model import TESTS


class Pyproject:
    def __init__(self, tree: Tree) -> None:
        try:
            self._keys = tomllib.loads((tree.read("pyproject.toml") or "").removeprefix("\ufeff"))
        except tomllib.TOMLDecodeError as error:
            raise Refused("bad-manifest", f"pyproject.toml cannot be read: {error}") from error

    def get(self, *path: str) -> Any:
        value: Any = self._keys
        for key in path:
            if not isinstance(value, dict):
                return None
            value = value.get(key)
        return value

    def has(self, *path: str) -> bool:
        return self.get(*path) is not None

    def table(self, *path: str) -> dict[str, Any]:
        value = self.get(*path)
        if isinstance(value, dict):
            return value
        return {}

    def strings(self, *path: str) -> list[str]:
        value = self.get(*path)
        if isinstance(value, list):
            return [each for each in value if isinstance(each, str)]
        return []

    def group(self, name: str, within: Collection[str] = ()) -> list[str]:
        """The requirements of a dependency group, and of those that it includes."""
        found = self.strings("dependency-groups", name)
        entries = self.get("dependency-groups", name)
        if isinstance(entries, list) and name not in within:
            for entry in entries:
                if isinstance(entry, dict):
                    found += self.group(str(entry.get("include-group")), [*within, name])
        return found

    def group_with_pytest(self) -> str | None:
        return _with_pytest({name: self.group(name) for name in self.table("dependency-groups")})

    def extra_with_pytest(self) -> str | None:
        return _with_pytest(
            {name: self.extra(name) for name in self.table("project", "optional-dependencies")}
        )

    def extra(self, name: str) -> list[str]:
        return self.strings("project", "optional-dependencies", name)


def _with_pytest(lists: dict[str, list[str]]) -> str | None:
    """The shortest list is the likeliest to be just for the tests."""
    having = [name for name in lists if "pytest" in names_in(lists[name])]
    return min(having, key=lambda name: len(lists[name]), default=None)


def names_in(requirements: Iterable[str]) -> set[str]:
    names = {re.split(r"[^\w.-]", each.strip())[0].lower() for each in requirements}
    if any(name.startswith(("pytest-", "pytest_")) for name in names):
        names.add("pytest")  # A plugin brings it.
    return names


def notes(tree: Tree) -> list[str]:
    """An editable install by setuptools, the default backend, writes beside the source."""
    pyproject = Pyproject(tree)
    is_package = "setup.py" in tree.entries or pyproject.has("build-system")
    backend = pyproject.get("build-system", "build-backend") or "setuptools"
    if is_package and str(backend).startswith("setuptools"):
        return leavings.notes(tree, "*.egg-info")
    return []


def has_tests(tree: Tree) -> bool:
    return any(re.search(r"(^|/)(test[^/]*|[^/]*_test)\.py$", path) for path in tree.entries)


def checks(tree: Tree, installed: Collection[str], prefix: str) -> dict[str, str]:
    """`prefix` goes before the name of a program in the project's environment."""
    pyproject = Pyproject(tree)
    found = {}
    if "pytest" in installed:
        found[TESTS] = f"{prefix}python -m pytest"
    elif has_tests(tree):
        found[TESTS] = f"{prefix}python -m unittest discover"
        if tree.has_directory("tests") and "tests/__init__.py" not in tree.entries:
            found[TESTS] += " -s tests"
    has_ruff_file = "ruff.toml" in tree.entries or ".ruff.toml" in tree.entries
    if "ruff" in installed and (has_ruff_file or pyproject.has("tool", "ruff")):
        found["lint"] = f"{prefix}ruff check --no-fix ."
    if "mypy" in installed and pyproject.has("tool", "mypy"):
        found["types"] = f"{prefix}mypy"
        if pyproject.table("tool", "mypy").keys().isdisjoint(["files", "packages", "modules"]):
            found["types"] += " ."
    return found
