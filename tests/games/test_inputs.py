import tracemalloc

import array_api_strict
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from hedgerow import InputError, exploitability, solve_game
from hedgerow.games import dense, device, inputs

pytestmark = pytest.mark.filterwarnings("error")

PENALTIES = pd.DataFrame([[5, 1], [2, 4]], ["left", "right"], ["dive", "<b>stay"])


class Products:
    """All that an operator has to offer."""

    def __init__(self, matrix):
        self.shape, self.matvec, self.rmatvec = matrix.shape, matrix.dot, matrix.T.dot


def elsewhere(matrix):
    """An array that NumPy cannot read, as on a GPU."""
    return array_api_strict.asarray(matrix, device=array_api_strict.Device("device1"))


HOLDERS = {
    "column-major": np.asfortranarray,
    "float32": lambda matrix: matrix.astype(np.float32),
    "int8": lambda matrix: matrix.astype(np.int8),
    "big-endian": lambda matrix: matrix.astype(">f8"),
    "strided": lambda matrix: np.repeat(matrix, 2, axis=1)[:, ::2],
    "lists": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "csr": sparse.csr_array,
    "coo": sparse.coo_matrix,
    "LinearOperator": aslinearoperator,
    "products": Products,
    "device": elsewhere,
    "device float32": lambda matrix: elsewhere(matrix.astype(np.float32)),
    "device integers": lambda matrix: elsewhere(matrix.astype(np.int32)),
}


@pytest.fixture(scope="module")
def game(highs_value):
    rng = np.random.default_rng(0)
    matrix = rng.integers(-9, 10, (250, 280)) * (rng.random((250, 280)) < 0.15) * 1.0
    return matrix, highs_value(matrix)


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("method, tol", [("auto", 1e-10), ("pdhg", 1e-3), ("hedge", 0.05)])
def test_every_holder_gives_the_value(game, holder, method, tol, monkeypatch):
    monkeypatch.setattr(device, "_SLAB", 20_000)
    matrix, value = game
    solution = solve_game(HOLDERS[holder](matrix), method=method, tol=tol)
    p, q, bounds = (
        np.asarray(solution.row_strategy),
        np.asarray(solution.column_strategy),
        solution.certificate,
    )
    assert bounds.lower - 1e-9 <= value <= bounds.upper + 1e-9
    assert (matrix @ q).max() - (p @ matrix).min() <= bounds.gap <= 18 * tol


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_large_memory_map_is_read_in_place(tmp_path, monkeypatch, order):
    for module in dense, inputs:
        monkeypatch.setattr(module, "COPY_LIMIT", 1000)
    matrix = np.random.default_rng(0).random((1000, 1200), np.float32)
    np.save(tmp_path / "game.npy", np.asarray(matrix, order=order))
    mapped = np.load(tmp_path / "game.npy", mmap_mode="r")
    solve_game(mapped, method="pdhg", tol=0.01)
    tracemalloc.start()
    solution = solve_game(mapped, method="pdhg", tol=1e-4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.nbytes / 4
    assert (matrix @ solution.column_strategy).max() - (solution.row_strategy @ matrix).min() <= 1e-4


def test_labels_carry_over():
    solution = solve_game(PENALTIES)
    assert solution.row_strategy["right"] == pytest.approx(2 / 3)
    assert list(solution.column_strategy.index) == ["dive", "<b>stay"]
    assert solution.row_support == [("right", pytest.approx(2 / 3)), ("left", pytest.approx(1 / 3))]
    assert "right  0.666667" in repr(solution)
    assert "&lt;b&gt;stay" in solution._repr_html_()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_first_column_of_text_labels_the_rows(frame):
    solution = solve_game(frame({"kick": ["left", "right"], "dive": [5, 2], "stay": [1, 4]}))
    assert (list(solution.row_labels), list(solution.column_labels)) == (["left", "right"], ["dive", "stay"])
    assert solution.value == pytest.approx(3)


def test_strategies_are_matched_by_label():
    solution = solve_game(PENALTIES)
    assert exploitability(PENALTIES, solution.row_strategy[::-1], solution.column_strategy) < 1e-14
    assert exploitability(PENALTIES, {"left": 1}, {"dive": 1}) == pytest.approx(4)
    assert solve_game(PENALTIES[::-1], warm_start=solution).iterations == 0


def test_strategies_may_live_on_the_device():
    matrix, pure = elsewhere(PENALTIES.to_numpy()), elsewhere([1.0, 0.0])
    assert exploitability(matrix, pure, pure) == pytest.approx(4)


@pytest.mark.parametrize("holder", ["column-major", "float32", "pandas", "csr", "device"])
@pytest.mark.parametrize("entry", [np.nan, np.inf, -np.inf])
def test_a_bad_cell_is_named(game, holder, entry):
    matrix = game[0].copy()
    matrix[201, 7] = entry
    with pytest.raises(InputError, match=f"row 201, column 7 is {entry}"):
        solve_game(HOLDERS[holder](matrix))


@pytest.mark.parametrize(
    "payoff, message",
    [
        ([[1, 2], [3]], "ragged.*row 1, column 1 is missing"),
        ([[1, 2], [3, None]], "row 1, column 1 is nan"),
        ([[1, 2], ["x", 4]], "row 1, column 0 is 'x'"),
        ([[1, 1e200]], "row 0, column 1 is 1e.200"),
        ([[1j, 2]], "row 0, column 0 is 1j"),
        (np.ma.masked_equal([[1, 2]], 2), "row 0, column 1 is nan"),
        (PENALTIES.replace(4, np.nan), "row 'right', column '<b>stay' is nan"),
        (pd.DataFrame({"a": [1, 2], "b": ["3", "four"]}), "row 1, column 'b' is 'four'"),
        ([[]], "empty"),
        (np.empty((0, 3)), "empty"),
        (pd.DataFrame(), "empty"),
        ([], "rows and columns"),
        (np.ones((2, 2, 2)), "rows and columns"),
        ("game.csv", "got a str"),
        (LinearOperator((2, 2), lambda q: q), "rmatvec"),
        (LinearOperator((2, 2), lambda q: q * np.nan, lambda p: p * np.nan), "gave nan"),
        (LinearOperator((2, 2), lambda q: q, lambda p: 3 * p), "not the transpose"),
    ],
)
def test_bad_payoffs_are_explained(payoff, message):
    with pytest.raises(InputError, match=message):
        solve_game(payoff)
