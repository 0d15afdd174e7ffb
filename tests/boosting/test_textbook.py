"""With an estimator, the run is the textbook one."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris, make_classification
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier as Tree

from hedgerow import AdaBoostClassifier, InputError
from hedgerow.boosting.votes import TreeVote


def coarse(classes=2, rows=1500, seed=0):
    """Rows with few values a column, and weights that leave no two splits tied."""
    X, y = make_classification(rows, 6, n_informative=4, n_classes=classes, flip_y=0.2, random_state=seed)
    return X.round(1), y, np.random.default_rng(seed).uniform(0.5, 1.5, rows)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 1},
        {"max_depth": 3, "min_samples_leaf": 40},
        {"max_leaf_nodes": 6, "min_weight_fraction_leaf": 0.03},
        {"max_depth": 3, "min_samples_split": 0.2, "min_impurity_decrease": 1e-4, "min_samples_leaf": 10},
    ],
)
def test_equals_scikit_learn(classes, limits):
    X, y, weights = coarse(classes)
    fresh = coarse(classes, seed=1)[0] + np.random.default_rng(0).choice([0, 0.05], X.shape)
    ours = AdaBoostClassifier(Tree(**limits), learning_rate=0.7).fit(X, y, weights)
    theirs = ensemble.AdaBoostClassifier(Tree(**limits), learning_rate=0.7, random_state=0).fit(X, y, weights)
    assert isinstance(ours.vote_, TreeVote)
    np.testing.assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, rtol=1e-9)
    np.testing.assert_allclose(ours.estimator_weights_, theirs.estimator_weights_, rtol=1e-8)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-6)
    np.testing.assert_allclose(ours.decision_function(fresh), theirs.decision_function(fresh), atol=1e-9)
    np.testing.assert_array_equal(ours.predict(fresh), theirs.predict(fresh))
    for name in ("staged_decision_function", "staged_predict"):
        np.testing.assert_allclose(
            list(getattr(ours, name)(fresh)), list(getattr(theirs, name)(fresh)), atol=1e-9
        )
    assert list(ours.staged_score(X, y, weights)) == pytest.approx(list(theirs.staged_score(X, y, weights)))
    mine, other = ours.estimators_[3], theirs.estimators_[3]
    np.testing.assert_array_equal(mine.predict(fresh), other.predict(fresh))
    assert (mine.get_depth(), mine.get_n_leaves()) == (other.get_depth(), other.get_n_leaves())


def test_other_learners_equal_scikit_learn():
    X, y, _ = coarse(3, 400)
    learner = Tree(max_depth=2, criterion="entropy", min_samples_leaf=20)
    ours, theirs = (
        kind(learner, n_estimators=12).fit(X, y) for kind in (AdaBoostClassifier, ensemble.AdaBoostClassifier)
    )
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


@pytest.mark.parametrize(("classes", "algorithm"), [(2, "samme"), (4, "samme"), (2, "gentle")])
def test_training_error_stays_under_its_bound(classes, algorithm):
    X, y, _ = coarse(classes)
    model = AdaBoostClassifier(Tree(max_depth=6), algorithm=algorithm).fit(X, y)
    errors = 1 - np.array(list(model.staged_score(X, y)))
    assert (errors <= np.cumprod(model.loss_factors_) + 1e-12).all()
    margins = model.margins(X, y)
    assert np.abs(margins).max() <= 1 + 1e-12
    np.testing.assert_array_equal(margins > 0, model.predict(X) == y)


def test_gentle_equals_least_squares_boosting():
    from sklearn.tree import DecisionTreeRegressor

    X, y, weights = coarse()
    signs, score = 2.0 * y - 1, np.zeros(len(y))
    for _ in range(20):
        tree = DecisionTreeRegressor(max_depth=2, min_samples_leaf=20)
        score += tree.fit(X, signs, weights * np.exp(-signs * score)).predict(X)
    model = AdaBoostClassifier(Tree(max_depth=2, min_samples_leaf=20), n_estimators=20, algorithm="gentle")
    np.testing.assert_allclose(model.fit(X, y, weights).decision_function(X), 2 * score, atol=1e-9)


@pytest.mark.parametrize("learner", [Tree(max_depth=3), LogisticRegression(tol=1e-10)])
def test_zero_and_whole_weights_drop_and_repeat_rows(learner):
    X, y = make_classification(600, 5, flip_y=0.2, random_state=0)
    counts = np.random.default_rng(0).integers(4, size=len(y))
    X[counts == 0] *= 1e6
    weighted = AdaBoostClassifier(learner, n_estimators=8).fit(X, y, counts)
    repeated = AdaBoostClassifier(learner, n_estimators=8).fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-7)


def test_balanced_equals_the_matching_row_weights():
    X, y = make_classification(600, weights=[0.95], random_state=0)
    by_class = AdaBoostClassifier(Tree(max_depth=2), class_weight="balanced").fit(X, y)
    by_row = AdaBoostClassifier(Tree(max_depth=2)).fit(X, y, (len(y) / 2 / np.bincount(y))[y])
    np.testing.assert_allclose(by_class.decision_function(X), by_row.decision_function(X))


@pytest.mark.parametrize(("depth", "rate", "rounds"), [(1, 3, 500), (None, 1, 200), (2, 1e6, 20)])
@pytest.mark.parametrize("algorithm", ["samme", "gentle"])
def test_extreme_runs_stay_finite(depth, rate, rounds, algorithm):
    X, y = load_iris(return_X_y=True)
    model = AdaBoostClassifier(
        Tree(max_depth=depth), learning_rate=rate, n_estimators=rounds, algorithm=algorithm
    )
    model.fit(X, y)
    for values in (model.estimator_weights_, model.predict_proba(X), model.predict_log_proba(X)):
        assert np.isfinite(values).all()
    assert model.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("X", "y", "learner", "prior"),
    [
        (np.ones((4, 1)), [0, 1, 0, 1], Tree(max_depth=1), 0.5),
        ([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0], Tree(max_depth=1), 0.5),
        (np.ones((4, 1)), [0, 1, 0, 1], None, 0.5),
        (np.eye(4), [0, 1, 1, 1], DummyClassifier(strategy="constant", constant=0), 0.75),
    ],
)
def test_a_useless_learner_gives_the_prior(X, y, learner, prior):
    with pytest.warns(UserWarning, match="no better than chance"):
        model = AdaBoostClassifier(learner).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], prior)
    assert model.n_estimators_ == 0 and not model.margins(X, y).any()


def test_a_perfect_learner_in_a_later_round_decides():
    for seed in range(100):
        X, y = make_classification(14, 4, random_state=seed)
        model = AdaBoostClassifier(Tree(max_depth=2)).fit(X, y)
        if model.n_estimators_ > 1 and "no error" in model.stop_reason_:
            assert model.estimator_weights_[-1] > model.estimator_weights_[:-1].sum()
            assert model.score(X, y) == 1
            return
    pytest.fail("No run ended on a perfect learner.")


@pytest.mark.parametrize("learner", [SVC(), LogisticRegression(), make_pipeline(StandardScaler(), SVC())])
def test_round_one_is_the_plain_fit(learner):
    X, y, _ = coarse(rows=300)
    first = AdaBoostClassifier(learner, n_estimators=3).fit(X, y).estimators_[0]
    np.testing.assert_allclose(first.decision_function(X), learner.fit(X, y).decision_function(X), atol=1e-6)


@pytest.mark.parametrize(
    "learner", [KNeighborsClassifier(), make_pipeline(StandardScaler(), KNeighborsClassifier())]
)
def test_learners_without_weights_are_resampled(learner):
    X, y, _ = coarse(rows=300)
    model = AdaBoostClassifier(learner, n_estimators=30).fit(X, y)
    scores = list(model.staged_score(X, y))
    assert model.n_estimators_ > 10 and scores[-1] > scores[0] + 0.03
    with pytest.raises(InputError, match="takes no sample_weight"):
        AdaBoostClassifier(learner, resample=False).fit(X, y)


def test_a_pipeline_reads_the_frame_by_name():
    frame = pd.DataFrame({"town": list("abcd") * 25, "size": np.arange(100.0)})
    y = np.where(frame.town < "c", "west", "east")
    learner = make_pipeline(make_column_transformer((OneHotEncoder(), ["town"])), LogisticRegression())
    model = AdaBoostClassifier(learner).fit(frame, y)
    np.testing.assert_array_equal(model.predict(frame.assign(extra=1)[["extra", "size", "town"]]), y)


@pytest.mark.parametrize(
    "learners", [[Tree(max_depth=1), Tree(max_depth=3)], [Tree(max_depth=1), GaussianNB()]]
)
def test_each_round_takes_the_best_of_a_list(learners):
    X, y, weights = coarse(rows=400)
    alone = [
        AdaBoostClassifier(each, n_estimators=1).fit(X, y, weights).estimator_errors_[0] for each in learners
    ]
    model = AdaBoostClassifier(learners, n_estimators=10).fit(X, y, weights)
    assert model.estimator_errors_[0] == pytest.approx(min(alone)) and min(alone) < max(alone)


def test_resampling_by_choice():
    X, y, _ = coarse(rows=300)
    model = AdaBoostClassifier(Tree(max_depth=2), resample=True, n_estimators=5).fit(X, y)
    assert (
        model.estimators_[-1].tree_.weighted_n_node_samples[0]
        == 300
        == model.estimators_[-1].tree_.n_node_samples[0]
    )


@pytest.mark.parametrize("learner", [Tree(max_depth=2), GaussianNB()])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_warm_start_equals_one_long_fit(learner, classes):
    X, y, weights = coarse(classes)
    whole = AdaBoostClassifier(learner, n_estimators=12, learning_rate=0.3).fit(X, y, weights)
    parts = AdaBoostClassifier(learner, n_estimators=5, learning_rate=0.3, warm_start=True).fit(X, y, weights)
    parts.set_params(n_estimators=12).fit(X, y, weights)
    np.testing.assert_allclose(parts.estimator_errors_, whole.estimator_errors_)
    np.testing.assert_allclose(parts.decision_function(X), whole.decision_function(X), atol=1e-9)
    with pytest.raises(InputError, match=f"at least the {whole.n_estimators_} rounds"):
        parts.set_params(n_estimators=3).fit(X, y)
    assert parts.n_estimators_ == whole.n_estimators_


@pytest.mark.parametrize("density", [0.03, 0.5])
def test_sparse_equals_dense(density):
    rng = np.random.default_rng(0)
    X = rng.integers(-5, 9, (800, 40)) * (rng.random((800, 40)) < density) * 1.0
    y = (X[:, :20].sum(axis=1) + rng.normal(size=800) > 0).astype(int)
    X[rng.random(X.shape) < 0.002] = np.nan
    dense, thin = (
        AdaBoostClassifier(Tree(max_depth=4), n_estimators=15).fit(data, y)
        for data in (X, sparse.csc_array(X))
    )
    np.testing.assert_array_equal(dense.decision_function(X), thin.decision_function(sparse.csr_array(X)))
