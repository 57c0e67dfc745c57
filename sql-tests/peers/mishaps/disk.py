"""A disk that goes wrong at a chosen operation, by way of `disk.c`."""

import mmap
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path

MISHAP, COUNTED, COUNTDOWN, STRUCK, LAST_WRITTEN = range(5)


class Mishap(IntEnum):
    FAILS = 1
    TIMES_OUT = 2
    """The operation is done, and reported as timed out."""
    FILLS = 3
    """It finds the disk full, and so do all after it."""
    KILLS = 4
    STALLS = 5


class Operation(IntEnum):
    ANY = 0
    WRITE = 1
    SYNC_DATA = 2
    SYNC = 3
    LINK = 4
    """Gives a log entry its name."""
    MAKE_FOLDER = 5


class Disk:
    def __init__(self, folder: Path) -> None:
        library, plan = folder / "disk.so", folder / "plan"
        source = Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        plan.write_bytes(bytes(mmap.PAGESIZE))
        with plan.open("r+b") as file:
            self._plan = memoryview(mmap.mmap(file.fileno(), 0)).cast("i")
        self.variables = {"LD_PRELOAD": str(library), "DISK_PLAN": str(plan)}

    @contextmanager
    def planned(self, mishap: Mishap, at: int, counted: Operation = Operation.ANY) -> Iterator[None]:
        """Within the block, the mishap befalls operation number `at`, counted from 1."""
        self._plan[COUNTED], self._plan[COUNTDOWN], self._plan[STRUCK] = counted, at, 0
        self._plan[LAST_WRITTEN], self._plan[MISHAP] = -1, mishap
        try:
            yield
        finally:
            self._plan[MISHAP] = 0

    @property
    def struck(self) -> Operation | None:
        return Operation(self._plan[STRUCK]) if self._plan[STRUCK] else None
