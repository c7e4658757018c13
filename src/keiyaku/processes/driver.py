"""A queue's driver: `python -m keiyaku.processes.driver LOCK_FD TARGET WORLD...`."""

import sys

from keiyaku import task_link
from keiyaku.contract.landing.driver import drive
from keiyaku.system import background
from keiyaku.world import World


def main(lock_fd: str, target: str, *world: str) -> None:
    repo = task_link.repository(World.from_arguments(*world))
    lock = background.take_over(repo.locks.driver(target).path, lock_fd)
    drive(repo, target, lock)


if __name__ == "__main__":
    main(*sys.argv[1:])
