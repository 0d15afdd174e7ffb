import itertools
import math

import numpy as np
import pytest
from scipy import optimize, stats

from hedgerow import InputError, theory


def test_the_plan_of_the_manual():
    plan = theory.plan(0.1, 0.05, 0.1, 3)
    assert plan.rounds == 150
    assert plan.weak_delta == pytest.approx(1 / 6000)
    assert "150 rounds" in repr(plan)


@pytest.mark.parametrize("given", [(0.1, 0.05, 0.1, 3), (0.4, 0.3, 0.5, 1), (0.02, 1e-6, 0.3, 40)])
def test_each_count_is_the_least_that_its_formula_allows(given):
    epsilon, delta, gamma, d = given
    plan = theory.plan(*given)
    T = plan.rounds

    def gap(m):
        labellings = T * math.log(math.e * m / T) + d * T * math.log(math.e * m / d)
        return math.sqrt(2 * labellings / m) + math.sqrt(math.log(2 / delta) / (2 * m))

    assert math.exp(-2 * gamma**2 * T) <= epsilon / 2 < math.exp(-2 * gamma**2 * (T - 1))
    assert gap(plan.samples) <= epsilon / 2 < gap(plan.samples - 1)
    for rows in range(plan.test_samples, plan.test_samples + 100):
        assert theory.binomial_bound(int(rows * epsilon / 2), rows, delta).value <= epsilon


def test_samples_grow_as_the_inverse_square_of_epsilon():
    coarse, fine = (theory.plan(epsilon, 0.05, 0.1, 3).samples for epsilon in (1e-3, 1e-4))
    assert 100 < fine / coarse < 200
    assert theory.plan(1e-12, 1e-100, 1e-12, 10**12).samples > 1e60


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ((0, 0.05, 0.1, 3), "epsilon"),
        ((10, 0.05, 0.1, 3), "epsilon"),
        ((1e-300, 0.05, 0.1, 3), "epsilon"),
        ((0.1, math.nan, 0.1, 3), "delta"),
        ((0.1, "0.05", 0.1, 3), "delta"),
        ((0.1, 0.05, 0.6, 3), "gamma"),
        ((0.1, 0.05, 0.1, 2.5), "vc_dim"),
        ((0.1, 0.05, 0.1, math.inf), "vc_dim"),
    ],
)
def test_a_number_out_of_range_is_named(given, name):
    with pytest.raises(InputError, match=name):
        theory.plan(*given)


def test_the_growth_bound_covers_every_vote_of_thresholds_on_a_line():
    points, rounds = 7, 2
    cuts = np.where(np.arange(points) >= np.arange(points + 1)[:, None], 1.0, -1.0)  # VC dimension 1.
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    weights = np.column_stack([np.cos(angles), np.sin(angles)])
    pairs = itertools.product(cuts, repeat=rounds)
    labellings = {tuple(signs) for pair in pairs for signs in weights @ np.array(pair) > 1e-9}
    assert len(cuts) <= math.exp(theory.log_growth(points, 1)) == pytest.approx(math.e * points)
    assert len(cuts) < len(labellings) <= math.exp(theory.log_growth(points, 1, rounds))


@pytest.mark.parametrize(("d", "T"), [(1, 2), (3, 150), (100, 1000)])
def test_the_vc_dimension_of_a_vote_is_where_growth_falls_under_two_to_the_m(d, T):
    def surplus(m):
        return T * math.log(math.e * m / T) + d * T * math.log(math.e * m / d) - m * math.log(2)

    assert theory.vote_vc_dim(d, T) == int(optimize.brentq(surplus, 2 * d * T, 1e12))


@pytest.mark.parametrize(("errors", "rows"), [(0, 1), (0, 300), (7, 100), (99, 100), (12_000, 10**6)])
def test_the_binomial_bound_is_exact(errors, rows):
    bound = theory.binomial_bound(errors, rows, 0.01)
    assert stats.binom.cdf(errors, rows, bound.value) == pytest.approx(0.01)
    assert float(bound.text.split()[0]) >= bound.value


def test_a_vacuous_bound_is_called_vacuous():
    assert "vacuous" in repr(theory.vc_bound(0.0, 1000, 3, 150))
    assert "vacuous" not in repr(theory.vc_bound(0.0, 10**7, 3, 150))
    assert theory.binomial_bound(5, 5).value == 1
    assert theory.binomial_bound(60, 100).vacuous
    assert not theory.binomial_bound(60, 100, classes=10).vacuous
    with pytest.raises(InputError, match="6 errors in 5"):
        theory.binomial_bound(6, 5)
