"""dbt-postgres builds the project in `dbt/`, and builds it again after its seeds have changed."""

import json
import os
import shutil
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest
from psycopg.conninfo import conninfo_to_dict

from installed import DBT
from lakebench.server import Connection, Server

COMMANDS = ["seed", "run", "test", "snapshot", "docs generate"]


@pytest.mark.timeout(600)
def test_every_command_twice(server: Server, db: Connection, tmp_path: Path) -> None:
    project = shutil.copytree(Path(__file__).with_name("dbt"), tmp_path / "shop")
    build(project, server.url)
    assert rows(db, "name, orders, amount", "revenue") == [("Ada", 2, Decimal("15.75")), ("Søren", 1, 20)]

    edit(project / "seeds" / "orders.csv", "2024-02-01,5.25", "2024-02-01,6.00\n4,2,2024-03-01,1.00")
    edit(project / "seeds" / "customers.csv", "London,true,2024-01-01", "Paris,true,2024-06-01")
    build(project, server.url)
    assert rows(db, "name, orders, amount", "revenue") == [("Ada", 2, Decimal("16.50")), ("Søren", 2, 21)]
    assert rows(db, "id, amount", "order_log")[2:] == [(3, Decimal("5.25")), (4, 1)]
    for upserted in ("orders_replaced", "orders_merged"):
        assert rows(db, "id, amount", upserted)[2:] == [(3, 6), (4, 1)]
    for snapshot in ("cities_by_time", "cities_by_value"):
        history = rows(db, "city, dbt_valid_to IS NULL", snapshot)
        assert history == [("Aarhus", True), ("London", False), ("Paris", True)]

    documented = json.loads((project / "target" / "catalog.json").read_text())["nodes"]
    assert documented["model.shop.order_lines"]["metadata"]["type"] == "VIEW"
    assert documented["model.shop.revenue"]["columns"]["name"]["comment"] == "The customer's name."
    assert documented["seed.shop.orders"]["columns"]["amount"]["type"] == "numeric(12,2)"


def build(project: Path, url: str) -> None:
    login = {f"SHOP_{key.upper()}": str(value) for key, value in conninfo_to_dict(url).items()}
    env = {**os.environ, **login, "DO_NOT_TRACK": "1"}
    for command in COMMANDS:
        done = subprocess.run([DBT, *command.split()], cwd=project, env=env, capture_output=True, text=True)
        assert done.returncode == 0, f"dbt {command}:\n{done.stdout}{done.stderr}"


def edit(file: Path, old: str, new: str) -> None:
    file.write_text(file.read_text().replace(old, new))


def rows(db: Connection, columns: str, table: str) -> list[tuple[object, ...]]:
    return db.execute(f"SELECT {columns} FROM shop.{table} ORDER BY 1").fetchall()
