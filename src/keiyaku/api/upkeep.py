"""The operations that look after a World. A worker may call only those that read."""

import time
from typing import Any

from msgspec import Struct, to_builtins

from keiyaku import settings, task_link
from keiyaku.akuma.create import archetypes
from keiyaku.api.operation import Listing, Operations, operation
from keiyaku.consent import allowances, trust
from keiyaku.contract.record.entries import Actor
from keiyaku.errors import KeiyakuError, Refused, Usage
from keiyaku.system.text import counted
from keiyaku.upkeep import clean, doctor, reconcile

DEFAULT_AGE_SECONDS = 14 * 24 * 3600.0


class Setting(Struct, frozen=True):
    name: str
    value: Any
    source: str  # A file, or "default".


class EffectiveSettings(Struct, frozen=True):
    rows: list[Setting]
    total: int
    notes: list[str]


class Reconciled(Struct, frozen=True):
    rows: list[reconcile.RepairNote]
    total: int

    def failure(self) -> KeiyakuError | None:
        for note in self.rows:
            if not note.ok:
                return Refused("unrepaired", note.message, note.hint)
        return None


class Examined(Struct, frozen=True):
    rows: list[doctor.Diagnosis]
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
        if not contract and not session.repo.git_dir:
            notes = list(reconcile.repair_place(session.repo))
            return Reconciled(notes, len(notes))

        repo = task_link.repository(session.repo)
        only = None
        if contract:
            only = repo.find(contract, session.cwd)
        notes = list(reconcile.repair_place(session.repo))
        by = Actor(session.actor_name(actor))
        for note in reconcile.contracts(repo, only, by, session.progress):
            notes.append(note)
            session.effects.append(f"{note.id}: {note.message}")
        return Reconciled(notes, len(notes))

    @operation("upkeep.doctor", needs=None, reads=True)
    def doctor(self) -> Examined:
        """Check git, the sandbox, the settings, the agents and the databases."""
        diagnoses = list(doctor.examine(self.session.repo))
        return Examined(diagnoses, len(diagnoses))

    @operation("upkeep.clean", needs=None)
    def clean(
        self, *, older_than: float = DEFAULT_AGE_SECONDS, dry_run: bool = False
    ) -> Listing[clean.Removal]:
        """Remove what has not been needed for `older_than` seconds. Nothing unlanded goes."""
        self._refuse_workers("clean")
        if not older_than >= 0:  # Put this way, it refuses NaN too.
            raise Usage("usage", "an age cannot be negative")
        cutoff = time.time() - older_than
        rows = clean.Cleaner(self.session.repo, cutoff, dry_run=dry_run).clean()
        return Listing(rows, len(rows))

    @operation("upkeep.settings", needs=None, reads=True)
    def settings(self) -> EffectiveSettings:
        """The settings in effect, and the file that each came from."""
        world = self.session.repo
        user_file = world.home / "settings.json"
        project_file = world.root / settings.PROJECT_FILE
        user_keys = settings.users_keys(world)
        from_project = _by_full_name(settings.heeded_keys(world, user_keys))
        from_user = _by_full_name(user_keys)

        rows = []
        for name, value in _by_full_name(to_builtins(settings.load(world))).items():
            if name in from_project:
                rows.append(Setting(name, value, str(project_file)))
            elif name not in from_user:
                rows.append(Setting(name, value, "default"))
            elif self.session.worker or name == "notify.urls":
                # A sandbox hides the user's file from a worker, and those URLs hold tokens.
                rows.append(Setting(name, "(withheld)", str(user_file)))
            else:
                rows.append(Setting(name, value, str(user_file)))
        rows += self._allowances()
        notes = [str(section) for section in settings.ignored(world)]
        notes += map(settings.describe_untrusted, settings.untrusted(world))
        for request in trust.waiting(world, archetypes.requests(world)):
            notes.append(f"{archetypes.describe_untrusted(request)}: {trust.HOW_TO_TRUST}")
        return EffectiveSettings(rows, len(rows), notes)

    def _allowances(self) -> list[Setting]:
        world = self.session.repo
        rows = []
        for name, value in to_builtins(allowances.read(world)).items():
            if not value:
                continue
            if self.session.worker:
                value = "(withheld)"
            rows.append(Setting(f"allow.{name}", value, str(allowances.source(world))))
        return rows

    def _refuse_workers(self, verb: str) -> None:
        worker = self.session.worker
        if worker:
            raise Refused("not-allowed", f"{worker.id} cannot {verb}", "ask whoever called it")


def _by_full_name(keys: dict[str, Any]) -> dict[str, Any]:
    """Give each entry of a section a name of its own, since the files are merged entry by entry."""
    flat: dict[str, Any] = {}
    for key, value in keys.items():
        if isinstance(value, dict) and value:
            for name, entry in value.items():
                flat[f"{key}.{name}"] = entry
        else:
            flat[key] = value
    return flat
