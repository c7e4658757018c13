"""What Keiyaku knows of programs: one table, and the functions that read a command against it.

Two readers use the table, and caution points in opposite directions for them. `transcript/`
credits a worker with a test run only where it is sure. `tests/check_scripts.py` protects whatever
might be a test. So a program that is not listed is taken to change files and to run the project's
code, and never to have passed a test.
"""

import posixpath
import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Literal

from msgspec import Struct


class Program(Struct, frozen=True, kw_only=True):
    """One row of the table. The defaults describe a program of which nothing is known.

    A pattern for "the arguments" is matched from their start, with a space before each one.
    """

    # A wrapper runs the command that follows it. A shell or an interpreter runs a script.
    kind: Literal["wrapper", "shell", "interpreter", "make", "packages", "linter", ""] = ""

    # It changes no file, unless one of its arguments matches `writes_with`.
    changes_nothing: bool = False
    writes_with: str | None = None
    # Which of its operands are files that it writes.
    output: Literal["last", "all"] | None = None
    # It runs none of the project's code, unless one of its arguments matches `runs_with`.
    runs_nothing: bool = False
    runs_with: str | None = None

    # The arguments with which it runs tests. An empty pattern stands for any.
    tests: str | None = None
    # The arguments with which it may exit 0 though tests failed or never ran.
    lenient: str | None = None
    # Options whose value is the next word, which could be taken for the verb or hide it.
    valued_options: tuple[str, ...] = ()
    # A wrapper's options that take no value. After any other, its command cannot be found.
    flags: str = ""
    # The word with which a wrapper runs a command, as in `uv run`.
    verb: str | None = None
    # What follows its name in any text that seems to run tests, such as a script's source.
    test_mention: str | None = None

    # The arguments after which a line's status may be of something other than its last command.
    alters_status: str | None = None
    # `NAME -c SCRIPT` behaves as our parser reads it, so a transcript may look into the script.
    follows_bash: bool = False


_ANY = ""
_BY_NAME = r"\b"
_BY_VERB = r"( run)? test\b"
_PACKAGE_TESTS = r"( -\S+)*( run)? (t|test(:\S+)?)"
_IF_PRESENT = r".* --if-present"
_BUILD_TESTS = r"( \S+)* (test|verify|check)"
_MAVEN_LENIENT = r".* (-fn|--fail-never|-D(skipTests|maven.test.(skip|failure.ignore))(=true)?)"

_UV_OPTIONS = tuple(
    """-p --python -w --with --with-editable --with-requirements --from --project --directory
    --package --extra --group --only-group --no-group --env-file --index --resolution""".split()
)
_UV_FLAGS = (
    r"-[qvnm]+|--(quiet|verbose|frozen|locked|offline|isolated|active|exact|dev|module"
    r"|all-(extras|groups|packages)|no-(sync|project|dev|cache|editable|progress|config))"
)

