"""What a trial costs beyond its worker and its judge, and `status` on a large ledger.

python benchmarks/campaigns.py
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TRIALS = 20
TESTS = 100_000


def campaign(*arguments):
    """Run a campaign command, and return the seconds that it took."""
    started = time.monotonic()
    command = [sys.executable, "-m", "keiyaku", "campaign", *arguments]
    subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - started


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    os.environ["KEIYAKU_HOME"] = f"{scratch}/home"
    for directory in ("home/akuma", "start"):
        os.makedirs(directory)
    Path("home/akuma/w.md").write_text("---\nprovider: command\ncommand: [touch, done]\n---\n")
    campaign("init", "--objective", "Measure")
    judged = ("--fixture", "start", "--accept", "test -e done")
    campaign("scenario", "--id", "s", "--domain", "d", "--prompt", "Go", *judged)
    seconds = campaign("run", "--worker", "w", "--trials", str(TRIALS))
    print(f"one trial: {seconds / TRIALS:.2f} s")
    with sqlite3.connect("campaign.sqlite") as ledger:
        sql = "INSERT INTO test_items (campaign_id, id) VALUES ('default', ?)"
        ledger.executemany(sql, ((number,) for number in range(TESTS)))
    print(f"status at {TESTS:,} tests: {campaign('status'):.2f} s")
