"""What one sandbox is given for its tools, and the limits on what may be given.

Paths are plain strings here. A long PATH leads to thousands, and `Path` is too slow for that.
"""

import os
import stat
from pathlib import Path

from keiyaku import settings
from keiyaku.sandbox import credentials, policy, private
from keiyaku.sandbox.model import Needs, Room, Rule
from keiyaku.sandbox.rules import MOST_LINKS
from keiyaku.system.text import MIB

_BARE_IN_HOME = """
    .local .local/share .local/state .local/opt .config .cache .cargo .m2 .gradle Library
    Documents Desktop Downloads
""".split()
_XDG = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR")
_SYSTEM = tuple(f"{path}/" for path in policy.SYSTEM_DIRECTORIES)


class Outfit:
    def __init__(self, room: Room) -> None:
        self.room = room
        self.user_home = str(room.user_home)
        self.env: dict[str, str] = {}
        self.home_links: dict[str, Path] = {}
        self.home_files: dict[str, bytes] = {}
        self._rules: dict[str, Rule] = {}
        self._shown: tuple[str, ...] = ()
        self._homes = tuple(f"{home}/" for home in credentials.homes(room.user_env))
        self._other_checkouts = tuple(f"{path}/" for path in policy.other_checkouts(room.world))
        self._real: dict[str, str | None] = {"/": "/"}
        self._to_list: set[str] = set()
        self._opened = settings.openings(room.world)
        untrusted = policy.untrusted_directories(room.world, room.grant)
        self._untrusted = tuple(os.path.realpath(path).rstrip("/") + "/" for path in untrusted)
        self._archetypes = os.path.realpath(room.world.home / "akuma") + "/"
        self._credentials = tuple(f"{path}/" for path in credentials.names(room.user_env))
        self._bare = _bare_directories(room)

    def needs(self) -> Needs:
        for directory in sorted(self._to_list):
            self._show_only_names(directory)
        return Needs(
            rules=list(self._rules.values()),
            home_links=self.home_links,
            home_files=self.home_files,
            env=self.env,
        )

    def place(self, variable: str, default: str) -> str:
        """The user's directory that a variable names, or else `default` in the user's home."""
        return self.room.user_env.get(variable) or f"{self.user_home}/{default}"

    def is_untrusted(self, real: str) -> bool:
        """Whether a worker, or the author of a cloned project, could have written it."""
        inside = f"{real}/"
        if inside.startswith(self._archetypes) or self._archetypes.startswith(inside):
            return inside.startswith(self._untrusted[1:])
        return inside.startswith(self._untrusted)

    def is_bare(self, real: str) -> bool:
        """Whether it is a directory such as ~/.local, which holds things of every kind."""
        return real in self._bare or f"{real}/" in self._credentials

    def is_among_credentials(self, real: str) -> bool:
        return f"{real}/".startswith(self._credentials)

    def is_shown(self, real: str) -> bool:
        inside = f"{real}/"
        if inside.startswith(self._shown):
            return True
        return inside.startswith(_SYSTEM) and not inside.startswith(self._homes)

    def resolve(self, path: str, links_left: int = MOST_LINKS) -> str | None:
        """The real path. None if it is missing, or the way to it crosses an untrusted place."""
        if not path.startswith("/") or "\0" in path:
            return None
        if path not in self._real:
            self._real[path] = self._resolve_last_name(path, links_left)
        return self._real[path]

    def show(self, path: str) -> str | None:
        """Let a file or a directory be read, if that is safe. Returns its real path if so."""
        real = self.resolve(path)
        if real is None or self.is_bare(real):
            return None
        # A path with links in it gets a rule even so, for the links must be there as well.
        if real != path or not self.is_shown(real):
            self._rules.setdefault(path, Rule("read", Path(path)))
            self._shown += (f"{real}/",)
        return real

    def show_in_other_checkout(self, directory: str) -> None:
        """Show a part of one of the user's own worktrees, but nothing that it leads to."""
        is_part = directory.startswith(self._other_checkouts)
        if is_part and os.path.realpath(directory) == directory:
            self._rules[directory] = Rule("read", Path(directory))

    def hide(self, path: str) -> None:
        real = self.resolve(path)
        if real:
            self._rules[real] = Rule("hide", Path(real))

    def let_list(self, real: str) -> None:
        """Let a directory be listed, though only some of what it holds is shown."""
        if not self.room.can_remap:  # Bubblewrap makes a directory that holds just those.
            self._to_list.add(real)

    def read(self, path: str) -> str | None:
        """The text of one of the user's own files."""
        real = self.resolve(path)
        if real is None:
            return None
        try:
            return first_bytes(real, MIB).decode()
        except UnicodeDecodeError:
            return None

    def link_to_cache(self, name: str, place: str) -> None:
        """Have a directory of the private home be one in the cache."""
        with private.opened(self.room.cache, place.split("/")):
            self.home_links[name] = self.room.cache / place

    def _show_only_names(self, directory: str) -> None:
        granted = {Path(path).expanduser().resolve() for path in self._opened.readable}
        granted.update(rule.path.resolve() for rule in self.room.grant.needs.rules)
        granted.update(path.resolve() for path in policy.own_install())
        if self.is_shown(directory) or any(map(Path(directory).is_relative_to, granted)):
            return
        self._rules[directory] = Rule("read", Path(directory))
        for name in names_in(directory):
            path = f"{directory}/{name}"
            if self.resolve(path) == path and not self.is_shown(path) and Path(path) not in granted:
                self.hide(path)

    def _resolve_last_name(self, path: str, links_left: int) -> str | None:
        directory, _, name = path.rpartition("/")
        parent = self.resolve(directory or "/", links_left)
        if parent is None or name in ("", "."):
            return parent
        if name == "..":
            return os.path.dirname(parent)
        step = f"{parent.rstrip('/')}/{name}"
        if self.is_untrusted(step):
            return None
        try:
            if not stat.S_ISLNK(os.lstat(step).st_mode):
                return step
            target = os.readlink(step)
        except OSError:
            return None
        if links_left == 0:
            return None
        return self.resolve(os.path.join(parent, target), links_left - 1)


def first_bytes(path: str, size: int) -> bytes:
    """Nothing if it is a link or cannot be read. A named pipe does not make this wait."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except OSError:
        return b""
    try:
        return os.read(descriptor, size)
    except OSError:
        return b""
    finally:
        os.close(descriptor)


def names_in(directory: str) -> list[str]:
    try:
        return sorted(os.listdir(directory))
    except OSError:
        return []


def _bare_directories(room: Room) -> set[str]:
    named = ["/tmp", "/var/tmp", "/run", "/mnt", "/media", "/srv"]
    named += [str(room.world.root), str(room.world.home)]
    named += [room.user_env.get(name) or "/" for name in (*_XDG, "TMPDIR", "CARGO_HOME")]
    for home in credentials.homes(room.user_env):
        named += [f"{home}/{name}" for name in _BARE_IN_HOME]
    found = {"/"}
    for path in named:
        if os.path.islink(path) or not os.path.isabs(path):
            path = os.path.realpath(path)
        path = path.rstrip("/")
        while path and path not in found:
            found.add(path)
            path = os.path.dirname(path)
    return found
