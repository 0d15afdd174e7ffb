"""The ranges of the numbers that bounds are computed from."""

from numbers import Real
from typing import Any

from hedgerow.core.errors import InputError


def check_share(value: Any, name: str) -> float:
    """Return a number that lies strictly between 0 and 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"{name} must lie between 0 and 1, such as 0.05 for 5%; got {value!r}.")
    return float(value)


def check_count(value: Any, name: str, least: int = 1) -> int:
    """Return a whole number, which may have been written as 1e6."""
    number: Any = value
    if isinstance(value, bool) or not (isinstance(value, Real) and least <= number < 1e100) or number % 1:
        raise InputError(f"{name} must be a whole number from {least}; got {value!r}.")
    return int(number)
