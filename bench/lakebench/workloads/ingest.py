"""A CSV file, with inferred types, to a committed table."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from lakebench.context import Bench
from lakebench.measure import Result

SUMMARY = """
    SELECT l_returnflag, l_shipmode, count(*), sum(l_orderkey), sum(l_quantity), sum(l_extendedprice),
           min(l_shipdate), max(l_receiptdate), sum(length(l_comment))
    FROM {} GROUP BY 1, 2
"""


def run(bench: Bench) -> Iterator[Result]:
    source = bench.data.tpch("lineitem", "csv")
    with bench.lakewire() as db:
        timing = bench.time_create(db, "ingested", f"SELECT * FROM read_csv('{source.name}')")
        rss = bench.server.peak_rss()
        bench.check("ingest", db, SUMMARY.format("ingested"), SUMMARY.format("lineitem"))

    def polars(output: Path) -> None:
        pl.scan_csv(source, try_parse_dates=True).sink_delta(output)

    def duckdb(output: Path) -> None:
        bench.duck_files.execute(f"COPY (SELECT * FROM read_csv('{source}')) TO '{output}/rows.parquet'")

    peers = [
        bench.peer("ingest", "Polars to Delta", 2, lambda: bench.time_write(polars)),
        bench.peer("ingest", "DuckDB to Parquet", 2, lambda: bench.time_write(duckdb)),
    ]
    yield Result("ingest", timing, rss, peers)
