"""From what a process is granted to what it sees. docs/confinement.md gives the rules."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, json

from keiyaku import settings
from keiyaku.errors import Fault
from keiyaku.git.discover import linked_worktrees
from keiyaku.sandbox import HOW_TO_CONFINE, bubblewrap, caches, credentials, git_mounts
from keiyaku.sandbox.mounts import Mount
from keiyaku.system.files import write_atomically
from keiyaku.system.secrets import may_give_access
from keiyaku.world import World

TMP = Path("/tmp")
KEPT_UNDER_RUN = ("media", "mount", "current-system", "opengl-driver", "systemd/resolve", "nscd")
# Commits are signed when they land, and a worker cannot write packs.
GIT_SETTINGS = {
    "commit.gpgSign": "false",
    "tag.gpgSign": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
}


class Grant(Struct, frozen=True, kw_only=True):
    workdir: Path
    writable: Sequence[Path]  # With the working directory, unless that is read-only.
    place: Path  # Ours, and out of its sight: holds its /tmp.
    cache: Path
    variables: Sequence[str] = ()  # Globs for secrets that it may have.
    env: Mapping[str, str] = {}  # Set for it, whatever their names.
    mounts: Sequence[Mount] = ()


class Confinement:
    """One sandbox's variables and mounts, made ready on disk."""

    def __init__(self, world: World, grant: Grant, env: Mapping[str, str]) -> None:
        if reason := bubblewrap.obstacle():
            raise Fault("no-sandbox", f"this was to be confined, but {reason}", HOW_TO_CONFINE)
        opened = settings.openings(world)
        self._world, self._grant = world, grant
        self._envs = (os.environ, {**env, **grant.env})
        self._readable = [_real(path) for path in opened.readable]
        self._writable = [*map(_real, grant.writable), *map(_real, opened.writable)]
        for directory in (grant.place / "tmp", grant.cache):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._empty = grant.place / "empty"
        self._empty.touch()
        self._mounts = [*self._granted(), *self._repository(), *self._hidden(), *grant.mounts]

        kept = credentials.without(may_give_access, env, (*grant.variables, *opened.variables))
        git = " ".join(f"'{key}={value}'" for key, value in GIT_SETTINGS.items())
        fixed = {"TMPDIR": str(TMP), "GIT_CONFIG_PARAMETERS": git}
        self.env = {**caches.variables(grant.cache, kept), **fixed, **grant.env}

    def wrap(self, argv: Sequence[str], *, mentions: str = "") -> list[str]:
        """`mentions` is further text of the user's whose paths must work, such as a script."""
        mounts = [*self._mounts, *self._needed_from_tmp([*argv, mentions])]
        # Nothing of the host's is seen through a link, so nothing there needs a mount.
        links = {m.path for m in self._grant.mounts if m.kind == "link"}
        if links:
            beneath = tuple(f"{link}/" for link in links)
            mounts = [m for m in mounts if m.kind == "link" or not f"{m.path}/".startswith(beneath)]
        # A mask under /tmp is needed only inside what is shown from there.
        roots = {m.path for m in mounts if m.kind in ("show", "write", "protect")}
        mounts = [m for m in mounts if m.source != self._empty or _in_sight(m.path, roots)]
        return bubblewrap.wrap([*mounts, *self._rebuilt_homes(mounts)], self._grant.workdir, argv)

    def _granted(self) -> Iterator[Mount]:
        world, grant = self._world, self._grant
        yield Mount("replace-writable", TMP, grant.place / "tmp")
        yield Mount("replace-writable", Path("/var/tmp").resolve(), grant.place / "tmp")
        yield Mount("write", grant.cache)
        yield from (Mount("write", path) for path in self._writable)
        shown = (
            world.root,
            grant.workdir,
            *self._readable,
            Path(sys.prefix),
            Path(__file__).parents[2],
        )
        yield from (Mount("show", path) for path in shown if not self._is_writable(path))
        # A grant of all the home is no grant of Keiyaku's own part of it.
        yield Mount("protect", world.home)
        for directory in self._writable:
            # What the user's own git would obey later, unconfined.
            if (directory / ".git").exists() and not directory.is_relative_to(grant.place):
                yield Mount("protect", directory / ".git")

    def _repository(self) -> Iterator[Mount]:
        world = self._world
        if self._is_writable(world.project):
            world.project.mkdir(exist_ok=True)  # Or it could be made, with settings in it.
        yield Mount("protect", world.project)
        if not (git_dir := world.git_dir):
            return
        yield Mount("protect", git_dir)
        yield from (Mount("protect", p) for p in [world.root / ".git"] if p.is_file())
        own = [path for path in self._writable if path.is_relative_to(world.worktrees)]
        linked = linked_worktrees(git_dir) if own else []
        branches = [(admin, path.name) for admin, path in linked if path in own]
        for admin, slug in branches:
            yield from git_mounts.own_branch(git_dir, admin, slug)
        if branches:
            yield from git_mounts.facade(git_dir, self._grant.place, self._empty)

    def _hidden(self) -> Iterator[Mount]:
        world, place = self._world, self._grant.place
        ours = [world.state, *(world.home / name for name in ("workers", "scratch", "reviews"))]
        for directory in ours:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        ours += [world.home / "settings.json", *world.home.glob("akuma/*.md")]
        present = filter(os.path.exists, credentials.paths(*self._envs))
        secrets = {*map(Path.resolve, present), *_sockets()}
        for listing in world.concealed.glob("[!.]*"):
            with suppress(FileNotFoundError):  # Its contract has just closed.
                ours += map(Path, json.decode(listing.read_bytes()))
        if (server := settings.temporal(world)) and server.remote.startswith(("/", "file:")):
            ours.append(Path(server.remote.removeprefix("file://")))  # Hidden checks go through it.
        secrets -= {*self._readable, *self._writable}
        directories = {path for path in (*ours, *secrets, Path("/run")) if os.path.isdir(path)}
        for path in (*ours, *secrets, Path("/run")):
            if path in directories:
                yield Mount("mask", path.resolve())
            elif os.path.exists(path) and directories.isdisjoint(path.parents):
                yield Mount("replace", path.resolve(), self._empty)
        yield from (Mount("show", Path("/run", name)) for name in KEPT_UNDER_RUN)
        if (resolver := Path("/etc/resolv.conf").resolve()).is_relative_to("/run"):
            yield Mount("show", resolver)
        for number, path in enumerate(credentials.mixed_files(world.git_dir, *self._envs)):
            text = os.fsdecode(path.read_bytes()) if os.path.isfile(path) else ""
            if (clean := credentials.redact(text)) != text and path.resolve() not in self._readable:
                write_atomically(place / f"redacted-{number}", os.fsencode(clean))
                yield Mount("replace", path.resolve(), place / f"redacted-{number}")

    def _needed_from_tmp(self, words: Iterable[str]) -> Iterator[Mount]:
        """/tmp is private, but a project, a home or a program that lives there stays readable."""
        env = self._envs[1]
        places = (env.get(name, "") for name in ("HOME", "PATH", "PYTHONPATH", "VIRTUAL_ENV"))
        own = (str(self._world.root), str(self._world.home), sys.prefix, *self._grant.env.values())
        names = re.findall(r"(?<![\w./-])/tmp/([^/\s:'\";]+)", "\n".join([*words, *places, *own]))
        for path in {TMP / name for name in names if name.strip(".")}:
            shared = path.name.startswith(("tmux-", "ssh-", "claude-"))
            if not (shared or path.is_symlink() or self._is_writable(path)):
                yield Mount("show", path)

    def _rebuilt_homes(self, mounts: Sequence[Mount]) -> Iterator[Mount]:
        """A mask falls off a file that the host replaces by rename, as agents do with their
        logins. So a read-only home is an empty directory with each of its entries put back."""
        taken = {mount.path for mount in mounts}
        for home in credentials.homes(*self._envs) - taken - {Path("/")}:
            if os.access(home, os.R_OK | os.X_OK) and not self._is_writable(home):
                yield Mount("mask", home)
                for entry in set(home.iterdir()) - taken:
                    if entry.is_symlink():
                        yield Mount("link", entry, entry.readlink())
                    elif entry.is_dir() or entry.is_file():
                        yield Mount("show", entry)

    def _is_writable(self, path: Path) -> bool:
        return any(path.is_relative_to(directory) for directory in self._writable)


def _real(path: str | Path) -> Path:
    return Path(path).expanduser().resolve()


def _in_sight(path: Path, roots: set[Path]) -> bool:
    if path.is_relative_to(git_mounts.REAL):
        return True
    return path.exists() and (TMP not in path.parents or not roots.isdisjoint(path.parents))


def _sockets() -> Iterator[Path]:
    """The host's listening sockets. A read-only mount does not stop a connection."""
    with open("/proc/net/unix", errors="surrogateescape") as table:
        rows = [line.rstrip("\n").split(None, 7) for line in table]
    for path in {row[7] for row in rows if len(row) == 8 and row[7].startswith("/")}:
        if not path.startswith(("/var/tmp/", "/dev/")):
            yield Path(path).resolve()