# Each key lists the names of the programs that its row describes.
_TABLE = {
    # Wrappers.
    "env": Program(
        kind="wrapper", valued_options=("-u", "--unset"), flags=r"-i?|--ignore-environment"
    ),
    "time": Program(kind="wrapper", valued_options=("-f", "-o"), flags=r"-[apqv]+|--verbose"),
    "timeout": Program(
        kind="wrapper",
        valued_options=("-s", "--signal", "-k", "--kill-after"),
        flags=r"-v|--(verbose|foreground|preserve-status)",
    ),
    "nice": Program(kind="wrapper", valued_options=("-n", "--adjustment")),
    "nohup": Program(kind="wrapper"),
    "stdbuf": Program(kind="wrapper", valued_options=("-i", "-o", "-e")),
    "xvfb-run": Program(
        kind="wrapper", valued_options=("-e", "-f", "-n", "-s"), flags=r"-[al]|--auto-servernum"
    ),
    "npx bunx": Program(
        kind="wrapper",
        valued_options=("-p", "--package", "-w", "--workspace"),
        flags=r"-[yq]|--(yes|no|no-install|quiet|offline|prefer-offline|bun)",
    ),
    "uv": Program(kind="wrapper", verb="run", valued_options=_UV_OPTIONS, flags=_UV_FLAGS),
    "uvx": Program(kind="wrapper", valued_options=_UV_OPTIONS, flags=_UV_FLAGS),
    "poetry pdm pipenv hatch": Program(kind="wrapper", verb="run", flags=r"-[qv]+|--quiet"),
    "bundle": Program(kind="wrapper", verb="exec"),
    "exec": Program(kind="wrapper", valued_options=("-a",), flags=r"-[cl]+", alters_status=_ANY),
    # Shells and interpreters. `python` stands for `python3.12` and the like too.
    "sh bash zsh": Program(kind="shell", follows_bash=True),
    "dash pwsh": Program(kind="shell"),
    "python": Program(kind="interpreter", valued_options=("-W", "-X")),
    "ruby perl": Program(kind="interpreter", valued_options=("-I",)),
    "tsx": Program(kind="interpreter"),
    "source .": Program(kind="interpreter", alters_status=r"(?! \S*activate$)"),
    "node": Program(
        kind="interpreter",
        tests=r"( -\S+)* --test",
        valued_options=("-r", "--require", "--import", "--loader"),
        test_mention=r"\b.* --test\b",
    ),
    # The shell's own commands.
    ": [ test true false echo printf cd export": Program(changes_nothing=True, runs_nothing=True),
    "[[": Program(runs_nothing=True),
    "set": Program(
        changes_nothing=True,
        runs_nothing=True,
        alters_status=r"( \S+)* (-\w*[nt]\w*|noexec|onecmd)",
    ),
    "exit": Program(runs_nothing=True, alters_status=_ANY),
    "return logout trap eval alias enable hash kill shopt": Program(alters_status=_ANY),
    # Programs that read and write files.
    "cat head tail wc ls grep rg diff cmp cut tr jq stat sleep": Program(
        changes_nothing=True, runs_nothing=True
    ),
    "pwd tree egrep file du df which type basename dirname realpath": Program(changes_nothing=True),
    "date nl less column sha256sum md5sum whoami uname ps printenv": Program(changes_nothing=True),
    "find": Program(
        changes_nothing=True,
        writes_with=r"-(delete|exec|execdir|ok|okdir|fprint\w*|fls)",
        runs_nothing=True,
        runs_with=r"-(exec|execdir|ok|okdir)",
    ),
    "sort": Program(changes_nothing=True, writes_with=r"-\w*o.*|--output.*", runs_nothing=True),
    "sed": Program(
        changes_nothing=True,
        writes_with=r"-[a-zA-Z]*[if].*|--in-place.*|(?s:.*(^|[;\d$/{\s])[wWe](\s.*|$))",
    ),
    "awk": Program(changes_nothing=True, writes_with=r"(?s)-[if]|.*(system|>|\|).*"),
    "uniq": Program(runs_nothing=True),
    "cp mv": Program(output="last"),
    "tee": Program(output="all"),
    "chmod mkdir rm touch ln": Program(),
    "git": Program(runs_nothing=True),  # `transcript/classify.py` tells its verbs apart.
    # Linters.
    "ruff mypy pyright pylint flake8 black isort pre-commit": Program(kind="linter"),
    "eslint prettier biome tsc shellcheck gofmt golangci-lint": Program(kind="linter"),
    # Test runners.
    "pytest py.test unittest tox nox jest vitest mocha rspec bats phpunit ctest": Program(
        tests=_ANY, test_mention=_BY_NAME
    ),
    "go deno dotnet": Program(tests=r" test", test_mention=_BY_VERB),
    "cargo": Program(tests=r" (test|nextest run)", test_mention=_BY_VERB),
    "swift mix django manage.py": Program(tests=r" test"),
    # Package managers and build tools.
    "npm": Program(
        kind="packages",
        tests=_PACKAGE_TESTS,
        lenient=_IF_PRESENT,
        valued_options=("-w", "--workspace", "--prefix"),
        test_mention=_BY_VERB,
    ),
    "pnpm": Program(
        kind="packages",
        tests=_PACKAGE_TESTS,
        lenient=_IF_PRESENT,
        valued_options=("-C", "-F", "--dir", "--filter"),
        test_mention=_BY_VERB,
    ),
    "yarn": Program(
        kind="packages", tests=_PACKAGE_TESTS, valued_options=("--cwd",), test_mention=_BY_VERB
    ),
    "bun": Program(kind="packages", tests=_PACKAGE_TESTS, test_mention=_BY_VERB),
    "make": Program(
        kind="make",
        tests=r"( \S+)* (test|tests|check)",
        lenient=r".* (-[Bkrsw]*[inqt]\w*|--(ignore-errors|just-print|recon|question|touch))",
        valued_options=("-C", "-f", "-I", "-o", "-W", "--directory", "--file"),
        test_mention=_BY_VERB,
    ),
    "gmake": Program(kind="make"),
    "just": Program(
        tests=r"( -\S+)* (test|tests|check)",
        lenient=r".* -n",
        valued_options=("-d", "-f", "--justfile", "--show"),
    ),
    "mvn": Program(tests=_BUILD_TESTS, lenient=_MAVEN_LENIENT, test_mention=_BY_VERB),
    "mvnw": Program(tests=_BUILD_TESTS, lenient=_MAVEN_LENIENT),
    "gradle gradlew": Program(
        tests=_BUILD_TESTS,
        lenient=r".* (-m|(-x|--exclude-task)[ =]\S*(test|check))",
        test_mention=_BY_VERB,
    ),
}
_UNKNOWN = Program()

