"""The operations that look after a World. A worker may call only those that read."""

import time
from typing import Any

from msgspec import Struct, to_builtins

from keiyaku import settings, task_link
from keiyaku.api.operation import Listing, Operations, operation
from keiyaku.contract.record.entries import Actor
from keiyaku.errors import KeiyakuError, Refused, Usage
from keiyaku.system.text import counted
from keiyaku.upkeep import clean, doctor, reconcile

OLD = 14 * 24 * 3600.0


class Setting(Struct, frozen=True):
    name: str
    value: Any
    source: str  # A file, or "default".


class Effective(Struct, frozen=True):
    rows: list[Setting]
    total: int
    notes: list[str]


class Reconciled(Struct, frozen=True):
    rows: list[reconcile.Step]
    total: int

    def failure(self) -> KeiyakuError | None:
        for repair in self.rows:
            if not repair.ok:
                return Refused("unrepaired", repair.message, repair.hint)
        return None


class Examined(Struct, frozen=True):
    rows: list[doctor.Finding]
    total: int

    def failure(self) -> KeiyakuError | None:
        faults = [row for row in self.rows if row.status == "fault"]
        if not faults:
            return None
        return Refused("unhealthy", f"found {counted(len(faults), 'fault')}", faults[0].fix)


class Upkeep(Operations):
    @operation("upkeep.reconcile", needs=None)
    def reconcile(self, contract: str | None = None, *, actor: str | None = None) -> Reconciled:
        """Repair what was removed or moved by hand, and try blocked landings again."""
        self._refuse_workers("reconcile")
        session = self.session
        repo = task_link.repository(session.repo) if contract or session.repo.git_dir else None
        only = repo.find(contract, session.cwd) if repo and contract else None
        steps = list(reconcile.follow_move(session.repo))
        by = Actor(actor or None)
        for step in reconcile.contracts(repo, only, by, session.progress) if repo else ():
            steps.append(step)
            session.effects.append(f"{step.id}: {step.message}")
        return Reconciled(steps, len(steps))

    @operation("upkeep.doctor", needs=None, reads=True)
    def doctor(self) -> Examined:
        """Check git, the sandbox, the settings, the agents and the databases."""
        findings = list(doctor.examine(self.session.repo))
        return Examined(findings, len(findings))

    @operation("upkeep.clean", needs=None)
    def clean(self, *, older_than: float = OLD, dry_run: bool = False) -> Listing[clean.Removal]:
        """Remove what has not been needed for `older_than` seconds. Nothing unlanded goes."""
        self._refuse_workers("clean")
        if not older_than >= 0:
            raise Usage("usage", "an age cannot be negative")
        rows = clean.Sweep(self.session.repo, time.time() - older_than, dry_run=dry_run).run()
        return Listing(rows, len(rows))

    @operation("upkeep.settings", needs=None, reads=True)
    def settings(self) -> Effective:
        """The settings in effect, and the file that each came from."""
        world = self.session.repo
        (own, users), (shared, projects) = settings.layers(world)
        ignored = sorted(projects.keys() & settings.USER_ONLY)
        projects = {key: value for key, value in projects.items() if key not in ignored}
        sources = {name: str(own) for name in _flat(users)} | {
            name: str(shared) for name in _flat(projects)
        }
        rows = []
        for name, value in _flat(to_builtins(settings.load(world))).items():
            source = sources.get(name, "default")
            private = self.session.worker and source == str(own)  # Its sandbox masks that file.
            rows.append(Setting(name, "(withheld)" if private else value, source))
        notes = [f"`{key}` in {shared} is ignored: only {own} can set it" for key in ignored]
        return Effective(rows, len(rows), notes)

    def _refuse_workers(self, verb: str) -> None:
        if worker := self.session.worker:
            raise Refused("not-allowed", f"{worker.id} cannot {verb}", "ask whoever called it")


def _flat(keys: dict[str, Any]) -> dict[str, Any]:
    """Each entry of a section by itself, since that is how the files are merged."""
    flat: dict[str, Any] = {}
    for key, value in keys.items():
        section = isinstance(value, dict) and value
        flat |= {f"{key}.{name}": v for name, v in value.items()} if section else {key: value}
    return flat
