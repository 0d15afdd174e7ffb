"""Rounds of Hedge, for given losses and for forecasts alike.

An expert's weight is in proportion to prior·2^(score/heat), where the heat is ln 2/learning rate.
A round adds to its score the mix loss less its own loss. The mix loss, −heat·log₂ Σ w·2^(−loss/heat),
falls short of the expected loss by the mixability gap. With Δ the sum of those gaps,

    regret against expert i  ≤  Δ + heat·log₂(1/prior_i) + what sharing has cost,

whatever the losses are, provided that the heat never falls. AdaHedge sets it to Δ/log₂(1/prior).
"""

import math
from typing import Any

import numpy as np

from hedgerow.core.kernel import kernel, subkernel
from hedgerow.core.types import Array
from hedgerow.core.vectors import (
    LANES,
    add,
    lane_max,
    lane_sum,
    load,
    maximum,
    multiply,
    multiply_add,
    power_of_two,
    splat,
    store,
    subtract,
)

# The lines of `experts`, which has a column for each expert and is padded to whole vectors.
PRIOR, LOG_PRIOR, SCORE, LOSS, REGRET, ROUNDS, _ADVICE, _PRESENT, _LEVEL, _WEIGHT, _GAIN = range(11)
LINES = 11
# The entries of `totals`.
HEAT, MIXABILITY_GAP, SHARING_COST, ROUNDING, OWN_LOSS, MEAN_LOSS, PLAYED = range(7)
TOTALS = 7

COLDEST = 1e-300
_FAR = 1e300  # Below every score.


@kernel
def play(
    advice: Array,
    outcomes: Array,
    loss: tuple[float, float, float],
    linearise: bool,
    adaptation: float,
    share: float,
    experts: Array,
    totals: Array,
    weights: Array,
    predictions: Array,
) -> None:
    """For each row of `advice`, write the weights and their prediction, and only then learn the outcome.

    With `loss` = (a, b, c), an error e = advice − outcome costs a·e² + max(b·e, c·e). NaN is an absent
    expert, or an outcome to learn nothing from. The heat is at least `adaptation`·Δ.
    """
    count, width = advice.shape[1], experts.shape[1]
    for t in range(len(advice)):
        present, plain_sum = 0.0, 0.0
        for i in range(count):
            value = advice[t, i]
            experts[_PRESENT, i], experts[_ADVICE, i] = value == value, value if value == value else 0.0
        for at in range(0, width, LANES):
            present += lane_sum(load(experts, _PRESENT * width + at))
            plain_sum += lane_sum(load(experts, _ADVICE * width + at))
        heat = totals[HEAT]
        top, mass, weighted_sum = _weigh(experts, heat)
        scale = 1 / mass if present else 0.0
        for i in range(count):
            weights[t, i] = experts[_WEIGHT, i] * scale
        predictions[t] = prediction = weighted_sum * scale if present else np.nan
        error = prediction - outcomes[t]
        if error != error:
            continue

        own_loss, slope = _cost(error, loss), _slope(error, loss)
        expected_gain = _charge(experts, outcomes[t], loss, own_loss, linearise, slope) * scale
        mixed_top, mixed_mass = _mix(experts, heat)
        mixed_gain = mixed_top - top + heat * math.log2(mixed_mass * scale)
        for at in range(0, width, LANES):  # An absent expert's score stands still.
            change = subtract(load(experts, _GAIN * width + at), splat(mixed_gain, experts))
            _accumulate(experts, SCORE * width + at, load(experts, _PRESENT * width + at), change)
        totals[MIXABILITY_GAP] += max(mixed_gain - expected_gain, 0.0)
        totals[HEAT] = max(heat, adaptation * totals[MIXABILITY_GAP])
        totals[ROUNDING] += abs(own_loss) + abs(slope * prediction) + heat
        totals[OWN_LOSS] += own_loss
        totals[MEAN_LOSS] += _cost(plain_sum / present - outcomes[t], loss)
        totals[PLAYED] += 1
        if share:
            _share(experts, count, totals[HEAT], share)
            totals[SHARING_COST] -= totals[HEAT] * math.log2(1 - share)


@subkernel
def _cost(error: float, loss: tuple[float, float, float]) -> float:
    return loss[0] * error * error + max(loss[1] * error, loss[2] * error)


@subkernel
def _slope(error: float, loss: tuple[float, float, float]) -> float:
    return 2 * loss[0] * error + (loss[1] if error > 0 else loss[2] if error < 0 else (loss[1] + loss[2]) / 2)


