"""Guarding a checkout that the user works in, while a worker can write it.

Before the worker starts, the user's uncommitted work is saved, and what the user's own programs
run unasked is made read-only. A file that does not exist cannot be made read-only without putting
a placeholder in the checkout. So one that appears is moved out afterwards, with a note.
"""

import errno
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec import Struct, msgpack

from keiyaku.git.discover import linked_worktrees
from keiyaku.git.users_checkout import UsersCheckout
from keiyaku.sandbox import checkout_files, placeholders, run_unasked
from keiyaku.sandbox.checkout_files import Contents
from keiyaku.sandbox.model import Needs, Room, Rule
from keiyaku.system.digests import digest
from keiyaku.system.files import write_atomically
from keiyaku.system.locks import Lock
from keiyaku.system.text import storable
from keiyaku.world import World

MOST_NOTES = 12


class _AtStart(Struct, frozen=True):
    """One checkout as a sandbox found it. Paths are bytes, so that any survives."""

    root: bytes
    writable: list[bytes]
    named: list[bytes]  # What git's settings or PATH name, whether or not it exists.
    present: dict[bytes, bytes | None]  # What was guarded. For a link, where it led.


class _Guard(Struct, frozen=True):
    read_only: list[Path]
    at_start: _AtStart


def needs(room: Room) -> Needs:
    """Save and guard. Whoever calls this calls `finish` once the sandbox's processes have ended."""
    grant = room.grant
    if grant.by_user:
        return Needs()
    roots = _roots(room.world, grant.writable)
    if not roots:
        return Needs()
    finish(room.world, grant.place)  # The last sandbox in this place may have been killed.

    rules = []
    found = []
    for root, checkout in roots.items():
        guard = _guard(room, root, checkout)
        rules += [Rule("protect", path) for path in guard.read_only]
        found.append(guard.at_start)
    write_atomically(_record(room.world, grant.place, "start"), msgpack.encode(found), 0o600)
    return Needs(rules=rules)


def _guard(room: Room, root: Path, checkout: UsersCheckout | None) -> _Guard:
    world = room.world
    place = room.grant.place
    writable = [path.resolve() for path in room.grant.writable]
    named = [Path(path) for path in room.user_env.get("PATH", "").split(os.pathsep)]
    contents = None
    guarded = set()
    if checkout:
        contents = Contents.of(checkout)
        saved = checkout_files.save(checkout, contents, _copies(world))
        _note(world, place, saved.notes)
        guarded.update(saved.read_only)
        by_git = checkout.obeyed_by_git()
        settings = [root / name for name in _inside(root, by_git.settings)]
        in_reach = [path for path in settings if _is_writable(path, writable)]
        named += placeholders.hold(_record(world, place, "placeholders"), in_reach)
        named += [*settings, *by_git.programs]
    names = _inside(root, named)
    obeyed = _obeyed(root, contents, names)

    read_only = []
    for name in sorted(guarded | obeyed):
        real = Path(os.path.realpath(root / name))
        # A link must not open what it leads to, nor close the whole checkout.
        if _is_writable(real, writable) and not root.is_relative_to(real):
            read_only.append(real)
    present = {os.fsencode(name): _link_text(root / name) for name in obeyed}
    at_start = _AtStart(os.fsencode(root), _encoded(writable), _encoded(names), present)
    return _Guard(read_only, at_start)


def save_now(world: World, place: Path, writable: Sequence[Path]) -> list[str]:
    """Save as `needs` will, so that a receipt can say where."""
    lines: list[str] = []
    for checkout in _roots(world, writable).values():
        if checkout:
            lines += checkout_files.save(checkout, Contents.of(checkout), _copies(world)).notes
    _note(world, place, lines)
    return lines


def finish(world: World, place: Path) -> None:
    set_aside_new(world, place)
    _record(world, place, "start").unlink(missing_ok=True)
    placeholders.release(_record(world, place, "placeholders"))


def set_aside_new(world: World, place: Path) -> None:
    """Move out what has appeared since the sandbox in `place` started, and would be run unasked."""
    record = _record(world, place, "start")
    if not record.exists():
        return
    lines: list[str] = []
    with Lock(_directory(world) / "lock"):
        try:
            found = msgpack.decode(record.read_bytes(), type=list[_AtStart])
        except FileNotFoundError:  # The sandbox has just been closed.
            return
        for at_start in found:
            lines += _set_aside_in(world, at_start)
        _append_notes(world, place, lines)


def notes(world: World, place: Path) -> list[str]:
    """What has been saved or set aside for the sandboxes in `place`, oldest first."""
    try:
        lines = msgpack.decode(_record(world, place, "notes").read_bytes(), type=list[str])
    except FileNotFoundError:
        return []
    return lines[-MOST_NOTES:]


def _roots(world: World, writable: Sequence[Path]) -> dict[Path, UsersCheckout | None]:
    """The user's checkouts that these directories reach into. One outside git has None."""
    outside_home = [path.resolve() for path in writable if not path.is_relative_to(world.home)]
    if not outside_home:
        return {}
    known: dict[Path, UsersCheckout | None] = {world.root: None}
    if world.git_dir:
        known[world.root] = UsersCheckout(world.root, world.git_dir, world.git_dir)
        for admin, path in linked_worktrees(world.git_dir):
            if path.is_dir() and not path.is_relative_to(world.home):
                known[path] = UsersCheckout(path, world.git_dir, admin)
    reached = {}
    for root, checkout in known.items():
        if any(path.is_relative_to(root) or root.is_relative_to(path) for path in outside_home):
            reached[root] = checkout
    return reached


