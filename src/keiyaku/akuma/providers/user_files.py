"""What the user's own settings for an agent name: files, programs and variables.

Nothing that a project or a worker wrote may be passed to this module.
"""

import glob
import os
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from string import Template

from keiyaku.akuma.providers import loose_json
from keiyaku.akuma.providers.programs import home_directory
from keiyaku.system.patterns import lazy_pattern
from keiyaku.system.secrets import names_a_model_key

_ASSIGNMENT = lazy_pattern(
    r"""(?m)^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*("(?:\\.|[^"\\])*"|'[^']*'|.*).*$"""
)


class NamedFiles:
    """Collects paths from settings, as `Footprint.readonly` and `Footprint.commands`."""

    def __init__(self, root: Path, env: Mapping[str, str], hidden: Sequence[Path]) -> None:
        self.paths: list[Path] = []
        self.readonly: list[Path] = []
        self.commands: list[str] = []
        self._root = root
        self._home = home_directory(env)
        self._hidden = hidden

    def add(self, names: Iterable[str], base: Path | None) -> None:
        """Each is a path or a glob, which may start with ~ or be relative to a `base`."""
        for name in names:
            if name.startswith("~/"):
                name = f"{self._home}{name[1:]}"
            if base:
                name = str(base / name)
            if not os.path.isabs(name):
                continue
            for found in glob.glob(os.path.normpath(name)):
                self._add_path(Path(found))

    def _add_path(self, path: Path) -> None:
        self.paths.append(path)
        if self._root in path.parents or path.is_dir():
            if self._may_show(path):
                self.readonly.append(path)
        elif self._home in path.parents:  # In this form it is found under the private home too.
            self.commands.append(shlex.quote(f"~/{path.relative_to(self._home)}"))
        else:
            self.commands.append(shlex.quote(str(path)))

    def _may_show(self, path: Path) -> bool:
        real = path.resolve()
        for guarded in (self._home, self._root, *self._hidden):
            if guarded.resolve().is_relative_to(real):
                return False
        if any(real.is_relative_to(guarded.resolve()) for guarded in self._hidden):
            return False
        # A worker could have put a link in a checkout, to lead anywhere.
        for step in (path, *path.parents):
            if step.is_symlink() and self._is_in_a_checkout(step):
                return False
        return True

    def _is_in_a_checkout(self, path: Path) -> bool:
        for directory in path.parents:
            if directory in (self._home, self._root):
                return False
            if os.path.lexists(directory / ".git"):
                return True
        return False


def texts(value: object) -> list[str]:
    """A setting that is a string or a list of strings, as a list. Any other shape is ignored."""
    if not isinstance(value, list):
        value = [value]
    return [item for item in value if isinstance(item, str) and item]


def commands_in(settings: object) -> list[str]:
    """Every `command` with its `args`, at any depth: hooks, MCP servers, formatters and so on."""
    found = []
    if isinstance(settings, list):
        for item in settings:
            found += commands_in(item)
    table = loose_json.table(settings)
    if table.get("enabled") is False:
        return []
    command = table.get("command")
    if isinstance(command, str):
        found.append(f"{command} {shlex.join(texts(table.get('args')))}")
    elif isinstance(command, list):
        found.append(shlex.join(texts(command)))
    for value in table.values():
        found += commands_in(value)
    return found


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


def read_env_file(path: Path, env: Mapping[str, str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in _ASSIGNMENT.findall(read_text(path)):
        if value.startswith("'"):
            found[name] = value[1:-1]
            continue
        if value.startswith('"'):
            value = value[1:-1]
        else:
            value = re.sub(r"\s+#.*", "", value).strip()
        found[name] = Template(value).safe_substitute({**env, **found})
    return found


def env_file_for_worker(path: Path, keys: Collection[str], withheld: Collection[str]) -> bytes:
    """A .env file with no model's key but `keys`, and no proxy to displace the sandbox's own."""

    def kept(assignment: re.Match[str]) -> str:
        name = assignment[1]
        if name in withheld or name.lower().endswith("_proxy"):
            return ""
        if names_a_model_key(name) and name not in keys:
            return ""
        return assignment[0]

    return _ASSIGNMENT.sub(kept, read_text(path)).encode()
