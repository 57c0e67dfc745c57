"""Small tables full of NULLs, repeats and edge values."""

from collections.abc import Iterator
from random import Random

# No interval is '30 days': it equals '1 mon' but adds differently, so a group of the two has no one answer.
VALUES = {
    "smallint": ["0", "1", "2", "3", "-1", "32767", "-32768"],
    "int": ["0", "1", "2", "3", "-1", "7", "2147483647", "-2147483648"],
    "bigint": ["0", "1", "2", "-3", "4294967296", "9223372036854775807", "-9223372036854775808"],
    "numeric(12,2)": ["0", "1", "2.5", "-2.5", "0.01", "3", "9999999999.99"],
    "float8": ["0", "-0", "1", "2.5", "-0.5", "1024", "NaN", "Infinity", "-Infinity"],
    "text": ["", " ", "a", "A", "ab", "b", "a%", "é", "1", "longer than twelve bytes"],
    "boolean": ["true", "false"],
    "date": ["1970-01-01", "1969-12-31", "2024-02-29", "2024-01-31", "0100-01-01", "9000-12-31"],
    "timestamp": ["1970-01-01", "1969-12-31 23:59:59.999999", "2024-02-29", "2024-02-29 12:30:00.5"],
    "timestamptz": ["1970-01-01 00:00+00", "2024-02-29 01:00+01", "2024-12-31 23:59:59-08"],
    "interval": ["0", "1 day", "24 hours", "25 hours", "1 mon", "-1 day", "90 minutes"],
}
TYPES = list(VALUES)
# Delta has no intervals, so only subqueries have columns of them.
STORED = [type_ for type_ in TYPES if type_ != "interval"]
COLUMNS = dict(zip(["s", "i", "b", "n", "f", "t", "p", "d", "ts", "tz"], STORED, strict=True))
ROW_COUNTS = {"none": 0, "one": 1, "few": 4, "more": 6, "most": 9}


def literal(random: Random, type_: str) -> str:
    return f"NULL::{type_}" if random.random() < 0.2 else f"'{random.choice(VALUES[type_])}'::{type_}"


def setup(random: Random) -> Iterator[str]:
    columns = ", ".join(f"{name} {type_}" for name, type_ in COLUMNS.items())
    for table, count in ROW_COUNTS.items():
        yield f"CREATE TABLE {table} (id int NOT NULL, {columns})"
        rows = [f"({key}, {', '.join(literal(random, type_) for type_ in STORED)})" for key in range(count)]
        # Two files, so that pruning and partitions take part.
        for part in filter(None, [rows[:3], rows[3:]]):
            yield f"INSERT INTO {table} VALUES {', '.join(part)}"
