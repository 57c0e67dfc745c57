"""Runs the real Lakewire binary on free loopback ports."""

import http.client
import os
import re
import secrets
import subprocess
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlparse

import psycopg
from psycopg.rows import TupleRow

Connection = psycopg.Connection[TupleRow]

PATIENCE_SECONDS = 60


class Server:
    """A server whose warehouse and log are in `home`, so that it can be started again on the same tables."""

    def __init__(
        self, binary: Path, home: Path, files: Path, options: Sequence[str] = (), **variables: str
    ) -> None:
        self.binary = binary
        self.variables = variables
        self.home = home
        self.files = files
        self.options = options
        self.log = home / "server.log"
        self._password = secrets.token_hex(12)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        env = {**os.environ, **self.variables, "LAKEWIRE_PASSWORD": self._password}
        # Throwaway tables must never land in the caller's real storage.
        env.pop("LAKEWIRE_STORAGE", None)
        self.home.mkdir(parents=True, exist_ok=True)
        folders = ["--warehouse", str(self.home / "warehouse"), "--files", str(self.files)]
        address = ["--host", "127.0.0.1", "--port", "0", "--http-port", "0"]
        # A file, because a pipe that nobody drains would block the server.
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(
                [self.binary, "serve", *folders, *address, *self.options], env=env, stdout=log, stderr=log
            )
        try:
            self._port = self._await_ready()
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            self.kill()
            raise

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    @property
    def url(self) -> str:
        return f"postgresql://admin:{self._password}@127.0.0.1:{self._port}/lakehouse"

    def connect(self) -> Connection:
        return psycopg.connect(self.url, autocommit=True, prepare_threshold=None)

    def peak_rss(self) -> int | None:
        """The most bytes that were resident since the start, where the system tells."""
        status = Path(f"/proc/{self._process.pid}/status")
        found = re.search(r"VmHWM:\s+(\d+) kB", status.read_text()) if status.exists() else None
        return int(found[1]) * 1024 if found else None

    def bytes_read(self) -> int | None:
        """From files since the start, where the system tells."""
        counters = Path(f"/proc/{self._process.pid}/io")
        found = re.search(r"rchar: (\d+)", counters.read_text()) if counters.exists() else None
        return int(found[1]) if found else None

    def _await_ready(self) -> int:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.running and time.monotonic() < deadline:
            output = self.log.read_text(errors="replace")
            wire = re.search(r"postgresql://admin@127\.0\.0\.1:(\d+)/lakehouse", output)
            console = re.search(r"http://127\.0\.0\.1:(\d+)\D", output)
            if wire and console and _healthy(int(console[1])):
                return int(wire[1])
            time.sleep(0.02)
        raise RuntimeError(f"{self.binary} did not become ready:\n{self.log.read_text(errors='replace')}")


def table_location(db: Connection, table: str) -> Path:
    """The folder of a table in the schema `public`."""
    [(location,)] = db.execute(
        "SELECT location FROM sys.tables WHERE schema_name = 'public' AND table_name = %s", [table]
    ).fetchall()
    return Path(unquote(urlparse(location).path) if location.startswith("file:") else location)


def _healthy(port: int) -> bool:
    try:
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as client:
            client.request("GET", "/health")
            return client.getresponse().status == 200
    except OSError:
        return False
