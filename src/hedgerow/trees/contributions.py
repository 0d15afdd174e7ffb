"""Exact Shapley values of a forest, at a cost per row of nodes × depth.

A column that is left out sends a row down both sides of a split, in proportion to the children's weights.
On the way to a leaf of value v, let c_j be the product of those proportions at the splits on column j, and
s_j be 1 if the row itself passes them all, else 0. With F_j(t) = c_j(1 − t) + s_j·t, the leaf gives column j

    v ∫₀¹ P(t) (s_j − c_j)/F_j(t) dt,   where P = Π F_j.

The integrand is a polynomial of degree under the count of columns on the path, so Gauss-Legendre quadrature
on half as many points is exact. One depth-first pass keeps P at those points, and the running sum T of v·P
over the leaves so far. An edge changes one F_j, and is credited with the change in (s_j − c_j)/F_j, times
what T gains below it. All rows take the same pass, so they fill the lanes of a vector.

See Owen (1972) for the integral, and Yu, Xu, Bifet and Read (2022), "Linear TreeShap", for the edges.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64
from scipy.special import roots_sh_legendre

from hedgerow.core.blocks import row_spans
from hedgerow.core.kernel import kernel, subkernel
from hedgerow.core.threads import parallel_map, thread_count
from hedgerow.core.types import Array
from hedgerow.core.vectors import LANES, load, multiply, multiply_add, splat, store, trailing_zeros
from hedgerow.trees.layout import in_subset, passes_limit
from hedgerow.trees.predictor import Predictor

_BLOCK = 16 * LANES  # Rows that share one pass, and so its divisions.
_TASK = 1 << 24  # Pairs of a row and an edge between two chances to stop.
_THREADED = 1 << 16

# The way into `node`, from a parent whose split is copied here. `earlier` is the level of the last edge
# above it on the same feature, or 0, which stands for F = 1. `cover` is c, and `share` its last factor.
_EDGE = np.dtype(
    [
        ("cover", np.float64),
        ("share", np.float64),
        *((name, np.uint32) for name in ("node", "level", "earlier", "feature", "subset")),
        *((name, np.uint16) for name in ("limit", "shift")),
        *((name, np.uint8) for name in ("right", "leaf")),
    ],
    align=True,
)


class _Pass(NamedTuple):
    """The state of one pass, by level. The last axis of the first four arrays holds the rows."""

    passed: Array  # s
    products: Array  # P at each point
    sums: Array  # T for each column of scores, at each point
    credits: Array  # The result, by column of scores and feature
    terms: Array  # See `_set_terms`.
    open_edges: Array


class Explainer:
    """A forest laid out for Shapley values. `targets` and `votes` are as `Predictor.scores` takes them."""

    def __init__(self, predictor: Predictor, targets: Array, votes: Array, columns: int) -> None:
        forest, self._predictor, self._columns = predictor.forest, predictor, columns
        self._targets = (
            targets.astype(np.int64) if votes.shape[1] < columns else np.zeros(len(votes), np.int64)
        )
        self._votes = np.ascontiguousarray(votes, np.float64)
        self._edges = np.zeros(len(votes) - len(forest), _EDGE)
        self._reached = np.zeros((len(votes), -(-columns // 64)), np.uint64)
        self._points, self.base = np.zeros(len(forest), np.int64), np.zeros(columns)
        shape = (predictor.nodes, forest.starts, forest.subset_starts, forest.weight)
        _lay_out(*shape, len(predictor.quantizer.features), self._edges, self._points)
        _sum_leaves(self._edges, self._targets, self._votes, self._reached, self.base)
        for root in forest.starts[:-1][np.diff(forest.starts) == 1]:
            self.base[self._targets[root] :][: votes.shape[1]] += votes[root]

        most = int(self._points.max(initial=1))
        self._rules = np.zeros((most + 1, 2, most))
        for count in np.unique(self._points[self._points > 0]).tolist():
            self._rules[count, :, :count] = roots_sh_legendre(count)
        self._levels = int(self._edges["level"].max(initial=0)) + 1

    def contributions(self, matrix: Any, n_jobs: int | None) -> Array:
        """Return an array of (rows, columns of scores, features + 1). The last is the base value."""
        count, forest = matrix.shape[0], self._predictor.forest
        out = np.zeros((count, self._columns, forest.width + 1))
        out[:, :, -1] = self.base
        used = np.ascontiguousarray(self._predictor.quantizer.features["column"])
        trees = (self._edges, forest.starts, forest.subsets, self._points, self._rules)

        def explain(rows: slice) -> None:
            keys = self._predictor.keys(matrix, rows).keys.reshape(len(used), -1)
            state = self._new_pass(len(used), rows.stop - rows.start)
            _explain(*trees, self._reached, self._targets, self._votes, keys, *state, used, out[rows])

        work = count * len(self._edges)
        threads = thread_count(n_jobs) if work > _THREADED else 1
        parts = threads * (1 + max(work // _TASK, count // (32 * _BLOCK)) // threads)
        least = _BLOCK if count >= threads * _BLOCK else LANES
        parallel_map(explain, row_spans(count, parts, align=least), threads)
        return out

    def _new_pass(self, features: int, rows: int) -> _Pass:
        lanes, points = min(_BLOCK, -(-rows // LANES) * LANES), self._rules.shape[2]
        return _Pass(
            _aligned(1.0, self._levels, lanes),
            _aligned(1.0, self._levels, points, lanes),
            _aligned(0.0, self._columns, points, lanes),
            _aligned(0.0, self._columns, features, lanes),
            np.zeros((self._levels, 4, points)),
            np.zeros(self._levels, np.int64),
        )


def _aligned(value: float, *shape: int) -> Array:
    """Return a filled array in which no vector straddles two cache lines."""
    room = np.full(np.prod(shape) + LANES, value)
    return room[-room.ctypes.data // 8 % LANES :][: len(room) - LANES].reshape(shape)


@kernel(allocates=True)
def _lay_out(
    nodes: Array,
    starts: Array,
    subset_starts: Array,
    weight: Array,
    features: int,
    edges: Array,
    points: Array,
) -> None:
    """Write every tree's edges in depth-first order, and the count of quadrature points that it needs."""
    path = np.zeros(len(nodes) + 1, np.int64)  # The edge at each level.
    last = np.zeros(features, np.int64)  # The level of each feature's lowest edge on the path.
    count = 0
    for tree in range(len(points)):
        root = starts[tree]
        parent, right, level, distinct = root, 0, 1, 0
        while level and nodes[root].left:
            split, edge = nodes[parent], edges[count]
            left = root + split.left
            both = np.float64(weight[left]) + weight[left + 1]
            edge.share = weight[left + right] / both if both else 0.5
            edge.node, edge.level, edge.right = left + right, level, right
            edge.leaf = root + nodes[edge.node].left == edge.node
            edge.feature, edge.limit, edge.shift = split.feature, split.limit, split.shift
            edge.subset = subset_starts[tree] + split.subset if split.subset else 0
            edge.earlier = last[split.feature]
            edge.cover = edge.share * (edges[path[edge.earlier]].cover if edge.earlier else 1.0)
            last[split.feature], path[level] = level, count
            count, distinct = count + 1, distinct + (edge.earlier == 0)
            points[tree] = max(points[tree], (distinct + 1) // 2)
            if not edge.leaf:
                parent, right, level = np.int64(edge.node), 0, level + 1
                continue
            while level:  # Climb to the lowest split whose right side is still to come.
                edge = edges[path[level]]
                last[edge.feature], distinct = edge.earlier, distinct - (edge.earlier == 0)
                if not edge.right:
                    parent, right = np.int64(edges[path[level - 1]].node) if level > 1 else root, 1
                    break
                level -= 1


@kernel(allocates=True)
def _sum_leaves(edges: Array, targets: Array, votes: Array, reached: Array, base: Array) -> None:
    """Add the leaves' weighted mean to `base`, and set a bit for each column of scores under each node."""
    path, chance = np.zeros(len(edges) + 1, np.int64), np.ones(len(edges) + 1)
    for edge in edges:
        path[edge.level], chance[edge.level] = edge.node, chance[edge.level - 1] * edge.share
        for vote in range(votes.shape[1] if edge.leaf else 0):
            column, level = targets[edge.node] + vote, np.int64(edge.level)
            base[column] += chance[level] * votes[edge.node, vote]
            word, bit = column >> 6, uint64(1) << uint64(column & 63)
            while level and not reached[path[level], word] & bit:
                reached[path[level], word] |= bit
                level -= 1


@kernel
def _explain(
    edges: Array,
    starts: Array,
    subsets: Array,
    points: Array,
    rules: Array,
    reached: Array,
    targets: Array,
    votes: Array,
    keys: Array,
    passed: Array,
    products: Array,
    sums: Array,
    credits: Array,
    terms: Array,
    open_edges: Array,
    used: Array,
    out: Array,
) -> None:
    state = _Pass(passed, products, sums, credits, terms, open_edges)
    for first in range(0, len(out), _BLOCK):
        rows = min(_BLOCK, len(out) - first)
        for tree in range(len(points)):
            count, top = points[tree], 0
            for index in range(starts[tree] - tree, starts[tree + 1] - tree - 1):
                edge = edges[index]
                before = edges[open_edges[edge.earlier]].cover if edge.earlier else 1.0
                _set_terms(edge, before, rules[count], count, terms[edge.level])
                _test_rows(edge, subsets, keys[edge.feature, first : first + rows], passed)
                _descend(edge, count, rows, state)
                if not edge.leaf:
                    top, open_edges[edge.level] = np.int64(edge.level), index  # type: ignore[assignment]
                    _credit_sums(edge, reached[edge.node], -1.0, count, rows, state)
                    continue
                _credit_leaf(edge, targets[edge.node], votes[edge.node], count, rows, state)
                while edge.right and top:  # The last leaf under an edge closes it.
                    edge, top = edges[open_edges[top]], top - 1
                    _credit_sums(edge, reached[edge.node], 1.0, count, rows, state)
            for column in range(len(sums)):  # Only differences of T count, but small ones round less.
                for point in range(count):
                    for row in range(0, rows, LANES):
                        store(sums[column, point], row, splat(0.0, sums))
        for column in range(len(credits)):
            for feature in range(len(used)):
                for row in range(rows):
                    out[first + row, column, used[feature]] = credits[column, feature, row]
                    credits[column, feature, row] = 0.0


@subkernel(forceinline=True)
def _set_terms(edge: np.record, before: float, rule: Array, count: int, terms: Array) -> None:
    """At each point, P is multiplied by share + s′·terms[0] + s·terms[1], where s′ is s before the edge.

    The change in (s − c)/F, times the point's weight, is s′·terms[2] + s·terms[3].
    """
    for point in range(count):
        t, weight = rule[0, point], rule[1, point]
        old, new, off = 1 / (before * (1 - t) + t), 1 / (edge.cover * (1 - t) + t), weight / (1 - t)
        terms[0, point] = -edge.share * t * old
        terms[1, point] = t * old
        terms[2, point] = -off * old
        terms[3, point] = off * new


@subkernel(forceinline=True)
def _test_rows(edge: np.record, subsets: Array, keys: Array, passed: Array) -> None:
    before, now, right = passed[edge.earlier], passed[edge.level], uint64(edge.right)
    if edge.subset:
        for row in range(len(keys)):
            now[row] = before[row] * (in_subset(edge, subsets, keys[row]) == right)
    else:
        for row in range(len(keys)):
            now[row] = before[row] * (passes_limit(edge, keys[row]) == right)


@subkernel(forceinline=True)
def _descend(edge: np.record, count: int, rows: int, state: _Pass) -> None:
    before, now, terms = state.passed[edge.earlier], state.passed[edge.level], state.terms[edge.level]
    share = splat(edge.share, terms)
    for point in range(count):
        above, here = state.products[edge.level - 1, point], state.products[edge.level, point]
        by_before, by_now = splat(terms[0, point], terms), splat(terms[1, point], terms)
        for row in range(0, rows, LANES):
            factor = multiply_add(load(now, row), by_now, multiply_add(load(before, row), by_before, share))
            store(here, row, multiply(load(above, row), factor))


@subkernel(forceinline=True)
def _integral(edge: np.record, values: Array, count: int, row: int, state: _Pass) -> Any:
    """Integrate `values`, by point and row, against the edge's change in (s − c)/F."""
    terms = state.terms[edge.level]
    by_before = by_now = splat(0.0, terms)
    for point in range(count):
        value = load(values, point * values.shape[1] + row)
        by_before = multiply_add(value, splat(terms[2, point], terms), by_before)
        by_now = multiply_add(value, splat(terms[3, point], terms), by_now)
    before, now = load(state.passed[edge.earlier], row), load(state.passed[edge.level], row)
    return multiply_add(before, by_before, multiply(now, by_now))


@subkernel(forceinline=True)
def _add_to(array: Array, offset: int, factor: float, vector: Any) -> None:
    store(array, offset, multiply_add(splat(factor, array), vector, load(array, offset)))


@subkernel
def _credit_sums(edge: np.record, reached: Array, sign: float, count: int, rows: int, state: _Pass) -> None:
    for word in range(len(reached)):
        bits = reached[word]
        while bits:
            column, bits = 64 * word + trailing_zeros(bits), bits & (bits - uint64(1))
            sums, credits = state.sums[column], state.credits[column, edge.feature]
            for row in range(0, rows, LANES):
                _add_to(credits, row, sign, _integral(edge, sums, count, row, state))


@subkernel(forceinline=True)
def _credit_leaf(edge: np.record, target: int, votes: Array, count: int, rows: int, state: _Pass) -> None:
    products = state.products[edge.level]
    for row in range(0, rows, LANES):
        credit = _integral(edge, products, count, row, state)
        for vote in range(len(votes)):
            _add_to(state.credits[target + vote, edge.feature], row, votes[vote], credit)
    for vote in range(len(votes)):
        for point in range(count):
            for row in range(0, rows, LANES):
                _add_to(state.sums[target + vote, point], row, votes[vote], load(products[point], row))
