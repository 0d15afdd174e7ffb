"""Keys for categories with more levels than a byte holds.

Such levels are ranked by the labels of their rows, and the column is then split like a number. A row's own
label would leak into that rank, and make a column of noise look perfect, so training rows can take their
keys from the other folds instead.
"""

import numpy as np
from scipy import sparse

from hedgerow.core.draws import mix
from hedgerow.core.kernel import kernel
from hedgerow.core.types import Array

FOLDS = 10
_PRIOR_ROWS = 2.0  # Each level is shrunk as if it had this many more rows of the overall mix.
_GRADES = 255


def ranked_keys(codes: Array, levels: int, labels: Array, weights: Array | None) -> Array:
    """Return each level's key, from 1 to 255. `codes` is a column of level numbers, NaN where missing."""
    known = codes >= 0
    weights = np.ones(len(codes)) if weights is None else weights
    prior = np.bincount(labels, weights, minlength=2) / weights.sum()
    classes = len(prior)
    table = sparse.csr_array(
        (weights[known], (codes[known].astype(np.intp), labels[known])), (levels, classes)
    )
    mass = table.sum(axis=1)
    extra = _PRIOR_ROWS * weights[weights > 0].min()
    if classes == 2:
        share = (table[:, [1]].toarray()[:, 0] + extra * prior[1]) / (mass + extra)
        # Half the keys lie on each side of the prior, however rare a class is.
        position = np.interp(share, [0, prior[1], 1], [0, 0.5, 1])
    else:  # Group the levels by the class that they favour, then by how much.
        owner = np.repeat(np.arange(levels), np.diff(table.indptr))
        table.data = (table.data - mass[owner] * prior[table.indices]) / (mass[owner] + extra)
        position = (table.argmax(axis=1) + table.max(axis=1).toarray().ravel()) / classes
    return (1 + np.clip(position * _GRADES, 0, _GRADES - 1)).astype(np.uint8)


def cross_fitted_keys(codes: Array, levels: int, labels: Array, weights: Array | None, seed: int) -> Array:
    """Return each row's key, as ranked without the row's own fold."""
    folds = row_folds(seed, 0, len(codes))
    weights = np.ones(len(codes)) if weights is None else weights
    return keys_from_folds(keys_by_fold(codes, levels, labels, weights, folds), codes, folds)


def keys_by_fold(codes: Array, levels: int, labels: Array, weights: Array, folds: Array) -> Array:
    """Return a row of `ranked_keys` for each fold, ranked without it."""
    others = (np.where(folds == fold, 0.0, weights) for fold in range(FOLDS))
    return np.array([ranked_keys(codes, levels, labels, each if each.any() else weights) for each in others])


def keys_from_folds(table: Array, codes: Array, folds: Array) -> Array:
    """Return each row's key in the table of `keys_by_fold`."""
    known = codes >= 0
    return table[folds, np.where(known, codes, 0).astype(np.intp)] * known


def row_folds(seed: int, first: int, count: int) -> Array:
    """Return the folds of `count` rows, from row number `first` on."""
    folds = np.empty(count, np.uint8)
    _draw_folds(seed, first, folds)
    return folds


@kernel
def _draw_folds(seed: int, first: int, folds: Array) -> None:
    for row in range(len(folds)):
        folds[row] = mix(~seed, first + row) % FOLDS
