"""The 99 TPC-DS queries, as DuckDB spells them. Nothing is tuned to them, so they have no target."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psycopg

from lakebench import answers
from lakebench.context import Bench
from lakebench.data import Data, duck
from lakebench.measure import Peer, Result, Timing
from lakebench.workloads.queries import Engine

PACKAGE = Path(__file__).resolve().parents[1]
TIMEOUT_SECONDS_AT_SCALE_1 = 10
# So that both engines take a query to mean the same.
AS_POSTGRESQL = "SET integer_division = true; SET default_null_order = 'nulls_last_on_asc_first_on_desc'"


def run(bench: Bench) -> Iterator[Result]:
    folder = _generated(bench.data)
    queries: dict[str, str] = json.loads((folder / "queries.json").read_text())
    tables = {file.stem: f"SELECT * FROM read_parquet('{file}')" for file in folder.glob("*.parquet")}
    # Some tables have the names of TPC-H's.
    server = bench.new_server("tpcds")
    with bench.lakewire(server) as db:
        for table, rows in tables.items():
            db.execute(f"CREATE TABLE {table} AS {rows}")

    ours: dict[str, tuple[float, list[answers.Row]]] = {}
    failures: dict[str, str] = {}
    with bench.lakewire(server) as db:
        db.execute(f"SET statement_timeout = '{TIMEOUT_SECONDS_AT_SCALE_1 * max(1, bench.data.scale):.0f}s'")
        for name, query in queries.items():
            try:
                ours[name] = _time(bench, db, query)
            except psycopg.Error as error:
                if db.broken:
                    raise
                failures[name] = f"failed: {error.diag.message_primary}"
        rss = server.peak_rss()

    theirs: dict[str, float] = {}
    with duck() as peer:
        peer.execute(AS_POSTGRESQL)
        for table, rows in tables.items():
            peer.execute(f"CREATE VIEW {table} AS {rows}")
        for name, (_, actual) in ours.items():
            taken, expected = _time(bench, peer, queries[name])
            try:
                answers.check("differs", actual, expected)
                theirs[name] = taken
            except AssertionError as difference:
                failures[name] = str(difference)

    notes = [
        f"{len(ours)} of {len(queries)} queries run; the {len(theirs)} that give DuckDB's answer are timed"
    ]
    notes += [f"{name} {failure}" for name, failure in failures.items()]
    timing = Timing.geometric_mean({name: ours[name][0] for name in theirs})
    yield Result(
        "tpcds", timing, rss, [Peer("DuckDB, files", Timing.geometric_mean(theirs), None)], notes=notes
    )
    if differing := [name for name in ours if name not in theirs]:
        raise AssertionError(f"the answers of {', '.join(differing)} differ from DuckDB's")


def _time(bench: Bench, db: Engine, query: str) -> tuple[float, list[answers.Row]]:
    """The median time after a first run, and the last answer."""
    samples = []
    for _ in range(bench.runs + 1):
        start = time.perf_counter()
        rows = db.execute(query).fetchall()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples[1:]), list(rows)


def _generated(data: Data) -> Path:
    """The generator is an extension of an older DuckDB than the peer, so it is installed apart."""
    folder = data.root / "tpcds"
    if not folder.exists():
        with data.making(folder) as draft, tempfile.TemporaryDirectory() as packages:
            draft.mkdir()
            install = ["install", "--quiet", "--disable-pip-version-check", "--target", packages]
            requirements = PACKAGE.parent / "tpcds-requirements.txt"
            subprocess.run([sys.executable, "-m", "pip", *install, "-r", requirements], check=True)
            export = [
                sys.executable,
                "-P",
                str(PACKAGE / "tpcds_export.py"),
                packages,
                str(data.scale),
                str(draft),
            ]
            subprocess.run(export, env={**os.environ, "PYTHONPATH": packages}, check=True)
    return folder
