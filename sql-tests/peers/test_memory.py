"""On five times `--memory-limit` of data, a statement spills or fails alone, and the server lives."""

import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from lakebench.server import Server
from mishaps.effort import MEMORY_MIB
from mishaps.process import memory, wait_until, warehouse

LIMIT = MEMORY_MIB << 20
CAP = 2 * LIMIT + (128 << 20)
NOTE_BYTES = 256
ROWS = 5 * LIMIT // NOTE_BYTES
NOTE = f"repeat(md5(n::text), {NOTE_BYTES // 32})"

pytestmark = pytest.mark.timeout(90 + 2 * MEMORY_MIB)


class Cap(threading.Thread):
    """Kills the server if it takes more memory than the cap, as a container would."""

    def __init__(self, server):
        super().__init__()
        self.server, self.peak, self.ended = server, 0, threading.Event()

    def run(self):
        while self.peak <= CAP and not self.ended.wait(0.005):
            self.peak = max(self.peak, memory(self.server))
        if self.peak > CAP:
            self.server.kill()


@pytest.fixture(scope="module")
def shared_server(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("memory")
    with Server(binary, folder / "server", folder, ["--memory-limit", f"{MEMORY_MIB}MiB"]) as server:
        with server.connect() as db:
            db.execute(f"CREATE TABLE big AS SELECT n, {NOTE} AS note FROM generate_series(1, {ROWS}) s (n)")
        yield server


def known_fault(reason):
    """See "Memory" in docs/safety.md. `--runxfail` runs such a test."""
    return pytest.mark.xfail(run=False, reason=reason)


@pytest.fixture(
    autouse=True,
    params=["free", pytest.param("capped", marks=known_fault("wide rows take the server past the cap"))],
)
def room(request, server):
    if request.param == "capped":
        cap = Cap(server)
        cap.start()
        yield
        cap.ended.set()
        cap.join()
        print(f"peak: {cap.peak >> 20} MiB")
        assert cap.peak <= CAP
    else:
        yield
    wait_until(lambda: not any(path.is_file() for path in (warehouse(server) / "scratch").rglob("*")))


@known_fault("it fails alone with 53200, while merging the sorted runs")
def test_a_sort_spills(db):
    last = max(range(1, ROWS + 1), key=lambda n: hashlib.md5(str(n).encode()).digest())
    assert db.execute(f"SELECT n FROM big ORDER BY note OFFSET {ROWS - 1}").fetchall() == [(last,)]


def test_an_aggregate_spills(db):
    sql = "SELECT count(*), sum(total) FROM (SELECT sum(n) AS total FROM big GROUP BY note) t"
    assert db.execute(sql).fetchall() == [(ROWS, ROWS * (ROWS + 1) // 2)]


def test_a_join_spills(db):
    sql = """
        SELECT count(*), count(a.n), count(b.n), count(*) FILTER (WHERE a.n = b.n)
        FROM (SELECT * FROM big WHERE n > 10) a FULL JOIN (SELECT * FROM big WHERE n <> 20) b USING (note)"""
    assert db.execute(sql).fetchall() == [(ROWS, ROWS - 10, ROWS - 1, ROWS - 11)]


def test_a_window_spills(db):
    sql = """
        SELECT count(*), sum(peers), min(length(note))
        FROM (SELECT note, count(*) OVER (PARTITION BY n % 1024) AS peers FROM big) t"""
    assert db.execute(sql).fetchall() == [(ROWS, ROWS * ROWS // 1024, NOTE_BYTES)]


def test_a_merge_spills(db):
    with db.transaction(force_rollback=True):
        merged = db.execute("""
            MERGE INTO big t USING big s ON t.note = s.note
            WHEN MATCHED THEN UPDATE SET n = -s.n""")
        assert merged.rowcount == ROWS
        assert db.execute("SELECT count(*), sum(-n) FROM big").fetchall() == [(ROWS, ROWS * (ROWS + 1) // 2)]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT length(string_agg(note, '')) FROM big",
        "SELECT max(note), max(peers) FROM (SELECT note, sum(n) OVER () AS peers FROM big) t",
    ],
    ids=["one_value", "one_partition"],
)
def test_what_cannot_spill_fails_alone(server, db, sql):
    with server.connect() as other, ThreadPoolExecutor() as threads:
        large = threads.submit(other.execute, sql)
        while not large.done():
            small = db.execute("SELECT n % 3 AS r FROM generate_series(1, 99) s (n) GROUP BY r ORDER BY r")
            assert small.fetchall() == [(0,), (1,), (2,)]
        assert isinstance(large.exception(), errors.OutOfMemory)
        assert other.execute("SELECT count(*) FROM big").fetchall() == [(ROWS,)]
