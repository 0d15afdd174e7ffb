import numpy as np
import pytest
from scipy.optimize import linprog

from hedgerow import solve_game

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("scale, shift", [(1, 0), (1e-12, 0), (1, 1e9)])
def test_a_repeated_move_splits_its_weight(scale, shift):
    moves = [0, 1, 2, 2]
    matrix = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]])[moves][:, moves] * scale + shift
    solution = solve_game(matrix, max_entropy=True)
    for strategy in solution.row_strategy, solution.column_strategy:
        assert strategy == pytest.approx([1 / 3, 1 / 3, 1 / 6, 1 / 6], abs=1e-9)


def test_a_binding_inequality_and_a_constant_game():
    solution = solve_game([[0, 1], [0, -3]], max_entropy=True)
    assert solution.row_strategy == pytest.approx([3 / 4, 1 / 4])
    assert list(solution.column_strategy) == [1, 0]
    assert solve_game(np.ones((4, 2)), max_entropy=True).row_strategy == pytest.approx([1 / 4] * 4)


@pytest.mark.parametrize("seed", range(40))
def test_no_optimal_strategy_has_more_entropy(seed):
    """Entropy is concave, so it is enough that no optimal strategy lies uphill or outside the support."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 25, 2)
    matrix = rng.integers(-2, 3, shape) * (rng.random(shape) < rng.uniform(0.1, 0.6))
    if seed % 3 == 0:
        matrix = rng.integers(-1, 2, (shape[0], 3)) @ rng.integers(-1, 2, (3, shape[1]))
    solution = solve_game(matrix, max_entropy=True)
    assert solution.certificate.gap < 1e-10
    for p, gains, value in (
        (solution.row_strategy, matrix, solution.value),
        (solution.column_strategy, -matrix.T, -solution.value),
    ):
        slope = -np.log(np.maximum(p, 1e-300))
        best = linprog(-slope, -gains.T, np.full(gains.shape[1], -value), np.ones((1, len(p))), [1])
        assert -best.fun <= slope @ p + 1e-6
