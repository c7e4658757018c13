"""What stands behind a check: the scripts and Makefiles that it goes through to reach a verdict.

A check also runs the product, and the product must not be mistaken for its judge. So a program
counts only if its name or its text says that it checks, or its exit status is all that is asked.

A program that is not understood may be a wrapper, so whatever its arguments could run is followed.
"""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import pairwise

from keiyaku.evidence.shell.parse import commands
from keiyaku.evidence.shell.programs import Invocation, mentions_tests, unwrap
from keiyaku.evidence.tests.subprocesses import started_commands
from keiyaku.evidence.tests.task_files import (
    TASK_FILES,
    cmake_includes,
    package_scripts,
    recipes_of,
    task_commands,
    without_idle_rules,
)
from keiyaku.system.patterns import lazy_pattern

Read = Callable[[str], str | None]  # A file's text, if a tree has it.

MOST_SCRIPTS = 200
SCRIPT_ENDINGS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb")
_CHECKING_NAME = lazy_pattern(
    r"(^|[/_.-])((run)?tests?|checks?|verify|lint|ci|smoke|accept\w*)([/_.-]|$)"
    r"|^((scripts?|tools)/)?(validate|gate|regress\w*|sanity|selftest)([_.-][^/]*)?$"
)
_LINTING_TASK = lazy_pattern(r"(lint|format|fmt|style|type-?check|types|mypy)([:_-].*)?")
_RUNS_OTHERS = ("shell", "interpreter", "make", "packages", "wrapper")
_MOST_NESTED = 8
_PATTERN = r"[\w./*?-]+"
_FIND = lazy_pattern(r"\bfind(?P<directories>( +[\w./][\w./-]*)*)(?P<rest>[^|;)\n]*)")
_HANDS_ON = lazy_pattern(r"\$\{?[@*]|\b(call|run|exec\w*|spawn\w*)\(.*\bargv\b")
_INTERPRETED = (*SCRIPT_ENDINGS, ".mts", ".php", ".pl", ".lua", ".R", ".exs")
_DIRECTORY_OPTIONS = ("-C", "--chdir", "--directory", "--cwd", "--dir", "--prefix", "--workspace")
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
        self.compared: set[str] = set()  # Paths that are handed to `diff` or `cmp`.
        # Where a script runs a file that a variable, a pipe or `find` names: its patterns.
        self._possibly_run: set[str] = set()
        self._depth = 0
        self.has_runner = False
        self.lints = False
        self.linters: set[str] = set()  # Those that it is known to run, by name.
        self.executes = False  # It does more than read files and lint them.

    def trace(
        self, script: str, *, outermost: bool = True, setup: bool = False, reached: bool = True
    ) -> None:
        """Follow a script. With `setup`, it prepares the checkout and is not the check itself.

        If it does not seem to be `reached`, a program does not judge merely by being run there.
        """
        for command in commands(script):
            if self._trace_command(command.words, command.bare and reached, outermost, setup):
                self._possibly_run.update(self._paths(*_patterns_in(script)))

    def unnamed_scripts(self, paths: Iterable[str]) -> set[str]:
        """Which of the target's files may judge behind `sh "$file"` or `find -exec sh {} +`."""
        if not self._possibly_run:
            return set()
        behind = Machinery(self._target, self._delivery, self._products)
        for path in paths:
            if path in self.executed:
                continue
            if not any(_is_matched(path, pattern) for pattern in self._possibly_run):
                continue
            if path.endswith(SCRIPT_ENDINGS):
                behind._follow_file(path, alone=True, setup=False)
            elif self._may_be_a_script(path):
                behind._follow_file(path, alone=True, setup=False, by_shell=True)
        return behind.scripts

    def _may_be_a_script(self, path: str) -> bool:
        """For a file whose name does not say. One that holds only a value is no script."""
        ending = posixpath.splitext(path)[1]
        if ending not in ("", ".bash", ".zsh") and path not in self._possibly_run - self.named:
            return False
        text = self._read(path) or ""
        if ending not in ("", ".bash", ".zsh", ".txt"):
            return text.startswith("#!")
        for command in commands(text):
            words = command.words
            if len(words) > 1 or "/" in words[0] or Invocation(words).is_listed:
                return True
        return "[" in text  # The parser does not count `[ ... ]` as a command.

    def _trace_command(
        self, words: Sequence[str], bare: bool, outermost: bool, setup: bool
    ) -> bool:
        """Returns whether the command runs a file that its own words do not name."""
        invocation = _unwrap(words)
        if invocation is None:
            return False
        paths = self._paths_among(invocation.arguments)
        if invocation.name == "cd":
            self._add_directories(paths)
        if invocation.name in ("diff", "cmp"):
            self.compared |= paths
        if invocation.inspects_files:
            self.inspected |= paths
        if invocation.program.kind == "linter":
            self.lints = True
            self.linters.add(invocation.name)
        if invocation.runs_nothing:
            return False
        self.named |= paths | set(self._paths(invocation.words[0]))
        if not setup:
            self._note_runner(invocation, paths)
        self._follow(invocation, bare, setup)
        if _asks_only_for_linting(invocation):
            self.lints = True
        elif outermost and not setup:
            self.executes = True
        unnamed = _runs_an_unnamed_file(invocation)
        if _may_wrap(invocation) and self._depth < _MOST_NESTED:
            self._depth += 1
            unnamed |= self._follow_arguments(invocation, bare, setup)
            self._depth -= 1
        return unnamed

    def _follow_arguments(self, invocation: Invocation, bare: bool, setup: bool) -> bool:
        """Follow the first argument that could start a command, as if this were a wrapper."""
        words = invocation.words
        kind = invocation.program.kind
        if not self._hands_on_its_arguments(invocation):
            return False
        self._add_directories(set(self._paths(*_values_of(words, *_DIRECTORY_OPTIONS))))
        for index, word in enumerate(words[1:], start=1):
            if kind in ("shell", "interpreter") and index == 1:
                continue  # That is its own script, or an option.
            if " " in word and kind != "interpreter":
                if self._first_visit(f"script {word}"):
                    self.trace(word, outermost=False, setup=setup)
            elif self._starts_a_command(word):
                # A wrapper of the project's own decides whether the command runs at all.
                wrappers = self.executed.intersection(self._paths(*words[:index]))
                self.scripts |= wrappers.difference(self._products)
                inner = [word for word in words[index:] if word not in (";", "+")]
                return self._trace_command(inner, bare, outermost=False, setup=setup)
            elif self._is_a_checking_program(word):
                self._follow_file(word, alone=False, setup=setup)
        return False

    def _is_a_checking_program(self, word: str) -> bool:
        """As in `coverage run check.py` and `cc check.c`."""
        if not _CHECKING_NAME.search(posixpath.basename(word)):
            return False
        if word.endswith((".c", ".cc", ".cpp")):
            texts = [self._read(path) or "" for path in self._paths(word)]
            return any("main(" in text and "assert(" in text for text in texts)
        return word.endswith(_INTERPRETED)

    def _starts_a_command(self, word: str) -> bool:
        program = Invocation((word,)).program
        if word != "." and (program.kind in _RUNS_OTHERS or program.tests is not None):
            return True
        if not word.endswith(".sh") and not word.startswith("./"):
            return False
        for path in self._paths(word):
            text = self._read(path)
            if text is not None and (path.endswith(".sh") or text.startswith("#!")):
                return True
        return False

    def _hands_on_its_arguments(self, invocation: Invocation) -> bool:
        """The text of a program of the project's own shows whether it is a wrapper."""
        name = invocation.words[0]
        if invocation.program.kind in ("shell", "interpreter"):
            name = "".join(_operands(invocation)[:1])
        own = self.executed.intersection(self._paths(name))
        return not own or any(_HANDS_ON.search(self._read(path) or "") for path in own)

    def _add_directories(self, paths: set[str]) -> None:
        self._directories += sorted(paths - set(self._directories))[:8]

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
        self._follow_task_file(invocation.through_python().name, setup)
        if kind == "make":
            self._follow_make(words, operands, setup)
        elif invocation.name == "cmake":
            self._follow_cmake(operands)
        elif kind == "packages":
            self._add_directories(set(self._paths(*_values_of(words, "-w", *_DIRECTORY_OPTIONS))))
            self._follow_package_scripts(operands[:1], setup)
        elif interprets and "-c" in words[:-1]:
            if kind == "shell":
                self.trace(words[words.index("-c") + 1], outermost=False, setup=setup)
        elif interprets and operands:
            files = operands[:1]
            if invocation.through_python().is_module:
                stem = operands[0].replace(".", "/")
                files = [f"{stem}.py", f"{stem}/__main__.py"]
            by_shell = kind == "shell" or invocation.name in ("source", ".")
            for file in files:
                self._follow_file(file, bare and len(operands) == 1, setup, by_shell)
        else:
            self._follow_file(words[0], bare and not invocation.arguments, setup)

    def _follow_file(self, name: str, alone: bool, setup: bool, by_shell: bool = False) -> None:
        """A file that is run `alone` has no arguments, and only its exit status is used."""
        for path in self._paths(name):
            text = self._read(path)
            if text is None or not self._first_visit(f"{path} {alone} {by_shell}"):
                continue
            self.executed.add(path)
            is_shell = _is_shell(path, text) or (by_shell and not text.startswith("#!"))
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
            else:
                self._follow_subprocesses(path, text, setup)

    def _follow_subprocesses(self, path: str, text: str, setup: bool) -> None:
        started = started_commands(text)
        if started:
            self._directories.append(posixpath.dirname(path))
            self.trace(started, outermost=False, setup=setup)

    def _follow_cmake(self, directories: Sequence[str]) -> None:
        """A file that CMake includes may have any name."""
        pending = self._paths(*(f"{each}/CMakeLists.txt" for each in [".", *directories]))
        for path in pending:
            text = self._target(path)
            if text is None or path in self.scripts:
                continue
            self.scripts.add(path)
            for name in cmake_includes(text):
                relative = re.sub(r"^\$\{\w+\}/", "", name)
                found = self._paths(relative, posixpath.join(posixpath.dirname(path), relative))
                pending += [each for each in found if self._target(each) is not None]

    def _follow_make(self, words: Sequence[str], goals: Sequence[str], setup: bool) -> None:
        self._directories += self._paths(*_values_of(words, "-C", "--directory"))
        paths = self._paths(*_values_of(words, "-f", "--file", "--makefile") or _MAKEFILES)
        # A Makefile that the delivery adds must not take the place of the target's.
        pending = [path for path in paths if self._target(path) is not None] or paths
        for path in pending:
            text = self._read(path)
            if text is None or not self._first_visit(f"{path} {goals}"):
                continue
            self.scripts.add(path)
            for included in re.findall(r"(?m)^-?include\s+(.*)", text):
                pending += self._paths(*included.split())
            reached = text
            if sum(self._read(other) is not None for other in pending) == 1:
                reached = without_idle_rules(text, goals)
            self.trace(recipes_of(reached), outermost=False, setup=setup)
            if reached != text:
                self.trace(recipes_of(text), outermost=False, setup=setup, reached=False)

    def _follow_task_file(self, runner: str, setup: bool) -> None:
        for path in self._paths(*TASK_FILES.get(runner, ())):
            text = self._read(path)
            if text is not None and self._first_visit(path):
                self.trace(task_commands(runner, path, text), outermost=False, setup=setup)

    def _follow_package_scripts(self, tasks: Sequence[str], setup: bool) -> None:
        if "t" in tasks:
            tasks = ["t", "test"]
        self.tasks.update(tasks)
        if setup:
            tasks = ["install", "prepare"]
        for path in self._paths("package.json"):
            bodies = package_scripts(self._target(path), tasks)
            if not bodies:
                bodies = package_scripts(self._delivery(path), tasks)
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


