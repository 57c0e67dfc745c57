"""`strace` shows that data, log and folders are synced, in that order, before a commit is acknowledged."""

import re
import subprocess

import pytest

from lakebench.server import Server
from mishaps.process import pid

CALLS = "fsync,fdatasync,rename,renameat,renameat2,linkat,write,writev,sendto,sendmsg"
EVENTS = {
    "log synced": r"fdatasync\(.*/_delta_log/[^/]*\.tmp>",
    "log named": r"linkat\(.*/_delta_log/\d+\.json",
    "log folder synced": r"fsync\(.*/_delta_log>",
    "data synced": r"fdatasync\(.*\.tmp>",
    "data named": r"(rename|link)\w*\(.*\.parquet",
    "table folder synced": r"fsync\(.*/tables/[^/]+>",
    "tables synced": r"fsync\(.*/tables>",
    "journal synced": r"sync\(.*/catalog\.db-wal>",
    "acknowledged": r"socket:.*Z\\0\\0\\0\\5I",
}
DATA = ["data synced", "data named", "table folder synced"]
LOG = ["log synced", "log named", "log folder synced"]


@pytest.fixture
def server(binary, tmp_path):
    with Server(binary, tmp_path / "server", tmp_path) as server:
        yield server


def events_of(server, db, sql):
    """In the order in which the calls returned."""
    trace = server.home / "trace"
    options = ["--follow-forks", "--decode-fds=path", "--successful-only", "--string-limit=400"]
    command = ["strace", *options, f"--trace={CALLS}", f"--output={trace}", f"--attach={pid(server)}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as strace:
        try:
            assert "attached" in strace.stderr.readline()
            db.execute(sql)
            # So that the acknowledgement's own call has been recorded.
            db.execute("")
        finally:
            strace.terminate()
    lines = trace.read_text().splitlines()
    found = (next((name for name, call in EVENTS.items() if re.search(call, line)), None) for line in lines)
    events = list(filter(None, found))
    return events[: events.index("acknowledged")]


def test_one_table(server, db):
    db.execute("CREATE TABLE t (n int)")
    assert events_of(server, db, "INSERT INTO t VALUES (1)") == [*DATA, *LOG]


def test_two_tables_go_through_the_journal(server, db):
    db.execute("CREATE TABLE a (n int); CREATE TABLE b (n int)")
    events = events_of(server, db, "BEGIN; INSERT INTO a VALUES (1); INSERT INTO b VALUES (1); COMMIT")
    assert events == [*DATA, *DATA, "journal synced", *LOG, *LOG]


def test_new_folders_are_synced_too(server, db):
    events = events_of(server, db, "CREATE TABLE t AS SELECT 1 AS n")
    assert events == ["tables synced", *DATA, "journal synced", "table folder synced", *LOG]
