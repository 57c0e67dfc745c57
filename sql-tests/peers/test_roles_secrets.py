"""What the warehouse's folder gives away, and to whom."""

import os
import re
import stat
import subprocess
from pathlib import Path

import psycopg
import pytest

from lakebench.server import Server
from website import Reply, Website

SECRET = "Bearer hunter2"


def create_connection(server: Server, site: Website) -> str:
    """Gives a query that needs its secret."""
    with server.connect() as db:
        db.execute(f"CREATE CONNECTION web FOR '{site.url}' WITH (header_authorization = '{SECRET}')")
    url = site.serve("/a.csv", Reply(b"n\n1\n"))
    return f"SELECT * FROM read_csv('{url}')"


def check_is_sent(server: Server, site: Website, query: str) -> None:
    site.requests.clear()
    with server.connect() as db:
        assert db.execute(query).fetchall() == [(1,)]
    assert site.requests[0].headers["authorization"] == SECRET


def holders(folder: Path, text: bytes) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file() and text in path.read_bytes()]


def test_a_secret_is_encrypted_under_a_key_in_the_warehouse(binary, tmp_path, site):
    server = Server(binary, tmp_path / "home", tmp_path)
    with server:
        query = create_connection(server, site)
        assert holders(server.home, site.url.encode())
        assert not holders(server.home, b"hunter2")
    with server:
        check_is_sent(server, site, query)
    (server.home / "warehouse" / "encryption.key").unlink()
    with server, server.connect() as db:
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="cannot be decrypted"):
            db.execute(query)
        db.execute("DROP CONNECTION web")
        check_is_sent(server, site, create_connection(server, site))


def test_a_key_from_the_environment_is_never_stored(binary, tmp_path, site):
    home, key = tmp_path / "home", "5a" * 32
    with Server(binary, home, tmp_path, LAKEWIRE_ENCRYPTION_KEY=key) as server:
        query = create_connection(server, site)
    assert not (home / "warehouse" / "encryption.key").exists()
    assert not holders(home, key.encode())
    other = Server(binary, home, tmp_path, LAKEWIRE_ENCRYPTION_KEY="a5" * 32)
    with other, other.connect() as db, pytest.raises(psycopg.Error, match="cannot be decrypted"):
        db.execute(query)
    with server:
        check_is_sent(server, site, query)
    with pytest.raises(RuntimeError, match="64 hexadecimal digits"):
        Server(binary, home, tmp_path, LAKEWIRE_ENCRYPTION_KEY="short").start()


@pytest.mark.parametrize("is_shared", [False, True])
def test_the_warehouse_is_private_whatever_the_umask(binary, tmp_path, site, is_shared):
    """A folder that already holds other things keeps its own permissions."""
    warehouse = tmp_path / "home" / "warehouse"
    if is_shared:
        warehouse.mkdir(parents=True)
        (warehouse / "notes").touch(mode=0o600)
    umask = os.umask(0)
    try:
        with Server(binary, tmp_path / "home", tmp_path) as server, server.connect() as db:
            create_connection(server, site)
            db.execute("CREATE TABLE t AS SELECT 1 AS n")
            paths = [*warehouse.iterdir(), *([] if is_shared else [warehouse])]
            modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in paths}
    finally:
        os.umask(umask)
    assert {"catalog.db", "encryption.key", "tables", "scratch"} <= modes.keys()
    assert {name: oct(mode) for name, mode in modes.items() if mode & 0o077} == {}


def test_the_folders_owner_resets_the_password_of_admin(binary, tmp_path):
    warehouse = tmp_path / "home" / "warehouse"
    with Server(binary, tmp_path / "home", tmp_path) as server, server.connect() as db:
        db.execute("ALTER ROLE admin PASSWORD 'forgotten'")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LAKEWIRE_")}
    reset = [binary, "reset-password", "--warehouse", warehouse]
    shown = subprocess.run(reset, env=environment, capture_output=True, text=True, check=True)
    [password] = re.findall(r"Password for admin: (\w+)", shown.stdout + shown.stderr)
    assert not holders(warehouse, password.encode())

    serve = [binary, "serve", "--warehouse", warehouse, "--port", "0", "--http-port", "0"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(serve, env=environment, cwd=tmp_path, text=True, **output) as process:
        try:
            url = next(found[0] for line in process.stdout if (found := re.search(r"postgresql://\S+", line)))
            psycopg.connect(url, password=password).close()
            with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
                psycopg.connect(url, password="forgotten")
        finally:
            process.terminate()
