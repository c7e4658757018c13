"""Running a command of the user's that gives a login, outside the sandbox."""

import subprocess
from collections.abc import Sequence

from keiyaku.akuma.providers.claude.config import Config

SECONDS = 60


class NoLogin(Exception):
    """The message says why, and what to do."""


def output(config: Config, argv: Sequence[str], name: str) -> str:
    """It runs in the user's home, so that no project's file is taken for its script."""
    try:
        done = subprocess.run(
            argv,
            cwd=config.home,
            env=config.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise NoLogin(f"{name} did not finish in {SECONDS}s. Run it by hand.") from None
    except OSError as error:
        raise NoLogin(f"{name} could not be run: {error}") from None
    if done.returncode != 0:
        raise NoLogin(f"{name} exited with {done.returncode}: {done.stderr.strip()[-2000:]}")
    if not done.stdout.strip():
        raise NoLogin(f"{name} printed nothing")
    return done.stdout.strip()
