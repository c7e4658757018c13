"""The files that the user's own settings for an agent refer to: scripts, imports and links.

Only the user's files lead to a grant. What a worker or a project could have written is not read,
and no path through it is followed. A credential is never opened this way.
"""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from string import Template

from keiyaku.akuma.providers.base import Footprint
from keiyaku.akuma.providers.programs import home_directory
from keiyaku.sandbox import credentials, rules
from keiyaku.sandbox.model import Rule
from keiyaku.system.patterns import lazy_pattern

# A directory with one of these is a program, whose script needs the files around it.
_MANIFESTS = ("package.json", "pyproject.toml", "pyvenv.cfg", ".claude-plugin")
_CODE = lazy_pattern(r"(?ms)^\s*```.*?^\s*```|`[^`\n]*`")
_IMPORT = lazy_pattern(r"(?:^|\s)@((?:\\ |[^\s#])+)")


class References:
    def __init__(
        self, footprint: Footprint, env: Mapping[str, str], untrusted: Sequence[Path]
    ) -> None:
        self.readable: list[Path] = []
        self.through_home: list[Path] = []  # Those of them that are sought under $HOME.
        self.hidden: list[Path] = []
        self.programs: list[str] = []  # These need their interpreters and installs too.
        self._footprint = footprint
        self._env = env
        self._home = home_directory(env)
        self._untrusted = untrusted
        self._followed: set[Path] = set()
        for path in footprint.readonly:
            for link in links_in(path):
                if self._may_open(link):
                    self.readable.append(link.resolve())
                    self.readable.append(link)
        for command in footprint.commands:
            self._follow_command(command)
        for path in footprint.instructions:
            for file in (path, *path.glob("**/*.md")):
                self._follow_imports(file)

    def _follow_command(self, command: str) -> None:
        for word in _words(command):
            text = Template(word).safe_substitute(self._env)
            path = self._absolute(text)
            if path and os.path.exists(path):
                self._open_program(path, through_home=not word.startswith("/"))
            elif word != command and len(word.split()) > 1:  # As in `sh -c "..."`.
                self._follow_command(word)

    def _open_program(self, path: Path, through_home: bool) -> None:
        if not self._may_open(path):
            return
        if path.is_file():
            self._open(path, through_home)
            self.programs.append(str(path))
        for place in {path, path.resolve()}:
            directory = self._directory_of_program(place)
            if directory and self._may_open(directory):
                self._open(directory, through_home)
                self.hidden += directory.glob(".env*")

    def _directory_of_program(self, path: Path) -> Path | None:
        for directory in (path, *path.parents):
            if directory.parent in self._footprint.private and directory.is_dir():
                return directory
            if self._home not in directory.parents:
                return None
            if any(os.path.exists(directory / name) for name in _MANIFESTS):
                return directory
        return None

    def _follow_imports(self, file: Path) -> None:
        if not os.path.isfile(file) or file in self._followed or not self._may_open(file):
            return
        self._followed.add(file)
        text = ""
        with suppress(OSError):
            text = file.read_text(encoding="utf-8", errors="replace")
        for name in _IMPORT.findall(_CODE.sub("", text)):
            name = name.replace("\\ ", " ")
            # An agent may take a relative name from beside a link, or from beside its target.
            for base in {file.parent, file.resolve().parent}:
                path = self._absolute(name) or Path(os.path.normpath(base / name))
                if os.path.isfile(path) and self._may_open(path):
                    self._open(path, through_home=not name.startswith("/"))
                    self._follow_imports(path)

    def _absolute(self, text: str) -> Path | None:
        if text.startswith("~/"):
            text = f"{self._home}{text[1:]}"
        if not text.startswith("/"):
            return None
        return Path(os.path.normpath(text))

    def _open(self, path: Path, through_home: bool) -> None:
        self.readable.append(path)
        if through_home:
            self.through_home.append(path)

    def _may_open(self, path: Path) -> bool:
        settled, links = rules.settle([Rule("read", path)])
        if not settled:
            return False
        (real,) = settled
        for step in (real, *links):
            if any(step.is_relative_to(directory) for directory in self._real_untrusted):
                return False
        if real.is_relative_to("/proc") or real.is_relative_to("/dev"):
            return False
        if any(directory.resolve().is_relative_to(real) for directory in self._footprint.private):
            return False
        for secret in self._secrets:
            if real.is_relative_to(secret) or secret.is_relative_to(real):
                return False
        return True

    @cached_property
    def _real_untrusted(self) -> list[Path]:
        return [directory.resolve() for directory in self._untrusted]

    @cached_property
    def _secrets(self) -> list[Path]:
        known = credentials.paths(self._env) - set(self._footprint.private)
        known.update(self._footprint.hidden, self._footprint.rewritten)
        return [path.resolve() for path in known if os.path.exists(path)]


def links_in(directory: Path) -> list[Path]:
    """The links directly in a directory. Deeper ones may be a plugin's, not the user's."""
    try:
        with os.scandir(directory) as entries:
            return [Path(entry.path) for entry in entries if entry.is_symlink()]
    except OSError:
        return []


def _words(command: str) -> Iterator[str]:
    """The words of a shell command, apart from the files that it sends its output to."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    previous = ""
    with suppress(ValueError):  # A quotation is not closed, which the agent will report.
        for word in lexer:
            if not previous.endswith(">"):
                yield re.sub(r"^[-\w]+=", "", word)
            previous = word
