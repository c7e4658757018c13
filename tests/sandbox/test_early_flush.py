import os

from keiyaku.sandbox.backends import early_flush


def test_the_disk_is_flushed_and_a_missing_program_does_no_harm(tmp_path, monkeypatch):
    monkeypatch.setattr(early_flush, "AFTER_SECONDS", 0)
    monkeypatch.setattr(os, "defpath", str(tmp_path))
    early_flush.schedule([tmp_path]).join()
    program = tmp_path / "sync"
    program.write_text('#!/bin/sh\necho "$@" > "$0.asked"\n')
    program.chmod(0o755)
    early_flush.schedule([tmp_path]).join()
    assert (tmp_path / "sync.asked").read_text() == f"-f {tmp_path}\n"
