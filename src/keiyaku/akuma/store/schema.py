"""The tables of `akuma.sqlite`, as numbered migrations."""

MIGRATIONS = [
    """
    CREATE TABLE workers (
        id TEXT PRIMARY KEY,
        alias TEXT UNIQUE,
        key TEXT UNIQUE,
        parent TEXT,
        birth BLOB NOT NULL,
        born_at REAL NOT NULL,
        active_at REAL NOT NULL,
        rest TEXT NOT NULL DEFAULT 'asleep',
        conversation BLOB,
        input_tokens INTEGER NOT NULL DEFAULT 0,
        output_tokens INTEGER NOT NULL DEFAULT 0,
        cost_usd REAL,
        budget_usd REAL,
        payer TEXT NOT NULL DEFAULT '',
        fork_point TEXT,
        pause BLOB,  -- for a limit or the budget; an open request pauses by being there
        resume TEXT,
        retries INTEGER NOT NULL DEFAULT 0,
        files_changed INTEGER NOT NULL DEFAULT 0,
        turn INTEGER,  -- the one in progress
        run TEXT,  -- cleared by its end record
        stopping INTEGER NOT NULL DEFAULT 0,
        pid INTEGER
    );
    CREATE INDEX workers_by_parent ON workers (parent);
    CREATE TABLE messages (
        id INTEGER PRIMARY KEY,
        worker TEXT NOT NULL,
        key TEXT,
        steers INTEGER NOT NULL,
        interrupts INTEGER,  -- the turn that was in progress, and never a later one
        state TEXT NOT NULL DEFAULT 'pending',
        held INTEGER NOT NULL DEFAULT 0,
        turn INTEGER,
        at REAL NOT NULL,
        host TEXT,
        schema BLOB,
        text TEXT NOT NULL,
        UNIQUE (worker, key)
    );
    CREATE INDEX messages_by_state ON messages (worker, state);
    CREATE INDEX messages_by_turn ON messages (worker, turn);
    CREATE INDEX messages_by_host ON messages (host) WHERE host IS NOT NULL;
    CREATE TABLE requests (
        id INTEGER PRIMARY KEY,
        worker TEXT NOT NULL,
        run TEXT NOT NULL,  -- whose agent asked
        name TEXT NOT NULL,  -- what that agent calls it
        state TEXT NOT NULL DEFAULT 'open',  -- then approved or denied, then closed
        action TEXT NOT NULL
    );
    CREATE INDEX requests_by_state ON requests (worker, state);
    CREATE TABLE files (
        worker TEXT NOT NULL,
        path TEXT NOT NULL,
        at REAL NOT NULL,
        PRIMARY KEY (worker, path)
    );
    CREATE INDEX files_by_time ON files (worker, at);
    CREATE TABLE turns (
        worker TEXT NOT NULL,
        number INTEGER NOT NULL,
        started_at REAL NOT NULL,
        ended_at REAL,
        ending TEXT,
        failure TEXT,
        fork_point TEXT,
        text TEXT NOT NULL DEFAULT '',
        PRIMARY KEY (worker, number)
    );
    CREATE TABLE events (
        id INTEGER PRIMARY KEY,
        worker TEXT NOT NULL,
        turn INTEGER NOT NULL,
        at REAL NOT NULL,
        event BLOB NOT NULL
    );
    CREATE INDEX events_by_turn ON events (worker, turn);

    CREATE TABLE goals (  -- Each begins with the worker's first message after this one.
        worker TEXT NOT NULL, after INTEGER NOT NULL, requires BLOB NOT NULL,
        PRIMARY KEY (worker, after)
    );

    -- What `keiyaku events` tells of workers. It holds none of their words.
    CREATE TABLE changes (
        number INTEGER PRIMARY KEY, worker TEXT NOT NULL, kind TEXT NOT NULL, detail TEXT NOT NULL,
        at REAL NOT NULL DEFAULT ((julianday('now') - 2440587.5) * 86400)
    );
    CREATE TRIGGER called AFTER INSERT ON workers BEGIN
        INSERT INTO changes (worker, kind, detail) VALUES (new.id, 'called', ''); END;
    CREATE TRIGGER told AFTER INSERT ON messages BEGIN
        INSERT INTO changes (worker, kind, detail) VALUES (new.worker, 'told', new.id); END;
    CREATE TRIGGER began AFTER INSERT ON turns BEGIN
        INSERT INTO changes (worker, kind, detail)
        VALUES (new.worker, 'turn-began', 'turn/' || new.number); END;
    CREATE TRIGGER ended AFTER UPDATE OF ending ON turns WHEN new.ending NOT NULL BEGIN
        INSERT INTO changes (worker, kind, detail)
        VALUES (new.worker, 'turn-ended', 'turn/' || new.number || ' ' || new.ending); END;
    CREATE TRIGGER fell AFTER UPDATE OF rest ON workers
    WHEN new.rest NOT IN (old.rest, 'asleep') BEGIN
        INSERT INTO changes (worker, kind, detail) VALUES (new.id, new.rest, ''); END;
    CREATE TRIGGER paused AFTER UPDATE OF pause ON workers WHEN new.pause IS NOT old.pause BEGIN
        INSERT INTO changes (worker, kind, detail)
        VALUES (new.id, iif(new.pause ISNULL, 'resumed', 'paused'), ''); END;
    CREATE TRIGGER asked AFTER INSERT ON requests WHEN new.state = 'open' BEGIN
        INSERT INTO changes (worker, kind, detail) VALUES (new.worker, 'paused', 'permission'); END;
    CREATE TRIGGER answered AFTER UPDATE OF state ON requests WHEN old.state = 'open' BEGIN
        INSERT INTO changes (worker, kind, detail) VALUES (new.worker, 'resumed', new.state); END
    """,
    """
    ALTER TABLE workers ADD COLUMN priced_usd REAL;
    ALTER TABLE workers ADD COLUMN guessed_usd REAL NOT NULL DEFAULT 0;
    UPDATE workers SET guessed_usd = input_tokens * 5e-6 + output_tokens * 25e-6;
    CREATE INDEX walls_by_turn ON events (worker, turn)
    WHERE substr(event, 1, 32) = CAST('{"kind":"tool","name":"keiyaku:"' AS BLOB)
    """,
]
