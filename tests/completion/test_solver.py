"""The solver and its bounds, against dense accelerated proximal gradient with full SVDs."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from hedgerow import MatrixCompleter
from hedgerow.completion.factors import Factors
from hedgerow.completion.observations import Cells, observe
from hedgerow.completion.residual import Residual
from hedgerow.core.budget import Budget

RIDGE = 5.0


def root_weights(pairs, weighting):
    counts = [np.bincount(side) for side in pairs.T]
    return np.outer(*((count / count.mean()) ** (weighting / 2) for count in counts))


def dense_optimum(pairs, values, weighting, biases, penalty=None, radius=None):
    """Return the least objective. The offsets are eliminated exactly, by a projection of the residual."""
    cells, weights = tuple(pairs.T), root_weights(pairs, weighting)
    metric = np.eye(len(values))
    if biases:
        design = np.hstack([np.ones((len(values), 1)), *(np.eye(side.max() + 1)[side] for side in cells)])
        ridge = np.diag([0] + [RIDGE] * (design.shape[1] - 1))
        metric -= design @ np.linalg.solve(design.T @ design + ridge, design.T)
    repeats = np.zeros(weights.shape)
    np.add.at(repeats, cells, 1)
    step = 1 / (repeats / weights**2).max()
    point = ahead = np.zeros(weights.shape)
    for turn in range(1500):
        pull = np.zeros(weights.shape)
        np.add.at(pull, cells, metric @ (values - (ahead / weights)[cells]))
        left, spectrum, right = np.linalg.svd(ahead + step * pull / weights, full_matrices=False)
        if radius is None:
            cut = step * penalty
        else:
            cut = max(0, ((spectrum.cumsum() - radius) / np.arange(1, spectrum.size + 1)).max())
        spectrum = np.maximum(spectrum - cut, 0)
        point, last = left * spectrum @ right, point
        ahead = point + turn % 100 / (turn % 100 + 3) * (point - last)
    residual = values - (point / weights)[cells]
    loss = residual @ metric @ residual
    return loss if penalty is None else loss / 2 + penalty * spectrum.sum()


def loss_and_norm(model, pairs, values):
    """Recompute both from the public attributes."""
    low_rank = model.row_factors_ @ model.column_factors_.T
    fit = model.mean_ + model.row_biases_[:, None] + model.column_biases_ + low_rank
    offsets = np.sum(model.row_biases_**2) + np.sum(model.column_biases_**2)
    loss = np.sum((values - fit[tuple(pairs.T)]) ** 2) + RIDGE * offsets
    return loss, np.linalg.norm(low_rank * root_weights(pairs, model.weighting), "nuc")


@pytest.fixture(scope="module")
def small(make_ratings):
    pairs, values, _ = make_ratings(18, 13, share=0.6)
    values = values + 3 + pairs[:, 0] % 3
    return np.vstack([pairs, pairs[:4]]), np.append(values, values[:4] + 1)  # Four cells come twice.


def assert_contains(certificate, optimum):
    assert certificate.lower <= optimum * (1 + 1e-9)
    assert certificate.upper >= optimum * (1 - 1e-9)


@pytest.mark.parametrize(("weighting", "biases"), [(0, False), (0.5, False), (0, True), (1, True)])
@pytest.mark.parametrize("form", [{"penalty": 1.5}, {"radius": 25.0}])
def test_both_forms_reach_the_dense_optimum(small, weighting, biases, form):
    optimum = dense_optimum(*small, weighting, biases, **form)
    model = MatrixCompleter(weighting=weighting, biases=biases, tol=1e-6, **form).fit(*small)
    loss, norm = loss_and_norm(model, *small)
    assert model.certificate_.converged
    assert model.certificate_.gap <= 1e-6 * model.certificate_.upper
    assert_contains(model.certificate_, optimum)
    assert norm <= form.get("radius", np.inf)
    assert model.singular_values_.sum() == pytest.approx(norm, rel=1e-5)
    reached = loss if "radius" in form else loss / 2 + 1.5 * norm
    assert reached <= model.certificate_.upper
    assert reached == pytest.approx(optimum, rel=2e-6)

    loose = MatrixCompleter(weighting=weighting, biases=biases, **form).fit(*small)
    assert_contains(loose.certificate_, optimum)
    assert loose.certificate_.gap < 0.01 * optimum


@pytest.mark.parametrize("form", [{"penalty": 1.5}, {"radius": 25.0}])
@pytest.mark.parametrize(
    ("limit", "reason"), [({"max_rank": 1}, "rank cap"), ({"max_time": 1e-9}, "max_time")]
)
def test_a_run_held_back_warns_and_its_bounds_hold(small, form, limit, reason):
    with pytest.warns(ConvergenceWarning, match=reason):
        model = MatrixCompleter(tol=1e-6, **form, **limit).fit(*small)
    assert not model.certificate_.converged
    assert model.rank_ <= 1
    assert_contains(model.certificate_, dense_optimum(*small, 0.5, True, **form))


@pytest.mark.parametrize("seed", range(6))
def test_default_bounds_hold_on_random_problems(make_ratings, seed):
    rng = np.random.default_rng(seed)
    pairs, values, _ = make_ratings(*rng.integers(3, 16, 2), share=0.8, noise=rng.random(), seed=seed)
    pairs = np.column_stack([np.unique(side, return_inverse=True)[1] for side in pairs.T])
    model = MatrixCompleter().fit(pairs, values)
    assert model.certificate_.converged
    assert_contains(model.certificate_, dense_optimum(pairs, values, 0.5, True, model.penalty_))


@pytest.mark.parametrize("form", ["default", "radius"])
def test_a_noiseless_matrix_is_recovered(make_ratings, form):
    pairs, values, truth = make_ratings(80, 70, noise=0)
    plain = {"radius": np.linalg.norm(truth, "nuc"), "weighting": 0, "biases": False, "tol": 1e-4}
    model = MatrixCompleter(clip=False, **(plain if form == "radius" else {})).fit(pairs, values)
    fit = model.predict(np.argwhere(np.ones_like(truth))).reshape(truth.shape)
    assert np.linalg.norm(fit - truth) < 1e-3 * np.linalg.norm(truth)


@pytest.mark.parametrize(("unit", "shift"), [(1e-30, 0), (1e30, 0), (1, 1e9)])
def test_units_do_not_matter(small, unit, shift):
    pairs, values = small
    plain = MatrixCompleter(penalty=1.5, tol=1e-6).fit(pairs, values)
    moved = MatrixCompleter(penalty=1.5 * unit, tol=1e-6).fit(pairs, values * unit + shift)
    np.testing.assert_allclose((moved.predict(pairs) - shift) / unit, plain.predict(pairs), atol=1e-3)
    assert moved.certificate_.upper / unit**2 == pytest.approx(plain.certificate_.upper, rel=1e-5)


def test_the_search_finds_a_penalty_near_the_best(make_ratings):
    pairs, values, truth = make_ratings(200, 150, share=0.2, noise=1)
    everywhere = np.argwhere(np.ones_like(truth))

    def error(model):
        return np.std(model.fit(pairs, values).predict(everywhere) - truth.ravel())

    model = MatrixCompleter()
    assert error(model) < 1.03 * min(error(MatrixCompleter(penalty=penalty)) for penalty in (3, 5, 7, 10, 14))
    assert (np.diff(model.path_.penalties) < 0).all()
    assert model.path_.ranks[0] == 0
    assert 0 < model.path_.rmse.argmin() < len(model.path_.rmse) - 1


def test_the_randomised_norm_bound_is_true_and_tight():
    rng = np.random.default_rng(0)
    size, count = 1300, 30_000
    rows, columns = rng.integers(size, size=(2, count), dtype=np.int32)
    cells = Cells(rows, columns, rng.uniform(-1, 1, count), (size, size))
    data = observe(cells.blocks(0, 0, 2), (0.5, 0.5), None, 2)
    matrix = np.zeros(cells.shape)
    np.add.at(matrix, (rows, columns), cells.values / data.scale)
    matrix /= np.sqrt(np.outer(data.sides[0].weights, data.sides[1].weights))
    norm = np.sqrt(np.linalg.eigvalsh(matrix.T @ matrix)[-1])
    residual = Residual(data, Factors.zero(data))
    assert not residual.is_small
    for slack in (0.3, 1e-2, 1e-4):
        assert norm <= residual.norm_bound(norm, slack, rng, Budget("")) <= norm * (1 + slack) * (1 + 1e-9)


def test_the_thread_count_does_not_change_the_model(make_ratings):
    pairs, values, _ = make_ratings(700, 300, share=0.4)
    one, three = (MatrixCompleter(penalty=12, n_jobs=jobs).fit(pairs, values) for jobs in (1, 3))
    np.testing.assert_array_equal(one.predict(pairs), three.predict(pairs))
    assert one.certificate_ == three.certificate_
