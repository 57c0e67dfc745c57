"""The memory that 20 million rows add to the server, when the client stalls and then reads slowly.

It is one Execute with no row limit, as an Import of Power BI's is.
"""

import time
from collections.abc import Iterator
from functools import partial

from lakebench import answers
from lakebench.context import Bench
from lakebench.measure import Memory, Result, Timing, seconds
from lakebench.server import Connection

ROWS_AT_SCALE_1 = 20_000_000
ROWS_PER_CHUNK = 10_000
STALL_SECONDS = 5
TARGET_BYTES = 200 * 2**20


def run(bench: Bench) -> Iterator[Result]:
    rows = round(ROWS_AT_SCALE_1 * bench.data.scale)
    with bench.lakewire() as db:
        db.execute(f"""
            CREATE OR REPLACE TABLE imported AS
            SELECT n AS id, date '2020-01-01' + (n % 1500)::integer AS day, md5(n::text) AS code,
                   (n % 100000 / 100.0)::numeric(18,2) AS amount
            FROM generate_series(1, {rows}) s(n)
        """)
    with bench.lakewire() as db:
        db.execute("SELECT * FROM imported LIMIT 1")
        before = bench.server.peak_rss()
        timing = Timing(seconds(partial(_read_slowly, db, rows)))
        after = bench.server.peak_rss()
    memory = Memory(after - before, TARGET_BYTES) if before and after else None
    yield Result("slow client", timing, after, [], memory)


def _read_slowly(db: Connection, expected_rows: int) -> None:
    """Making a Python object of every value is several times slower than the server."""
    rows = db.cursor().stream("SELECT * FROM imported", binary=True, size=ROWS_PER_CHUNK)
    total = next(rows)[0]
    time.sleep(STALL_SECONDS)
    total += sum(row[0] for row in rows)
    answers.check("slow client", [(total,)], [(expected_rows * (expected_rows + 1) // 2,)])
