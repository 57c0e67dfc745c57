"""A real PostgreSQL as a source, and as a step's destination."""

import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import psycopg
import pytest
from psycopg import errors

from lakebench.server import Connection, Server

CANNOT_CONNECT = errors.SqlclientUnableToEstablishSqlconnection


@pytest.fixture
def own_server(binary: Path, tmp_path: Path, postgres_url: str) -> Iterator[Server]:
    (tmp_path / "files").mkdir()
    secret = urlparse(postgres_url).password or ""
    with Server(binary, tmp_path / "home", tmp_path / "files", LAKEWIRE_SECRET_ERP=secret) as server:
        yield server


@pytest.fixture
def lake(own_server: Server, postgres: Connection) -> Iterator[Connection]:
    """A warehouse whose connection `erp` leads to the database `postgres`."""
    with own_server.connect() as db:
        connect(db, postgres)
        yield db


def connect(db: Connection, postgres: Connection, more: str = "", password: str = "") -> None:
    db.execute(f"""
        CREATE OR REPLACE CONNECTION erp FOR 'postgresql://127.0.0.1:{postgres.info.port}/{postgres.info.dbname}'
        WITH (user = 'admin', password = {password or "env('LAKEWIRE_SECRET_ERP')"} {more})""")


def rows(db: Connection, query: str) -> list[tuple[Any, ...]]:
    return db.execute(query).fetchall()


def await_no_visitors(postgres: Connection) -> None:
    query = "SELECT query FROM pg_stat_activity WHERE application_name = 'lakewire'"
    deadline = time.monotonic() + 10
    while visitors := rows(postgres, query):
        assert time.monotonic() < deadline, visitors
        time.sleep(0.02)


def test_types_go_there_and_back(lake: Connection, postgres: Connection) -> None:
    postgres.execute("""
        CREATE TABLE "All Types" AS SELECT true AS b, 1::int2 AS s, 2 AS "Order ""Id"" ",
            3::int8 AS l, 1.5::real AS r, 0.1::float8 AS d,
            -12345678901234567890.12::numeric(30,2) AS n, E'é\\t\\\\\\n' AS t,
            '\\x00ff'::bytea AS y,
            DATE '2024-02-29' AS day, TIME '01:02:03.000004' AS clock, TIMESTAMP '2024-01-01 12:00' AS ts,
            TIMESTAMPTZ '2024-01-01 12:00+02' AS tz, INTERVAL '-1 day 2 hours' AS i, gen_random_uuid() AS u,
            '{"a": [1]}'::jsonb AS j, ARRAY[1, NULL] AS a, ARRAY[1.50]::numeric(5,2)[] AS na;
        INSERT INTO "All Types" DEFAULT VALUES""")
    source = """SELECT * FROM read_postgres('erp', 'public."All Types"')"""
    lake.execute(f'CREATE DATAFLOW back AS s AS ({source}) INTO "Copy; of" AT erp')

    def described(db: Connection, query: str) -> object:
        cursor = db.execute(f"{query} ORDER BY s")
        return [
            (c.name, c.type_code, c.precision, c.scale) for c in cursor.description or []
        ], cursor.fetchall()

    expected = described(postgres, 'SELECT * FROM "All Types"')
    assert described(lake, source) == expected
    assert described(postgres, 'SELECT * FROM "Copy; of"') == expected


def test_other_types_are_text(lake: Connection, postgres: Connection) -> None:
    postgres.execute("""
        CREATE TYPE mood AS ENUM ('glad');
        CREATE TABLE "order" AS SELECT 'glad'::mood AS m, '10.0.0.1'::inet AS i, int4range(1, 3) AS r,
            1e40::numeric(50,0) AS n, 'pg_class'::regclass AS c, NULL::point AS p""")
    expected = [("glad", "10.0.0.1", "[1,3)", str(10**40), "pg_class", None)]
    assert rows(lake, "SELECT * FROM read_postgres('erp', 'order')") == expected


