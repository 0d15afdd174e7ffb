"""The tree while it grows: which leaves to split next, and what their histograms showed.

Growth alternates three steps. `plan_batch` takes the best open leaves and asks for their children's
histograms, the blocks answer, and `search_probes` finds each child's best split.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.core.draws import mix
from hedgerow.core.kernel import kernel, subkernel
from hedgerow.core.types import Array
from hedgerow.trees.histograms import FEW_ROWS, Batch, Sample, Scale, fill_pair, mark_keys
from hedgerow.trees.layout import NEVER, WEIGHT_BITS, SparseKeys
from hedgerow.trees.splitting import TIE, Rules, Workspace, best_split

BATCH_ENTRIES = 1 << 21  # A batch ends once its histograms have this many entries.
_MOST_DRAWS = 6  # Draws of features for a node before it is given up as a leaf.

OPEN = np.dtype(
    [("gain", np.float64), ("depth", np.int32), ("draws", np.int32), ("rows", np.int64)], align=True
)
PROGRESS = np.dtype(
    [(name, np.int64) for name in ("seed", "nodes", "waiting", "pairs", "entries", "drawn")], align=True
)


class Frontier(NamedTuple):
    """A growing tree, by node. A leaf holds its best split in `nodes`, with `left` still itself."""

    nodes: Array
    subsets: Array
    gaps: Array
    open: Array  # `gain` is −inf without a split, and +inf if other features are to be drawn.
    sums: Array  # (nodes, classes)
    left_sums: Array
    heap: Array  # The leaves waiting to be split, by gain.
    progress: Array
    pool: Array  # The features to draw from.
    key_counts: Array
    nominal: Array


@kernel
def start(progress: Array, pool: Array, features: Array, seed: int) -> None:
    """Forget the last tree."""
    state = progress[0]
    state.seed, state.nodes, state.pairs, state.drawn = seed, 0, 0, 0
    for at in range(len(features)):
        pool[at] = features[at]


@kernel
def plan_batch(tree: Frontier, rules: Rules, batch: Batch) -> int:
    """Queue the leaves searched last, fill `batch` with the next probes, and return the count of pairs."""
    progress, probes = tree.progress[0], batch.probes
    for index in range(2 * progress.pairs):
        if probes[index].planes and tree.open[probes[index].node].gain > -np.inf:
            _push(tree.heap, tree.open, progress, probes[index].node)
    if progress.nodes == 0:
        progress.nodes, progress.waiting, tree.heap[0] = 1, 1, 0
        tree.nodes[0].left = 0
        tree.open[0].gain, tree.open[0].depth, tree.open[0].draws, tree.open[0].rows = np.inf, 0, 0, 1 << 40
        for label in range(tree.sums.shape[1]):
            tree.sums[0, label] = 1  # Its first histogram tells.

    progress.pairs = progress.entries = 0
    most = min(len(batch.splits), max(1.0, rules.batch_share * (progress.nodes + 1) / 2))
    while progress.waiting and progress.pairs + 1 <= most and progress.entries < BATCH_ENTRIES:
        if progress.nodes + 2 > 2 * rules.max_leaves - 1 and progress.nodes > 1:
            break
        node, pair = _pop(tree.heap, tree.open, progress), progress.pairs
        first, second = probes[2 * pair], probes[2 * pair + 1]
        if tree.open[node].gain == np.inf:
            first.parent, first.node, second.node = -1, node, -1
        else:
            first.parent, first.node, second.node = node, progress.nodes, progress.nodes + 1
            _split(tree, node, batch, pair)
        for index in range(2 * pair, 2 * pair + 2):
            _describe(tree, rules, batch, index, tree.open[node].rows)
        if first.planes or second.planes:  # Otherwise the rows need not even be partitioned.
            progress.pairs += 1
    return progress.pairs


@subkernel(forceinline=True)
def _split(tree: Frontier, node: int, batch: Batch, pair: int) -> None:
    left = tree.progress[0].nodes
    tree.progress[0].nodes += 2
    tree.nodes[node].left = left
    for label in range(tree.sums.shape[1]):
        tree.sums[left, label] = tree.left_sums[node, label]
        tree.sums[left + 1, label] = tree.sums[node, label] - tree.left_sums[node, label]
    for child in range(left, left + 2):
        tree.nodes[child].left = child
        tree.open[child].depth, tree.open[child].draws = tree.open[node].depth + 1, 0
    batch.splits[pair] = tree.nodes[node]
    if tree.nodes[node].subset:
        batch.splits[pair].subset = pair + 1
        for word in range(4):
            batch.subsets[pair + 1, word] = tree.subsets[node, word]


@subkernel(forceinline=True)
def _describe(tree: Frontier, rules: Rules, batch: Batch, index: int, parent_rows: int) -> None:
    """Say which histogram a probe wants, if its node may split."""
    probe, progress, classes = batch.probes[index], tree.progress[0], tree.sums.shape[1]
    probe.planes, probe.keep, probe.offset = 0, 0, progress.entries
    node = probe.node
    if node < 0:
        return
    planes, total = 0, 0
    for label in range(classes):
        batch.planes[index, label] = planes
        planes += tree.sums[node, label] > 0
        total += tree.sums[node, label]
    if node and (
        planes < 2
        or tree.open[node].depth >= rules.max_depth
        or progress.nodes + 2 > 2 * rules.max_leaves - 1
        or total < 2 * rules.min_weight
        or (rules.count_mask and total & rules.count_mask < rules.min_rows_split)
    ):
        return

    sampled = len(batch.features) > batch.width
    probe.features = index * batch.width if sampled else 0
    features = batch.features[probe.features :][: batch.width]
    if sampled:
        _draw_features(tree.pool, progress, features)
    keys = 0
    for at in range(len(features)):
        keys += tree.key_counts[features[at]]
    # Subtraction touches every entry, so it pays only where rows outnumber them.
    if not sampled and parent_rows * len(features) > keys * classes and rules.max_depth > 1:
        probe.keep, planes = 1, classes
        for label in range(classes):
            batch.planes[index, label] = label
    probe.planes, probe.stride = planes, plane_stride(keys)
    progress.entries += planes * probe.stride


@kernel
def plane_stride(keys: int) -> int:
    """Leave room for a total, in an odd count of cache lines, so that planes do not collide."""
    return ((keys + 8) >> 3 | 1) << 3


@subkernel
def _draw_features(pool: Array, progress: np.record, features: Array) -> None:
    """Draw distinct features by a partial shuffle of the pool."""
    progress.drawn += 1
    seed = mix(progress.seed, -progress.drawn)
    for at in range(len(features)):
        other = at + (((mix(seed, at) >> 32) * (len(pool) - at)) >> 31)
        pool[at], pool[other] = pool[other], pool[at]
        features[at] = pool[at]


@subkernel(forceinline=True)
def _ahead(leaves: Array, a: int, b: int) -> bool:
    return leaves[a].gain > leaves[b].gain or (leaves[a].gain == leaves[b].gain and a < b)


@subkernel
def _push(heap: Array, leaves: Array, progress: np.record, node: int) -> None:
    hole = progress.waiting
    progress.waiting += 1
    while hole and _ahead(leaves, node, heap[(hole - 1) >> 1]):
        heap[hole] = heap[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    heap[hole] = node


@subkernel
def _pop(heap: Array, leaves: Array, progress: np.record) -> int:
    progress.waiting -= 1
    best, last, hole = heap[0], heap[progress.waiting], 0
    while 2 * hole + 1 < progress.waiting:
        child = 2 * hole + 1
        child += child + 1 < progress.waiting and _ahead(leaves, heap[child + 1], heap[child])
        if _ahead(leaves, last, heap[child]):
            break
        heap[hole], hole = heap[child], child
    heap[hole] = last
    return best


@kernel
def search_probes(
    tree: Frontier,
    rules: Rules,
    batch: Batch,
    first: int,
    stop: int,
    histograms: Array,
    sizes: Array,
    marks: Array,
    work: Workspace,
) -> None:
    """Search some of the probes of a batch that the blocks have answered."""
    for index in range(first, stop):
        if batch.probes[index].planes:
            _search(
                tree, rules, batch, index, histograms[batch.probes[index].offset :], sizes[index], marks, work
            )


@subkernel
def _search(
    tree: Frontier,
    rules: Rules,
    batch: Batch,
    index: int,
    histogram: Array,
    rows: int,
    marks: Array,
    work: Workspace,
) -> None:
    """Record the best split of a probe's node, and leave its histogram zero."""
    probe = batch.probes[index]
    node, features = probe.node, batch.features[probe.features :][: batch.width]
    leaf, sums, planes = tree.open[node], tree.sums[node], batch.planes[index]
    for label in range(len(sums)):
        if node == 0 and leaf.draws == 0:
            sums[label] = 0
            for key in range(tree.key_counts[features[0]]):
                sums[label] += histogram[label * probe.stride + key]
        if sums[label] or probe.planes == len(sums):
            work.totals[planes[label]] = sums[label]
    seed = mix(tree.progress[0].seed, node * _MOST_DRAWS + leaf.draws)
    leaf.rows, leaf.draws = rows, leaf.draws + 1
    leaf.gain = best_split(
        histogram, probe.stride, probe.planes, features, marks, tree.key_counts, tree.nominal, rules, seed,
        work, tree.nodes[node], tree.subsets[node], tree.gaps[node],
    )  # fmt: skip
    present = 0
    for label in range(len(sums)):
        tree.left_sums[node, label] = work.lefts[planes[label]] if sums[label] else 0
        present += sums[label] > 0
    if present < 2:
        leaf.gain = -np.inf
    elif leaf.gain == -np.inf and len(batch.features) > batch.width and leaf.draws < _MOST_DRAWS:
        leaf.gain = np.inf


