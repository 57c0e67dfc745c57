"""SHOW CREATE DATAFLOW makes the same dataflow in another warehouse, and holds no secret."""

import pytest

from lakebench.server import Server
from website import Reply

SECRET = "hunter2hunter2"

DATAFLOW = """
CREATE DATAFLOW "Daily Orders" (least_qty integer DEFAULT 1, note text DEFAULT 'it''s')
  SCHEDULE EVERY '1000 hours'
  WITH (retries = 2, timeout = '10 minutes', notify = env('LAKEWIRE_SECRET_HOOK'), notify_on = 'failure')
AS
  landed AS (SELECT * FROM read_csv('orders', new_files_only => true)) INTO bronze.orders APPEND,
  noted AS (SELECT *, $note AS note FROM landed WHERE qty >= $least_qty), -- no table
  latest AS (SELECT * FROM noted) INTO silver.orders (CONSTRAINT small CHECK (qty < 9) ON MISMATCH DROP)
    MERGE ON (id) SEQUENCE BY (seq) DELETE WHEN (qty = 7) KEEP HISTORY,
  total AS (SELECT id, sum(qty) AS qty FROM bronze.orders GROUP BY id)
    INTO gold.orders (PRIMARY KEY (id)) PARTITIONED BY (id)
"""


@pytest.fixture
def warehouses(binary, tmp_path, site):
    files = tmp_path / "files"
    (files / "orders").mkdir(parents=True)
    (files / "orders" / "a.csv").write_text("id,seq,qty\n1,1,2\n1,2,3\n2,1,9\n3,1,0\n4,1,1\n4,2,7\n")
    one, other = (
        Server(binary, tmp_path / name, files, LAKEWIRE_SECRET_HOOK=f"{site.url}/{SECRET}") for name in "ab"
    )
    with one, other, one.connect() as here, other.connect() as there:
        yield here, there


def shown(db, name):
    [(*_, text)] = db.execute(f"SHOW CREATE DATAFLOW {name}")
    return text


def test_the_template_recreates_an_altered_dataflow(warehouses):
    here, there = warehouses
    here.execute(DATAFLOW)
    here.execute("""ALTER DATAFLOW "Daily Orders" SCHEDULE CRON '0 6 29 2 *' AT TIME ZONE 'Europe/Oslo'""")
    here.execute('ALTER DATAFLOW "Daily Orders" RENAME TO "Leap ""Day"" Orders"')
    template = shown(here, '"Leap ""Day"" Orders"')
    assert SECRET not in template
    assert "env('LAKEWIRE_SECRET_HOOK')" in template

    there.execute(template)
    assert shown(there, '"Leap ""Day"" Orders"') == template
    for query in [
        "SELECT name, schedule, next_refresh_at FROM sys.dataflows",
        "TABLE sys.dataflow_steps",
        "TABLE sys.lineage",
        *(f"TABLE {layer}.orders" for layer in ["bronze", "silver", "gold"]),
    ]:
        rows = sorted(here.execute(query), key=str)
        assert rows
        assert sorted(there.execute(query), key=str) == rows, query


def test_the_template_of_a_materialized_view_recreates_it(warehouses):
    here, there = warehouses
    here.execute("CREATE MATERIALIZED VIEW gold.total AS SELECT sum(qty) AS qty FROM read_csv('orders')")
    there.execute(shown(here, '"gold.total"'))
    there.execute("REFRESH MATERIALIZED VIEW gold.total")
    assert there.execute("TABLE gold.total").fetchall() == [(22,)]


def test_secrets_in_addresses_are_used_but_never_shown(db, table, site):
    file = site.serve("/a.csv", Reply(b"n\n1\n"))
    hook = site.url.replace("//", f"//robot:{SECRET}@")
    db.execute(f"""CREATE DATAFLOW {table} (url text DEFAULT '{file}?token={SECRET}')
        WITH (notify = '{hook}/hook?sig={SECRET}') AS
        s AS (SELECT n FROM read_csv('{file}?key={SECRET}') UNION ALL SELECT n FROM read_csv($url))
        INTO {table}""")
    site.requests.clear()
    db.execute(f"REFRESH DATAFLOW {table} FULL")
    assert {request.target for request in site.requests} == {f"/a.csv?key={SECRET}", f"/a.csv?token={SECRET}"}

    assert file in shown(db, table)
    tables = ["dataflows", "dataflow_steps", "lineage", "column_lineage", "refreshes", "refresh_steps"]
    statements = ["SHOW DATAFLOWS", f"SHOW CREATE DATAFLOW {table}", f"EXPLAIN REFRESH DATAFLOW {table}"]
    for statement in [*statements, *(f"TABLE sys.{name}" for name in tables)]:
        assert SECRET not in str(db.execute(statement).fetchall()), statement
