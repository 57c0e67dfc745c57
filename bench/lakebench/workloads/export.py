"""All of orders to libpq, as text, as binary and through COPY. No Python object is made for a timed row."""

import os
import subprocess
from collections.abc import Iterator
from functools import partial

from psycopg import adapt, pq
from psycopg.pq.abc import PGresult

from lakebench import answers, postgres
from lakebench.context import Bench, uncached_url
from lakebench.measure import Result, Timing, median_seconds
from lakebench.server import Connection

FORMATS = {"text": pq.Format.TEXT, "binary": pq.Format.BINARY}
SAMPLED_ROWS = 500


def run(bench: Bench) -> Iterator[Result]:
    bench.load("orders")
    for form in ("text", "binary", "COPY"):
        workload = f"export, {form}"
        with bench.lakewire() as db:
            timing = _time(bench, db, uncached_url(bench.server), form)
            rss = bench.server.peak_rss()
            if form in FORMATS:
                _check_select(bench, db, form)
            else:
                _check_copy(bench)
        peer = bench.peer(workload, "PostgreSQL", 2, partial(_time_postgres, bench, form))
        yield Result(workload, timing, rss, [peer])


def _time_postgres(bench: Bench, form: str) -> Timing:
    with bench.postgres_with("orders") as db:
        return _time(bench, db, bench.postgres_url, form)


def _time(bench: Bench, db: Connection, url: str, form: str) -> Timing:
    export = partial(_select, db, form) if form in FORMATS else partial(_copy, url, os.devnull)
    export()
    return Timing(median_seconds(bench.runs, export))


def _select(db: Connection, form: str) -> PGresult:
    result = db.pgconn.exec_params(b"SELECT * FROM orders", [], result_format=FORMATS[form])
    if result.status != pq.ExecStatus.TUPLES_OK:
        raise RuntimeError(result.get_error_message())
    return result


def _copy(url: str, file: str) -> None:
    # libpq hands COPY over a row at a time, and a Python loop would cost as much as the server does.
    command = ["-Xq", "-o", file, "-c", "COPY orders TO STDOUT", url]
    subprocess.run([postgres.program("psql"), *command], check=True)


def _check_select(bench: Bench, db: Connection, form: str) -> None:
    result = _select(db, form)
    answers.check(
        form, [(result.ntuples,)], bench.duck_files.execute("SELECT count(*) FROM orders").fetchall()
    )
    decoder = adapt.Transformer(db)
    decoder.set_pgresult(result)
    step = result.ntuples // SAMPLED_ROWS
    sample = [decoder.load_row(row, tuple) for row in range(0, result.ntuples, step)]
    keys = ", ".join(str(row[0]) for row in sample)
    answers.check(
        form, sample, bench.duck_files.execute(f"FROM orders WHERE o_orderkey IN ({keys})").fetchall()
    )


def _check_copy(bench: Bench) -> None:
    file = str(bench.scratch / "orders.tsv")
    _copy(uncached_url(bench.server), file)
    digest = "SELECT count(*), sum(hash(COLUMNS(*)::text)) FROM {}"
    copied = f"read_csv('{file}', delim = '\t', header = false, all_varchar = true)"
    actual, expected = (
        bench.duck_files.execute(digest.format(rows)).fetchall() for rows in (copied, "orders")
    )
    answers.check("COPY", actual, expected)
