"""What the setup steps with `inputs` made of the target's checkout. No sandbox reaches it.

A workspace has one product for each such step. It holds what that step and those before it made.
"""

import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from msgspec import Struct

from keiyaku import settings
from keiyaku.checks import included
from keiyaku.checks.workspaces import paths
from keiyaku.errors import Fault
from keiyaku.git.commits import GITLINK, Change, changes
from keiyaku.git.run import Git, GitError
from keiyaku.sandbox import caches, modes
from keiyaku.settings import Hook
from keiyaku.system import notes
from keiyaku.system.digests import digest
from keiyaku.system.globs import glob_covers
from keiyaku.system.text import one_line
from keiyaku.world import World

_INTERPRETERS = ("python3", "node")


class Product(Struct, frozen=True, kw_only=True):
    id: str  # No other product ever has it.
    directory: str  # It holds `files`, and the private `home` and `tmp` as setup left them.
    origin: str  # The checkout in which it was made.
    commit: str
    steps: int
    began_ns: int
    globs: list[str]
    inputs: list[str]  # The files that the globs or the commands name, and what they link to.
    included: list[str]  # A delivered file by one of these names would take its place.
    made: list[str]  # The outermost paths that it added or changed.
    displaced: list[str]  # The checkout's own paths that it changed or removed.
    is_ignored: bool  # Git saw none of it.
    mentions: list[str] | None  # The files that name `origin`. None if it cannot be moved.

    @property
    def files(self) -> Path:
        return Path(self.directory, "files")

    def serves(self, git: Git, commit: str) -> bool:
        """Whether its steps would make the same of that commit."""
        changed = changes_between(git, self.commit, commit)
        if changed is None:
            return False
        names = [change.path for change in changed]
        if paths.meeting(names, [*self.made, *self.displaced, *self.inputs, *self.included]):
            return False
        return not any(glob_covers(glob, name) for glob in self.globs for name in names)


def changes_between(git: Git, old: str, new: str) -> list[Change] | None:
    """None if files that the two commits share may be checked out differently, or one is gone."""
    if old == new:
        return []
    try:
        found = changes(git, old, new)
    except GitError:
        return None
    for change in found:
        if change.path.rpartition("/")[2].casefold() in (".gitattributes", ".gitmodules"):
            return None
        if GITLINK in (change.old_mode, change.new_mode):
            return None
    return found


def reusable(hooks: Sequence[Hook]) -> list[Hook]:
    """A step that follows one without `inputs` could depend on anything that that one made."""
    return list(takewhile(lambda hook: hook.globs, hooks))


def keys(
    world: World, hooks: Sequence[Hook], tools: Mapping[str, str], files: Mapping[str, str]
) -> list[str]:
    """For each reusable step, all that its product depends on apart from the commit.

    `files` are the fingerprints of the included files.
    """
    steps = reusable(hooks)
    if not steps:
        return []
    path = tools.get("PATH") or os.environ.get("PATH")
    sandbox: str = modes.mode(world)
    if sandbox == "confined":
        sandbox += modes.working_backend(world).name
    key = digest(
        sandbox,
        settings.openings(world),
        caches.generation(world),
        boot(),
        included.digest_of(files),
        ascii(sorted(tools.items())),
        [_program(name, path) for name in _INTERPRETERS],
    )
    found = []
    for step in steps:
        key = digest(key, step, _program(step.argv[0], path))[:32]
        found.append(key)
    return found


def _program(name: str, path: str | None) -> tuple[int, int] | None:
    """Changes when it is upgraded in place. One that is in the checkout counts as an input."""
    found = shutil.which(name, path=path)
    if not found or not os.path.isabs(found):
        return None
    status = os.stat(found)
    return status.st_size, status.st_mtime_ns


def boot() -> str:
    """Nothing in a workspace is flushed to the disk, so it may not come through a power cut."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    return ""


def best(git: Git, shelf: Path, wanted: Sequence[str], commit: str) -> Product | None:
    """The product on this shelf that saves the most steps for `commit`."""
    for key in reversed(wanted):
        product = read(shelf / key)
        if product and product.serves(git, commit):
            return product
    return None


def read(directory: Path) -> Product | None:
    product = notes.read(directory / "note", Product)
    if product and product.directory == str(directory):  # Otherwise the home has moved.
        return product
    return None


def copy(source: Path, destination: Path, names: Iterable[str]) -> None:
    """Copy these paths, with their modes and times. Nothing is shared with the original."""
    directories: dict[Path, list[Path]] = {}
    for name in names:
        original = source / name
        parent = (destination / name).parent
        parent.mkdir(parents=True, exist_ok=True)
        if original.is_symlink() or original.is_file():
            shutil.copy2(original, destination / name, follow_symlinks=False)
        else:
            directories.setdefault(parent, []).append(original)
    for parent, originals in directories.items():
        # `cp` is several times quicker than `shutil`, and copes with pipes and sockets.
        done = subprocess.run(["cp", "-a", *originals, parent], capture_output=True)
        if done.returncode:
            reason = one_line(done.stderr.decode(errors="replace"))
            raise Fault("no-copy", f"what setup made could not be copied: {reason}")


def date_inputs(product: Product, tree: Path, names: Iterable[str]) -> None:
    """Make and others would install again if an input were newer than what was made from it."""
    for name in names:
        with suppress(FileNotFoundError):
            os.utime(tree / name, ns=(product.began_ns, product.began_ns), follow_symlinks=False)
