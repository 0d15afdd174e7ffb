"""Growing one tree after another on blocks of weighted rows."""

import math
from dataclasses import dataclass

import numpy as np

from hedgerow.core.blocks import Blocks, only_block, row_spans
from hedgerow.core.state import require
from hedgerow.core.threads import parallel_map
from hedgerow.core.types import Array
from hedgerow.trees import frontier
from hedgerow.trees.binning import Bins
from hedgerow.trees.frontier import OPEN, PROGRESS, Frontier
from hedgerow.trees.histograms import PROBE, Batch, Scale
from hedgerow.trees.layout import NODE, WEIGHT_BITS, Tree
from hedgerow.trees.rows import Room, Rows
from hedgerow.trees.splitting import Rules, make_workspace

_MOST_PAIRS = 1024
_KEPT_ENTRIES = 1 << 23  # Room in each block for histograms kept for subtraction.
_THREADED_ENTRIES = 20_000  # A thread searches at least this many entries.
_FEWEST_SAMPLED = 32  # So that the weights of a sample cannot overflow.


@dataclass(frozen=True)
class TreeSettings:
    """What a tree may do. Weights are shares of the total, and `None` is no limit."""

    max_depth: int | None = None
    max_leaves: int | None = None
    min_rows_leaf: int = 1
    min_rows_split: int = 2
    min_weight: float = 0.0
    min_gain: float = 0.0
    features: int | None = None  # Drawn for each node.
    sample_rows: float | None = None  # About this many rows are drawn for each tree, the heavy ones first.
    cuts: int = 0  # Random cuts tried for a feature, or 0 for all cuts.
    ridge: float = 0.0  # Added to each leaf's weight, which discourages small leaves.
    smoothing: float = 0.0  # Likewise for each level of a category.
    batch_share: float = 0.0  # Under `max_leaves`, the share of the leaves that are split in one step.

    def is_random(self, width: int) -> bool:
        """Whether the seed matters, on data with this many columns."""
        return bool(self.sample_rows or self.cuts or (self.features or width) < width)

    def check_state(self) -> None:
        """Refuse settings from a damaged model file."""
        counts = (self.max_depth, self.max_leaves, self.min_rows_leaf, self.min_rows_split, self.features)
        require(
            all(count is None or 1 <= count < 1 << 62 for count in counts), "a tree's limit is out of range"
        )
        shares = (
            self.min_weight,
            self.min_gain,
            self.sample_rows or 0,
            self.ridge,
            self.smoothing,
            self.batch_share,
        )
        require(
            all(0 <= share < math.inf for share in shares) and 0 <= self.cuts <= 255,
            "a tree's setting is out of range",
        )


@dataclass(frozen=True)
class Problem:
    """What a grower needs to know of the rows as a whole. `features` lists the columns worth a search."""

    bins: Bins
    features: Array
    rows: int
    classes: int


