"""Running the git program."""

import os
import re
import shlex
import signal
import subprocess
import time
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from keiyaku.errors import Fault
from keiyaku.system import loader

MOST_ARGUMENTS = 200  # Of paths in one command. Many more may not fit on a command line.

# A caller inside a git hook or alias has these set for some other repository or index.
_LOCAL_VARIABLES = frozenset(
    """GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_COMMON_DIR GIT_DIR GIT_GRAFT_FILE GIT_INDEX_FILE
    GIT_IMPLICIT_WORK_TREE GIT_NAMESPACE GIT_OBJECT_DIRECTORY GIT_PREFIX GIT_SHALLOW_FILE
    GIT_WORK_TREE GIT_EXTERNAL_DIFF GIT_GLOB_PATHSPECS GIT_ICASE_PATHSPECS""".split()
)
# A relative hooks path or monitor would name a program in the tree that a worker wrote.
_OPTIONS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "--no-replace-objects")
# We choose the directory ourselves, and git 2.39 takes even `.git` for an implicit bare repository.
_ANY_GIT_DIRECTORY = ("-c", "safe.bareRepository=all")
# These commands start no hook and no filter, so the configuration need not be searched for any.
_RUN_NO_PROGRAM = frozenset(
    """commit-tree config diff-tree for-each-ref grep init log ls-tree merge-base mktree
    pack-objects rev-list rev-parse unpack-objects var""".split()
)
_PROGRAMS = (
    r"^(core\.hookspath|hook\..*\.(command|event|enabled)|filter\..*\.(clean|smudge|process))$"
)
_OBJECT_ID = r"[0-9a-f]{40}([0-9a-f]{24})?(\^\{tree\})?"


class GitError(Fault):
    def __init__(self, arguments: tuple[str, ...], stderr: str) -> None:
        super().__init__("git", f"git {arguments[0]} failed: {stderr.strip()}")


class GitResult(NamedTuple):
    code: int
    stdout: str
    stderr: str


def outside_git(env: Mapping[str, str]) -> dict[str, str]:
    """`env` without the variables that tie git to one repository or index."""
    return {name: value for name, value in env.items() if name not in _LOCAL_VARIABLES}


