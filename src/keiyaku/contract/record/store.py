"""One repository's contracts: where their journal, locks, worktrees and refs are."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from keiyaku.contract.record import gates, project_settings
from keiyaku.contract.record.entries import Entry
from keiyaku.contract.record.journal import Journal
from keiyaku.contract.record.locks import Locks
from keiyaku.contract.record.queue_plan import InLine
from keiyaku.contract.record.state import Contract, State
from keiyaku.contract.record.targets import Target
from keiyaku.contract.record.watchers import Watchers
from keiyaku.errors import Refused, Usage
from keiyaku.git.commits import resolve
from keiyaku.git.run import Git
from keiyaku.git.worktree import Worktree, branch_of
from keiyaku.settings import Settings
from keiyaku.world import World

OnClose = Callable[["Repository", Contract], None]
BeforeLanding = Callable[["Repository", Contract], object]
# Given a way to read a committed task by its id, the new texts of those that a landing moves.
TaskEdits = Callable[["Repository", Contract, Callable[[str], str | None]], dict[str, str]]


def id_of(name: str) -> str:
    return "kei/" + name.removeprefix("@").removeprefix("kei/")


class Repository:
    def __init__(
        self,
        world: World,
        on_close: OnClose | None = None,
        before_landing: BeforeLanding | None = None,
        tasks_after_landing: TaskEdits = lambda *_: {},
    ) -> None:
        self.world = world
        self.git_dir = world.require_git()
        self.git = Git(world.root)
        self.journal = Journal(world)
        self.directory = world.state / "contracts"
        self.locks = Locks(self.directory)
        self.watchers = Watchers(self.directory)
        self.worktrees = world.worktrees
        self.tasks_after_landing = tasks_after_landing
        self._on_close = on_close
        self._before_landing = before_landing

    def notify_landing(self, contract: Contract) -> None:
        """Called before the last look at the gates, to bring the journal up to date."""
        if self._before_landing:
            self._before_landing(self, contract)

    def notify_closed(self, contract: Contract) -> None:
        """Called before a closed contract's last entry, and so again after a crash."""
        if self._on_close:
            self._on_close(self, contract)

    def settings(self) -> Settings:
        """Read from the main checkout, anew each time. One decision calls this once."""
        return project_settings.read(self.world, self.git)

    def find(self, name: str | None, cwd: Path) -> Contract:
        if name:
            return self.journal.get(id_of(name))
        contract = self.containing(cwd)
        if contract:
            return contract
        hint = "name it, or run this inside its worktree; `keiyaku ls kei/` lists them"
        raise Usage("no-contract", "which contract?", hint)

    def containing(self, directory: Path) -> Contract | None:
        """The contract in whose worktree this directory lies."""
        resolved = directory.resolve()
        for contract in self.journal.live():
            if resolved.is_relative_to(self.worktree(contract).path):
                return contract
        return None

    def tip(self, target: Target, *, fetch: bool = False) -> str:
        if fetch and target.shared:
            target.shared.fetch(self.git, self.git_dir)
        commit = resolve(self.git, target.ref)
        if commit:
            return commit
        hint = "make a first commit on it, or bind the contract to another branch"
        raise Refused("no-target", f"the branch {target.name} does not exist", hint)

    def tip_for(self, contract: Contract, *, fetch: bool = False) -> str:
        """The tip of its target. If that is gone, the refusal says how the contract can go on."""
        try:
            return self.tip(contract.destination, fetch=fetch)
        except Refused as gone:
            raise Refused(gone.code, gone.message, self.retargeting(contract, fetch)) from gone

    def retargeting(self, contract: Contract, ask_remote: bool = False) -> str:
        """The hint for a contract whose target is gone."""
        from keiyaku.git import renamed_branches  # A delivery starts faster without it.

        shared = contract.destination.shared
        if shared:
            guess = renamed_branches.shared(self.git, shared, ask_remote=ask_remote)
        else:
            guess = renamed_branches.local(self.git, contract.target)
        if not guess:
            return f"name the branch to land on with: keiyaku amend {contract.id} --target BRANCH"
        command = f"keiyaku amend {contract.id} --target {shlex.quote(guess)}"
        return f"if it is now {guess}, go on with: {command}"

    def worktree(self, contract: Contract) -> Worktree:
        bound = contract.bound
        branch = branch_of(contract.slug)
        path = Path(bound.worktree)
        # The journal of a copied repository names the original's worktrees. They are not ours.
        ours = self.worktrees.name in path.parts and path.exists()
        if not ours:
            path = self.place_for(contract)
        return Worktree(self.git_dir, path, bound.worktree_name, branch)

    def place_for(self, contract: Contract) -> Path:
        """Where its worktree belongs, wherever the journal last saw it."""
        holder = Path(contract.bound.worktree).parent.name
        # The contracts that a worker binds lie in a directory of that worker's.
        if contract.bound.by.worker and holder.startswith("by."):
            return self.worktrees.resolve() / holder / contract.slug
        return self.worktrees.resolve() / contract.slug

    def standings(
        self, contracts: Sequence[Contract], settings: Settings, tip: str | None = None
    ) -> list[gates.Standing]:
        states = self.prerequisite_states(contracts)
        return [gates.evaluate(contract, settings, states, tip) for contract in contracts]

    def line(self, contracts: Sequence[Contract], settings: Settings) -> list[InLine]:
        """The contracts as the queue's rule takes them."""
        pairs = zip(contracts, self.standings(contracts, settings), strict=True)
        return [InLine(contract, standing) for contract, standing in pairs]

    def prerequisite_states(self, contracts: Sequence[Contract]) -> dict[str, State]:
        ids: set[str] = set()
        for contract in contracts:
            ids.update(contract.after)
        return self.journal.states(ids)

    def hidden_files(self, name: str) -> Path:
        return self.directory / "hidden" / name

    def record(self, seen: Contract, entry: Entry) -> bool:
        """Store the queue's finding, unless the contract has moved on since it was `seen`."""
        with self.journal.transaction():
            now = self.journal.get(seen.id)
            unchanged = now.revision == seen.revision and not now.closed
            if unchanged:
                self.journal.append(seen.id, entry)
        self.watchers.notify(seen.id)
        return unchanged