def test_only_the_columns_needed_are_asked_for(lake: Connection, postgres: Connection) -> None:
    postgres.execute("CREATE VIEW v AS SELECT n, 1 / (n - n) AS bad FROM generate_series(1, 20000) AS n")
    assert rows(lake, "SELECT sum(n) FROM read_postgres('erp', 'v')") == [(200010000,)]
    assert rows(lake, "SELECT count(*) FROM read_postgres('erp', 'SELECT * FROM v;')") == [(20000,)]
    with pytest.raises(errors.DivisionByZero, match='connection "erp"'):
        rows(lake, "SELECT bad FROM read_postgres('erp', 'v')")


def test_reading_cannot_write(lake: Connection, postgres: Connection) -> None:
    postgres.execute("CREATE SEQUENCE s")
    with pytest.raises(errors.ReadOnlySqlTransaction):
        rows(lake, "SELECT * FROM read_postgres('erp', $$SELECT nextval('s')$$)")


def test_a_time_out_stops_the_remote_query(lake: Connection, postgres: Connection) -> None:
    lake.execute("SET statement_timeout = 2000")
    with pytest.raises(errors.QueryCanceled):
        rows(lake, "SELECT * FROM read_postgres('erp', 'SELECT 1 AS n FROM pg_sleep(100)')")
    await_no_visitors(postgres)


def test_a_silent_server_times_out(lake: Connection) -> None:
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"postgresql://127.0.0.1:{silent.getsockname()[1]}/db"
        lake.execute(f"CREATE CONNECTION silent FOR '{address}' WITH (user = 'etl', connect_timeout = 1)")
        with pytest.raises(CANNOT_CONNECT, match="timeout expired"):
            rows(lake, "SELECT * FROM read_postgres('silent', 't')")


def test_tls_can_be_required(lake: Connection, postgres: Connection) -> None:
    connect(lake, postgres, ", sslmode = 'require'")
    with pytest.raises(CANNOT_CONNECT, match="does not offer TLS"):
        rows(lake, "SELECT * FROM read_postgres('erp', 'SELECT 1 AS n')")


def test_certificates_are_verified(binary: Path, tmp_path: Path, lake: Connection) -> None:
    with Server(binary, tmp_path / "other", tmp_path / "files", ["--require-tls"]) as other:
        address = f"postgresql://127.0.0.1:{urlparse(other.url).port}/lakehouse"
        certificate = (other.home / "warehouse" / "tls" / "cert.pem").read_text()
        # A refused password shows that the handshake got through.
        for options, outcome in [
            ("sslmode = 'verify-full'", "certificate"),
            (f"sslmode = 'verify-full', sslrootcert = '{certificate}'", "password authentication failed"),
            ("sslmode = 'require'", "password authentication failed"),
        ]:
            login = f"user = 'admin', password = 'wrong', {options}"
            lake.execute(f"CREATE OR REPLACE CONNECTION other FOR '{address}' WITH ({login})")
            with pytest.raises(CANNOT_CONNECT, match=outcome):
                rows(lake, "SELECT * FROM read_postgres('other', 't')")


def test_secrets_do_not_show(own_server: Server, lake: Connection, postgres: Connection) -> None:
    shown = []
    for malformed in ["'hunter2' 'hunter2'", "'hunter2", "hunter2", "env('hunter2')"]:
        with pytest.raises(psycopg.Error) as caught:
            connect(lake, postgres, password=malformed)
        assert caught.value.diag.statement_position is None
        shown.append(caught.value)
    connect(lake, postgres, password="'hunter2'")
    with pytest.raises(CANNOT_CONNECT, match="password authentication failed") as refused:
        lake.execute("CREATE DATAFLOW f AS s AS (SELECT 1 AS n) INTO t AT erp")
    tables = [rows(lake, f"SELECT * FROM sys.{name}") for name in ["connections", "refreshes"]]
    assert "hunter2" not in repr([*map(str, shown), str(refused.value), tables, own_server.log.read_text()])


def test_replace_keeps_the_table_and_follows_the_columns(lake: Connection, postgres: Connection) -> None:
    flow = "CREATE OR REPLACE DATAFLOW f AS s AS (SELECT {}) INTO t AT erp"
    lake.execute(flow.format("1 AS id, 1.5::numeric(3,1) AS price"))
    postgres.execute("CREATE VIEW ids AS SELECT id FROM t; INSERT INTO t VALUES (9, 9)")
    lake.execute("REFRESH DATAFLOW f")
    assert rows(postgres, "SELECT * FROM ids") == [(1,)]
    lake.execute(flow.format("'new' AS note, 2.125::numeric(6,3) AS price, 2 AS id"))
    assert rows(postgres, "SELECT * FROM t") == [(2, Decimal("2.125"), "new")]


