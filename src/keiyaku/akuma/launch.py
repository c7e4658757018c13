"""The one place where an agent's program starts."""

import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from keiyaku.akuma.environment import RUN_MARK
from keiyaku.akuma.providers.base import Stream
from keiyaku.akuma.records import Worker
from keiyaku.system.locks import is_held
from keiyaku.system.processes import kept


class Launch:
    """The `Launcher` that a supervisor hands to its provider."""

    def __init__(self, worker: Worker, run: str, scratch: Path) -> None:
        birth = worker.birth
        scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.scratch = scratch
        self.env: Mapping[str, str] = {
            **os.environ,
            **birth.archetype.env,
            "PWD": birth.workdir,
            "KEIYAKU_AKUMA": worker.id,
            RUN_MARK: run,
        }
        self._workdir = birth.workdir

    def wrap(self, argv: Sequence[str]) -> list[str]:
        """What really runs in place of `argv`. Both ways of starting a program come here."""
        return kept(argv, self.scratch / f"{os.urandom(4).hex()}.keeper")

    def spawn(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        stdin: Stream = subprocess.PIPE,
        stdout: Stream = subprocess.PIPE,
        stderr: Stream = subprocess.PIPE,
    ) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            self.wrap(argv),
            cwd=self._workdir,
            env={**self.env, **(env or {})},
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )

    def executable(self, argv: Sequence[str]) -> Path:
        path = self.scratch / "agent"
        path.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(self.wrap(argv))} "$@"\n'))
        path.chmod(0o700)
        return path


def keepers_at_work(scratch: Path) -> bool:
    """Whether any program that was started with this scratch directory has a process left."""
    return any(map(is_held, scratch.glob("*.keeper")))
