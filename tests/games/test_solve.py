from fractions import Fraction

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from hedgerow import InputError, exploitability, solve_game

pytestmark = pytest.mark.filterwarnings("error")

SMALL = np.array([[5.0, 1.0], [2.0, 4.0]])


def random_game(kind, rng, largest=60):
    height, width = rng.integers(1, largest, 2)
    noise = rng.normal(size=(height, width))
    match kind:
        case "integer":
            return rng.integers(-1, 2, (height, width)).astype(float)
        case "mostly zero":
            return np.sign(noise) * (abs(noise) > 1.5)
        case "low rank":
            return noise[:, :2] @ rng.normal(size=(min(width, 2), width))
        case "repeated":
            return noise[rng.integers(0, height // 3 + 1, height)][:, rng.integers(0, width // 3 + 1, width)]
        case "tall":
            return rng.normal(size=(20 * height, 1 + width // 10))
        case "wide":
            return rng.normal(size=(1 + height // 10, 20 * width))
        case "tournament":
            wins = rng.normal(size=(height, height))
            return np.sign(wins - wins.T)
        case "uneven":
            return noise * 10 ** rng.uniform(-2, 2, (height, 1)) * 10 ** rng.uniform(-2, 2, width)
    return noise


KINDS = ["normal", "integer", "mostly zero", "low rank", "repeated", "tall", "wide", "tournament", "uneven"]


@pytest.mark.parametrize("scale, shift", [(1, 0), (1e-12, 0), (1e15, 0), (1, 1e9), (1e-90, 0), (1e90, 0)])
@pytest.mark.parametrize("method", ["auto", "pdhg"])
def test_units_do_not_matter(scale, shift, method):
    solution = solve_game(SMALL * scale + shift, method=method, tol=1e-9)
    digits = 1e-12 if method == "auto" else 1e-6
    assert solution.row_strategy == pytest.approx([1 / 3, 2 / 3], abs=digits)
    assert solution.column_strategy == pytest.approx([1 / 2, 1 / 2], abs=digits)
    assert (solution.value - shift) / scale == pytest.approx(3, abs=1e-6)


def test_repeated_and_dominated_strategies():
    solution = solve_game([[3, 3, -1], [3, 3, -1], [-2, -2, 4], [-90, -90, -90]])
    assert solution.value == pytest.approx(1, abs=1e-12)
    assert solution.row_strategy[3] == 0


@pytest.mark.parametrize("method, error", [("auto", 1e-12), ("simplex", 1e-12)])
def test_a_dominated_row_does_not_loosen_the_tolerance(method, error):
    assert solve_game([[5, 1], [2, 4], [-1e9, -1e9]], method=method).value == pytest.approx(3, abs=error)


@pytest.mark.parametrize(
    "matrix, value",
    [(np.full((4, 5), 7.5), 7.5), (np.zeros((2, 2)), 0), ([[3, 1, 2]], 1), ([[3], [1], [2]], 3), ([[2]], 2)],
)
def test_trivial_games_are_solved_to_rounding(matrix, value):
    solution = solve_game(matrix)
    assert solution.value == value
    assert solution.certificate.gap <= 1e-14


@pytest.mark.parametrize("method", ["auto", "pdhg"])
@pytest.mark.parametrize("kind", KINDS)
def test_bounds_contain_the_value(kind, method, highs_value):
    rng = np.random.default_rng(KINDS.index(kind))
    for _ in range(20 if method == "auto" else 2):
        matrix, scale = random_game(kind, rng), 2.0 ** rng.integers(-60, 60)
        solution = solve_game(matrix * scale, method=method, tol=1e-4)
        bounds, spread = solution.certificate, np.ptp(matrix)
        slack = 1e-8 * spread
        assert bounds.lower / scale - slack <= highs_value(matrix) <= bounds.upper / scale + slack
        assert bounds.gap / scale <= (1e-11 if method == "auto" else 1e-4) * spread + 1e-14
        for strategy in solution.row_strategy, solution.column_strategy:
            assert strategy.min() >= 0
            assert strategy.sum() == pytest.approx(1, abs=1e-14)


@pytest.mark.parametrize("shift", [0, 1e9])
def test_bounds_hold_in_exact_arithmetic(shift):
    rng, exact = np.random.default_rng(1), np.vectorize(Fraction)
    for kind in KINDS:
        matrix = random_game(kind, rng, largest=12) + shift
        solution = solve_game(matrix)
        p, q = exact(solution.row_strategy), exact(solution.column_strategy)
        assert Fraction(solution.certificate.lower) <= min(p @ exact(matrix)) / sum(p)
        assert Fraction(solution.certificate.upper) >= max(exact(matrix) @ q) / sum(q)


def test_a_large_support_is_finished_to_rounding():
    solution = solve_game(np.random.default_rng(0).random((500, 600)))
    assert solution.certificate.gap < 1e-12
    iterations, gaps = solution.gap_history.T
    assert (np.diff(iterations) >= 0).all()
    assert (np.diff(gaps[:-1]) <= 0).all()
    assert (iterations[-1], gaps[-1]) == (solution.iterations, solution.certificate.gap)


def test_threads_do_not_change_the_answer():
    matrix = np.random.default_rng(0).random((2100, 2000), np.float32)
    one, two = (solve_game(matrix, tol=1e-3, method="pdhg", n_jobs=jobs) for jobs in (1, 2))
    assert np.array_equal(one.row_strategy, two.row_strategy)


def test_hedge_against_a_best_response(highs_value):
    matrix = np.random.default_rng(0).random((20, 30))
    bounds = solve_game(matrix, method="hedge").certificate
    assert bounds.lower <= highs_value(matrix) <= bounds.upper
    assert 1e-4 < bounds.gap <= 1e-2


@pytest.mark.parametrize("method", ["auto", "simplex", "pdhg", "hedge"])
@pytest.mark.parametrize("budget, word", [({"max_iter": 2}, "iterations"), ({"max_time": 1e-9}, "time")])
def test_a_spent_budget_gives_true_bounds_and_a_warning(method, budget, word):
    matrix = np.random.default_rng(0).random((300, 300))
    with pytest.warns(ConvergenceWarning, match=f"Ran out of {word}"):
        bounds = solve_game(matrix, method=method, **budget).certificate
    assert not bounds.converged
    assert bounds.lower <= solve_game(matrix).value <= bounds.upper


def test_a_warm_start_saves_work():
    rng = np.random.default_rng(0)
    matrix = rng.random((400, 400))
    first = solve_game(matrix)
    assert solve_game(matrix, warm_start=first).iterations == 0
    nudged = matrix + 1e-5 * rng.normal(size=matrix.shape)
    warm, cold = solve_game(nudged, warm_start=first), solve_game(nudged)
    assert warm.value == pytest.approx(cold.value, abs=1e-12)
    assert warm.iterations < cold.iterations / 5


def test_a_warm_start_may_be_bad_or_of_a_smaller_game():
    assert solve_game(SMALL, warm_start=([1, 0], [1, 0])).value == pytest.approx(3)
    assert solve_game([[5, 1], [2, 4], [4, 4]], warm_start=solve_game(SMALL)).value == pytest.approx(4)


def test_exploitability():
    assert exploitability(SMALL, [1, 0], [1, 0]) == pytest.approx(5 - 1)
    assert 0 <= exploitability(SMALL, [1, 2], [7, 7]) < 1e-14


@pytest.mark.parametrize("strategy", [[1, -1], [0, 0], [1, np.nan], [1, np.inf], [1], "ab", {5: 1}])
def test_bad_strategies_are_refused(strategy):
    with pytest.raises(InputError, match="row strategy"):
        exploitability(SMALL, strategy, [1, 1])


@pytest.mark.parametrize(
    "option",
    [{"tol": -1}, {"tol": np.nan}, {"method": "lp"}, {"max_iter": 0}, {"warm_start": 3}, {"max_time": 0}],
)
def test_bad_options_are_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        solve_game(SMALL, **option)
