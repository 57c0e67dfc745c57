CREATE TABLE warehouse (id TEXT NOT NULL, next_id INTEGER NOT NULL) STRICT;
INSERT INTO warehouse VALUES (lower(hex(randomblob(16))), 16388);

CREATE TABLE objects (id INTEGER PRIMARY KEY, definition TEXT NOT NULL) STRICT;
INSERT INTO objects VALUES
    (16384, '{"Schema":{"id":16384,"name":"public","comment":null}}'),
    (16385, '{"Schema":{"id":16385,"name":"bronze","comment":null}}'),
    (16386, '{"Schema":{"id":16386,"name":"silver","comment":null}}'),
    (16387, '{"Schema":{"id":16387,"name":"gold","comment":null}}');

CREATE TABLE passwords (role TEXT PRIMARY KEY, verifier TEXT NOT NULL) STRICT;

CREATE TABLE journal (
    id      TEXT PRIMARY KEY,
    changes TEXT NOT NULL,
    entries TEXT NOT NULL,
    aborted INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE refreshes (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    dataflow      TEXT NOT NULL,
    triggered_by  TEXT NOT NULL,
    status        TEXT NOT NULL,
    started_at_us INTEGER NOT NULL,
    duration_us   INTEGER,
    error         TEXT
) STRICT;
CREATE INDEX refreshes_by_dataflow ON refreshes (dataflow, id);

CREATE TABLE refresh_steps (
    refresh_id   INTEGER NOT NULL REFERENCES refreshes ON DELETE CASCADE,
    step         TEXT NOT NULL,
    destination  TEXT,
    mode         TEXT NOT NULL,
    reason       TEXT NOT NULL,
    rows_read    INTEGER NOT NULL,
    rows_written INTEGER NOT NULL,
    duration_us  INTEGER NOT NULL
) STRICT;
CREATE INDEX refresh_steps_by_refresh ON refresh_steps (refresh_id);
