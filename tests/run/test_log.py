"""Reading the end of a run's log."""

from pathlib import Path

import pytest

from keiyaku import KeiyakuError, Runs, World
from keiyaku.api.operation import Caller, Session
from keiyaku.contract.record.run_options import RunOptions
from keiyaku.run_store import Run, RunRequest, RunStore


def test_the_end_of_a_log_is_whole_lines_and_not_for_workers(project):
    world = World.at(project.root)
    root = str(project.root)
    wanted = Run(request=RunRequest(), options=RunOptions(), repository=root, workdir=root)
    run, lock = RunStore(world).begin(wanted)
    lock.release()
    Path(run.log).write_text("".join(f"\x1b[31mline {n}\n" for n in range(9000)))

    end = Runs.of(world).log(run.id)
    lines = end.text.splitlines()
    assert not end.is_whole
    assert lines[-1] == "line 8999"
    assert lines == [f"line {n}" for n in range(9000 - len(lines), 9000)]
    with pytest.raises(KeiyakuError, match="a worker may not read"):
        Runs(Session(world, worker=Caller("aku/a/1", ()))).log(run.id)
    Path(run.log).unlink()
    assert Runs.of(world).log(run.id).text == ""
