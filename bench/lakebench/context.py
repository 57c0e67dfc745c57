"""What the workloads of one run share: the data, the servers and the peers' times."""

import hashlib
import json
import pickle
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal
from urllib.parse import quote

import duckdb
import polars as pl
import psycopg

from lakebench import answers, postgres
from lakebench.data import TPCH_TABLES, Data, duck, folder_size
from lakebench.measure import Peer, Timing, median_seconds
from lakebench.server import Connection, Server, table_location


def uncached_url(server: Server) -> str:
    """Turns the result cache off at the login, so that DISCARD ALL leaves it off."""
    return f"{server.url}?options={quote('-c lakewire.result_cache=off')}"


@dataclass
class Bench:
    """Peers start on first use, so that a run pays only for what it times."""

    server: Server
    data: Data
    scratch: Path
    runs: int
    reuse_peers: bool
    cleanup: ExitStack
    _loaded: set[str] = field(default_factory=set)

    @contextmanager
    def lakewire(self, server: Server | None = None) -> Iterator[Connection]:
        """A fresh server on the same warehouse: caches are empty and peak memory starts anew."""
        with server or self.server as started, self.connect(started) as db:
            yield db

    @staticmethod
    def connect(server: Server) -> Connection:
        return psycopg.connect(uncached_url(server), autocommit=True, prepare_threshold=None)

    def new_server(self, name: str) -> Server:
        """One with an empty warehouse, not yet started."""
        return Server(self.server.binary, self.scratch / name, self.server.files)

    def load(self, *tables: str) -> None:
        """Loads TPC-H tables into Lakewire, once in a run."""
        files = {table: self.data.tpch(table) for table in tables if table not in self._loaded}
        if not files:
            return
        with self.lakewire() as db:
            for table, file in files.items():
                db.execute(f"CREATE OR REPLACE TABLE {table} AS SELECT * FROM read_parquet('{file.name}')")
                self._loaded.add(table)

    def time_create(self, db: Connection, table: str, query: str, touch: Sequence[Path] = ()) -> Timing:
        """Times Lakewire making a table from a query. Files in `touch` are new to it on each run."""

        def before() -> None:
            db.execute(f"DROP TABLE IF EXISTS {table}")
            for file in touch:
                file.touch()

        seconds = median_seconds(
            self.runs, lambda: db.execute(f"CREATE OR REPLACE TABLE {table} AS {query}"), before
        )
        return Timing(seconds, folder_size(table_location(db, table)))

    def writing_peers(
        self, workload: str, target: float, polars: Callable[[], pl.LazyFrame], duckdb_query: str | None
    ) -> list[Peer]:
        """Times Polars writing a frame to Delta, and DuckDB a query to Parquet, each into an empty folder."""
        output = self.scratch / "output"

        def empty() -> None:
            shutil.rmtree(output, ignore_errors=True)
            output.mkdir()

        def peer(name: str, write: Callable[[], object]) -> Peer:
            def measure() -> Timing:
                return Timing(median_seconds(self.runs, write, before=empty), folder_size(output))

            return self.peer(workload, name, target, measure)

        peers = [peer("Polars to Delta", lambda: polars().sink_delta(output))]
        if duckdb_query:
            with duck() as db:
                copy = f"COPY ({duckdb_query}) TO '{output}/rows.parquet'"
                peers.append(peer("DuckDB to Parquet", lambda: db.execute(copy)))
        return peers

    def peer(self, workload: str, name: str, target: float | None, measure: Callable[[], Timing]) -> Peer:
        """Times a peer and remembers the time for `--reuse-peers`."""
        file = self.data.root / "peer-times.json"
        known = json.loads(file.read_text()) if file.exists() else {}
        key = f"{workload}: {name}"
        if not (self.reuse_peers and key in known):
            known[key] = asdict(measure())
            file.write_text(json.dumps(known))
        return Peer(name, Timing(**known[key]), target)

    def check(self, label: str, db: Connection, query: str, duckdb_query: str | None = None) -> None:
        answers.check(label, db.execute(query).fetchall(), self.expected(duckdb_query or query))

    def expected(self, query: str) -> list[answers.Row]:
        """DuckDB's answer. It depends only on the input files, so it is kept beside them."""
        file = self.data.root / f"answer-{hashlib.sha256(query.encode()).hexdigest()[:32]}.pickle"
        if not file.exists():
            file.write_bytes(pickle.dumps(self.duck_files.execute(query).fetchall()))
        rows: list[answers.Row] = pickle.loads(file.read_bytes())
        return rows

    @cached_property
    def duck_files(self) -> duckdb.DuckDBPyConnection:
        return self.cleanup.enter_context(self.duck_with("VIEW"))

    @cached_property
    def postgres_url(self) -> str:
        return self.cleanup.enter_context(postgres.running())

    @contextmanager
    def postgres_with(self, table: str) -> Iterator[Connection]:
        """A connection to PostgreSQL, which holds this TPC-H table."""
        described = self.duck_files.execute(f"DESCRIBE {table}").fetchall()
        columns = ", ".join(f"{name} {kind}" for name, kind, *_ in described)
        with psycopg.connect(self.postgres_url, autocommit=True) as db:
            if db.execute("SELECT to_regclass(%s)", [table]).fetchone() == (None,):
                db.execute(f"CREATE TABLE {table} ({columns})")
                with db.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv, HEADER)") as copy:
                    copy.write(self.data.tpch(table, "csv").read_bytes())
                db.execute(f"VACUUM (FREEZE, ANALYZE) {table}")
                # Or the load would be flushed while reads are timed.
                db.execute("CHECKPOINT")
            yield db

    def duck_with(self, kind: Literal["VIEW", "TABLE"]) -> duckdb.DuckDBPyConnection:
        """A DuckDB that has the TPC-H files as views, or as its own tables. The caller closes it."""
        db = duck()
        db.execute(f"SET temp_directory = '{self.scratch}/duckdb'")
        for table in TPCH_TABLES:
            db.execute(f"CREATE {kind} {table} AS SELECT * FROM read_parquet('{self.data.tpch(table)}')")
        return db
