"""What stands behind a check: the scripts and Makefiles that it goes through to reach a verdict.

A check also runs the product, and the product must not be mistaken for its judge. So a program
counts only if its name or its text says that it checks, or its exit status is all that is asked.
"""

import json
import posixpath
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise

from keiyaku.evidence.shell.parse import commands
from keiyaku.evidence.shell.programs import Invocation, mentions_tests, unwrap
from keiyaku.system.text import MIB

Read = Callable[[str], str | None]  # A file's text, if a tree has it.

MOST_SCRIPTS = 200
_CHECKING_NAME = re.compile(
    r"(^|[/_.-])((run)?tests?|checks?|verify|lint|ci|smoke|accept\w*)([/_.-]|$)"
    r"|^((scripts?|tools)/)?(validate|gate|regress\w*|sanity|selftest)([_.-][^/]*)?$"
)
_LINTING_TASK = re.compile(r"(lint|format|fmt|style|type-?check|types|mypy)([:_-].*)?")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")


class Machinery:
    """What a check runs and reads.

    It is traced through the target's files, and through the delivery's where the target has none.
    """

    def __init__(self, target: Read, delivery: Read, products: Sequence[str] = ()) -> None:
        self._target = target
        self._delivery = delivery
        self._products = products
        self._directories = [""]  # Every directory that a relative path may start from.
        self._visited: set[str] = set()
        self.scripts: set[str] = set()  # The files that take part in its verdict.
        self.executed: set[str] = set()  # Every file that it runs, the product's too.
        self.tasks: set[str] = set()  # Package scripts that it asks for by name.
        self.tests: set[str] = set()  # Paths that are handed to a test runner.
        self.named: set[str] = set()  # Paths that are handed to any program that runs things.
        self.inspected: set[str] = set()  # Paths that are only read.
        self.has_runner = False
        self.lints = False
        self.executes = False  # It does more than read files and lint them.

    def trace(self, script: str, *, outermost: bool = True, setup: bool = False) -> None:
        """Follow a script. With `setup`, it prepares the checkout and is not the check itself."""
        for command in commands(script):
            invocation = _unwrap(command.words)
            if invocation is None:
                continue
            paths = self._paths_among(invocation.arguments)
            if invocation.name == "cd":
                self._directories += sorted(paths - set(self._directories))[:8]
            if invocation.inspects_files:
                self.inspected |= paths
            if invocation.program.kind == "linter":
                self.lints = True
            if invocation.runs_nothing:
                continue
            self.named |= paths | set(self._paths(invocation.words[0]))
            if not setup:
                self._note_runner(invocation, paths)
            self._follow(invocation, command.bare, setup)
            if _asks_only_for_linting(invocation):
                self.lints = True
            elif outermost and not setup:
                self.executes = True

    def _note_runner(self, invocation: Invocation, paths: set[str]) -> None:
        if invocation.through_python().asks_for_tests:
            self.has_runner = True
        if mentions_tests(" ".join(invocation.words)):
            self.has_runner = True
            # For doctests and for coverage, a runner is handed the product's own files.
            if not any("doctest" in word or "cov" in word for word in invocation.words):
                self.tests |= paths

    def _follow(self, invocation: Invocation, bare: bool, setup: bool) -> None:
        """Go on into the Makefile, package script or file that the command runs."""
        kind = invocation.program.kind
        words = invocation.words
        operands = _operands(invocation)
        interprets = kind in ("shell", "interpreter")
        if kind == "make":
            self._follow_make(words, setup)
        elif kind == "packages":
            self._follow_package_scripts(operands[:1], setup)
        elif interprets and "-c" in words[:-1]:
            if kind == "shell":
                self.trace(words[words.index("-c") + 1], outermost=False, setup=setup)
        elif interprets and operands:
            file = operands[0]
            if words[1] == "-m":
                file = file.replace(".", "/") + ".py"
            self._follow_file(file, bare and len(operands) == 1, setup)
        else:
            self._follow_file(words[0], bare and not invocation.arguments, setup)

    def _follow_file(self, name: str, alone: bool, setup: bool) -> None:
        """A file that is run `alone` has no arguments, and only its exit status is used."""
        for path in self._paths(name):
            text = self._read(path)
            if text is None or not self._first_visit(path):
                continue
            self.executed.add(path)
            is_shell = bool(re.match(r"#!.*sh\b", text)) or path.endswith(("sh", ".ps1"))
            runs_tests = mentions_tests(text)
            gives_verdict = setup or (alone and (is_shell or "assert" in text))
            judges = gives_verdict and path not in self._products
            if not (judges or _CHECKING_NAME.search(path) or (is_shell and runs_tests)):
                continue
            self.scripts.add(path)
            if runs_tests and not setup:
                self.has_runner = True
            if is_shell:
                self._directories.append(posixpath.dirname(path))
                self.trace(text, outermost=False, setup=setup)

    def _follow_make(self, words: Sequence[str], setup: bool) -> None:
        options = dict(pairwise(words))
        if "-C" in options:
            self._directories += self._paths(options["-C"])
        names: Sequence[str] = _MAKEFILES
        if "-f" in options:
            names = [options["-f"]]
        paths = self._paths(*names)
        # A Makefile that the delivery adds must not take the place of the target's.
        pending = [path for path in paths if self._target(path) is not None] or paths
        for path in pending:
            text = self._read(path)
            if text is None or not self._first_visit(path):
                continue
            self.scripts.add(path)
            for included in re.findall(r"(?m)^-?include\s+(.*)", text):
                pending += self._paths(*included.split())
            self.trace(_recipes(text), outermost=False, setup=setup)

    def _follow_package_scripts(self, tasks: Sequence[str], setup: bool) -> None:
        self.tasks.update(tasks)
        if setup:
            tasks = ["install", "prepare"]
        for path in self._paths("package.json"):
            bodies = _package_scripts(self._target(path), tasks)
            if not bodies:
                bodies = _package_scripts(self._delivery(path), tasks)
            if bodies and self._first_visit(f"{path} {tasks}"):
                # JSON can hold half of a surrogate pair, which cannot be encoded for the parser.
                with suppress(ValueError):
                    self.trace("\n".join(bodies), outermost=False, setup=setup)

    def _paths_among(self, arguments: Sequence[str]) -> set[str]:
        """An argument may name a test within its file, as `tests/test_a.py::test_b` does."""
        files = [word.partition("::")[0] for word in arguments]
        return set(self._paths(*files))

    def _paths(self, *words: str) -> list[str]:
        """The paths within the checkout that these words could mean."""
        found = []
        for word in words:
            # What comes before a slash may be a variable that holds the script's own directory.
            relative = re.sub(r"^\$.*?[})\w]\"?/", "", word)
            if not relative:
                continue
            for directory in self._directories:
                path = posixpath.normpath(posixpath.join(directory, relative))
                if not path.startswith(("/", "..", "-")):
                    found.append(path)
        return list(dict.fromkeys(found))

    def _read(self, path: str) -> str | None:
        text = self._target(path)
        if text is None:
            return self._delivery(path)
        return text

    def _first_visit(self, key: str) -> bool:
        first = key not in self._visited and len(self._visited) < MOST_SCRIPTS
        self._visited.add(key)
        return first


