"""The one judge of whether a contract may land. `status` and the landing both ask it."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from keiyaku.checks.model import Check
from keiyaku.contract.record import proof
from keiyaku.contract.record.state import Contract, State
from keiyaku.contract.terms.model import Terms
from keiyaku.contract.terms.paths import PatternSet
from keiyaku.errors import Refused
from keiyaku.settings import Settings
from keiyaku.system.digests import digest
from keiyaku.system.text import is_slip_for
from keiyaku.system.units import parse_duration

REVIEWED = "reviewed"
VERIFIED = "verified"
PROVEN = "proven"


class Gate(Struct, frozen=True, omit_defaults=True):
    name: str
    status: Literal["satisfied", "unsatisfied", "stale", "missing"]
    detail: str = ""

    def command(self, contract: str) -> str:
        """The command that satisfies this gate. No command satisfies `verified`."""
        if self.name in (REVIEWED, PROVEN):
            return f"keiyaku review {contract} --satisfied"
        return f"keiyaku attest {contract} {self.name} --satisfied"


class Standing(Struct, frozen=True):
    gates: tuple[Gate, ...]
    waits_for: tuple[str, ...]  # Prerequisites that have not landed.
    set_back: bool  # Out of the queue until somebody acts.
    checked: bool  # This delivery passed, on the target as it was at some time.
    current: bool  # And the target has not moved since.
    held: str = ""  # Why it is neither checked nor landed until its worker has had another turn.

    @property
    def ready(self) -> bool:
        """Only the checks, on the target as it is now, can still stop it."""
        judged = all(gate.status == "satisfied" for gate in self.gates if gate.name != VERIFIED)
        is_free = not (self.waits_for or self.set_back or self.held)
        return judged and self.checked and is_free

    @property
    def may_land(self) -> bool:
        return self.ready and self.current


def evaluate(
    contract: Contract, settings: Settings, states: Mapping[str, State], tip: str | None
) -> Standing:
    """How a contract stands, given its prerequisites' `states` and the target's `tip`."""
    waits_for = tuple(id for id in contract.after if states.get(id) != "landed")
    set_back = False
    if contract.setback:
        # A setback from before the prerequisites landed is lifted once they all have.
        set_back = bool(waits_for) or not contract.setback.before

    checked = False
    current = False
    if contract.verified and contract.landed:
        checked = True
        current = True
    elif contract.verified:
        checked = contract.verified.basis == basis(contract, settings)
        current = checked and contract.verified.tip == tip

    gates = []
    for name in required(contract, settings):
        if name == VERIFIED:
            gates.append(_verified(contract, checked, current))
        elif name == PROVEN:
            gates.append(_proven(contract, settings, checked))
        else:
            gates.append(_judged(contract, name))
    return Standing(tuple(gates), waits_for, set_back, checked, current, held(contract))


def held(contract: Contract) -> str:
    """Why the delivery of a run's worker no longer stands. Whoever delivers by hand vouches."""
    told = contract.delivered_news
    if told is None or contract.closed:
        return ""
    if contract.task_stop:
        return contract.task_stop
    if contract.terms_news > told:
        return "the terms have changed since its worker did the work"
    if contract.objection_news > told:
        return "its worker has not replied to an objection"
    return ""


def _verified(contract: Contract, checked: bool, current: bool) -> Gate:
    if contract.setback and contract.setback.checks:
        return Gate(VERIFIED, "unsatisfied", contract.setback.reason)
    if not contract.verified:
        return Gate(VERIFIED, "missing")
    if not current:
        cause = "the project's checks have changed"
        if checked:
            cause = "the target has moved"
        if contract.proposed:
            return Gate(VERIFIED, "stale", f"{cause} since its pull request was last updated")
        return Gate(VERIFIED, "stale", f"{cause}; the checks run again before it lands")
    return Gate(VERIFIED, "satisfied")


def _proven(contract: Contract, settings: Settings, checked: bool) -> Gate:
    """Work without proof has not failed. The gate is `missing`, and a review can stand in."""
    review = _judged(contract, REVIEWED)
    if review.status == "unsatisfied":
        return Gate(PROVEN, "unsatisfied", review.detail)
    if review.status == "satisfied":
        return Gate(PROVEN, "satisfied", "by review")
    if not checked:
        return Gate(PROVEN, "missing")
    found = proof.of(contract, settings)
    for concern in contract.concerns:
        if concern.holds:
            return Gate(PROVEN, "missing", str(concern))
    if found.status == "unproven":
        return Gate(PROVEN, "missing", found.summary)
    return Gate(PROVEN, "satisfied")