@subkernel(forceinline=True)
def _accumulate(experts: Array, at: int, present: Any, change: Any) -> None:
    store(experts, at, multiply_add(present, change, load(experts, at)))


@subkernel(forceinline=True)
def _sunk_if_absent(value: Any, present: Any) -> Any:
    return multiply_add(subtract(present, splat(1.0, value)), splat(_FAR, value), value)


@subkernel(forceinline=True)
def _weigh(experts: Array, heat: float) -> tuple[float, float, float]:
    """Weigh those present, the heaviest as 1. Returns its level, the weights' sum, and Σ weight·advice."""
    width = experts.shape[1]
    highest = splat(-_FAR, experts)
    for at in range(0, width, LANES):
        score, log_prior = load(experts, SCORE * width + at), load(experts, LOG_PRIOR * width + at)
        level = multiply_add(log_prior, splat(heat, experts), score)
        level = _sunk_if_absent(level, load(experts, _PRESENT * width + at))
        store(experts, _LEVEL * width + at, level)
        highest = maximum(highest, level)
    top = lane_max(highest)
    mass = weighted_sum = splat(0.0, experts)
    for at in range(0, width, LANES):
        weight = _weight(load(experts, _LEVEL * width + at), top, heat)
        store(experts, _WEIGHT * width + at, weight)
        mass = add(mass, weight)
        weighted_sum = multiply_add(weight, load(experts, _ADVICE * width + at), weighted_sum)
    return top, lane_sum(mass), lane_sum(weighted_sum)


@subkernel(forceinline=True)
def _weight(level: Any, top: float, heat: float) -> Any:
    return power_of_two(multiply(subtract(level, splat(top, level)), splat(1 / heat, level)))


@subkernel(forceinline=True)
def _charge(
    experts: Array,
    outcome: float,
    loss: tuple[float, float, float],
    own_loss: float,
    linearise: bool,
    slope: float,
) -> float:
    """Book each expert's loss, and note its gain on the round's best. Returns Σ weight·gain.

    Measured from the best, tied experts gain exactly 0, however large their losses.
    """
    width = experts.shape[1]
    highest = splat(-_FAR, experts)
    for at in range(0, width, LANES):
        present = load(experts, _PRESENT * width + at)
        error = subtract(load(experts, _ADVICE * width + at), splat(outcome, experts))
        cost = maximum(multiply(error, splat(loss[1], experts)), multiply(error, splat(loss[2], experts)))
        cost = multiply_add(multiply(error, splat(loss[0], experts)), error, cost)
        regret = subtract(splat(own_loss, experts), cost)
        _accumulate(experts, LOSS * width + at, present, cost)
        _accumulate(experts, REGRET * width + at, present, regret)
        _accumulate(experts, ROUNDS * width + at, present, present)
        gain = multiply(error, splat(-slope, experts)) if linearise else multiply(cost, splat(-1.0, experts))
        store(experts, _GAIN * width + at, gain)
        highest = maximum(highest, _sunk_if_absent(gain, present))
    best, expected = splat(lane_max(highest), experts), splat(0.0, experts)
    for at in range(0, width, LANES):
        gain = subtract(load(experts, _GAIN * width + at), best)
        store(experts, _GAIN * width + at, gain)
        expected = multiply_add(gain, load(experts, _WEIGHT * width + at), expected)
    return lane_sum(expected)


@subkernel(forceinline=True)
def _mix(experts: Array, heat: float) -> tuple[float, float]:
    """Return the top level and the weights' sum once the gains are counted."""
    width = experts.shape[1]
    highest = splat(-_FAR, experts)
    for at in range(0, width, LANES):
        level = add(load(experts, _LEVEL * width + at), load(experts, _GAIN * width + at))
        store(experts, _LEVEL * width + at, level)
        highest = maximum(highest, level)
    top, mass = lane_max(highest), splat(0.0, experts)
    for at in range(0, width, LANES):
        mass = add(mass, _weight(load(experts, _LEVEL * width + at), top, heat))
    return top, lane_sum(mass)


@subkernel
def _share(experts: Array, count: int, heat: float, share: float) -> None:
    """Hand `share` of all the weight back out in proportion to the prior."""
    for i in range(count):
        experts[_PRESENT, i] = 1.0
    kept = (1 - share) / _weigh(experts, heat)[1]
    for i in range(count):
        experts[SCORE, i] = heat * math.log2(kept * experts[_WEIGHT, i] / experts[PRIOR, i] + share)
