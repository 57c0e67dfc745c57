"""Tables and folders of random rows, and random changes to them."""

import csv
import math
from collections.abc import Callable
from itertools import count
from pathlib import Path
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq

from lakebench.server import Connection

Row = tuple[int | None, str | None, int | None, float | None]

KEYS = 20
PARTS = 8
ROWS_IN_A_PART = 5
SCHEMA = pa.schema({"k": pa.int64(), "g": pa.string(), "v": pa.int64(), "f": pa.float64()})


def run(db: Connection, sql: str) -> None:
    # pytest shows this on a failure, as a script that repeats it.
    print(f"{sql};")
    db.execute(sql)


def random_rows(random: Random, size: int) -> list[Row]:
    """Rows with NULLs, duplicates, floats that do not add up exactly, and now and then a NaN."""
    rows: list[Row] = []
    while len(rows) < size:
        k, g, v, f, nan, twin = (random.random() for _ in range(6))
        row = (
            None if k < 0.08 else random.randrange(KEYS),
            None if g < 0.15 else random.choice("abcd"),
            None if v < 0.15 else random.randrange(-2, 10),
            None if f < 0.15 else math.nan if nan < 0.01 else random.randrange(-30, 100) / 10,
        )
        rows += [row, row] if twin < 0.2 else [row]
    return rows[:size]


def values(rows: list[Row]) -> str:
    def literal(value: object, kind: str) -> str:
        return f"NULL::{kind}" if value is None else f"'{value}'::{kind}"

    kinds = ["int8", "text", "int8", "float8"]
    return "VALUES " + ", ".join(f"({', '.join(map(literal, row, kinds))})" for row in rows)


class Table:
    def __init__(self, db: Connection, random: Random, name: str, options: str = "") -> None:
        self.random = random
        self.sql = name
        run(db, f"CREATE TABLE {name} (k bigint, g text, v bigint, f double precision) {options}")
        for _ in range(PARTS):
            run(db, f"INSERT INTO {name} {values(random_rows(random, ROWS_IN_A_PART))}")
        self.oldest_version = self._version(db)

    def change_a_little(self, db: Connection) -> None:
        random, name = self.random, self.sql
        key = random.randrange(KEYS)
        few = random.choice(
            [f"k = {key}", f"k = {key} OR k IS NULL AND v > 4", f"v = {key % 10} AND g < 'c'"]
        )
        change = random.choice(["v = v + 1", "g = NULL", "g = 'e', f = f + 0.1", f"k = {key // 2}", "v = v"])
        arriving = values(random_rows(random, random.randint(1, 4)))
        statements = [
            f"INSERT INTO {name} {arriving}",
            f"INSERT INTO {name} SELECT * FROM {name} WHERE k = {key} LIMIT 1",
            f"UPDATE {name} SET {change} WHERE {few}",
            f"DELETE FROM {name} WHERE {few}",
            f"""MERGE INTO {name} t
            USING (SELECT DISTINCT ON (k) * FROM ({arriving}) r (k, g, v, f) LIMIT 2) s
            ON t.k = s.k WHEN MATCHED AND t.v < 3 THEN DELETE WHEN MATCHED THEN UPDATE SET v = s.v, f = s.f
            WHEN NOT MATCHED THEN INSERT *""",
        ]
        run(db, random.choice(statements))

    def upset(self, db: Connection) -> None:
        """Changes many rows, or the files beneath them."""
        random, name = self.random, self.sql
        version = random.randint(self.oldest_version, self._version(db))
        statements = [
            f"OPTIMIZE {name}",
            f"OPTIMIZE {name} ZORDER BY (v)",
            f"RESTORE TABLE {name} TO VERSION AS OF {version}",
            f"RESTORE TABLE {name} TO VERSION AS OF {version}",
            f"UPDATE {name} SET v = 9 - v",
            f"DELETE FROM {name}; INSERT INTO {name} {values(random_rows(random, PARTS * ROWS_IN_A_PART))}",
            f"VACUUM {name} RETAIN 0 HOURS",
        ]
        run(db, statement := random.choice(statements))
        if statement.startswith("VACUUM"):
            self.oldest_version = self._version(db)

    def _version(self, db: Connection) -> int:
        [(version,)] = db.execute("SELECT version FROM sys.tables WHERE table_name = %s", [self.sql])
        return int(version)


class Folder:
    def __init__(self, files: Path, random: Random, kind: str) -> None:
        self.random = random
        self.kind = kind
        self.sql = f"read_{kind}('{kind}')"
        self.path = files / kind
        self.path.mkdir(parents=True)
        self._numbers = count()
        for _ in range(PARTS):
            self._write(self._new_file(), ROWS_IN_A_PART)

    def change_a_little(self, _db: Connection) -> None:
        files = sorted(self.path.iterdir())
        old = self.random.choice(files)
        changes: list[Callable[[], None]] = [
            lambda: self._write(self._new_file(), self.random.randint(0, 4)),
            lambda: self._write(old, self.random.randint(1, ROWS_IN_A_PART)),
        ]
        if len(files) >= PARTS:
            changes.append(lambda: self._remove(old))
        self.random.choice(changes)()

    def upset(self, _db: Connection) -> None:
        """Writes every file anew, or renames one."""
        files = sorted(self.path.iterdir())
        if self.random.random() < 0.5:
            for file in files:
                self._write(file, ROWS_IN_A_PART)
        else:
            old = self.random.choice(files)
            print(f"-- {old.name} becomes {old.rename(self._new_file()).name}")

    def _new_file(self) -> Path:
        return self.path / f"{next(self._numbers)}.{self.kind}"

    def _remove(self, file: Path) -> None:
        print(f"-- {file.name} is removed")
        file.unlink()

    def _write(self, file: Path, size: int) -> None:
        rows = random_rows(self.random, size)
        print(f"-- {file.name} holds {rows}")
        if self.kind == "parquet":
            records = [dict(zip(SCHEMA.names, row, strict=True)) for row in rows]
            pq.write_table(pa.Table.from_pylist(records, SCHEMA), file)
            return
        with file.open("w", newline="") as text:
            cells = [["NaN" if cell != cell else cell for cell in row] for row in rows]
            csv.writer(text).writerows([SCHEMA.names, *cells])


def make_sources(db: Connection, files: Path, random: Random) -> list[Table | Folder]:
    vectors = "WITH ('delta.enableDeletionVectors' = 'true')"
    return [
        Table(db, random, "rewritten"),
        Table(db, random, "marked", vectors),
        Table(db, random, "parted", f"PARTITIONED BY (g) {random.choice(['', vectors])}"),
        Folder(files, random, "csv"),
        Folder(files, random, "parquet"),
    ]
