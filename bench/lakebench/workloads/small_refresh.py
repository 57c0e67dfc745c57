"""A CSV file of 6,000 rows to bronze, one region of it unpivoted to silver, and yearly totals to gold."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from lakebench.context import Bench
from lakebench.measure import Result, Timing, median_seconds

KEYS = ["Region", "Code", "Year"]
FUELS = [f"{fuel} - TWh" for fuel in ("Coal", "Oil", "Gas", "Nuclear", "Hydro", "Wind", "Solar", "Other")]

LAND = """
    CREATE OR REPLACE DATAFLOW land AS
      landed AS (SELECT * FROM read_csv('usage.csv', filename => true)) INTO bronze.fuel_use
"""
SHAPE = """
    CREATE OR REPLACE DATAFLOW shape AS
      chosen AS (SELECT * EXCLUDE (filename) FROM bronze.fuel_use WHERE Region = 'Region 1'),
      by_fuel AS (SELECT * FROM chosen UNPIVOT (twh FOR fuel IN (* EXCLUDE (Region, Code, Year))))
        INTO silver.fuel_use,
      totals AS (SELECT Year, sum(twh) AS twh FROM by_fuel GROUP BY Year) INTO gold.fuel_use
"""


def run(bench: Bench) -> Iterator[Result]:
    source = _usage(bench)
    with bench.lakewire() as db:
        db.execute(LAND)
        db.execute(SHAPE)

        def refresh() -> None:
            # Without FULL, the unchanged file would be skipped.
            db.execute("REFRESH DATAFLOW land FULL")
            db.execute("REFRESH DATAFLOW shape FULL")

        timing = Timing(median_seconds(bench.runs, refresh))
        rss = bench.server.peak_rss()
        total = " + ".join(f'"{fuel}"' for fuel in FUELS)
        expected = f"SELECT Year, {total} FROM read_csv('{source}') WHERE Region = 'Region 1'"
        bench.check("small refresh", db, "SELECT * FROM gold.fuel_use", expected)

    def polars() -> Timing:
        lake = bench.scratch / "polars-lake"
        _refresh_with_polars(source, lake)
        return Timing(median_seconds(bench.runs, lambda: _refresh_with_polars(source, lake)))

    yield Result("small refresh", timing, rss, [bench.peer("small refresh", "Polars to Delta", 1, polars)])


def _usage(bench: Bench) -> Path:
    amounts = ", ".join(
        f"(hash(r || '{fuel}' || y) % 10000000)::double / 1000 AS \"{fuel}\"" for fuel in FUELS
    )
    query = f"""
        SELECT 'Region ' || r AS Region, CASE WHEN r % 4 > 0 THEN 'R' || r END AS Code, y AS Year, {amounts}
        FROM range(105) AS regions (r), range(1965, 2022) AS years (y) ORDER BY r, y
    """
    return bench.data.from_query("usage.csv", query)


def _refresh_with_polars(source: Path, lake: Path) -> None:
    pl.scan_csv(source, include_file_paths="filename").collect().write_delta(
        lake / "bronze", mode="overwrite"
    )
    chosen = pl.scan_delta(str(lake / "bronze")).filter(pl.col("Region") == "Region 1")
    by_fuel = (
        chosen.unpivot(FUELS, index=KEYS, variable_name="fuel", value_name="twh").drop_nulls("twh").collect()
    )
    by_fuel.write_delta(lake / "silver", mode="overwrite")
    by_fuel.group_by("Year").agg(pl.sum("twh")).write_delta(lake / "gold", mode="overwrite")
