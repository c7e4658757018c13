"""Plans that have been paid for, kept so that they can be written later."""

import os
import re
from pathlib import Path

import msgspec

from keiyaku.errors import Refused
from keiyaku.plan.model import Plan
from keiyaku.system.files import write_atomically
from keiyaku.world import World


def new_id() -> str:
    return f"plan/{os.urandom(4).hex()}"


def is_id(text: str) -> bool:
    return bool(re.fullmatch("plan/[0-9a-f]{8}", text))


def save(world: World, plan: Plan) -> None:
    world.state.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(_path(world, plan.id), msgspec.json.encode(plan), 0o600)


def load(world: World, id: str) -> Plan:
    if not is_id(id) or not _path(world, id).exists():
        raise Refused("unknown-plan", f"there is no plan {id} in {world.root}")
    try:
        return msgspec.json.decode(_path(world, id).read_bytes(), type=Plan)
    except msgspec.DecodeError as error:
        raise Refused("bad-plan", f"{_path(world, id)} is damaged: {error}") from error


def _path(world: World, id: str) -> Path:
    return world.state / "plans" / f"{id.removeprefix('plan/')}.json"
