"""Reads a table's folder with two Delta readers that share no process with the server."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import chdb
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

from lakebench.server import Connection, table_location

Row = tuple[Any, ...]


def read_with_deltalake(location: Path) -> pa.Table:
    # The default reader, pyarrow's, refuses column mapping and deletion vectors.
    query = QueryBuilder().register("t", DeltaTable(location))
    return pa.table(query.execute("SELECT * FROM t").read_all())


def read_with_chdb(location: Path) -> pa.Table:
    table = chdb.query(f"SELECT * FROM deltaLakeLocal('{location}')", "ArrowTable")
    # ClickHouse has one type for text and bytes, and gives every timestamp a zone.
    return table.cast(pa.schema(DeltaTable(location).schema().to_arrow()))


def rows_of(table: pa.Table) -> Counter[Row]:
    return Counter(tuple(row.values()) for row in table.to_pylist())


def assert_all_read(db: Connection, table: str, expected: Iterable[Row]) -> None:
    """The wire and both outside readers give these rows, under the same column names."""
    wanted = Counter(expected)
    cursor = db.execute(f"SELECT * FROM {table}")
    assert Counter(cursor.fetchall()) == wanted, "over the wire"
    names = [column.name for column in cursor.description or []]
    location = table_location(db, table)
    for read in (read_with_deltalake, read_with_chdb):
        outside = read(location)
        assert outside.column_names == names, read.__name__
        assert rows_of(outside) == wanted, read.__name__
