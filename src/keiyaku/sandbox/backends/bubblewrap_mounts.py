"""A policy's rules on files, as bubblewrap's flags."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from keiyaku.sandbox import rules
from keiyaku.sandbox.model import Rule
from keiyaku.system.files import write_atomically
from keiyaku.system.text import MIB

LARGEST_COPY = 4 * MIB


def flags(wanted: Iterable[Rule], own: Path) -> list[str]:
    """`own` is a directory for the files that the mounts need."""
    mounts, links = rules.settle(wanted)
    for path, target in links.items():
        outer = rules.deciding(mounts, path)
        if path not in mounts and not rules.shows_real_files(outer):
            mounts[path] = Rule("link", path, target)
    for socket in _listening_sockets():
        if socket not in mounts and rules.shows_real_files(rules.above(mounts, socket)):
            mounts[socket] = Rule("hide", socket)
    _pin_parents(mounts)

    found = ["--dev", "/dev", "--proc", "/proc"]
    # A directory is sealed last, once all the mount points in it have been made.
    sealed = ["--remount-ro", "/"]
    for rule in rules.by_path(mounts.values()).values():
        outer = rules.above(mounts, rule.path)
        if outer and outer.kind == "link":
            continue
        if rule.kind == "hide" and (rule.path.is_dir() or not rule.path.exists()):
            found += ["--tmpfs", str(rule.path)]
            sealed += ["--remount-ro", str(rule.path)]
        else:
            found += _mount(rule, own)
    return found + sealed


def _mount(rule: Rule, own: Path) -> list[str]:
    path = str(rule.path)
    source = rule.source or rule.path
    if rule.kind == "link":
        return ["--symlink", str(source), path]
    if rule.kind == "hide":
        (own / "empty").touch()
        return ["--ro-bind", str(own / "empty"), path]
    if rule.kind == "layer":
        assert rule.changes
        # Two overlays at once must not share a work directory. It has to be beside the changes.
        work = work_directory(rule, own) / os.urandom(4).hex()
        for directory in (rule.changes, work):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        return ["--overlay-src", str(source), "--overlay", str(rule.changes), str(work), path]
    if rules.can_write(rule):
        return ["--bind-try", str(source), path]
    return ["--ro-bind-try", str(_steady(source, own)), path]


def work_directory(layer: Rule, own: Path) -> Path:
    assert layer.changes
    return layer.changes.with_name(f"work-{own.name}")


def _steady(source: Path, own: Path) -> Path:
    """A copy of a small file. To mount one that somebody replaces at that moment would fail."""
    with suppress(OSError):
        if source.is_file() and not source.is_relative_to(own):
            with source.open("rb") as file:
                status = os.fstat(file.fileno())
                # A program may find its libraries by its own real path, and is seldom replaced.
                if status.st_size > LARGEST_COPY or status.st_mode & 0o111:
                    return source
                copy = own / f"{status.st_dev}-{status.st_ino}-{status.st_mtime_ns}"
                if not copy.exists():
                    write_atomically(copy, file.read(), 0o400, durable=False)
            return copy
    return source


def _pin_parents(mounts: dict[Path, Rule]) -> None:
    """Make each writable directory above a mount a mount point too.

    A mount point cannot be renamed, but a directory above it can, and a forgery or a link could
    then be put in its place.
    """
    for path in list(mounts):
        outer = rules.above(mounts, path)
        if not outer or outer.kind not in ("write", "replace-writable"):
            continue
        names = path.relative_to(outer.path).parts
        if outer.kind == "write":
            for parent in path.parents[: len(names) - 1]:
                mounts[parent] = Rule("write", parent)
            continue
        # The way to a project under /tmp is read-only. Otherwise a write beside the project would
        # seem to succeed, and would go to the private /tmp.
        top = outer.path / names[0]
        if top != path:
            mounts[top] = Rule("hide", top)
        assert outer.source
        _clear_way(outer.source / names[0], mounts[top])


def _clear_way(mount_point: Path, rule: Rule) -> None:
    """Bubblewrap follows a link as it makes a mount point, and the process may have left one."""
    with suppress(OSError):
        target = mount_point.readlink()
        if rule.kind != "link" or target != rule.source:
            mount_point.unlink()


def _listening_sockets() -> Iterator[Path]:
    """Those of this machine that have a path. A read-only mount does not stop a connection."""
    with open("/proc/net/unix", errors="surrogateescape") as table:
        rows = [line.rstrip("\n").split(None, 7) for line in table]
    paths = {row[7] for row in rows if len(row) == 8 and row[7].startswith("/")}
    for path in map(Path, paths):
        if not path.is_relative_to("/proc") and os.path.exists(path):
            yield path.resolve()
