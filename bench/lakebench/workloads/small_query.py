"""An aggregate over 25 rows, sent as text each time: the fixed cost of a query."""

from collections.abc import Iterator
from functools import cache

from psycopg import pq

from lakebench.context import Bench
from lakebench.measure import Result, Timing, median_seconds
from lakebench.server import Connection

QUERY = "SELECT n_regionkey, count(*) FROM nation GROUP BY n_regionkey"
QUERIES_PER_RUN = 200


def run(bench: Bench) -> Iterator[Result]:
    bench.load("nation")

    @cache
    def postgres() -> Timing:
        with bench.postgres_with("nation") as db:
            return _time(bench, db)

    for workload, result_cache, target in [("small query", "off", 1 / 5), ("small query, cached", "on", 1)]:
        with bench.lakewire() as db:
            db.execute(f"SET lakewire.result_cache = {result_cache}")
            timing = _time(bench, db)
            rss = bench.server.peak_rss()
            bench.check(workload, db, QUERY)
        yield Result(workload, timing, rss, [bench.peer(workload, "PostgreSQL", target, postgres)])


def _time(bench: Bench, db: Connection) -> Timing:
    text = QUERY.encode()

    def query() -> None:
        result = db.pgconn.exec_(text)
        if result.status != pq.ExecStatus.TUPLES_OK:
            raise RuntimeError(result.get_error_message())

    return Timing(median_seconds(bench.runs * QUERIES_PER_RUN, query))
