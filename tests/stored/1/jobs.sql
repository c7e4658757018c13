BEGIN TRANSACTION;
CREATE TABLE jobs (id TEXT PRIMARY KEY, owner TEXT NOT NULL, job TEXT NOT NULL);
INSERT INTO "jobs" VALUES('job/3521562c','','{"id":"job/3521562c","state":"succeeded","command":["true"],"workdir":"@PLACE@/project","writable":[],"verify":null,"owner":"","confinement":"confined","exit_code":0,"started_at":1798723860.2434325,"ended_at":1798723860.4122458,"stopping":false}');
CREATE TABLE keys (owner TEXT NOT NULL, key TEXT NOT NULL, id TEXT, PRIMARY KEY (owner, key));
INSERT INTO "keys" VALUES('','build','job/3521562c');
COMMIT;
PRAGMA user_version = 1;
