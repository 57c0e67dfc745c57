"""Decides whether two replies to a query are the same answer."""

import math
import re
from decimal import Decimal
from enum import Enum

from .replies import Reply, Row

# Numerics and floats agree to this many significant digits. Exact results here never have more.
DIGITS = 14
# A quotient also agrees if it does to this many places after the point.
PLACES = 15
NUMBER_OIDS = {700, 701, 1700}
INTERVAL_OID = 1186
DAYS = {"year": 360, "mon": 30, "day": 1}

Value = str | Decimal | None


class Verdict(Enum):
    SAME = "same rows"
    BOTH_FAIL = "a data error on both sides"
    # SQL leaves the order of evaluation free, so one side may reach a bad value that the other skips.
    ONE_FAILS = "a data error on one side"
    TOO_COMPLEX = "past Lakewire's stated limit on correlated subqueries"
    INVALID = "PostgreSQL refuses the query"
    ERROR = "Lakewire fails"
    COLUMNS = "the columns differ"
    ROWS = "the rows differ"


def judge(ours: Reply, theirs: Reply, ordered: bool) -> Verdict:
    if theirs.sqlstate and not _is_data_error(theirs):
        return Verdict.INVALID
    if ours.sqlstate == "54001":
        return Verdict.TOO_COMPLEX
    if ours.sqlstate and not _is_data_error(ours):
        return Verdict.ERROR
    if ours.sqlstate or theirs.sqlstate:
        return Verdict.BOTH_FAIL if ours.sqlstate and theirs.sqlstate else Verdict.ONE_FAILS
    if ours.columns != theirs.columns:
        return Verdict.COLUMNS
    left, right = (_cells(reply, ordered) for reply in (ours, theirs))
    return Verdict.SAME if len(left) == len(right) and all(map(_close, left, right)) else Verdict.ROWS


def _is_data_error(reply: Reply) -> bool:
    # 22000 itself is what a failure inside the engine becomes, and names no fault of the data.
    return bool(re.fullmatch(r"22(?!000)...|21000", reply.sqlstate or ""))


def _cells(reply: Reply, ordered: bool) -> list[Value]:
    def values(row: Row) -> list[Value]:
        return [_value(text, oid) for text, (_, oid) in zip(row, reply.columns, strict=True)]

    rows = [values(row) for row in reply.rows]
    if not ordered:
        rows.sort(key=lambda row: [(type(value).__name__, value) for value in row])
    return [value for row in rows for value in row]


def _value(text: str | None, oid: int) -> Value:
    if text is None or text == "NaN":
        return text
    if oid == INTERVAL_OID:
        return _seconds(text)
    return Decimal(text) if oid in NUMBER_OIDS else text


def _seconds(interval: str) -> Decimal:
    """'1 day' and '24:00:00' are equal, so either may stand for a group."""
    days = sum(int(count) * DAYS[unit] for count, unit in re.findall(r"(-?\d+) (year|mon|day)", interval))
    time = re.search(r"(-?)(\d+):(\d+):([\d.]+)", interval)
    seconds = int(time[2]) * 3600 + int(time[3]) * 60 + Decimal(time[4]) if time else Decimal(0)
    return days * 86400 + (-seconds if time and time[1] else seconds)


def _close(ours: Value, theirs: Value) -> bool:
    if isinstance(ours, Decimal) and isinstance(theirs, Decimal):
        return math.isclose(ours, theirs, rel_tol=10**-DIGITS, abs_tol=10**-PLACES)
    return ours == theirs
