"""What the workloads of one run share: the data, the servers and the peers' times."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

import duckdb
import psycopg

from lakebench import answers, postgres
from lakebench.data import TPCH_TABLES, Data, duck, folder_size
from lakebench.measure import Peer, Timing, median_seconds
from lakebench.server import Connection, Server, table_location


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
    def lakewire(self) -> Iterator[Connection]:
        """A fresh server on the same warehouse: caches are empty and peak memory starts anew."""
        with self.server, self.server.connect() as db:
            db.execute("SET lakewire.result_cache = off")
            yield db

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

    def time_write(self, write: Callable[[Path], object]) -> Timing:
        """Times a peer writing into an empty folder."""
        output = self.scratch / "output"

        def empty() -> None:
            shutil.rmtree(output, ignore_errors=True)
            output.mkdir()

        return Timing(median_seconds(self.runs, lambda: write(output), before=empty), folder_size(output))

    def peer(self, workload: str, name: str, target: float, measure: Callable[[], Timing]) -> Peer:
        """Times a peer and remembers the time for `--reuse-peers`."""
        file = self.data.root / "peer-times.json"
        known = json.loads(file.read_text()) if file.exists() else {}
        key = f"{workload}: {name}"
        if not (self.reuse_peers and key in known):
            known[key] = asdict(measure())
            file.write_text(json.dumps(known))
        return Peer(name, Timing(**known[key]), target)

    def check(self, label: str, db: Connection, query: str, duckdb_query: str | None = None) -> None:
        expected = self.duck_files.execute(duckdb_query or query).fetchall()
        answers.check(label, db.execute(query).fetchall(), expected)

    @cached_property
    def duck_files(self) -> duckdb.DuckDBPyConnection:
        return self._duck_with("VIEW")

    @cached_property
    def duck_tables(self) -> duckdb.DuckDBPyConnection:
        return self._duck_with("TABLE")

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

    def _duck_with(self, kind: str) -> duckdb.DuckDBPyConnection:
        db = self.cleanup.enter_context(duck())
        for table in TPCH_TABLES:
            db.execute(f"CREATE {kind} {table} AS SELECT * FROM read_parquet('{self.data.tpch(table)}')")
        return db
