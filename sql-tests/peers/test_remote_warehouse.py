"""A warehouse whose own tables are on Azure Blob Storage or S3."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pyarrow as pa
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake

from lakebench.server import Connection, Server
from stores import Bucket
from website import Reply, Website, as_proxy


@pytest.fixture
def lakehouse(binary: Path, tmp_path: Path, bucket: Bucket) -> Server:
    return Server(
        binary, tmp_path / "server", tmp_path, ["--storage", f"{bucket.url}/lake"], **bucket.store.variables
    )


def location(db: Connection) -> str:
    [(found,)] = db.execute("SELECT location FROM sys.tables WHERE table_name = 't'").fetchall()
    return str(found)


def read_with_deltalake(url: str, bucket: Bucket, query: str) -> list[tuple[object, ...]]:
    builder = QueryBuilder().register("t", DeltaTable(url, storage_options=bucket.delta_options))
    return [tuple(row.values()) for row in pa.table(builder.execute(query).read_all()).to_pylist()]


def refusal(binary: Path, warehouse: Path, storage: str, variables: dict[str, str]) -> str:
    options = ["--warehouse", str(warehouse), "--storage", storage, "-c", "SELECT 1"]
    done = subprocess.run(
        [binary, "run", *options], env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode != 0
    return done.stderr


def test_changes_last_and_others_read_them(lakehouse: Server, bucket: Bucket) -> None:
    query, expected = "SELECT id, note FROM t ORDER BY id", [(1, "merged"), (2, "updated"), (4, "merged")]
    with lakehouse, lakehouse.connect() as db:
        db.execute("CREATE TABLE t (id bigint, note text) WITH ('delta.checkpointInterval' = '2')")
        db.execute("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
        db.execute("UPDATE t SET note = 'updated' WHERE id = 2")
        db.execute("DELETE FROM t WHERE id = 3")
        db.execute(
            "MERGE INTO t USING (VALUES (1, 'merged'), (4, 'merged')) s (id, note) ON t.id = s.id "
            "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
        )
        db.execute("OPTIMIZE t")
        url = location(db)
        assert url.startswith(f"{bucket.url}/lake/t-")
        assert read_with_deltalake(url, bucket, query) == expected
    assert not list(lakehouse.home.rglob("*.parquet"))

    lakehouse.options = []
    with lakehouse, lakehouse.connect() as db:
        assert db.execute(query).fetchall() == expected, "the storage is remembered"
        assert db.execute("SELECT count(*) FROM t VERSION AS OF 1").fetchall() == [(3,)]
        db.execute("DROP TABLE t")
    assert bucket.keys() == ["lake/.owner"]


def test_a_large_file_goes_up_in_parts_and_outlives_a_crash(lakehouse: Server, bucket: Bucket) -> None:
    query = "SELECT count(DISTINCT a) FROM t"
    with lakehouse:
        with lakehouse.connect() as db:
            hashes = "md5(n::text) AS a, md5((-n)::text) AS b"
            db.execute(f"CREATE TABLE t AS SELECT {hashes} FROM generate_series(1, 400000) AS g (n)")
        lakehouse.kill()
        lakehouse.start()
        with lakehouse.connect() as db:
            assert (
                db.execute(query).fetchall()
                == read_with_deltalake(location(db), bucket, query)
                == [(400000,)]
            )


def test_racing_writers_lose_no_commit(lakehouse: Server, db: Connection, table: str, bucket: Bucket) -> None:
    """The owner, a second server and deltalake append to one table at once."""
    with lakehouse, lakehouse.connect() as owner:
        owner.execute("CREATE TABLE t (id bigint)")
        url = location(owner)
        db.execute(bucket.connection())
        db.execute(f"CREATE TABLE {table} LOCATION '{url}'")

        def insert(writer: Connection, name: str, ids: range) -> None:
            for id in ids:
                writer.execute(f"INSERT INTO {name} VALUES ({id})")

        with ThreadPoolExecutor() as pool:
            rivals = [
                pool.submit(insert, owner, "t", range(10)),
                pool.submit(insert, db, table, range(10, 20)),
            ]
            for id in range(20, 25):
                write_deltalake(
                    url, pa.table({"id": [id]}), mode="append", storage_options=bucket.delta_options
                )
            for rival in rivals:
                rival.result()
        db.execute(f"DROP TABLE {table}")
        query, expected = "SELECT id FROM t ORDER BY id", [(id,) for id in range(25)]
        assert owner.execute(query).fetchall() == read_with_deltalake(url, bucket, query) == expected


def test_storage_has_one_owner_and_stays_put(
    binary: Path, tmp_path: Path, lakehouse: Server, bucket: Bucket
) -> None:
    with lakehouse, lakehouse.connect() as db:
        db.execute("CREATE TABLE t AS SELECT 1 AS id")
        db.execute(bucket.connection())
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="warehouse's storage"):
            db.execute(f"COPY t TO '{bucket.url}/lake/t.csv'")
    bucket.put("theirs/reports-1/a.csv", b"id\n1\n")
    before, variables = bucket.keys(), bucket.store.variables
    for taken in ("lake", "theirs"):
        assert "is not empty" in refusal(binary, tmp_path / taken, f"{bucket.url}/{taken}", variables)
    assert "cannot move" in refusal(binary, lakehouse.home / "warehouse", f"{bucket.url}/other", variables)
    assert bucket.keys() == before


def test_a_store_that_ignores_conditions_is_refused(binary: Path, tmp_path: Path, site: Website) -> None:
    site.serve("*", Reply(b"<ListBucketResult></ListBucketResult>", headers={"ETag": '"1"'}))
    variables = {"LAKEWIRE_STORAGE_ENDPOINT": site.url, **as_proxy(site)}
    assert "ignores conditional writes" in refusal(binary, tmp_path / "warehouse", "s3://lax/lake", variables)
