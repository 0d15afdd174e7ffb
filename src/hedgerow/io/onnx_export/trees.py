"""A forest's scores as `TreeEnsemble` operators.

A split on a category becomes one on a column of 0s and 1s, looked up by level. The operator has a test of
membership, but ONNX Runtime copies the subtree under it once for each member, which exhausts memory.

A leaf of the operator adds to one score only. Where leaves add to several, it returns the number of each
row's leaf, and their votes are looked up. The trees go in groups, so that neither look-up grows wide.
"""

from functools import reduce
from itertools import pairwise

import numpy as np

from hedgerow.core.types import Array
from hedgerow.io.onnx_export.graph import PANEL, Graph
from hedgerow.io.onnx_export.inputs import Inputs
from hedgerow.trees.forest import Forest
from hedgerow.trees.sides import keys_sent_right, level_keys, spread_votes

_BYTES_A_NODE = 40


class ForestWriter:
    """Adds a forest to a graph. Trees with no split have no operator."""

    def __init__(self, graph: Graph, inputs: Inputs, forest: Forest) -> None:
        graph.expect(_BYTES_A_NODE * len(forest.left))
        self._graph, self._inputs, self._forest = graph, inputs, forest
        self._on_category = ~forest.is_leaf & (np.diff(forest.level_starts) > 0)[forest.feature]
        self._numbers = np.unique(forest.feature[~forest.is_leaf & ~self._on_category])
        self._matrix = [inputs.numbers(self._numbers)] if len(self._numbers) else []
        self._keys = {
            column: inputs.codes(column, level_keys(forest, column), 0, 0)
            for column in np.unique(forest.feature[self._on_category]).tolist()
        }

    def scores(self, targets: Array, votes: Array, base: Array) -> str:
        """Return `base` plus the trees' votes, which are as `Predictor.scores` takes them."""
        graph, forest, columns = self._graph, self._forest, len(base)
        lone = forest.starts[:-1][np.diff(forest.starts) == 1]
        base = base + spread_votes(targets[lone], votes[lone], columns).sum(axis=0)
        parts = [graph.rows_of(base, self._inputs.anchor)]
        for nodes in self._groups(votes.shape[1] if votes.shape[1] > 1 else 0):
            leaves = nodes[forest.is_leaf[nodes]]
            if votes.shape[1] == 1:
                chosen = targets[leaves] if columns > 1 else np.zeros(len(leaves), int)
                parts.append(self._ensemble(nodes, chosen, votes[leaves, 0], columns))
            else:
                found = graph.cast(self._by_tree(nodes, np.arange(len(leaves), dtype=float)), np.int64)
                parts.append(
                    graph.apply("ReduceSum", graph.apply("Gather", votes[leaves], found), [1], keepdims=0)
                )
        return reduce(lambda total, part: graph.apply("Add", part, total), parts)

    def _by_tree(self, nodes: Array, values: Array) -> str:
        """Return a column for each tree of `nodes`, with the value of the row's leaf."""
        trees, chosen = np.unique(self._forest.owner[nodes[self._forest.is_leaf[nodes]]], return_inverse=True)
        return self._ensemble(nodes, chosen, values, len(trees))

    def _groups(self, cells_a_tree: int) -> list[Array]:
        """Return the nodes of each group of trees."""
        forest = self._forest
        cells = cells_a_tree + np.bincount(forest.owner[self._on_category], minlength=len(forest))
        nodes = np.flatnonzero(np.diff(forest.starts)[forest.owner] > 1)
        group = (np.cumsum(cells) // PANEL)[forest.owner[nodes]]
        cuts = [*np.unique(group, return_index=True)[1], len(nodes)]
        return [nodes[start:stop] for start, stop in pairwise(cuts)]

    def _ensemble(self, nodes: Array, targets: Array, values: Array, width: int) -> str:
        """Return the sums that the trees of `nodes` give, if each leaf adds its value to its target."""
        forest, first = self._forest, nodes[0]
        is_leaf = forest.is_leaf[nodes]
        splits = nodes[~is_leaf]
        number = np.zeros(nodes[-1] + 1 - first, np.int64)  # Splits and leaves are numbered apart.
        number[nodes - first] = np.where(is_leaf, is_leaf.cumsum(), (~is_leaf).cumsum()) - 1
        left = forest.left[splits] + forest.starts[forest.owner[splits]]
        matrix, features = self._features(splits)
        return self._graph.apply(
            "TreeEnsemble",
            matrix,
            n_targets=width,
            tree_roots=number[forest.starts[np.unique(forest.owner[nodes])] - first].tolist(),
            nodes_featureids=features.tolist(),
            nodes_modes=np.zeros(len(splits), np.uint8),  # True if the value is at most the split.
            nodes_splits=np.where(self._on_category[splits], 0.5, forest.threshold[splits]),
            nodes_missing_value_tracks_true=_flags(~forest.missing_right[splits]),
            nodes_truenodeids=number[left - first].tolist(),
            nodes_trueleafs=_flags(forest.is_leaf[left]),
            nodes_falsenodeids=number[left + 1 - first].tolist(),
            nodes_falseleafs=_flags(forest.is_leaf[left + 1]),
            leaf_targetids=targets.tolist(),
            leaf_weights=np.asarray(values, np.float64),
        )

    def _features(self, splits: Array) -> tuple[str, Array]:
        """Return a matrix that these splits can read, and the column of it that each reads."""
        graph, forest = self._graph, self._forest
        columns, parts, width = forest.feature[splits], list(self._matrix), len(self._numbers)
        features = self._numbers.searchsorted(columns)
        for column in np.unique(columns[self._on_category[splits]]).tolist():
            own = columns == column
            right = keys_sent_right(forest, splits[own])[:, : int(level_keys(forest, column).max()) + 1]
            tests, which = np.unique(right, axis=0, return_inverse=True)
            features[own], width = width + which.ravel(), width + len(tests)
            parts.append(graph.apply("Gather", graph.cast(tests.T, np.float64), self._keys[column]))
        return graph.side_by_side(parts), features


def _flags(truths: Array) -> list[int]:
    return truths.view(np.uint8).tolist()
