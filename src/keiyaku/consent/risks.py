"""Which of a project's settings count only after `keiyaku trust`, and why.

A section that is not in `JUDGES` needs trust whenever it differs from the user's own. So a new
setting is safe from the start, and needs an entry only to let its harmless values through.
A judge's docstring says when trust is needed, for the reference of settings.
"""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from keiyaku.system.text import is_slip_for

BUILT_IN_GATES = ("reviewed", "verified", "proven")
USUAL_GATES = ("reviewed", "verified")
UNCONFINED = "it would run outside any sandbox"


class ProjectEntry(Struct, frozen=True):
    """A section of the project's settings, or one named entry of a section."""

    section: str
    name: str | None
    value: Any

    @property
    def full_name(self) -> str:
        if self.name is None:
            return self.section
        return f"{self.section}.{self.name}"


def of(entry: ProjectEntry, users: Mapping[str, Any]) -> str:
    """Why the entry needs trust, given the user's own settings. Empty if it does not."""
    replaced = users.get(entry.section)
    if entry.name is not None and isinstance(replaced, dict):
        replaced = replaced.get(entry.name)
    if entry.value == replaced:
        return ""
    return JUDGES.get(entry.section, unjudged)(entry, users)


def unjudged(entry: ProjectEntry, users: Mapping[str, Any]) -> str:
    """Whenever it differs from your own."""
    return "it could make landing easier"


def _harmless(entry: ProjectEntry, users: Mapping[str, Any]) -> str:
    """Never."""
    return ""


def _commit(entry: ProjectEntry, users: Mapping[str, Any]) -> str:
    """For `signOff`."""
    if entry.name == "signOff" and entry.value:
        return "it would sign commits off in your name"
    return ""


def _bundle(entry: ProjectEntry, users: Mapping[str, Any]) -> str:
    """If a bundle drops a gate that its name would otherwise mean."""
    meant = _meaning_without_project(str(entry.name), users.get("gates", {}))
    lost = [gate for gate in meant if gate not in entry.value["gates"]]
    if lost:
        return f"it would let work land without the gate {' or '.join(lost)}"
    return ""


def _meaning_without_project(name: str, bundles: Mapping[str, Any]) -> list[str]:
    """The gates that a user who types this name expects."""
    if name in bundles:
        return list(bundles[name]["gates"])
    if name == "default":
        return list(USUAL_GATES)
    if name in BUILT_IN_GATES or any(name in bundle["gates"] for bundle in bundles.values()):
        return [name]
    for gate, verb in zip(BUILT_IN_GATES, ("review", "verify", "prove"), strict=True):
        if name == verb or is_slip_for(name, gate):
            return [gate]
    return []


def _check(entry: ProjectEntry, users: Mapping[str, Any]) -> str:
    """If it replaces a check of yours, or your `sandbox` is `off` or `ask`."""
    if entry.name in users.get("checks", {}):
        return "it would replace your own check of that name"
    return _command(entry, users)


def _command(entry: ProjectEntry, users: Mapping[str, Any]) -> str:
    """If your `sandbox` is `off` or `ask`."""
    if entry.value and users.get("sandbox") in ("off", "ask"):
        return UNCONFINED
    return ""


def _known_failures(entry: ProjectEntry, users: Mapping[str, Any]) -> str:
    """If it names a test that your own list does not."""
    if set(entry.value).issubset(users.get("knownFailures", ())):
        return ""
    return "it would let work land while those tests fail"


def _region(entry: ProjectEntry, users: Mapping[str, Any]) -> str:
    """For `advise`."""
    if entry.value == "enforce":
        return ""
    return "it would let changes outside a contract's Region land"


def _proof(entry: ProjectEntry, users: Mapping[str, Any]) -> str:
    """For `none`."""
    if entry.value == "required":
        return ""
    return "it would let work land without proof"


def _hooks(entry: ProjectEntry, users: Mapping[str, Any]) -> str:
    """For `false`, and for `true` if yours is `false`."""
    if not entry.value:
        return "it would let work land that your git hooks refuse"
    if users.get("hooks") is False:
        return "it would run the git hooks that you have left out"
    return ""


def _landing(entry: ProjectEntry, users: Mapping[str, Any]) -> str:
    """For `push`, if yours is `pull-request`."""
    if entry.value == "push" and users.get("landing") == "pull-request":
        return "it would push where you ask for pull requests"
    return ""


def _run(entry: ProjectEntry, users: Mapping[str, Any]) -> str:
    """Unless it only sets `rounds`, `jobs` or a timeout, or is as strict as your own."""
    own = users.get("run", {})
    if entry.name in ("rounds", "jobs", "turnTimeout", "silenceTimeout"):
        return ""
    if entry.name in ("worker", "reviewer", "examiner"):
        return "it would choose which agent's program is run, and paid"
    if entry.name == "budget":
        limit = own.get("budget")
        if limit is not None and (entry.value is None or entry.value > limit):
            return "it would raise your budget"
        return ""
    if entry.name == "attempts":
        if entry.value > own.get("attempts", 1):
            return "it would pay for more rivals"
        return ""
    if entry.name == "gates":
        expected = own.get("gates") or _meaning_without_project("default", users.get("gates", {}))
        lost = [gate for gate in expected if gate not in (entry.value or ())]
        if lost:
            return f"it would let work land without the gate {' or '.join(lost)}"
        return ""
    if entry.name == "proof":
        return _proof(entry, users)
    return "it would change where or how work lands"


JUDGES: dict[str, Callable[[ProjectEntry, Mapping[str, Any]], str]] = {
    "gates": _bundle,
    "checks": _check,
    "knownFailures": _known_failures,
    "worktree": _command,
    "region": _region,
    "proof": _proof,
    "hooks": _hooks,
    "landing": _landing,
    "commit": _commit,
    "run": _run,
    "parallelChecks": _harmless,
    "stackSize": _harmless,
}
