"""psycopg 3 works as it does with PostgreSQL."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import time as time_of_day
from datetime import timedelta

import psycopg
import pytest

from lakebench.server import Connection
from samples import COLUMNS, ROWS, SAMPLES, insert

# Delta has no type for these two, so they are only sent and received.
UNSTORED = {
    "time": (time_of_day(0, 0), time_of_day(23, 59, 59, 999999)),
    "interval": (timedelta(days=3, seconds=5, microseconds=7), timedelta(hours=-1)),
}
VALUES: dict[str, tuple[object, ...]] = {**SAMPLES, **UNSTORED}
TYPE_NAMES = [kind.split("(")[0] for kind in SAMPLES]

both_formats = pytest.mark.parametrize(("placeholder", "binary_result"), [("%t", True), ("%b", False)])


@both_formats
@pytest.mark.parametrize("kind", VALUES)
def test_parameters_come_back(db: Connection, kind: str, placeholder: str, binary_result: bool) -> None:
    """Text goes in and binary comes out, or the reverse, so that a mistake cannot undo itself."""
    values = (*VALUES[kind], None)
    columns = ", ".join(f"{placeholder}::{kind} AS c{index}" for index in range(len(values)))
    assert db.execute(f"SELECT {columns}", values, binary=binary_result).fetchall() == [values]


@both_formats
def test_stored_values_keep_their_types(
    db: Connection, table: str, placeholder: str, binary_result: bool
) -> None:
    db.execute(f"CREATE TABLE {table} ({COLUMNS})")
    insert(db, table, ROWS, placeholder)
    cursor = db.execute(f"SELECT * FROM {table}", binary=binary_result)
    assert Counter(cursor.fetchall()) == Counter(ROWS)
    oids = [db.adapters.types[name].oid for name in TYPE_NAMES]
    assert [column.type_code for column in cursor.description or []] == oids


def test_prepared_statements_take_new_values_and_see_new_rows(db: Connection, table: str) -> None:
    db.execute(f"CREATE TABLE {table} (id bigint, note text)")
    db.prepare_threshold = 0
    for n in range(3):
        assert db.execute(f"INSERT INTO {table} VALUES (%s, %s)", [n, f"note {n}"]).rowcount == 1
        found = db.execute(f"SELECT note FROM {table} WHERE id = %s", [n]).fetchall()
        assert found == [(f"note {n}",)]
        assert db.execute(f"SELECT count(*) FROM {table}").fetchall() == [(n + 1,)]


def test_parameter_types_are_inferred(db: Connection, table: str) -> None:
    db.execute(f"CREATE TABLE {table} (id bigint, sold date, note text)")
    db.pgconn.prepare(b"lookup", f"SELECT note FROM {table} WHERE id = $1 AND sold > $2".encode())
    described = db.pgconn.describe_prepared(b"lookup")
    inferred = [db.adapters.types[described.param_type(index)].name for index in range(described.nparams)]
    assert inferred == ["int8", "date"]
    assert described.fname(0) == b"note"


def test_an_error_in_a_batch_undoes_the_batch(db: Connection, table: str) -> None:
    db.execute(f"CREATE TABLE {table} (id int NOT NULL)")
    cursor = db.cursor()
    cursor.executemany(f"INSERT INTO {table} VALUES (%s)", [(1,), (2,)])
    with pytest.raises(psycopg.errors.NotNullViolation):
        cursor.executemany(f"INSERT INTO {table} VALUES (%s::int)", [("3",), (None,), ("4",)])
    assert db.execute(f"SELECT id FROM {table} ORDER BY id").fetchall() == [(1,), (2,)]


def test_cancel_ends_a_long_query_and_keeps_the_connection(db: Connection) -> None:
    endless = """
        SELECT count(*) FROM generate_series(1, 1000000) AS a (x), generate_series(1, 1000000) AS b (y)
        WHERE (x + y) % 7 = 3
    """
    pool = ThreadPoolExecutor(1)
    query = pool.submit(db.execute, endless)
    pool.shutdown(wait=False)
    # A cancel that overtakes its query is ignored, so it is repeated.
    deadline = time.monotonic() + 15
    while wait([query], timeout=0.5).not_done and time.monotonic() < deadline:
        db.cancel_safe(timeout=5)
    assert isinstance(query.exception(timeout=0), psycopg.errors.QueryCanceled)
    assert db.execute("SELECT 1").fetchall() == [(1,)]


@pytest.mark.parametrize("form", ["text", "binary"])
def test_copy_in_and_out(db: Connection, table: str, form: str) -> None:
    db.execute(f"CREATE TABLE {table} ({COLUMNS})")
    cursor = db.cursor()
    with cursor.copy(f"COPY {table} FROM STDIN (FORMAT {form})") as copy:
        copy.set_types(TYPE_NAMES)
        for row in ROWS:
            copy.write_row(row)
    assert cursor.rowcount == len(ROWS)
    assert Counter(db.execute(f"SELECT * FROM {table}").fetchall()) == Counter(ROWS)

    with cursor.copy(f"COPY {table} TO STDOUT (FORMAT {form})") as copy:
        copy.set_types(TYPE_NAMES)
        assert Counter(copy.rows()) == Counter(ROWS)
    assert cursor.rowcount == len(ROWS)


def test_copy_csv_in_and_out(db: Connection, table: str) -> None:
    text = 'id,note\n1,plain\n2,""\n3,\n4,"a,""b""\nZoë"\n'.encode()
    db.execute(f"CREATE TABLE {table} (id int, note text)")
    with db.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv, HEADER)") as copy:
        # Messages may end anywhere, also inside a quoted field or a character.
        for index in range(len(text)):
            copy.write(text[index : index + 1])
    query = f"SELECT * FROM {table} ORDER BY id"
    assert db.execute(query).fetchall() == [(1, "plain"), (2, ""), (3, None), (4, 'a,"b"\nZoë')]

    with db.cursor().copy(f"COPY ({query}) TO STDOUT (FORMAT csv, HEADER)") as copy:
        assert b"".join(copy) == text


def test_a_bad_row_fails_the_whole_copy(db: Connection, table: str) -> None:
    db.execute(f"CREATE TABLE {table} (id int)")
    with (
        pytest.raises(psycopg.errors.InvalidTextRepresentation),
        db.cursor().copy(f"COPY {table} FROM STDIN") as copy,
    ):
        copy.write("1\ntwo\n3\n")
    assert db.execute(f"SELECT count(*) FROM {table}").fetchall() == [(0,)]
