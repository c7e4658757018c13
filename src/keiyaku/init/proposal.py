"""What `init` would add to the settings, and what it learnt on the way."""

import shutil
from pathlib import Path
from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from keiyaku import settings
from keiyaku.checks.base import Base
from keiyaku.checks.context import CheckContext
from keiyaku.contract.commands.bind import default_target
from keiyaku.contract.record import project_settings, targets
from keiyaku.contract.record.store import Repository
from keiyaku.errors import KeiyakuError, Refused
from keiyaku.git.trees import Tree
from keiyaku.init import agents, trial
from keiyaku.init.agents import Agent
from keiyaku.init.toolchains import registry
from keiyaku.init.toolchains.model import TESTS, Toolchain
from keiyaku.init.trial import Tried
from keiyaku.sandbox import modes
from keiyaku.settings import Hook, ProjectCheck, Settings
from keiyaku.system.progress import Progress
from keiyaku.world import World

Additions = dict[str, dict[str, Any]]  # By section, and then by entry.


class Proposal(Struct):
    target: str
    commit: str
    toolchains: list[str] = []
    setup: list[Hook] = []  # All that would be in effect, as is `checks`.
    checks: dict[str, ProjectCheck] = {}
    tried: list[Tried] = []
    agents: list[Agent] = []
    additions: Additions = {}
    notes: list[str] = []
    setup_failure: str | None = None
    written: bool = False

    def failure(self) -> KeiyakuError | None:
        if self.setup_failure is None:
            return None
        return Refused("setup-failed", self.setup_failure)


class Proposer:
    def __init__(self, world: World, cwd: Path) -> None:
        world.require_git()
        self._world = world
        self._repo = Repository(world)
        self.settings: Settings = self._repo.settings()
        name = self.settings.run.target or default_target(self._repo, cwd)
        self._target = targets.choose(self._repo.git, name, False, self.settings)

    def find(self) -> Proposal:
        """It runs nothing of the project's."""
        proposal = Proposal(self._target.name, self._repo.tip(self._target))
        proposal.notes += project_settings.untrusted_notes(self._world)
        usable = []
        for toolchain in registry.find(Tree(self._repo.git, proposal.commit)):
            proposal.toolchains.append(toolchain.name)
            if shutil.which(toolchain.program):
                usable.append(toolchain)
            else:
                note = f"{toolchain.name} is left out, since `{toolchain.program}` is not on PATH"
                proposal.notes.append(note)
        self._add_setup(proposal, usable)
        self._add_checks(proposal, usable)
        proposal.agents = agents.survey(self._world)
        ready = [agent.name for agent in proposal.agents if agent.ready]
        if ready and not self.is_set("run", "worker"):
            proposal.additions["run"] = {"worker": ready[0]}
        return proposal

    def try_out(self, proposal: Proposal, progress: Progress) -> None:
        modes.require(self._world)
        hooks = replace(self.settings.worktree, create=tuple(proposal.setup))
        trying = replace(self.settings, worktree=hooks, checks=proposal.checks)
        # These settings may never be written, so no workspace is kept for them.
        context = CheckContext(self._world, trying, progress=progress, is_passing=True)
        base = Base(proposal.commit, self._target.branch, self._target.remote)
        try:
            proposal.tried = trial.run(context, proposal.checks, base)
        except Refused as refusal:
            if refusal.code != "setup-failed":
                raise
            proposal.setup_failure = str(refusal)
            proposal.additions = {}
        added = proposal.additions.get("checks", {})
        for tried in proposal.tried:
            # Nothing could excuse a red linter, so it would keep all work from landing.
            if tried.fault and tried.name in added and not tried.name.startswith(TESTS):
                del added[tried.name]
                del proposal.checks[tried.name]
        if not added:
            proposal.additions.pop("checks", None)

    def is_set(self, section: str, entry: str) -> bool:
        """Whether either file has it, be it trusted or not."""
        files = (settings.users_keys(self._world), settings.projects_keys(self._world))
        return any(entry in keys.get(section, {}) for keys in files)

    def _add_setup(self, proposal: Proposal, toolchains: list[Toolchain]) -> None:
        if self.is_set("worktree", "create"):
            proposal.setup = list(self.settings.worktree.create)
            proposal.notes.append("the setup in your settings is kept")
            return
        steps = [step for toolchain in toolchains for step in toolchain.setup]
        # No step after one without `inputs` is reused, so all the installs come first.
        proposal.setup = sorted(steps, key=lambda step: not step.globs)
        if steps:
            proposal.additions["worktree"] = {"create": list(map(_as_written, proposal.setup))}
        proposal.notes += [note for toolchain in toolchains for note in toolchain.notes]

    def _add_checks(self, proposal: Proposal, toolchains: list[Toolchain]) -> None:
        proposal.checks = dict(self.settings.checks)
        if settings.projects_keys(self._world).get("checks"):
            proposal.notes.append("the checks in your settings are kept")
            return
        for toolchain in toolchains:
            for name, command in toolchain.checks.items():
                if any(check.run == command for check in proposal.checks.values()):
                    continue
                key = name
                if key in proposal.checks:
                    key = f"{name}-{toolchain.name.lower()}"
                proposal.checks[key] = ProjectCheck(command)
                proposal.additions.setdefault("checks", {})[key] = {"run": command}


def _as_written(step: Hook) -> dict[str, Any]:
    return {key: value for key, value in to_builtins(step).items() if key in ("argv", "inputs")}
