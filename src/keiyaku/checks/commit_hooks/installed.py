"""Which hooks git would run for the user, and giving a checkout their untracked parts."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from keiyaku.git import config
from keiyaku.git.commits import SYMLINK
from keiyaku.git.run import Git
from keiyaku.git.trees import Tree
from keiyaku.git.untrusted import Untrusted
from keiyaku.world import World

_OWN = ".git/hooks"
_EXECUTABLE = "100755"
_USAGE_ERROR = 129
_FALSE = ("false", "no", "off", "0", "")


class Installed:
    """The user's hooks. What the target tracks of them counts as the target has it."""

    def __init__(self, world: World, target: Tree) -> None:
        self._root = world.root.resolve()
        self._git_dir = world.require_git().resolve()
        self._git = Git(self._git_dir)
        self._target = target
        self._settings = self._git.hook_settings()
        self._directory = config.hooks_directory(self._settings, self._root, self._git_dir)
        self._folder = self._name_of(self._directory)  # None if it is no part of the checkout.
        if self._directory == self._git_dir / "hooks":
            self._folder = _OWN
        self.files = {event: self._file(event) for event in config.COMMIT_HOOKS}
        self.named = {event: self._named(event) for event in config.COMMIT_HOOKS}

    def commands(self, event: str) -> list[list[str]]:
        """What git would start at the top of a checkout, in its order."""
        found = [["/bin/sh", "-c", f'{command} "$@"', command] for command in self.named[event]]
        if self.files[event]:
            found.append([os.path.join(".", self.files[event])])
        return found

    @property
    def starts(self) -> list[str]:
        """The files from which the hooks begin."""
        return [name for event in self.files for name in self.starts_of(event)]

    def starts_of(self, event: str) -> list[str]:
        file = self.files[event]
        if not file:
            return []
        found = []
        if self._folder and os.path.basename(self._folder) == "_":
            # Husky's own script starts the one of the same name in the directory above.
            found.append(os.path.join(os.path.dirname(self._folder), event))
        return [*found, file, self._name_of((self._directory / event).resolve()) or file]

    @property
    def folder(self) -> str:
        """The directory of hooks, if the checkout has one that holds nothing else."""
        if self._folder in (None, "."):
            return ""
        return self._folder.removesuffix("/_")

    @property
    def outside(self) -> list[Path]:
        """The directory that a sandbox must be shown, unless that would show it all of a home."""
        if self._folder or Path.home().resolve().is_relative_to(self._directory):
            return []
        return [self._directory]

    @property
    def programs(self) -> list[str]:
        """The hooks themselves, and the interpreter that `pre-commit install` wrote into them."""
        found = []
        for event, file in self.files.items():
            real = (self._directory / event).resolve()
            if file and not real.is_relative_to(self._root):
                found.append(str(real))
        return [*found, *filter(None, [self.pre_commits_python])]

    @property
    def pre_commits_python(self) -> str:
        for event in config.COMMIT_HOOKS:
            text = self.read(f"{_OWN}/{event}") or ""
            found = re.search(r"(?m)^INSTALL_PYTHON='?(/[^'\r\n]*)", text)
            if found and self._folder == _OWN:
                return found[1]
        return ""

    @property
    def call_pre_commit(self) -> bool:
        """A project may have that program's settings, and this user only hooks of their own."""
        texts = [self.read(name) or "" for name in self.starts]
        for commands in self.named.values():
            texts += commands
        return any(re.search(r"(?m)^[^#\n]*\bpre[-_]commit\b", text) for text in texts)

    def read(self, name: str) -> str | None:
        """The text of a file that takes part in a hook: the target's, or else the user's own."""
        if name in self._target.entries:
            return self._target.read(name)
        path = self._users(name)
        if not os.path.isfile(path):
            return None
        return path.read_bytes().decode(errors="replace")

    def furnish(self, room: Untrusted, tree: Path) -> None:
        """Setup has run the delivery's code in this checkout, so no link in it is followed."""
        if self._folder == _OWN:
            room.remove(f"{tree.name}/{_OWN}")
        for name in dict.fromkeys([*self._untracked_candidates(), *self.starts]):
            path = self._users(name)
            if os.path.isabs(name) or name in self._target.entries or not path.is_file():
                continue
            copy = f"{tree.name}/{name}"
            room.remove(copy)
            tracked = self._name_of(path.resolve())
            if tracked and tracked in self._target.entries:
                room.make_directory(os.path.dirname(copy))
                (tree / name).symlink_to(tree / tracked)
            elif not path.is_symlink() or os.access(path, os.X_OK):  # Others may lead to secrets.
                room.write(copy, path.read_bytes(), path.stat().st_mode & 0o777)

    def _untracked_candidates(self) -> Iterator[str]:
        if not self.folder:
            return
        top = self._users(self.folder)
        for path in top.rglob("*"):
            if path.suffix != ".sample" and not path.name.startswith(".env"):
                yield os.path.join(self.folder, path.relative_to(top))

    def _users(self, name: str) -> Path:
        if name.startswith(".git/"):
            return self._git_dir / name.removeprefix(".git/")
        return self._root / name

    def _name_of(self, path: Path) -> str | None:
        if path.is_relative_to(self._git_dir):
            return os.path.join(".git", path.relative_to(self._git_dir))
        if path.is_relative_to(self._root):
            return str(path.relative_to(self._root))
        return None

    def _file(self, event: str) -> str:
        """Its name within a checkout, or its absolute path. Git ignores one that cannot be run."""
        users = self._directory / event
        name = self._name_of(users.resolve()) or str(users)
        if self._folder:
            name = os.path.normpath(os.path.join(self._folder, event))
        mode, _ = self._target.entries.get(name, ("", ""))
        if mode in (_EXECUTABLE, SYMLINK):
            return name
        if os.path.isfile(users) and os.access(users, os.X_OK):
            return name
        return ""

    def _named(self, event: str) -> list[str]:
        """The commands that git's settings name, if this git is new enough to run them."""
        last = dict(self._settings)
        names: list[str] = []
        for key, value in self._settings:
            name, _, variable = key.rpartition(".")
            if variable == "event" and value in (event, ""):
                names = [each for each in names if each != name]
                if value:
                    names.append(name)
        if not names or self._git.attempt("hook", "list", event).code == _USAGE_ERROR:
            return []
        enabled = [name for name in names if last.get(f"{name}.enabled", "1").lower() not in _FALSE]
        return [last[f"{name}.command"] for name in enabled if f"{name}.command" in last]
