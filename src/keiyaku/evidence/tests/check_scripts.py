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

from keiyaku.evidence.shell.parse import SimpleCommand, commands, without_wrappers
from keiyaku.system.text import MIB

Read = Callable[[str], str | None]  # A file's text, if a tree has it.

MOST_SCRIPTS = 200
READERS = frozenset(
    """: [ [[ test true false echo printf cd set export exit grep rg cat head tail wc ls diff
    cmp find sort uniq cut tr jq stat sleep git""".split()
)
LINTERS = frozenset(
    """ruff mypy pyright pylint flake8 black isort eslint prettier biome tsc shellcheck gofmt
    golangci-lint pre-commit""".split()
)
_RUNNER = re.compile(
    r"\b(py\.?test|unittest|tox|nox|jest|vitest|mocha|rspec|bats|phpunit|ctest)\b"
    r"|\b(go|cargo|npm|yarn|pnpm|bun|deno|mvn|gradlew?|make|dotnet)( run)? test\b"
    r"|\bnode\b.* --test\b"
)
_CHECKING_NAME = re.compile(
    r"(^|[/_.-])((run)?tests?|checks?|verify|lint|ci|smoke|accept\w*)([/_.-]|$)"
    r"|^((scripts?|tools)/)?(validate|gate|regress\w*|sanity|selftest)([_.-][^/]*)?$"
)
_LINTING_TASK = re.compile(r"(lint|format|fmt|style|type-?check|types|mypy)([:_-].*)?")
_INTERPRETER = re.compile(r"(ba|z|da)?sh|source|\.|python[\d.]*|node|tsx|ruby|perl|pwsh")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")


