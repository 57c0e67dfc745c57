"""An upsert of 1% of lineitem: three quarters scattered updates, the rest new rows."""

import shutil
import statistics
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake

from lakebench.context import Bench
from lakebench.data import folder_size
from lakebench.measure import Result, Timing, median_seconds, seconds
from lakebench.server import table_location

KEYS_MATCH = "t.l_orderkey = s.l_orderkey AND t.l_linenumber = s.l_linenumber"
SUMMARY = """
    SELECT l_linenumber, l_comment = 'changed', count(*), sum(l_orderkey), sum(l_quantity)
    FROM {} GROUP BY 1, 2
"""


def run(bench: Bench) -> Iterator[Result]:
    source = _changes(bench)
    delta_rs = cache(lambda: _time_delta_rs(bench, source))
    for workload, options, target in [
        ("merge, rewriting files", "", 1.5),
        ("merge, deletion vectors", "WITH ('delta.enableDeletionVectors' = 'true')", 10),
    ]:
        timing, rss = _time_lakewire(bench, source, options)
        yield Result(workload, timing, rss, [bench.peer(workload, "deltalake", target, delta_rs)])


def _changes(bench: Bench) -> Path:
    count = int(60_000 * bench.data.scale)
    query = f"""
        SELECT * EXCLUDE (n) REPLACE (
            CASE WHEN n % 4 = 0 THEN l_orderkey + 1000000000000 ELSE l_orderkey END AS l_orderkey,
            (l_quantity + 1)::decimal(15, 2) AS l_quantity,
            'changed' AS l_comment)
        FROM (
            SELECT *, row_number() OVER (ORDER BY l_orderkey, l_linenumber) AS n
            FROM (FROM '{bench.data.tpch("lineitem")}' ORDER BY hash(l_orderkey, l_linenumber) LIMIT {count}))
    """
    return bench.data.from_query("changes.parquet", query)


def _time_lakewire(bench: Bench, source: Path, options: str) -> tuple[Timing, int | None]:
    lineitem = bench.data.tpch("lineitem")
    statement = f"""
        MERGE INTO merged t USING (SELECT * FROM read_parquet('{source.name}')) s ON {KEYS_MATCH}
        WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *
    """
    expected = (
        f"(SELECT t.* FROM lineitem t ANTI JOIN '{source}' s ON {KEYS_MATCH} UNION ALL FROM '{source}')"
    )
    samples: list[float] = []
    for run in range(bench.runs):
        # Loaded by another process, so that neither its memory nor its caches count.
        with bench.lakewire() as db:
            db.execute("DROP TABLE IF EXISTS merged")
            db.execute(f"CREATE TABLE merged {options} AS SELECT * FROM read_parquet('{lineitem.name}')")
            location = table_location(db, "merged")
        size_before = folder_size(location)
        with bench.lakewire() as db:
            samples.append(seconds(db.execute, statement))
            rss, written = bench.server.peak_rss(), folder_size(location) - size_before
            if run == 0:
                bench.check("merge", db, SUMMARY.format("merged"), SUMMARY.format(expected))
    return Timing(statistics.median(samples), written), rss


def _time_delta_rs(bench: Bench, source: Path) -> Timing:
    original, table = bench.data.root / "lineitem.delta", bench.scratch / "merged"
    if not original.exists():
        with bench.data.making(original) as draft:
            write_deltalake(draft, bench.duck_files.sql("FROM lineitem"))

    def reset() -> None:
        shutil.rmtree(table, ignore_errors=True)
        # A Delta table's files never change, so links serve as copies.
        shutil.copytree(original, table, copy_function=lambda old, new: Path(new).hardlink_to(old))

    def merge() -> None:
        merger = DeltaTable(table).merge(
            pq.read_table(source), KEYS_MATCH, source_alias="s", target_alias="t"
        )
        merger.when_matched_update_all().when_not_matched_insert_all().execute()

    return Timing(median_seconds(bench.runs, merge, before=reset), folder_size(table) - folder_size(original))
