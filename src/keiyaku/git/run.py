"""Running the git program."""

import os
import re
import subprocess
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from keiyaku.errors import Fault

# A caller inside a git hook or alias has these set for some other repository or index.
_LOCAL_VARIABLES = frozenset(
    """GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_COMMON_DIR GIT_DIR GIT_GRAFT_FILE GIT_INDEX_FILE
    GIT_IMPLICIT_WORK_TREE GIT_NAMESPACE GIT_OBJECT_DIRECTORY GIT_PREFIX GIT_SHALLOW_FILE
    GIT_WORK_TREE GIT_EXTERNAL_DIFF GIT_GLOB_PATHSPECS GIT_ICASE_PATHSPECS""".split()
)
# A relative hooks path or monitor would name a program in the tree that a worker wrote.
_OPTIONS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "--no-replace-objects")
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
        fixed = {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"}
        try:
            done = subprocess.run(
                ["git", "-C", self.directory, *_OPTIONS, *arguments],
                input=os.fsencode(stdin),
                capture_output=True,
                env=outside_git(os.environ) | fixed | self._env,
                start_new_session=not terminal,
                check=False,
            )
        except FileNotFoundError as error:
            raise Fault("no-git", "git is not on PATH", "install git 2.39 or newer") from error
        return GitResult(done.returncode, os.fsdecode(done.stdout), os.fsdecode(done.stderr))


@lru_cache(maxsize=32)
def _cached(directory: Path, env: tuple[tuple[str, str], ...], words: tuple[str, ...]) -> str:
    return Git(directory, **dict(env))(*words)