def _obeyed(root: Path, contents: Contents | None, named: Sequence[str]) -> set[str]:
    """What exists in the checkout now, and would be run unasked."""
    not_tracked = os.listdir(root)
    tracked = []
    if contents:
        not_tracked += contents.not_tracked(root)
        tracked = contents.tracked
    found = run_unasked.among([*tracked, *not_tracked])
    found.update(run_unasked.installs(root, set(not_tracked)))
    found.update(named)
    # A link on the way could be replaced by one that leads elsewhere, so it is watched too.
    for name in list(found):
        found.update(str(above) for above in Path(name).parents if (root / above).is_symlink())
    return {name for name in found if os.path.lexists(root / name)}


def _inside(root: Path, paths: Sequence[Path]) -> list[str]:
    """Those that lie in the checkout, by the names given and by where their links lead."""
    names = set()
    for path in set(paths):
        if not path.is_absolute():
            continue
        for spelling in (Path(os.path.normpath(path)), Path(os.path.realpath(path))):
            if root in spelling.parents and not spelling.is_relative_to(root / ".git"):
                names.add(str(spelling.relative_to(root)))
    return sorted(names)


def _set_aside_in(world: World, at_start: _AtStart) -> Iterator[str]:
    root = Path(os.fsdecode(at_start.root))
    if not root.is_dir():
        return
    writable = [Path(os.fsdecode(path)) for path in at_start.writable]
    before = {os.fsdecode(name): link for name, link in at_start.present.items()}
    checkout = _roots(world, [root]).get(root)
    contents = None
    if checkout:
        contents = Contents.of(checkout)
    now = _obeyed(root, contents, [os.fsdecode(name) for name in at_start.named])
    links = {name for name, link in before.items() if link}
    store = (
        _directory(world) / "set-aside" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    )

    for name in sorted(now | links):
        path = root / name
        if name in before and before[name] == _link_text(path):
            continue
        if not _is_writable(path, writable) or _is_beneath_guarded(name, before):
            continue  # The worker could not have made it.
        if checkout and checkout.is_committed(name):
            continue  # A landing or a pull brought it.
        with suppress(FileNotFoundError, NotADirectoryError):  # It went with its directory.
            moved = _move_out(root, name, store, before.get(name))
            if moved:
                yield storable(
                    f"{name} appeared or changed while the worker ran, and your own programs "
                    f"would run it unasked, so it was moved to {moved}"
                )


def _move_out(root: Path, name: str, store: Path, link: bytes | None) -> Path | None:
    """`link` is put in its place. No link is followed, since the worker may still be running."""
    *above, leaf = name.split("/")
    with ExitStack() as descriptors:
        parent = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
        descriptors.callback(os.close, parent)
        for step in above:
            parent = os.open(step, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            descriptors.callback(os.close, parent)
        # The worker may have taken away the rights that a move needs.
        mode = os.fstat(parent).st_mode
        if not mode & 0o200:
            os.chmod(parent, mode | 0o200)

        moved: Path | None = store / name
        (store / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            os.rename(leaf, store / name, src_dir_fd=parent)
        except FileNotFoundError:
            moved = None
        except OSError as error:
            if error.errno not in (errno.EXDEV, errno.EACCES):
                raise
            # It cannot leave its file system or its directory. Under another name, it is harmless.
            harmless = f"set-aside-{store.name}-{leaf}.off"
            os.rename(leaf, harmless, src_dir_fd=parent, dst_dir_fd=parent)
            moved = root.joinpath(*above, harmless)
        if link:
            os.symlink(link, leaf, dir_fd=parent)
    return moved


def _is_beneath_guarded(name: str, before: dict[str, bytes | None]) -> bool:
    return any(str(above) in before and not before[str(above)] for above in Path(name).parents)


def _is_writable(path: Path, writable: Sequence[Path]) -> bool:
    return any(path.is_relative_to(directory) for directory in writable)


def _link_text(path: Path) -> bytes | None:
    if path.is_symlink():
        return os.readlink(os.fsencode(path))
    return None


def _encoded(paths: Sequence[str | Path]) -> list[bytes]:
    return [os.fsencode(path) for path in paths]


def _note(world: World, place: Path, lines: Sequence[str]) -> None:
    if lines:
        with Lock(_directory(world) / "lock"):
            _append_notes(world, place, lines)


def _append_notes(world: World, place: Path, lines: Sequence[str]) -> None:
    known = notes(world, place)
    new = [storable(line) for line in lines if storable(line) not in known]
    if new:
        write_atomically(_record(world, place, "notes"), msgpack.encode(known + new), 0o600)


def _record(world: World, place: Path, kind: str) -> Path:
    return _directory(world) / kind / digest(os.fsencode(place))[:16]


def _copies(world: World) -> Path:
    return _directory(world) / "ignored"


def _directory(world: World) -> Path:
    return world.state / "checkout"
