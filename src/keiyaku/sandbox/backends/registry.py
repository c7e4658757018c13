"""The back ends in order of preference, and the probe that says whether one works."""

import os
import subprocess
from functools import cache
from pathlib import Path

from keiyaku.errors import KeiyakuError, Usage
from keiyaku.sandbox import policy
from keiyaku.sandbox.backends import trials
from keiyaku.sandbox.backends.base import Backend
from keiyaku.sandbox.backends.bubblewrap import Bubblewrap
from keiyaku.sandbox.backends.nono import Nono
from keiyaku.sandbox.model import Network, Policy, Rule
from keiyaku.settings import Limits

BACKENDS: dict[str, Backend] = {"bubblewrap": Bubblewrap(), "nono": Nono()}

PROBE_SECONDS = 60
_PROBE = """
echo mine > "$0/open/file" && read -r _ < "$0/shown/file" && echo started
(read -r _ < "$0/secret/file") 2>/dev/null || echo no read
(echo spoilt > "$0/shown/file") 2>/dev/null || echo no write
"""


def first_working() -> Backend | None:
    for name in _candidates():
        if obstacle(name) is None:
            return BACKENDS[name]
    return None


def obstacles() -> list[str]:
    """Why each back end that comes before the first working one is passed over."""
    found = []
    for name in _candidates():
        reason = obstacle(name)
        if reason is None:
            break
        found.append(reason)
    return found


def obstacle(name: str) -> str | None:
    """Why this back end does not work here, or None if it does."""
    backend = BACKENDS[name]
    return backend.missing() or _remembered_probe(name, backend.identity())


def _candidates() -> list[str]:
    chosen = os.environ.get("KEIYAKU_SANDBOX")
    if not chosen:
        return list(BACKENDS)
    if chosen not in BACKENDS:
        raise Usage("usage", f"KEIYAKU_SANDBOX is {chosen!r}", f"name {' or '.join(BACKENDS)}")
    return [chosen]


@cache
def _remembered_probe(name: str, identity: object) -> str | None:
    return trials.failure_of(lambda: _probe(BACKENDS[name]), name, identity)


def _probe(backend: Backend) -> str | None:
    """A back end counts as working only once it has refused a read and a write."""
    import tempfile  # Most commands find the result remembered.

    with tempfile.TemporaryDirectory(prefix="keiyaku-probe-") as directory:
        place = Path(directory).resolve()
        for part in ("open", "shown", "secret", "tmp"):
            (place / part).mkdir()
            (place / part / "file").write_text("whole\n")
        try:
            done = _run_probe(backend, place)
        except (KeiyakuError, OSError, subprocess.TimeoutExpired) as error:
            return backend.explain(str(error))
    said = done.stdout.splitlines()
    if "started" not in said:
        return backend.explain(done.stderr.strip())
    if said != ["started", "no read", "no write"]:
        return f"{backend.name} starts, but does not keep a process from other files"
    return None


def _run_probe(backend: Backend, place: Path) -> subprocess.CompletedProcess[str]:
    cell = backend.open(place, None)
    try:
        readable = [*policy.system_paths(), *policy.own_install(), place / "shown"]
        rules = [Rule("read", path) for path in readable]
        rules += [Rule("write", place / "open"), *cell.needs(place / "open").rules]
        wanted = Policy(
            workdir=place / "open", rules=rules, network=Network(reach="web"), limits=Limits()
        )
        return subprocess.run(
            cell.wrap(wanted, ["/bin/sh", "-c", _PROBE, str(place)]),
            cwd=place,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PROBE_SECONDS,
        )
    finally:
        cell.close()
