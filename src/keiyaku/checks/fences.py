"""Several fences of one contract in one checkout: what to run, and the tidying between them."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from keiyaku.checks.model import Check
from keiyaku.errors import Fault, Refused
from keiyaku.evidence.tests.reports import Test
from keiyaku.settings import Hook
from keiyaku.system.files import remove_tree
from keiyaku.system.text import one_line


class FenceRun(Struct, frozen=True):
    """One check to run, and how its test runners are to behave. See `Probe`."""

    check: Check
    lenient: bool = False
    only: tuple[Test, ...] = ()
    only_failures: bool = False


class Ready(Struct, frozen=True):
    """A checkout at `room/tree` within `place`."""

    place: Path
    hooks: Sequence[Hook]  # The steps of setup that it still needs.
    xml: Sequence[str] | None = None  # All its XML files, if they are known without a search.


class SharedCheckout:
    """A checkout that is set up, and lies in a directory that each fence can write."""

    def __init__(self, tree: Path, place: Path) -> None:
        self._tree = tree
        self._built = place / "built"  # What the public fences left. No sandbox reaches it.
        self._prepared = set(os.listdir(tree.parent))

    def prepare_for(self, check: Check, *, is_last: bool) -> None:
        self._tidy()
        if check.runs_an_exam or not check.runs_on_a_copy:
            return
        if self._built.exists():
            remove_tree(self._tree)
        elif is_last:
            return
        else:
            self._tree.rename(self._built)
        # The copy takes the checkout's own path, since builds and virtual environments record it.
        if is_last:
            self._built.rename(self._tree)
        else:
            _copy(self._built, self._tree)

    def _tidy(self) -> None:
        """We are about to write beside the checkout, where the last fence may have left links."""
        room = self._tree.parent
        for name in set(os.listdir(room)) - self._prepared:
            path = room / name
            if path.is_dir():
                remove_tree(path)
            else:
                path.unlink()
        if self._tree.is_symlink() or not self._tree.is_dir():
            raise Refused("lost-checkout", "a check removed the checkout that later ones need")


def _copy(source: Path, destination: Path) -> None:
    """Unlike `shutil`, `cp` copes with the pipes and sockets that a build may leave."""
    done = subprocess.run(["cp", "-a", source, destination], capture_output=True, text=True)
    if done.returncode:
        raise Fault("no-copy", f"a check's checkout could not be copied: {one_line(done.stderr)}")
