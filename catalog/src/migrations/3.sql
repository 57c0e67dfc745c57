ALTER TABLE refreshes ADD COLUMN dataflow_id INTEGER NOT NULL DEFAULT 0;
ALTER TABLE refreshes ADD COLUMN pid INTEGER NOT NULL DEFAULT 0;
DROP INDEX refreshes_by_dataflow;
CREATE INDEX refreshes_by_dataflow ON refreshes (dataflow_id, id);

ALTER TABLE refresh_steps ADD COLUMN rows_rejected INTEGER NOT NULL DEFAULT 0;

CREATE TABLE rejected_rows (
    id              INTEGER PRIMARY KEY,
    refresh_id      INTEGER NOT NULL REFERENCES refreshes ON DELETE CASCADE,
    destination     TEXT NOT NULL,
    constraint_name TEXT NOT NULL,
    dropped         INTEGER NOT NULL,
    row_data        TEXT NOT NULL
) STRICT;
CREATE INDEX rejected_rows_by_refresh ON rejected_rows (refresh_id);
