"""`kill -9` at seeded moments, while statements, transactions, refreshes, compaction and vacuum all run."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import errors

from lakebench.server import Server
from mishaps.effort import KILLS
from mishaps.process import wait_until
from mishaps.writers import Refreshes, Statements, Transactions, litter

LONGEST_LIFE_SECONDS = 0.5


def repeat_until_killed(db, work):
    with db:
        while True:
            try:
                work(db)
            except errors.SerializationFailure:
                continue
            except psycopg.OperationalError as error:
                if error.sqlstate:
                    raise
                return


@pytest.mark.timeout(90 + 10 * KILLS)
def test_every_acknowledged_commit_is_there_whole_and_once(binary, tmp_path, pytestconfig):
    seed = pytestconfig.getoption("seed")
    lives, chores = random.Random(seed), random.Random(seed)
    writers = [Statements(), Transactions(), Refreshes()]
    tables = [table for writer in writers for table in writer.tables]

    def tidy(db):
        db.execute(chores.choice(["OPTIMIZE {}", "VACUUM {} RETAIN 0 HOURS"]).format(chores.choice(tables)))
        time.sleep(0.02)

    server = Server(binary, tmp_path / "server", tmp_path, LAKEWIRE_MAINTENANCE_SECONDS="0.15")
    with ThreadPoolExecutor(len(writers) + 1) as threads, server:
        with server.connect() as db:
            for writer in writers:
                db.execute(writer.setup)
                writer.advance(db)
        for _ in range(KILLS):
            clients = [(server.connect(), work) for work in [tidy, *(writer.advance for writer in writers)]]
            running = [threads.submit(repeat_until_killed, *client) for client in clients]
            time.sleep(lives.uniform(0, LONGEST_LIFE_SECONDS))
            server.kill()
            for client in running:
                client.result()
            server.start()
            with server.connect() as db:
                for writer in writers:
                    writer.check(db, in_doubt=True)
                assert db.execute("SELECT id FROM sys.refreshes WHERE status = 'running'").fetchall() == []

        with server.connect() as db:
            wait_until(lambda: not litter(server, db))
            for writer in writers:
                writer.advance(db)
                writer.check(db)
    steps = {type(writer).__name__: writer.done for writer in writers}
    print(f"{KILLS} kills, steps committed: {steps}")
    assert sum(steps.values()) > 2 * len(writers), "nothing had time to commit"