def _judged(contract: Contract, name: str) -> Gate:
    judged = contract.judgment(name)
    if not judged:
        return Gate(name, "missing")
    if judged.terms != digest(contract.terms.document) and not _outlasts_amendment(contract, name):
        return Gate(name, "stale", "the terms were amended since")
    if contract.delivery and judged.change != contract.delivery.change:
        return Gate(name, "stale", "what was judged differs from what was delivered")
    if judged.satisfied and judged.by.identities & contract.deliverers:
        return Gate(name, "missing", f"{judged.by} delivered this, so their verdict does not count")
    if judged.satisfied:
        return Gate(name, "satisfied", judged.summary)
    return Gate(name, "unsatisfied", judged.summary or "; ".join(map(str, judged.comments)))


def _outlasts_amendment(contract: Contract, name: str) -> bool:
    """An objection to a run's work stands until the worker has worked on terms that are newer."""
    told = contract.delivered_news
    if name != REVIEWED or told is None or not contract.objection_news:
        return False
    return not contract.objection_news < contract.terms_news <= told


def required(contract: Contract, settings: Settings) -> tuple[str, ...]:
    if contract.gates is not None:
        return contract.gates
    if contract.landed:  # What the settings say now does not rewrite the past.
        has_checks = bool(contract.verified and contract.verified.checks)
    else:
        has_checks = bool(all_checks(contract.terms, settings))
    if has_checks:
        return (REVIEWED, VERIFIED)
    return (REVIEWED,)


def all_checks(terms: Terms, settings: Settings) -> tuple[Check, ...]:
    return (*terms.checks, *project_checks(settings))


def project_checks(settings: Settings, paths: Sequence[str] | None = None) -> list[Check]:
    """The checks of the settings. With `paths`, just those that apply to a change of them."""
    checks = []
    for name, check in settings.checks.items():
        if paths is not None and check.paths:
            watched = PatternSet(check.paths)
            if not any(map(watched.covers, paths)):
                continue
        checks.append(Check(f"check {name}", check.run, timeout=parse_duration(check.timeout)))
    return checks


def by_checkout(terms: Terms, settings: Settings, paths: Sequence[str]) -> list[tuple[Check, ...]]:
    """The checks for a change of `paths`. The contract's share a checkout, and no others do."""
    groups: list[tuple[Check, ...]] = [(check,) for check in project_checks(settings, paths)]
    if terms.checks:
        groups.insert(0, terms.checks)
    return groups


def gating_checks(contract: Contract, settings: Settings) -> tuple[Check, ...]:
    if {VERIFIED, PROVEN}.isdisjoint(required(contract, settings)):
        return ()
    return all_checks(contract.terms, settings)


def users_scripts(contract: Contract, settings: Settings) -> set[str]:
    """The scripts of those checks that are known to be the user's own words."""
    if contract.destination.is_a_workers:
        return set()
    scripts = {check.run for check in settings.checks.values()}
    if contract.is_users_own:
        scripts.update(check.script for check in contract.terms.checks)
    return scripts


def basis(contract: Contract, settings: Settings) -> str:
    """All that a verification depends on, apart from the content."""
    checks = gating_checks(contract, settings)
    parts: list[object] = [checks, settings.worktree.create, settings.region, accepted(contract)]
    paths = {name: check.paths for name, check in settings.checks.items() if check.paths}
    # Without these settings the digest is the one that older journals hold.
    if paths or settings.known_failures:
        parts += [paths, sorted(settings.known_failures)]
    if not settings.hooks:
        parts.append("without hooks")
    return digest(*parts)


def accepted(contract: Contract) -> tuple[str, ...]:
    """The test changes that a reviewer has accepted, for just this delivery."""
    judged = contract.judgment(REVIEWED)
    if judged and _judged(contract, REVIEWED).status == "satisfied":
        return judged.accepts
    return ()


def choose(names: Sequence[str] | None, settings: Settings) -> tuple[str, ...] | None:
    """The gates that `--gates` names, with the settings' bundles spelled out."""
    if names is None:
        if "default" in settings.gates:
            return settings.gates["default"].gates
        return None
    chosen: list[str] = []
    for name in names:
        if name in settings.gates:
            chosen += settings.gates[name].gates
        else:
            chosen.append(name)
    for name in chosen:
        _refuse_bad_name(name)
    return tuple(dict.fromkeys(chosen))


def _refuse_bad_name(name: str) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,63}", name):
        raise Refused("bad-gate", f"{name!r} is no name for a gate", "use a-z, 0-9 and hyphens")
    for gate, verb in ((REVIEWED, "review"), (VERIFIED, "verify"), (PROVEN, "prove")):
        if name == verb or is_slip_for(name, gate):
            raise Refused("bad-gate", f"there is no gate {name!r}", f"did you mean {gate}?")


def refuse_verified_without_checks(
    gates: Sequence[str] | None, terms: Terms, settings: Settings
) -> None:
    if gates and VERIFIED in gates and not all_checks(terms, settings):
        raise Refused(
            "no-check",
            "the gate `verified` needs a check, and neither the contract nor the settings have one",
            "add a ```bash fence under `## Verification`, or choose other --gates",
        )
