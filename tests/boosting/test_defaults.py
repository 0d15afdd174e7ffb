import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, load_iris, make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from hedgerow import AdaBoostClassifier, InputError

X, X_test, y, y_test = train_test_split(
    *make_classification(6000, 12, n_informative=6, flip_y=0.15, random_state=0),
    test_size=0.5,
    random_state=0,
)


def scores(jobs):
    return AdaBoostClassifier(n_estimators=40, n_jobs=jobs).fit(X, y).decision_function(X_test)


def test_probabilities_on_digits_are_informative():
    train, test, labels, truth = train_test_split(*load_digits(return_X_y=True), random_state=0)
    model = AdaBoostClassifier().fit(train, labels)
    shares = model.predict_proba(test)
    np.testing.assert_array_equal(shares.argmax(axis=1), model.predict(test))
    assert model.score(test, truth) > 0.96
    assert log_loss(truth, shares) < 0.12


def test_noisy_labels_get_calibrated_probabilities():
    shares = AdaBoostClassifier().fit(X, y).predict_proba(X_test)
    peer = HistGradientBoostingClassifier().fit(X, y).predict_proba(X_test)
    assert log_loss(y_test, shares) < log_loss(y_test, peer) * 1.02
    assert shares.max(axis=1).mean() == pytest.approx(np.mean(shares.argmax(axis=1) == y_test), abs=0.03)


def test_the_model_is_the_same_on_any_threads_and_after_a_fork():
    alone = scores(1)
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(scores, [2, 3, 5]):
            np.testing.assert_array_equal(found, alone)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_equal(scores(2), alone)
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_it_works_in_a_pipeline_a_search_and_a_pickle():
    steps = make_pipeline(StandardScaler(), AdaBoostClassifier(n_estimators=30))
    search = GridSearchCV(steps, {"adaboostclassifier__max_depth": [1, 5]}, cv=2, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"adaboostclassifier__max_depth": 5}
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X_test), search.predict(X_test))


def test_missing_cells_in_training_or_only_later():
    iris, species = load_iris(return_X_y=True)
    holed = np.where(np.random.default_rng(0).random(iris.shape) < 0.1, np.nan, iris)
    assert AdaBoostClassifier().fit(holed, species).score(iris, species) > 0.95
    assert AdaBoostClassifier().fit(iris, species).score(holed, species) > 0.85


def test_categories_dates_and_booleans_in_pandas_and_polars():
    rng = np.random.default_rng(0)
    town, day, flag = rng.integers(0, 600, 20_000), rng.integers(0, 400, 20_000), rng.random(20_000) < 0.5
    columns = {
        "town": [f"t{number}" for number in town],
        "noise": [f"n{number}" for number in rng.integers(0, 5000, 20_000)],
        "day": (np.datetime64("2020-01-01") + day).astype("datetime64[ms]"),
        "flag": flag,
    }
    labels = (town % 2 == 0) * 1 + (day > 200) + flag >= 2
    frames = pd.DataFrame(columns), pl.DataFrame(columns)
    first, second = (AdaBoostClassifier().fit(frame[:15_000], labels[:15_000]) for frame in frames)
    assert first.score(frames[0][15_000:], labels[15_000:]) > 0.98
    assert first.feature_importances_[1] < first.feature_importances_[0]
    np.testing.assert_array_equal(first.predict_proba(frames[1]), second.predict_proba(frames[0]))
    assert np.isfinite(first.predict_proba(frames[0][:3].assign(town="elsewhere"))).all()


def test_sparse_input_gives_the_dense_model():
    thin = np.where(np.abs(X) > 3.2, X, 0)
    dense, stored = (
        AdaBoostClassifier(n_estimators=24).fit(data, y) for data in (thin, sparse.csr_array(thin))
    )
    np.testing.assert_allclose(
        stored.decision_function(sparse.csr_array(thin)), dense.decision_function(thin)
    )


def test_a_validation_set_stops_the_rounds_where_it_is_best():
    model = AdaBoostClassifier(n_estimators=2000, learning_rate=0.5).fit(X, y, X_val=X_test, y_val=y_test)
    assert model.held_out_curve_[-1, 0] < 1000  # It stopped, far short of its rounds.
    assert log_loss(y_test, model.predict_proba(X_test)) < model.held_out_curve_[:, 1].min() * 1.03


def test_a_count_of_rounds_is_obeyed_and_warm_start_adds_to_it():
    model = AdaBoostClassifier(n_estimators=13, warm_start=True).fit(X, y)
    before = model.predict(X_test)
    assert len(model) == 13
    stages = list(model.set_params(n_estimators=30).fit(X, y).staged_predict(X_test))
    assert len(stages) == 30
    np.testing.assert_array_equal(stages[12], before)


def test_max_time_gives_a_usable_model_and_a_warning():
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = AdaBoostClassifier(max_time=1e-6).fit(X, y)
    assert model.score(X_test, y_test) > 0.6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, y * 0), "only one class"),
        ((X, np.r_[np.nan, y[1:]]), "missing value"),
        ((pd.DataFrame({"a": X[:, 0], "size": np.r_[np.inf, X[1:, 0]]}), y), "'size'"),
        ((X, y, -np.ones(len(y))), "negative"),
        ((X[:0], y[:0]), "no rows"),
        ((X, y[1:]), "2,999"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        AdaBoostClassifier().fit(*arguments)


@pytest.mark.filterwarnings("ignore:Boosting could not start")
@parametrize_with_checks(
    [AdaBoostClassifier()],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "rows are sampled" for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_last_staged_probabilities_are_the_models():
    model = AdaBoostClassifier(n_estimators=9).fit(X, y)
    stages = list(model.staged_predict_proba(X_test))
    assert len(stages) == 9
    np.testing.assert_allclose(stages[-1], model.predict_proba(X_test), atol=1e-6)
