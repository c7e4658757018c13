"""How many sound deliveries land when one run of the tests in ten fails at random.

python benchmarks/flakes.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from keiyaku import Contracts, World

DELIVERIES = 20
CHECK = f"{sys.executable} -m pytest -q"
TERMS = f"# Work\n## Objective\nAdd a test.\n## Verification\n```bash\n{CHECK}\n```\n"
FLAKY = "import os\n\ndef test_flaky():\n    assert int.from_bytes(os.urandom(4), 'big') % 10\n"


def main(root):
    (root / "tests").mkdir(parents=True)
    (root / "tests/test_flaky.py").write_text(FLAKY)
    git = "git -c user.name=Benchmark -c user.email=benchmark@example.invalid"
    begin = f"git init -qb main && git add . && {git} commit -qm Begin"
    subprocess.run(begin, shell=True, cwd=root, check=True)

    contracts = Contracts.of(World.at(root))
    landed = 0
    for number in range(DELIVERIES):
        bound = contracts.bind(TERMS, gates=["verified"])
        Path(bound.worktree, f"tests/test_{number}.py").write_text("def test_it():\n    assert 1\n")
        setback = contracts.deliver(bound.id, include_dirty=True).setback
        if setback:
            print(f"{bound.id} was blocked: {setback.reason}")
        else:
            landed += 1
    print(f"{landed} of {DELIVERIES} landed")
    subprocess.run([sys.executable, "-m", "keiyaku", "status"], cwd=root, check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KEIYAKU_HOME"] = f"{scratch}/home"
        main(Path(scratch, "project"))
