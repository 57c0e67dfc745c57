"""SIGTERM lets transactions end for a while, and cancels those that remain."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import errors

from lakebench.server import Server
from mishaps import raw
from mishaps.loads import ENDLESS
from mishaps.process import pid, wait_for_work, wait_until


def test_an_open_transaction_may_finish_and_no_other_may_begin(binary, tmp_path):
    server = Server(binary, tmp_path / "server", tmp_path, ["--drain-timeout", "1h"])
    with server, server.connect() as db, raw.logged_in(server) as idle:
        db.execute("CREATE TABLE t (n int)")
        db.execute("BEGIN; INSERT INTO t VALUES (1)")
        os.kill(pid(server), signal.SIGTERM)
        assert b"C57P01\0" in raw.until_closed(idle)
        with pytest.raises(psycopg.OperationalError):
            server.connect()
        db.execute("INSERT INTO t VALUES (2)")
        db.execute("COMMIT")
        wait_until(lambda: not server.running)
    with server, server.connect() as db:
        assert db.execute("SELECT n FROM t ORDER BY n").fetchall() == [(1,), (2,)]


def test_what_outlasts_the_drain_is_cancelled_and_leaves_nothing(binary, tmp_path):
    server = Server(binary, tmp_path / "server", tmp_path, ["--drain-timeout", "300ms"])
    with ThreadPoolExecutor() as threads, server, server.connect() as db, server.connect() as forgetful:
        db.execute("CREATE TABLE t (n bigint)")
        forgetful.execute("BEGIN; INSERT INTO t VALUES (1)")
        running = threads.submit(db.execute, f"INSERT INTO t VALUES (2); INSERT INTO t {ENDLESS}")
        wait_for_work(server, 0.5)
        server.stop()
        assert isinstance(running.exception(), errors.AdminShutdown)
        assert "did not end in time" not in server.log.read_text()
        forgetful.close()
    with server, server.connect() as db:
        assert db.execute("TABLE t").fetchall() == []
