"""Using a product in a checkout at another path: a worktree, a reviewer's or an examiner's.

No verdict rests on this, since a check uses only what was made at its own path.
"""

import mmap
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from keiyaku.checks import included
from keiyaku.checks.base import Base
from keiyaku.checks.checkout import check_out
from keiyaku.checks.scratch import Scratch
from keiyaku.checks.workspaces import paths, products
from keiyaku.checks.workspaces.products import Product
from keiyaku.errors import Fault
from keiyaku.git.run import Git
from keiyaku.sandbox import places
from keiyaku.settings import Hook
from keiyaku.system.files import remove_tree
from keiyaku.world import World

# These keep an environment outside the checkout, and find it by a hash of the checkout's path.
_KEYED_BY_PATH = r"\b(poetry|pipenv|hatch|pdm|conda|mamba|bazel)\b"
_THEIR_FILES = ("poetry.lock", "Pipfile", "pdm.lock")
# Any other character would need quoting that depends on the kind of file.
_PLAIN_PATH = r"[A-Za-z0-9_./-]+"
_LONGEST_PATH = 200  # It must fit in a script's first line, with the way to an interpreter.


def mentions(tree: Path, made: Sequence[str], steps: Sequence[Hook]) -> list[str] | None:
    """The text files and links in `made` that name the tree. None if it cannot be moved."""
    if not made or any(paths.is_within(name, {".git"}) for name in made):
        return None
    for name in made:  # A directory that cannot be written cannot be renamed.
        if not (tree / name).lstat().st_mode & 0o200 and (tree / name).is_dir():
            return None
    has_environment = any((tree / name / "pyvenv.cfg").exists() for name in made)
    if not has_environment and _may_keep_one_outside(tree, steps):
        return None
    origin = os.fsencode(tree)
    found = []
    for name in _files(tree, made):
        path = f"{tree}/{name}"
        if os.path.islink(path):
            target = os.readlink(path)
            if os.path.normpath(os.path.join(os.path.dirname(name), target)).startswith("../"):
                return None
            if str(tree) in target:
                found.append(name)
        # Python corrects the path in a compiled file as it loads it.
        elif not name.endswith(".pyc") and os.path.isfile(path) and os.path.getsize(path):
            with (
                open(path, "rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
            ):
                if content.find(origin) < 0:
                    continue
                if content.find(b"\0") >= 0:
                    return None
            found.append(name)
    return found


def _may_keep_one_outside(tree: Path, steps: Sequence[Hook]) -> bool:
    if any(re.search(_KEYED_BY_PATH, word) for step in steps for word in step.argv):
        return True
    return any((tree / name).exists() for name in _THEIR_FILES)


def _files(tree: Path, tops: Sequence[str]) -> Iterator[str]:
    pending = list(tops)
    while pending:
        name = pending.pop()
        path = f"{tree}/{name}"
        if os.path.isdir(path) and not os.path.islink(path):
            pending += [f"{name}/{inner}" for inner in os.listdir(path)]
        else:
            yield name


class Shipment:
    """A product on its way to a new checkout, if there is one that will do."""

    def __init__(self, hooks: Sequence[Hook], tree: Path) -> None:
        self.is_cold = False  # No workspace has a product for this commit, though one could.
        self._hooks = hooks
        self._tree = tree
        self._product: Product | None = None
        self._copied: Future[Path] | None = None
        self._is_ignored = False

    def begin(
        self, git: Git, product: Product, commit: str, place: Path, pool: ThreadPoolExecutor
    ) -> None:
        changed = products.changes_between(git, product.commit, commit) or []
        same_rules = not any(change.path.endswith(".gitignore") for change in changed)
        self._is_ignored = product.is_ignored and same_rules
        self._product = product
        self._copied = pool.submit(_copy_for, product, place / "files", self._tree)

    def is_all_of_setup(self) -> bool:
        """Whether no step is left to run, and git will see nothing of it."""
        if not self._product or not self._arrived():
            return not self._hooks
        return self._is_ignored and self._product.steps == len(self._hooks)

    def unpack(self) -> Sequence[Hook]:
        """Put it in the checkout, which has all its files by now. Returns the steps left to run."""
        product = self._product
        staged = self._arrived()
        if not product or not staged:
            return self._hooks
        for name in product.displaced:
            remove_tree(self._tree / name)
        for name in product.made:
            (self._tree / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).rename(self._tree / name)
        products.date_inputs(product, self._tree, product.inputs)
        return self._hooks[product.steps :]

    def _arrived(self) -> Path | None:
        if not self._copied:
            return None
        try:
            return self._copied.result()
        except (OSError, Fault):  # It was evicted meanwhile, or a part of it is read-only.
            return None


@contextmanager
def shipping(
    world: World, hooks: Sequence[Hook], tools: Mapping[str, str], commit: str, tree: Path
) -> Iterator[Shipment]:
    """Copy a product for `tree`, while the caller checks out `commit` there."""
    tree = tree.resolve()
    shipment = Shipment(hooks, tree)
    git = Git(world.require_git())
    product = None
    if products.reusable(hooks):
        product = _best(world, git, hooks, tools, commit)
        shipment.is_cold = not product
    if not product or product.mentions is None or not _are_plain(product.origin, str(tree)):
        yield shipment
        return
    with Scratch(world).directory() as place, ThreadPoolExecutor(1) as pool:
        shipment.begin(git, product, commit, place, pool)
        yield shipment


def check_out_for_worker(
    world: World,
    tree: Path,
    commit: str,
    hooks: Sequence[Hook],
    tools: Mapping[str, str],
    base: Base | None = None,
) -> Sequence[Hook]:
    """Check out `commit`, with what setup is known to make of it. Returns the steps left to run."""
    with shipping(world, hooks, tools, commit, tree) as shipment:
        check_out(world, tree, commit, (), base)
        return shipment.unpack()


def _best(
    world: World, git: Git, hooks: Sequence[Hook], tools: Mapping[str, str], commit: str
) -> Product | None:
    for key in reversed(products.keys(world, hooks, tools, included.fingerprints(world))):
        for directory in places.workspaces_of(world).glob(f"[0-9]*/products/{key}"):
            product = products.read(directory)
            if product and product.serves(git, commit):
                return product
    return None


def _are_plain(*places: str) -> bool:
    return all(len(path) <= _LONGEST_PATH and re.fullmatch(_PLAIN_PATH, path) for path in places)


def _copy_for(product: Product, staged: Path, tree: Path) -> Path:
    products.copy(product.files, staged, product.made)
    if products.read(Path(product.directory)) != product:
        raise FileNotFoundError(product.directory)
    for name in product.mentions or ():
        path = staged / name
        if path.is_symlink():
            target = os.readlink(path).replace(product.origin, str(tree))
            path.unlink()
            path.symlink_to(target)
            continue
        mode = path.stat().st_mode
        content = path.read_bytes().replace(os.fsencode(product.origin), os.fsencode(tree))
        path.unlink()
        path.write_bytes(content)
        path.chmod(mode)
        if path.suffix == ".py":  # What was compiled from it has the old path as a constant.
            for compiled in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
                compiled.unlink()
    return staged
