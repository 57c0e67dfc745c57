"""A Parquet file of 24 float columns, a million rows at scale 1, to a table with a row for each cell."""

from collections.abc import Iterator

import polars as pl

from lakebench.context import Bench
from lakebench.measure import Result

HOURS = [f"h{hour:02}" for hour in range(24)]
UNPIVOT = f"SELECT * FROM read_parquet('{{}}') UNPIVOT (reading FOR slot IN ({', '.join(HOURS)}))"
SUMMARY = "SELECT slot, count(*), sum(id), sum(reading), sum(reading * (id % 7)) FROM {} GROUP BY slot"


def run(bench: Bench) -> Iterator[Result]:
    readings = ", ".join(f"(hash(id || '{hour}') % 1000000)::double / 1000 AS {hour}" for hour in HOURS)
    rows = int(1_000_000 * bench.data.scale)
    source = bench.data.from_query("readings.parquet", f"SELECT id, {readings} FROM range({rows}) AS t (id)")
    with bench.lakewire() as db:
        timing = bench.time_create(db, "unpivoted", UNPIVOT.format(source.name))
        rss = bench.server.peak_rss()
        bench.check("unpivot", db, SUMMARY.format("unpivoted"), SUMMARY.format(f"({UNPIVOT.format(source)})"))

    def polars() -> pl.LazyFrame:
        return pl.scan_parquet(source).unpivot(HOURS, index="id", variable_name="slot", value_name="reading")

    peers = bench.writing_peers("unpivot", 2, polars, UNPIVOT.format(source))
    yield Result("unpivot", timing, rss, peers)
