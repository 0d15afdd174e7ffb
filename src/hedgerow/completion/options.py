"""Checks of the parameters that both estimators take."""

import math
from numbers import Integral, Real
from typing import Any

from hedgerow.completion.solver import Goal
from hedgerow.core.errors import InputError


def check_number(value: Any, name: str, *, zero: bool = False, otherwise: str = "") -> float:
    """Return a finite number above 0, or from 0 on with `zero`. `otherwise` names the other choices."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not 0 <= float(value) < math.inf
        or not (value or zero)
    ):
        wanted = "a number of 0 or more" if zero else "a positive number"
        raise InputError(f"{name} must be {wanted}{otherwise}; got {value!r}.")
    return float(value)


def check_count(value: Any, name: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of {least} or more; got {value!r}.")
    return int(value)


def make_goal(penalty: Any, radius: Any, max_rank: Any, tol: Any) -> Goal:
    automatic = isinstance(penalty, str) and penalty == "auto"
    if radius is not None and not automatic:
        raise InputError("Give either a penalty or a radius, not both.")
    return Goal(
        None if automatic else check_number(penalty, "penalty", otherwise=' or "auto"'),
        None if radius is None else check_number(radius, "radius", zero=True, otherwise=" or None"),
        None if max_rank is None else check_count(max_rank, "max_rank", 0),
        None if tol is None else check_number(tol, "tol", otherwise=" or None"),
    )
