"""Python deltalake writes straight to the folder of a table that Lakewire is serving."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, write_deltalake
from deltalake.exceptions import CommitFailedError

from lakebench.server import Connection, Server, table_location
from readers import assert_all_read

WRITERS = 20
OUTSIDE_WRITERS = 5
APPENDS_EACH = 10


def append_from_outside(location: Path, writer: int, n: int) -> None:
    row = pa.table({"writer": [writer], "n": [n]})
    patient = CommitProperties(max_commit_retries=WRITERS * APPENDS_EACH)
    # deltalake gives up on an append when files were removed meanwhile, as a compaction does.
    for attempts_left in reversed(range(10)):
        try:
            write_deltalake(location, row, mode="append", commit_properties=patient)
            return
        except CommitFailedError:
            if not attempts_left:
                raise


def test_twenty_writers_lose_and_repeat_nothing(server: Server, db: Connection, table: str) -> None:
    db.execute(f"CREATE TABLE {table} (writer bigint, n bigint)")
    location = table_location(db, table)
    start = threading.Barrier(WRITERS, timeout=60)

    def write(writer: int) -> None:
        with server.connect() as connection:
            start.wait()
            for n in range(APPENDS_EACH):
                if writer < OUTSIDE_WRITERS:
                    append_from_outside(location, writer, n)
                else:
                    connection.execute(f"INSERT INTO {table} VALUES ({writer}, {n})")

    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(write, range(WRITERS)))
    assert_all_read(db, table, [(writer, n) for writer in range(WRITERS) for n in range(APPENDS_EACH)])


def test_an_outside_commit_shows_in_the_next_query(db: Connection, table: str) -> None:
    def rows() -> Counter[tuple[object, ...]]:
        # Prepared, because a kept plan must not keep its snapshot.
        return Counter(db.execute(f"SELECT writer, n FROM {table}", prepare=True).fetchall())

    db.prepare_threshold = 0
    db.execute(f"CREATE TABLE {table} (writer bigint, n bigint)")
    db.execute(f"INSERT INTO {table} VALUES (0, 0)")
    location = table_location(db, table)
    assert rows() == Counter([(0, 0)])

    append_from_outside(location, 1, 1)
    assert rows() == Counter([(0, 0), (1, 1)])

    DeltaTable(location).delete("writer = 0")
    assert rows() == Counter([(1, 1)])

    write_deltalake(location, pa.table({"writer": [2], "n": [2]}), mode="overwrite")
    assert rows() == Counter([(2, 2)])

    write_deltalake(
        location, pa.table({"writer": [3], "n": [3], "note": ["x"]}), mode="append", schema_mode="merge"
    )
    assert_all_read(db, table, [(2, 2, None), (3, 3, "x")])

    db.execute(f"INSERT INTO {table} VALUES (4, 4, 'y')")
    assert_all_read(db, table, [(2, 2, None), (3, 3, "x"), (4, 4, "y")])
