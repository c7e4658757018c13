"""An agent's own directories in a sandbox's private home, with the user's settings in them.

Each of `Footprint.private` is a directory in the worker's state, to which a link in the private
home leads. The user's settings are links in there, to files that can only be read. Where the back
end can remap paths they are mounted instead, so that the worker cannot take them away either.
"""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from keiyaku.akuma.providers.base import Footprint
from keiyaku.akuma.providers.programs import home_directory
from keiyaku.akuma.supervisor.references import References, links_in
from keiyaku.sandbox import private
from keiyaku.sandbox.model import Needs, Rule
from keiyaku.system.files import write_atomically

_XDG_DEFAULTS = {
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}
HOME_VARIABLES = ("HOME", *_XDG_DEFAULTS)


class AgentHome:
    def __init__(
        self, footprint: Footprint, state: Path, home: Path, user_env: Mapping[str, str]
    ) -> None:
        self._footprint = footprint
        self._state = state
        self._home = home
        self._user_env = user_env
        self.programs: list[str] = []  # Those that the user's settings run, once it is furnished.

    def own_directory(self, directory: Path) -> Path:
        """Where the worker keeps what it has in the place of one of `Footprint.private`."""
        # By its last two names, which tell ~/.config/x from ~/.local/share/x under any home.
        parent = ""
        if directory.parent.name in (".config", "share", "state"):
            parent = directory.parent.name
        return self._state / "private" / f"{parent}-{directory.name}"

    def put(self, path: Path, content: bytes) -> None:
        name = self._name_in_state(path)
        if name:
            private.write_file(self._state, name, content)
            return
        name = self._name_in_home(path)
        assert name, f"{path} is in neither a private directory nor the home"
        private.write_file(self._home, name, content)

    def furnish(self, scratch: Path, untrusted: Sequence[Path], can_remap: bool) -> Needs:
        """Make the agent's directories, and say what the sandbox must add to them.

        `scratch` is a directory that the sandbox can read, and cannot write.
        """
        footprint = self._footprint
        self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
        references = References(footprint, self._user_env, untrusted)
        self.programs = references.programs
        named = [*footprint.readonly, *footprint.shared]
        present = [path for path in named if os.path.exists(path)]
        for path in set(named) - set(present):
            self._remove_leftover(path)
        # Each path that the agent looks for, with the file that it finds there.
        shown = {path: path for path in _outermost([*present, *references.through_home])}
        for number, (path, content) in enumerate(footprint.rewritten.items()):
            shown[path] = scratch / f"rewritten-{number}"
            write_atomically(shown[path], content, 0o400, durable=False)
        readable = {*present, *references.readable} - footprint.rewritten.keys()
        rules = [Rule("read", path) for path in readable]
        rules += [Rule("hide", path) for path in references.hidden]

        home_links = {}
        env: dict[str, str] = {}
        for directory in footprint.private:
            own = self.own_directory(directory)
            inside = {path: shown[path] for path in shown if directory in path.parents}
            self._make_own(directory, inside)
            # It may lie in a directory that the worker is given, and its settings run outside.
            if not directory.is_relative_to(self._state):
                rules.append(Rule("hide", directory))
            env |= self._variables_that_name(directory)
            name = self._name_in_home(directory)
            if can_remap:
                rules += _mounts(own, own, directory, inside)
            if name and can_remap:
                _make_directory(self._home, self._home / name)
                rules += _mounts(self._home / name, own, directory, inside)
            elif name:
                home_links[name] = own
        for path, source in shown.items():
            name = self._name_in_home(path)
            if name and not self._name_in_state(path):
                home_links[name] = source
        return Needs(rules=rules, home_links=home_links, env=env)

    def _make_own(self, directory: Path, inside: Mapping[Path, Path]) -> None:
        own = self.own_directory(directory)
        _make_directory(self._state, own)
        links = {}
        for path, source in inside.items():
            links[str(own.relative_to(self._state) / path.relative_to(directory))] = source
        private.furnish_home(self._state, [Needs(home_links=links)])

    def _remove_leftover(self, path: Path) -> None:
        """Remove the link, or the empty mount point, of a file that the user no longer has."""
        name = self._name_in_state(path)
        if not name or not os.path.lexists(self._state / name):
            return
        with private.opened(self._state, Path(name).parent.parts) as parent, suppress(OSError):
            status = os.stat(path.name, dir_fd=parent, follow_symlinks=False)
            if stat.S_ISLNK(status.st_mode) or status.st_size == 0:
                os.unlink(path.name, dir_fd=parent)

    def _variables_that_name(self, directory: Path) -> dict[str, str]:
        """Such as $CLAUDE_CONFIG_DIR, which must lead to the worker's own directory."""
        found = {}
        for name, value in self._user_env.items():
            if name not in HOME_VARIABLES and os.path.normpath(value) == str(directory):
                found[name] = str(self.own_directory(directory))
        return found

    def _name_in_state(self, path: Path) -> str | None:
        for directory in self._footprint.private:
            if directory in path.parents:
                inside = self.own_directory(directory) / path.relative_to(directory)
                return str(inside.relative_to(self._state))
        return None

    def _name_in_home(self, path: Path) -> str | None:
        for variable, default in _XDG_DEFAULTS.items():
            base = self._user_env.get(variable)
            if base and path.is_relative_to(base):
                return str(default / path.relative_to(base))
        home = home_directory(self._user_env)
        if home in path.parents:
            return str(path.relative_to(home))
        return None


def _make_directory(root: Path, directory: Path) -> None:
    with private.opened(root, directory.relative_to(root).parts):
        pass


def _outermost(paths: Sequence[Path]) -> list[Path]:
    unique = set(paths)
    return sorted(path for path in unique if unique.isdisjoint(path.parents))


def _mounts(at: Path, own: Path, directory: Path, inside: Mapping[Path, Path]) -> Iterator[Rule]:
    yield Rule("replace-writable", at, own)
    for path, source in inside.items():
        # A relative link leads to the right place only from its real directory.
        if all(link.readlink().is_absolute() for link in links_in(path)):
            yield Rule("replace", at / path.relative_to(directory), source.resolve())
