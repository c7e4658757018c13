"""Finding the paths in a failure's output that the sandbox hides, or keeps read-only.

A process chooses these paths, so they are only ever looked up here, and never opened.
"""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from keiyaku.sandbox import credentials, rules
from keiyaku.sandbox.model import Policy, Room
from keiyaku.sandbox.policy import SYSTEM_SECRETS

MOST_LINES = 200
MOST_PATHS_IN_A_LINE = 8
LINES_OF_CONTEXT = 8  # A traceback shows that it was a write some lines above the error.

_ABSENT = (
    r"no such file|ENOENT|not found|(does not|doesn't) exist|nonexistent|can(not|'t) (find|open)"
    r"|could not (find|open|read)|unable to (find|open|read|access)|cannot connect|FileNotFound"
)
_DENIED = r"permission denied|operation not permitted|EACCES|EPERM"
_READ_ONLY = r"read-only file system|EROFS"
_ANY_FAILURE = f"{_ABSENT}|{_DENIED}|{_READ_ONLY}"
_WRITING = r"\b(create|touch|mkdir|write|writing|remove|unlink)\b"
_WRITING_IN_PYTHON = r"in (write_text|write_bytes|mkdir|makedirs)$|open\(.*, ?['\"][wax]b?['\"]"
_SHELLS_OWN_ERROR = r"\S+: line \d+: /"
_PATH_START = r"(?:(?<![\w/.~:-])|(?<=file://)|(?<=unix://))(?:/(?!/)|~/|\.\./)"
_CLOSING_QUOTES = {"'": "'", '"': '"', "`": "'`", "\u2018": "\u2019"}
_NOT_FILES = ("/proc", "/sys", "/dev")


def explain(lines: Sequence[str], room: Room, policy: Policy) -> Iterator[str]:
    failures = [number for number, line in enumerate(lines) if _has(_ANY_FAILURE, line)]
    if not failures:
        return
    view = _View(room, policy)
    for number in failures[-MOST_LINES:]:
        line = lines[number]
        above = lines[max(number - LINES_OF_CONTEXT, 0) : number]
        for spellings in _spellings(line):
            wall = view.wall(spellings, line, above)
            if wall:
                yield wall


def _has(pattern: str, text: str) -> bool:
    return bool(re.search(pattern, text, re.IGNORECASE))


def _spellings(line: str) -> Iterator[list[str]]:
    """For each path in the line, the ways to read it, the longest first: it may hold spaces."""
    starts = [found.start() for found in re.finditer(_PATH_START, line)]
    for start in starts[:MOST_PATHS_IN_A_LINE]:
        rest = line[start:]
        # A line often begins with the name of the program that complains.
        if start == 0 and re.match(rf"(?i)[^ :]+:(?! ({_ANY_FAILURE}))", rest):
            continue
        closing = _CLOSING_QUOTES.get(line[start - 1 : start])
        if closing:
            yield [re.split(f"[{closing}]", rest)[0]]
        else:
            word = re.split(r"[\s'\"]", rest)[0].rstrip(":,;.)]")
            yield [re.split(r": | \(", rest)[0], word]


