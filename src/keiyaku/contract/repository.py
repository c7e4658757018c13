"""One repository's contracts: where their journal, locks, worktrees and refs are."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from keiyaku import settings
from keiyaku.contract import gates
from keiyaku.contract.entries import Entry
from keiyaku.contract.journal import Journal
from keiyaku.contract.state import Contract
from keiyaku.errors import Refused, Usage
from keiyaku.git.commits import resolve
from keiyaku.git.run import Git
from keiyaku.git.worktree import Worktree
from keiyaku.system.bell import ring
from keiyaku.system.files import remove_tree
from keiyaku.system.locks import Lock
from keiyaku.world import World

Progress = Callable[[str], None]


def id_of(name: str) -> str:
    return "kei/" + name.removeprefix("@").removeprefix("kei/")


def branch_of(slug: str) -> str:
    # A directory of its own, so that a sandbox can open this one branch for writing.
    return f"refs/heads/kei/{slug}/work"


class Repository:
    def __init__(self, world: World) -> None:
        if world.git_dir is None:
            message = f"contracts need a git repository, and {world.root} is not in one"
            raise Refused("no-repository", message, "run `git init`, or name one with --repo DIR")
        self.world = world
        self.git_dir = world.git_dir
        self.git = Git(world.root)
        self.journal = Journal(world.state / "contracts.sqlite")
        self.directory = world.state / "contracts"
        self.worktrees = world.worktrees

    def settings(self) -> settings.Settings:
        """Read anew each time, and always from the main checkout."""
        return settings.load(self.world)

    def find(self, name: str | None, cwd: Path) -> Contract:
        if name:
            return self.journal.get(id_of(name))
        if contract := self.containing(cwd):
            return contract
        hint = "name it, or run this inside its worktree; `keiyaku ls kei/` lists them"
        raise Usage("no-contract", "which contract?", hint)

    def containing(self, directory: Path) -> Contract | None:
        inside = directory.resolve().is_relative_to
        return next((c for c in self.journal.live() if inside(c.bound.worktree)), None)

    def tip(self, target: str) -> str:
        if commit := resolve(self.git, f"refs/heads/{target}"):
            return commit
        hint = "make a first commit on it, or bind the contract to another branch"
        raise Refused("no-target", f"the branch {target} does not exist", hint)

    def worktree(self, contract: Contract) -> Worktree:
        bound = contract.bound
        branch = branch_of(contract.slug)
        return Worktree(self.git_dir, Path(bound.worktree), bound.worktree_name, branch)

    def standings(self, contracts: Sequence[Contract], tip: str | None) -> list[gates.Standing]:
        states = self.journal.states({id for contract in contracts for id in contract.after})
        current = self.settings()
        return [gates.evaluate(contract, current, states, tip) for contract in contracts]

    def hidden_files(self, name: str) -> Path:
        return self.directory / "hidden" / name

    def lock(self, *name: str) -> Lock:
        return Lock(self.directory.joinpath("locks", *name))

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
        directory = self.world.home / "scratch" / self.world.name / os.urandom(6).hex()
        with Lock(directory / "lock"):
            directory.chmod(0o700)
            try:
                yield directory
            finally:
                remove_tree(directory)
