"""EXPLAIN REFRESH foretells each step's mode, and EXPLAIN ANALYZE measures it. Neither changes a table."""

import re

import pytest

from flows.history import last_outcomes, refreshes


@pytest.fixture
def flow(db, table):
    db.execute(f"CREATE TABLE {table}_source AS SELECT n FROM generate_series(1, 10) AS s (n)")
    db.execute(f"""CREATE DATAFLOW {table} AS
        copied AS (SELECT n FROM {table}_source) INTO {table},
        total AS (SELECT sum(n) AS n FROM copied) INTO {table}_total,
        top AS (SELECT n FROM {table} ORDER BY n DESC LIMIT 2) INTO {table}_top,
        fixed AS (SELECT 1 AS n) INTO {table}_fixed""")
    return table


def foretold(db, flow):
    lines = "\n".join(line for (line,) in db.execute(f"EXPLAIN REFRESH DATAFLOW {flow}"))
    return dict(re.findall(rf"^(\w+) into public\.{flow}\w*: (\w+), \S", lines, re.MULTILINE))


def test_explain_gives_the_modes_that_the_refresh_then_takes(db, flow):
    assert foretold(db, flow) == dict.fromkeys(["copied", "total", "top", "fixed"], "skipped")

    db.execute(f"INSERT INTO {flow}_source VALUES (11)")
    modes = {"copied": "incremental", "total": "incremental", "top": "full", "fixed": "skipped"}
    assert foretold(db, flow) == modes
    assert len(refreshes(db, flow)) == 1
    assert db.execute(f"TABLE {flow}_total").fetchall() == [(55,)]

    db.execute(f"REFRESH DATAFLOW {flow}")
    assert {step: outcome.mode for step, outcome in last_outcomes(db, flow).items()} == modes


def test_explain_runs_no_step(db, table):
    db.execute(f"CREATE TABLE {table}_source AS SELECT 0 AS n")
    db.execute(
        f"CREATE DATAFLOW {table} AS s AS (SELECT 1 / n AS n FROM {table}_source) INTO {table} WITH NO DATA"
    )
    assert foretold(db, table) == {"s": "full"}


def test_explain_analyze_gives_rows_and_time(db, flow):
    db.execute(f"INSERT INTO {flow}_source VALUES (11), (12), (13)")
    report = [" ".join(map(str, row)) for row in db.execute(f"EXPLAIN ANALYZE REFRESH DATAFLOW {flow}")]
    [copied] = [line for line in report if line.startswith("copied")]
    assert re.search(r"incremental.*\b3\b.*\d", copied)
    assert db.execute(f"TABLE {flow}_total").fetchall() == [(55,)]
