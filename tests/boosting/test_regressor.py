import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import ensemble
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import hedgerow
from hedgerow import AdaBoostRegressor, InputError

X, y = make_friedman1(2000, noise=1.0, random_state=0)
X_test, y_test = make_friedman1(2000, noise=1.0, random_state=1)
TREE = DecisionTreeRegressor(max_depth=3)


def naive_r2(X, y, rounds, loss, rate):
    weights, trees, says = np.full(len(y), 1 / len(y)), [], []
    for _ in range(rounds):
        tree = DecisionTreeRegressor(max_depth=2).fit(X, y, weights)
        share = np.abs(tree.predict(X) - y) / np.abs(tree.predict(X) - y).max()
        losses = {"linear": share, "square": share**2, "exponential": 1 - np.exp(-share)}[loss]
        beta = weights @ losses / (1 - weights @ losses)
        trees.append(tree)
        says.append(rate * np.log(1 / beta))
        weights = weights * beta ** (rate * (1 - losses))
        weights /= weights.sum()
    values = np.transpose([tree.predict(X) for tree in trees])
    return says, np.array([np.quantile(row, 0.5, weights=says, method="inverted_cdf") for row in values])


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_r2_by_reweighting_equals_a_naive_one(loss):
    coarse = X[:500].round(2)
    says, predictions = naive_r2(coarse, y[:500], 8, loss, 0.7)
    options = {"n_estimators": 8, "learning_rate": 0.7, "loss": loss, "resample": False}
    model = AdaBoostRegressor(DecisionTreeRegressor(max_depth=2), **options).fit(coarse, y[:500])
    assert model.estimator_weights_ == pytest.approx(says)
    assert model.predict(coarse) == pytest.approx(predictions)


def test_least_squares_equals_gradient_boosting_without_its_ridge():
    coarse = X.round(2)
    options = {"n_estimators": 20, "learning_rate": 0.3, "max_depth": 2}
    model = AdaBoostRegressor(**options, subsample=1.0, max_features=None, early_stopping=False).fit(
        coarse, y
    )
    peer = ensemble.GradientBoostingRegressor(**options).fit(coarse, y)
    assert model.score(coarse, y) == pytest.approx(peer.score(coarse, y), abs=0.01)
    assert model.estimator_errors_[-1] == pytest.approx(np.sqrt(np.mean((model.predict(coarse) - y) ** 2)))


@pytest.mark.parametrize(
    "learner", [TREE, DecisionTreeRegressor(), LinearRegression(), KNeighborsRegressor()]
)
def test_r2_does_as_well_as_scikit_learn(learner):
    peer = ensemble.AdaBoostRegressor(learner, n_estimators=20, random_state=0).fit(X, y)
    model = AdaBoostRegressor(learner, n_estimators=20).fit(X, y)
    assert model.score(X_test, y_test) > peer.score(X_test, y_test) - 0.02
    np.testing.assert_array_equal(list(model.staged_predict(X_test))[-1], model.predict(X_test))


def test_defaults_beat_scikit_learns_boosted_trees():
    peer = ensemble.HistGradientBoostingRegressor().fit(X, y)
    assert AdaBoostRegressor().fit(X, y).score(X_test, y_test) > peer.score(X_test, y_test)


def test_a_list_takes_the_better_learner():
    model = AdaBoostRegressor([TREE, LinearRegression()], n_estimators=3).fit(X, X @ np.arange(10) + 0.01 * y)
    assert all(isinstance(each, LinearRegression) for each in model)


@pytest.mark.parametrize("learner", [None, TREE, LinearRegression()])
@pytest.mark.parametrize("rounds", [50, 500])
def test_heavy_tails_never_leave_the_fit_worse_than_a_constant(learner, rounds):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 1))
    noisy = x[:, 0] + rng.lognormal(size=3000)
    model = AdaBoostRegressor(learner, n_estimators=rounds).fit(x[:1000], noisy[:1000])
    assert model.score(x[:1000], noisy[:1000]) > 0
    assert model.score(x[1000:], noisy[1000:]) > 0


@pytest.mark.parametrize("learner", [None, TREE])
def test_units_threads_and_storage_do_not_matter(learner):
    wide, target = make_friedman1(45_000, 50, random_state=0)
    one, two = (AdaBoostRegressor(learner, n_estimators=8, n_jobs=jobs).fit(wide, target) for jobs in (1, 2))
    np.testing.assert_array_equal(one.predict(wide), two.predict(wide))
    plain = AdaBoostRegressor(learner, n_estimators=8).fit(X, y).predict(X)
    for scale, shift in (1e-30, 0), (1e30, 0), (1, 1e6):
        moved = AdaBoostRegressor(learner, n_estimators=8).fit(X, y * scale + shift).predict(X)
        assert np.mean(np.abs((moved - shift) / scale - plain) < 1e-5) > 0.95
    stored = AdaBoostRegressor(learner, n_estimators=8).fit(sparse.csr_array(X), y)
    assert stored.predict(sparse.csr_array(X)) == pytest.approx(plain)


@pytest.mark.parametrize("learner", [None, TREE])
@pytest.mark.parametrize("exact", [np.full(2000, 7.0), 5.0 * (X[:, 0].round(1) > 0.55)])
def test_a_target_without_noise_is_fitted_and_saved(learner, exact, tmp_path):
    hedgerow.save(AdaBoostRegressor(learner).fit(X.round(1), exact), tmp_path / "model")
    assert np.abs(hedgerow.load(tmp_path / "model").predict(X.round(1)) - exact).mean() < 0.025


@pytest.mark.parametrize("learner", [None, TREE])
def test_frames_validation_rows_and_weightless_rows(learner):
    frame = pd.DataFrame({"x": np.where(X[:, 1] < 0.1, np.nan, X[:, 0]), "town": list("abcde") * 400})
    target = 3 * X[:, 0] + 10 * frame.town.isin(["b", "d"])
    weights, spoilt = np.arange(2000) > 0, np.r_[1e9, target[1:]]
    model = AdaBoostRegressor(learner).fit(frame, spoilt, weights, X_val=frame[1:500], y_val=target[1:500])
    assert model.score(frame, target) > 0.98
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.held_out_curve_[:, 2].min() < 0.7


def test_contributions_and_the_score_table_add_up():
    model = AdaBoostRegressor(max_depth=1, n_estimators=40).fit(X, y)
    assert model.contributions(X).sum(axis=1) == pytest.approx(model.predict(X))
    assert "prediction" in str(model.score_table())
    with pytest.raises(InputError, match="median"):
        AdaBoostRegressor(loss="square").fit(X, y).contributions(X)


@pytest.mark.parametrize(
    ("options", "target", "message"),
    [
        ({"loss": "huber"}, y, "loss must be"),
        ({"estimator": LogisticRegression()}, y, "regressor"),
        ({}, np.r_[np.nan, y[1:]], "row 0"),
        ({}, ["a", "b"] * 1000, "must hold numbers"),
    ],
)
def test_bad_input_is_named(options, target, message):
    with pytest.raises(InputError, match=message):
        AdaBoostRegressor(**options).fit(X, target)


@parametrize_with_checks(
    [AdaBoostRegressor(), AdaBoostRegressor(TREE)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "rows are sampled" for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
