"""Every stump on the bins as a pool of learners. One histogram prices them all, so the best is exact."""

import numpy as np
from numba import uint64

from hedgerow.boosting.margin.ballots import Ballots
from hedgerow.boosting.margin.block import NO_OUTPUTS, MarginRows
from hedgerow.boosting.margin.response import UNIT, Stance
from hedgerow.boosting.margin.solver import Offer
from hedgerow.boosting.votes import score_columns
from hedgerow.core.blocks import Blocks
from hedgerow.core.kernel import kernel, subkernel
from hedgerow.core.types import Array
from hedgerow.trees.growing import Problem
from hedgerow.trees.layout import KEYS, NEVER, NODE, KeyTable, SparseKeys, Tree, key_at
from hedgerow.trees.rows import Keys

# Keys from 1 to `cut` get the class `left`, later ones `right`, and the missing key `missing`. A category has
# cut −1, and each of its keys gets whichever of the two classes wins more there.
_STUMP = np.dtype(
    [("edge", np.float64), *((name, np.int32) for name in ("feature", "cut", "left", "right", "missing"))],
    align=True,
)


class Stumps:
    """Stumps with any class on each side and missing values on either, and the constants."""

    outputs, has_constants = NO_OUTPUTS, True

    def __init__(self, blocks: Blocks[MarginRows], problem: Problem) -> None:
        self._blocks, self._problem = blocks, problem
        counts = problem.bins.key_counts
        self._starts = np.append(0, np.cumsum(counts))
        self._masses = np.sum(blocks.run(weigh_keys), axis=0)
        self._slots = np.full(len(counts), -1)
        self._features = np.zeros(0, np.int64)  # By slot.
        self._found = np.empty(min(self._starts[-1] * problem.classes, 1 << 18) + problem.classes, _STUMP)
        self._width = int(counts.max())

    @property
    def scope(self) -> str:
        """What the certificate covers."""
        return "all votes of stumps that cut at the edges of the bins"

    def offer(self, stance: Stance, ballots: Ballots, votes: Array, most: int) -> Offer:
        """Let the rows respond, and price every stump."""
        problem, starts = self._problem, self._starts
        gains = sum(self._blocks.run(MarginRows.reweigh, stance, count_keys)) / UNIT
        gains = np.concatenate([-gains, gains]) if problem.classes == 2 else gains
        edges = np.empty(len(votes))
        _price(gains, starts, self._features[ballots.slots], ballots.says, edges)
        level = float(edges @ votes) if len(votes) else -1.0
        sides = np.empty((2, problem.classes, KEYS))
        count, best = _search(
            gains, self._masses, starts, problem.features, problem.bins.nominal, level, sides, self._found
        )
        if not len(votes):  # The game starts from a constant, and keeps it if no stump does much better.
            count = np.count_nonzero(self._found["cut"][:count] == KEYS)
        # Rounded, so that the order of equal stumps does not hang on the last bits of the weights.
        found = self._found[np.argsort(-self._found["edge"][:count].round(11), kind="stable")[: 2 * most]]
        says = np.empty((len(found), self._width), np.int32)
        _spell(gains, starts, found, says)
        known = ballots.says.reshape(-1, self._width)
        fresh = _unlike(found["feature"], says, self._features[ballots.slots], known)[:most]
        found = found[fresh]
        return Offer(edges, best, Ballots(self._seat(found["feature"]), says[fresh]), found["edge"])

    def learners(self, ballots: Ballots) -> list[Tree]:
        """Return the stumps as trees."""
        features = self._features[ballots.slots].tolist()
        return [self._tree(feature, says) for feature, says in zip(features, ballots.says, strict=True)]

    def _seat(self, features: Array) -> Array:
        if (self._slots[features] < 0).any():
            new = np.unique(features[self._slots[features] < 0]).astype(np.int64)
            self._slots[new] = len(self._features) + np.arange(len(new))
            self._features = np.append(self._features, new)
            self._blocks.run(seat_columns, new)
        return self._slots[features]

    def _tree(self, feature: int, says: Array) -> Tree:
        bins = self._problem.bins
        masses = self._masses[self._starts[feature] : self._starts[feature + 1]]
        says, seen = says[: len(masses)], masses > 0
        left = says[1]
        goes_right = says != left
        share = masses[goes_right].sum() / masses.sum()
        if not goes_right[seen].any() or goes_right[seen].all():
            return constant_tree(int(says[seen][0]))
        right = says[goes_right][0]
        nodes, subsets = _leaves([1.0, 1 - share, share]), np.zeros((1, 4), np.uint64)
        root = nodes[:1]
        root["feature"], root["left"], root["gain"] = feature, 1, 1.0
        if bins.nominal[feature]:  # Keys that no row has follow the heavier side.
            bits = np.zeros(2 * KEYS, bool)
            bits[KEYS : KEYS + len(says)] = np.where(seen, goes_right, share > 0.5)
            root["subset"], subsets = 1, np.packbits(bits, bitorder="little").view("<u8").reshape(2, 4)
        else:
            cut = np.count_nonzero(~goes_right[1:])
            root["shift"] = shift = int(goes_right[0] if seen[0] else share > 0.5)
            root["limit"] = cut - shift
            ranked = bins.level_counts[feature]
            root["threshold"] = cut if ranked else bins.upper_edges[bins.value_starts[feature] + cut - 1]
        return Tree(nodes, subsets, np.array([right if share > 0.5 else left, left, right], np.uint16))


