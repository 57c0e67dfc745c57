"""Power BI connects, lists 1,000 tables in its Navigator, and opens two of them.

The statements are a capture of Power BI's, which is not in this repository. They are read from
clients/power-bi.sql in the folder LAKEWIRE_SHARED, and without that file the workload is skipped.
"""

import re
import sys
from collections.abc import Iterator

import psycopg
from psycopg import pq

from lakebench import answers
from lakebench.context import Bench, uncached_url
from lakebench.measure import Result, Timing, median_seconds
from lakebench.server import Connection
from lakebench.shared import SHARED

CAPTURE = SHARED / "clients" / "power-bi.sql"
TABLES = 1000
OPENED = """
    CREATE SCHEMA IF NOT EXISTS gold;
    CREATE TABLE gold.product (product_key integer PRIMARY KEY, name text, category text);
    CREATE TABLE gold.sales (order_id bigint PRIMARY KEY, product_key integer REFERENCES gold.product,
                             order_date date, quantity integer, amount numeric(18,2));
"""
OTHER = """CREATE TABLE gold.other_{} (id bigint PRIMARY KEY, day date, name text, code varchar(8),
                                       quantity integer, amount numeric(18,2), is_open boolean)"""


def run(bench: Bench) -> Iterator[Result]:
    if not CAPTURE.is_file():
        print(f"skipped: {CAPTURE} does not exist", file=sys.stderr)
        return
    statements = _statements()
    # A warehouse of its own, or the other workloads would be timed with these tables in the catalog.
    server = bench.new_server("navigator")
    with server, server.connect() as db:
        _create_tables(db)
    with server:
        timing = _time(bench, uncached_url(server), statements)
        rss = server.peak_rss()

    def postgres() -> Timing:
        with psycopg.connect(bench.postgres_url, autocommit=True) as db:
            _create_tables(db)
            db.execute("ANALYZE")
        return _time(bench, bench.postgres_url, statements)

    yield Result("navigator", timing, rss, [bench.peer("navigator", "PostgreSQL", 1 / 3, postgres)])


def _statements() -> dict[str, bytes]:
    """Those up to the first that reads a table's data, by label."""
    before_data = CAPTURE.read_text().partition("-- table-size:")[0]
    labelled = re.findall(r"^-- ([a-z-]+): [^\n]*\n(.*?);$", before_data, re.MULTILINE | re.DOTALL)
    return {label: sql.encode() for label, sql in labelled if label != "discard-all"}


def _create_tables(db: Connection) -> None:
    db.execute(OPENED)
    for number in range(TABLES - 2):
        db.execute(OTHER.format(number))


def _time(bench: Bench, url: str, statements: dict[str, bytes]) -> Timing:
    rows = _browse(url, statements)
    found = (rows["tables"] >= TABLES, rows["sales-columns"], rows["sales-references"], rows["sales-keys"])
    answers.check("navigator", [found], [(True, 5, 1, 1)])
    return Timing(median_seconds(bench.runs, lambda: _browse(url, statements)))


def _browse(url: str, statements: dict[str, bytes]) -> dict[str, int]:
    """Sends the statements as Npgsql does, on a new connection, and counts the rows of each."""
    rows = {}
    with psycopg.connect(url, autocommit=True) as db:
        for label, sql in statements.items():
            is_connecting = label.startswith("load-")
            if not is_connecting:
                db.execute("DISCARD ALL", prepare=False)
            form = pq.Format.TEXT if is_connecting else pq.Format.BINARY
            result = db.pgconn.exec_params(sql, [], result_format=form)
            if result.status != pq.ExecStatus.TUPLES_OK:
                raise RuntimeError(f"{label}: {result.get_error_message()}")
            rows[label] = result.ntuples
    return rows
