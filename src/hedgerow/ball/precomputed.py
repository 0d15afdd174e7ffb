"""SVDD on a kernel matrix that the user supplies."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg

from hedgerow.ball.fitting import Fit, Options, fit_rows
from hedgerow.ball.kernels import Precomputed
from hedgerow.ball.rows import Matrix, chunks, dense
from hedgerow.ball.table import TableBlock, prepare
from hedgerow.core.blocks import ThreadBlocks
from hedgerow.core.budget import Budget
from hedgerow.core.errors import InputError
from hedgerow.core.targets import check_numbers
from hedgerow.core.types import Array

_TESTED = 1500  # Rows whose matrix is factorised, at a cubic cost.
_SLACK = 1e-6  # Relative to the diagonal. It lets through a matrix that was once float32.
_TILE = 256


def fit_matrix(matrix: Matrix, weights: Array | None, options: Options, budget: Budget, threads: int) -> Fit:
    """Fit a kernel matrix. The result has no kernel, and its support rows have no coordinates."""
    gram, count = dense(matrix), matrix.shape[0]
    if gram.shape != (count, count):
        raise InputError(f"A precomputed kernel must be a square matrix; got the shape {gram.shape}.")
    _require_symmetric(gram)
    _require_definite(gram, np.arange(count))
    table = ThreadBlocks([TableBlock(np.arange(count), weights, 0, threads)], 1)
    blocks, rows = prepare(table, 1, options.max_samples, options.seed)
    fit = fit_rows(blocks, rows, Precomputed(gram), options, budget, threads)
    if count > _TESTED:
        _require_definite(gram, fit.support)
        scope = (
            f"{fit.certificate.scope}, if the whole matrix is positive semi-definite, as the parts tested are"
        )
        fit = fit._replace(certificate=replace(fit.certificate, scope=scope))
    return fit._replace(kernel=None, support_vectors=np.empty((len(fit.support), 0)))


def shared_diagonal(matrix: Matrix) -> float | None:
    """Return k(x, x) if it is the same for all rows."""
    diagonal = matrix.diagonal()
    return float(diagonal.max()) if np.ptp(diagonal) <= _SLACK * diagonal.max() else None


def matrix_scores(matrix: Matrix, diagonal: Any, support: Array, weights: Array, norm: float) -> Array:
    """Score rows from their kernel values against the training rows, and against themselves."""
    if diagonal is None:
        raise InputError(
            "This precomputed kernel's diagonal varies, so a row's distance needs k(x, x) too. "
            "Pass it for each row as `diagonal`."
        )
    if not np.isscalar(diagonal):
        diagonal = check_numbers(diagonal, matrix.shape[0], "diagonal")
    scores = 2 * (matrix[:, support] @ weights) - diagonal - norm
    if not np.isfinite(scores).all():
        raise InputError("A precomputed kernel must not hold NaN or infinity.")
    return scores


def _require_symmetric(gram: Array) -> None:
    allowed, tiles = _SLACK * np.abs(gram.diagonal()).max(), chunks(len(gram), _TILE)
    for at, rows in enumerate(tiles):
        for columns in tiles[at:]:
            skew = np.abs(gram[rows, columns] - gram[columns, rows].T).max()
            if np.isnan(skew) or np.isnan(allowed):
                raise InputError("A precomputed kernel must not hold NaN or infinity.")
            if skew > allowed:
                raise InputError("The precomputed kernel is not symmetric, so not positive semi-definite.")


def _require_definite(gram: Array, rows: Array) -> None:
    rows = rows[:: -(-len(rows) // _TESTED)]
    part = gram[np.ix_(rows, rows)].astype(np.float64, copy=False)
    part[np.diag_indices(len(rows))] += _SLACK * np.sqrt(len(rows)) * part.diagonal().max() + 1e-300
    if gram.diagonal().min() < 0 or linalg.lapack.dpotrf(part.T, overwrite_a=True, clean=False)[1]:
        raise InputError(
            "The precomputed kernel is not positive semi-definite, so it has no feature space. "
            "If it holds distances D, pass similarities such as exp(-gamma * D**2)."
        )
