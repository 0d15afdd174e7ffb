import copy
import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise
from sklearn.svm import OneClassSVM
from sklearn.utils.estimator_checks import parametrize_with_checks

import hedgerow
from hedgerow import SVDD, InputError, enclosing_ball
from hedgerow.ball.fitting import fit_table
from hedgerow.ball.table import TableBlock
from hedgerow.core.budget import Budget
from hedgerow.core.schema import Schema

KERNELS = ["rbf", "laplacian", "linear", "poly"]


def cloud(rows, width=4, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, width))


def flagged(model, X):
    return np.mean(model.predict(X) == -1)


def people(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(40, 10, rows)),
            "pay": rng.normal(5e4, 1e4, rows),
            "town": rng.choice(["Ash", "Elm", "Oak", None], rows),
            "member": rng.random(rows) < 0.5,
        }
    )


@parametrize_with_checks([SVDD()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("nu", [0, 0.2])
@pytest.mark.filterwarnings("ignore:Values in x were outside bounds")  # From SLSQP.
def test_it_equals_a_general_solver(kernel, nu):
    X, mass = cloud(30, 3), np.random.default_rng(1).random(30) + 0.1
    model = SVDD(kernel=kernel, nu=nu, gamma=0.4, standardize=False, tol=1e-9).fit(X, sample_weight=mass)
    gram = pairwise.pairwise_kernels(X, metric=kernel, filter_params=True, gamma=0.4)
    caps = mass / mass.sum() / nu if nu else np.ones(30)
    best = optimize.minimize(
        lambda a: (a @ gram @ a - a @ gram.diagonal(), 2 * gram @ a - gram.diagonal()),
        mass / mass.sum(),
        jac=True,
        method="SLSQP",
        bounds=optimize.Bounds(0, caps),
        constraints=optimize.LinearConstraint(np.ones(30), 1, 1),
        options={"ftol": 1e-12, "maxiter": 500},
    )
    assert model.certificate_.lower == pytest.approx(np.sqrt(-best.fun), rel=1e-7)
    assert model.certificate_.upper == pytest.approx(np.sqrt(-best.fun), rel=1e-7)
    squares = gram.diagonal() - 2 * gram @ best.x + best.x @ gram @ best.x
    np.testing.assert_allclose(model.distances(X), np.sqrt(squares), atol=1e-4)


def test_rbf_scores_are_those_of_one_class_svm():
    X, fresh = cloud(3000) + 5, cloud(500, seed=1) * 1.5 + 5
    ours = SVDD(nu=0.1, gamma=0.2, standardize=False, tol=1e-9).fit(X).score_samples(fresh)
    theirs = OneClassSVM(nu=0.1, gamma=0.2, tol=1e-9).fit(X).score_samples(fresh)
    np.testing.assert_allclose(np.exp(ours), theirs / 300, atol=1e-7)
    assert np.mean(ours.argsort() == theirs.argsort()) > 0.98


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("options", [{}, {"max_time": 1e-9}])
def test_the_certificate_can_be_checked(kernel, options, recwarn):
    X = np.exp(cloud(8000) / 2)
    model = SVDD(kernel=kernel, **options).fit(X)
    distances, proof = model.distances(X), model.certificate_
    assert np.sqrt(np.mean(np.sort(distances)[-400:] ** 2)) <= proof.upper
    assert np.sqrt(model.dual_coef_ @ distances[model.support_] ** 2) >= proof.lower
    assert model.dual_coef_.max() <= 1 / 400 + 1e-12
    assert proof.converged == (not options) == (not any(w.category is ConvergenceWarning for w in recwarn))
    if proof.converged:
        assert proof.gap < 1e-5 * proof.upper
        assert np.mean(distances > model.radius_ * (1 + 1e-5)) <= 0.05 <= len(model.support_) / 8000


def test_the_hard_linear_ball_is_the_enclosing_ball():
    X = cloud(5000, 6) + 1e7
    model = SVDD(kernel="linear", nu=0, standardize=False, tol=1e-10).fit(X)
    assert model.radius_ == pytest.approx(enclosing_ball(X).radius, rel=1e-8)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("nu", [0, 1e-6])
def test_a_hard_ball_holds_every_training_row(kernel, nu):
    X = np.random.default_rng(0).random((2000, 3))
    model = SVDD(kernel=kernel, nu=nu).fit(X)
    assert flagged(model, X) == 0
    assert all(model.predict(X[[row]]) == 1 for row in model.support_)
    assert flagged(model, X + 3) == 1


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("rows", [1, 10, 1000])
def test_identical_rows(kernel, rows):
    model = SVDD(kernel=kernel).fit(np.tile([0.1, 7.0], (rows, 1)))
    assert model.predict([[0.1, 7.0], [0.11, 7.0], [0.1, 6.9]]).tolist() == [1, -1, -1]


@pytest.mark.parametrize("standardize", [False, True])
def test_the_linear_kernel_flags_far_rows_on_every_side(standardize):
    model = SVDD(kernel="linear", standardize=standardize).fit(cloud(500, 2) + 10)
    assert model.predict([[1000, 1000], [0, 0], [10, 10]]).tolist() == [-1, -1, 1]


@pytest.mark.parametrize(("rows", "width", "gamma"), [(200, 2, "auto"), (200, 50, "auto"), (400, 5, 2.0)])
def test_nu_is_the_false_alarm_rate(rows, width, gamma):
    fresh = cloud(2000, width, 99)
    rates = [flagged(SVDD(nu=0.1, gamma=gamma).fit(cloud(rows, width, seed)), fresh) for seed in range(12)]
    assert 0.07 < np.mean(rates) < 0.12


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize(("rows", "width"), [(100, 2), (400, 10), (3000, 3), (3000, 60)])
def test_a_lone_far_training_row_is_flagged(kernel, rows, width):
    X = cloud(rows, width)
    X[17] = 8
    assert SVDD(kernel=kernel).fit_predict(X)[17] == -1


def test_the_chosen_kernel_sees_a_hole():
    angles = np.random.default_rng(0).random(2000) * 2 * np.pi
    ring = np.column_stack([np.cos(angles), np.sin(angles)]) + 0.05 * cloud(2000, 2)
    assert SVDD().fit(ring).predict([[0, 0], [1, 0]]).tolist() == [-1, 1]


@pytest.mark.parametrize("seed", range(5))
def test_one_repeated_row_at_the_edge_does_not_upset_the_rate(seed):
    X = np.abs(cloud(8000, 5, seed))
    X[np.random.default_rng(seed).random(8000) < 0.3] = -0.5
    model = SVDD().fit(X[:4000])
    assert 0.03 < flagged(model, X[4000:]) < 0.065


def test_p_values_are_uniform_and_the_threshold_moves():
    model, fresh = SVDD().fit(cloud(5000)), cloud(20_000, seed=1)
    p = model.p_values(fresh)
    for rate in (0.01, 0.05, 0.3, 0.8):
        assert np.mean(p <= rate) == pytest.approx(rate, abs=4 * np.sqrt(rate * (1 - rate) / 4000))
        np.testing.assert_array_equal(model.set_threshold(rate).predict(fresh) == -1, p <= rate)
    assert model.p_values([[50.0] * 4]) == pytest.approx(1 / 5001)
    with pytest.raises(InputError, match=r"at least 0\.0002"):
        model.set_threshold(1e-5)


def test_held_out_scores_find_a_row_that_hides_on_the_boundary():
    X = cloud(15, 10)
    X[7] += 5
    model = SVDD().fit(X)
    assert model.held_out_scores(X).argmin() == 7
    assert model.held_out_scores(X)[7] < model.score_samples(X)[7] - 1


@pytest.mark.parametrize("kernel", KERNELS)
def test_weights_are_repeats_and_order_and_threads_do_not_matter(kernel):
    X, counts = cloud(3000), np.random.default_rng(1).integers(0, 4, 3000)
    X[counts == 0] = 1e9
    weighted = SVDD(kernel=kernel, n_jobs=1).fit(X, sample_weight=counts)
    repeated = SVDD(kernel=kernel, n_jobs=3).fit(np.repeat(X, counts, axis=0)[::-1])
    np.testing.assert_allclose(weighted.decision_function(X), repeated.decision_function(X), 1e-12, 1e-12)


def test_the_scale_of_equal_weights_does_not_matter():
    X = cloud(300, 20)
    offsets = [SVDD().fit(X, sample_weight=weight).offset_ for weight in (None, 1e-8, 0.3, 7, 1e12)]
    assert offsets == pytest.approx([offsets[0]] * 5, rel=1e-3)


def test_units_do_not_matter():
    X, units = cloud(500), np.array([1e-200, 1, 1e200, 1e3])
    moved = (X + np.array([0, 1e8, 0, 0])) * units
    np.testing.assert_allclose(SVDD().fit(moved).score_samples(moved), SVDD().fit(X).score_samples(X), 1e-3)


@pytest.mark.parametrize("kernel", KERNELS)
def test_huge_values_are_outliers(kernel):
    model, rows = SVDD(kernel=kernel).fit(cloud(200, 2) / 1000), [[1e308, 0], [0, -1e40]]
    assert flagged(model, rows) == 1
    assert model.explain(rows).argmax(axis=1).tolist() == [0, 1]


@pytest.mark.parametrize("kernel", KERNELS)
def test_frames_with_categories_and_gaps(kernel):
    model, fresh = SVDD(kernel=kernel).fit(people(3000, 0)), people(3000, 1)
    assert 0.03 < flagged(model, fresh) < 0.07
    as_polars = pl.from_pandas(fresh[["town", "member", "pay", "age"]])
    np.testing.assert_array_equal(model.score_samples(as_polars), model.score_samples(fresh))
    odd = pd.DataFrame({"age": [150, 40], "pay": [5e4, -1e5], "town": "Ash", "member": True})
    assert flagged(model, odd) == 1
    assert model.explain(odd).argmax(axis=1).tolist() == [0, 1]
    np.testing.assert_allclose(model.explain(fresh).sum(axis=1), 1)


@pytest.mark.parametrize("kernel", KERNELS)
def test_outliers_in_the_training_rows_are_not_explained_by_each_other(kernel):
    X = cloud(600, 3)
    X[:2] = [0.5, 30, 0], [-0.5, 30, 0]
    assert SVDD(kernel=kernel).fit(X).explain(X[:2])[:, 1].min() > 0.8


def test_an_unseen_level_is_novel_unless_all_levels_are():
    train, fresh = people(2000, 0), people(2000, 1)
    model = SVDD().fit(train)
    assert flagged(model, fresh.assign(town="Yew")) > 3 * flagged(model, fresh)
    named = SVDD().fit(train.assign(name=[f"a{i}" for i in range(2000)]))
    assert 0.03 < flagged(named, fresh.assign(name=[f"b{i}" for i in range(2000)])) < 0.07


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear"])
@pytest.mark.parametrize("standardize", [False, True])
def test_wide_sparse_rows_score_as_dense_ones(kernel, standardize):
    X = sparse.random_array((400, 300), density=0.05, rng=0).toarray()
    X[:, 0], X[5, 7], X[350, 0] = 1e8 + cloud(400, 1)[:, 0], np.nan, 0
    options = {"kernel": kernel, "standardize": standardize, "tol": 1e-9}
    thin, full = SVDD(**options).fit(sparse.csr_array(X[:300])), SVDD(**options).fit(X[:300])
    assert sparse.issparse(thin.support_vectors_)
    for form in (np.array, sparse.csr_array):
        np.testing.assert_allclose(thin.score_samples(form(X)), full.score_samples(form(X)), rtol=1e-6)
    np.testing.assert_allclose(thin.explain(X[300:310]), full.explain(X[300:310]), atol=1e-6)


def test_a_large_table_is_sampled():
    X = cloud(30_000)
    X = X[X[:, 0].argsort()]
    model = SVDD(max_samples=4000).fit(X)
    assert "a random sample of" in model.certificate_.scope
    assert 0.035 < flagged(model, X) < 0.065
    np.testing.assert_array_equal(model.embedding_.apply(X[model.support_]), model.support_vectors_)


@pytest.mark.parametrize("max_samples", [None, 1000])
def test_blocks_may_be_empty_and_may_forget(max_samples):
    frame, estimator = people(3000, 0), SVDD(max_samples=max_samples, tol=1e-8)
    schema, matrix = Schema.learn_and_encode(frame)

    class Forgetful:
        def run(self, function, *arguments):
            cuts = itertools.pairwise([0, 0, 1, 1700, 1700, 3000])
            arguments = pickle.loads(pickle.dumps(arguments))
            return [function(TableBlock(matrix[a:b], None, a), *arguments) for a, b in cuts]

    split = copy.copy(estimator).adopt(
        schema, fit_table(Forgetful(), schema, estimator.options(), Budget(""), 1)
    )
    whole = estimator.fit(frame)
    np.testing.assert_allclose(split.score_samples(frame), whole.score_samples(frame), atol=1e-6)
    assert split.offset_ == pytest.approx(whole.offset_, rel=0.02)
    assert split.support_.tolist() == whole.support_.tolist()


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_a_precomputed_kernel_equals_the_named_one(kernel):
    X = cloud(1800)
    gram = pairwise.pairwise_kernels(X, metric=kernel, gamma=0.3)
    named = SVDD(kernel=kernel, gamma=0.3, standardize=False, tol=1e-9).fit(X[:1600])
    given = SVDD(kernel="precomputed", tol=1e-9)
    assert 0.01 < np.mean(given.fit_predict(gram[:1600, :1600]) == -1) < 0.06
    diagonal = None if kernel == "rbf" else gram.diagonal()[1600:]
    np.testing.assert_allclose(
        given.distances(gram[1600:, :1600], diagonal=diagonal), named.distances(X[1600:]), 1e-6
    )
    if kernel == "poly":
        with pytest.raises(InputError, match="`diagonal`"):
            given.predict(gram[1600:, :1600])


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({}, [[1.0, np.inf]], "infinity in row 0"),
        ({}, np.empty((0, 2)), "no rows"),
        ({"standardize": False}, [[1e200], [0]], "overflow"),
        ({"standardize": False}, [[1e-200], [0]], "vanish"),
        ({"kernel": "poly", "standardize": False, "gamma": 1.0}, [[1e100], [0]], "overflows"),
        ({"kernel": "poly", "coef0": -1}, [[1.0]], "positive semi-definite"),
        ({"kernel": "sigmoid"}, [[1.0]], "kernel must be"),
        ({"nu": 1}, [[1.0]], "nu must be"),
        ({"gamma": "scale"}, [[1.0]], "gamma must be"),
        ({"max_samples": 0.5}, [[1.0]], "max_samples must be"),
        ({"kernel": "precomputed"}, np.ones((2, 3)), "square"),
        ({"kernel": "precomputed"}, [[1, 0.5], [0, 1]], "not symmetric"),
        ({"kernel": "precomputed"}, [[1, np.nan], [np.nan, 1]], "NaN"),
        ({"kernel": "precomputed"}, pairwise.euclidean_distances(cloud(9)), "not positive semi-definite"),
        ({"kernel": "precomputed"}, pairwise.sigmoid_kernel(cloud(50)), "not positive semi-definite"),
    ],
)
def test_bad_input_is_named(options, X, message):
    with pytest.raises(InputError, match=message):
        SVDD(**options).fit(X)


@pytest.mark.parametrize("kind", [*KERNELS, "precomputed", "sparse"])
def test_a_saved_model_is_the_same(kind, tmp_path):
    special = {
        "precomputed": pairwise.rbf_kernel(cloud(200)),
        "sparse": sparse.random_array((200, 400), rng=0),
    }
    X = special.get(kind, people(200, 0))
    model = SVDD(kernel="rbf" if kind == "sparse" else kind).fit(X).set_threshold(0.2)
    hedgerow.save(model, tmp_path / "model")
    for twin in (hedgerow.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        for method in ("decision_function", "p_values", "held_out_scores"):
            np.testing.assert_array_equal(getattr(twin, method)(X), getattr(model, method)(X))
        assert twin.certificate_ == model.certificate_


@pytest.mark.parametrize("name", ["dual_coef_", "support_vectors_", "support_scores_"])
def test_unsound_state_is_refused(name, tmp_path):
    model = SVDD().fit(cloud(100))
    setattr(model, name, getattr(model, name)[..., :-1].copy())
    with pytest.raises(InputError, match="shape"):
        hedgerow.save(model, tmp_path / "model")
