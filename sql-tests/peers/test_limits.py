"""Each stated limit allows real use, and refuses what is beyond it with its own SQLSTATE."""

import struct
import zipfile
from pathlib import Path

import psycopg
import pyarrow as pa
import pytest
from psycopg import errors

from lakebench.server import Server
from mishaps import raw
from mishaps.process import wait_until

WORKBOOK = Path(__file__).parents[2] / "fixtures" / "excel" / "types.xlsx"
MIB = 1 << 20


def admits(server):
    try:
        server.connect().close()
    except psycopg.OperationalError:
        return False
    return True


def test_connections(binary, tmp_path):
    server = Server(binary, tmp_path / "server", tmp_path, ["--max-connections", "2"])
    with server, server.connect() as first, server.connect():
        with pytest.raises(psycopg.OperationalError, match="too many clients"):
            server.connect()
        first.close()
        wait_until(lambda: admits(server))


def test_time_to_log_in(binary, tmp_path):
    server = Server(binary, tmp_path / "server", tmp_path, ["--login-timeout", "1s"])
    with server, server.connect() as db, raw.connected(server) as silent:
        silent.settimeout(20)
        assert raw.until_closed(silent) == b""
        assert db.execute("SELECT 1").fetchall() == [(1,)]


def test_idle_transactions(server, db, table):
    assert db.execute("SHOW idle_in_transaction_session_timeout").fetchall() == [("1h",)]
    db.execute(f"CREATE TABLE {table} (n int); SET idle_in_transaction_session_timeout = 200")
    with raw.logged_in(server) as wire:
        wire.sendall(
            raw.query(f"SET idle_in_transaction_session_timeout = 500; BEGIN; INSERT INTO {table} VALUES (1)")
        )
        assert b"C25P03\0" in raw.until_closed(wire)
    # This connection was idle for as long, outside a transaction.
    assert db.execute(f"TABLE {table}").fetchall() == []


def test_message_size(server):
    with raw.logged_in(server) as wire:
        wire.sendall(b"Q" + struct.pack("!I", 257 * MIB))
        assert b"at most 256 MiB" in raw.until_closed(wire)


def test_a_login_message_is_small(server):
    with raw.connected(server) as wire:
        wire.settimeout(20)
        wire.sendall(struct.pack("!II", 100 * MIB, 3 << 16))
        assert raw.until_closed(wire)[:1] in (b"", b"E")


def test_statement_size(db):
    assert db.execute(f"SELECT length('{'x' * MIB}')").fetchall() == [(MIB,)]
    with pytest.raises(errors.ProgramLimitExceeded, match="16 MiB"):
        db.execute(f"SELECT '{'x' * 16 * MIB}'")


@pytest.mark.parametrize(
    ("nested", "usual", "beyond"),
    [
        (lambda depth: f"SELECT {'(' * depth}1{')' * depth}", 400, 501),
        (lambda depth: f"{'SELECT * FROM (' * depth}SELECT 1{') t' * depth}", 100, 501),
        (lambda depth: f"SELECT 1{' * 1' * depth}", 1000, 2001),
    ],
    ids=["parentheses", "subqueries", "operators"],
)
def test_nesting(db, nested, usual, beyond):
    assert db.execute(nested(usual)).fetchall() == [(1,)]
    with pytest.raises(errors.StatementTooComplex):
        db.execute(nested(beyond))


def test_pivot_columns(db):
    pivot = (
        "SELECT * FROM (SELECT n, n AS v FROM generate_series(1, {}) s (n)) t PIVOT (sum(v) FOR n IN (ANY))"
    )
    assert len(db.execute(pivot.format(366)).description) == 366
    with pytest.raises(errors.TooManyColumns, match="1600"):
        db.execute(pivot.format(1601))


def test_unpacked_size_of_a_compressed_file(server, db, table):
    # Frames may follow one another. A workbook is unpacked before it is parsed, which keeps this quick.
    (server.files / f"{table}.xlsx.zst").write_bytes(pa.compress(bytes(MIB), "zstd", asbytes=True) * 300)
    with pytest.raises(errors.ProgramLimitExceeded, match="500 times its size"):
        db.execute(f"SELECT * FROM read_xlsx('{table}.xlsx.zst')")


def test_unpacked_size_of_a_workbook(server, db, table):
    path = server.files / f"{table}.xlsx"
    path.write_bytes(WORKBOOK.read_bytes())
    with (
        zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as workbook,
        workbook.open("xl/pad.xml", "w") as pad,
    ):
        for _ in range(300):
            pad.write(b" " * MIB)
    with pytest.raises(errors.ProgramLimitExceeded, match="500 times its size"):
        db.execute(f"SELECT * FROM read_xlsx('{path.name}')")


def test_size_of_a_workbook(server, db, table):
    with (server.files / f"{table}.xlsx").open("wb") as sparse:
        sparse.truncate(513 * MIB)
    with pytest.raises(errors.ProgramLimitExceeded, match="workbook is too large"):
        db.execute(f"SELECT * FROM read_xlsx('{table}.xlsx')")
