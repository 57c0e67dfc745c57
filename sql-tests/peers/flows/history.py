"""Reads what refreshes did from the system tables, and waits for those that the server starts."""

import time
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple, TypeVar

from lakebench.server import Connection

T = TypeVar("T")

# More than the minute that a CRON schedule may take.
PATIENCE_SECONDS = 75


class Refresh(NamedTuple):
    id: int
    trigger: str
    status: str
    started_at: datetime
    ended_at: datetime | None
    error: str | None
    pid: int | None


class Outcome(NamedTuple):
    mode: str
    reason: str


def refreshes(db: Connection, dataflow: str, **wanted: str) -> list[Refresh]:
    """Those whose columns have the `wanted` values, oldest first."""
    rows = db.execute(
        """SELECT id, trigger, status, started_at, started_at + duration, error, pid
        FROM sys.refreshes WHERE dataflow = %s ORDER BY id""",
        [dataflow],
    )
    found = [Refresh(*row) for row in rows]
    return [one for one in found if all(getattr(one, name) == value for name, value in wanted.items())]


def last_outcomes(db: Connection, dataflow: str) -> dict[str, Outcome]:
    rows = db.execute(
        """SELECT step, mode, reason FROM sys.refresh_steps
        WHERE refresh_id = (SELECT max(id) FROM sys.refreshes WHERE dataflow = %s)""",
        [dataflow],
    )
    return {step: Outcome(mode, reason) for step, mode, reason in rows}


def eventually(probe: Callable[[], T | None]) -> T:
    """The first true value that `probe` gives."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found


def await_scheduler(db: Connection, ticks: int = 2) -> None:
    """Returns when the scheduler has had `ticks` chances, a second apart, to start what is due."""
    db.execute("CREATE DATAFLOW clock SCHEDULE EVERY '1 second' AS s AS (SELECT 1 AS n) INTO clock")
    since = refreshes(db, "clock")[-1].id
    eventually(lambda: sum(one.id > since for one in refreshes(db, "clock", status="succeeded")) >= ticks)
    db.execute("DROP DATAFLOW clock")
