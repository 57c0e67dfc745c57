"""Real drivers and the captured statements of BI tools, through the probe in the shared folder."""

import subprocess
import sys
from pathlib import Path

import pytest

from lakebench.server import Server
from shared import SHARED, needs_shared


@needs_shared
@pytest.mark.timeout(600)
def test_the_probe_passes_whole(binary: Path, tmp_path: Path) -> None:
    (tmp_path / "files").mkdir()
    with Server(binary, tmp_path / "server", tmp_path / "files") as server:
        command = [sys.executable, str(SHARED / "clients" / "probe.py"), server.url, "--setup"]
        done = subprocess.run(command, capture_output=True, text=True)
    not_passed = [line for line in done.stdout.splitlines() if not line.startswith("ok ")]
    assert done.returncode == 0, "\n".join([*not_passed, done.stderr])
