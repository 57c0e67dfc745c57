"""A warehouse's folder can be copied and opened elsewhere, and by later releases."""

import os
import shutil
import signal
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from lakebench.server import Server
from mishaps.process import pid, wait_until, warehouse
from mishaps.writers import Refreshes, Statements, Transactions


def copy(original, home):
    home.mkdir()
    subprocess.run(["cp", "-a", original, home / "warehouse"], check=True)


def contents(folder):
    """The lock names whichever process last tried the folder."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "lock"}


def is_frozen(process):
    threads = Path(f"/proc/{process}/task").glob("*/stat")
    return all(thread.read_text().rpartition(")")[2].split()[0] == "T" for thread in threads)


def test_a_copy_of_a_stopped_warehouse_stands_alone(binary, tmp_path):
    writers = [Statements(), Transactions(), Refreshes()]
    with Server(binary, tmp_path / "original", tmp_path) as original, original.connect() as db:
        for writer in writers:
            db.execute(writer.setup)
            writer.advance(db)
            writer.advance(db)
    copy(warehouse(original), tmp_path / "restored")
    shutil.rmtree(original.home)

    with Server(binary, tmp_path / "restored", tmp_path) as restored, restored.connect() as db:
        assert db.execute("SELECT n FROM entries VERSION AS OF 1").fetchall() == [(1,)]
        for writer in writers:
            writer.check(db)
            writer.advance(db)
            writer.check(db)
    assert not original.home.exists()


def test_a_snapshot_of_a_busy_warehouse_holds_whole_transactions(binary, tmp_path):
    writer, snapshots = Transactions(), {}

    def write(db):
        while len(snapshots) < 4:
            writer.advance(db)

    with ThreadPoolExecutor() as threads, Server(binary, tmp_path / "original", tmp_path) as original:
        db, process = original.connect(), pid(original)
        db.execute(writer.setup)
        writing = threads.submit(write, db)
        for number in range(4):
            wait_until(lambda number=number: writer.done > 2 * number)
            os.kill(process, signal.SIGSTOP)
            try:
                wait_until(lambda: is_frozen(process))
                copy(warehouse(original), tmp_path / str(number))
                snapshots[tmp_path / str(number)] = writer.done
            finally:
                os.kill(process, signal.SIGCONT)
        writing.result()
        db.close()

    for home, writer.done in snapshots.items():
        with Server(binary, home, tmp_path) as restored, restored.connect() as db:
            writer.check(db, in_doubt=True)


def test_an_old_catalog_does_not_take_newer_tables_for_litter(binary, tmp_path):
    server = Server(binary, tmp_path / "server", tmp_path)
    with server:
        pass
    copy(warehouse(server), tmp_path / "backup")
    with server, server.connect() as db:
        db.execute("CREATE TABLE later AS SELECT 1 AS n")
    for file in warehouse(server).glob("catalog.db*"):
        file.unlink()
    for file in (tmp_path / "backup" / "warehouse").glob("catalog.db*"):
        shutil.copy(file, warehouse(server))

    before = contents(warehouse(server) / "tables")
    with pytest.raises(RuntimeError, match="is newer than the catalog"):
        server.start()
    assert contents(warehouse(server) / "tables") == before


def test_a_newer_format_is_refused_untouched(binary, tmp_path):
    server = Server(binary, tmp_path / "server", tmp_path)
    with server, server.connect() as db:
        db.execute("CREATE TABLE t AS SELECT 1 AS n")
    with closing(sqlite3.connect(warehouse(server) / "catalog.db")) as catalog:
        catalog.execute("PRAGMA user_version = 999")
    (warehouse(server) / "scratch" / "of_the_newer_release").write_text("kept")

    before = contents(warehouse(server))
    with pytest.raises(RuntimeError, match="format 999"):
        server.start()
    assert contents(warehouse(server)) == before
