"""Guarding a checkout that the user works in, while a worker can write it.

Before the worker starts, the user's uncommitted work is saved, and what the user's own programs
run unasked is made read-only. A file that does not exist cannot be made read-only without putting
a placeholder in the checkout. So one that appears is moved out afterwards, with a note.
Nobody can tell whether the worker or the user made it, so the note says how to bring it back.
"""

import errno
import os
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec import Struct, msgpack

from keiyaku.git.discover import linked_worktrees
from keiyaku.git.untrusted import Untrusted
from keiyaku.git.users_checkout import UsersCheckout
from keiyaku.sandbox import checkout_files, exposure, placeholders, run_unasked
from keiyaku.sandbox.checkout_files import Contents
from keiyaku.sandbox.model import Needs, Room, Rule
from keiyaku.system.digests import digest
from keiyaku.system.files import write_atomically
from keiyaku.system.locks import Lock
from keiyaku.system.text import MIB, storable
from keiyaku.world import World

MOST_NOTES = 50
LARGEST_KEPT = MIB
LONG_DEAD_SECONDS = 300
QUIET_SECONDS = 60  # A worker may have gone on for a while after its last sign of life.


class _AtStart(Struct, frozen=True):
    """One checkout as a sandbox found it. Paths are bytes, so that any survives."""

    root: bytes
    writable: list[bytes]
    named: list[bytes]  # What git's settings or PATH name, whether or not it exists.
    present: dict[bytes, bytes | None]  # What was guarded. For a link, where it led.
    digests: dict[bytes, str] = {}  # Of the guarded files. Each names a copy under `earlier`.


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
    finish_abandoned(
        room.world, grant.place
    )  # The last sandbox in this place may have been killed.

    rules = []
    found = []
    for root, checkout in roots.items():
        guard = _guard(room, root, checkout)
        rules += [Rule("protect", path) for path in guard.read_only]
        found.append(guard.at_start)
    write_atomically(_record(room.world, grant.place, "start"), msgpack.encode(found), 0o600)
    exposure.begin(room.world, grant.place, grant.writable)
    return Needs(rules=rules)


def _guard(room: Room, root: Path, checkout: UsersCheckout | None) -> _Guard:
    world = room.world
    place = room.grant.place
    writable = [path.resolve() for path in room.grant.writable]
    named = [Path(path) for path in room.user_env.get("PATH", "").split(os.pathsep)]
    if (root / ".keiyaku").is_symlink():
        named.append(root / ".keiyaku")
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
    digests = _keep_earlier(world, root, read_only)
    at_start = _AtStart(os.fsencode(root), _encoded(writable), _encoded(names), present, digests)
    return _Guard(read_only, at_start)


def _keep_earlier(world: World, root: Path, guarded: Sequence[Path]) -> dict[bytes, str]:
    """A file stops being read-only when the user's editor replaces it, so its content is kept."""
    digests = {}
    for path in guarded:
        if not path.is_relative_to(root):
            continue
        name = str(path.relative_to(root))
        content = _small_file(root, name)
        if content is None:
            continue
        key = digest(os.fsencode(name), content)[:16]
        copy = _directory(world) / "earlier" / key / name
        if not copy.exists():
            write_atomically(copy, content, 0o600, durable=False)
        digests[os.fsencode(name)] = key
    return digests


def _small_file(root: Path, name: str) -> bytes | None:
    with suppress(OSError):
        if (root / name).is_file():
            with Untrusted(root).open(name) as file:
                if os.fstat(file.fileno()).st_size <= LARGEST_KEPT:
                    return file.read()
    return None


def save_now(world: World, place: Path, writable: Sequence[Path]) -> list[str]:
    """Save as `needs` will, so that a receipt can say where."""
    lines: list[str] = []
    for checkout in _roots(world, writable).values():
        if checkout:
            lines += checkout_files.save(checkout, Contents.of(checkout), _copies(world)).notes
    _note(world, place, lines)
    return lines


