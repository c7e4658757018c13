BEGIN TRANSACTION;
CREATE TABLE changes (
        number INTEGER PRIMARY KEY, worker TEXT NOT NULL, kind TEXT NOT NULL, detail TEXT NOT NULL,
        at REAL NOT NULL DEFAULT ((julianday('now') - 2440587.5) * 86400)
    );
INSERT INTO "changes" VALUES(1,'aku/echo/e528b9e9','called','',1.79872385900201344488e+09);
INSERT INTO "changes" VALUES(2,'aku/echo/e528b9e9','told','1',1.79872385900301933283e+09);
INSERT INTO "changes" VALUES(3,'aku/echo/e528b9e9','turn-began','turn/1',1798723859.08598);
INSERT INTO "changes" VALUES(4,'aku/echo/e528b9e9','turn-ended','turn/1 answered',1.79872385914898514748e+09);
CREATE TABLE events (
        id INTEGER PRIMARY KEY,
        worker TEXT NOT NULL,
        turn INTEGER NOT NULL,
        at REAL NOT NULL,
        event BLOB NOT NULL
    );
INSERT INTO "events" VALUES(1,'aku/echo/e528b9e9',1,1.79872385914468669891e+09,X'7B226B696E64223A22636F6D6D616E64222C22636F6D6D616E64223A22636174222C22657869745F636F6465223A302C226F7574707574223A2268656C6C6F227D');
CREATE TABLE files (
        worker TEXT NOT NULL,
        path TEXT NOT NULL,
        at REAL NOT NULL,
        PRIMARY KEY (worker, path)
    );
CREATE TABLE goals (  -- Each begins with the worker's first message after this one.
        worker TEXT NOT NULL, after INTEGER NOT NULL, requires BLOB NOT NULL,
        PRIMARY KEY (worker, after)
    );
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
INSERT INTO "messages" VALUES(1,'aku/echo/e528b9e9','',0,NULL,'delivered',0,1,1.79872385900332951548e+09,NULL,NULL,'hello');
CREATE TABLE requests (
        id INTEGER PRIMARY KEY,
        worker TEXT NOT NULL,
        run TEXT NOT NULL,  -- whose agent asked
        name TEXT NOT NULL,  -- what that agent calls it
        state TEXT NOT NULL DEFAULT 'open',  -- then approved or denied, then closed
        action TEXT NOT NULL
    );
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
INSERT INTO "turns" VALUES('aku/echo/e528b9e9',1,1.79872385908645343781e+09,1.79872385914898157122e+09,'answered',NULL,NULL,'hello');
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
INSERT INTO "workers" VALUES('aku/echo/e528b9e9','@echo',NULL,NULL,X'7B22617263686574797065223A7B226E616D65223A226563686F222C2270726F7669646572223A22636F6D6D616E64222C22626F6479223A22222C226465736372697074696F6E223A22222C226D6F64656C223A6E756C6C2C226566666F7274223A6E756C6C2C22726561646F6E6C79223A66616C73652C22616C6C6F776564223A6E756C6C2C227772697461626C65223A5B5D2C22656E76223A7B7D2C22636F6D6D616E64223A5B22636174225D2C226261736555726C223A6E756C6C2C226170694B6579456E76223A6E756C6C2C2272657175697265223A5B5D2C22636F6E74657874546F6B656E73223A33323030302C22696D6167654261736555726C223A6E756C6C2C22696D6167654D6F64656C223A6E756C6C2C2273797374656D50726F6D70744D6F6465223A22617070656E64227D2C22776F726B646972223A2240504C414345402F70726F6A656374222C22616374696F6E73223A5B22616B756D612E2A222C226A6F622E7374617274222C22636F6E74726163742E64656C69766572222C227461736B2E616464225D2C226D6F6465223A22636F6E66696E6564222C227772697461626C65223A5B5D2C22726561646F6E6C79223A66616C73652C2262617265223A66616C73652C22636F6E7472616374223A6E756C6C2C226275646765745F757364223A6E756C6C2C22706172656E74223A6E756C6C2C22666F726B65645F66726F6D223A6E756C6C2C22666F726B65645F6174223A6E756C6C7D',1.79872385900283479685e+09,1.79872385914898157122e+09,'asleep',NULL,0,0,NULL,NULL,'',NULL,NULL,NULL,0,0,NULL,NULL,0,NULL);
CREATE INDEX workers_by_parent ON workers (parent);
CREATE INDEX messages_by_state ON messages (worker, state);
CREATE INDEX messages_by_turn ON messages (worker, turn);
CREATE INDEX messages_by_host ON messages (host) WHERE host IS NOT NULL;
CREATE INDEX requests_by_state ON requests (worker, state);
CREATE INDEX files_by_time ON files (worker, at);
CREATE INDEX events_by_turn ON events (worker, turn);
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
        INSERT INTO changes (worker, kind, detail) VALUES (new.worker, 'resumed', new.state); END;
COMMIT;
PRAGMA user_version = 1;
