"""The rows' player: its damped response to a vote.

A row has a *lead* over each of its K − 1 rivals, the vote for its class less the vote for that one, and a
weight against each. Rival r of a row of class y is class r + [r ≥ y]. With the row's `mass` c, its response
is the nearest point to

    anchor + stiffness · c · (bar − leads)

whose entries are not negative and add up to at most `limit` · c. Weights are whole multiples of 1/`UNIT`,
held in floats, so they add up exactly however the rows are shared among blocks.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.core.draws import uniform
from hedgerow.core.kernel import kernel, subkernel
from hedgerow.core.simplex import projection_threshold
from hedgerow.core.types import Array

UNIT = 2.0**50
GRID = 2.0**16  # The factors of the curvature are whole numbers up to this, so its sums are exact too.


class Stance(NamedTuple):
    """What the rows respond to, beside the vote. `bar` is the margin that is asked of them."""

    bar: float
    stiffness: float
    limit: float


class Standing(NamedTuple):
    """A block's rows. The last four arrays are (rows, rivals); `moves` is the step that `leads` may take."""

    labels: Array
    mass: Array
    leads: Array
    moves: Array
    anchor: Array
    weights: Array


@subkernel(forceinline=True)
def _respond(rows: Standing, row: int, stance: Stance, length: float, out: Array) -> bool:
    """Write a row's response after a step of `length`, and return whether its cap binds."""
    rate, cap = stance.stiffness * rows.mass[row], stance.limit * rows.mass[row]
    total, top, second = 0.0, 0.0, 0.0
    for rival in range(len(out)):
        lead = rows.leads[row, rival] + length * rows.moves[row, rival]
        out[rival] = wish = max(rows.anchor[row, rival] + rate * (stance.bar - lead), 0.0)
        total += wish
        second = max(second, min(top, wish))
        top = max(top, wish)
    if total <= cap:
        return False
    shift = -1.0
    for rival in range(len(out)):
        out[rival] = (out[rival] - top) / cap
    if top - second < cap:
        shift = projection_threshold(out, None, None, -1.0, 0.0, -1.0)
    for rival in range(len(out)):
        out[rival] = max(out[rival] - shift, 0.0) * cap
    return True


@subkernel(forceinline=True)
def _wish(anchor: float, mass: float, lead: float, stance: Stance) -> float:
    return anchor + stance.stiffness * mass * (stance.bar - lead)


@kernel(fastmath={"reassoc", "nnan", "nsz"})
def probe_pairs(
    mass: Array,
    leads: Array,
    moves: Array,
    anchor: Array,
    stance: Stance,
    length: float,
    along: float,
    up: float,
) -> tuple[float, float, float]:
    """`probe` for two classes, on flat arrays, which is vectorised."""
    slope = curvature = free = 0.0
    for row in range(len(mass)):
        wish = _wish(anchor[row], mass[row], leads[row] + length * moves[row], stance)
        cap, pull = stance.limit * mass[row], up - along * moves[row]
        inside = 1.0 if (wish > 0) & (wish < cap) else 0.0
        slope += np.rint(min(max(wish, 0.0), cap) * pull * UNIT)
        curvature += np.rint(inside * mass[row] * pull * pull * UNIT)
        free += inside
    return slope, curvature, free


@kernel
def probe(
    rows: Standing, stance: Stance, length: float, along: float, up: float, scratch: Array
) -> tuple[float, float, float]:
    """Return Σ weight · pull, its rate of change over the stiffness, and the count of weights free to move.

    The pull is the change in bar − lead when the bar goes `up` and the leads go `along` their moves.
    """
    slope = curvature = free = 0.0
    for row in range(len(rows.mass)):
        capped = _respond(rows, row, stance, length, scratch)
        count, total, squares, pulled = 0, 0.0, 0.0, 0.0
        for rival in range(len(scratch)):
            if scratch[rival] > 0:
                pull = up - along * rows.moves[row, rival]
                count, total, squares = count + 1, total + pull, squares + pull * pull
                pulled += scratch[rival] * pull
        if capped:
            squares -= total * total / count
        slope += np.rint(pulled * UNIT)
        curvature += np.rint(rows.mass[row] * squares * UNIT)
        free += count - capped
    return slope, curvature, free


