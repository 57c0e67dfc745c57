"""The optional folder of scenarios and of tables that other engines wrote."""

import os
import shutil
from pathlib import Path

import pytest

SHARED = Path(os.environ.get("LAKEWIRE_SHARED") or Path(__file__).resolve().parents[3] / "shared")

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason=f"{SHARED} does not exist")


def writable_copy(source: Path, destination: Path) -> None:
    shutil.copytree(source, destination)
    for path in [destination, *destination.rglob("*")]:
        path.chmod(path.stat().st_mode | 0o200)
