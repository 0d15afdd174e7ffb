"""A block's share of growing a tree: partition its rows, and sum their weights by key and class.

The grower asks for histograms in *probes*, two for the children of each split. A histogram has a plane
for each class present in the node, and each plane holds the probe's features in turn:

    plane 0:  | keys of feature 3 | keys of feature 7 | ... |   `stride` entries
    plane 1:  | keys of feature 3 | keys of feature 7 | ... |

A row costs one add a feature, into the plane of its class. Sums are integers, so they do not depend on
how rows are shared among blocks, and a sibling's histogram can be had exactly by subtraction.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from hedgerow.core.kernel import kernel, subkernel
from hedgerow.core.types import Array
from hedgerow.core.vectors import prefetch
from hedgerow.trees.layout import KeyTable, SparseKeys, in_subset, key_at, passes_limit

TILE = 2048  # Rows gathered at a time.
_SCATTERED_TILE = 512  # The same for rows with gaps between them, each of which takes a cache line or two.
_LEAD = 32  # How many rows ahead a partition asks for its keys.
FEW_ROWS = 128  # Up to here it pays to note which keys occur, so that the search can skip the rest.

PROBE = np.dtype(
    [
        (name, np.int64)
        for name in (
            "node",  # -1 if the slot is unused.
            "parent",  # The node to partition first, or -1.
            "planes",  # 0 if no histogram is wanted.
            "stride",
            "offset",  # Where the histogram starts among those of the batch.
            "features",  # Where its features start in `Batch.features`.
            "keep",  # Whether it has every feature and class, and is worth keeping for subtraction.
        )
    ],
    align=True,
)


class Batch(NamedTuple):
    """Pairs of probes, with the split that makes each pair, and each probe's plane for each class."""

    probes: Array
    splits: Array
    subsets: Array
    features: Array
    planes: Array
    width: int  # Features in a probe.


class Sample(NamedTuple):
    """A block's rows, as the trees see them. `order[spans[node, 0] : spans[node, 1]]` are a node's."""

    by_row: Array
    by_column: KeyTable  # For partitions. It may be `by_row` again.
    key_counts: Array
    labels: Array
    weights: Array
    shares: Array  # Empty unless each row is split between two classes.
    order: Array
    spare: Array
    spans: Array
    tile: Array  # Scratch: (3, TILE) int64.
    places: Array  # Scratch: where each feature starts in a plane, else -1.
    store: Array  # Histograms kept for subtraction.
    slots: Array  # Each node's row in `store`, or -1. The last entry counts the rows in use.


class Scale(NamedTuple):
    """A weight w counts as max(w, least)·unit. Its low `count_bits` hold a 1, so that sums count rows too."""

    least: float
    unit: float
    count_bits: int


@kernel
def fill_batch(
    sample: Sample,
    sparse: SparseKeys | None,
    scale: Scale,
    batch: Batch,
    pairs: int,
    out: Array,
    sizes: Array,
) -> None:
    """Answer the first `pairs` pairs of probes into `out`, and count their rows."""
    for pair in range(pairs):
        stop = batch.probes[2 * pair + 2].offset if pair + 1 < pairs else len(out)
        histograms = out[batch.probes[2 * pair].offset : stop]
        for entry in range(len(histograms)):
            histograms[entry] = 0
        fill_pair(sample, sparse, scale, batch, pair, histograms, sizes)


@subkernel
def fill_pair(
    sample: Sample, sparse: SparseKeys | None, scale: Scale, batch: Batch, pair: int, out: Array, sizes: Array
) -> None:
    """Answer one pair of probes. The first histogram starts at `out[0]`, and `out` is zero."""
    probes, spans, slots = batch.probes, sample.spans, sample.slots
    first = probes[2 * pair]
    if first.parent >= 0:
        start, stop = spans[first.parent, 0], spans[first.parent, 1]
        middle = start + _partition(
            sample, sparse, batch.splits[pair], batch.subsets, sample.order[start:stop]
        )
        spans[first.node, 0], spans[first.node, 1] = start, middle
        spans[first.node + 1, 0], spans[first.node + 1, 1] = middle, stop
    for index in range(2 * pair, 2 * pair + 2):
        node = probes[index].node
        sizes[index] = spans[node, 1] - spans[node, 0] if node >= 0 else 0
        if node >= 0:
            slots[node] = -1

    small = 2 * pair + (sizes[2 * pair + 1] < sizes[2 * pair])
    kept = slots[first.parent] if first.parent >= 0 and probes[small].keep and probes[small ^ 1].keep else -1
    for turn in range(2):
        probe = probes[small ^ turn]
        if probe.planes == 0:
            continue
        histogram = out[probe.offset - first.offset :][: probe.planes * probe.stride]
        if turn and kept >= 0:
            slots[probe.node] = kept
            parent, sibling = sample.store[kept], out[probes[small].offset - first.offset :]
            for entry in range(len(histogram)):
                parent[entry] -= sibling[entry]
                histogram[entry] = parent[entry]
            continue
        rows = sample.order[spans[probe.node, 0] : spans[probe.node, 1]]
        features = batch.features[probe.features :][: batch.width]
        _accumulate(
            sample, sparse, scale, rows, features, batch.planes[small ^ turn], probe.stride, histogram
        )
        if probe.keep and slots[-1] < len(sample.store):
            slots[probe.node] = slots[-1]
            slots[-1] += 1
            copy = sample.store[slots[probe.node]]
            for entry in range(len(histogram)):
                copy[entry] = histogram[entry]


