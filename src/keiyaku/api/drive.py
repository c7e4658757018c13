"""The entry point of a queue's driver: `python -m keiyaku.api.drive ROOT HOME TARGET LOCK_FD`."""

import sys
from pathlib import Path

from msgspec.structs import replace

from keiyaku.contract.driver import drive
from keiyaku.contract.watching import driver_lock
from keiyaku.flow import settlement
from keiyaku.world import World


def main(root: str, home: str, target: str, lock_fd: str) -> None:
    repo = settlement.repository(replace(World.at(root), home=Path(home)))
    drive(repo, target, driver_lock(repo, target, int(lock_fd)))


if __name__ == "__main__":
    main(*sys.argv[1:])
