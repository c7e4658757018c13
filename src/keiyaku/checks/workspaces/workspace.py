"""One workspace: a checkout at a lasting path, and the writing that makes it a clean one again.

run/room/tree   the checkout while it is in use. All else in `run` is new for each use
tree            the checkout between uses
note, index     what we put in the checkout, and git's index of it
products/       what setup made
busy            is there during a use, so one that is found was left by a kill
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from keiyaku.checks import included
from keiyaku.checks.base import Base
from keiyaku.checks.workspaces import listing, paths, products
from keiyaku.checks.workspaces.listing import Folder, Sweep
from keiyaku.checks.workspaces.products import Product
from keiyaku.errors import Fault
from keiyaku.git import checkout, config, plumbing, submodules
from keiyaku.git.commits import GITLINK
from keiyaku.git.run import Git
from keiyaku.sandbox import places
from keiyaku.system import notes
from keiyaku.system.digests import digest
from keiyaku.system.trash import Trash
from keiyaku.world import World

PRIVATE = ("home", "tmp")  # A sandbox's own directories. A check finds there what setup left.
_ATTRIBUTES = "core.attributesfile"
_SHAPING_FILES = ("core.", "filter.", "lfs.", "submodule.", "attr.")  # Of git's settings.


class Contents(Struct, kw_only=True):
    """What we have put in the checkout."""

    conditions: str
    commit: str = ""
    written_ns: int = 0  # No tracked file was written before this.
    included: dict[str, str] = {}  # The fingerprints of those that were copied.
    product: str = ""  # Its id.
    by_product: list[str] = []  # The paths that it made or removed.
    listing: Folder


class Workspace:
    """Whoever uses it holds its lock."""

    def __init__(self, world: World, directory: Path) -> None:
        self.directory = directory
        self.place = directory / "run"
        self.tree = self.place / "room/tree"
        self.shelf = directory / "products"
        self.trash = Trash(places.trash_of(world.home))
        self.was_cold = False  # It had to be checked out or set up.
        self._world = world
        self._git_dir = world.require_git()
        self._parked = directory / "tree"
        self._busy = directory / "busy"
        self._contents: Contents | None = None

    @property
    def listing(self) -> Folder:
        assert self._contents
        return self._contents.listing

    @property
    def included(self) -> list[str]:
        assert self._contents
        return list(self._contents.included)

    def open(self) -> None:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self._busy.exists():  # What was killed may still be writing, so none of it is kept.
            self.trash.take(self._parked)
        else:
            self._contents = notes.read(self.directory / "note", Contents)
        self._busy.touch()
        self.trash.take(self.place)

    def close(self, *, has_secrets: bool) -> None:
        self._park()
        if has_secrets:
            self._sweep_out_secrets()
        if self._contents and self._parked.exists():
            notes.write(self.directory / "note", self._contents)
            self._busy.unlink()
        os.utime(self.directory)  # Eviction goes by this.
        self.trash.empty_later()

    def become(
        self, commit: str, base: Base, files: Mapping[str, str], product: Product | None
    ) -> None:
        """Make it a clean checkout, with the included `files` and with `product`."""
        self._park()
        self.tree.parent.mkdir(mode=0o700, parents=True)
        (self.place / "tmp").mkdir()
        if self._parked.exists():
            self._parked.rename(self.tree)
        conditions = self._conditions()
        old = self._contents
        self._contents = None
        if old and old.conditions == conditions and self.tree.exists():
            # A run can leave what we cannot mend, such as a path that is too long.
            with suppress(OSError, Fault, RecursionError):
                self._contents = self._update(old, commit, base, files, product)
        if not self._contents:
            self.was_cold = True
            self.trash.take(self.tree)
            self.tree.mkdir()
            (self.directory / "index").unlink(missing_ok=True)
            (self.directory / "index.lock").unlink(missing_ok=True)
            empty = Contents(conditions=conditions, listing=listing.listed(self.tree))
            self._contents = self._update(empty, commit, base, files, product)
        if product:
            kept = Path(product.directory)
            for name in PRIVATE:
                left = [f"{name}/{each}" for each in os.listdir(kept / name)]
                products.copy(kept, self.place, left)
        listing.let_clock_move(self._busy)

    def adopt(self, product: Product, now: Folder) -> None:
        """Setup has just made `product` here, and `now` lists the checkout."""
        assert self._contents
        self._contents.listing = now
        self._contents.product = product.id
        self._contents.by_product = [*product.made, *product.displaced]
        self.was_cold = True
        listing.let_clock_move(self._busy)

    def _park(self) -> None:
        """Take the checkout out of the last run's room, and throw away the rest."""
        room = self.tree.parent
        with suppress(OSError):  # The run may have removed the checkout, or put a link there.
            if not room.is_symlink():
                room.chmod(0o700)
                if self.tree.is_dir() and not self.tree.is_symlink():
                    self.tree.chmod(self.tree.stat().st_mode | 0o700)
                    self.tree.rename(self._parked)
        self.trash.take(self.place)

    def _sweep_out_secrets(self) -> None:
        """The next use would do it, but hidden files are not to lie about until then."""
        with suppress(OSError, RecursionError):
            if self._contents:
                Sweep(self._parked, self._contents.listing, self.trash.take)
                return
        self.trash.take(self._parked)

    def _conditions(self) -> str:
        """All but the commit that decides what git writes, and where."""
        found = config.read(Git(self._git_dir))
        shaping = [(each.key, each.value) for each in found if each.key.startswith(_SHAPING_FILES)]
        user = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        files = [self._git_dir / "info/attributes", user / "git/attributes"]
        files += [Path(value).expanduser() for key, value in shaping if key == _ATTRIBUTES]
        rules = [file.read_bytes() for file in files if file.is_file()]
        mode = (self.place / "tmp").stat().st_mode  # This shows the umask.
        return digest(ascii([shaping, self.tree, self._git_dir]), rules, mode, products.boot())

    def _update(
        self,
        old: Contents,
        commit: str,
        base: Base,
        files: Mapping[str, str],
        product: Product | None,
    ) -> Contents | None:
        """None if it is better begun again."""
        changed = []
        deleted = []
        if old.commit:
            found = products.changes_between(Git(self._git_dir), old.commit, commit)
            if found is None:
                return None
            changed = [change.path for change in found]
            deleted = [change.path for change in found if change.status == "D"]
        self.trash.take(self.tree / ".git")
        sweep = Sweep(self.tree, old.listing, self.trash.take)
        gone = {*sweep.missing, ".git"}

        new = Contents(conditions=old.conditions, commit=commit, listing=old.listing)
        if product:
            new.product = product.id
            new.by_product = [*product.made, *product.displaced]
        outdated = [name for name, mark in old.included.items() if files.get(name) != mark]
        outdated += paths.meeting(old.included, changed)
        if new.product != old.product:
            outdated += old.by_product
        # Git would leave the directories above a file whose own directory has gone.
        outdated += paths.meeting(deleted, sweep.missing)
        new.written_ns = old.written_ns
        if not old.commit or self._would_copy_a_newer_file(old, files, gone.union(outdated)):
            new.written_ns = (self.place / "tmp").stat().st_mtime_ns
            # Setup may have put a link in the place of a directory, and none must be followed.
            by_product = set(old.by_product)
            tracked = self._git().fields("ls-files", "-z")
            outdated += [name for name in tracked if not paths.is_within(name, by_product)]
        modules = self._damaged_submodules(gone.union(outdated), old)
        for name in paths.outermost([*outdated, *modules]):
            self._remove(name)
            gone.add(name)

        index = self.directory / "index"
        is_whole = old.commit and gone == {".git"} and not (product and product.displaced)
        if is_whole and index.exists():  # The sweep has just looked at every file.
            plumbing.write_changes(self._git_dir, self.tree, index, old.commit, commit)
        else:
            plumbing.write_files(self._git_dir, self.tree, index, commit)
        if product:
            changed += self._date_inputs(product, old, [*gone, *changed])
        checkout.give_repository(self._git_dir, self.tree, commit, index)
        checkout.stand_on(self.tree, commit, base.commit, base.branch, base.remote)
        if modules or not old.commit:
            submodules.fill(self._git_dir, self.tree, commit, trusted="HEAD")

        for name, mark in old.included.items():
            if not paths.is_within(name, gone):
                new.included[name] = mark
        copied = self._include(new, files)
        written = [*gone, *changed, *sweep.removed, *copied]
        if product:
            written += self._install(product, gone, is_new=new.product != old.product)
        new.listing = listing.relisted(self.tree, old.listing, written)
        return new

    def _git(self) -> Git:
        return plumbing.on_tree(self._git_dir, self.tree, self.directory / "index")

    def _would_copy_a_newer_file(
        self, old: Contents, files: Mapping[str, str], gone: set[str]
    ) -> bool:
        """An included file keeps its time. If it were newer than the sources, as it never is in a
        clean checkout, make would take it for their product."""
        for name in files:
            if name not in old.included or paths.is_within(name, gone):
                with suppress(FileNotFoundError):
                    if (self._world.root / name).stat().st_mtime_ns >= old.written_ns:
                        return True
        return False

    def _date_inputs(self, product: Product, old: Contents, written: list[str]) -> list[str]:
        inputs = [name for name in product.inputs if not paths.is_within(name, product.displaced)]
        if product.id == old.product:
            inputs = paths.meeting(inputs, written)
        if inputs:
            products.date_inputs(product, self.tree, inputs)
            self._git().attempt("update-index", "-q", "--ignore-submodules", "--refresh")
        return inputs

    def _damaged_submodules(self, gone: set[str], old: Contents) -> list[str]:
        """Git does not put back a submodule's files, so such a one is checked out again."""
        if not listing.holds(old.listing, ".gitmodules"):
            return []
        entries = self._git().fields("ls-files", "-z", "--stage")
        modules = [entry.partition("\t")[2] for entry in entries if entry.startswith(GITLINK)]
        return paths.meeting(modules, gone)

    def _remove(self, name: str) -> None:
        """Directories that held nothing else go too, since a clean checkout would lack them."""
        self.trash.take(self.tree / name)
        with suppress(OSError):
            for directory in paths.above(name):
                with suppress(FileNotFoundError):
                    (self.tree / directory).rmdir()

    def _include(self, new: Contents, files: Mapping[str, str]) -> Sequence[str]:
        wanted = [name for name in files if name not in new.included]
        copied = included.copy(self._world, self.tree, wanted)
        if copied:
            now = included.fingerprints(self._world)
            for name in copied:
                new.included[name] = ""  # It changed as it was copied, so it will be copied again.
                if now.get(name) == files[name]:
                    new.included[name] = files[name]
        return copied

    def _install(self, product: Product, gone: set[str], *, is_new: bool) -> list[str]:
        """Put in what the checkout lacks of the product. Returns the paths that were written."""
        # Git has just put its own version of these back.
        for name in product.displaced:
            self.trash.take(self.tree / name)
        gone.update(product.displaced)
        lacking = product.made
        if not is_new:
            made = set(product.made)
            parts = [name for name in gone if paths.is_within(name, made)]
            wholes = [name for name in made if paths.is_within(name, gone)]
            lacking = paths.outermost([*parts, *wholes])
        for name in lacking:
            self.trash.take(self.tree / name)
        products.copy(product.files, self.tree, lacking)
        gone.update(lacking)
        return [*product.displaced, *lacking]