# With one of these options, a program describes what it would do and does not do it.
NO_RUN_OPTIONS = frozenset(
    """-h --help -V --version --collect-only --co --no-run --list -list --listTests --dry-run
    --fixtures --markers --setup-plan""".split()
)
# What any wrapper may have before its command: `--`, an assignment, a duration, or an option
# that is joined to its value.
_WRAPPER_WORD = r"(?s)--|(--)?\w[\w-]*=.*|-?\d[\d.]*[smhd]?"


@cache
def _by_name() -> dict[str, Program]:
    programs = {}
    for names, program in _TABLE.items():
        for name in names.split():
            programs[name] = program
    return programs


def _name_of(word: str) -> str:
    name = posixpath.basename(word)
    if re.fullmatch(r"python[\d.]*", name):
        return "python"
    return name


class Invocation(Struct, frozen=True):
    """A program and its arguments, without the wrappers that stood before them."""

    words: tuple[str, ...]  # Never empty.
    is_module: bool = False  # Python runs it, as in `python -m pytest`.

    @property
    def name(self) -> str:
        return _name_of(self.words[0])

    @property
    def arguments(self) -> tuple[str, ...]:
        return self.words[1:]

    @property
    def program(self) -> Program:
        return _by_name().get(self.name, _UNKNOWN)

    @property
    def is_listed(self) -> bool:
        return self.name in _by_name()

    @property
    def may_be_the_projects_own(self) -> bool:
        """`scripts/test` and `python -m tree` only share a name with a harmless program."""
        return self.is_module or "/" in self.words[0]

    @property
    def changes_nothing(self) -> bool:
        if self.may_be_the_projects_own or self._has_argument(self.program.writes_with):
            return False
        return self.program.changes_nothing

    @property
    def inspects_files(self) -> bool:
        """It reads the files that it is given. It may also run something, as `find -exec` does."""
        if self.program.kind == "linter":
            return True
        return self.program.runs_nothing and not self.may_be_the_projects_own

    @property
    def runs_nothing(self) -> bool:
        return self.inspects_files and not self._has_argument(self.program.runs_with)

    @property
    def asks_for_tests(self) -> bool:
        return _matches(self.program.tests, self.without_option_values())

    @property
    def is_lenient(self) -> bool:
        return _matches(self.program.lenient, self.without_option_values())

    @property
    def is_dry_run(self) -> bool:
        return not NO_RUN_OPTIONS.isdisjoint(self.arguments)

    def bash_script(self) -> str | None:
        """The script of `bash -c SCRIPT`, if the command has just that form."""
        if not self.program.follows_bash or self.is_module or len(self.arguments) != 2:
            return None
        option, script = self.arguments
        if option not in ("-c", "-lc"):
            return None
        return script

    def through_python(self) -> "Invocation":
        """The `pytest` of `python -m pytest`, or the `manage.py` of `python manage.py`."""
        if self.name != "python" or not self.arguments:
            return self
        if self.arguments[0].endswith("manage.py"):
            return Invocation(self.arguments)
        # Python's own options end at the script. A `-m` after that is the script's argument.
        rest = self.arguments
        while len(rest) > 1 and rest[0].startswith("-") and not rest[0].startswith("-c"):
            if rest[0] == "-m":
                return Invocation(rest[1:], is_module=True)
            if rest[0] == "-" or rest[0] in NO_RUN_OPTIONS:
                break
            if rest[0] in ("-W", "-X"):
                rest = rest[1:]
            rest = rest[1:]
        return self

    def _has_argument(self, pattern: str | None) -> bool:
        if pattern is None:
            return False
        return any(re.fullmatch(pattern, word) for word in self.arguments)

    def without_option_values(self) -> list[str]:
        valued = self.program.valued_options
        return [word for before, word in pairwise(self.words) if before not in valued]


