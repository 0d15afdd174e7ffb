import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linprog
from sklearn.datasets import load_breast_cancer, load_digits, load_wine, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import hedgerow
from hedgerow import AdaBoostClassifier, InputError, MarginBoostClassifier, prune


def small(seed, classes, rows=40, width=4, missing=0.0):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 12, (rows, width)).astype(float)
    score = X @ rng.normal(size=width) + rng.normal(size=rows)
    y = np.searchsorted(np.quantile(score, np.arange(1, classes) / classes), score)
    return np.where(rng.random(X.shape) < missing, np.nan, X), y


def every_stump(X, classes):
    """What each stump says on each row, with any class on each side and missing values on either."""
    sides = []
    for column in X.T:
        for cut, lost in itertools.product(np.unique(column[column == column]), (False, True)):
            sides.append(np.where(np.isnan(column), lost, column > cut))
    pairs = itertools.product(range(classes), repeat=2)
    return np.unique([np.where(side, right, left) for left, right in pairs for side in sides], axis=0)


def best_margin(says, y, nu, mass=None):
    """The linear program: the most that bar − Σ mass·slack/nu can be."""
    rows, learners = len(y), len(says)
    mass = np.full(rows, 1 / rows) if mass is None else mass / mass.sum()
    pairs = [(row, rival) for row in range(rows) for rival in np.unique(y) if rival != y[row]]
    leads = np.array([(says[:, row] == y[row]) * 1.0 - (says[:, row] == rival) for row, rival in pairs])
    slack = np.eye(rows)[[row for row, _ in pairs]]
    found = linprog(
        np.r_[np.zeros(learners), mass / (nu or 1), -1],
        np.c_[-leads, -slack, np.ones(len(pairs))],
        np.zeros(len(pairs)),
        [np.r_[np.ones(learners), np.zeros(rows + 1)]],
        [1],
        [(0, None)] * learners + [(0, None if nu else 0)] * rows + [(None, None)],
    )
    assert found.success
    return -found.fun


def soft_margin(margins, nu):
    taken = np.clip(max(nu * len(margins), 1e-9) - np.arange(len(margins)), 0, 1)
    return np.sort(margins) @ taken / taken.sum()


@pytest.mark.filterwarnings("ignore:The model predicts the class prior")
@pytest.mark.parametrize(
    ("classes", "nu", "seed"), list(itertools.product((2, 3, 4), (0, 0.2, 0.55, 1), range(3)))
)
def test_the_margin_is_that_of_the_full_linear_program(classes, nu, seed):
    X, y = small(seed, classes, missing=0.1 * (seed == 2))
    model, says = MarginBoostClassifier(nu=nu, tol=1e-7).fit(X, y), every_stump(X, classes)
    found, best = model.certificate_, best_margin(says, y, nu)
    assert found.converged
    assert found.lower - 1e-9 <= best <= found.upper + 1e-9
    assert found.gap <= 1e-7
    assert found.lower <= soft_margin(model.margins(X, y), nu) <= found.upper
    weights = model.pair_weights_.toarray()
    edges = (says == y) @ model.row_weights_ - weights[np.arange(len(y)), says].sum(axis=1)
    assert edges.max() <= found.upper
    assert model.row_weights_.sum() == pytest.approx(1)
    assert model.row_weights_.max() * nu * len(y) <= 1 + 1e-9


def test_row_weights_scale_the_caps():
    X, y = small(5, 2)
    mass = np.random.default_rng(0).integers(0, 4, len(y)) * 1.0
    found = MarginBoostClassifier(nu=0.4, tol=1e-7).fit(X, y, mass).certificate_
    assert found.lower - 1e-9 <= best_margin(every_stump(X[mass > 0], 2), y[mass > 0], 0.4, mass[mass > 0])
    assert best_margin(every_stump(X[mass > 0], 2), y[mass > 0], 0.4, mass[mass > 0]) <= found.upper + 1e-9


def test_the_hard_margin_proves_that_stumps_cannot_separate_xor():
    X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 5), np.array([0, 1, 1, 0] * 5)
    with pytest.warns(UserWarning, match="no vote separates the data"):
        model = MarginBoostClassifier(nu=0).fit(X, y)
    assert np.abs((2 * (every_stump(X * 1.0, 2) == y) - 1) @ model.row_weights_).max() <= 2e-6
    assert model.predict_proba(X) == pytest.approx(0.5)
    assert MarginBoostClassifier(nu=0, max_depth=2).fit(X, y).certificate_.lower == pytest.approx(1)


