"""What a session can do to itself and to others, where a script cannot say it."""

import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import errors, pq

from lakebench.server import Connection, Server


def test_sql_and_the_protocol_share_prepared_statements(db: Connection) -> None:
    db.pgconn.prepare(b"by_protocol", b"SELECT $1::integer + 1")
    assert db.execute("EXECUTE by_protocol (1)", binary=True).fetchall() == [(2,)]
    db.execute("PREPARE by_sql (integer) AS SELECT $1 * 2")
    assert db.pgconn.exec_prepared(b"by_sql", [b"4"]).get_value(0, 0) == b"8"
    assert db.pgconn.prepare(b"by_sql", b"SELECT 1").error_field(pq.DiagnosticField.SQLSTATE) == b"42P05"


def test_a_held_cursor_takes_parameters_and_gives_binary_rows(db: Connection) -> None:
    with db.cursor("numbers", binary=True, withhold=True) as cursor:
        cursor.execute("SELECT n FROM generate_series(1, 9) s(n) WHERE n > %s ORDER BY n", [4])
        cursor.scroll(2)
        assert cursor.fetchall() == [(7,), (8,), (9,)]


def test_set_config_is_set(db: Connection) -> None:
    db.execute("SELECT set_config('application_name', 'kept', false)")
    assert db.info.parameter_status("application_name") == "kept"
    with db.transaction():
        db.execute("SELECT set_config('application_name', 'local', true)")
        assert db.execute("SHOW application_name").fetchall() == [("local",)]
    with db.transaction(force_rollback=True):
        db.execute("SELECT set_config('application_name', 'undone', false)")
    assert db.execute("SHOW application_name").fetchall() == [("kept",)]

    db.execute("""SELECT set_config('search_path', '"silver,bronze", Gold', false)""")
    assert db.execute("SELECT current_schema").fetchall() == [("gold",)]


def test_activity_follows_a_session(server: Server, db: Connection) -> None:
    with psycopg.connect(server.url, application_name="watched") as other:
        pid = other.info.backend_pid
        other.execute("SELECT 'last'")
        shown = (
            "SELECT application_name, state, query, xact_start IS NULL FROM pg_stat_activity WHERE pid = %s"
        )
        assert db.execute(shown, [pid]).fetchall() == [
            ("watched", "idle in transaction", "SELECT 'last'", False)
        ]
        other.commit()
        assert db.execute(shown, [pid]).fetchall() == [("watched", "idle", "COMMIT", True)]


def test_one_session_cancels_and_ends_another(server: Server, db: Connection) -> None:
    with server.connect() as other, ThreadPoolExecutor() as threads:
        pid = other.info.backend_pid
        sleeping = threads.submit(other.execute, "SELECT pg_sleep(60)")
        # A cancel that comes before the statement has begun stops nothing.
        while not sleeping.done():
            assert db.execute("SELECT pg_cancel_backend(%s)", [pid]).fetchall() == [(True,)]
            time.sleep(0.2)
        assert isinstance(sleeping.exception(), errors.QueryCanceled)
        assert other.execute("SELECT 1").fetchall() == [(1,)]

        assert db.execute("SELECT pg_terminate_backend(%s)", [pid]).fetchall() == [(True,)]
        with pytest.raises(psycopg.OperationalError):
            other.execute("SELECT pg_sleep(60)")
