"""What a new worker is, and the checks that come before it exists."""

import os
from collections.abc import Sequence
from pathlib import Path

from keiyaku.akuma.model.records import Archetype, Birth
from keiyaku.akuma.providers import registry
from keiyaku.akuma.providers.base import Capabilities
from keiyaku.errors import Refused, did_you_mean
from keiyaku.evidence.transcript import requirements
from keiyaku.sandbox.modes import HOW_TO_CONFINE

DEFAULT_ACTIONS = ("akuma.*", "job.start", "contract.deliver", "task.add")
ACTIONS = (
    "akuma.*",
    "akuma.call",
    "akuma.tell",
    "akuma.kill",
    "contract.*",
    "contract.bind",
    "contract.amend",
    "contract.deliver",
    "contract.review",
    "contract.abandon",
    "contract.attest",
    "job.*",
    "job.start",
    "task.*",
    "task.add",
    "task.update",
    "task.start",
    "task.stop",
    "task.hold",
    "task.resume",
    "task.done",
    "task.drop",
    "task.reopen",
    "task.claim",
    "task.compose",
    "task.namespace",
)

INSTRUCTIONS = """\
You are {id}, a background worker started by Keiyaku. Nobody is watching, so do not ask \
questions or wait for approval. Work in {workdir}. The last message of your turn is your answer, \
and may be all that your caller reads: say what you did, how you checked it, and what is left. \
Never report a success that you have not seen. Whatever you leave running is stopped."""


def actions(archetype: Archetype, added: Sequence[str]) -> tuple[str, ...]:
    """The archetype's actions, or else the default ones, and those that the caller adds."""
    allowed = archetype.allowed
    if allowed is None:
        allowed = DEFAULT_ACTIONS
    granted = (*allowed, *added)
    for action in granted:
        if action not in ACTIONS:
            hint = did_you_mean(action, ACTIONS) or f"the actions are {', '.join(ACTIONS)}"
            raise Refused("unknown-action", f"there is no action {action!r}", hint)
    return tuple(dict.fromkeys(granted))


def directory(path: str | Path, base: Path) -> str:
    found = (base / os.path.expanduser(path)).resolve()
    if not found.is_dir():
        raise Refused("no-directory", f"{found} is not a directory")
    return str(found)


def check_startable(birth: Birth) -> tuple[str, ...]:
    """The command that starts this worker's agent. Refuses if the agent could not start now."""
    archetype = birth.archetype
    _check_directories(birth)
    requirements.check(archetype.require)
    provider = registry.find(archetype.provider)
    lack = _lack_of_safeguards(birth, provider.capabilities)
    if lack:
        message = f"it would run unconfined, and the {archetype.provider} provider {lack}"
        raise Refused("cannot-confine", message, HOW_TO_CONFINE)
    _check_network(birth)
    _check_api_key(archetype)
    return provider.locate(archetype, Path(birth.workdir))


def _check_directories(birth: Birth) -> None:
    if not os.path.isdir(birth.workdir):
        message = f"the worker's directory, {birth.workdir}, is gone"
        raise Refused("no-directory", message, "restore it, or call a new worker elsewhere")
    for path in (birth.workdir, *birth.writable):
        # If links were followed, whoever can write beside the path could aim it anywhere.
        if os.path.realpath(path) != path:
            message = f"{path} has become a link to {os.path.realpath(path)}"
            raise Refused("no-directory", message, "restore it, or call a new worker")


def _check_network(birth: Birth) -> None:
    archetype = birth.archetype
    if archetype.network != "enabled" and birth.mode != "confined":
        message = f"archetype {archetype.name} limits its `network`, and it would run unconfined"
        hint = (
            'leave "sandbox" out of $KEIYAKU_HOME/settings.json to use Keiyaku\'s own sandbox; '
            "or take `network` out of the archetype"
        )
        raise Refused("cannot-confine", message, hint)


def _check_api_key(archetype: Archetype) -> None:
    name = archetype.api_key_env
    if name and not (archetype.env.get(name) or os.environ.get(name)):
        message = f"archetype {archetype.name} takes its key from ${name}, which is not set"
        raise Refused("no-api-key", message, f"export {name}")


def _lack_of_safeguards(birth: Birth, can: Capabilities) -> str | None:
    """Why the provider cannot stand in for our sandbox, if the worker is outside that."""
    if birth.mode == "confined":
        return None
    if birth.readonly and not can.readonly:
        return "has no read-only mode of its own"
    if birth.mode == "open" or can.asks:
        return None
    if not can.runs_users_command:
        return "never asks before it acts"
    if birth.writable:
        return "cannot be held to its `writable` directories"
    return None


def payer(birth: Birth) -> str:
    """Who would pay for the worker if this process woke it."""
    archetype = birth.archetype
    return registry.find(archetype.provider).payer(archetype, {**os.environ, **archetype.env})


def system_prompt(worker: str, birth: Birth) -> str:
    if birth.bare:
        return birth.archetype.body.strip()
    ours = INSTRUCTIONS.format(id=worker, workdir=birth.workdir)
    return f"{birth.archetype.body}\n\n{ours}".strip()
