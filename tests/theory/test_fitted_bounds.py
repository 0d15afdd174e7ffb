import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from hedgerow import AdaBoostClassifier, InputError, theory

STUMP = DecisionTreeClassifier(max_depth=1)


def interval(rows, seed=0):
    X = np.random.default_rng(seed).integers(100, size=(rows, 2)).astype(float)
    return X, (X[:, 0] > 29) & (X[:, 0] < 70)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("rate", [0.3, 1.0, 2.5])
@pytest.mark.parametrize("algorithm", ["samme", "gentle"])
def test_the_training_error_stays_under_its_bound_in_every_round(classes, rate, algorithm):
    X, y = make_classification(300, 8, n_informative=5, n_classes=classes, random_state=classes)
    weights = np.random.default_rng(0).random(300)
    tree = DecisionTreeClassifier(max_depth=4)
    model = AdaBoostClassifier(tree, n_estimators=40, learning_rate=rate, algorithm=algorithm)
    bounds = theory.training_error_bounds(model.fit(X, y, weights))
    errors = 1 - np.array(list(model.staged_score(X, y, weights)))
    assert (errors <= bounds + 1e-12).all()
    if rate <= 1 and classes == 2:
        assert bounds[-1] < 0.2


def test_the_textbook_bound_follows_from_the_edges():
    model = AdaBoostClassifier(STUMP, n_estimators=30).fit(*make_classification(200, random_state=0))
    edges, bounds = theory.edges(model), theory.training_error_bounds(model)
    np.testing.assert_allclose(bounds, np.cumprod(np.sqrt(1 - 4 * edges**2)))
    assert (bounds <= np.exp(-2 * np.cumsum(edges**2))).all()


def test_the_held_out_bound_serves_any_classifier():
    X, y = make_classification(500, random_state=0)
    y = np.array(["no", "yes"])[y]
    model = LogisticRegression().fit(X[:200], y[:200])
    bound = theory.held_out_bound(model, X[200:], pd.Series(y[200:]), 0.1)
    errors = int((model.predict(X[200:]) != y[200:]).sum())
    assert bound.value == pytest.approx(
        stats.binomtest(errors, 300, alternative="less").proportion_ci(0.9).high
    )
    assert bound.observed == errors / 300


def test_the_margin_bound_follows_its_formula_and_can_be_of_use():
    X, y = interval(100_000)
    model = AdaBoostClassifier(STUMP, n_estimators=60).fit(X, y)
    margins, rows = model.margins(X, y), len(y)
    complexity = math.sqrt(2 * math.log(2 * 2 * (rows + 1) * 4) / rows)  # Columns, gaps, cuts, leaf labels.
    expected = min(
        np.clip(1 - margins / cut, 0, 1).mean() + 2 / cut * complexity for cut in 2 ** (-np.arange(64) / 6)
    ) + 3 * math.sqrt(math.log(2 * 12 * 64 / 0.05) / (2 * rows))
    bound = theory.margin_bound(model, X, y)
    assert bound.value == pytest.approx(expected)
    assert 1 - model.score(*interval(10_000, 1)) < bound.value < 0.2


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("algorithm", ["samme", "gentle"])
def test_the_margin_bound_of_memorised_noise_is_vacuous(classes, algorithm):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(400), "code": rng.integers(200, size=400).astype(str)})
    y = rng.integers(classes, size=400)
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=6), algorithm=algorithm).fit(X, y)
    assert model.score(X, y) > 0.95
    assert theory.margin_bound(model, X, y).vacuous


def test_other_learners_need_their_vc_dimension():
    X, y = make_classification(5000, 4, class_sep=4, flip_y=0, random_state=0)
    model = AdaBoostClassifier(LogisticRegression(), n_estimators=3).fit(X, y)
    with pytest.raises(InputError, match="vc_dim"):
        theory.margin_bound(model, X, y)
    small, large = (theory.margin_bound(model, X, y, vc_dim=size) for size in (5, 500))
    assert (small.vacuous, large.vacuous) == (False, True)


def test_the_wrong_kind_of_model_is_named():
    X, y = interval(50)
    with pytest.raises(NotFittedError):
        theory.edges(AdaBoostClassifier())
    with pytest.raises(InputError, match="LogisticRegression has none"):
        theory.edges(LogisticRegression().fit(X, y))
    for bound in (theory.margin_bound, theory.held_out_bound):
        with pytest.raises(InputError, match="got a LinearRegression"):
            bound(LinearRegression().fit(X, y), X, y)
