import sqlite3

from migrate import migrate

db = sqlite3.connect(":memory:")
db.execute("CREATE TABLE notes (id INTEGER PRIMARY KEY, text TEXT)")
db.executemany("INSERT INTO notes VALUES (?, ?)", [(4, "milk"), (90, "stamps")])
migrate(db)
assert db.execute("SELECT * FROM notes").fetchall() == [(4, "milk", 0), (90, "stamps", 0)]