def _unwrap(words: Sequence[str]) -> Invocation | None:
    """`python -m` stays, unless it runs a linter: the module may be a file of the project's."""
    invocation = unwrap(words)
    if invocation and invocation.arguments[:1] == ("-m",):
        module = invocation.through_python()
        if module.program.kind == "linter":
            return module
    return invocation


def _operands(invocation: Invocation) -> list[str]:
    operands = [w for w in invocation.arguments if not w.startswith("-") and "=" not in w]
    if invocation.program.kind == "packages":
        return [word for word in operands if word not in ("run", "run-script")]
    return operands


def _asks_only_for_linting(invocation: Invocation) -> bool:
    """As `make lint` and `npm run typecheck` do."""
    if invocation.program.kind not in ("make", "packages"):
        return False
    tasks = _operands(invocation)
    return bool(tasks) and all(_LINTING_TASK.fullmatch(task) for task in tasks)


def _recipes(makefile: str) -> str:
    """All of a Makefile's recipes as one shell script, with its simple variables filled in."""
    values = {"MAKE": "make"} | dict(re.findall(r"(?m)^(\w+)\s*[:?]?=\s*(.*)", makefile))
    recipes = "\n".join(re.findall(r"(?m)^\t[@+-]*(.*)", makefile))
    for name, value in reversed(values.items()):
        recipes = recipes.replace(f"$({name})", value).replace(f"${{{name}}}", value)
        recipes = recipes[:MIB]  # Variables that name each other can double it each time.
    return recipes.replace("$$", "$")


def _package_scripts(manifest: str | None, tasks: Sequence[str]) -> list[str]:
    """What a package.json runs for these tasks, with their `pre` and `post` scripts."""
    names = []
    for task in tasks:
        names += [f"pre{task}", task, f"post{task}"]
    try:
        scripts = json.loads(manifest or "")["scripts"]
        return [str(scripts[name]) for name in names if name in scripts]
    except (ValueError, LookupError, TypeError):
        return []
