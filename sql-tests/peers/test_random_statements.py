"""Lakewire and a model agree after each random statement. `--seed` and `--steps` search further."""

from collections import Counter

import psycopg
import pytest

from lakebench.server import Connection, Server, table_location
from model import Model, Step
from readers import read_with_deltalake, rows_of


@pytest.mark.parametrize("amount", ["amount", '"Net Amount"'], ids=["unmapped", "mapped"])
@pytest.mark.parametrize(
    "options", ["", "WITH ('delta.enableDeletionVectors' = 'true')"], ids=["rewrite", "vectors"]
)
@pytest.mark.parametrize("partitions", ["", "PARTITIONED BY (region)"], ids=["flat", "partitioned"])
def test_agrees_with_the_model(
    request: pytest.FixtureRequest,
    server: Server,
    db: Connection,
    table: str,
    partitions: str,
    options: str,
    amount: str,
) -> None:
    model = Model(table, amount, seed=f"{request.config.getoption('seed')} {request.node.name}")
    select = f"SELECT * FROM {table} ORDER BY id"
    run(
        db,
        Step(
            f"CREATE TABLE {table} (id int PRIMARY KEY, region text, {amount} bigint) {partitions} {options}"
        ),
    )

    with server.connect() as other:
        for _ in range(request.config.getoption("steps")):
            run(db, model.step())
            if not model.aborted:
                assert db.execute(select).fetchall() == model.visible()
            if model.saved:
                assert other.execute(select).fetchall() == model.committed(), "from another connection"
        if model.saved:
            run(db, model.commit())
        assert other.execute(select).fetchall() == model.committed(), "from another connection"

    assert rows_of(read_with_deltalake(table_location(db, table))) == Counter(model.committed())


def run(db: Connection, step: Step) -> None:
    # pytest shows this on a failure, as a script that repeats it.
    print(f"{step.sql};")
    if step.error:
        with pytest.raises(psycopg.errors.lookup(step.error)):
            db.execute(step.sql)
        return
    cursor = db.execute(step.sql)
    if step.count is not None:
        assert cursor.rowcount == step.count
