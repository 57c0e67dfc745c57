"""32 clients that each send the dashboard's queries without a pause, alone and beside a running refresh."""

import itertools
import random
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

from lakebench import answers
from lakebench.context import Bench
from lakebench.data import TPCH_TABLES
from lakebench.measure import Peer, Result, Timing
from lakebench.server import Connection
from lakebench.workloads.queries import Engine, dashboard_rounds, play

CLIENTS = 32
SECONDS_PER_RUN = 4
SLICER_CHOICES = 4
DATAFLOW = """
    CREATE DATAFLOW busy AS priced AS (
      SELECT o_custkey, o_orderdate, l_partkey, l_extendedprice * (1 - l_discount) AS revenue
      FROM lineitem JOIN orders ON o_orderkey = l_orderkey
    ) INTO priced_lines WITH NO DATA
"""


def run(bench: Bench) -> Iterator[Result]:
    bench.load(*TPCH_TABLES)
    rounds = dashboard_rounds(bench, SLICER_CHOICES)
    expected = {query: bench.expected(query) for queries in rounds for query in queries.values()}

    def crowd(connect: Callable[[], Engine]) -> Timing:
        return _crowd(connect, expected, bench.runs * SECONDS_PER_RUN)

    with bench.lakewire() as db:
        play(db, rounds[:2])
        alone = crowd(lambda: bench.connect(bench.server))
        alone_rss = bench.server.peak_rss()
        db.execute(DATAFLOW)
        stop = Event()
        with ThreadPoolExecutor(1) as pool:
            refreshing = pool.submit(_refresh_until, stop, db)
            try:
                beside = crowd(lambda: bench.connect(bench.server))
            finally:
                stop.set()
        beside_rss = bench.server.peak_rss()
        bench.check("refresh", db, "SELECT count(*) FROM priced_lines", "SELECT count(*) FROM lineitem")

    def duckdb() -> Timing:
        with bench.duck_with("VIEW") as db:
            play(db, rounds[:2])
            return crowd(db.cursor)

    name = f"{CLIENTS} clients"
    yield Result(name, alone, alone_rss, [bench.peer(name, "DuckDB, files", None, duckdb)])
    note = f"full refreshes that wrote a row for each of lineitem's meanwhile: {refreshing.result()}"
    peer = Peer("Lakewire, no refresh", alone, None)
    yield Result(f"{name} and a refresh", beside, beside_rss, [peer], notes=[note])


def _refresh_until(stop: Event, db: Connection) -> int:
    count = 0
    while not stop.is_set():
        db.execute("REFRESH DATAFLOW busy FULL")
        count += 1
    return count


def _crowd(connect: Callable[[], Engine], expected: dict[str, list[answers.Row]], duration: float) -> Timing:
    """Queries that are under way at the end are waited for and counted, so the slowest are not lost."""

    def client(number: int, db: Engine) -> list[tuple[float, str, list[answers.Row]]]:
        queries = itertools.cycle(random.Random(number).sample(list(expected), len(expected)))
        done: list[tuple[float, str, list[answers.Row]]] = []
        while (sent := time.perf_counter()) < start + duration:
            query = next(queries)
            rows = db.execute(query).fetchall()
            done.append((time.perf_counter() - sent, query, list(rows)))
        return done

    with ExitStack() as cleanup, ThreadPoolExecutor(CLIENTS) as pool:
        connections = [connect() for _ in range(CLIENTS)]
        for db in connections:
            cleanup.callback(db.close)
        start = time.perf_counter()
        replies = [reply for done in pool.map(client, range(CLIENTS), connections) for reply in done]
        elapsed = time.perf_counter() - start
    for _, query, rows in replies:
        answers.check(query, rows, expected[query])
    waits = [wait for wait, _, _ in replies]
    return Timing(
        elapsed / len(replies), p99_seconds=statistics.quantiles(waits, n=100, method="inclusive")[-1]
    )
