"""A workbook, a JSON Lines file and a folder of small CSV files, each to a committed table."""

from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl
import xlsxwriter  # type: ignore[import-untyped]

from lakebench.context import Bench
from lakebench.measure import Result

FILES = 2000
ORDERS = """
    SELECT id, date '2020-01-01' + (id % 1500)::int AS day, 'Customer ' || id * 7919 % 20000 AS customer,
           ['north', 'south', 'east', 'west'][id % 4 + 1] AS region, id * 31 % 50 AS quantity,
           (id * 104729 % 100000)::double / 100 AS price, id % 3 = 0 AS paid
    FROM range({}) AS t (id)
"""
SUMMARY = """
    SELECT region, paid, count(*), sum(id), max(day), sum(length(customer)), sum(quantity), sum(price)
    FROM {} GROUP BY 1, 2
"""


def workbook(bench: Bench) -> Iterator[Result]:
    """DuckDB is left out, since its Excel reader is an extension that it would have to download."""
    # A sheet has room for little more than a million rows.
    orders = ORDERS.format(min(int(500_000 * bench.data.scale), 1_000_000))
    source = bench.data.root / "orders.xlsx"
    if not source.exists():
        options = {"default_date_format": "yyyy-mm-dd"}
        with bench.data.making(source) as draft, xlsxwriter.Workbook(draft, options) as book:
            sheet, rows = book.add_worksheet(), bench.duck_files.sql(orders)
            for number, row in enumerate([rows.columns, *rows.fetchall()]):
                sheet.write_row(number, 0, row)
    yield compare(bench, "workbook", "read_xlsx", source, orders, lambda: pl.read_excel(source).lazy(), None)


def json_lines(bench: Bench) -> Iterator[Result]:
    orders = ORDERS.format(int(2_000_000 * bench.data.scale))
    source = bench.data.from_query("orders.json", orders)
    duckdb = f"read_json('{source}')"
    yield compare(bench, "json-lines", "read_json", source, orders, lambda: pl.scan_ndjson(source), duckdb)


def small_files(bench: Bench) -> Iterator[Result]:
    rows_each = max(1, int(100 * bench.data.scale))
    orders = ORDERS.format(FILES * rows_each)
    source = bench.data.root / "orders"
    if not source.exists():
        with bench.data.making(source) as draft:
            draft.mkdir()
            for number, rows in enumerate(bench.duck_files.sql(orders).pl().iter_slices(rows_each)):
                rows.write_csv(draft / f"{number:04}.csv")

    def polars() -> pl.LazyFrame:
        return pl.scan_csv(source / "*.csv", try_parse_dates=True)

    yield compare(bench, "small-files", "read_csv", source, orders, polars, f"read_csv('{source}/*.csv')")


def compare(
    bench: Bench,
    name: str,
    reader: str,
    source: Path,
    orders: str,
    polars: Callable[[], pl.LazyFrame],
    duckdb: str | None,
) -> Result:
    files = list(source.iterdir()) if source.is_dir() else [source]
    with bench.lakewire() as db:
        timing = bench.time_create(db, "loaded", f"SELECT * FROM {reader}('{source.name}')", touch=files)
        rss = bench.server.peak_rss()
        bench.check(name, db, SUMMARY.format("loaded"), SUMMARY.format(f"({orders})"))
        db.execute("DROP TABLE loaded")
    return Result(name, timing, rss, bench.writing_peers(name, 1, polars, duckdb and f"FROM {duckdb}"))
