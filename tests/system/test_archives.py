import io
import tarfile

import pytest

from keiyaku.errors import Refused
from keiyaku.system.archives import pack, unpack
from support.project import write


def test_files_modes_and_links_come_back_and_history_does_not(tmp_path):
    write(tmp_path / "a", {"bin/run": "x", ".git/HEAD": ""})
    (tmp_path / "a/bin/run").chmod(0o755)
    (tmp_path / "a/link").symlink_to("bin/run")
    copy = unpack(pack(tmp_path / "a"), tmp_path / "b")
    assert sorted(path.name for path in copy.iterdir()) == ["bin", "link"]
    assert (copy / "link").is_symlink()
    assert (copy / "link").stat().st_mode & 0o777 == 0o755


def test_nothing_is_written_outside(tmp_path):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("../out"))
    with pytest.raises(Refused):
        unpack(data.getvalue(), tmp_path / "b")
