"""200 connections that read, write, refresh, cancel and reconnect meet no error, and memory stays flat."""

import random
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from psycopg import errors

from lakebench.server import Server
from mishaps.effort import SOAK_SECONDS
from mishaps.loads import ENDLESS
from mishaps.process import memory, open_files, wait_until
from mishaps.writers import Refreshes, Statements, Transactions

CONNECTIONS = 200
CANCELLERS = 2
SALES = 20_000
LONGEST_PAUSE_SECONDS = 4
NOISE_BYTES = 24 << 20


def report(db, chance):
    least = chance.randrange(SALES)
    regions = db.execute("SELECT region, count(*) FROM sales WHERE n > %s GROUP BY region", [least])
    assert sum(count for _, count in regions) == SALES - least
    return "reports"


def read_what_changes(db, _):
    [(refreshed, committed)] = db.execute("""
        SELECT (SELECT count(*) FROM events) = (SELECT n FROM summary),
               (SELECT coalesce(sum(n), 0) FROM entries) = (SELECT total FROM balance)""")
    assert refreshed
    assert committed
    return "reports"


def cancel(db, _):
    with ThreadPoolExecutor(1) as thread:
        statement = thread.submit(db.execute, ENDLESS)
        # A cancel that comes before the statement has begun stops nothing.
        while not wait([statement], 0.1).done:
            db.cancel_safe()
    assert isinstance(statement.exception(), errors.QueryCanceled)
    return "cancels"


def advancing(writer):
    def advance(db, _):
        writer.advance(db)
        return type(writer).__name__.lower()

    return advance


@pytest.mark.timeout(120 + SOAK_SECONDS)
def test_no_error_and_flat_memory(binary, tmp_path, pytestconfig):
    writers = [Statements(), Transactions(), Refreshes()]
    jobs = [(advancing(writer), 0.3) for writer in writers] + [(cancel, 2)] * CANCELLERS
    readers = [report, report, report, read_what_changes]
    jobs += [(readers[n % len(readers)], LONGEST_PAUSE_SECONDS) for n in range(CONNECTIONS - len(jobs))]
    # A small limit, so that the caches are full early on.
    options = ["--memory-limit", "128MiB"]
    server = Server(binary, tmp_path / "server", tmp_path, options, LAKEWIRE_MAINTENANCE_SECONDS="2")
    ended = threading.Event()

    def attend(number, db):
        chance, done = random.Random(f"{pytestconfig.getoption('seed')} {number}"), Counter()
        work, longest_pause = jobs[number]
        while not ended.wait(chance.uniform(0, longest_pause)):
            done[work(db, chance)] += 1
            if chance.random() < 0.03:
                db.close()
                db = server.connect()
                done["logins"] += 1
        db.close()
        return done

    with ThreadPoolExecutor(CONNECTIONS) as threads, server, server.connect() as db:
        db.execute(f"CREATE TABLE sales AS SELECT n, n % 10 AS region FROM generate_series(1, {SALES}) s (n)")
        for writer in writers:
            db.execute(writer.setup)
        files_at_rest, sizes = open_files(server), []
        clients = [threads.submit(attend, *client) for client in enumerate([server.connect() for _ in jobs])]
        try:
            for _ in range(4 * SOAK_SECONDS):
                time.sleep(0.25)
                sizes.append(memory(server))
        finally:
            ended.set()
        done = sum((client.result() for client in clients), Counter())
        for writer in writers:
            writer.check(db)
        wait_until(lambda: open_files(server) <= files_at_rest)
        assert not [line for line in server.log.read_text().splitlines() if "ERROR" in line or "WARN" in line]

    third = len(sizes) // 3
    middle, last = statistics.median_low(sizes[third:-third]), statistics.median_low(sizes[-third:])
    print(f"{dict(done)}; MiB in the middle third: {middle >> 20}, in the last: {last >> 20}")
    assert set(done) >= {"reports", "cancels", "statements", "transactions", "refreshes"}
    assert last <= middle * 1.1 + NOISE_BYTES