def constant_tree(label: int) -> Tree:
    """Return the tree that always names one class."""
    return Tree(_leaves([1.0]), np.zeros((1, 4), np.uint64), np.array([label], np.uint16))


def _leaves(weights: list[float]) -> Array:
    nodes = np.zeros(len(weights), NODE)
    nodes["left"], nodes["limit"], nodes["weight"] = range(len(weights)), NEVER, weights
    return nodes


def _unlike(features: Array, says: Array, known_features: Array, known_says: Array) -> Array:
    """Return the places of the stumps that repeat neither a known one nor an earlier one."""
    marks = _marks(np.append(known_features, features), np.concatenate([known_says, says]))
    firsts = np.sort(np.unique(marks, return_index=True)[1]) - len(known_says)
    return firsts[firsts >= 0]


def _marks(features: Array, says: Array) -> Array:
    return says @ _ODD[1 : says.shape[1] + 1] + features * _ODD[0]


_ODD = np.random.default_rng(0).integers(1 << 62, size=KEYS + 1) * 2 + 1  # For a 64-bit hash of a stump.


def seat_columns(block: MarginRows, features: Array) -> None:
    """Put the keys of some columns in the panel."""
    keys, column = block.data, np.empty(len(block.labels), np.uint8)

    def read(feature: int) -> Array:
        _read_column(keys.by_column, keys.sparse, feature, column)
        return column

    block.seat(map(read, features.tolist()), len(features), KEYS)


def weigh_keys(block: MarginRows) -> Array:
    """Start the block's tally, and return the mass of the rows that have each key."""
    keys, masses = block.data, np.zeros((1, block.data.counts.sum()))
    block.tally = np.zeros((score_columns(block.classes), masses.size))
    _add(keys, np.arange(keys.rows, dtype=np.uint32), np.ceil(block.standing.mass * UNIT)[:, None], masses)
    return masses[0]


def count_keys(block: MarginRows, rows: Array, gains: Array) -> None:
    """Add to the tally, which has what each class wins on each key. Of two classes it has the second."""
    _add(block.data, rows, gains, block.tally)


def _add(keys: Keys, rows: Array, gains: Array, tally: Array) -> None:
    starts = np.cumsum(keys.counts) - keys.counts
    if keys.sparse is None:
        _add_dense(keys.by_row, starts.astype(np.uint64), rows, gains, tally)
    else:
        _add_sparse(keys.sparse, starts, rows, gains, tally)


@kernel
def _read_column(table: KeyTable, sparse: SparseKeys | None, feature: int, out: Array) -> None:
    for row in range(len(out)):
        out[row] = key_at(table, sparse, row, feature)


@kernel
def _add_dense(keys: Array, starts: Array, rows: Array, gains: Array, tally: Array) -> None:
    skipped = gains.shape[1] - len(tally)
    for at in range(len(rows)):
        own = keys[rows[at] * len(starts) :]
        for plane in range(len(tally)):
            gain, sums = gains[at, skipped + plane], tally[plane]
            for feature in range(len(starts) if gain else 0):
                sums[starts[feature] + uint64(own[feature])] += gain


@kernel
def _add_sparse(sparse: SparseKeys, starts: Array, rows: Array, gains: Array, tally: Array) -> None:
    skipped = gains.shape[1] - len(tally)
    for plane in range(len(tally)):
        sums, total = tally[plane], 0.0
        for at in range(len(rows)):
            gain = gains[at, skipped + plane]
            total += gain
            for entry in range(sparse.starts[rows[at]], sparse.starts[rows[at] + 1] if gain else 0):
                feature = sparse.features[entry]
                sums[starts[feature] + sparse.keys[entry]] += gain
                sums[starts[feature] + sparse.zero_key[feature]] -= gain
        for feature in range(len(starts)):
            sums[starts[feature] + sparse.zero_key[feature]] += total