@kernel
def reweigh(
    rows: Standing, stance: Stance, start: int, scratch: Array, listed: Array, gains: Array
) -> tuple[int, int]:
    """Set the weights from row `start` on, until `listed` is full of the rows that changed.

    `gains[i, k]` is what a learner's edge gains by naming class k on `listed[i]`. Returns the next row and
    the count.
    """
    count, row = 0, start
    while row < len(rows.mass) and count < len(listed):
        label = rows.labels[row]
        if len(scratch) == 1:
            wish = _wish(rows.anchor[row, 0], rows.mass[row], rows.leads[row, 0], stance)
            weight = np.rint(min(max(wish, 0.0), stance.limit * rows.mass[row]) * UNIT)
            change, rows.weights[row, 0] = weight - rows.weights[row, 0], weight
            gains[count, label], gains[count, 1 - label] = change, -change
            changed = change != 0
        else:
            _respond(rows, row, stance, 0.0, scratch)
            total, changed = 0.0, False
            for rival in range(len(scratch)):
                weight = np.rint(scratch[rival] * UNIT)
                change, rows.weights[row, rival] = weight - rows.weights[row, rival], weight
                gains[count, rival + (rival >= label)] = -change
                total += change
                changed |= change != 0
            gains[count, label] = total
        listed[count] = row
        count += changed
        row += 1
    return row, count


@kernel
def contrasts(
    rows: Standing,
    stance: Stance,
    heaviest: float,
    share: float,
    first: int,
    start: int,
    scratch: Array,
    listed: Array,
    gains: Array,
    bars: Array,
) -> tuple[int, int]:
    """List vectors over the classes and the bar whose outer products add up to the curvature.

    Below its cap, a row has one for each rival with weight. At its cap it can only shift weight among
    those, so it has their Helmert contrasts. A `share` of the rows is drawn, by number from `first` on.
    """
    count, row = 0, start - 1
    while row + 1 < len(rows.mass) and count + len(scratch) <= len(listed):
        row += 1
        if share < 1 and uniform(0, first + row) >= share:
            continue
        if len(scratch) == 1:
            scratch[0] = _wish(rows.anchor[row, 0], rows.mass[row], rows.leads[row, 0], stance)
            capped = False
            if (scratch[0] <= 0) | (scratch[0] >= stance.limit * rows.mass[row]):
                continue
        else:
            capped = _respond(rows, row, stance, 0.0, scratch)
        label, size, seen = rows.labels[row], GRID * math.sqrt(rows.mass[row] / heaviest), 0
        for rival in range(len(scratch)):
            if scratch[rival] <= 0:
                continue
            if seen or not capped:
                unit = np.rint(size / math.sqrt(seen * (seen + 1)) if capped else size)
                for other in range(len(scratch)):
                    earlier = capped and other < rival and scratch[other] > 0
                    gains[count, other + (other >= label)] = unit if earlier else 0.0
                gains[count, rival + (rival >= label)] = -unit * seen if capped else -unit
                gains[count, label] = 0.0 if capped else unit
                listed[count], bars[count] = row, gains[count, label]
                count += 1
            seen += 1
    return row + 1, count


@kernel(fastmath={"reassoc", "nnan", "nsz"})
def shortfall(mass: Array, margins: Array, limit: float, bar: float) -> tuple[float, float]:
    """Return Σ cap · (bar − margin) and Σ cap, over the rows under the bar. No cap counts for over 1."""
    short = held = 0.0
    for row in range(len(mass)):
        cap = min(limit * mass[row], 1.0) * UNIT if margins[row] < bar else 0.0
        short += np.ceil(cap * (bar - margins[row]))
        held += np.ceil(cap)
    return short, held
