"""Files and Delta tables on Azure Blob Storage and S3, through connections."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

import website
from lakebench.server import Connection, Server
from shared import SHARED, needs_shared
from stores import ACCOUNT, Bucket, Store, account_sas
from test_scenarios import expected_rows, psql, read_scenario
from website import Reply, Website

CSV = b"id,qty\n1,10\n2,20\n"
DATA = SHARED / "data" / "scenarios"
OBJECT_HEADERS = {"ETag": '"1"', "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}


@pytest.fixture
def server(binary: Path, tmp_path: Path) -> Iterator[Server]:
    """Whatever a fault sent beyond loopback would end at a proxy, and fail the test."""
    with website.running() as dead_end:
        with Server(binary, tmp_path / "server", tmp_path, **website.as_proxy(dead_end)) as server:
            yield server
        assert not dead_end.requests


def total(db: Connection, source: str) -> int:
    [(found,)] = db.execute(f"SELECT sum(qty) FROM {source}").fetchall()
    return int(found)


def check_scenario(server: Server, name: str, base: str, setup: str = "") -> None:
    statements, expected_file, query = read_scenario(name)
    statements, paths = re.subn(f"'{name}/", f"'{base}/{name}/", statements)
    assert paths > 0
    assert psql(server, f"{setup};\n{statements}", query) == expected_rows(expected_file)


@needs_shared
def test_energy_from_a_store(server: Server, bucket: Bucket) -> None:
    bucket.upload(DATA / "energy", "energy")
    check_scenario(server, "energy", bucket.url, bucket.connection())


@needs_shared
def test_trips_from_a_growing_folder(server: Server, bucket: Bucket) -> None:
    bucket.upload(DATA / "trips" / "folder", "trips/folder")
    check_scenario(server, "trips", bucket.url, bucket.connection())
    bucket.upload(DATA / "trips" / "arrives_later", "trips/folder")
    refreshed = psql(server, "REFRESH DATAFLOW trips;", read_scenario("trips")[2])
    assert refreshed == expected_rows("trips/expected_by_month_after_new_file.csv")


@needs_shared
@pytest.mark.parametrize("name", ["sales", "adventureworks", "products"])
def test_scenario_from_the_web(server: Server, site: Website, name: str) -> None:
    for file in filter(Path.is_file, (DATA / name).iterdir()):
        site.serve(f"/{name}/{file.name}", Reply(file.read_bytes()))
    check_scenario(server, name, site.url)


def test_folders_and_globs(db: Connection, bucket: Bucket) -> None:
    db.execute(bucket.connection())
    wanted = ["sales/year=2023/a b.csv", "sales/year=2024/[1].csv"]
    for key in [*wanted, "sales/_temporary/c.csv", "sales/.d.csv", "sales2/e.csv"]:
        bucket.put(key, CSV)
    query = f"SELECT DISTINCT year, filename FROM read_csv('{bucket.url}/sales', filename => true) ORDER BY 1"
    assert db.execute(query).fetchall() == [
        (2023, f"{bucket.url}/{wanted[0]}"),
        (2024, f"{bucket.url}/{wanted[1]}"),
    ]
    for path, files in [
        ("sales/", 2),
        ("sales*/**/*.csv", 3),
        ("sales/year=202[3]/a?b.csv", 1),
        (wanted[1], 1),
    ]:
        assert total(db, f"read_csv('{bucket.url}/{path}')") == 30 * files, path
    with pytest.raises(psycopg.errors.UndefinedFile, match=f"{bucket.url}/sale"):
        total(db, f"read_csv('{bucket.url}/sale')")


def test_a_file_saved_again_within_a_second_is_seen(db: Connection, table: str, bucket: Bucket) -> None:
    def save(qty: int) -> None:
        parquet = io.BytesIO()
        pq.write_table(pa.table({"qty": [qty]}), parquet)
        bucket.put("a.parquet", parquet.getvalue())

    db.execute(bucket.connection())
    save(0)
    step = f"SELECT * FROM read_parquet('{bucket.url}/a.parquet') WHERE qty >= 0"
    db.execute(f"CREATE DATAFLOW {table} AS step AS ({step}) INTO {table}")
    for qty in range(1, 5):
        save(qty)
        db.execute(f"REFRESH DATAFLOW {table}")
        assert total(db, table) == qty


def test_the_longest_prefix_gives_the_credentials(server: Server, db: Connection, bucket: Bucket) -> None:
    wrong = "d3Jvbmd3cm9uZ3dyb25n"
    key = next(name for name, value in bucket.store.options.items() if value == bucket.store.secret)
    db.execute(bucket.connection(**{key: wrong}))
    db.execute(bucket.connection("open", f"{bucket.name}_open"))
    bucket.put("open/a.csv", CSV)
    bucket.put("opened/a.csv", CSV)
    assert total(db, f"read_csv('{bucket.url}/open/a.csv')") == 30
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match=f'connection "{bucket.name}"') as failure:
        total(db, f"read_csv('{bucket.url}/opened/a.csv')")
    assert f"{bucket.url}/opened/a.csv" in str(failure.value)
    assert wrong not in f"{failure.value} {server.log.read_text()}"


def test_a_delta_table_is_read_and_written_in_place(db: Connection, table: str, bucket: Bucket) -> None:
    url, options = f"{bucket.url}/their/table", bucket.delta_options
    for qty in (1, 2):
        rows = pa.table({"qty": [qty], "region": ["north west"]})
        write_deltalake(url, rows, mode="append", partition_by=["region"], storage_options=options)
    db.execute(bucket.connection())
    assert total(db, f"read_delta('{url}', version => 0)") == 1
    db.execute(f"CREATE TABLE {table} LOCATION '{url}'")
    db.execute(f"INSERT INTO {table} VALUES (4, 'south east')")
    assert total(db, table) == total(db, f"read_delta('{url}')") == 7
    assert sorted(
        DeltaTable(url, storage_options=options).to_pyarrow_table(engine="datafusion")["qty"].to_pylist()
    ) == [1, 2, 4]

    # The table must not go on with the credentials that first opened it.
    key = next(name for name, value in bucket.store.options.items() if value == bucket.store.secret)
    db.execute(bucket.connection(**{key: "d3Jvbmc="}))
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        total(db, table)
    db.execute(bucket.connection())
    before = bucket.keys()
    db.execute(f"DROP TABLE {table}")
    assert bucket.keys() == before


def test_copy_writes_to_a_store(db: Connection, bucket: Bucket) -> None:
    db.execute(bucket.connection())
    db.execute(f"COPY (SELECT 5 AS qty) TO '{bucket.url}/out/a.parquet'")
    assert pq.read_table(f"{bucket.name}/out/a.parquet", filesystem=bucket.store.files).to_pylist() == [
        {"qty": 5}
    ]


def test_a_sas_serves_every_spelling_and_is_never_shown(server: Server, db: Connection, azure: Store) -> None:
    bucket, sas = azure.bucket(), account_sas(azure, "rl")
    bucket.put("raw files/a.csv", CSV)
    options = f"account_name = '{ACCOUNT}', sas_token = '?{sas}', endpoint = '{azure.options['endpoint']}'"
    db.execute(f"CREATE CONNECTION {bucket.name} FOR '{bucket.url}' WITH ({options})")
    for url in [
        f"{bucket.url}/raw files",
        f"abfss://{bucket.name}@{ACCOUNT}.dfs.core.windows.net/raw files/a.csv",
        f"https://{ACCOUNT}.dfs.core.windows.net/{bucket.name}/raw%20files/",
        f"https://{ACCOUNT}.blob.core.windows.net/{bucket.name}/raw%20files/a.csv?{sas}",
    ]:
        assert total(db, f"read_csv('{url}')") == 30, url
    with pytest.raises(psycopg.errors.InsufficientPrivilege) as failure:
        db.execute(f"COPY (SELECT 1) TO '{bucket.url}/a.csv'")
    assert "sig=" not in f"{failure.value} {server.log.read_text()}"


def test_a_service_principal_logs_in(db: Connection, table: str, site: Website) -> None:
    token = json.dumps({"access_token": "granted", "expires_in": 3600})
    site.serve("/tenant/oauth2/v2.0/token", Reply(token.encode()))
    site.serve("/principal/a.csv", Reply(CSV, headers=OBJECT_HEADERS))
    login = (
        f"tenant_id = 'tenant', client_id = 'app', client_secret = 'secret', authority_host = '{site.url}'"
    )
    place = f"account_name = '{ACCOUNT}', endpoint = '{site.url}'"
    db.execute(f"CREATE CONNECTION {table} FOR 'az://principal' WITH ({login}, {place})")
    assert db.execute("SELECT size FROM list_files('az://principal/a.csv')").fetchall() == [(len(CSV),)]
    assert site.requests[-1].headers["authorization"] == "Bearer granted"


@pytest.mark.parametrize(
    ("scheme", "options"), [("az", "account_name = 'acme', endpoint"), ("s3", "endpoint"), ("gs", "base_url")]
)
def test_without_credentials_requests_go_unsigned(
    db: Connection, table: str, site: Website, scheme: str, options: str
) -> None:
    site.serve("/public/a.csv", Reply(CSV, headers=OBJECT_HEADERS))
    db.execute(f"CREATE CONNECTION {table} FOR '{scheme}://public' WITH ({options} = '{site.url}')")
    assert db.execute(f"SELECT size FROM list_files('{scheme}://public/a.csv')").fetchall() == [(len(CSV),)]
    assert not any("authorization" in request.headers for request in site.requests)


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("'s3://b' WITH (secret_key = 'hunter2')", "secret_access_key"),
        ("'s3://id:hunter2@b'", "must not hold credentials"),
        ("'https://127.0.0.1/?key=hunter2'", "must not hold credentials"),
        ("'postgresql://etl:hunter2@127.0.0.1/erp'", "must not hold credentials"),
        ("'gs://b' WITH (service_account = 'hunter2.json')", "the server's own files"),
        ("'data/folder'", "az://"),
    ],
)
def test_a_bad_connection_says_what_would_help(db: Connection, definition: str, message: str) -> None:
    with pytest.raises(psycopg.Error, match=message) as failure:
        db.execute(f"CREATE CONNECTION bad FOR {definition}")
    assert "hunter2" not in str(failure.value)
