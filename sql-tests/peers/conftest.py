"""Checks the real binary against other engines and drivers.

    LAKEWIRE_BINARY=target/debug/lakewire pytest sql-tests/peers

Some tests are skipped without the folder LAKEWIRE_SHARED (by default `shared`, beside the repository).
"""

import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import pytest

from lakebench.server import Connection, Server

pytest.register_assert_rewrite("readers")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--seed", type=int, default=1, help="seed of the random statements")
    parser.addoption("--steps", type=int, default=40, help="random statements for each kind of table")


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