def test_replace_does_not_cascade(lake: Connection, postgres: Connection) -> None:
    postgres.execute("""
        CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE child (id int REFERENCES t ON DELETE CASCADE);
        INSERT INTO t VALUES (1); INSERT INTO child VALUES (1)""")
    with pytest.raises(errors.DependentObjectsStillExist):
        lake.execute("CREATE DATAFLOW f AS s AS (SELECT 1 AS id) INTO t AT erp")
    assert rows(postgres, "SELECT * FROM child") == [(1,)]


def test_deploying_twice_appends_once(lake: Connection, postgres: Connection) -> None:
    flow = "CREATE OR REPLACE DATAFLOW f (n int DEFAULT 1) AS s AS (SELECT $n AS n) INTO t AT erp APPEND"
    lake.execute(f"{flow} WITH NO DATA")
    assert rows(postgres, "SELECT * FROM t") == []
    for _ in range(2):
        lake.execute("DROP CONNECTION erp")
        connect(lake, postgres)
        lake.execute(flow)
        lake.execute("REFRESH DATAFLOW f")
    lake.execute("REFRESH DATAFLOW f (n => 2)")
    assert rows(postgres, "SELECT * FROM t ORDER BY n") == [(1,), (2,)]


def test_refreshes_at_once_append_once(own_server: Server, lake: Connection, postgres: Connection) -> None:
    lake.execute("CREATE DATAFLOW f (n int DEFAULT 1) AS s AS (SELECT $n AS n) INTO t AT erp APPEND")

    def refresh(_: int) -> None:
        with own_server.connect() as db:
            db.execute("REFRESH DATAFLOW f (n => 2)")

    with ThreadPoolExecutor() as pool:
        list(pool.map(refresh, range(4)))
    assert rows(postgres, "SELECT * FROM t ORDER BY n") == [(1,), (2,)]


def test_only_a_committed_refresh_changes_anything(lake: Connection, postgres: Connection) -> None:
    postgres.execute("CREATE TABLE checked (id serial, n bigint CHECK (n < 5))")
    lake.execute("""
        CREATE DATAFLOW f (n int DEFAULT 1) AS
            a AS (SELECT $n AS n) INTO t AT erp,
            b AS (SELECT * FROM a) INTO checked AT erp APPEND,
            c AS (SELECT n, 1 / n AS inverse FROM b) INTO gold.t""")

    def state() -> list[object]:
        there = [rows(postgres, f"SELECT n FROM {name} ORDER BY n") for name in ["t", "checked"]]
        return [*there, rows(lake, "SELECT n FROM gold.t")]

    with pytest.raises(errors.DivisionByZero):
        lake.execute("REFRESH DATAFLOW f (n => 0)")
    with pytest.raises(errors.CheckViolation, match='step "b"'):
        lake.execute("REFRESH DATAFLOW f (n => 5)")
    lake.execute("EXPLAIN ANALYZE REFRESH DATAFLOW f (n => 2)")
    with lake.transaction(force_rollback=True):
        lake.execute("REFRESH DATAFLOW f (n => 2)")
    assert state() == [[(1,)], [(1,)], [(1,)]]
    await_no_visitors(postgres)

    with lake.transaction():
        lake.execute("REFRESH DATAFLOW f (n => 2)")
        lake.execute("REFRESH DATAFLOW f (n => 3)")
        with lake.transaction(force_rollback=True):
            lake.execute("REFRESH DATAFLOW f (n => 4)")
    assert state() == [[(3,)], [(1,), (2,), (3,)], [(3,)]]


def test_a_locked_table_times_out(lake: Connection, postgres: Connection) -> None:
    connect(lake, postgres, ", lock_timeout = 1")
    lake.execute("CREATE DATAFLOW f AS s AS (SELECT 1 AS n) INTO t AT erp")
    with postgres.transaction():
        postgres.execute("LOCK TABLE t")
        with pytest.raises(errors.LockNotAvailable):
            lake.execute("REFRESH DATAFLOW f")
