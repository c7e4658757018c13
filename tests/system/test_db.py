import os
import shutil
import sqlite3
import threading

import pytest

from keiyaku.errors import Fault
from keiyaku.system.db import MOST_IDLE, Database

FIRST = "CREATE TABLE notes (text TEXT)"
SECOND = "ALTER TABLE notes ADD COLUMN stars INTEGER DEFAULT 5"


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "state" / "notes.sqlite"
    with Database(path, [FIRST]).write() as tx:
        tx.execute("INSERT INTO notes VALUES ('kept')")
    return path


def test_a_read_creates_nothing(tmp_path):
    assert Database(tmp_path / "state/x.sqlite", [FIRST]).query("SELECT * FROM notes") == []
    assert not (tmp_path / "state").exists()


def test_a_migration_keeps_the_rows_and_a_backup(path):
    assert Database(path, [FIRST, SECOND]).query("SELECT * FROM notes") == [("kept", 5)]
    backup = sqlite3.connect(path.with_suffix(".v1.backup"))
    assert backup.execute("SELECT * FROM notes").fetchall() == [("kept",)]


def test_a_migration_that_fails_changes_nothing(path):
    with pytest.raises(Fault):
        Database(path, [FIRST, "DELETE FROM notes; nonsense"]).query("SELECT 1")
    assert Database(path, [FIRST]).query("SELECT * FROM notes") == [("kept",)]


def test_a_newer_format_is_refused(path):
    Database(path, [FIRST, SECOND]).query("SELECT 1")
    with pytest.raises(Fault, match="format 2"):
        Database(path, [FIRST]).query("SELECT 1")


def test_the_file_is_private(path):
    assert path.stat().st_mode & 0o077 == 0


def test_descriptors_do_not_grow_with_threads_or_with_database_objects(path):
    def read():
        database = Database(path, [FIRST])
        kept.append(database)
        assert database.query("SELECT * FROM notes") == [("kept",)]

    kept = []
    read()
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(100):
        thread = threading.Thread(target=read)
        thread.start()
        thread.join()
    assert len(kept) == 101
    assert len(os.listdir("/proc/self/fd")) <= before


def test_descriptors_do_not_grow_with_the_number_of_files(tmp_path):
    before = len(os.listdir("/proc/self/fd"))
    for number in range(50):
        with Database(tmp_path / f"{number}.sqlite", [FIRST]).write() as tx:
            tx.execute("INSERT INTO notes VALUES ('a')")
    assert len(os.listdir("/proc/self/fd")) <= before + 3 * MOST_IDLE


def test_a_file_that_was_replaced_is_read_anew(path):
    database = Database(path, [FIRST])
    database.query("SELECT 1")
    shutil.rmtree(path.parent)
    with database.write() as tx:
        tx.execute("INSERT INTO notes VALUES ('new')")
    assert database.query("SELECT * FROM notes") == [("new",)]
