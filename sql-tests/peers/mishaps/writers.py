"""Clients that commit numbered steps, and know what their tables hold after any number of them.

No step can be lost, repeated or applied in part without that showing.
"""

from abc import ABC, abstractmethod

import psycopg
from deltalake import DeltaTable
from psycopg import errors, pq

from lakebench.server import Connection, Server, table_location
from mishaps.process import warehouse

Rows = list[tuple[object, ...]]

OFTEN_CHECKPOINTED = "'delta.checkpointInterval' = '10'"
TALLY = "count(*), count(DISTINCT n), coalesce(max(n), 0)"


class Writer(ABC):
    setup: str
    tables: tuple[str, ...]

    def __init__(self) -> None:
        self.done = 0

    @abstractmethod
    def step(self, n: int) -> str: ...

    @abstractmethod
    def expected(self, steps: int) -> Rows: ...

    @abstractmethod
    def found(self, db: Connection) -> Rows: ...

    def advance(self, db: Connection) -> None:
        try:
            db.execute(self.step(self.done + 1))
        except psycopg.Error:
            if db.info.transaction_status == pq.TransactionStatus.INERROR:
                db.execute("ROLLBACK")
            raise
        self.done += 1

    def attempt(self, db: Connection) -> psycopg.Error | None:
        try:
            self.advance(db)
        except psycopg.Error as error:
            return error
        return None

    def check(self, db: Connection, in_doubt: bool = False) -> None:
        """A step in doubt may be there whole, and then counts as done."""
        found = self.found(db)
        if in_doubt and found == self.expected(self.done + 1):
            self.done += 1
        assert found == self.expected(self.done), f"{type(self).__name__} after {self.done} steps: {found}"


class Statements(Writer):
    """Each step is one statement on one table, which needs no journal."""

    setup = f"""
        CREATE TABLE visits (n bigint, age bigint)
        WITH ('delta.enableDeletionVectors' = 'true', {OFTEN_CHECKPOINTED})"""
    tables = ("visits",)
    OLDEST = 3

    def step(self, n: int) -> str:
        if n % 2:
            return f"INSERT INTO visits VALUES ({n}, 0)"
        return f"""
            MERGE INTO visits USING (SELECT {n} AS now) s ON n < now
            WHEN MATCHED AND age = {self.OLDEST} THEN DELETE
            WHEN MATCHED THEN UPDATE SET age = age + 1"""

    def expected(self, steps: int) -> Rows:
        ages = ((n, (steps - n + 1) // 2) for n in range(1, steps + 1, 2))
        return [(n, age) for n, age in ages if age <= self.OLDEST]

    def found(self, db: Connection) -> Rows:
        return db.execute("SELECT n, age FROM visits ORDER BY n").fetchall()


class Transactions(Writer):
    """Each step changes two tables, makes a third and drops a fourth."""

    setup = f"""
        CREATE TABLE entries (n bigint) WITH ({OFTEN_CHECKPOINTED});
        CREATE TABLE balance WITH ({OFTEN_CHECKPOINTED}) AS SELECT 0::bigint AS total;
        CREATE TABLE mark_0 AS SELECT 0 AS n"""
    tables = ("entries", "balance")

    def step(self, n: int) -> str:
        return f"""
            BEGIN;
            INSERT INTO entries VALUES ({n});
            UPDATE balance SET total = total + {n};
            CREATE TABLE mark_{n} AS SELECT {n} AS n;
            DROP TABLE mark_{n - 1};
            COMMIT"""

    def expected(self, steps: int) -> Rows:
        return [(steps, steps, steps), (steps * (steps + 1) // 2,), (steps,)]

    def found(self, db: Connection) -> Rows:
        marks = db.execute("SELECT tablename FROM pg_tables WHERE tablename LIKE 'mark%'").fetchall()
        queries = [f"SELECT {TALLY} FROM entries", "TABLE balance", *(f"TABLE {mark}" for (mark,) in marks)]
        return [row for query in queries for row in db.execute(query)]


class Refreshes(Writer):
    """Each step is a refresh that appends to one table and replaces another."""

    setup = """
        CREATE DATAFLOW flow (step bigint DEFAULT 0) AS
          arrived AS (SELECT $step AS n WHERE $step > 0) INTO public.events APPEND,
          counted AS (SELECT count(*) AS n FROM public.events) INTO public.summary"""
    tables = ("events", "summary")

    def step(self, n: int) -> str:
        return f"REFRESH DATAFLOW flow (step => {n})"

    def expected(self, steps: int) -> Rows:
        return [(steps, steps, steps), (steps,)]

    def found(self, db: Connection) -> Rows:
        return [*db.execute(f"SELECT {TALLY} FROM events"), *db.execute("TABLE summary")]


def leaves_doubt(error: psycopg.Error | None) -> bool:
    """Whether the server died, or said that it does not know the outcome."""
    return error is not None and (
        error.sqlstate is None or isinstance(error, errors.StatementCompletionUnknown)
    )


def litter(server: Server, db: Connection) -> list[str]:
    """What a vacuum leaves in the warehouse that is no part of a table's latest version."""
    db.execute("VACUUM RETAIN 0 HOURS")
    tables = db.execute("SELECT table_name FROM sys.tables").fetchall()
    folders = {table_location(db, table) for (table,) in tables}
    # An incremental aggregate keeps its groups in a table that is not listed.
    folders |= set(sorted((warehouse(server) / "tables").glob("groups_*"))[-1:])
    found = {path for path in (warehouse(server) / "tables").glob("*-*") if path not in folders}
    for folder in folders:
        live = {uri.rpartition("/")[2] for uri in DeltaTable(folder).file_uris()}
        found |= {path for path in folder.glob("*.parquet") if path.name not in live}
        found |= set(folder.rglob("*.tmp"))
    return sorted(map(str, found))