class Grower:
    """Grows Gini trees for the weights that the rows hold, which must sum to 1.

    The tree depends on the seed and the rows, and not on how they are shared among blocks or threads.
    """

    def __init__(self, blocks: Blocks[Rows], problem: Problem, settings: TreeSettings, threads: int) -> None:
        self._blocks, self._problem, self._threads = blocks, problem, threads
        bins, pool, classes = problem.bins, problem.features, problem.classes
        depth = min(settings.max_depth or problem.rows, problem.rows)
        natural = min(problem.rows, 1 << min(depth, 32))
        leaves = max(2, min(settings.max_leaves or natural, natural))
        nodes, width = 2 * leaves - 1, min(settings.features or len(pool), len(pool))
        pairs, sampled = min(_MOST_PAIRS, leaves), width < len(pool)

        count_bits = problem.rows.bit_length() * (settings.min_rows_leaf > 1 or settings.min_rows_split > 2)
        least = 1 / max(settings.sample_rows, _FEWEST_SAMPLED) if settings.sample_rows else 0.0
        self._scale = Scale(least, 2.0 ** (WEIGHT_BITS - count_bits), count_bits)
        unit = 2.0**WEIGHT_BITS
        self._rules = Rules(
            max_depth=depth,
            max_leaves=leaves,
            batch_share=float(settings.batch_share) if leaves < natural else math.inf,
            min_rows_leaf=int(settings.min_rows_leaf),
            min_rows_split=int(max(settings.min_rows_split, 2 * settings.min_rows_leaf)),
            count_mask=(1 << count_bits) - 1,
            min_weight=max(1.0, settings.min_weight * unit * (1 - 1e-9)),
            min_gain=settings.min_gain * unit,
            ridge=settings.ridge * unit,
            cuts=settings.cuts,
            smoothing=settings.smoothing * unit,
        )
        self._tree = Frontier(
            nodes=np.empty(nodes, NODE),
            subsets=np.empty((nodes, 4), np.uint64),
            gaps=np.empty((nodes, 2), np.int64),
            open=np.empty(nodes, OPEN),
            sums=np.empty((nodes, classes), np.int64),
            left_sums=np.empty((nodes, classes), np.int64),
            heap=np.empty(nodes, np.int64),
            progress=np.zeros(1, PROGRESS),
            pool=pool.copy(),
            key_counts=bins.key_counts,
            nominal=bins.nominal,
        )
        self._batch = Batch(
            probes=np.zeros(2 * pairs, PROBE),
            splits=np.zeros(pairs, NODE),
            subsets=np.zeros((pairs + 1, 4), np.uint64),
            features=np.zeros(2 * pairs * width, np.int64) if sampled else pool,
            planes=np.zeros((2 * pairs, classes), np.int64),
            width=width,
        )
        entries = classes * frontier.plane_stride(int(np.sort(bins.key_counts[pool])[-width:].sum()))
        self._room = Room(
            nodes, 0 if sampled or depth < 2 else min(leaves, _KEPT_ENTRIES // entries), entries
        )
        self._work = [make_workspace(classes) for _ in range(threads)]
        self._marks = np.empty((width, 4), np.uint64)
        self._subsets = np.zeros((leaves, 4), np.uint64)
        # Rows outside a sample may fall in a gap, where only a bin's edge routes them as their keys do.
        self._edges = (bins.values, bins.upper_edges, bins.value_starts, bins.exact & (not least))
        self._alone = only_block(blocks)
        self._out = np.zeros(2 * entries if self._alone else 0, np.int64)
        self._sizes = np.empty(2 * pairs, np.int64)

    def grow(self, seed: int) -> Tree:
        """Return the tree for the current weights."""
        tree, rules, batch, scale, block = self._tree, self._rules, self._batch, self._scale, self._alone
        frontier.start(tree.progress, tree.pool, self._problem.features, seed)
        self._blocks.run(Rows.draw, self._room, seed, scale.least)
        if block is not None:
            scratch = self._out, self._sizes, self._marks, self._work[0]
            frontier.grow_alone(
                tree, rules, batch, block.sample(self._room), block.data.sparse, scale, *scratch
            )
        else:
            while pairs := frontier.plan_batch(tree, rules, batch):
                entries = int(tree.progress["entries"][0])
                self._search(pairs, self._blocks.run(Rows.answer, self._room, scale, batch, pairs, entries))
        count = tree.progress["nodes"][0]
        nodes, majority = np.empty(count, NODE), np.empty(count, np.uint16)
        subsets = frontier.finish(tree, *self._edges, nodes, self._subsets, majority)
        return Tree(nodes, self._subsets[:subsets].copy(), majority)

    def _search(self, pairs: int, answers: list[tuple[Array, Array]]) -> None:
        """Add up the blocks' histograms, and find the best split of each."""
        total, sizes = answers[0][0], sum(sizes for _, sizes in answers)
        offsets = [*self._batch.probes["offset"][: 2 * pairs].tolist(), len(total)]
        spans = row_spans(2 * pairs, min(self._threads, len(total) // _THREADED_ENTRIES))

        def search(part: int) -> None:
            first, stop = spans[part].start, spans[part].stop
            entries = slice(offsets[first], offsets[stop])
            for histograms, _ in answers[1:]:
                total[entries] += histograms[entries]
            scratch = self._marks[:0], self._work[part]
            frontier.search_probes(self._tree, self._rules, self._batch, first, stop, total, sizes, *scratch)

        parallel_map(search, range(len(spans)), self._threads)
