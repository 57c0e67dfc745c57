"""A CSV file, with inferred types, to a committed table."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from lakebench.context import Bench
from lakebench.measure import Memory, Result, Timing, seconds

COPIES = 10
# Peak memory varies by about this share from one load to the next.
NOISE = 0.1

SUMMARY = """
    SELECT l_returnflag, l_shipmode, count(*), sum(l_orderkey), sum(l_quantity), sum(l_extendedprice),
           min(l_shipdate), max(l_receiptdate), sum(length(l_comment))
    FROM {} GROUP BY 1, 2
"""


def run(bench: Bench) -> Iterator[Result]:
    source = bench.data.tpch("lineitem", "csv")
    with bench.lakewire() as db:
        timing = bench.time_create(db, "ingested", f"SELECT * FROM read_csv('{source.name}')", touch=[source])
        rss = bench.server.peak_rss()
        bench.check("ingest", db, SUMMARY.format("ingested"), SUMMARY.format("lineitem"))
    peers = bench.writing_peers(
        "ingest", 2, lambda: pl.scan_csv(source, try_parse_dates=True), f"FROM read_csv('{source}')"
    )
    yield Result("ingest", timing, rss, peers)


def memory(bench: Bench) -> Iterator[Result]:
    """Ten times the rows must load in the same memory."""
    small = bench.data.tpch("lineitem", "csv")
    large = small.with_name(f"lineitem-x{COPIES}.csv")
    if not large.exists():
        with bench.data.making(large) as draft, draft.open("wb") as output, small.open("rb") as rows:
            output.write(header := rows.readline())
            for _ in range(COPIES):
                rows.seek(len(header))
                shutil.copyfileobj(rows, output)

    def load(source: Path) -> tuple[float, int, int]:
        with bench.lakewire() as db:
            taken = seconds(db.execute, f"CREATE TABLE loaded AS SELECT * FROM read_csv('{source.name}')")
            peak = bench.server.peak_rss()
            [(count,)] = db.execute("SELECT count(*) FROM loaded").fetchall()
            db.execute("DROP TABLE loaded")
        if peak is None:
            raise RuntimeError("this system does not report a process's peak memory")
        return taken, peak, count

    _, small_peak, small_count = load(small)
    taken, peak, count = load(large)
    if count != COPIES * small_count:
        raise AssertionError(f"loaded {count} rows, not {COPIES * small_count}")
    added = Memory(max(0, peak - small_peak), int(small_peak * NOISE))
    yield Result("ingest-memory", Timing(taken), peak, [], added)
