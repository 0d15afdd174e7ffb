"""The grower against an exhaustive search, and against itself on other blocks."""

import itertools

import numpy as np
import pytest
from scipy import sparse

from hedgerow.core.blocks import ThreadBlocks, row_spans
from hedgerow.trees.binning import learn_bins
from hedgerow.trees.growing import Grower, Problem, TreeSettings
from hedgerow.trees.rows import Keys, Rows


def table(seed, rows=300, width=7, classes=3, levels=5):
    """Numbers with ties and gaps, and a category in the last column."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width)).round(1)
    X[:, -1] = rng.integers(levels, size=rows)
    y = (np.abs(X[:, 0] + X[:, -1] % 2 + rng.normal(size=rows)) * 2).astype(np.uint16) % classes
    X[rng.random(X.shape) < 0.1] = np.nan
    weights = rng.exponential(size=rows)
    return X, y, weights / weights.sum(), np.array([0] * (width - 1) + [levels])


def grow(X, y, weights, levels, settings, parts=1, both_orders=True):
    """Return a tree and each row's leaf."""
    bins = learn_bins(X, levels, y, None, 1)
    blocks = [
        Rows(Keys.of(bins, X, span, both_orders), y[span], weights[span].copy(), span.start)
        for span in row_spans(len(y), parts)
    ]
    problem = Problem(bins, np.arange(X.shape[1]), len(y), int(y.max()) + 1)
    tree = Grower(ThreadBlocks(blocks, parts), problem, settings, parts).grow(1)
    return tree, np.concatenate([block.route(tree) for block in blocks])


def purity(y, weights):
    return (np.bincount(y, weights) ** 2).sum() / weights.sum() if len(y) else 0.0


def naive_gain(X, y, weights, levels):
    """The largest fall in Gini impurity over every cut, side of the gaps, and subset of levels."""
    sides = []
    for column, count in zip(X.T, levels, strict=True):
        if count:
            subsets = itertools.product([False, True], repeat=count)
            sides += [
                np.append(chosen, False)[np.nan_to_num(column, nan=count).astype(int)] for chosen in subsets
            ]
        else:
            sides += [side for cut in np.unique(column) for side in (column <= cut, ~(column > cut))]
    best = max(purity(y[side], weights[side]) + purity(y[~side], weights[~side]) for side in sides)
    return best - purity(y, weights)


@pytest.mark.parametrize(("width", "classes"), [(1, 2), (3, 2), (4, 2), (5, 3), (9, 4)])
def test_every_split_is_the_best(width, classes):
    X, y, weights, levels = table(width, width=width, classes=classes)
    levels[-1] *= classes == 2  # Past two classes the search of subsets is not exhaustive.
    tree, leaves = grow(X, y, weights, levels, TreeSettings(max_depth=3))
    inside = [leaves == node for node in range(len(tree.nodes))]
    for node, (left, gain) in reversed(list(enumerate(tree.nodes[["left", "gain"]].tolist()))):
        if left != node:
            rows = inside[node] = inside[left] | inside[left + 1]
            found = sum(purity(y[side], weights[side]) for side in inside[left : left + 2])
            found -= purity(y[rows], weights[rows])
            assert found == pytest.approx(naive_gain(X[rows], y[rows], weights[rows], levels), abs=1e-12)
            assert gain == pytest.approx(found, rel=1e-5)
        assert tree.majority[node] == np.bincount(y[inside[node]], weights[inside[node]]).argmax()


SETTINGS = [
    TreeSettings(max_depth=4),
    TreeSettings(),
    TreeSettings(max_leaves=40, min_rows_leaf=9, batch_share=0.5),
    TreeSettings(max_leaves=300, features=3, cuts=1, sample_rows=2000.0, ridge=1e-3, batch_share=0.5),
]


@pytest.mark.parametrize("settings", SETTINGS)
def test_the_tree_does_not_depend_on_the_blocks_or_the_order_of_the_keys(settings):
    data = table(0, rows=4200)
    tree, leaves = grow(*data, settings)
    for other, other_leaves in grow(*data, settings, parts=3), grow(*data, settings, both_orders=False):
        assert other.nodes.tolist() == tree.nodes.tolist()
        assert (other_leaves == leaves).all()


@pytest.mark.parametrize("settings", SETTINGS)
def test_sparse_keys_give_the_dense_tree(settings):
    X, y, weights, levels = table(1, rows=2500, width=12)
    X[np.random.default_rng(1).random(X.shape) < 0.9] = 0
    dense, stored = (grow(each, y, weights, 0 * levels, settings) for each in (X, sparse.csr_array(X)))
    assert stored[0].nodes.tolist() == dense[0].nodes.tolist()
    assert (stored[1] == dense[1]).all()


def test_limits_hold():
    X, y, weights, levels = table(2, rows=2000)
    _, leaves = grow(X, y, weights, levels, TreeSettings(max_leaves=25, min_rows_leaf=30, min_weight=0.02))
    used = np.unique(leaves)
    assert len(used) == 25
    assert np.bincount(leaves)[used].min() >= 30
    assert np.bincount(leaves, weights)[used].min() >= 0.02