def test_mislabelled_rows_get_the_weight():
    X = np.random.default_rng(0).normal(size=(600, 4))
    y, flipped = X[:, 0] + X[:, 1] > 0, np.arange(600) < 20
    weights = MarginBoostClassifier().fit(X, y ^ flipped).row_weights_
    assert np.mean(weights[flipped] > 0.99 * weights.max()) > 0.85
    assert np.mean(weights[~flipped] > 0) < 0.5


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_depth": 3},
        {"estimator": LogisticRegression(max_iter=20)},
        {"estimator": [KNeighborsClassifier(15), DecisionTreeClassifier(max_depth=1)]},
    ],
)
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
@pytest.mark.filterwarnings("ignore:lbfgs")
def test_the_vote_attains_its_lower_bound_and_generalises(load, options):
    X, y = load(return_X_y=True)
    X, X_test, y, y_test = train_test_split((X - X.mean(0)) / X.std(0), y, random_state=0)
    model = MarginBoostClassifier(**options, nu=0.2 if "estimator" in options else "auto").fit(X, y)
    found = model.certificate_
    assert found.converged
    assert 0 < found.lower <= soft_margin(model.margins(X, y), model.nu_) <= found.lower + 1e-3
    assert ("greedy" in found.scope) == bool(options)
    assert model.score(X_test, y_test) > 0.85
    assert model.predict_proba(X_test)[np.arange(len(y_test)), y_test].mean() > 0.8


def test_frames_sparse_input_threads_and_files_give_the_same_model(tmp_path):
    X, y = make_classification(60_000, 40, random_state=0)
    X[np.abs(X) < 1.9] = 0
    one, two = (MarginBoostClassifier(nu=0.9, n_jobs=jobs).fit(X, y) for jobs in (1, 2))
    np.testing.assert_array_equal(one.decision_function(X), two.decision_function(X))
    stored = MarginBoostClassifier(nu=0.9).fit(sparse.csr_array(X), y).certificate_
    assert stored.lower <= one.certificate_.upper and one.certificate_.lower <= stored.upper

    frame = pd.DataFrame({"x": X[:900, 0], "town": np.array(list("abcdefghi") * 100)})
    labels = np.where(frame.town.isin(list("beh")) ^ (np.arange(900) < 50), "yes", "no")
    model = MarginBoostClassifier().fit(frame, labels)
    assert model.score(frame, labels) == pytest.approx(850 / 900)
    hedgerow.save(model, tmp_path / "model")
    for copy in hedgerow.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.predict_proba(frame), model.predict_proba(frame))
        np.testing.assert_array_equal(copy.row_weights_, model.row_weights_)
        assert copy.certificate_ == model.certificate_


def test_a_run_cut_short_has_true_bounds():
    X, y = small(1, 3, rows=60)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = MarginBoostClassifier(nu=0.3, max_time=1e-9).fit(X, y)
    assert model.certificate_.lower <= soft_margin(model.margins(X, y), 0.3)
    assert best_margin(every_stump(X, 3), y, 0.3) <= model.certificate_.upper


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nu": 1.5}, "nu must be"),
        ({"tol": 0}, "tol"),
        ({"max_depth": 0}, "max_depth"),
        ({"estimator": "tree"}, "classifier"),
        ({"estimator": LogisticRegression(), "max_depth": 2}, "on the estimator"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(InputError, match=message):
        MarginBoostClassifier(**options).fit(*small(0, 2))


@pytest.mark.parametrize(
    "options",
    [
        {"estimator": DecisionTreeClassifier(max_depth=3), "n_estimators": 300},
        {"estimator": DecisionTreeClassifier(max_depth=3, criterion="entropy"), "n_estimators": 270},
        {},
        {"max_depth": 3, "n_estimators": 200},
    ],
)
@pytest.mark.parametrize("load", [load_breast_cancer, load_digits])
def test_pruning_keeps_a_third_and_most_of_the_accuracy(load, options):
    X, X_test, y, y_test = train_test_split(*load(return_X_y=True), random_state=0)
    model = AdaBoostClassifier(**options).fit(X, y)
    before = model.decision_function(X_test)
    pruned = prune(model, X, y)
    np.testing.assert_array_equal(model.decision_function(X_test), before)
    assert len(pruned) <= len(model) // 3
    assert pruned.score(X_test, y_test) >= model.score(X_test, y_test) - 0.05
    found = pruned.certificate_
    assert found.lower - 1e-9 <= soft_margin(pruned.margins(X, y), pruned.nu_) <= found.upper
    assert soft_margin(model.margins(X, y), pruned.nu_) <= found.upper


def test_prune_names_what_it_cannot_take():
    X, y = small(0, 2)
    with pytest.raises(InputError, match="LogisticRegression"):
        prune(LogisticRegression().fit(X, y), X, y)
    with pytest.raises(InputError, match="max_learners"):
        prune(AdaBoostClassifier().fit(X, y), X, y, max_learners=0)
    assert len(prune(AdaBoostClassifier().fit(X, y), X, y, max_learners=1)) == 1


_BY_ROWS = "nu is chosen on folds of rows, and a best vote need not be the only one"


@pytest.mark.filterwarnings("ignore:The model predicts the class prior", "ignore:The vote with")
@parametrize_with_checks(
    [MarginBoostClassifier()],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": _BY_ROWS for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
