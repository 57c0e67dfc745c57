"""Whole jobs through psql give their expected rows, also when repeated and after a crash."""

import csv
import io
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

import pytest

from flows.history import last_outcomes
from lakebench import postgres
from lakebench.server import Server
from shared import SHARED, needs_shared, writable_copy

pytestmark = needs_shared

Rows = Counter[tuple[str | Decimal, ...]]

RESULT_FOLLOWS = "--- result ---"


@pytest.fixture
def own_server(binary: Path, tmp_path: Path) -> Iterator[Server]:
    writable_copy(SHARED / "data" / "scenarios", tmp_path / "files")
    with Server(binary, tmp_path / "server", tmp_path / "files") as server:
        yield server


@pytest.mark.parametrize("name", ["energy", "sales", "trips", "adventureworks", "products"])
def test_scenario(own_server: Server, name: str) -> None:
    statements, expected_file, query = read_scenario(name)
    expected = expected_rows(expected_file)
    assert psql(own_server, statements, query) == expected
    assert psql(own_server, statements, query) == expected, "run twice"

    own_server.kill()
    own_server.start()
    assert psql(own_server, "", query) == expected, "read after a crash"
    assert psql(own_server, statements, query) == expected, "run after a crash"


def test_a_late_file_is_in_the_next_refresh(own_server: Server) -> None:
    statements, expected_file, query = read_scenario("trips")
    assert psql(own_server, statements, query) == expected_rows(expected_file)

    trips = own_server.files / "trips"
    shutil.copytree(trips / "arrives_later", trips / "folder", dirs_exist_ok=True)
    assert psql(own_server, "", query) == expected_rows(expected_file), "before the refresh"
    refreshed = psql(own_server, "REFRESH DATAFLOW trips;", query)
    assert refreshed == expected_rows("trips/expected_by_month_after_new_file.csv")
    with own_server.connect() as db:
        assert last_outcomes(db, "trips")["monthly"].mode == "incremental"


def read_scenario(name: str) -> tuple[str, str, str]:
    """The statements, the file of expected rows, and the query that must give them."""
    script = (SHARED / "scenarios" / f"{name}.sql").read_text()
    statements, expected_file, query = re.split(r"^-- expect: (\S+)$", script, flags=re.MULTILINE)
    return statements, expected_file, query


def psql(server: Server, statements: str, query: str) -> Rows:
    options = ["-Xq", "--csv", "-P", r"null=\N", "-v", "ON_ERROR_STOP=1", "-f", "-"]
    script = f"{statements}\n\\echo '{RESULT_FOLLOWS}'\n{query}"
    done = subprocess.run(
        [postgres.program("psql"), *options, server.url], input=script, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return parse(done.stdout.split(f"{RESULT_FOLLOWS}\n")[1])


def expected_rows(file: str) -> Rows:
    return parse((SHARED / "data" / "scenarios" / file).read_text())


def parse(text: str) -> Rows:
    def value(cell: str) -> str | Decimal:
        # Rounding absorbs the noise in a sum of floats, and keeps every digit of money.
        return round(Decimal(cell), 6) if re.fullmatch(r"-?\d+(\.\d+)?(e[-+]\d+)?", cell) else cell

    _header, *rows = csv.reader(io.StringIO(text))
    return Counter(tuple(map(value, row)) for row in rows)
