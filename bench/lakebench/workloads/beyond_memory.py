"""The dashboard, and an aggregate that must spill, under a memory limit below the size of the files."""

import statistics
from collections.abc import Iterator

from lakebench.context import Bench
from lakebench.data import TPCH_TABLES
from lakebench.measure import Peer, Result, Timing, seconds
from lakebench.server import Server
from lakebench.workloads.queries import Queries, dashboard_rounds, time_duckdb, time_lakewire

# The files take about 345 MiB at scale 1, and several times that once decoded.
MIB_AT_SCALE_1 = 256
LEAST_MIB = 128
# The target is no slowing; this leaves room for noise.
UNCACHED_TARGET = 0.9
MANY_GROUPS = """
    SELECT count(*), max(units)
    FROM (SELECT sum(l_quantity) AS units FROM lineitem GROUP BY l_partkey, l_comment) AS per_group
"""


def run(bench: Bench) -> Iterator[Result]:
    limit = f"{max(LEAST_MIB, round(MIB_AT_SCALE_1 * bench.data.scale))}MiB"
    limited = Server(bench.server.binary, bench.server.home, bench.server.files, ["--memory-limit", limit])
    stored = sum(bench.data.tpch(table).stat().st_size for table in TPCH_TABLES)
    note = f"the limit is {limit} for Lakewire and DuckDB; the files take {stored >> 20} MiB"

    def duckdb(workload: str, rounds: list[Queries]) -> Peer:
        setup = f"SET memory_limit = '{limit}'"
        return bench.peer(workload, "DuckDB, files", 1, lambda: time_duckdb(bench, "VIEW", rounds, setup))

    workload, rounds = "dashboard beyond memory", dashboard_rounds(bench, bench.runs + 1)
    _, warm, rss = time_lakewire(bench, rounds, limited)
    peers = [
        Peer("Lakewire, nothing cached", _uncached(bench, limited, rounds[1:]), UNCACHED_TARGET),
        Peer("Lakewire, room to cache", time_lakewire(bench, rounds)[1], None),
        duckdb(workload, rounds),
    ]
    yield Result(workload, warm, rss, peers, notes=[note])

    workload, rounds = "aggregate beyond memory", [{"many_groups": MANY_GROUPS}] * 2
    _, warm, rss = time_lakewire(bench, rounds, limited)
    yield Result(workload, Timing(warm.seconds), rss, [duckdb(workload, rounds)], notes=[note])


def _uncached(bench: Bench, server: Server, rounds: list[Queries]) -> Timing:
    """Each query is the first on its server to read any rows."""
    samples: dict[str, list[float]] = {name: [] for name in rounds[0]}
    for queries in rounds:
        for name, query in queries.items():
            with bench.lakewire(server) as db:
                # Loads the tables' logs.
                db.execute(f"EXPLAIN {query}")
                samples[name].append(seconds(db.execute, query))
    return Timing.geometric_mean({name: statistics.median(times) for name, times in samples.items()})
