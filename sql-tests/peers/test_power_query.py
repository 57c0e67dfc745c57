"""The examples of docs/power-query.md give the results that the page shows."""

import re
from pathlib import Path

import pytest

from lakebench.server import Server

PAGE = (Path(__file__).parents[2] / "docs" / "power-query.md").read_text()
BLOCK = re.compile(r"^```sql\n(?P<sql>[^`]+)```\n\n(?P<result>(?:\|.*\n)*)", re.MULTILINE)
SETUP, *EXAMPLES = BLOCK.finditer(PAGE)


def heading_of(example):
    return re.findall(r"^#+ (.*)$", PAGE[: example.start()], re.MULTILINE)[-1]


@pytest.fixture(scope="module")
def reader(binary, tmp_path_factory):
    server = Server(binary, tmp_path_factory.mktemp("server"), tmp_path_factory.mktemp("files"))
    with server, server.connect() as db:
        db.execute(SETUP["sql"])
        yield db


@pytest.mark.parametrize("example", EXAMPLES, ids=heading_of)
def test_example(reader, example):
    header, _rule, *rows = [line.strip("| ").split(" | ") for line in example["result"].splitlines()]
    cursor = reader.execute(example["sql"]).set_result(-1)
    assert [column.name for column in cursor.description] == header
    assert [["NULL" if value is None else str(value) for value in row] for row in cursor] == rows


def test_no_example_is_passed_over():
    assert PAGE.count("```sql") == 1 + len(EXAMPLES)