def unfinished(world: World) -> bool:
    """Whether any sandbox has a checkout now, or was killed while it had one."""
    return any(_directory(world).glob("start/[!.]*"))


def is_guarding(world: World, place: Path) -> bool:
    return _record(world, place, "start").exists()


def finish_abandoned(world: World, place: Path, last_alive: float = 0) -> None:
    """Finish for a sandbox that was killed. If that was long ago, what is newer is the user's."""
    with suppress(FileNotFoundError):
        last_alive = max(last_alive, _record(world, place, "start").stat().st_mtime)
    made_by = None
    if time.time() - last_alive > LONG_DEAD_SECONDS:
        made_by = last_alive + QUIET_SECONDS
    finish(world, place, made_by)


def finish(world: World, place: Path, made_by: float | None = None) -> None:
    if is_guarding(world, place):
        exposure.end(world, place)
    set_aside_new(world, place, made_by)
    _record(world, place, "start").unlink(missing_ok=True)
    placeholders.release(_record(world, place, "placeholders"))


def set_aside_new(world: World, place: Path, made_by: float | None = None) -> None:
    """Move out what has appeared since the sandbox in `place` started, and would be run unasked.

    What is newer than the time `made_by` is only named.
    """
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
            lines += _set_aside_in(world, at_start, made_by)
            lines += _changed_in(world, at_start)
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


def _changed_in(world: World, at_start: _AtStart) -> Iterator[str]:
    """The change may well be the user's own, so it stays."""
    root = Path(os.fsdecode(at_start.root))
    if not root.is_dir():
        return
    checkout = _roots(world, [root]).get(root)
    for encoded, key in at_start.digests.items():
        name = os.fsdecode(encoded)
        content = _small_file(root, name)
        if content is not None and digest(encoded, content)[:16] == key:
            continue
        if checkout and checkout.is_committed(name):
            continue
        earlier = _directory(world) / "earlier" / key / name
        command = shlex.join(["cp", str(earlier), str(root / name)])
        yield (
            f"{name} changed while the worker ran, and your own programs obey it, so check "
            f"that the change is yours; to undo it: {command}"
        )


def _set_aside_in(world: World, at_start: _AtStart, made_by: float | None) -> Iterator[str]:
    root = Path(os.fsdecode(at_start.root))
    if not root.is_dir():
        return
    writable = [Path(os.fsdecode(path)) for path in at_start.writable]
    before = {os.fsdecode(name): link for name, link in at_start.present.items()}
    checkout = _roots(world, [root]).get(root)
    contents = None
    if checkout:
        contents = Contents.of(checkout)
    named = [os.fsdecode(name) for name in at_start.named]
    now = _obeyed(root, contents, named)
    # These run without being entered. So does a submodule's `.git`, at every `git status`.
    in_use = {*named, *before}
    if contents:
        in_use.update(contents.tracked)
    left: set[Path] = set()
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
            if name not in in_use and left.intersection(path.parents):
                continue
            if name not in in_use and run_unasked.waits_to_be_used(root, name):
                left.add(path)
                yield f"{name} appeared while the worker ran; if it is not yours, do not use it"
            elif made_by is not None and path.lstat().st_ctime > made_by:
                yield (
                    f"{name} is newer than the killed worker's last sign of life, so it stays; "
                    "your own programs run it unasked, so check that it is yours"
                )
            else:
                moved = _move_out(root, name, store, before.get(name))
                if moved:
                    yield _moved_note(name, path, moved)


def _moved_note(name: str, path: Path, moved: Path) -> str:
    command = shlex.join(["mv", str(moved), str(path)])
    if path.is_symlink():  # The earlier link is back, and `mv` would follow it into a directory.
        command = f"rm {shlex.quote(str(path))} && {command}"
    return (
        f"{name} appeared or changed while the worker ran, and your own programs would run it "
        f"unasked, so it was moved out; if it is yours: {command}"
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
