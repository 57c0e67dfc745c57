"""Each storage operation of a commit goes wrong in turn. What the client is told is what the tables hold."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from psycopg import errors

from lakebench.server import Server, table_location
from mishaps.disk import Disk, Mishap, Operation
from mishaps.process import crash_and_restart, wait_until
from mishaps.proxy import Spoiling, in_front_of
from mishaps.writers import Refreshes, Statements, Transactions, leaves_doubt, litter
from readers import assert_all_read

PASSING_MISHAPS = [Mishap.FAILS, Mishap.TIMES_OUT, Mishap.FILLS]


def named(value):
    return getattr(value, "__name__", None) or value.name.lower()


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    return Disk(tmp_path_factory.mktemp("disk"))


@pytest.fixture
def server(binary, tmp_path, disk):
    with Server(binary, tmp_path / "server", tmp_path, **disk.variables) as server:
        yield server


def each_operation(disk):
    """Counts until a step ends before its mishap."""
    struck = set()
    for at in itertools.count(1):
        yield at
        if not disk.struck:
            break
        struck.add(disk.struck)
    assert struck >= {Operation.WRITE, Operation.SYNC_DATA, Operation.SYNC, Operation.LINK}


@pytest.mark.parametrize("mishap", PASSING_MISHAPS, ids=named)
@pytest.mark.parametrize("kind", [Statements, Transactions, Refreshes], ids=named)
def test_the_server_carries_on(db, disk, kind, mishap):
    writer, codes = kind(), set()
    db.execute(writer.setup)
    for at in each_operation(disk):
        with disk.planned(mishap, at):
            error = writer.attempt(db)
            writer.check(db, leaves_doubt(error))
        codes.add(error and error.sqlstate)
    writer.advance(db)
    writer.check(db)
    assert ("53100" if mishap is Mishap.FILLS else "58030") in codes
    assert codes <= {None, "53100", "58030", "40003"}


@pytest.mark.parametrize("mishap", [Mishap.TIMES_OUT, Mishap.FILLS, Mishap.KILLS], ids=named)
def test_a_restart_keeps_to_what_the_client_was_told(server, db, disk, mishap):
    writer = Transactions()
    db.execute(writer.setup)
    for at in each_operation(disk):
        with server.connect() as db, disk.planned(mishap, at):
            error = writer.attempt(db)
            server.kill()
        server.start()
        with server.connect() as db:
            writer.check(db, leaves_doubt(error))

    server.variables["LAKEWIRE_MAINTENANCE_SECONDS"] = "0.1"
    crash_and_restart(server)
    with server.connect() as db:
        wait_until(lambda: not litter(server, db))
        assert_all_read(db, "entries", [(n + 1,) for n in range(writer.done)])


@pytest.mark.parametrize("operation", [Operation.SYNC_DATA, Operation.SYNC], ids=named)
@pytest.mark.parametrize("at", [1, 2], ids=["data", "log"])
def test_a_failed_sync_is_not_acknowledged(db, disk, operation, at):
    db.execute("CREATE TABLE t (n bigint)")
    with disk.planned(Mishap.FAILS, at, operation), pytest.raises(errors.IoError):
        db.execute("INSERT INTO t VALUES (1)")
    db.execute("INSERT INTO t VALUES (2)")
    assert_all_read(db, "t", [(2,)])


def race_for_the_second_table(db, disk, outside_write):
    """Lets an outside writer in when a commit has written one table's log and not yet the other's."""
    db.execute("CREATE TABLE a AS SELECT 1::bigint AS n; CREATE TABLE b AS SELECT 1::bigint AS n")
    folders = {table: table_location(db, table) for table in "ab"}
    with ThreadPoolExecutor() as threads, disk.planned(Mishap.STALLS, 2, Operation.LINK):
        commit = threads.submit(db.execute, "BEGIN; UPDATE a SET n = 2; UPDATE b SET n = 2; COMMIT")
        wait_until(lambda: disk.struck)
        second, first = sorted(folders, key=lambda table: DeltaTable(folders[table]).version())
        assert DeltaTable(folders[first]).version() == DeltaTable(folders[second]).version() + 1
        outside_write(folders[second])
    return commit.exception(), first, second


def test_a_race_lost_to_an_append_is_run_again(db, disk):
    error, first, second = race_for_the_second_table(
        db, disk, lambda folder: write_deltalake(folder, pa.table({"n": [7]}), mode="append")
    )
    assert error is None
    assert_all_read(db, first, [(2,)])
    assert_all_read(db, second, [(2,), (7,)])


def test_a_race_lost_to_a_conflict_undoes_the_other_table(server, db, disk):
    error, first, second = race_for_the_second_table(
        db, disk, lambda folder: DeltaTable(folder).update({"n": "7"})
    )
    assert isinstance(error, errors.SerializationFailure)
    assert db.execute(f"TABLE {first}").fetchall() == [(1,)]
    crash_and_restart(server)
    with server.connect() as db:
        assert_all_read(db, first, [(1,)])
        assert_all_read(db, second, [(7,)])


@pytest.mark.parametrize("spoiling", Spoiling, ids=named)
def test_each_write_to_an_object_store_is_spoiled_in_turn(binary, tmp_path, s3, spoiling):
    writer, struck, storage = Transactions(), [], ["--storage", f"{s3.bucket().url}/lake"]
    with in_front_of(s3.options["endpoint_url"]) as proxy:
        variables = s3.variables | {"AWS_ENDPOINT_URL": proxy.url}
        with Server(binary, tmp_path / "server", tmp_path, storage, **variables) as server:
            with server.connect() as db:
                db.execute(writer.setup)
                for at in itertools.count(1):
                    with proxy.planned(spoiling, at):
                        error = writer.attempt(db)
                    writer.check(db)
                    if not proxy.struck:
                        break
                    struck.append(proxy.struck)
                    assert (error is not None) == (spoiling is Spoiling.REFUSED), (proxy.struck, error)
            crash_and_restart(server)
            with server.connect() as db:
                writer.check(db)
    assert sum(path.endswith(".json") for path in struck) == 3
