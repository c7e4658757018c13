"""One repository's contracts: where their journal, locks, worktrees and refs are."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from keiyaku import settings
from keiyaku.contract import gates
from keiyaku.contract.entries import Entry
from keiyaku.contract.journal import Journal
from keiyaku.contract.state import Contract
from keiyaku.contract.targets import Target
from keiyaku.errors import Refused, Usage
from keiyaku.git.commits import resolve
from keiyaku.git.discover import git_dir_of
from keiyaku.git.run import Git
from keiyaku.git.worktree import Worktree
from keiyaku.system.bell import ring
from keiyaku.system.files import remove_tree
from keiyaku.system.locks import Lock, is_held
from keiyaku.world import World

Progress = Callable[[str], None]


def id_of(name: str) -> str:
    return "kei/" + name.removeprefix("@").removeprefix("kei/")


def branch_of(slug: str) -> str:
    # A directory of its own, so that a sandbox can open this one branch for writing.
    return f"refs/heads/kei/{slug}/work"


def discard_scratch(directory: Path) -> None:
    remove_tree(directory)
    directory.with_suffix(".lock").unlink(missing_ok=True)


class Repository:
    def __init__(self, world: World) -> None:
        if world.git_dir is None:
            message = f"contracts need a git repository, and {world.root} is not in one"
            raise Refused("no-repository", message, "run `git init`, or name one with --repo DIR")
        self.world = world
        self.git_dir = world.git_dir
        self.git = Git(world.root)
        self.journal = Journal(world)
        self.directory = world.state / "contracts"
        self.worktrees = world.worktrees
        # Called before a closed contract's last entry, and so again after a crash.
        self.on_close: Callable[[Contract], None] = lambda _: None

    def settings(self) -> settings.Settings:
        """Read anew each time, and always from the main checkout."""
        self._insist_on_settings_in_sight()
        return settings.load(self.world)

    def _insist_on_settings_in_sight(self) -> None:
        """To go on without the project's settings would be to go on without its gates."""
        name = ".keiyaku/settings.json"
        if (self.world.root / name).exists():
            return
        sparse = (git_dir_of(self.world.root) / "info/sparse-checkout").exists()
        if sparse and self.git("ls-files", "-t", name).startswith("S"):
            message = f"the sparse checkout in {self.world.root} leaves out {name}"
            raise Refused("sparse-settings", message, "run there: git sparse-checkout add .keiyaku")

    def find(self, name: str | None, cwd: Path) -> Contract:
        if name:
            return self.journal.get(id_of(name))
        if contract := self.containing(cwd):
            return contract
        hint = "name it, or run this inside its worktree; `keiyaku ls kei/` lists them"
        raise Usage("no-contract", "which contract?", hint)

    def containing(self, directory: Path) -> Contract | None:
        inside = directory.resolve().is_relative_to
        return next((c for c in self.journal.live() if inside(self.worktree(c).path)), None)

    def tip(self, target: Target, *, fetch: bool = False) -> str:
        if fetch and target.shared:
            target.shared.fetch(self.git, self.git_dir)
        if commit := resolve(self.git, target.ref):
            return commit
        hint = "make a first commit on it, or bind the contract to another branch"
        raise Refused("no-target", f"the branch {target.name} does not exist", hint)

    def worktree(self, contract: Contract) -> Worktree:
        bound = contract.bound
        branch = branch_of(contract.slug)
        path = Path(bound.worktree)
        # The journal of a copied repository names the original's worktrees. They are not ours.
        ours = self.worktrees.name in path.parts and path.exists()
        path = path if ours else self.place_for(contract)
        return Worktree(self.git_dir, path, bound.worktree_name, branch)

    def place_for(self, contract: Contract) -> Path:
        """Where its worktree belongs, wherever the journal last saw it."""
        holder = Path(contract.bound.worktree).parent.name
        held = contract.bound.by.worker and holder.startswith("by.")
        return self.worktrees.resolve() / (holder if held else "") / contract.slug

    def standings(self, contracts: Sequence[Contract], tip: str | None) -> list[gates.Standing]:
        states = self.journal.states({id for contract in contracts for id in contract.after})
        current = self.settings()
        return [gates.evaluate(contract, current, states, tip) for contract in contracts]

    def hidden_files(self, name: str) -> Path:
        return self.directory / "hidden" / name

    def lock(self, *name: str) -> Lock:
        return Lock(self.directory.joinpath("locks", *name))

    def run_lock(self, race: str) -> Lock:
        return self.lock("runs", race.removeprefix("kei/"))

    def bell(self, id: str) -> Path:
        return self.directory / "watched" / id.removeprefix("kei/") / "bell"

    def progress_file(self, id: str) -> Path:
        return self.bell(id).with_name("progress")

    def say(self, id: str, line: str) -> None:
        """A line of progress for whoever watches this contract."""
        self.progress_file(id).parent.mkdir(parents=True, exist_ok=True)
        with self.progress_file(id).open("ab") as file:
            file.write(f"{line}\n".encode(errors="replace"))
        ring(self.bell(id))

    def record(self, seen: Contract, entry: Entry) -> bool:
        """Store the queue's finding, unless the contract has moved on since it was `seen`."""
        with self.journal.transaction():
            now = self.journal.get(seen.id)
            if still := now.revision == seen.revision and not now.closed:
                self.journal.append(seen.id, entry)
        ring(self.bell(seen.id))
        return still

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A private directory for a while. Its lock tells a sweep that it is in use."""
        directory = self.scratches / os.urandom(6).hex()
        lock = Lock(directory.with_suffix(".lock"))
        with self.lock("scratch"):  # Or a sweep could find the lock made, and not yet taken.
            lock.try_acquire()
        try:
            for dead in self.dead_scratches():
                with suppress(OSError):  # What was killed may still be writing. Next time, then.
                    discard_scratch(dead)
            directory.mkdir(mode=0o700)
            yield directory
        finally:
            try:
                discard_scratch(directory)
            finally:
                lock.release()

    @property
    def scratches(self) -> Path:
        return self.world.home / "scratch" / self.worktrees.name

    def dead_scratches(self) -> list[Path]:
        """Those whose users were killed. No name is used twice, so the dead stay dead."""
        with self.lock("scratch"):
            locks = self.scratches.glob("*.lock")
            return [lock.with_suffix("") for lock in locks if not is_held(lock)]
