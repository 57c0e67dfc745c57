"""Heavy work waits its turn and stops when it is told to. Work is measured in the server's CPU time."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from psycopg import errors

from lakebench.server import Server
from mishaps import raw
from mishaps.loads import ENDLESS, ENDLESS_KINDS
from mishaps.process import CORES, cpu_seconds, is_quiet, wait_for_work, wait_until, warehouse

# More than the queue has places.
CROWD = 2 * CORES + 1
# It sleeps, so that it proves heavy on a fast machine too.
REPORT = """
    EXPLAIN ANALYZE SELECT count(nap), max(x)
    FROM (SELECT pg_sleep(0.3) AS nap) s, generate_series(1, 2000000) AS many (x)"""


@pytest.fixture
def server(binary, tmp_path):
    with Server(binary, tmp_path / "server", tmp_path, ["--drain-timeout", "0s"]) as server:
        yield server


@contextmanager
def stops_within_a_second(server):
    before = cpu_seconds(server)
    yield
    wait_until(lambda: is_quiet(server))
    assert cpu_seconds(server) - before < CORES


@contextmanager
def running(server, statements):
    with ExitStack() as clients:
        for sql in statements:
            clients.enter_context(raw.logged_in(server)).sendall(raw.query(sql))
        wait_for_work(server, 2)
        yield


def was_queued(db, sql):
    return any("queued" in line for (line,) in db.execute(sql))


@pytest.mark.parametrize("kind", ENDLESS_KINDS)
def test_a_cancel_stops_the_work(server, db, kind):
    with ThreadPoolExecutor() as threads:
        statement = threads.submit(db.execute, ENDLESS_KINDS[kind])
        wait_for_work(server, 0.7)
        with stops_within_a_second(server):
            db.cancel_safe()
            assert isinstance(statement.exception(), errors.QueryCanceled)
    assert db.execute("SELECT count(*) FROM sys.tables").fetchall() == [(0,)]


@pytest.mark.parametrize("kind", ["filter", "rejecting_loop_join", "write"])
def test_a_dropped_connection_stops_the_work(server, kind):
    with raw.logged_in(server) as wire:
        wire.sendall(raw.query(ENDLESS_KINDS[kind]))
        wait_for_work(server, 0.7)
    with stops_within_a_second(server):
        wait_until(lambda: not list((warehouse(server) / "tables").glob("never*")))


def test_heavy_queries_queue_and_light_ones_do_not(server, db):
    assert not was_queued(db, REPORT)
    with running(server, [ENDLESS] * CROWD):
        assert not was_queued(db, "EXPLAIN ANALYZE SELECT count(*) FROM generate_series(1, 50000)")
        assert was_queued(db, REPORT)


def test_refreshes_leave_the_reports_their_places(server, db):
    for number in range(CROWD):
        db.execute(f"CREATE DATAFLOW f{number} AS s AS ({ENDLESS}) INTO gold.t{number} WITH NO DATA")
    with running(server, [f"REFRESH DATAFLOW f{number}" for number in range(CROWD)]):
        assert not was_queued(db, REPORT)
        assert db.execute("SELECT count(*) FROM sys.refreshes WHERE status = 'running'").fetchone() == (
            CROWD,
        )


def test_clients_that_do_not_read_hold_up_nobody(server, db):
    with ExitStack() as clients:
        for _ in range(CROWD):
            wire = clients.enter_context(raw.logged_in(server))
            wire.sendall(raw.query("SELECT * FROM generate_series(1, 1000000000000)"))
        wait_until(lambda: is_quiet(server))
        assert not was_queued(db, REPORT)
