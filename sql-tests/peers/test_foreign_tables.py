"""Delta tables that Spark and Databricks wrote give their expected rows over the wire."""

import csv
import json
import re
import shutil
from collections import Counter
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal

import pytest

from lakebench.server import Connection, Server
from readers import Row
from shared import SHARED, needs_shared, writable_copy

pytestmark = needs_shared

TABLES = SHARED / "data" / "delta"

PARSERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(["byte", "short", "integer", "long"], int),
    **dict.fromkeys(["float", "double"], float),
    **dict.fromkeys(["timestamp", "timestamp_ntz"], datetime.fromisoformat),
    **dict.fromkeys(["struct", "map", "array"], json.loads),
    "binary": lambda text: bytes.fromhex(text.removeprefix("\\x")),
    "boolean": lambda text: text == "true",
    "date": date.fromisoformat,
    "decimal": Decimal,
    "string": str,
}


def read_manifest() -> dict[str, dict[str, str]]:
    """Each table's columns, with their Delta types."""
    if not SHARED.is_dir():
        return {}
    lines = (TABLES / "manifest.tsv").read_text().splitlines()
    return {
        entry["name"]: dict(column.rsplit(" ", 1) for column in entry["columns"].split("; "))
        for entry in csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE)
    }


MANIFEST = read_manifest()


@pytest.mark.parametrize("name", MANIFEST)
def test_foreign_table(server: Server, db: Connection, table: str, name: str) -> None:
    if (TABLES / name).is_dir():
        writable_copy(TABLES / name, server.files / name)
    else:
        shutil.unpack_archive(TABLES / f"{name}.tar.gz", server.files, filter="data")
    columns = MANIFEST[name]
    expected = expected_rows(name)

    db.execute(f"CREATE TABLE {table} LOCATION '{name}'")
    for source in (table, f"read_delta('{name}')"):
        cursor = db.execute(f"SELECT * FROM {source}")
        described = cursor.description or []
        assert [column.name for column in described] == list(columns), source
        for column, kind in zip(described, columns.values(), strict=True):
            if re.fullmatch(r"array<[^<]+>", kind):
                assert column.type_display.endswith("[]"), column.name
            elif "<" in kind:
                assert column.type_display in ("json", "jsonb"), column.name
        assert Counter(map(hashable, cursor.fetchall())) == expected, source


def expected_rows(name: str) -> Counter[Row]:
    parsers = [PARSERS[re.split(r"[<(]", kind)[0]] for kind in MANIFEST[name].values()]
    with (TABLES / f"{name}.expected.csv").open(newline="", encoding="utf-8") as file:
        _header, *lines = csv.reader(file)
    return Counter(
        hashable(
            tuple(None if cell == r"\N" else parse(cell) for parse, cell in zip(parsers, line, strict=True))
        )
        for line in lines
    )


def hashable(row: Row) -> Row:
    return tuple(json.dumps(cell, sort_keys=True) if isinstance(cell, list | dict) else cell for cell in row)
