"""The contracts' database: an append-only journal, and an index over it."""

import sqlite3
from collections.abc import Iterable
from contextlib import AbstractContextManager
from itertools import groupby
from typing import Any

import msgspec

from keiyaku.contract.record.check_runs import CheckRuns
from keiyaku.contract.record.entries import Entry, Landed, Reverted
from keiyaku.contract.record.flaky_tests import FlakyTests
from keiyaku.contract.record.state import Contract, State, fold
from keiyaku.errors import Refused, did_you_mean
from keiyaku.system.db import Database
from keiyaku.world import World

MIGRATIONS = [
    """
    CREATE TABLE entries (number INTEGER PRIMARY KEY, contract TEXT NOT NULL, entry TEXT NOT NULL);
    CREATE INDEX entries_by_contract ON entries (contract, number);
    CREATE TRIGGER entries_stay BEFORE UPDATE ON entries
        BEGIN SELECT RAISE(ABORT, 'the journal is append-only'); END;
    CREATE TRIGGER entries_remain BEFORE DELETE ON entries
        BEGIN SELECT RAISE(ABORT, 'the journal is append-only'); END;

    -- Derived from the entries. A contract is live until it has been cleaned up.
    CREATE TABLE contracts (
        id TEXT PRIMARY KEY, state TEXT NOT NULL, live INTEGER NOT NULL, updated REAL NOT NULL,
        landed_as TEXT, won TEXT  -- The race, once it has landed or has a pull request.
    );
    CREATE INDEX contracts_by_race ON contracts (won);
    CREATE INDEX contracts_by_commit ON contracts (landed_as);
    -- Where each target stood when its first contract was bound.
    CREATE TABLE targets (name TEXT PRIMARY KEY, first_base TEXT NOT NULL, used REAL NOT NULL);
    CREATE INDEX live_contracts ON contracts (live, updated);

    CREATE TABLE runs (
        number INTEGER PRIMARY KEY AUTOINCREMENT,  -- Entries name runs that `clean` has removed.
        subject TEXT NOT NULL, at REAL NOT NULL,
        run BLOB NOT NULL, output TEXT NOT NULL  -- The run is compressed JSON.
    );
    CREATE INDEX runs_by_subject ON runs (subject)
    """,
    """
    CREATE TABLE flaky_tests (
        test TEXT PRIMARY KEY, flakes INTEGER NOT NULL, passes INTEGER NOT NULL,
        first_at REAL NOT NULL, last_at REAL NOT NULL
    )
    """,
]

_decode_entry = msgspec.json.Decoder(Entry).decode


