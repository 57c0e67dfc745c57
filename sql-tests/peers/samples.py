"""Values of each basic type, with the awkward ones."""

from datetime import UTC, date, datetime
from decimal import Decimal

from lakebench.server import Connection
from readers import Row

SAMPLES: dict[str, tuple[object, object, object]] = {
    "boolean": (True, False, True),
    "smallint": (-(2**15), 0, 2**15 - 1),
    "integer": (-(2**31), 0, 2**31 - 1),
    "bigint": (-(2**63), 0, 2**63 - 1),
    "real": (-1.5, 0.25, 1024.0),
    "double precision": (-1.7976931348623157e308, 0.1, 1e-300),
    "numeric(18,4)": (Decimal("-0.5"), Decimal("0.0001"), Decimal("100000000")),
    "numeric(38,10)": (Decimal("-1234567890123456789012345678.0123456789"), Decimal(0), Decimal(10000)),
    "text": ("", 'it\'s "Zoë", 雪 🦆', "tab\tline\r\nslash\\ \\N"),
    "varchar(10)": ("NULL", " padded ", "ten chars."),
    "bytea": (b"", b"\x00\xff\\", b"plain"),
    "date": (date(1969, 12, 31), date(2000, 1, 1), date(2024, 2, 29)),
    "timestamp": (
        datetime(1969, 12, 31, 23, 59, 59, 999999),
        datetime(2000, 1, 1),
        datetime(2024, 2, 29, 12, 0, 0, 900),
    ),
    "timestamptz": (
        datetime(1969, 12, 31, 23, 59, 59, 999999, UTC),
        datetime(2000, 1, 1, tzinfo=UTC),
        datetime(2024, 2, 29, 12, 0, 0, 900, UTC),
    ),
}

# A column for each type, and a last row of nulls.
COLUMNS = ", ".join(f"c{index} {kind}" for index, kind in enumerate(SAMPLES))
ROWS: list[Row] = [*zip(*SAMPLES.values(), strict=True), (None,) * len(SAMPLES)]


def insert(db: Connection, table: str, rows: list[Row], placeholder: str = "%s") -> None:
    """Inserts the rows, as parameters, in one statement."""
    values = ", ".join(f"({', '.join([placeholder] * len(row))})" for row in rows)
    db.execute(f"INSERT INTO {table} VALUES {values}", [value for row in rows for value in row])
