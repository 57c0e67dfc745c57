"""A table large enough for each column to get its own encoding and codec reads the same everywhere."""

import random
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lakebench.server import Connection, Server, table_location
from readers import read_with_chdb, read_with_deltalake

ROWS = 140_000


def sample() -> pa.Table:
    pick, ids = random.Random(7), range(ROWS)
    return pa.table(
        {
            "id": pa.array(ids, pa.int64()),
            # These two change their nature after the rows that are sampled.
            "extreme": pa.array([n if n < 9000 else (-(2**31), 2**31 - 1)[n % 2] for n in ids], pa.int32()),
            "vanishing": pa.array([n if n < 9000 else None for n in ids], pa.int64()),
            "small": pa.array([pick.randrange(-99, 99) if n % 7 else None for n in ids], pa.int16()),
            "day": pa.array([19_000 + pick.randrange(900) for _ in ids], pa.date32()),
            "seen": pa.array([10**15 + n * 1001 for n in ids], pa.timestamp("us", "UTC")),
            "amount": pa.array(
                [Decimal(pick.randrange(-(10**6), 10**6)) / 100 for _ in ids], pa.decimal128(15, 2)
            ),
            "noise": [pick.random() for _ in ids],
            "customer": [f"Customer number {n * 7919 % 20_000}" for n in ids],
            "region": [pick.choice(["north", "", "Zoë", "élsewhere, far away", None]) for _ in ids],
        }
    )


def test_other_engines_read_every_encoding(server: Server, db: Connection, table: str) -> None:
    rows = sample()
    pq.write_table(rows, server.files / f"{table}.parquet")
    db.execute(f"CREATE TABLE {table} AS SELECT * FROM read_parquet('{table}.parquet')")
    location = table_location(db, table)
    [file] = location.glob("*.parquet")

    db.execute(f"COPY {table} TO '{table}-copy.parquet' (FORMAT parquet)")
    readings = {
        "Lakewire": pq.read_table(server.files / f"{table}-copy.parquet"),
        "deltalake": read_with_deltalake(location),
        "ClickHouse": read_with_chdb(location),
        "pyarrow": pq.read_table(file),
        "Polars": pl.read_parquet(file).to_arrow(),
        "DuckDB": pa.table(duckdb.connect().sql(f"FROM '{file}'")),
    }
    for reader, read in readings.items():
        assert read.cast(rows.schema).sort_by("id").equals(rows), reader

    parquet = pq.ParquetFile(file)
    group, values = parquet.metadata.row_group(0), parquet.read_row_group(0)
    chunks = {name: group.column(index) for index, name in enumerate(rows.column_names)}
    assert "DELTA_BINARY_PACKED" in chunks["id"].encodings
    assert "RLE_DICTIONARY" in chunks["region"].encodings
    assert chunks["customer"].compression == "ZSTD"
    for name in ("customer", "region"):
        stats, bounds = chunks[name].statistics, pc.min_max(values[name]).as_py()
        assert (stats.min, stats.max, stats.null_count) == (
            bounds["min"],
            bounds["max"],
            values[name].null_count,
        )
