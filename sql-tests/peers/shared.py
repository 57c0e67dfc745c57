"""For tests that need the optional shared folder."""

import shutil
from pathlib import Path

import pytest

from lakebench.shared import SHARED as SHARED

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason=f"{SHARED} does not exist")


def writable_copy(source: Path, destination: Path) -> None:
    shutil.copytree(source, destination)
    for path in [destination, *destination.rglob("*")]:
        path.chmod(path.stat().st_mode | 0o200)
