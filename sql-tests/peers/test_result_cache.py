"""A repeated query is answered from memory, and never with rows that it would not give now."""

from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from psycopg import errors


def location(db, table):
    [(place,)] = db.execute("SELECT location FROM sys.tables WHERE table_name = %s", [table])
    return Path(place.removeprefix("file://"))


def twice(db, query, parameters=None):
    first, second = (db.execute(query, parameters).fetchall() for _ in range(2))
    assert first == second
    return first


def test_a_repeated_query_reads_no_file_unless_the_cache_is_off(db, table):
    db.execute(f"CREATE TABLE {table} AS SELECT 7 AS n")
    files = list(location(db, table).glob("*.parquet"))
    assert db.execute(f"SELECT sum(n) FROM {table}").fetchall() == [(7,)]
    for file in files:
        file.unlink()
    assert db.execute(f"SELECT sum(n) FROM {table}").fetchall() == [(7,)]
    db.execute("SET lakewire.result_cache = off")
    with pytest.raises(errors.UndefinedFile):
        db.execute(f"SELECT sum(n) FROM {table}")


def test_each_transaction_sees_its_own_rows(server, db, table):
    db.execute(f"CREATE TABLE {table} AS SELECT 1 AS n")
    total = f"SELECT sum(n) FROM {table}"
    with server.connect() as old, server.connect() as writer:
        old.execute("BEGIN")
        assert twice(old, total) == [(1,)]
        writer.execute(f"BEGIN; INSERT INTO {table} VALUES (10)")
        assert (twice(writer, total), twice(db, total)) == ([(11,)], [(1,)])
        writer.execute("COMMIT")
        assert (twice(db, total), twice(old, total)) == ([(11,)], [(1,)])


def test_another_engines_write_is_seen(db, table):
    db.execute(f"CREATE TABLE {table} AS SELECT 1::bigint AS n")
    assert twice(db, f"SELECT sum(n) FROM {table}") == [(1,)]
    write_deltalake(location(db, table), pa.table({"n": [2]}), mode="append")
    assert twice(db, f"SELECT sum(n) FROM {table}") == [(3,)]


def test_a_name_means_what_it_means_now(db, table):
    db.execute(f"CREATE VIEW {table} AS SELECT 1 AS n; CREATE VIEW gold.{table} AS SELECT 2 AS n")
    for change, n in [
        ("SELECT 1", 1),
        (f"CREATE OR REPLACE VIEW {table} AS SELECT 3 AS n", 3),
        ("SET search_path = gold", 2),
        (f"CREATE TEMP TABLE {table} AS SELECT 4 AS n", 4),
    ]:
        db.execute(change)
        assert twice(db, f"TABLE {table}") == [(n,)]


def test_parameters_and_the_time_zone_count(db):
    assert [twice(db, "SELECT %s + 1", [n]) for n in [1, 2]] == [[(2,)], [(3,)]]
    for zone, hour in [("UTC", 10), ("Asia/Tokyo", 19)]:
        db.execute(f"SET TIME ZONE '{zone}'")
        local = twice(db, "SELECT (timestamptz '2024-01-01 10:00Z')::timestamp")
        assert local == [(datetime(2024, 1, 1, hour),)]


def test_rights_are_those_of_the_asker_now(db, table):
    db.execute(
        f"CREATE TABLE {table} AS SELECT 1 AS n; CREATE ROLE {table}; GRANT SELECT ON {table} TO {table}"
    )
    db.execute(f"SET ROLE {table}")
    assert twice(db, f"TABLE {table}") == [(1,)]
    db.execute(f"RESET ROLE; REVOKE SELECT ON {table} FROM {table}")
    assert twice(db, f"TABLE {table}") == [(1,)]
    db.execute(f"SET ROLE {table}")
    with pytest.raises(errors.InsufficientPrivilege):
        db.execute(f"TABLE {table}")


@pytest.mark.parametrize(
    "value", ["random()", "now()", "current_timestamp", "localtime", "clock_timestamp()", "gen_random_uuid()"]
)
def test_a_volatile_query_is_never_kept(db, table, value):
    db.execute(f"CREATE VIEW {table} AS SELECT {value} AS v")
    assert len({db.execute(f"SELECT (TABLE {table})").fetchone() for _ in range(3)}) == 3


def test_a_file_is_read_anew(server, db, table):
    for text in ["1", "22"]:
        (server.files / f"{table}.csv").write_text(f"n\n{text}\n")
        assert twice(db, f"SELECT n FROM read_csv('{table}.csv')") == [(int(text),)]


def test_a_result_that_was_read_in_part_is_not_kept(db):
    query = "SELECT n FROM generate_series(1, 30000) AS s (n)"
    db.execute(f"BEGIN; DECLARE part CURSOR FOR {query}; FETCH 1 FROM part; COMMIT")
    assert len(twice(db, query)) == 30000
