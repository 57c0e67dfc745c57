"""Python deltalake and ClickHouse read what Lakewire writes."""

from datetime import date

import pytest
from deltalake import DeltaTable

from lakebench.server import Connection, table_location
from readers import Row, assert_all_read
from samples import COLUMNS, ROWS, insert

DELETION_VECTORS = "WITH ('delta.enableDeletionVectors' = 'true')"


def test_basic_types(db: Connection, table: str) -> None:
    db.execute(f"CREATE TABLE {table} ({COLUMNS})")
    insert(db, table, ROWS)
    assert_all_read(db, table, ROWS)


@pytest.mark.parametrize("name", ["Gross Sales", "Source.Name", "Année (k€)"])
def test_column_names_are_kept(db: Connection, table: str, name: str) -> None:
    db.execute(f"""CREATE TABLE {table} AS SELECT 1 AS "OrderID", 'a' AS "{name}" """)
    assert_all_read(db, table, [(1, "a")])
    assert [field.name for field in DeltaTable(table_location(db, table)).schema().fields] == [
        "OrderID",
        name,
    ]


def test_replaced_table(db: Connection, table: str) -> None:
    db.execute(f"CREATE TABLE {table} AS SELECT 1 AS id, 'old' AS note")
    db.execute(f"CREATE OR REPLACE TABLE {table} AS SELECT 2 AS id, 'new' AS note")
    assert_all_read(db, table, [(2, "new")])
    db.execute(f"""CREATE OR REPLACE TABLE {table} AS SELECT 'three' AS id, true AS "Is New" """)
    assert_all_read(db, table, [("three", True)])


def test_appended_table(db: Connection, table: str) -> None:
    db.execute(f"CREATE TABLE {table} AS SELECT 1 AS id, 'a' AS note")
    db.execute(f"INSERT INTO {table} VALUES (2, NULL)")
    db.execute(f"INSERT INTO {table} SELECT * FROM {table}")
    assert_all_read(db, table, [(1, "a"), (2, None)] * 2)


def test_past_a_checkpoint(db: Connection, table: str) -> None:
    db.execute(f"CREATE TABLE {table} (id bigint)")
    for n in range(125):
        db.execute(f"INSERT INTO {table} VALUES ({n})")
        if n == 50:
            db.execute(f"DELETE FROM {table} WHERE id < 5")
    assert_all_read(db, table, [(n,) for n in range(5, 125)])
    assert list(table_location(db, table).glob("_delta_log/*.checkpoint*.parquet"))


@pytest.mark.parametrize("column", ["region", "Sales Region"])
def test_partition_values(db: Connection, table: str, column: str) -> None:
    regions = [None, "plain", "a b", "a/b", "50%", "%20", "x=y", "a+b:c#?", "Zoë", "it's", ".."]
    rows: list[Row] = [(n, region, date(2024, 2, 29) if n % 2 else None) for n, region in enumerate(regions)]
    db.execute(f'CREATE TABLE {table} (id int, "{column}" text, sold date) PARTITIONED BY ("{column}", sold)')
    insert(db, table, rows)
    assert_all_read(db, table, rows)
    assert DeltaTable(table_location(db, table)).metadata().partition_columns == [column, "sold"]


@pytest.mark.parametrize("options", ["", DELETION_VECTORS], ids=["rewrite", "vectors"])
@pytest.mark.parametrize("partitions", ["", "PARTITIONED BY (odd)"], ids=["flat", "partitioned"])
def test_update_delete_and_merge(db: Connection, table: str, partitions: str, options: str) -> None:
    notes = dict.fromkeys(range(200), "first")

    def expected() -> list[Row]:
        return [(n, n % 2, note) for n, note in notes.items()]

    db.execute(f"CREATE TABLE {table} (id int, odd int, note text) {partitions} {options}")
    insert(db, table, expected())

    db.execute(f"UPDATE {table} SET note = 'updated' WHERE id IN (3, 4)")
    notes |= {3: "updated", 4: "updated"}
    assert_all_read(db, table, expected())

    db.execute(f"DELETE FROM {table} WHERE id IN (0, 4, 199)")
    del notes[0], notes[4], notes[199]
    assert_all_read(db, table, expected())

    db.execute(f"""
        MERGE INTO {table} t USING (VALUES (7, 'merged'), (8, NULL), (500, 'new')) AS s (id, note)
        ON t.id = s.id
        WHEN MATCHED AND s.note IS NULL THEN DELETE
        WHEN MATCHED THEN UPDATE SET note = s.note
        WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.id % 2, s.note)
    """)
    notes |= {7: "merged", 500: "new"}
    del notes[8]
    assert_all_read(db, table, expected())

    log = "".join(path.read_text() for path in table_location(db, table).glob("_delta_log/*.json"))
    assert ('"pathOrInlineDv"' in log) == bool(options), "deletion vectors are written only where enabled"


def test_renamed_and_dropped_columns(db: Connection, table: str) -> None:
    db.execute(f"CREATE TABLE {table} AS SELECT 1 AS id, 'a' AS note, 10 AS amount")
    db.execute(f"ALTER TABLE {table} RENAME COLUMN note TO remark")
    db.execute(f"INSERT INTO {table} (id, remark, amount) VALUES (2, 'b', 20)")
    assert_all_read(db, table, [(1, "a", 10), (2, "b", 20)])

    db.execute(f"ALTER TABLE {table} DROP COLUMN amount")
    assert_all_read(db, table, [(1, "a"), (2, "b")])

    # The old values are still in the files, and must not come back with the name.
    db.execute(f"ALTER TABLE {table} ADD COLUMN amount int")
    db.execute(f"INSERT INTO {table} VALUES (3, 'c', 30)")
    assert_all_read(db, table, [(1, "a", None), (2, "b", None), (3, "c", 30)])
