"""Runs a throwaway PostgreSQL, with default settings, on loopback."""

import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def program(name: str) -> Path:
    """Debian keeps the server's programs off the PATH, so look there first, newest version first."""
    installed = Path("/usr/lib/postgresql").glob(f"*/bin/{name}")
    found = max(installed, key=lambda path: float(path.parts[-3]), default=None) or shutil.which(name)
    if not found:
        raise RuntimeError(f"{name} was not found; install PostgreSQL")
    return Path(found)


@contextmanager
def running() -> Iterator[str]:
    """Yields the URL of an empty database."""
    owner = _owner()
    with tempfile.TemporaryDirectory(prefix="lakewire-postgres-") as home:

        def run(name: str, *args: str) -> None:
            done = subprocess.run(
                [program(name), *args], cwd=home, user=owner, capture_output=True, text=True
            )
            if done.returncode:
                raise RuntimeError(f"{name} failed:\n{done.stdout}{done.stderr}")

        if owner is not None:
            os.chown(home, owner, -1)
        password, port = secrets.token_hex(12), free_port()
        Path(home, "password").write_text(password)
        login = ["--username=admin", "--pwfile=password", "--auth=scram-sha-256"]
        run(
            "initdb", "-D", "data", "--no-sync", "--encoding=UTF8", "--locale=C", "--lc-ctype=C.UTF-8", *login
        )
        options = f"-h 127.0.0.1 -p {port} -k ''"
        run("pg_ctl", "start", "-D", "data", "--wait", "--log=log", "-o", options)
        try:
            yield f"postgresql://admin:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "-D", "data", "--mode=immediate")


def _owner() -> int | None:
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return None
    try:
        return pwd.getpwnam("postgres").pw_uid
    except KeyError:
        return pwd.getpwnam("nobody").pw_uid


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
