"""1% more rows through a join and an aggregate, beside a full refresh; and a refresh with nothing new."""

import statistics
from collections.abc import Iterator
from contextlib import contextmanager

from lakebench import answers
from lakebench.context import Bench
from lakebench.data import folder_size
from lakebench.measure import Peer, Result, Timing, median_seconds, seconds
from lakebench.server import Connection, table_location

# New orders come with their lines. They repeat the first 1% under new keys.
TABLES = {
    "sales": ("lineitem", "l_orderkey", "l_partkey, l_extendedprice, l_discount"),
    "placed": ("orders", "o_orderkey", "o_orderdate, o_orderpriority"),
}
KEYS_AT_SCALE_1 = 6_000_000
TOTALS = "sum(l_extendedprice * (1 - l_discount)) AS revenue, count(*) AS lines"
FLOWS = {
    "one_side": f"""
        SELECT p_brand, p_size, {TOTALS}
        FROM sales JOIN part ON p_partkey = l_partkey GROUP BY 1, 2
    """,
    "both_sides": f"""
        SELECT o_orderdate, o_orderpriority, {TOTALS}
        FROM sales JOIN placed ON o_orderkey = l_orderkey GROUP BY 1, 2
    """,
}


def run(bench: Bench) -> Iterator[Result]:
    bench.load("part")
    samples: dict[str, list[tuple[float, float]]] = {flow: [] for flow in FLOWS}
    with bench.lakewire() as db:
        for table in TABLES:
            db.execute(f"CREATE TABLE {table} AS {_rows(bench, table, 0)}")
        for flow, query in FLOWS.items():
            db.execute(f"CREATE DATAFLOW {flow} AS totals AS ({query}) INTO {flow}")
        for arrival in range(1, bench.runs + 1):
            for table in TABLES:
                db.execute(f"INSERT INTO {table} {_rows(bench, table, arrival)}")
            for flow, pairs in samples.items():
                pairs.append(_refresh_both_ways(db, flow))
        rss = bench.server.peak_rss()
        arrivals = range(bench.runs + 1)
        inputs = ", ".join(
            f"{table} AS ({' UNION ALL '.join(_rows(bench, table, arrival) for arrival in arrivals)})"
            for table in TABLES
        )
        for flow, query in FLOWS.items():
            bench.check(flow, db, f"SELECT * FROM {flow}", f"WITH {inputs} {query}")

    for flow, pairs in samples.items():
        incremental, full = (Timing(statistics.median(times)) for times in zip(*pairs, strict=True))
        peer = Peer("Lakewire, full refresh", full, 30 if bench.data.scale >= 10 else 10)
        yield Result(f"incremental, {flow.replace('_', ' ')}", incremental, rss, [peer])
    yield _unchanged(bench, "both_sides")


def _rows(bench: Bench, table: str, arrival: int) -> str:
    """Arrival 0 is the whole file."""
    source, key, others = TABLES[table]
    keys = round(KEYS_AT_SCALE_1 * bench.data.scale)
    file = f"read_parquet('{bench.data.tpch(source)}')"
    if arrival == 0:
        return f"SELECT {key}, {others} FROM {file}"
    shift = keys + (arrival - 1) * keys // 100
    return f"SELECT {key} + {shift} AS {key}, {others} FROM {file} WHERE {key} <= {keys // 100}"


def _refresh_both_ways(db: Connection, flow: str) -> tuple[float, float]:
    incremental = seconds(db.execute, f"REFRESH DATAFLOW {flow}")
    _check_mode(db, flow, "incremental")
    rows = db.execute(f"SELECT * FROM {flow}").fetchall()
    full = seconds(db.execute, f"REFRESH DATAFLOW {flow} FULL")
    _check_mode(db, flow, "full")
    answers.check(flow, rows, db.execute(f"SELECT * FROM {flow}").fetchall())
    return incremental, full


def _check_mode(db: Connection, flow: str, expected: str) -> int:
    """Gives the rows that the last refresh read."""
    [(mode, reason, rows_read)] = db.execute(f"""
        SELECT mode, reason, coalesce(rows_read, 0) FROM sys.refresh_steps
        WHERE refresh_id = (SELECT max(id) FROM sys.refreshes WHERE dataflow = '{flow}')
    """).fetchall()
    if mode != expected:
        raise AssertionError(f"{flow}: the refresh was {mode}, not {expected}: {reason}")
    return int(rows_read)


def _unchanged(bench: Bench, flow: str) -> Result:
    """On a server just started, so that no cache can hide a read."""
    with bench.lakewire() as db:
        stored = sum(folder_size(table_location(db, table)) for table in TABLES)
        with _data_files_hidden(db, *TABLES, flow):
            before = bench.server.bytes_read()
            db.execute(f"REFRESH DATAFLOW {flow}")
            after = bench.server.bytes_read()
        if rows := _check_mode(db, flow, "skipped"):
            raise AssertionError(f"{flow}: a refresh with nothing changed read {rows} rows")
        timing = Timing(median_seconds(bench.runs, lambda: db.execute(f"REFRESH DATAFLOW {flow}")))
        rss = bench.server.peak_rss()
    notes = ["skipped and 0 rows read, with every data file moved away"]
    if before is not None and after is not None:
        notes.append(f"the server read {after - before:,} bytes in all; the sources hold {stored:,}")
    return Result("refresh, nothing changed", timing, rss, [], notes=notes)


@contextmanager
def _data_files_hidden(db: Connection, *tables: str) -> Iterator[None]:
    files = [file for table in tables for file in table_location(db, table).glob("*.parquet")]
    if not files:
        raise AssertionError("found no data files to hide")
    hidden = [file.rename(file.with_suffix(".hidden")) for file in files]
    try:
        yield
    finally:
        for file in hidden:
            file.rename(file.with_suffix(".parquet"))
