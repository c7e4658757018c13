"""The user's git directory, read-only and without credentials.

Git replaces `config`, `HEAD`, `index` and `packed-refs` by renaming, which ends a mount or a grant
on them. So the process gets a directory with copies of those files, and the real directories that
lie beside them. Bubblewrap shows it in the real one's place. Elsewhere a `git` script that comes
first on PATH points git to it.
"""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from keiyaku.git import config
from keiyaku.git.config import Setting
from keiyaku.git.discover import MIRROR_VARIABLE, linked_worktrees
from keiyaku.git.run import Git
from keiyaku.git.untrusted import Untrusted
from keiyaku.sandbox.git_view import user_settings
from keiyaku.sandbox.model import Needs, Room, Rule
from keiyaku.system.files import remove_tree

_COPIED = ("HEAD", "index", "packed-refs", "shallow", "commondir", "gitdir", "MERGE_HEAD")
_SHOWN = ("objects", "refs", "reftable", "logs", "info", "lfs")
_CONFIGURATION = ("config", "config.worktree")
MOST_ALTERNATES = 5  # Git follows them no deeper.


class Mirror:
    def __init__(self, room: Room, git_dir: Path) -> None:
        self._room = room
        self._git_dir = git_dir
        self._place = room.grant.place.resolve() / f"git-{os.urandom(4).hex()}"
        self._top = self._place / "mirror"
        self._rules: list[Rule] = []
        self._directories: list[Path] = []
        self._versions: dict[Path, str] = {}

    def make(self, settings: list[Setting]) -> Needs:
        room = self._room
        own = [each for each in settings if each.is_the_repositorys]
        if not room.can_remap:
            # To look into a submodule, git would start itself there without the script.
            own.append(Setting("local", "", "diff.ignoresubmodules", "dirty"))
        self._add(self._git_dir, own)
        self._add_worktrees()
        self.refresh()
        if room.can_remap:
            self._copy_of(room.world.state).mkdir()  # A place for the rules about Keiyaku's state.
            return Needs(rules=[Rule("replace", self._git_dir, self._top), *self._rules])
        rules = [Rule("read", self._git_dir), Rule("protect", self._git_dir), *self._rules]
        rules.append(Rule("read", self._place))
        env = {MIRROR_VARIABLE: "\n".join(map(str, (self._top, room.world.root, self._git_dir)))}
        return Needs(rules=rules, env=env, first_on_path=[self._write_script()])

    def refresh(self) -> None:
        for directory in self._directories:
            real = Untrusted(directory)
            for name in real.names():
                if name in _COPIED or name.startswith("sharedindex."):
                    self._copy_if_changed(real, name)
            if not real.version("MERGE_HEAD"):
                (self._copy_of(directory) / "MERGE_HEAD").unlink(missing_ok=True)

    def remove(self) -> None:
        remove_tree(self._place)

    def _copy_of(self, path: Path) -> Path:
        return self._top / path.relative_to(self._git_dir)

    def _copy_if_changed(self, real: Untrusted, name: str) -> None:
        version = real.version(name)
        if self._versions.get(real.root / name) == version:
            return
        with suppress(FileNotFoundError), real.open(name) as file:
            time_ns = os.fstat(file.fileno()).st_mtime_ns
            Untrusted(self._copy_of(real.root)).write(name, file.read(), time_ns=time_ns)
            self._versions[real.root / name] = version

    def _add(self, directory: Path, settings: list[Setting] | None = None) -> None:
        """Mirror one git directory, with those of its submodules."""
        copy = self._copy_of(directory)
        copy.mkdir(parents=True, exist_ok=True)
        self._directories.append(directory)
        if settings is None:
            self._add_configuration(directory)
        else:
            (copy / "config").write_bytes(config.harmless_text(user_settings.usable(settings)))
        for name in _SHOWN:
            self._show(directory / name)
        self._rules += _lenders(directory / "objects", self._git_dir, MOST_ALTERNATES)
        for name in ("modules", "keiyaku-modules"):
            for submodule in _git_directories(directory / name):
                self._add(submodule)

    def _add_configuration(self, directory: Path) -> None:
        for file in (directory / name for name in _CONFIGURATION):
            if not _has_content(file):
                continue
            settings = config.read(Git(Path("/")), "--file", str(file))
            self._copy_of(file).write_bytes(config.harmless_text(user_settings.usable(settings)))
            if not self._room.can_remap:
                self._rules.append(Rule("hide", file))

    def _show(self, directory: Path) -> None:
        if not directory.is_dir():
            return
        copy = self._copy_of(directory)
        if directory.is_symlink() or not self._room.can_remap:
            copy.symlink_to(directory.resolve())
            self._rules.append(Rule("read", directory.resolve()))
        else:
            copy.mkdir()
            self._rules += [Rule("read", directory), Rule("protect", directory)]

    def _add_worktrees(self) -> None:
        """Most have no settings of their own, and are seen as they are, also if they come later."""
        room = self._room
        if room.can_remap:
            (self._git_dir / "worktrees").mkdir(exist_ok=True)
            self._show(self._git_dir / "worktrees")
        places = (room.grant.workdir, room.world.root)
        for admin, path in linked_worktrees(self._git_dir):
            has_settings = _has_content(admin / "config.worktree") or (admin / "modules").is_dir()
            is_used = any(place.is_relative_to(path) for place in places)
            if has_settings or (is_used and not room.can_remap):
                self._add(admin)
                if room.can_remap:
                    self._rules.append(Rule("replace", admin, self._copy_of(admin)))

    def _write_script(self) -> Path:
        program = shutil.which("git", path=self._room.user_env.get("PATH")) or "/usr/bin/git"
        values = {"git": os.path.abspath(program), "real": self._git_dir, "mirror": self._top}
        lines = [f"{name}={shlex.quote(str(value))}\n" for name, value in values.items()]
        body = Path(__file__).with_name("git.sh").read_text()
        script = os.fsencode("#!/bin/sh\n" + "".join(lines) + body)
        Untrusted(self._place).write("bin/git", script, 0o755)
        return self._place / "bin"


def _has_content(file: Path) -> bool:
    try:
        return file.stat().st_size > 0
    except OSError:
        return False


def _git_directories(top: Path) -> Iterator[Path]:
    """A submodule's name may hold slashes, so its git directory can lie at any depth."""
    if top.is_symlink() or not top.is_dir():
        return
    for entry in top.iterdir():
        if (entry / "HEAD").is_file() and not entry.is_symlink():
            yield entry
        else:
            yield from _git_directories(entry)


def _lenders(objects: Path, git_dir: Path, depth: int) -> Iterator[Rule]:
    """The object stores that this one borrows from, as after `git clone --reference`."""
    if depth == 0 or objects.is_relative_to(git_dir / "worktrees"):  # Workers once wrote there.
        return
    for line in os.fsdecode(Untrusted(objects).read("info/alternates")).splitlines():
        lender = (objects / line).resolve()
        if line and lender.name == "objects" and not lender.is_relative_to(git_dir):
            yield Rule("read", lender)
            yield from _lenders(lender, git_dir, depth - 1)