def unwrap(words: Sequence[str]) -> Invocation | None:
    """The command inside `env A=1 timeout 5 uv run ...`, or None if the wrappers hold none.

    A wrapper whose words are not understood stays on, so that nobody guesses at its command.
    """
    rest = tuple(words)
    while rest:
        invocation = Invocation(rest)
        if invocation.program.kind != "wrapper":
            return invocation
        inside = _wrapped_command(invocation.program, invocation.arguments)
        if inside is None:
            return invocation
        rest = inside
    return None


def _wrapped_command(wrapper: Program, arguments: tuple[str, ...]) -> tuple[str, ...] | None:
    awaited_verb = wrapper.verb
    rest = arguments
    while rest:
        word = rest[0]
        if word in wrapper.valued_options:
            rest = rest[1:]
        elif word == awaited_verb:
            awaited_verb = None
        elif not _is_own_word(wrapper, word):
            break
        rest = rest[1:]
    if awaited_verb or (rest and rest[0].startswith("-")):
        return None
    # `hatch run test` names a script of the project's, and not the shell's `test`.
    if wrapper.verb and rest[:1] == ("test",):
        return None
    return rest


def _is_own_word(wrapper: Program, word: str) -> bool:
    if re.fullmatch(_WRAPPER_WORD, word):
        return True
    if wrapper.flags and re.fullmatch(wrapper.flags, word):
        return True
    return word[:2] in wrapper.valued_options  # As in `-oL`.


def alters_status(words: Sequence[str]) -> bool:
    """Whether, after this command, the line's status may not be that of its last command."""
    if "$" in words[0]:  # A variable could name any command.
        return True
    name, *arguments = " ".join(words).split(" ")
    while name in ("builtin", "command") and arguments:
        name, *arguments = arguments
    return _matches(_by_name().get(name, _UNKNOWN).alters_status, arguments)


def mentions_tests(text: str) -> bool:
    """Whether a test runner is named anywhere in a command or a script."""
    return bool(_test_mentions().search(text))


@cache
def _test_mentions() -> re.Pattern[str]:
    patterns = []
    for name, program in _by_name().items():
        if program.test_mention is not None:
            patterns.append(re.escape(name) + program.test_mention)
    return re.compile(rf"\b({'|'.join(patterns)})")


def _matches(pattern: str | None, arguments: Sequence[str]) -> bool:
    if pattern is None:
        return False
    line = "".join(f" {word}" for word in arguments)
    return bool(re.match(rf"({pattern})( |$)", line))
