"""One repository's contracts: where their journal, locks, worktrees and refs are."""

from collections.abc import Callable, Sequence
from pathlib import Path

from keiyaku import settings
from keiyaku.contract.record import gates
from keiyaku.contract.record.entries import Entry
from keiyaku.contract.record.journal import Journal
from keiyaku.contract.record.locks import Locks
from keiyaku.contract.record.state import Contract
from keiyaku.contract.record.targets import Target
from keiyaku.contract.record.watchers import Watchers
from keiyaku.errors import Refused, Usage
from keiyaku.git.commits import resolve
from keiyaku.git.discover import git_dir_of
from keiyaku.git.run import Git
from keiyaku.git.worktree import Worktree
from keiyaku.settings import Settings
from keiyaku.world import World

OnClose = Callable[["Repository", Contract], None]


def id_of(name: str) -> str:
    return "kei/" + name.removeprefix("@").removeprefix("kei/")


def branch_of(slug: str) -> str:
    # A directory of its own, so that a sandbox can open this one branch for writing.
    return f"refs/heads/kei/{slug}/work"


class Repository:
    def __init__(self, world: World, on_close: OnClose | None = None) -> None:
        self.world = world
        self.git_dir = world.require_git()
        self.git = Git(world.root)
        self.journal = Journal(world)
        self.directory = world.state / "contracts"
        self.locks = Locks(self.directory)
        self.watchers = Watchers(self.directory)
        self.worktrees = world.worktrees
        self._on_close = on_close

    def notify_closed(self, contract: Contract) -> None:
        """Called before a closed contract's last entry, and so again after a crash."""
        if self._on_close:
            self._on_close(self, contract)

    def settings(self) -> Settings:
        """Read anew each time, and always from the main checkout."""
        self._require_settings_in_sight()
        return settings.load(self.world)

    def _require_settings_in_sight(self) -> None:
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

    def standings(
        self, contracts: Sequence[Contract], current: Settings, tip: str | None = None
    ) -> list[gates.Standing]:
        states = self.journal.states({id for contract in contracts for id in contract.after})
        return [gates.evaluate(contract, current, states, tip) for contract in contracts]

    def hidden_files(self, name: str) -> Path:
        return self.directory / "hidden" / name

    def record(self, seen: Contract, entry: Entry) -> bool:
        """Store the queue's finding, unless the contract has moved on since it was `seen`."""
        with self.journal.transaction():
            now = self.journal.get(seen.id)
            if still := now.revision == seen.revision and not now.closed:
                self.journal.append(seen.id, entry)
        self.watchers.notify(seen.id)
        return still
