"""Fitted trees as flat arrays in the user's own units: the form that is saved, exported and explained."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from hedgerow.core.state import require, require_array
from hedgerow.core.types import Array
from hedgerow.trees.binning import Bins
from hedgerow.trees.layout import NODE, Tree

_SHARED = ("starts", "subsets", "subset_starts", "level_keys", "level_starts")


@dataclass(frozen=True)
class Forest:
    """Tree t owns the nodes from `starts[t]` up to `starts[t + 1]`, and numbers them from 0.

    A node sends a row to node `left` or `left + 1`; a leaf is its own `left`. In a column of numbers, the
    row goes right if its value exceeds `threshold`, or is missing and `missing_right`. Level v of the
    category in column c has the key `level_keys[level_starts[c] + v]`, and a missing or unseen level has
    key 0. If `subset` is 0 the key is compared like a number, with 0 as missing. Otherwise the row goes
    right if bit `key` is set in the 256 bits of `subsets[subset_starts[t] + subset]`.
    """

    starts: Array
    feature: Array
    left: Array
    threshold: Array
    missing_right: Array
    subset: Array
    weight: Array  # The node's share of the weight that its tree was grown on.
    gain: Array  # The fall in impurity from its split.
    majority: Array  # Its heaviest class.
    outputs: Array  # (nodes, columns): what a leaf says. Trees that say only `majority` have no columns.
    subsets: Array
    subset_starts: Array
    level_keys: Array
    level_starts: Array

    @classmethod
    def of(cls, trees: Sequence[Tree], bins: Bins, outputs: Sequence[Array] = ()) -> Self:
        """Gather grown trees, with the outputs of their nodes if they have any."""
        nodes = np.concatenate(
            [np.zeros(0, np.uint64), *(tree.nodes.view(np.uint64) for tree in trees)]
        ).view(NODE)
        return cls(
            starts=_starts([len(tree.nodes) for tree in trees]),
            feature=nodes["feature"].astype(np.int32),
            left=nodes["left"].astype(np.int32),
            threshold=nodes["threshold"].copy(),
            missing_right=nodes["shift"] != 0,
            subset=nodes["subset"].astype(np.int32),
            weight=nodes["weight"].copy(),
            gain=nodes["gain"].copy(),
            majority=np.concatenate([np.zeros(0, np.uint16), *(tree.majority for tree in trees)]),
            outputs=np.concatenate(outputs) if len(outputs) else np.zeros((len(nodes), 0)),
            subsets=np.concatenate([np.zeros((0, 4), np.uint64), *(tree.subsets for tree in trees)]),
            subset_starts=_starts([len(tree.subsets) for tree in trees]),
            level_keys=bins.level_keys,
            level_starts=bins.level_starts,
        )

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def width(self) -> int:
        """The number of columns of the data."""
        return len(self.level_starts) - 1

    @cached_property
    def owner(self) -> Array:
        """The tree of each node."""
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.starts))

    @cached_property
    def is_leaf(self) -> Array:
        """Whether each node is a leaf."""
        return self.left + self.starts[self.owner] == np.arange(len(self.left))

    def take(self, trees: Array) -> Self:
        """Return the forest of the given trees, in that order."""
        nodes, starts = _members(self.starts, trees)
        subsets, subset_starts = _members(self.subset_starts, trees)
        parts = {name: getattr(self, name)[nodes] for name in _by_node()}
        return replace(
            self, starts=starts, subsets=self.subsets[subsets], subset_starts=subset_starts, **parts
        )

    def join(self, later: "Forest") -> Self:
        """Return these trees followed by others that have the same level keys."""
        if not len(self) or not len(later):
            return later if len(later) else self  # type: ignore[return-value]
        parts = {name: np.concatenate([getattr(self, name), getattr(later, name)]) for name in _by_node()}
        for name in ("starts", "subset_starts"):
            parts[name] = np.append(getattr(self, name), getattr(later, name)[1:] + getattr(self, name)[-1])
        return replace(self, subsets=np.concatenate([self.subsets, later.subsets]), **parts)

    def importances(self, tree_weights: Array, normalise_trees: bool) -> Array:
        """Return each column's share of the weighted gains, which may first be scaled to 1 in each tree."""
        if normalise_trees:
            totals = np.bincount(self.owner, self.gain, len(self))
            tree_weights = np.divide(tree_weights, totals, out=np.zeros(len(self)), where=totals > 0)
        gains = np.bincount(self.feature, self.gain * tree_weights[self.owner], self.width).astype(float)
        return gains / gains.sum() if gains.any() else gains

    def check_state(self) -> None:
        """Refuse a forest from a damaged model file: every walk must stay in its tree, and end."""
        require_array(self.feature, "feature", np.int32, (None,), low=0, below=self.width)
        shape = self.feature.shape
        for name, dtype in (
            ("left", np.int32),
            ("subset", np.int32),
            ("weight", np.float32),
            ("gain", np.float32),
        ):
            require_array(getattr(self, name), name, dtype, shape, low=0, finite=True)
        require_array(self.threshold, "threshold", np.float64, shape)
        require((self.threshold > -np.inf).all(), "a threshold is not a number")
        require_array(self.missing_right, "missing_right", np.bool_, shape)
        require_array(self.majority, "majority", np.uint16, shape)
        require_array(self.outputs, "outputs", np.float64, (*shape, None), finite=True)
        require_array(self.subsets, "subsets", np.uint64, (None, 4))
        require_array(self.level_keys, "level_keys", np.uint8, (None,))
        _require_starts(self.starts, "trees", shape[0], 1)
        _require_starts(self.subset_starts, "subsets", len(self.subsets), 1)
        _require_starts(self.level_starts, "levels", len(self.level_keys), 0)
        require(len(self.subset_starts) == len(self.starts), "the subsets do not fit the trees")
        require((self.subset < np.diff(self.subset_starts)[self.owner]).all(), "a subset is missing")
        require(not self.subsets[self.subset_starts[:-1]].any(), "a tree's first subset is not empty")
        splits = np.flatnonzero(~self.is_leaf)
        lefts = self.left[splits] + self.starts[self.owner[splits]]
        require(
            ((lefts > splits) & (lefts + 1 < self.starts[self.owner[splits] + 1])).all(),
            "a child is misplaced",
        )
        parents = np.bincount(np.concatenate([self.starts[:-1], lefts, lefts + 1]), minlength=shape[0])
        require((parents == 1).all(), "a node does not have one parent")
        categorical = np.diff(self.level_starts)[self.feature] > 0
        require(not self.subset[self.is_leaf | ~categorical].any(), "a leaf or a number has a subset")


def _by_node() -> list[str]:
    return [field.name for field in fields(Forest) if field.name not in _SHARED]


def _starts(counts: Sequence[int] | Array) -> Array:
    return np.append(0, np.cumsum(counts, dtype=np.int64))


def _members(starts: Array, groups: Array) -> tuple[Array, Array]:
    """Return the positions of the members of `groups` in turn, and where each group then starts."""
    counts = np.diff(starts)[groups]
    new_starts = _starts(counts)
    return np.repeat(starts[groups] - new_starts[:-1], counts) + np.arange(new_starts[-1]), new_starts


def _require_starts(starts: Array, name: str, total: int, fewest: int) -> None:
    require_array(starts, f"the starts of the {name}", np.int64, (None,), low=0, below=total + 1)
    sound = len(starts) and starts[0] == 0 and starts[-1] == total and (np.diff(starts) >= fewest).all()
    require(sound, f"the {name} overlap or leave gaps")