class Git:
    """Git in one directory. Output is decoded as file names are, so any path survives."""

    def __init__(self, directory: Path, **env: str) -> None:
        self.directory = directory
        self._env = env

    def read_file(self, file: Path, *arguments: str) -> None:
        """Run a command whose input may be too large to hold in memory."""
        with file.open("rb") as stdin:
            done = subprocess.run(
                self._command(arguments), stdin=stdin, capture_output=True, env=self._variables()
            )
        if done.returncode:
            raise GitError(arguments, os.fsdecode(done.stderr))

    def within(self, seconds: float, *arguments: str, stdin: str = "") -> str:
        """Raises `TimeoutError` once the time is up, and git and all that it started are ended."""
        with subprocess.Popen(
            self._command(arguments),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=self._variables(),
            start_new_session=True,
        ) as process:
            try:
                stdout, stderr = process.communicate(os.fsencode(stdin), seconds)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise TimeoutError from None
        if process.returncode:
            raise GitError(arguments, os.fsdecode(stderr))
        return os.fsdecode(stdout).removesuffix("\n")

    def using(self, **env: str) -> "Git":
        """The same git, with more environment variables."""
        return Git(self.directory, **(self._env | env))

    def configured(self, settings: Mapping[str, str]) -> "Git":
        """The same git, with settings that override its configuration files."""
        quoted = "".join(f" '{key}={value}'" for key, value in settings.items())
        return self.using(GIT_CONFIG_PARAMETERS=quoted.strip())

    def __call__(self, *arguments: str, stdin: str = "") -> str:
        code, stdout, stderr = self.attempt(*arguments, stdin=stdin)
        if code:
            raise GitError(arguments, stderr)
        return stdout.removesuffix("\n")

    def fields(self, *arguments: str, stdin: str = "") -> list[str]:
        """The output of a command that was given `-z`."""
        return self(*arguments, stdin=stdin).split("\0")[:-1]

    def about(self, *objects: str, asking: tuple[str, ...]) -> str:
        """The output of a command on `objects`. It is cached if all are ids, which never change."""
        if not all(re.fullmatch(_OBJECT_ID, name) for name in objects):
            return self(*asking, *objects)
        return _cached(self.directory, tuple(self._env.items()), (*asking, *objects))

    def ask(self, *arguments: str) -> str | None:
        """The output of a command that says no with status 1, or None for no."""
        code, stdout, stderr = self.attempt(*arguments)
        if code not in (0, 1):
            raise GitError(arguments, stderr)
        if code:
            return None
        return stdout.removesuffix("\n")

    def attempt(self, *arguments: str, stdin: str = "", terminal: bool = True) -> GitResult:
        """Run a command that may fail. The caller judges its status."""
        env = self._variables()
        if arguments[0] not in _RUN_NO_PROGRAM:
            _add_settings(env, self._safe_programs())
        try:
            done = subprocess.run(
                self._command(arguments),
                input=os.fsencode(stdin),
                capture_output=True,
                env=env,
                start_new_session=not terminal,
                check=False,
            )
        except FileNotFoundError as error:
            raise Fault("no-git", "git is not on PATH", "install git 2.39 or newer") from error
        return GitResult(done.returncode, os.fsdecode(done.stdout), os.fsdecode(done.stderr))

    def _command(self, arguments: tuple[str, ...]) -> list[str]:
        return ["git", "-C", str(self.directory), *_OPTIONS, *_ANY_GIT_DIRECTORY, *arguments]

    def _variables(self) -> dict[str, str]:
        fixed = {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"}
        # Git starts its helpers in the directory that it works on, which may be a worktree.
        return outside_git(os.environ) | loader.safe_values(os.environ) | fixed | self._env

    def hook_settings(self) -> list[tuple[str, str]]:
        """The user's settings on hooks, in order. Most commands have had them read already."""
        found = [each for each in self._configured_programs() if not each[0].startswith("filter.")]
        return found[:-1]  # The last is our own `core.hooksPath`.

    def _configured_programs(self) -> list[tuple[str, str]]:
        asked = self.directory / self._env.get("GIT_DIR", "")
        if (asked / ".git").is_dir():  # A checkout and its git directory share one answer.
            asked /= ".git"
        entries = [entry.partition("\n") for entry in _programs(asked, int(time.monotonic()))]
        return [(key, value) for key, _, value in entries]

    def _safe_programs(self) -> dict[str, str]:
        """Settings that keep the user's configuration from running what a worker wrote.

        Hooks that the configuration defines are turned off. A filter starts in the main checkout,
        so a script that it names, or a file such as `.lfsconfig` that it reads, is the user's.
        """
        git_dir = self.directory / self._env.get("GIT_DIR", "")
        settings = {}
        for key, command in self._configured_programs():
            if key.startswith("hook."):
                settings[f"{key.rpartition('.')[0]}.enabled"] = "false"
            elif key.startswith("filter.") and command and git_dir != self.directory:
                trusted = shlex.quote(str(git_dir).removesuffix("/.git"))
                if key.endswith(("clean", "smudge")):  # Git expands %f in these.
                    trusted = trusted.replace("%", "%%")
                settings[key] = f"cd {trusted} || exit; unset GIT_INDEX_FILE; {command}"
        return settings


class GitAsTyped(Git):
    """For a directory that we did not choose, where the user's `safe.bareRepository` holds."""

    def _command(self, arguments: tuple[str, ...]) -> list[str]:
        return ["git", "-C", str(self.directory), *_OPTIONS, *arguments]


@lru_cache(maxsize=32)
def _programs(directory: Path, second: int) -> list[str]:
    """The hooks and filters that are configured there. `second` makes the answer expire."""
    listed = Git(directory).attempt("config", "-z", "--get-regexp", _PROGRAMS)
    return listed.stdout.split("\0")[:-1]


def _add_settings(env: dict[str, str], settings: Mapping[str, str]) -> None:
    count = int(env.get("GIT_CONFIG_COUNT") or 0)
    for key, value in settings.items():
        env[f"GIT_CONFIG_KEY_{count}"] = key
        env[f"GIT_CONFIG_VALUE_{count}"] = value
        count += 1
        env["GIT_CONFIG_COUNT"] = str(count)


@lru_cache(maxsize=128)
def _cached(directory: Path, env: tuple[tuple[str, str], ...], words: tuple[str, ...]) -> str:
    return Git(directory, **dict(env))(*words)
