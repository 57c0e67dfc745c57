"""A server as the operating system sees it."""

import os
import re
import time
from collections.abc import Callable
from pathlib import Path

from lakebench.server import PATIENCE_SECONDS, Server

CORES = len(os.sched_getaffinity(0))


def warehouse(server: Server) -> Path:
    return server.home / "warehouse"


def pid(server: Server) -> int:
    return int((warehouse(server) / "lock").read_text())


def crash_and_restart(server: Server) -> None:
    server.kill()
    server.start()


def cpu_seconds(server: Server) -> float:
    fields = Path(f"/proc/{pid(server)}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory(server: Server, kind: str = "RssAnon") -> int:
    """In bytes. The default leaves out the pages of the binary, which the system can take back."""
    found = re.search(rf"{kind}:\s+(\d+) kB", Path(f"/proc/{pid(server)}/status").read_text())
    assert found
    return int(found[1]) << 10


def open_files(server: Server) -> int:
    return len(list(Path(f"/proc/{pid(server)}/fd").iterdir()))


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "what was waited for did not happen"
        time.sleep(0.02)


def wait_for_work(server: Server, seconds: float) -> None:
    """Waits until the server has computed for so much longer."""
    enough = cpu_seconds(server) + seconds
    wait_until(lambda: cpu_seconds(server) >= enough)


def is_quiet(server: Server) -> bool:
    before = cpu_seconds(server)
    time.sleep(0.4)
    return cpu_seconds(server) - before < 0.03
