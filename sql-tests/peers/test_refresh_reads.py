"""A refresh opens no data file that it has read before, unless it must. The proof: they are unreadable."""

import os

import pytest

from flows.history import last_outcomes
from lakebench.server import Server, table_location

DATAFLOW = """CREATE DATAFLOW flow AS
    both_kinds AS (SELECT n FROM source UNION ALL SELECT n FROM read_parquet('drop')) INTO copied,
    total AS (SELECT n % 2 AS odd, sum(n) AS n FROM both_kinds GROUP BY 1) INTO total,
    landed AS (SELECT n FROM read_parquet('drop', new_files_only => true)) INTO log APPEND"""


@pytest.fixture
def server(binary, tmp_path):
    (tmp_path / "files" / "drop").mkdir(parents=True)
    with Server(binary, tmp_path / "server", tmp_path / "files") as own:
        with own.connect() as db:
            db.execute("CREATE TABLE source AS SELECT n FROM generate_series(1, 10) AS s (n)")
            for name in "abc":
                db.execute(f"COPY source TO 'drop/{name}.parquet'")
            db.execute(DATAFLOW)
        yield own


def spoil(server, *tables):
    """Zeroes the tables' data files, keeping sizes and dates, and restarts so that no cache hides a read."""
    with server.connect() as db:
        folders = [table_location(db, table) for table in tables]
    server.stop()
    for folder in folders:
        files = list(folder.glob("*.parquet"))
        assert files
        for file in files:
            before = file.stat()
            file.write_bytes(bytes(before.st_size))
            os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    server.start()


def modes(db):
    return {step: outcome.mode for step, outcome in last_outcomes(db, "flow").items()}


def test_a_refresh_with_nothing_changed_reads_no_data_file(server):
    spoil(server, "source", "copied", "total", "log")
    with server.connect() as db:
        db.execute("REFRESH DATAFLOW flow")
        assert set(modes(db).values()) == {"skipped"}


def test_new_rows_are_added_without_reading_the_old(server):
    spoil(server, "source", "copied", "log")
    with server.connect() as db:
        db.execute("INSERT INTO source VALUES (100)")
        db.execute("COPY (SELECT 1001 AS n) TO 'drop/d.parquet'")
        db.execute("REFRESH DATAFLOW flow")
        assert set(modes(db).values()) == {"incremental"}
        assert db.execute("SELECT * FROM total ORDER BY odd").fetchall() == [(0, 220), (1, 1101)]