@kernel
def _price(gains: Array, starts: Array, features: Array, says: Array, edges: Array) -> None:
    for stump in range(len(edges)):
        start, edge = starts[features[stump]], 0.0
        for key in range(starts[features[stump] + 1] - start):
            edge += gains[uint64(says[stump, key]), uint64(start + key)]
        edges[stump] = edge


@kernel
def _spell(gains: Array, starts: Array, found: Array, says: Array) -> None:
    """Write the class of each key. Keys past the column's last have class 0."""
    for at in range(len(found)):
        stump = found[at]
        start, left, right = starts[stump.feature], stump.left, stump.right
        keys = starts[stump.feature + 1] - start
        for key in range(says.shape[1]):
            if key >= keys:
                says[at, key] = 0
            elif stump.cut < 0:
                says[at, key] = (
                    right if gains[right, start + key] > gains[left, start + key] + 1e-13 else left
                )
            else:
                says[at, key] = stump.missing if key == 0 else left if key <= stump.cut else right


@subkernel(forceinline=True)
def _note(found: Array, count: int, edge: float, feature: int, cut: int, labels: tuple[int, int, int]) -> int:
    if count == len(found):
        return count
    stump = found[count]
    stump.edge, stump.feature, stump.cut = edge, feature, cut
    stump.left, stump.right, stump.missing = labels
    return count + 1


@kernel
def _search(
    gains: Array,
    masses: Array,
    starts: Array,
    features: Array,
    nominal: Array,
    level: float,
    sides: Array,
    found: Array,
) -> tuple[int, float]:
    """List stumps whose edge passes `level`, and return their count and the best edge of any stump."""
    count, best, classes = 0, -np.inf, len(gains)
    for label in range(classes):
        edge = 0.0
        for key in range(starts[features[0]], starts[features[0] + 1]):
            edge += gains[label, key]
        best = max(best, edge)
        if edge > level:
            count = _note(found, count, edge, features[0], KEYS, (label, label, label))
    for feature in features:
        start, stop = starts[feature], starts[feature + 1]
        if nominal[feature]:
            count, edge = _search_subsets(gains, start, stop, feature, level, found, count)
            best = max(best, edge)
            continue
        for lost in range(2 if masses[start] else 1):  # The side of the missing key.
            cuts = stop - start - (1 if lost else 2)
            for label in range(classes):
                own, reached = gains[label, start:stop], 0.0
                for cut in range(len(own) - 1):
                    reached += own[cut + 1]
                    sides[0, label, cut] = reached + (0.0 if lost else own[0])
                for cut in range(cuts):
                    sides[1, label, cut] = reached + own[0] - sides[0, label, cut]
            count, edge = _search_cuts(sides, cuts, feature, lost, level, found, count)
            best = max(best, edge)
    return count, best


@subkernel
def _search_cuts(
    sides: Array, cuts: int, feature: int, lost: int, level: float, found: Array, count: int
) -> tuple[int, float]:
    """Give each class each side in turn, and list the peak of each run of cuts that pass `level`."""
    best, classes = -np.inf, sides.shape[1]
    for side in range(1 if classes == 2 else 2):
        for label in range(classes):
            peak, place, partner = level, -1, 0
            for cut in range(cuts + 1):
                edge, other = -np.inf, 1 - label
                if cut < cuts:
                    if classes > 2:
                        other = 0
                        for rival in range(1, classes):
                            if sides[1 - side, rival, cut] > sides[1 - side, other, cut] + 1e-13:
                                other = rival
                    edge = sides[side, label, cut] + sides[1 - side, other, cut]
                    best = max(best, edge)
                if edge > peak + 1e-13 and other != label:
                    peak, place, partner = edge, cut, other
                elif edge <= level and place >= 0:
                    left, right = (partner, label) if side else (label, partner)
                    count = _note(
                        found, count, peak, feature, place + 1, (left, right, right if lost else left)
                    )
                    peak, place = level, -1
    return count, best


@subkernel
def _search_subsets(
    gains: Array, start: int, stop: int, feature: int, level: float, found: Array, count: int
) -> tuple[int, float]:
    """List for each class the best split of a category's levels between it and a later class."""
    best = -np.inf
    for left in range(len(gains) - 1):
        peak, partner = -np.inf, 0
        for right in range(left + 1, len(gains)):
            edge = 0.0
            for key in range(start, stop):
                edge += max(gains[left, key], gains[right, key])
            if edge > peak + 1e-13:
                peak, partner = edge, right
        best = max(best, peak)
        if peak > level:
            count = _note(found, count, peak, feature, -1, (left, partner, left))
    return count, best
