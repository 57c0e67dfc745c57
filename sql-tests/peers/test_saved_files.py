"""Files as people and other programs saved them are read as their manifest says."""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from lakebench.server import Connection, Server
from shared import SHARED, needs_shared

pytestmark = needs_shared

FILES = SHARED / "data" / "files"

# Only what a person would have to be told too.
OPTIONS = {
    "mixed_types.xlsx": ", sheet => 'date_coercion'",
    "named_tables.xlsx": ", table => 'Sales_Bob'",
}
# The manifest's range leaves out a stray cell, and its names count a delimiter at the end of each line.
EXTRA_COLUMNS = {"dates_1904.xlsx": 1, "semicolon_trailing_delimiter.csv": -1, "thousands_separators.csv": -1}
MALFORMED = {"ragged_rows.csv": "line 4: extra data after last expected column"}


def manifest() -> list[dict[str, str]]:
    if not FILES.is_dir():
        return []
    with (FILES / "manifest.tsv").open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))


@pytest.fixture(scope="module")
def files_db(binary: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Connection]:
    with Server(binary, tmp_path_factory.mktemp("server"), FILES) as server, server.connect() as db:
        yield db


@pytest.mark.parametrize("entry", manifest(), ids=lambda entry: entry["file"])
def test_file_matches_its_manifest(files_db: Connection, entry: dict[str, str]) -> None:
    file = entry["file"]
    query = f"SELECT * FROM read_{Path(file).suffix[1:]}('{file}'{OPTIONS.get(file, '')}"
    if file in MALFORMED:
        with pytest.raises(Exception, match=re.escape(MALFORMED[file])):
            files_db.execute(f"{query})")
        return

    typed = files_db.execute(f"{query})")
    names = [column.name for column in typed.description or []]
    assert len(typed.fetchall()) == int(entry["rows"])
    assert len(set(names)) == len(names) == int(entry["column_count"]) + EXTRA_COLUMNS.get(file, 0)
    labels = json.loads(entry["columns"]) or []
    for position, (name, label) in enumerate(zip(names, labels, strict=False)):
        repeat = "_2" if label and label in labels[:position] else ""
        assert name == (label or f"column{position + 1}") + repeat

    if entry["check_row"]:
        rows = files_db.execute(f"{query}, all_varchar => true)").fetchall()
        cell = rows[int(entry["check_row"]) - 1][int(entry["check_column"]) - 1]
        assert cell == json.loads(entry["check_value"])
