"""TLS, as libpq and `lakewire run --url` meet it."""

import stat
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path

import psycopg
import pytest

from lakebench.server import Server


def make_certificate(folder: Path, name: str) -> tuple[Path, Path]:
    """A self-signed one for the address 127.0.0.1 alone, and its key."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1", "-subj", f"/CN={name}"]
    rest = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", str(certificate), "-keyout", str(key)]
    subprocess.run(["openssl", *request, *rest], check=True, capture_output=True)
    return certificate, key


def new_server(binary: Path, home: Path, *options: str) -> Server:
    (home / "files").mkdir()
    return Server(binary, home, home / "files", options)


@pytest.fixture(scope="module")
def strict(binary: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    """Set up as a server beyond loopback is by default."""
    with new_server(binary, tmp_path_factory.mktemp("strict"), "--require-tls") as server:
        yield server


def generated(server: Server, file: str = "cert.pem") -> Path:
    return server.home / "warehouse" / "tls" / file


def is_encrypted(url: str) -> bool:
    with psycopg.connect(url) as db:
        assert db.execute("SELECT 1").fetchall() == [(1,)]
        return db.pgconn.ssl_in_use


def run(binary: Path, url: str) -> str:
    """The result of a query, or else the error."""
    command = [str(binary), "run", "--url", url, "--format", "csv", "-c", "SELECT 42 AS answer"]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.stderr if done.returncode else done.stdout.split()[-1]


def test_loopback_has_none_by_default(binary: Path, server: Server) -> None:
    assert not is_encrypted(server.url)
    assert not generated(server).exists()
    assert "does not offer TLS" in run(binary, f"{server.url}?sslmode=require")


def test_a_client_without_it_is_refused(binary: Path, strict: Server) -> None:
    with pytest.raises(psycopg.OperationalError, match="requires TLS"):
        psycopg.connect(strict.url, sslmode="disable")
    assert "requires TLS" in run(binary, f"{strict.url}?sslmode=disable")


@pytest.mark.parametrize("options", ["", "channel_binding=require", "sslmode=require&sslnegotiation=direct"])
def test_ways_to_connect(strict: Server, options: str) -> None:
    assert is_encrypted(f"{strict.url}?{options}")


def test_the_generated_certificate_is_kept(binary: Path, strict: Server) -> None:
    pinned = strict.home / "pinned.pem"
    pinned.write_bytes(generated(strict).read_bytes())
    strict.stop()
    strict.start()
    url = f"{strict.url}?sslmode=verify-full&sslrootcert={pinned}"
    assert is_encrypted(url)
    assert run(binary, url) == "42"
    assert stat.S_IMODE(generated(strict, "key.pem").stat().st_mode) == 0o600


def test_a_large_result_and_a_cancel(strict: Server) -> None:
    with strict.connect() as db:
        assert len(db.execute("SELECT * FROM generate_series(1, 200000)").fetchall()) == 200_000
        threading.Timer(1, db.cancel_safe).start()
        with pytest.raises(psycopg.errors.QueryCanceled):
            db.execute("SELECT pg_sleep(60)")


def test_a_given_certificate(binary: Path, tmp_path: Path) -> None:
    certificate, key = make_certificate(tmp_path, "given")
    unrelated, _ = make_certificate(tmp_path, "unrelated")
    with new_server(binary, tmp_path, f"--tls-cert={certificate}", f"--tls-key={key}") as server:
        url, by_name = server.url, server.url.replace("127.0.0.1", "localhost")
        assert is_encrypted(f"{url}?sslmode=verify-full&sslrootcert={certificate}")
        assert not is_encrypted(f"{url}?sslmode=disable"), "on loopback it is only offered"

        assert run(binary, f"{url}?sslmode=require") == "42"
        assert run(binary, f"{url}?sslmode=verify-full&sslrootcert={certificate}") == "42"
        assert run(binary, f"{by_name}?sslmode=verify-ca&sslrootcert={certificate}") == "42"
        for refused in (
            f"{by_name}?sslmode=verify-full&sslrootcert={certificate}",
            f"{url}?sslmode=require&sslrootcert={unrelated}",
            f"{url}?sslmode=verify-full",
        ):
            assert "invalid peer certificate" in run(binary, refused)


def test_a_key_that_does_not_fit_stops_the_start(binary: Path, tmp_path: Path) -> None:
    (certificate, _), (_, key) = make_certificate(tmp_path, "one"), make_certificate(tmp_path, "another")
    with pytest.raises(RuntimeError, match="the key cannot be used with the certificate"):
        new_server(binary, tmp_path, f"--tls-cert={certificate}", f"--tls-key={key}").start()
    assert not (tmp_path / "warehouse").exists()
