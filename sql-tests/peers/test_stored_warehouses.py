"""Every release must open the warehouses in `fixtures/warehouses`, and carry on where they stopped."""

import subprocess
from datetime import date
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest
from psycopg import errors

from lakebench.server import Server

STORED = sorted((Path(__file__).parents[2] / "fixtures" / "warehouses").glob("*.tar.gz"))


@pytest.fixture(params=STORED, ids=lambda archive: archive.name)
def server(request, binary, tmp_path):
    subprocess.run(["tar", "--extract", "--no-same-owner", "--file", request.param], cwd=tmp_path, check=True)
    with Server(binary, tmp_path, tmp_path / "files") as server:
        yield server


def test_rows_history_and_rules(db):
    assert db.execute("SELECT * FROM bronze.orders ORDER BY id").fetchall() == [
        (1, "north", Decimal("10.50"), date(2024, 2, 29)),
        (3, "south", Decimal(5), None),
    ]
    assert db.execute("SELECT count(*) FROM bronze.orders VERSION AS OF 1").fetchall() == [(3,)]
    assert db.execute("TABLE gold.large_orders").fetchall() == [(1, date(2024, 2, 29))]
    assert db.execute("SELECT obj_description('bronze.orders'::regclass)").fetchall() == [("As they came",)]
    with pytest.raises(errors.UniqueViolation):
        db.execute("INSERT INTO bronze.orders (id) VALUES (1)")
    with pytest.raises(errors.CheckViolation):
        db.execute("INSERT INTO bronze.orders (id, amount) VALUES (4, 0)")


def test_a_dataflow_goes_on_from_its_last_refresh(server, db):
    assert db.execute("SELECT dataflow, status FROM sys.refreshes").fetchall() == [("sales", "succeeded")]
    (server.files / "arrivals" / "second.csv").write_text("n\n2\n")
    db.execute("INSERT INTO bronze.orders (id, amount) VALUES (4, 1)")
    db.execute("UPDATE bronze.orders SET amount = 6 WHERE id = 3")
    db.execute("REFRESH DATAFLOW sales")

    assert db.execute("SELECT n FROM bronze.arrivals ORDER BY n").fetchall() == [(1,), (2,)]
    assert db.execute("SELECT * FROM gold.totals ORDER BY 1").fetchall() == [("north", 11.5), ("south", 6)]
    history = "SELECT amount, valid_to IS NULL FROM silver.orders WHERE id = 3 ORDER BY 1"
    assert db.execute(history).fetchall() == [(5, False), (6, True)]


def test_a_role_keeps_its_password_and_rights(server):
    with psycopg.connect(server.url, user="analyst", password="stored-for-the-test") as analyst:
        assert analyst.execute("SELECT count(*) FROM gold.totals").fetchall() == [(2,)]
        with pytest.raises(errors.InsufficientPrivilege):
            analyst.execute("TABLE bronze.orders")
