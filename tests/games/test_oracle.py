import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from hedgerow import InputError, solve_game, solve_oracle_game

MATRIX = np.random.default_rng(0).normal(size=(40, 50))


def oracles(matrix):
    return (
        lambda row, column: matrix[row, column],
        lambda columns, weights: (matrix[:, columns] @ weights).argmax(),
        lambda rows, weights: (weights @ matrix[rows]).argmin(),
    )


@pytest.mark.parametrize("matrix", [MATRIX, np.sign(MATRIX), MATRIX * 1e-12, MATRIX[:1], np.zeros((3, 3))])
def test_it_finds_the_value_of_the_whole_game(matrix):
    solution = solve_oracle_game(*oracles(matrix), start=(0, 0), tol=0)
    bounds = solution.certificate
    assert bounds.converged
    assert solution.value == pytest.approx(solve_game(matrix).value, abs=1e-12 * np.ptp(matrix))
    assert (solution.row_strategy @ matrix[solution.row_labels]).min() >= bounds.lower
    assert (matrix[:, solution.column_labels] @ solution.column_strategy).max() <= bounds.upper
    assert "if the oracles give true best responses" in bounds.scope


def test_a_continuous_game_with_arrays_as_strategies():
    """A hider picks a point of [0, 1], and wins its squared distance from the seeker's."""
    reply = np.zeros(1)

    def seek(hiders, weights):
        reply[:] = weights @ np.array(hiders)  # The same array every time.
        return reply

    solution = solve_oracle_game(
        lambda hider, seeker: (hider[0] - seeker[0]) ** 2,
        lambda seekers, weights: [float(weights @ np.array(seekers)[:, 0] < 0.5)],
        seek,
        start=([0.3], [0.9]),
    )
    assert solution.certificate.lower <= 0.25 <= solution.certificate.upper <= 0.25 + 1e-6


def test_a_spent_budget_gives_true_bounds_and_can_be_resumed():
    value = solve_game(MATRIX).value
    with pytest.warns(ConvergenceWarning, match="iterations"):
        early = solve_oracle_game(*oracles(MATRIX), start=(0, 0), max_iter=5)
    assert early.certificate.lower <= value <= early.certificate.upper
    assert early.iterations == 5
    assert solve_oracle_game(*oracles(MATRIX), start=early).value == pytest.approx(value)


def test_an_inexact_oracle_narrows_the_scope():
    payoff, best_row, best_column = oracles(MATRIX)
    solution = solve_oracle_game(payoff, lambda *mix: best_row(*mix) % 7, best_column, start=(0, 0))
    assert solution.certificate.scope.startswith("the strategies found")


def test_a_bad_payoff_names_its_strategies():
    with pytest.raises(InputError, match="'a' against 'b' is nan"):
        solve_oracle_game(lambda *_: np.nan, min, min, start=("a", "b"))
