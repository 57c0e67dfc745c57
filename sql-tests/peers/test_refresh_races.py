"""No crash, and no second client that refreshes at the same time, applies a change twice or loses one."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from random import Random

import psycopg
import pytest

from flows.gate import Gate
from lakebench.server import Server

DATAFLOW = """CREATE DATAFLOW flow AS
    copied AS (SELECT n FROM source) INTO copied,
    total AS (SELECT count(*) AS rows, sum(n) AS n FROM copied) INTO total,
    latest AS (SELECT n % 3 AS id, n AS seq, n FROM copied)
        INTO latest MERGE ON (id) SEQUENCE BY (seq) KEEP HISTORY"""
STATE = """SELECT (SELECT array_agg(n ORDER BY n) FROM copied), (SELECT array_agg(n ORDER BY n) FROM latest),
    rows, n FROM total"""


@pytest.fixture
def server(binary, tmp_path):
    (tmp_path / "files").mkdir()
    with Server(binary, tmp_path / "server", tmp_path / "files") as own:
        with own.connect() as db:
            db.execute("CREATE TABLE source AS SELECT n FROM generate_series(-20, -1) AS s (n)")
            db.execute(DATAFLOW)
        yield own


def check_published_together(db):
    [(copied, latest, rows, total)] = db.execute(STATE)
    assert (latest, rows, total) == (copied, len(copied), sum(copied))
    return copied


def check_caught_up(db):
    db.execute("REFRESH DATAFLOW flow")
    assert check_published_together(db) == [n for (n,) in db.execute("SELECT n FROM source ORDER BY n")]


def test_kills_at_random_moments(request, server):
    random = Random(request.config.getoption("seed"))
    for _ in range(request.config.getoption("steps") // 8):
        killer = threading.Timer(random.uniform(0.1, 0.8), server.kill)
        with suppress(psycopg.OperationalError), server.connect() as db:
            check_published_together(db)
            killer.start()
            while True:
                db.execute("INSERT INTO source SELECT max(n) + 1 FROM source")
                db.execute("REFRESH DATAFLOW flow")
        killer.join()
        server.start()
    with server.connect() as db:
        check_caught_up(db)


def test_clients_that_refresh_at_once(server, db):
    def feed(numbers):
        with server.connect() as client:
            for n in numbers:
                client.execute(f"INSERT INTO source VALUES ({n})")
                client.execute("REFRESH DATAFLOW flow")
                assert n in check_published_together(client)

    with ThreadPoolExecutor() as pool:
        list(pool.map(feed, [range(start, 12, 3) for start in range(3)]))
    check_caught_up(db)


def test_a_file_that_lands_between_two_steps_reaches_both(server, db, postgres):
    gate = Gate(db, postgres)
    (server.files / "drop").mkdir()
    (server.files / "drop" / "a.csv").write_text("x,y\n1,10\n")
    arrived = "read_csv('drop', new_files_only => true)"
    db.execute(f"""CREATE DATAFLOW halves AS
        first AS (SELECT x * n AS n FROM {arrived}, ({gate.query}) AS gate) INTO log APPEND,
        second AS (SELECT y AS n FROM {arrived}) INTO log APPEND WITH NO DATA""")
    with ThreadPoolExecutor() as pool, server.connect() as other:
        with gate:
            refresh = pool.submit(other.execute, "REFRESH DATAFLOW halves")
            gate.await_waiting(1)
            (server.files / "drop" / "b.csv").write_text("x,y\n2,20\n")
        refresh.result()
    db.execute("REFRESH DATAFLOW halves")
    assert db.execute("SELECT n FROM log ORDER BY n").fetchall() == [(1,), (2,), (10,), (20,)]