class _View:
    """This machine's files, as one sandbox sees them."""

    def __init__(self, room: Room, policy: Policy) -> None:
        self._room = room
        self._workdir = policy.workdir
        self._rules, _ = rules.settle(policy.rules)
        self._home = room.home.resolve()
        world = room.world
        envs = (os.environ, room.user_env)
        secrets = [*credentials.paths(*envs), *map(Path, SYSTEM_SECRETS)]
        self._secrets = {_real(path) for path in secrets}
        self._guarded = {_real(rule.path) for rule in policy.rules if rule.kind == "protect"}
        hidden = {_real(rule.path) for rule in policy.rules if rule.kind == "hide"}
        self._hidden = hidden
        # What else a rule hides is Keiyaku's own, or a hidden check's.
        self._ours = hidden - self._secrets - credentials.homes(*envs)
        self._ours |= {_real(world.home), _real(world.state)}
        self._guarded |= {_real(world.project), _real(world.git_dir or world.state)}

    def wall(self, spellings: Sequence[str], line: str, above: Sequence[str]) -> str | None:
        places = [self._locate(spelling) for spelling in spellings]
        existing = [each for each in places if os.path.exists(self._outside(each))]
        place = (existing or places[-1:])[0]
        path = self._outside(place)
        if not str(path).isprintable() or _is_in(path, [*self._ours, *map(Path, _NOT_FILES)]):
            return None
        if place != path:  # It looked in its private home, where it may write what it likes.
            if existing and _has(_ABSENT, line):
                return self._to_read(path)
            return None

        words = line
        for spelling in reversed(spellings):
            words = words.replace(spelling, "")
        # Bubblewrap never answers "permission denied", and the other back ends always do.
        is_denied = not self._room.can_remap and _has(_DENIED, words)
        is_read_only = self._room.can_remap and _has(_READ_ONLY, words)
        if self._is_visible(path):
            if is_denied or is_read_only:
                return self._to_write(path)
            return None
        is_write = is_read_only or _has(_WRITING, words)
        is_write = is_write or any(re.search(_WRITING_IN_PYTHON, each) for each in above)
        if not self._room.can_remap and not is_denied and _has("no such file|ENOENT", words):
            return None
        if is_write or (is_denied and not existing):
            return self._to_write(path)
        if existing:
            return self._to_read(path)
        # A shell says no more than this of a redirection into a directory that it cannot see.
        if re.match(_SHELLS_OWN_ERROR, line) and self._is_hidden_directory(path.parent):
            return self._to_write(path)
        return None

    def _is_hidden_directory(self, path: Path) -> bool:
        return self._room.can_remap and os.path.isdir(path) and not self._is_visible(path)

    def _locate(self, spelling: str) -> Path:
        if spelling.startswith("~/"):
            return _real(self._home / spelling[2:])
        return _real(self._workdir / spelling)

    def _outside(self, place: Path) -> Path:
        """What the process would have found in place of this path, had it not been confined."""
        if place.is_relative_to(self._home) and not os.path.lexists(place):
            return _real(self._room.user_home / place.relative_to(self._home))
        return place

    def _is_visible(self, path: Path) -> bool:
        rule = rules.deciding(self._rules, path)
        if rule is None or rule.kind == "hide":
            return False
        if rule.kind == "replace-writable" and rule.source:  # Such as its own /tmp.
            inside = rule.source / _nearest_existing(path, rule.path).relative_to(rule.path)
            return os.path.lexists(inside)
        return True

    def _to_read(self, path: Path) -> str | None:
        if not os.access(path, os.R_OK) or path == _real(self._room.user_home) or not path.name:
            return None
        what = "a path that it looked for"
        if _is_in(path, list(self._secrets)):
            what = "a path that holds your credentials"
        command = f"keiyaku allow --read {shlex.quote(str(path))}"
        return f"the sandbox hides {what}. To allow it: {command}"

    def _to_write(self, wanted: Path) -> str | None:
        path = _nearest_existing(wanted, Path("/"))
        rule = rules.deciding(self._rules, path)
        if rules.can_write(rule) and self._is_visible(wanted):
            return None
        if not os.access(path, os.W_OK) or _is_in(path, list(self._guarded)):
            return None
        if self._room.grant.sealed or not self._may_open_for_writing(path):
            return f"the sandbox does not let this process write in {shlex.quote(str(path))}"
        command = f"keiyaku allow --write {shlex.quote(str(path))}"
        return f"the sandbox refused a write. To allow it: {command}"

    def _may_open_for_writing(self, path: Path) -> bool:
        """`keiyaku allow` refuses these, and only bubblewrap can guard a part of what it opens."""
        world = self._room.world
        beneath = [_real(world.home), _real(world.root), _real(self._room.user_home)]
        if not self._room.can_remap:
            beneath += [each for each in self._hidden | self._guarded if each != path]
        return not any(each.is_relative_to(path) for each in beneath)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _is_in(path: Path, directories: Sequence[Path]) -> bool:
    return any(path.is_relative_to(directory) for directory in directories)


def _nearest_existing(path: Path, top: Path) -> Path:
    while path != top and not os.path.exists(path):
        path = path.parent
    return path
