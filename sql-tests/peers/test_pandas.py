"""pandas writes and reads frames, through SQLAlchemy with either psycopg, and through ADBC."""

from collections.abc import Iterator
from typing import Any

import adbc_driver_postgresql.dbapi as adbc
import pandas as pd
import pytest
import sqlalchemy as sa

from lakebench.server import Server

FRAME = pd.DataFrame(
    {
        "id": [1, 2, 3],
        "Unit Price": [1.5, None, -2.25],
        "name": ["Café", None, "it's"],
        "in_stock": [True, False, True],
        "sold_at": pd.to_datetime(["2024-02-29 12:30:00", None, "1999-12-31 23:59:59"]).as_unit("us"),
    }
)


@pytest.fixture(params=["psycopg2", "psycopg"])
def engine(request: pytest.FixtureRequest, server: Server) -> Iterator[sa.Engine]:
    engine = sa.create_engine(sa.make_url(server.url).set(drivername=f"postgresql+{request.param}"))
    yield engine
    engine.dispose()


def read(table: str, connection: Any) -> Any:
    return pd.read_sql(f"SELECT * FROM {table} ORDER BY id", connection)


def test_a_frame_comes_back_whole(engine: sa.Engine, table: str) -> None:
    FRAME.to_sql(table, engine, index=False)
    pd.testing.assert_frame_equal(read(table, engine), FRAME)
    by_name = pd.read_sql_table(table, engine).sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(by_name, FRAME)


def test_the_index_is_written_by_default(engine: sa.Engine, table: str) -> None:
    FRAME.to_sql(table, engine)
    assert read(table, engine)["index"].tolist() == [0, 1, 2]


def test_a_table_that_exists(engine: sa.Engine, table: str) -> None:
    FRAME.to_sql(table, engine, schema="silver")
    with pytest.raises(ValueError, match="already exists"):
        FRAME.to_sql(table, engine, schema="silver")
    FRAME.to_sql(table, engine, schema="silver", if_exists="append", method="multi")
    assert read(f"silver.{table}", engine)["id"].tolist() == [1, 1, 2, 2, 3, 3]
    FRAME.head(1).to_sql(table, engine, schema="silver", if_exists="replace")
    assert read(f"silver.{table}", engine)["id"].tolist() == [1]


def test_chunks_come_from_a_cursor(engine: sa.Engine) -> None:
    query = sa.text("SELECT n FROM generate_series(1, 2500) s(n) WHERE n > :least")
    with engine.connect().execution_options(stream_results=True) as connection:
        chunks = pd.read_sql(query, connection, params={"least": 100}, chunksize=1000)
        assert [len(chunk) for chunk in chunks] == [1000, 1000, 400]


def test_adbc(server: Server, table: str) -> None:
    with adbc.connect(server.url) as connection:
        FRAME.to_sql(table, connection, index=False)
        pd.testing.assert_frame_equal(read(table, connection), FRAME)
