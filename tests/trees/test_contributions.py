import itertools
import math
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from hedgerow import AdaBoostClassifier, InputError


def goes_right(forest, node, value):
    column, subset = forest.feature[node], forest.subset[node]
    keys = forest.level_keys[forest.level_starts[column] : forest.level_starts[column + 1]]
    if len(keys):
        key = int(keys[int(value)]) if value >= 0 else 0
        if subset:
            words = forest.subsets[forest.subset_starts[forest.owner[node]] + subset]
            return bool(int(words[key // 64]) >> key % 64 & 1)
        value = key or np.nan
    return bool(forest.missing_right[node] if np.isnan(value) else value > forest.threshold[node])


def expected_vote(vote, node, row, known):
    """The mean vote under `node`, when only the columns in `known` are read."""
    forest, (targets, votes) = vote.forest, vote.node_votes
    if forest.is_leaf[node]:
        named = vote.discrete and vote.classes > 2
        return np.eye(vote.classes)[targets[node]] * votes[node] if named else votes[node]
    left = forest.starts[forest.owner[node]] + forest.left[node]
    if forest.feature[node] in known:
        return expected_vote(vote, left + goes_right(forest, node, row[forest.feature[node]]), row, known)
    weights = forest.weight[left : left + 2].astype(float)
    shares = weights / weights.sum() if weights.any() else [0.5, 0.5]
    return sum(share * expected_vote(vote, left + side, row, known) for side, share in enumerate(shares))


def brute_force(vote, row):
    width = len(row)
    worth = {
        frozenset(known): sum(expected_vote(vote, root, row, known) for root in vote.forest.starts[:-1])
        for size in range(width + 1)
        for known in itertools.combinations(range(width), size)
    }
    values = [
        sum(
            (worth[known | {column}] - worth[known]) / (width * math.comb(width - 1, len(known)))
            for known in worth
            if column not in known
        )
        for column in range(width)
    ]
    return np.column_stack([*values, worth[frozenset()]])


def mixed_table(rows, classes, seed=0):
    rng = np.random.default_rng(seed)
    numbers, few, many = rng.normal(size=(rows, 3)), rng.integers(6, size=rows), rng.integers(400, size=rows)
    signal = numbers[:, 0] * numbers[:, 1] + numbers[:, 2] + few % 2 + many % 3 + rng.normal(size=rows) / 2
    X = pd.DataFrame(numbers, columns=list("abc")).assign(
        few=[f"f{v}" for v in few], many=[f"m{v}" for v in many]
    )
    return X.mask(rng.random(X.shape) < 0.1), signal.argsort().argsort() * classes // rows


@pytest.mark.parametrize("algorithm", ["samme", "gentle"])
@pytest.mark.parametrize("classes", [2, 4])
def test_contributions_are_the_shapley_values(algorithm, classes):
    X, y = mixed_table(900, classes)
    model = AdaBoostClassifier(algorithm=algorithm, n_estimators=3, max_leaf_nodes=40, max_features=None).fit(
        X, y
    )
    assert model.vote_.forest.subset.any()
    X.loc[0, ["few", "many"]] = "unseen"
    matrix = model.schema_.encode(X[:6])
    expected = np.array([brute_force(model.vote_, row) for row in matrix]) / model.temperature_
    np.testing.assert_allclose(model.contributions(X[:6]), expected.squeeze(), atol=1e-12)


def test_nodes_without_weight_have_shapley_values_too():
    X, y = mixed_table(500, 2)
    vote = AdaBoostClassifier(n_estimators=2, max_leaf_nodes=30).fit(X, y).vote_
    weight = vote.forest.weight * (np.random.default_rng(0).random(len(vote.forest.weight)) < 0.6)
    vote, matrix = (
        replace(vote, forest=replace(vote.forest, weight=weight)),
        np.random.default_rng(1).random((4, 5)),
    )
    expected = [brute_force(vote, row) for row in matrix]
    np.testing.assert_allclose(vote.explainer.contributions(matrix, 1), expected, atol=1e-12)


@pytest.mark.parametrize(("classes", "depth"), [(2, 1), (3, 4), (2, None), (70, 12)])
def test_rows_add_up_to_the_decision_on_scikit_learns_scale(classes, depth):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1500, 40)), rng.integers(classes, size=1500)
    tree = DecisionTreeClassifier(max_depth=depth, min_samples_leaf=2)
    model = AdaBoostClassifier(tree, n_estimators=4).fit(X, y)
    values = model.contributions(X[:300])
    assert values.shape == ((300, 41) if classes == 2 else (300, classes, 41))
    np.testing.assert_allclose(values.sum(axis=-1), model.decision_function(X[:300]), atol=1e-11)


def test_a_row_gets_the_same_values_in_any_batch_on_any_threads():
    X, y = mixed_table(1000, 3)
    model = AdaBoostClassifier(n_estimators=10, n_jobs=1).fit(X, y)
    whole = model.contributions(X)
    model = pickle.loads(pickle.dumps(model)).set_params(n_jobs=3)
    for rows in (1, 7, 8, 9, 127, 128, 129, 1000):
        np.testing.assert_array_equal(model.contributions(X[-rows:]), whole[-rows:])


def test_sparse_rows_and_unused_columns():
    X = sparse.random_array((400, 30), density=0.3, rng=0).tocsr()
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=3).fit(X, X.sum(axis=1) > 4)
    values = model.contributions(X)
    np.testing.assert_array_equal(values, model.contributions(X.toarray()))
    assert ((values[:, :-1] != 0).any(axis=0) == (model.feature_importances_ > 0)).all()


@pytest.mark.filterwarnings("ignore:Boosting could not start")
@pytest.mark.parametrize("y", [[0, 1] * 6, [0, 0, 1] * 4, [0, 0, 1, 2] * 3])
def test_a_model_without_splits_has_only_a_base_value(y):
    X = np.ones((12, 2))
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=1), n_estimators=3).fit(X, y)
    values = model.contributions(X)
    assert not values[..., :-1].any()
    np.testing.assert_allclose(values[..., -1], model.decision_function(X))


def test_other_learners_and_unfitted_models_are_refused():
    X, y = np.arange(20.0).reshape(10, 2), [0, 0, 0, 1, 0, 1, 1, 1, 1, 1]
    with pytest.raises(NotFittedError):
        AdaBoostClassifier().contributions(X)
    with pytest.raises(InputError, match="GaussianNB"):
        AdaBoostClassifier(GaussianNB(), n_estimators=2).fit(X, y).contributions(X)
