"""A damaged file is an error for its table alone, and never a table with rows missing."""

import psycopg
import pytest

from lakebench.server import Server, table_location

ROWS = "SELECT count(*), sum(n) FROM {}"
HARMS = {
    "emptied": lambda path: path.write_bytes(b""),
    "cut_short": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "overwritten": lambda path: path.write_bytes(b"\xa5" * path.stat().st_size),
    "removed": lambda path: path.unlink(),
}
FILES = {
    "first_entry": "_delta_log/*00.json",
    "middle_entry": "_delta_log/*02.json",
    "last_entry": "_delta_log/*03.json",
    "data": "*.parquet",
    "deletion_vector": "deletion_vector_*.bin",
}
# A log without its last entry is a sound log of the version before.
CASES = [(file, harm) for file in FILES for harm in HARMS if (file, harm) != ("last_entry", "removed")]


@pytest.fixture(scope="module")
def damaged(binary, tmp_path_factory):
    """A server that started with a table damaged in each way, and what each damaged file held before."""
    folder, victims = tmp_path_factory.mktemp("damage"), {}
    server = Server(binary, folder / "server", folder)
    with server, server.connect() as db:
        for table in ["sound", *map("_".join, CASES)]:
            db.execute(f"CREATE TABLE {table} (n int) WITH ('delta.enableDeletionVectors' = 'true')")
            db.execute(f"INSERT INTO {table} SELECT * FROM generate_series(1, 50)")
            db.execute(f"INSERT INTO {table} SELECT * FROM generate_series(51, 100)")
            db.execute(f"DELETE FROM {table} WHERE n = 100")
        for file, harm in CASES:
            path = min(table_location(db, f"{file}_{harm}").glob(FILES[file]))
            victims[file, harm] = path, path.read_bytes()
    for (_, harm), (path, _) in victims.items():
        HARMS[harm](path)
    with server:
        yield server, victims


def test_other_tables_and_the_lists_of_tables_work(damaged):
    server, _ = damaged
    with server.connect() as db:
        db.execute("UPDATE sound SET n = 0 WHERE n = 99")
        assert db.execute(ROWS.format("sound")).fetchall() == [(99, 4851)]
        for listing in ["sys.tables", "information_schema.tables", "information_schema.columns"]:
            assert db.execute(f"SELECT * FROM {listing} WHERE table_name = 'sound'").rowcount == 1
        assert db.execute("SELECT * FROM sys.tables").rowcount == len(CASES) + 1


@pytest.mark.parametrize(("file", "harm"), CASES)
def test_the_table_fails_until_its_file_is_put_back(damaged, file, harm):
    server, victims = damaged
    table, (path, content) = f"{file}_{harm}", victims[file, harm]
    with server.connect() as db:
        with pytest.raises(psycopg.Error, match=f"{table}|{path.name}") as failure:
            db.execute(ROWS.format(table))
        assert failure.value.sqlstate in {"XX001", "58P01", "58030"}
        path.write_bytes(content)
        assert db.execute(ROWS.format(table)).fetchall() == [(99, 4950)]


def test_a_damaged_table_can_be_dropped(binary, tmp_path):
    server = Server(binary, tmp_path / "server", tmp_path)
    with server, server.connect() as db:
        db.execute("CREATE TABLE t AS SELECT 1 AS n")
        HARMS["overwritten"](min(table_location(db, "t").glob(FILES["first_entry"])))
    with server, server.connect() as db:
        db.execute("DROP TABLE t; CREATE TABLE t AS SELECT 2 AS n")
        assert db.execute("TABLE t").fetchall() == [(2,)]