@subkernel(forceinline=True)
def _partition(
    sample: Sample, sparse: SparseKeys | None, split: np.record, subsets: Array, rows: Array
) -> int:
    """Put the rows that go left first, keeping each side in order, and count them."""
    spare, table, feature = sample.spare, sample.by_column, split.feature
    lefts, rights = uint64(0), uint64(0)
    for index in range(len(rows)):
        row = rows[index]
        if sparse is None and table.row_step > 1 and index + _LEAD < len(rows):
            prefetch(table.keys, rows[index + _LEAD] * table.row_step + feature)
        key = key_at(table, sparse, row, feature)
        right = in_subset(split, subsets, key) if split.subset else passes_limit(split, key)
        rows[lefts], spare[rights] = row, row
        lefts += uint64(1) - right
        rights += right
    for index in range(np.int64(rights)):
        rows[lefts + uint64(index)] = spare[index]
    return np.int64(lefts)  # type: ignore[return-value]


@subkernel(forceinline=True)
def _accumulate(
    sample: Sample,
    sparse: SparseKeys | None,
    scale: Scale,
    rows: Array,
    features: Array,
    planes: Array,
    stride: int,
    out: Array,
) -> None:
    starts, offsets, amounts = sample.tile[0], sample.tile[1], sample.tile[2]
    width, tick = len(sample.key_counts), min(scale.count_bits, 1)
    size = TILE if len(rows) == len(sample.order) else _SCATTERED_TILE
    for first in range(0, len(rows), size):
        tile = rows[first : first + size]
        # A run of rows without gaps, as at the root, is read fastest by column.
        unbroken = sample.by_column.row_step == 1 and np.int64(tile[-1]) - np.int64(tile[0]) == len(tile) - 1
        for index in range(0 if unbroken else len(tile)):
            start = starts[index] = tile[index] * width
            prefetch(sample.by_row, start)
            prefetch(sample.by_row, start + width - 1)
        for index in range(len(tile)):
            row = tile[index]
            offsets[index] = planes[sample.labels[row]] * stride
            amount = np.int64(max(sample.weights[row], scale.least) * scale.unit)
            amounts[index] = ((amount or 1) << scale.count_bits) + tick
        ahead = tile if unbroken or first + 2 * size > len(rows) else rows[first + size :]
        for label in range(2 if len(sample.shares) else 1):
            for index in range(len(tile) if len(sample.shares) else 0):
                # Each class gets at least one unit, so that both planes are always there.
                row = tile[index]
                share = sample.shares[row] if label else 1.0 - sample.shares[row]
                amount = np.int64(max(sample.weights[row], scale.least) * scale.unit * share)
                amounts[index] = ((amount or 1) << scale.count_bits) + tick * label
                offsets[index] = label * stride
            if sparse is None:
                run = np.int64(tile[0]) if unbroken else -1
                _add_dense(sample, run, starts, offsets[: len(tile)], amounts, features, out, ahead)
            else:
                _add_sparse(sparse, tile, offsets, amounts, features, sample.key_counts, sample.places, out)
    if sparse is not None:
        _add_zeros(sparse.zero_key, features, sample.key_counts, stride, out)