class Journal:
    def __init__(self, world: World) -> None:
        self.db = Database(world.state / "contracts.sqlite", MIGRATIONS, on_commit=world.announce)
        self.check_runs = CheckRuns(self.db)
        self.flaky_tests = FlakyTests(self.db)

    def transaction(self) -> AbstractContextManager[sqlite3.Connection]:
        return self.db.write()

    def append(self, id: str, entry: Entry) -> Contract:
        with self.transaction() as tx:
            encoded = msgspec.json.encode(entry).decode()
            tx.execute("INSERT INTO entries (contract, entry) VALUES (?, ?)", (id, encoded))
            contract = self.get(id)
            _update_index(tx, contract)
            undone = contract.bound.reverts
            if undone and isinstance(entry, Landed):  # However it landed, both learn it at once.
                self.append(undone.contract, Reverted(id, entry.commit, by=contract.bound.by))
        return contract

    def entries(self, id: str) -> list[tuple[int, Entry]]:
        sql = "SELECT number, entry FROM entries WHERE contract = ? ORDER BY number"
        return [(number, _decode_entry(entry)) for number, entry in self.db.query(sql, id)]

    def since(self, number: int, limit: int) -> list[tuple[int, str, Entry]]:
        sql = "SELECT number, contract, entry FROM entries WHERE number > ? ORDER BY 1 LIMIT ?"
        return [
            (at, id, _decode_entry(entry)) for at, id, entry in self.db.query(sql, number, limit)
        ]

    def get(self, id: str) -> Contract:
        entries = self.entries(id)
        if entries:
            return fold(id, entries)
        known = (contract.id for contract in self.recent(500))
        hint = did_you_mean(id, known) or "list them with: keiyaku ls kei/"
        raise Refused("unknown-contract", f"there is no contract {id}", hint)

    def live(self) -> list[Contract]:
        return self._select("SELECT id FROM contracts WHERE live = 1")

    def recent(self, limit: int) -> list[Contract]:
        """Live contracts first, and among those and the rest, the latest first."""
        ids = "SELECT id FROM contracts ORDER BY live DESC, updated DESC LIMIT ?"
        return sorted(self._select(ids, limit), key=lambda c: (c.cleaned is not None, -c.updated))

    def all(self) -> list[Contract]:
        return self._select("SELECT id FROM contracts")

    def updated_since(self, moment: float) -> list[Contract]:
        return self._select("SELECT id FROM contracts WHERE updated >= ?", moment)

    def last_number(self) -> int:
        return int(self.db.query("SELECT coalesce(max(number), 0) FROM entries")[0][0])

    def count(self) -> int:
        return int(self.db.query("SELECT count(*) FROM contracts")[0][0])

    def states(self, ids: Iterable[str]) -> dict[str, State]:
        sql = "SELECT id, state FROM contracts WHERE id IN (SELECT value FROM json_each(?))"
        return dict(self.db.query(sql, msgspec.json.encode(list(ids)).decode()))

    def targets(self, limit: int) -> list[tuple[str, str]]:
        """The targets last used, each with the commit that its first contract began from."""
        return self.db.query(
            "SELECT name, first_base FROM targets ORDER BY used DESC LIMIT ?", limit
        )

    def winner_of(self, race: str) -> str | None:
        rows = self.db.query("SELECT id FROM contracts WHERE won = ?", race)
        if not rows:
            return None
        return str(rows[0][0])

    def landings_among(self, commits: Iterable[str]) -> set[str]:
        sql = "SELECT landed_as FROM contracts WHERE landed_as IN (SELECT value FROM json_each(?))"
        return {row[0] for row in self.db.query(sql, msgspec.json.encode(list(commits)).decode())}

    def landed_as(self, commits: Iterable[str]) -> dict[str, str]:
        """The contract of each of these commits that is a landing."""
        sql = "SELECT landed_as, id FROM contracts WHERE landed_as IN"
        sql += " (SELECT value FROM json_each(?))"
        return dict(self.db.query(sql, msgspec.json.encode(list(commits)).decode()))

    def of_tasks(self, tasks: Iterable[str]) -> list[Contract]:
        first_entries = "SELECT min(number) FROM entries GROUP BY contract"
        ids = f"SELECT contract FROM entries WHERE number IN ({first_entries})"
        ids += " AND json_extract(entry, '$.task.id') IN (SELECT value FROM json_each(?))"
        return self._select(ids, msgspec.json.encode(list(tasks)).decode())

    def _select(self, ids: str, *values: Any) -> list[Contract]:
        sql = f"SELECT contract, number, entry FROM entries WHERE contract IN ({ids}) ORDER BY 1, 2"
        contracts = []
        for id, rows in groupby(self.db.query(sql, *values), lambda row: row[0]):
            entries = [(number, _decode_entry(entry)) for _, number, entry in rows]
            contracts.append(fold(id, entries))
        return contracts


def _update_index(tx: sqlite3.Connection, contract: Contract) -> None:
    landed_as = None
    if contract.landed:
        landed_as = contract.landed.commit
    won = None
    if contract.landed or (contract.pull_request and not contract.closed):
        won = contract.race
    live = contract.cleaned is None
    row = (contract.id, contract.state, live, contract.updated, landed_as, won)
    tx.execute("REPLACE INTO contracts VALUES (?, ?, ?, ?, ?, ?)", row)
    sql = "INSERT INTO targets VALUES (?, ?, ?) ON CONFLICT (name) DO UPDATE SET used = ?3"
    tx.execute(sql, (contract.target, contract.bound.base, contract.updated))