@kernel
def grow_alone(
    tree: Frontier,
    rules: Rules,
    batch: Batch,
    sample: Sample,
    sparse: SparseKeys | None,
    scale: Scale,
    out: Array,
    sizes: Array,
    marks: Array,
    work: Workspace,
) -> None:
    """Grow the whole tree on one block. Each pair is searched while its histograms are still in cache."""
    while plan_batch(tree, rules, batch):
        for pair in range(tree.progress[0].pairs):
            fill_pair(sample, sparse, scale, batch, pair, out, sizes)
            for index in range(2 * pair, 2 * pair + 2):
                probe = batch.probes[index]
                if probe.planes == 0:
                    continue
                marked = marks[: batch.width if sparse is None and sizes[index] <= FEW_ROWS else 0]
                mark_keys(sample, probe.node, batch.features[probe.features :][: len(marked)], marked)
                histogram = out[probe.offset - batch.probes[2 * pair].offset :]
                _search(tree, rules, batch, index, histogram, sizes[index], marked, work)


@kernel
def finish(
    tree: Frontier,
    values: Array,
    edges: Array,
    value_starts: Array,
    midway: Array,
    nodes: Array,
    subsets: Array,
    majority: Array,
) -> int:
    """Copy the grown tree out, and return the count of its subsets.

    A threshold is a bin's edge, or in a column marked `midway`, between the values present in the node.
    """
    count, unit = 1, 2.0**-WEIGHT_BITS
    for index in range(len(nodes)):
        nodes[index] = tree.nodes[index]
        node, sums = nodes[index], tree.sums[index]
        total, heaviest = 0, 0
        for label in range(len(sums)):
            total += sums[label]
            if sums[label] > sums[heaviest] * (1 + TIE):
                heaviest = label
        node.weight, node.gain, node.threshold = total * unit, max(tree.open[index].gain, 0.0) * unit, 0.0
        majority[index] = heaviest
        if node.left == index:
            node.feature, node.subset, node.limit, node.shift, node.gain = 0, 0, NEVER, 0, 0.0
        elif node.subset:
            node.subset = count
            for word in range(4):
                subsets[count, word] = tree.subsets[index, word]
            count += 1
        else:
            first, last_left = value_starts[node.feature] - 1, node.limit + node.shift
            ranked_levels = value_starts[node.feature + 1] == first + 1
            node.threshold = last_left if ranked_levels else edges[first + np.int64(last_left)]
            if midway[node.feature] and node.threshold < np.inf:
                node.threshold = _midway(
                    values[first + tree.gaps[index, 0]], values[first + tree.gaps[index, 1]]
                )
    return count


@subkernel(forceinline=True)
def _midway(low: float, high: float) -> float:
    """Return the midpoint, nudged so that a value on it falls as in scikit-learn's float32."""
    middle = np.float64(np.float32(low)) / 2 + np.float64(np.float32(high)) / 2
    below = np.float32(middle)
    if below > middle:
        below = np.nextafter(below, np.float32(-np.inf))
    nudged = np.float64(below) / 2 + np.float64(np.nextafter(below, np.float32(np.inf))) / 2
    plain = low / 2 + high / 2
    return nudged if low <= nudged < high else plain if plain < high else low  # type: ignore[return-value]
