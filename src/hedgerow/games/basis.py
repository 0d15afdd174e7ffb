"""The linear algebra of a basis: k rows and k columns on which each player makes the other indifferent.

With multipliers for Σp = 1 and Σq = 1, a game is the saddle point of the bordered matrix

    G = [ 0   −1ᵀ ]
        [ −1   M  ].

Every function here takes a block of M whose first k rows and columns are the basis, so that the
leading k + 1 rows and columns of G are the equalising linear system K.
"""

import numpy as np
from scipy.linalg import blas, lapack

from hedgerow.core.kernel import kernel
from hedgerow.core.types import Array

_SINGULAR = 1e-15  # The least pivot of K, against the largest.
_DEPENDENT = 1e-9  # The same for the choice of a basis.
_NEGLIGIBLE = 1e-15


class SingularBasisError(ArithmeticError):
    """The equalising system has no single solution."""


def equalise(block: Array, offset: float) -> tuple[Array, Array]:
    """Return the weights, of any sign, with which each player equalises a square block."""
    bordered, row_scales, column_scales = _bordered(block, offset)
    factors = _factor(bordered, _SINGULAR)
    weights = []
    for transpose, scales in (1, row_scales), (0, column_scales):
        target = -np.eye(1, len(bordered))[0]
        solution = lapack.dgetrs(*factors, target, trans=transpose)[0]
        target -= blas.dgemv(1.0, bordered.T, solution, trans=1 - transpose)  # One step of refinement.
        solution = (solution + lapack.dgetrs(*factors, target, trans=transpose)[0])[1:]
        solution[abs(solution) < _NEGLIGIBLE * abs(solution).max()] = 0
        solution *= scales[1:]
        weights.append(solution / solution.sum())
    return weights[0], weights[1]


def tableau_at(block: Array, offset: float, size: int, pinned: int, *, guessed: bool) -> Array:
    """Return the simplex tableau at the basis of the first `size` rows and columns.

    The first `pinned` of them get no sign constraint, and so vanish into a Schur complement. The
    tableau's rows are the block's other rows and then the unpinned basic columns; its columns likewise.
    A basis that was only `guessed` must be well clear of singular.
    """
    bordered = _bordered(block, offset)[0]
    edge, loose = size + 1, size - pinned
    height, width = block.shape[0] - size, block.shape[1] - size
    unpinned, places = np.arange(pinned + 1, edge), np.arange(-loose, 0)
    right = np.zeros((edge, 1 + width + loose), order="F")
    right[0, 0], right[:, 1 : 1 + width], right[unpinned, places] = 1, bordered[:edge, edge:], 1
    factors = _factor(bordered[:edge, :edge], _DEPENDENT if guessed else _SINGULAR)
    solved = lapack.dgetrs(*factors, right, overwrite_b=True)[0]

    tableau = np.empty((1 + height + loose, 1 + width + loose))
    tableau[0], tableau[1 + height :] = -solved[0], solved[unpinned]
    if height:
        tableau[1 : 1 + height] = blas.dgemm(-1.0, solved, bordered[edge:, :edge].T, trans_a=True).T
        tableau[1 : 1 + height, 1 : 1 + width] += bordered[edge:, edge:]
    tableau[0, 0] = 0
    tableau[0] /= abs(tableau[0]).max() or 1.0
    tableau[:, 0] /= abs(tableau[:, 0]).max() or 1.0
    return tableau


def is_regular(block: Array, offset: float) -> bool:
    """Whether the equalising system of a square block is well clear of singular."""
    try:
        _factor(_bordered(block, offset)[0], _DEPENDENT)
    except SingularBasisError:
        return False
    return True


def independent(block: Array, offset: float, p: Array, q: Array) -> tuple[Array, Array]:
    """Return the places of a largest non-singular basis within a block, preferring heavy strategies."""
    bordered = _bordered(block, offset)[0]
    rows = _spanning(bordered, p)
    columns = _spanning(bordered[np.append(0, rows + 1)].T, q)
    return rows[: len(columns)], columns[: len(rows)]


def _spanning(vectors: Array, weights: Array) -> Array:
    """Choose independent rows after the first, which is always taken, by QR with pivoting."""
    preference = np.append(1e3, np.sqrt(weights / weights.max() + 1e-4))
    factor, order = lapack.dgeqp3((vectors * preference[:, None]).T, lwork=64 * (len(vectors) + 1))[:2]
    diagonal = abs(factor.diagonal())
    chosen = order[: np.count_nonzero(diagonal > _DEPENDENT * diagonal[1])] - 2
    return chosen[chosen >= 0].astype(np.intp)


def _factor(system: Array, least_pivot: float) -> tuple[Array, Array]:
    factors, order, _ = lapack.dgetrf(system)
    pivots = abs(factors.diagonal())
    if not pivots.min() > least_pivot * pivots.max():
        raise SingularBasisError
    return factors, order


def _bordered(block: Array, offset: float) -> tuple[Array, Array, Array]:
    """Return G for the block less `offset`, with rows and columns scaled to one size, and their scales."""
    bordered = np.empty((block.shape[0] + 1, block.shape[1] + 1))
    np.subtract(block, offset, out=bordered[1:, 1:])
    bordered[0] = bordered[:, 0] = 0
    row_scales, column_scales = np.ones(bordered.shape[0]), np.ones(bordered.shape[1])
    _equilibrate(bordered, row_scales, column_scales, np.empty(len(column_scales)))
    return bordered, row_scales, column_scales


@kernel(fastmath={"reassoc", "contract"})
def _equilibrate(matrix: Array, row_scales: Array, column_scales: Array, sums: Array) -> None:
    """Fill in the border, then scale rows and columns in turn to a mean size of 1 (Sinkhorn's method)."""
    height, width = matrix.shape
    total = 0.0
    for i in range(height):
        for j in range(width):
            total += abs(matrix[i, j])
    border = -total / matrix.size if total > 0 else -1.0
    for i in range(1, height):
        matrix[i, 0] = border
    for j in range(1, width):
        matrix[0, j] = border
    for _ in range(3):
        for j in range(width):
            sums[j] = 0.0
        for i in range(height):
            row, total = matrix[i], 0.0
            for j in range(width):
                total += abs(row[j]) * column_scales[j]
            scale = row_scales[i] = width / total
            for j in range(width):
                sums[j] += abs(row[j]) * scale
        for j in range(width):
            column_scales[j] = height / sums[j]
    for i in range(height):
        row, scale = matrix[i], row_scales[i]
        for j in range(width):
            row[j] *= scale * column_scales[j]
