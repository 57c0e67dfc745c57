"""The dashboard and TPC-H: sets of queries on the TPC-H tables, beside DuckDB."""

import random
import re
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import duckdb

from lakebench import answers
from lakebench.context import Bench
from lakebench.data import TPCH_TABLES
from lakebench.measure import Peer, Result, Timing
from lakebench.server import Connection, Server

Queries = dict[str, str]
Engine = Connection | duckdb.DuckDBPyConnection

REGIONS = ("AFRICA", "AMERICA", "ASIA", "EUROPE", "MIDDLE EAST")
SEGMENTS = ("AUTOMOBILE", "BUILDING", "FURNITURE", "HOUSEHOLD", "MACHINERY")
SHIP_MODES = ("AIR", "FOB", "MAIL", "RAIL", "REG AIR", "SHIP", "TRUCK")


def dashboard(bench: Bench) -> Iterator[Result]:
    rounds = dashboard_rounds(bench, bench.runs + 1)
    _, warm, rss = time_lakewire(bench, rounds)
    yield Result("dashboard", warm, rss, _warm_peers(bench, "dashboard", rounds, files_target=3))


def tpch(bench: Bench) -> Iterator[Result]:
    queries = _read("tpch.sql", fraction=f"{0.0001 / bench.data.scale:.10f}")
    rounds = [queries] * (bench.runs + 1)
    first, warm, rss = time_lakewire(bench, rounds)
    on_files, *others = _warm_peers(bench, "tpch", rounds, files_target=2)
    yield Result("tpch, warm", warm, rss, [on_files, *others])
    # A server has one first run, so this is one sample of each query. DuckDB decodes the files every time.
    yield Result("tpch, first run", first, rss, [Peer(on_files.name, on_files.timing, target=1)])


def dashboard_rounds(bench: Bench, count: int) -> list[Queries]:
    return [_read("dashboard.sql", **_slicers(run, bench.data.scale)) for run in range(count)]


def _read(file: str, **values: object) -> Queries:
    text = Path(__file__).with_name(file).read_text().format(**values)
    return dict(re.findall(r"^-- name: (\S+)\n(.*?);$", text, re.MULTILINE | re.DOTALL))


def _slicers(run: int, scale: float) -> dict[str, object]:
    pick = random.Random(run)
    # One month on for each run, so that no query repeats.
    year, month = 1993 + run // 12 % 5, 1 + run % 12
    return {
        "period_start": f"DATE '{year}-{month:02}-01'",
        "period_end": f"DATE '{year + 1}-{month:02}-01'",
        "region": REGIONS[run % len(REGIONS)],
        "segment": SEGMENTS[run * 2 % len(SEGMENTS)],
        "ship_mode": SHIP_MODES[run % len(SHIP_MODES)],
        # TPC-H uses only the first keys of every 32.
        "order_key": 32 * pick.randrange(int(180_000 * scale)) + 1,
    }


def time_lakewire(
    bench: Bench, rounds: list[Queries], server: Server | None = None
) -> tuple[Timing, Timing, int | None]:
    """The first round, the others, and the peak memory."""
    bench.load(*TPCH_TABLES)
    with bench.lakewire(server) as db:
        first, warm, rows = play(db, rounds)
        rss = (server or bench.server).peak_rss()
    for name, query, actual in rows:
        answers.check(name, actual, bench.expected(query))
    return first, warm, rss


def time_duckdb(
    bench: Bench, kind: Literal["VIEW", "TABLE"], rounds: list[Queries], setup: str = ""
) -> Timing:
    with bench.duck_with(kind) as db:
        db.execute(setup)
        return play(db, rounds)[1]


def _warm_peers(bench: Bench, workload: str, rounds: list[Queries], files_target: float) -> list[Peer]:
    """DuckDB's own tables are left out above scale 1, where loading them takes minutes."""
    files = bench.peer(workload, "DuckDB, files", files_target, lambda: time_duckdb(bench, "VIEW", rounds))
    if bench.data.scale > 1:
        return [files]
    return [files, bench.peer(workload, "DuckDB, own tables", 1, lambda: time_duckdb(bench, "TABLE", rounds))]


def play(
    db: Engine, rounds: list[Queries]
) -> tuple[Timing, Timing, list[tuple[str, str, list[answers.Row]]]]:
    """Gives the times of the first round, the medians of the others, and each query's name, text and rows."""
    samples: dict[str, list[float]] = {name: [] for name in rounds[0]}
    rows: list[tuple[str, str, list[answers.Row]]] = []
    for queries in rounds:
        for name, query in queries.items():
            start = time.perf_counter()
            try:
                rows.append((name, query, list(db.execute(query).fetchall())))
            except Exception as error:
                error.add_note(f"in query {name}")
                raise
            samples[name].append(time.perf_counter() - start)
    first = {name: times[0] for name, times in samples.items()}
    warm = {name: statistics.median(times[1:]) for name, times in samples.items()}
    return Timing.geometric_mean(first), Timing.geometric_mean(warm), rows
