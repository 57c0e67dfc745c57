"""Checks the real binary against other engines and drivers.

    LAKEWIRE_BINARY=target/debug/lakewire pytest sql-tests/peers

Some tests are skipped without the folder LAKEWIRE_SHARED (by default `shared`, beside the repository).
"""

import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import psycopg
import pytest

import stores
import website
from lakebench.postgres import running
from lakebench.server import Connection, Server

pytest.register_assert_rewrite("readers")
stores.forget_real_clouds()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--seed", type=int, default=1, help="seed of the random statements")
    parser.addoption("--steps", type=int, default=40, help="random statements for each kind of table")
    parser.addoption("--queries", type=int, default=500, help="random queries to compare with PostgreSQL")


@pytest.fixture(scope="session")
def binary() -> Path:
    path = Path(os.environ.get("LAKEWIRE_BINARY", ""))
    if not path.is_file():
        pytest.exit("set LAKEWIRE_BINARY to the path of the lakewire binary", returncode=2)
    return path.resolve()


@pytest.fixture(scope="session")
def shared_server(binary: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    with Server(binary, tmp_path_factory.mktemp("server"), tmp_path_factory.mktemp("files")) as server:
        yield server


@pytest.fixture
def server(shared_server: Server) -> Iterator[Server]:
    yield shared_server
    if not shared_server.running:
        log = shared_server.log.read_text(errors="replace")
        # So that a crash fails only the test that caused it.
        shared_server.start()
        pytest.fail(f"the server exited:\n{log[-4000:]}")


@pytest.fixture
def db(server: Server) -> Iterator[Connection]:
    with server.connect() as connection:
        yield connection


@pytest.fixture
def table() -> str:
    """A name that no other test uses."""
    return f"t_{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="session")
def postgres_url() -> Iterator[str]:
    with running() as url:
        yield url


@pytest.fixture
def postgres(postgres_url: str) -> Iterator[Connection]:
    """An empty database of a real PostgreSQL, in the C collation and UTC."""
    name = f"d_{uuid.uuid4().hex[:8]}"
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    options = "-c TimeZone=UTC -c jit=off"
    with psycopg.connect(postgres_url, dbname=name, options=options, autocommit=True) as connection:
        yield connection


@pytest.fixture(scope="session")
def azure(tmp_path_factory: pytest.TempPathFactory) -> Iterator[stores.Store]:
    with stores.azurite(tmp_path_factory.mktemp("azurite")) as store:
        yield store


@pytest.fixture(scope="session")
def s3(tmp_path_factory: pytest.TempPathFactory) -> Iterator[stores.Store]:
    with stores.minio(tmp_path_factory.mktemp("minio")) as store:
        yield store


@pytest.fixture(params=["azure", "s3"])
def bucket(request: pytest.FixtureRequest) -> stores.Bucket:
    """An empty container or bucket, in each store in turn."""
    store: stores.Store = request.getfixturevalue(request.param)
    return store.bucket()


@pytest.fixture
def site() -> Iterator[website.Website]:
    with website.running() as running_site:
        yield running_site
