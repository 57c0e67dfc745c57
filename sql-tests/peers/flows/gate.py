"""Holds a refresh in the middle of a step for as long as a test likes, with a lock in a real PostgreSQL."""

from flows.history import eventually
from lakebench.server import Connection


class Gate:
    query = "SELECT n FROM read_postgres('gate', 'SELECT 1 AS n FROM pg_advisory_xact_lock_shared(1)')"
    """Binds at once, and gives its row when the gate is open."""

    def __init__(self, db: Connection, postgres: Connection) -> None:
        self._postgres = postgres
        peer = postgres.info
        db.execute(f"""CREATE OR REPLACE CONNECTION gate FOR 'postgresql://127.0.0.1:{peer.port}/{peer.dbname}'
            WITH (user = '{peer.user}', password = '{peer.password}')""")

    def __enter__(self) -> None:
        self._postgres.execute("SELECT pg_advisory_lock(1)")

    def __exit__(self, *_: object) -> None:
        self._postgres.execute("SELECT pg_advisory_unlock(1)")

    def waiting(self) -> int:
        [(count,)] = self._postgres.execute("""SELECT count(*) FROM pg_stat_activity
            WHERE datname = current_database() AND wait_event = 'advisory'""")
        return int(count)

    def await_waiting(self, count: int) -> None:
        eventually(lambda: self.waiting() == count)
