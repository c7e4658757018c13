"""The entry point of a queue's driver: `python -m keiyaku.api.drive TARGET LOCK_FD WORLD...`."""

import sys

from keiyaku.contract.driver import drive
from keiyaku.contract.watching import driver_lock
from keiyaku.flow import settlement
from keiyaku.world import World


def main(target: str, lock_fd: str, *world: str) -> None:
    repo = settlement.repository(World.from_arguments(*world))
    drive(repo, target, driver_lock(repo, target, int(lock_fd)))


if __name__ == "__main__":
    main(*sys.argv[1:])
