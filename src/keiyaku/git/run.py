"""Running the git program."""

import os
import re
import subprocess
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from keiyaku.errors import Fault

# A caller inside a git hook or alias has these set for some other repository or index.
_LOCAL_VARIABLES = frozenset(
    f"GIT_{name}"
    for name in (
        *("ALTERNATE_OBJECT_DIRECTORIES", "COMMON_DIR", "DIR", "GRAFT_FILE", "INDEX_FILE"),
        *("IMPLICIT_WORK_TREE", "NAMESPACE", "OBJECT_DIRECTORY", "PREFIX", "SHALLOW_FILE"),
        *("WORK_TREE", "EXTERNAL_DIFF", "GLOB_PATHSPECS", "ICASE_PATHSPECS"),
    )
)
# A relative hooks path or monitor would name a program in the tree that a worker wrote.
_OPTIONS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "--no-replace-objects")
_OBJECT_ID = r"[0-9a-f]{40}([0-9a-f]{24})?(\^\{tree\})?"


class GitError(Fault):
    def __init__(self, arguments: tuple[str, ...], stderr: str) -> None:
        super().__init__("git", f"git {arguments[0]} failed: {stderr.strip()}")


def outside_git(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name not in _LOCAL_VARIABLES}


class Git:
    """Git in one directory. Output is decoded as file names are, so any path survives."""

    def __init__(self, directory: Path, **env: str) -> None:
        self.directory = directory
        self._env = env

    def using(self, **env: str) -> "Git":
        return Git(self.directory, **self._env | env)

    def configured(self, settings: Mapping[str, str]) -> "Git":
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
        """The output of a command on `objects`. What is true of ids stays so, and is remembered."""
        if not all(re.fullmatch(_OBJECT_ID, name) for name in objects):
            return self(*asking, *objects)
        return _remembered(self.directory, tuple(self._env.items()), (*asking, *objects))

    def ask(self, *arguments: str) -> str | None:
        """The output of a command that says no with status 1, or None for no."""
        code, stdout, stderr = self.attempt(*arguments)
        if code not in (0, 1):
            raise GitError(arguments, stderr)
        return None if code else stdout.removesuffix("\n")

    def attempt(
        self, *arguments: str, stdin: str = "", terminal: bool = True
    ) -> tuple[int, str, str]:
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
        return done.returncode, os.fsdecode(done.stdout), os.fsdecode(done.stderr)


@lru_cache(maxsize=32)
def _remembered(directory: Path, env: tuple[tuple[str, str], ...], words: tuple[str, ...]) -> str:
    return Git(directory, **dict(env))(*words)
