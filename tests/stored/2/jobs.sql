BEGIN TRANSACTION;
CREATE TABLE jobs (id TEXT PRIMARY KEY, owner TEXT NOT NULL, job TEXT NOT NULL);
INSERT INTO "jobs" VALUES('job/4da476e7','','{"id":"job/4da476e7","state":"succeeded","command":["true"],"workdir":"@PLACE@/project","writable":[],"verify":null,"owner":"","confinement":"confined","exit_code":0,"started_at":1798782236.0454388,"ended_at":1798782236.6024168,"stopping":false}');
CREATE TABLE keys (owner TEXT NOT NULL, key TEXT NOT NULL, id TEXT, PRIMARY KEY (owner, key));
INSERT INTO "keys" VALUES('','build','job/4da476e7');
COMMIT;
PRAGMA user_version = 1;
