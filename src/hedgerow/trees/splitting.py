"""Finding a node's best split from its histogram.

With class weights W_k that sum to W, over K classes, a leaf scores (Σ W_k² − W²/K) / (W + ridge), and a
split gains its children's scores less its own. Without the ridge that is the fall in Gini impurity. For two
classes it is also the fall in squared error of Gentle AdaBoost's fit to ±1.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from hedgerow.core.draws import mix, uniform
from hedgerow.core.kernel import subkernel
from hedgerow.core.types import Array
from hedgerow.core.vectors import trailing_zeros
from hedgerow.trees.layout import KEYS, NEVER

# Scores closer than this share of the node's weight are tied, and the first stands. Rounding then cannot
# choose between them, so a row of weight 3 gives the same tree as three rows.
TIE = 1e-13
_ROUGH = 1e-9  # A rough score is within this share of the node's weight of the true one.
_MANY_CUTS = 12  # From here on, it pays to score them all roughly first.


class Rules(NamedTuple):
    """What a tree may do. Weights are in the integer units of the histograms."""

    max_depth: int
    max_leaves: int
    batch_share: float  # Leaves split in one step, as a share of those there are. 0 is strictly best first.
    min_rows_leaf: int
    min_rows_split: int
    count_mask: int  # The bits of a sum that count its rows, or 0 if rows are not counted.
    min_weight: float
    min_gain: float
    ridge: float
    cuts: int  # Random cuts tried for a feature, or 0 for all cuts.
    smoothing: float  # Weight of the node's own mix added to each level, when levels are put in order.


class Workspace(NamedTuple):
    """Scratch for one searching thread."""

    present: Array  # The keys that occur, in the order in which they may be cut.
    ratios: Array
    running: Array  # (planes, KEYS): the running sums over `present`.
    rough: Array  # (3, KEYS): scratch for `_rough_scores`.
    missing: Array
    totals: Array
    lefts: Array


def make_workspace(classes: int) -> Workspace:
    """Allocate the scratch for one thread."""
    running = np.empty((classes, KEYS), np.int64)
    by_class = np.empty((3, classes), np.int64)
    return Workspace(np.empty(KEYS, np.int64), np.empty(KEYS), running, np.empty((3, KEYS)), *by_class)


@subkernel(forceinline=True)
def _leaf_score(squares: float, weight: float, evenness: float, ridge: float) -> float:
    return (squares - evenness * weight * weight) / (weight + ridge)


@subkernel(forceinline=True)
def best_split(
    histogram: Array,
    stride: int,
    planes: int,
    features: Array,
    marks: Array,
    key_counts: Array,
    nominal: Array,
    rules: Rules,
    seed: int,
    work: Workspace,
    split: np.record,
    subset: Array,
    gap: Array,
) -> float:
    """Write the best split into `split` and `subset`, and return its gain, or −inf if there is none.

    `work.totals` holds the node's weight in each plane, and `work.lefts` receives the left child's. `gap`
    receives the keys that occur on either side of a number's cut. The histogram is left zero. `marks` has
    the keys that occur in each feature, or is empty.
    """
    present, running, missing, totals = work.present, work.running, work.missing, work.totals
    evenness, total, squares = 1.0 / len(totals), 0, 0.0
    for plane in range(planes):
        total += totals[plane]
        squares += float(totals[plane]) ** 2
    tie = TIE * total
    unsplit = _leaf_score(squares, float(total), evenness, rules.ridge)
    best = floor = unsplit + rules.min_gain - 2 * tie

    limited = rules.count_mask != 0 or rules.min_weight > 1  # Then the top score may be barred.

    place = 0
    for index in range(len(features)):
        feature = features[index]
        sums, unordered = histogram[place:], nominal[feature]
        place += key_counts[feature]
        # The missing key of a number is tried on either side. For a category it is one more level.
        if unordered or rules.cuts or len(marks):
            count = _list_keys(
                sums, stride, planes, 1 - unordered, key_counts[feature], marks, index, present
            )
        else:  # A key without weight only ties with the one before.
            count = _span_keys(sums, stride, planes, key_counts[feature], present)
        if unordered and count > 2:
            _order_levels(sums, stride, planes, count, rules.smoothing, mix(seed, -1 - feature), work)
        lost = 0
        for plane in range(planes):
            start, reached = uint64(plane * stride), 0
            for at in range(count):
                entry = start + uint64(present[at])
                reached += sums[entry]
                running[plane, at], sums[entry] = reached, 0
            missing[plane], sums[start] = sums[start], 0
            lost += missing[plane]

        # Random cuts are evenly spaced from a random start, between the lowest and highest key.
        low, high = (0, count - 1) if unordered or count == 0 else (present[0], present[count - 1])
        spacing = (high - low) / rules.cuts if rules.cuts else 0.0
        first_cut = low + spacing * uniform(seed, feature)
        chosen, chosen_side, chosen_cut = -1, 0, 0.0
        for side in range(2 if lost else 1):  # Side 0 sends missing keys right, and side 1 left.
            cut, places = first_cut, count if lost and not side else count - 1
            screened, bar = places >= _MANY_CUTS and not rules.cuts, best
            if screened:
                top = _rough_scores(work, planes, places, side, evenness, rules.ridge + _ROUGH * 1e-3 * total)
                bar = (best if limited else max(best, top)) - _ROUGH * total
                places = places if top >= bar else 0
            for at in range(places):
                if screened and work.rough[0, at] < bar:
                    continue
                following = at + 1 if unordered else present[at + 1] if at + 1 < count else 2 * KEYS
                if following <= cut:
                    continue
                drawn = cut
                while spacing and cut < min(following, KEYS):
                    cut += spacing
                left, left_squares, right_squares = 0, 0.0, 0.0
                for plane in range(planes):
                    part = running[plane, at] + side * missing[plane]
                    left += part
                    left_squares += float(part) ** 2
                    right_squares += float(totals[plane] - part) ** 2
                right = total - left
                score = _leaf_score(left_squares, float(left), evenness, rules.ridge)
                score += _leaf_score(right_squares, float(right), evenness, rules.ridge)
                if score > best + tie and min(left, right) >= rules.min_weight:
                    fewest = min(left & rules.count_mask, right & rules.count_mask)
                    if rules.count_mask == 0 or fewest >= rules.min_rows_leaf:
                        best, chosen, chosen_side, chosen_cut = score, at, side, drawn
        if chosen < 0:
            continue

        left = 0
        for plane in range(planes):
            work.lefts[plane] = running[plane, chosen] + chosen_side * missing[plane]
            left += work.lefts[plane]
        # Keys that the node has not seen follow the heavier child.
        right_is_heavier = total - left > left + tie
        split.feature = feature
        if unordered:
            split.limit, split.shift, split.subset = NEVER, 0, 1
            _write_subset(present[:count], chosen, key_counts[feature], right_is_heavier, subset)
        else:
            after = chosen + 1
            while after < count and not _adds_weight(running, planes, after):
                after += 1
            gap[0] = present[chosen]
            gap[1] = present[after] if after < count else key_counts[feature]
            last_left = int(chosen_cut) if rules.cuts else (gap[0] + gap[1] - 1) // 2
            if chosen + 1 == count:  # Only missing keys go right.
                last_left = gap[1] - 1
            split.shift = chosen_side == 0 if lost else right_is_heavier
            split.limit, split.subset = last_left - split.shift, 0
    return best - unsplit if best > floor else -np.inf


@subkernel(fastmath=True)
def _rough_scores(
    work: Workspace, planes: int, places: int, side: int, evenness: float, ridge: float
) -> float:
    """Score every cut into `work.rough[0]`, in loops that are vectorised, and return the largest."""
    lefts, left_squares, right_squares = work.rough[0], work.rough[1], work.rough[2]
    total = 0.0
    for at in range(places):
        lefts[at] = left_squares[at] = right_squares[at] = 0.0
    for plane in range(planes):
        running, whole, lost = (
            work.running[plane],
            float(work.totals[plane]),
            float(side * work.missing[plane]),
        )
        total += whole
        for at in range(places):
            part = float(running[at]) + lost
            lefts[at] += part
            left_squares[at] += part * part
            right_squares[at] += (whole - part) * (whole - part)
    for at in range(places):
        left, right = lefts[at], abs(total - lefts[at])
        score = (left_squares[at] - evenness * left * left) * (right + ridge)
        score += (right_squares[at] - evenness * right * right) * (left + ridge)
        lefts[at] = score / ((left + ridge) * (right + ridge))
    bits, most = lefts.view(np.int64), 0
    for at in range(places):  # Positive floats sort as their bits do, whose maximum is vectorised.
        most = max(most, bits[at])
    return np.int64(most).view(np.float64)  # type: ignore[return-value]


@subkernel(forceinline=True)
def _adds_weight(running: Array, planes: int, at: int) -> bool:
    added = 0
    for plane in range(planes):
        added |= running[plane, at] - running[plane, at - 1]
    return added != 0


@subkernel(forceinline=True)
def _has_weight(sums: Array, stride: int, planes: int, key: int) -> bool:
    found = 0
    for plane in range(planes):
        found |= sums[uint64(plane * stride + key)]
    return found != 0


@subkernel(forceinline=True)
def _span_keys(sums: Array, stride: int, planes: int, keys: int, present: Array) -> int:
    """List every key of a number from the first that has weight to the last, and count them."""
    low, high = 1, keys
    while low < high and not _has_weight(sums, stride, planes, low):
        low += 1
    while low < high and not _has_weight(sums, stride, planes, high - 1):
        high -= 1
    for at in range(high - low):
        present[at] = low + at
    return high - low


@subkernel(forceinline=True)
def _list_keys(
    sums: Array, stride: int, planes: int, first: int, keys: int, marks: Array, index: int, present: Array
) -> int:
    """List the keys from `first` on that have weight, and count them."""
    count = uint64(0)
    if len(marks):
        for word in range((keys + 63) >> 6):
            bits = marks[index, word] & ~uint64(first if word == 0 else 0)
            while bits:
                present[count] = 64 * word + trailing_zeros(bits)
                count += uint64(1)
                bits &= bits - uint64(1)
    else:
        for key in range(keys):
            present[key] = sums[key]
        for plane in range(1, planes):
            row = sums[plane * stride :]
            for key in range(keys):
                present[key] |= row[key]
        for key in range(first, keys):
            occurs = present[uint64(key)] != 0
            present[count] = key
            count += uint64(occurs)
    return np.int64(count)  # type: ignore[return-value]


@subkernel
def _order_levels(
    sums: Array, stride: int, planes: int, count: int, smoothing: float, seed: int, work: Workspace
) -> None:
    """Sort levels by their share of one class. For two classes the best subset is then a prefix.

    With more, the class is drawn by weight, so that the rounds between them try every order.
    """
    present, ratios, totals = work.present, work.ratios, work.totals
    total = 0
    for plane in range(planes):
        total += totals[plane]
    focus, remaining = 0, uniform(seed, 0) * total if planes > 2 else 0.0
    while focus < planes - 1 and remaining >= totals[focus]:
        remaining -= totals[focus]
        focus += 1
    for at in range(count):
        weight = 0
        for plane in range(planes):
            weight += sums[plane * stride + present[at]]
        ratios[at] = (sums[focus * stride + present[at]] + smoothing * totals[focus] / total) / (
            weight + smoothing
        )
    jump = count
    while jump > 1:  # Shell sort: Numba's own sorts allocate, and take seconds to compile.
        jump = max(1, jump * 2 // 7)
        for at in range(jump, count):
            ratio, key, hole = ratios[at], present[at], at
            while hole >= jump and ratios[uint64(hole - jump)] > ratio:
                ratios[uint64(hole)], present[uint64(hole)] = (
                    ratios[uint64(hole - jump)],
                    present[uint64(hole - jump)],
                )
                hole -= jump
            ratios[hole], present[hole] = ratio, key


@subkernel
def _write_subset(present: Array, last_left: int, keys: int, others_go_right: bool, subset: Array) -> None:
    for word in range(4):
        filled = min(max(keys - 64 * word, 0), 64) if others_go_right else 0
        subset[word] = ~uint64(0) >> uint64(64 - filled) if filled else uint64(0)
    for at in range(len(present)):
        if (at > last_left) != others_go_right:
            subset[present[at] >> 6] ^= uint64(1) << uint64(present[at] & 63)
