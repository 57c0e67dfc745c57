"""Files from COPY TO, as other programs read them."""

import csv
import time
from datetime import UTC, date, datetime
from decimal import Decimal

import psycopg
import pyarrow.parquet as pq
import pytest

from lakebench.server import Connection, Server


def test_parquet_keeps_types(server: Server, db: Connection, table: str) -> None:
    db.execute(f"""COPY (
        SELECT 1::smallint AS small, 1.50::numeric(9,2) AS "Unit Price", 'é' AS word,
               DATE '2024-02-29' AS day,
               TIMESTAMPTZ '2024-01-01 12:00+02' AS moment, ARRAY[1, NULL] AS list, NULL::bigint AS nothing,
               INTERVAL '1 day' AS span, '{{"a": 1}}'::jsonb AS document
    ) TO '{table}.parquet'""")
    assert pq.read_table(server.files / f"{table}.parquet").to_pylist() == [
        {
            "small": 1,
            "Unit Price": Decimal("1.50"),
            "word": "é",
            "day": date(2024, 2, 29),
            "moment": datetime(2024, 1, 1, 10, tzinfo=UTC),
            "list": [1, None],
            "nothing": None,
            "span": "1 day",
            "document": '{"a": 1}',
        }
    ]


def test_no_rows_still_give_the_columns(server: Server, db: Connection, table: str) -> None:
    db.execute(f"COPY (SELECT 1 AS n WHERE false) TO '{table}.parquet'")
    db.execute(f"COPY (SELECT 1 AS n WHERE false) TO '{table}.csv'")
    assert pq.read_table(server.files / f"{table}.parquet").to_pydict() == {"n": []}
    assert (server.files / f"{table}.csv").read_text() == "n\n"


def test_csv_of_several_parts_keeps_its_order(server: Server, db: Connection, table: str) -> None:
    note = 'a "quoted",\nline' * 20
    query = "SELECT n, %s AS note FROM generate_series(1, 60000) AS g (n) ORDER BY n"
    assert db.execute(f"COPY ({query}) TO '{table}.csv'", [note]).rowcount == 60000
    with (server.files / f"{table}.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["n", "note"], *([str(n), note] for n in range(1, 60001))]


def test_a_canceled_copy_leaves_nothing(server: Server, db: Connection, table: str) -> None:
    db.execute("SET statement_timeout = 200")
    with pytest.raises(psycopg.errors.QueryCanceled):
        db.execute(f"COPY (SELECT * FROM generate_series(1, 10000000000)) TO '{table}/all.csv'")
    deadline = time.monotonic() + 10
    while left := list((server.files / table).glob("*")):
        assert time.monotonic() < deadline, left
        time.sleep(0.02)
