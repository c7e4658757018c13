"""Tell Codex's index where its conversations are, now that its directory has another path.

The index holds absolute paths, which name the parent's home in a fork, and the user's in a worker
that version 0.1 made. A worker can write the index, so this program runs inside its sandbox.
"""

import os
import sqlite3
from contextlib import closing
from pathlib import Path


def main() -> None:
    root = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex").resolve()
    for index in root.glob("state_*.sqlite"):
        with closing(sqlite3.connect(index, timeout=30)) as database, database:
            for path in root.glob("sessions/**/rollout-*"):
                database.execute(
                    "UPDATE threads SET rollout_path = ? WHERE rollout_path LIKE ?",
                    (str(path), f"%/{path.name}"),
                )


if __name__ == "__main__":
    main()
