"""Searches along one line, where each look costs a pass over the rows."""

import math
from collections.abc import Callable

_MOST_LOOKS = 100


def find_root(
    look: Callable[[float], tuple[float, float]],
    guess: float,
    precision: float,
    low: float = -math.inf,
    high: float = math.inf,
    reach: float = math.inf,
) -> float:
    """Return the last point looked at, where a rising function is within `precision` of 0, if anywhere.

    `look` gives the value and the slope. Newton's step gives way to bisection when it leaves the bracket,
    and is at most `reach`, which doubles.
    """
    point = guess
    for _ in range(_MOST_LOOKS):
        value, slope = look(point)
        if abs(value) <= precision:
            break
        low, high = (low, point) if value > 0 else (point, high)
        step = min(abs(value) / slope if slope > 0 else math.inf, reach)
        following, reach = point - math.copysign(step, value), 2 * reach
        if not low < following < high:
            following = (low + high) / 2
        if not low < following < high:
            break
        point = following
    return point


def find_peak(
    look: Callable[[float], tuple[float, float]], least: float, guess: float, precision: float
) -> float:
    """Return the most that a concave function reaches on [least, 1], from below and within `precision`.

    `look` gives the value and a slope. Up to `least` the function is the identity. Each look is where the
    tangents at the two ends of the bracket meet.
    """
    left, right, best = (least, least, 1.0), None, least
    point, reach = max(guess, least), precision
    for _ in range(_MOST_LOOKS):
        value, slope = look(point)
        best = max(best, value)
        if slope > 0:
            left = point, value, slope
        else:
            right = point, value, slope
        point = 1.0
        if right is not None:
            point = left[0] + (right[1] - left[1] - right[2] * (right[0] - left[0])) / (left[2] - right[2])
        if left[1] + left[2] * (point - left[0]) <= best + precision:
            break
        if right is None:
            reach *= 8
            point = min(1.0, left[0] + reach / left[2])
    return best
