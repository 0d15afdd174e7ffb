import numpy as np
import pytest
from scipy import sparse
from scipy.special import logsumexp
from sklearn.metrics import pairwise

from hedgerow.ball.kernels import Exponential, Linear, Polynomial

TWINS = [
    (Exponential(0.3, False), lambda a, b: pairwise.rbf_kernel(a, b, gamma=0.3)),
    (Exponential(0.3, True), lambda a, b: pairwise.laplacian_kernel(a, b, gamma=0.3)),
    (Linear(), pairwise.linear_kernel),
    (Polynomial(0.3, 1.5, 3), lambda a, b: pairwise.polynomial_kernel(a, b, 3, 0.3, 1.5)),
]


@pytest.mark.parametrize(("kernel", "twin"), TWINS)
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("count", "held", "width"), [(1, 1, 1), (3, 31, 2), (130, 33, 7), (67, 300, 150)])
def test_kernels_equal_their_twins(kernel, twin, form, count, held, width):
    rng = np.random.default_rng(held)
    rows, support = (rng.normal(size=(n, width)) * (rng.random((n, width)) < 0.6) for n in (count, held))
    weights, expected = rng.random(held), twin(rows, support)
    close = {"rtol": 1e-11, "atol": 1e-12 * np.abs(expected).max()}
    np.testing.assert_allclose(kernel.matrix(form(rows), form(support), 2), expected, **close)
    np.testing.assert_allclose(
        kernel.sums(form(rows), form(support), weights, 2), expected @ weights, **close
    )
    np.testing.assert_allclose(kernel.diagonal(form(rows)), twin(rows, rows).diagonal(), rtol=1e-11)


@pytest.mark.parametrize("manhattan", [False, True])
@pytest.mark.parametrize(("width", "gamma", "shift"), [(2, 1, 0), (2, 50, 100), (10, 0.1, 0), (40, 0.02, 3)])
def test_the_error_of_rough_sums_is_bounded(manhattan, width, gamma, shift):
    rng = np.random.default_rng(0)
    rows, kernel = rng.normal(size=(4001, width)) + shift, Exponential(gamma, manhattan)
    weights = rng.dirichlet(np.ones(1000))
    rough, error = kernel.rough_sums(rows, rows[:1000], weights, 2)
    miss = np.abs(rough - kernel.sums(rows, rows[:1000], weights))
    assert miss.max() > 0
    assert (miss <= error).all()


def test_scores_keep_falling_where_the_kernel_underflows():
    support, weights = np.array([[0.0], [1.0]]), np.array([0.25, 0.75])
    rows = np.array([[2.0], [20.0], [26.0], [40.0], [1e6]])
    expected = logsumexp(-((rows - support.T) ** 2), axis=1, b=weights)
    np.testing.assert_allclose(Exponential(1.0, False).scores(rows, support, weights, 1.0), expected, 1e-12)