def _is_shell(path: str, text: str) -> bool:
    return bool(re.match(r"#!.*sh\b", text)) or path.endswith(("sh", ".ps1"))


def _may_wrap(invocation: Invocation) -> bool:
    if not invocation.is_listed or invocation.name in ("find", "eval"):
        return True
    return invocation.program.kind in ("wrapper", "shell", "interpreter", "packages")


def _runs_an_unnamed_file(invocation: Invocation) -> bool:
    """As `"$file"`, `sh "$file"`, `sh {}` and a shell that reads its script from a pipe do."""
    if invocation.name == "eval":
        return True
    name = invocation.words[0]
    if invocation.program.kind in ("shell", "interpreter"):
        operands = _operands(invocation)
        if invocation.program.kind == "shell" and (not operands or "-s" in invocation.arguments):
            return True
        if not operands:
            return invocation.arguments in ((), ("-",))
        name = operands[0]
    elif invocation.arguments:
        return False  # As in `$(CC) a.c`, the variable names a tool.
    if name.startswith(("`", "<(", "/dev/stdin")) or re.fullmatch(r"(?s)\$\(.*\)", name):
        return True
    return " " not in name and bool(re.search(r"[$*]|\{\}", posixpath.basename(name)))


def _patterns_in(script: str) -> list[str]:
    """Each word that could name files. What `find` looks for becomes `directory/**/name`."""
    patterns = re.findall(_PATTERN, _FIND.sub("", script))
    for find in _FIND.finditer(script):
        names = re.findall(rf"""-name ["']?({_PATTERN})""", find["rest"]) or ["*"]
        for directory in find["directories"].split() or ["."]:
            patterns += [f"{directory}/**/{name}" for name in names]
    return patterns


def _is_matched(path: str, pattern: str) -> bool:
    directory, deep, name = pattern.partition("**/")
    if deep:
        return path.startswith(directory) and fnmatchcase(posixpath.basename(path), name)
    same_depth = path.count("/") == pattern.count("/")
    return posixpath.dirname(path) == pattern or (same_depth and fnmatchcase(path, pattern))


def _values_of(words: Sequence[str], *options: str) -> list[str]:
    values = [word for before, word in pairwise(words) if before in options]
    for word in words:
        option, _, value = word.partition("=")
        if value and option in options:
            values.append(value)
    return values


def _operands(invocation: Invocation) -> list[str]:
    arguments = invocation.without_option_values()
    operands = [word for word in arguments if not word.startswith("-") and "=" not in word]
    if invocation.program.kind == "packages":
        return [word for word in operands if word not in ("run", "run-script")]
    return operands


def _asks_only_for_linting(invocation: Invocation) -> bool:
    """As `make lint` and `npm run typecheck` do."""
    if invocation.program.kind not in ("make", "packages"):
        return False
    tasks = _operands(invocation)
    return bool(tasks) and all(_LINTING_TASK.fullmatch(task) for task in tasks)
