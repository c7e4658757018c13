import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.long
def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    data = {"py.typed", "web/static/live.js", "web/static/base.css", "web/templates/base.html"}
    assert {f"keiyaku/{name}" for name in data} <= set(zipfile.ZipFile(wheel).namelist())

    venv.create(tmp_path / "venv", symlinks=True)
    python = tmp_path / "venv/bin/python"
    install = ["-m", "pip", "--python", python, "install", "--no-index", "--no-deps", wheel]
    subprocess.run([sys.executable, *install], check=True)
    # The tests have no network, so the dependencies are borrowed; their .pth files are not read.
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    where = subprocess.check_output([python, "-c", "import keiyaku; print(keiyaku.__file__)"])
    assert where.decode().startswith(str(packages))

    demo = [python, ROOT / "examples/demo.py"]
    shown = subprocess.run(demo, cwd=tmp_path, capture_output=True, text=True)
    assert shown.returncode == 0, shown.stdout + shown.stderr
    assert "these checks passed before the work too" in shown.stdout
    assert "- proven by test_durations.py::Durations::test_compound" in shown.stdout
    assert "Keiyaku-Contract: kei/parse-1h30m" in shown.stdout