@subkernel(forceinline=True)
def _add_dense(
    sample: Sample,
    run: int,
    starts: Array,
    offsets: Array,
    amounts: Array,
    features: Array,
    out: Array,
    ahead: Array,
) -> None:
    """Add the rows whose keys begin at `starts`, or unless `run` is −1, the rows from `run` on.

    Meanwhile the next tile's rows, `ahead`, are fetched from memory.
    """
    keys, counts, step = sample.by_row, sample.key_counts, sample.by_column.feature_step
    columns = sample.by_column.keys[max(run, 0) :]
    # Four features at a time: their histograms fit the first-level cache, and the loop's overhead is shared.
    place, done = 0, 0
    while done + 4 <= len(features):
        a, b, c, d = features[done], features[done + 1], features[done + 2], features[done + 3]
        out_a = out[place:]
        out_b = out_a[counts[a] :]
        out_c = out_b[counts[b] :]
        outs = out_a, out_b, out_c, out_c[counts[c] :]
        if run >= 0:
            _add_four(columns, None, offsets, amounts, (a * step, b * step, c * step, d * step), outs, None)
        elif b == a + 1 and c == a + 2 and d == a + 3:  # Compiled apart, this needs three registers fewer.
            shifts = a, a + 1, a + 2, a + 3
            if done == 0:
                _add_four(keys, starts, offsets, amounts, shifts, outs, (ahead, sample.weights, 1))
            elif done % 8 == 4:
                _add_four(keys, starts, offsets, amounts, shifts, outs, (ahead, keys[a:], len(counts)))
            else:
                _add_four(keys, starts, offsets, amounts, shifts, outs, None)
        else:
            _add_four(keys, starts, offsets, amounts, (a, b, c, d), outs, None)
        place += counts[a] + counts[b] + counts[c] + counts[d]
        done += 4
    for rest in range(done, len(features)):
        feature = features[rest]
        for index in range(len(offsets)):
            key = (
                columns[uint64(feature * step + index)] if run >= 0 else keys[uint64(starts[index] + feature)]
            )
            out[uint64(place + offsets[index] + key)] += amounts[index]
        place += counts[feature]


@subkernel(forceinline=True)
def _add_four(
    keys: Array,
    starts: Array | None,
    offsets: Array,
    amounts: Array,
    shifts: tuple[int, ...],
    outs: tuple[Array, ...],
    fetch: tuple[Array, Array, int] | None,
) -> None:
    """`fetch` names rows, an array and its entries a row, to ask for while the adds keep the core busy."""
    a, b, c, d = uint64(shifts[0]), uint64(shifts[1]), uint64(shifts[2]), uint64(shifts[3])
    out_a, out_b, out_c, out_d = outs
    for index in range(len(offsets)):
        if fetch is not None:
            prefetch(fetch[1], fetch[0][index] * fetch[2])
        start = uint64(index if starts is None else starts[index])
        offset, amount = uint64(offsets[index]), amounts[index]
        key_a, key_b, key_c, key_d = keys[start + a], keys[start + b], keys[start + c], keys[start + d]
        out_a[offset + key_a] += amount
        out_b[offset + key_b] += amount
        out_c[offset + key_c] += amount
        out_d[offset + key_d] += amount


@subkernel
def _add_sparse(
    sparse: SparseKeys,
    rows: Array,
    offsets: Array,
    amounts: Array,
    features: Array,
    key_counts: Array,
    places: Array,
    out: Array,
) -> None:
    """Add the stored cells. Each plane's total collects in the entry after its last feature."""
    end = 0
    for feature in features:
        places[feature] = end
        end += key_counts[feature]
    for index in range(len(rows)):
        plane, amount = out[offsets[index] :], amounts[index]
        plane[end] += amount
        for entry in range(sparse.starts[rows[index]], sparse.starts[rows[index] + 1]):
            place = places[uint64(sparse.features[uint64(entry)])]
            if place >= 0:
                plane[uint64(place + sparse.keys[uint64(entry)])] += amount
    for feature in features:
        places[feature] = -1


@subkernel
def _add_zeros(zero_key: Array, features: Array, key_counts: Array, stride: int, out: Array) -> None:
    """Give the key of 0 whatever weight a feature's stored cells leave of each plane's total."""
    end = 0
    for feature in features:
        end += key_counts[feature]
    for start in range(0, len(out), stride):
        total, out[start + end] = out[start + end], 0
        place = start
        for feature in features:
            stored = 0
            for key in range(key_counts[feature]):
                stored += out[uint64(place + key)]
            out[place + zero_key[feature]] += total - stored
            place += key_counts[feature]


@subkernel(forceinline=True)
def mark_keys(sample: Sample, node: int, features: Array, marks: Array) -> None:
    """Set a bit of `marks[i]` for each key of `features[i]` that occurs among a node's dense rows."""
    rows, width = sample.order[sample.spans[node, 0] : sample.spans[node, 1]], len(sample.key_counts)
    for index in range(len(features)):
        keys, bits = sample.by_row[features[index] :], marks[index]
        bits[0], bits[1], bits[2], bits[3] = 0, 0, 0, 0
        for at in range(len(rows)):
            key = uint64(keys[uint64(rows[at] * width)])
            bits[key >> uint64(6)] |= uint64(1) << (key & uint64(63))
