BEGIN TRANSACTION;
CREATE TABLE jobs (id TEXT PRIMARY KEY, owner TEXT NOT NULL, key TEXT, job TEXT NOT NULL);
INSERT INTO "jobs" VALUES('job/3521562c','','build','{"id":"job/3521562c","state":"succeeded","command":["true"],"workdir":"@PLACE@/project","writable":[],"verify":null,"owner":"","confinement":"confined","exit_code":0,"started_at":1798723860.2434325,"ended_at":1798723860.4122458,"stopping":false}');
CREATE UNIQUE INDEX jobs_by_key ON jobs (owner, key)
    ;
COMMIT;
PRAGMA user_version = 1;