class Machinery:
    """Traced through the target's files, and through the delivery's where the target has none."""

    def __init__(self, target: Read, delivery: Read, products: Sequence[str] = ()) -> None:
        self._target, self._delivery, self._products = target, delivery, products
        self._directories = [""]
        self._visited: set[str] = set()
        self.scripts: set[str] = set()
        self.executed: set[str] = set()  # Every file that it runs, the product's too.
        self.tasks: set[str] = set()  # Package scripts that it asks for by name.
        self.tests: set[str] = set()  # Paths that are handed to a test runner.
        self.named: set[str] = set()  # Paths that are handed to any program that runs things.
        self.inspected: set[str] = set()  # Paths that are only read.
        self.has_runner = False
        self.lints = False
        self.executes = False  # It does more than read files and lint them.

    def trace(self, script: str, *, outermost: bool = True, setup: bool = False) -> None:
        for command in commands(script):
            words = _unwrapped(command.words)
            if not words:
                continue
            program = posixpath.basename(words[0])
            paths = {path for word in words[1:] for path in self._paths(word.partition("::")[0])}
            if program == "cd":
                self._directories += sorted(paths - set(self._directories))[:8]
            if program in READERS | LINTERS and not (program in READERS and "/" in words[0]):
                self.inspected |= paths
                self.lints |= program in LINTERS
                continue
            self.named |= paths | set(self._paths(words[0]))
            if _RUNNER.search(" ".join(words)) and not setup:
                self.has_runner = True
                if not any("doctest" in word or "cov" in word for word in words):
                    self.tests |= paths
            linting = self._follow(program, words, command, setup)
            self.lints |= linting
            self.executes |= outermost and not (linting or setup)

    def _follow(
        self, program: str, words: Sequence[str], command: SimpleCommand, setup: bool
    ) -> bool:
        """Returns whether the command only asks for a task that lints."""
        operands = [word for word in words[1:] if not word.startswith("-") and "=" not in word]
        if program in ("make", "gmake"):
            self._make(words, setup)
        elif program in ("npm", "yarn", "pnpm", "bun"):
            operands = [word for word in operands if word not in ("run", "run-script")]
            self._package(operands[:1], setup)
        elif _INTERPRETER.fullmatch(program) and "-c" in words[:-1]:
            if program.endswith("sh"):
                self.trace(words[words.index("-c") + 1], outermost=False, setup=setup)
            return False
        else:
            run, arguments = words[0], words[1:]
            if _INTERPRETER.fullmatch(program) and operands:
                run, arguments = operands[0], operands[1:]
                run = f"{run.replace('.', '/')}.py" if "-m" in words[1:2] else run
            self._program(run, setup or (command.bare and not arguments), setup)
            return False
        return bool(operands) and all(map(_LINTING_TASK.fullmatch, operands))

    def _program(self, name: str, alone: bool, setup: bool) -> None:
        for path in self._paths(name):
            if (text := self._read(path)) is None or not self._first_visit(path):
                continue
            self.executed.add(path)
            shell = bool(re.match(r"#!.*sh\b", text)) or path.endswith(("sh", ".ps1"))
            runs_tests = bool(_RUNNER.search(text))
            judges = alone and (shell or setup or "assert" in text) and path not in self._products
            if judges or _CHECKING_NAME.search(path) or (shell and runs_tests):
                self.scripts.add(path)
                self.has_runner |= runs_tests and not setup
                if shell:
                    self._directories.append(posixpath.dirname(path))
                    self.trace(text, outermost=False, setup=setup)

    def _make(self, words: Sequence[str], setup: bool) -> None:
        options = dict(pairwise(words))
        if "-C" in options:
            self._directories += self._paths(options["-C"])
        names = [options["-f"]] if "-f" in options else _MAKEFILES
        paths = [path for name in names for path in self._paths(name)]
        pending = [path for path in paths if self._target(path) is not None] or paths
        for path in pending:
            if (text := self._read(path)) is None or not self._first_visit(path):
                continue
            self.scripts.add(path)
            for names_line in re.findall(r"(?m)^-?include\s+(.*)", text):
                pending += [found for name in names_line.split() for found in self._paths(name)]
            values = {"MAKE": "make"} | dict(re.findall(r"(?m)^(\w+)\s*[:?]?=\s*(.*)", text))
            recipes = "\n".join(re.findall(r"(?m)^\t[@+-]*(.*)", text))
            for name, value in reversed(values.items()):
                recipes = recipes.replace(f"$({name})", value).replace(f"${{{name}}}", value)
                recipes = recipes[:MIB]  # Variables that name each other can double it each time.
            self.trace(recipes.replace("$$", "$"), outermost=False, setup=setup)

    def _package(self, tasks: Sequence[str], setup: bool) -> None:
        self.tasks.update(tasks)
        wanted = ["install", "prepare"] if setup else tasks
        for path in self._paths("package.json"):
            for read in (self._target, self._delivery):
                with suppress(ValueError, LookupError, TypeError, AttributeError):
                    scripts = json.loads(read(path) or "")["scripts"]
                    hooks = [when + task for task in wanted for when in ("pre", "", "post")]
                    if bodies := [str(scripts[hook]) for hook in hooks if hook in scripts]:
                        if self._first_visit(f"{path} {wanted}"):
                            self.trace("\n".join(bodies), outermost=False, setup=setup)
                        break

    def _paths(self, word: str) -> list[str]:
        # What comes before a slash may be a variable that holds the script's own directory.
        word = re.sub(r"^\$.*?[})\w]\"?/", "", word)
        found = (posixpath.normpath(posixpath.join(base, word)) for base in self._directories)
        return list(dict.fromkeys(p for p in found if word and not p.startswith(("/", "..", "-"))))

    def _read(self, path: str) -> str | None:
        text = self._target(path)
        return self._delivery(path) if text is None else text

    def _first_visit(self, key: str) -> bool:
        first = key not in self._visited and len(self._visited) < MOST_SCRIPTS
        self._visited.add(key)
        return first


def _unwrapped(words: Sequence[str]) -> Sequence[str]:
    """`python -m` stays, unless it runs a linter: the module may be a file of the project's."""
    words = without_wrappers(words)
    return words[2:] if words[1:2] == ("-m",) and set(words[2:3]) & LINTERS else words
