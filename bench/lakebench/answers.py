"""Compares two engines' rows, in any order. Only floats and rounded quotients get a tolerance."""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

Row = Sequence[Any]

NUMBER = int | float | Decimal
# A decimal with this many places, where the other engine gives a float, is taken for a rounded quotient.
QUOTIENT_PLACES = 6


def check(label: str, actual: Iterable[Row], expected: Iterable[Row]) -> None:
    """Raises an AssertionError that shows the first difference."""
    ours, theirs = sorted(actual, key=_order), sorted(expected, key=_order)
    if len(ours) != len(theirs):
        raise AssertionError(f"{label}: got {len(ours)} rows, expected {len(theirs)}")
    for row, wanted in zip(ours, theirs, strict=True):
        if len(row) != len(wanted) or not all(map(_same, row, wanted)):
            raise AssertionError(f"{label}: got {row}, expected {wanted}")


def _order(row: Row) -> tuple[list[str], list[float]]:
    # Numbers come last, so that rounding seldom decides the order.
    others = [str(value) for value in row if not isinstance(value, NUMBER)]
    return others, [float(value) for value in row if isinstance(value, NUMBER)]


def _same(actual: Any, expected: Any) -> bool:
    numbers = isinstance(actual, NUMBER) and isinstance(expected, NUMBER)
    if not numbers or float not in (type(actual), type(expected)):
        return bool(actual == expected)
    places = -int(actual.as_tuple().exponent) if isinstance(actual, Decimal) else 0
    rounding = 10.0**-places if places >= QUOTIENT_PLACES else 0.0
    return math.isclose(actual, expected, rel_tol=1e-9, abs_tol=rounding)
