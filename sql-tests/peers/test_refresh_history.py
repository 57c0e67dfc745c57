"""The history of refreshes and of rejected rows has a bounded size."""

from flows.history import refreshes

KEPT_REFRESHES = 1_000


def test_a_busy_dataflow_pushes_out_only_its_own_history(db, table):
    check = "(CONSTRAINT never CHECK (n < 0) ON MISMATCH DROP)"
    for name in [f"{table}_rare", table]:
        db.execute(f"CREATE DATAFLOW {name} AS s AS (SELECT 1 AS n) INTO {name} {check}")
    [rare], [oldest] = refreshes(db, f"{table}_rare"), refreshes(db, table)
    for _ in range(KEPT_REFRESHES):
        db.execute(f"REFRESH DATAFLOW {table}")

    assert [one.trigger for one in refreshes(db, table)] == ["manual"] * KEPT_REFRESHES
    assert refreshes(db, f"{table}_rare") == [rare]
    for details in ["refresh_steps", "rejected_rows"]:
        query = f"SELECT refresh_id FROM sys.{details} WHERE refresh_id IN ({rare.id}, {oldest.id})"
        assert db.execute(query).fetchall() == [(rare.id,)]


def test_rejected_rows_are_all_counted_but_not_all_kept(db, table):
    rejected = 150_000
    db.execute(f"""CREATE DATAFLOW {table} AS s AS (SELECT n FROM generate_series(0, {rejected}) AS s (n))
        INTO {table} (CONSTRAINT zero CHECK (n = 0) ON MISMATCH DROP)""")
    [(counted, kept)] = db.execute(
        """SELECT rows_rejected, (SELECT count(*) FROM sys.rejected_rows WHERE refresh_id = s.refresh_id)
        FROM sys.refresh_steps s WHERE destination = %s""",
        [f"public.{table}"],
    )
    assert 0 < kept < counted == rejected
