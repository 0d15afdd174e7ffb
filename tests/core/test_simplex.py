import numpy as np
import pytest
from scipy.optimize import linprog

from hedgerow.core.errors import InputError
from hedgerow.core.simplex import best_response, project, top_threshold


def problems():
    rng = np.random.default_rng(0)
    for trial in range(120):
        size = int(rng.integers(1, 70))
        values = rng.normal(size=size) * 10.0 ** rng.integers(-3, 3)
        if trial % 3 == 0:
            values = np.round(values)
        uneven = rng.random(size) * (rng.random(size) < 0.8) + (np.arange(size) == 0)
        caps = [None, 1 / size, 1 / (0.3 * size), uneven * rng.uniform(1, 4) / uneven.sum()][trial % 4]
        yield values, caps, np.broadcast_to(1.0 if caps is None else caps, size)


def project_by_bisection(values, caps):
    low, high = values.min() - 1, values.max()
    for _ in range(100):
        middle = (low + high) / 2
        low, high = (middle, high) if np.clip(values - middle, 0, caps).sum() > 1 else (low, middle)
    return np.clip(values - low, 0, caps)


def test_projection_matches_bisection():
    for values, caps, per_row in problems():
        weights = project(values, caps)
        np.testing.assert_allclose(weights, project_by_bisection(values, per_row), atol=1e-12)
        assert weights.sum() == pytest.approx(1, abs=1e-13)


def test_best_response_matches_a_linear_program():
    for scores, caps, per_row in problems():
        weights = best_response(scores, caps)
        bounds = [(0, cap) for cap in per_row]
        reference = linprog(-scores, A_eq=np.ones((1, len(scores))), b_eq=[1], bounds=bounds)
        assert weights @ scores == pytest.approx(-reference.fun, abs=1e-7)
        assert weights.sum() == pytest.approx(1, abs=1e-11)
        assert np.all((weights >= 0) & (weights <= per_row))


def test_ties_share_the_rest_in_proportion_to_their_caps():
    scores, caps = np.array([1.0, 5.0, 1.0, 0.0]), np.array([0.2, 0.6, 0.6, 0.5])
    assert top_threshold(scores, caps) == 1
    np.testing.assert_allclose(best_response(scores, caps), [0.1, 0.6, 0.3, 0])


def test_threshold_is_the_kth_largest_score():
    scores = np.arange(100_000.0)
    assert top_threshold(scores, 1 / 700) == 99_300


def test_a_huge_value_does_not_blur_the_small_ones():
    np.testing.assert_allclose(project(np.array([1e18, 0.3, 0.2]), 0.5), [0.5, 0.3, 0.2])


@pytest.mark.parametrize(
    ("values", "caps"), [([1.0, 2.0], 0.4), ([1.0, np.nan], None), ([], None), ([1.0, 2.0], [2.0, -0.5])]
)
def test_an_empty_simplex_or_bad_values_are_refused(values, caps):
    with pytest.raises(InputError):
        project(np.array(values), caps)
