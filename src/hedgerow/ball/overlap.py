"""Products and distances between sparse rows, from the cells that they share."""

import numpy as np

from hedgerow.ball.rows import Matrix
from hedgerow.core.kernel import kernel
from hedgerow.core.types import Array


def overlaps(rows: Matrix, columns: Matrix, manhattan: bool = False) -> Array:
    """Return x·s for each row x of a CSR matrix and each row s of a CSC matrix.

    With `manhattan`, return (‖x‖₁ + ‖s‖₁ − ‖x − s‖₁)/2, which is to the L1 distance what x·s is to the square
    of the Euclidean one: the sum of min(|x_j|, |s_j|) where the signs agree.
    """
    out = np.zeros((rows.shape[0], columns.shape[0]))
    _accumulate(*_parts(rows), *_parts(columns), manhattan, out)
    return out


def _parts(matrix: Matrix) -> list[Array]:
    """Give the kernel one signature."""
    types = (np.float64, np.int32, np.int64)
    parts = (matrix.data, matrix.indices, matrix.indptr)
    return [np.require(part, dtype, ["C", "W"]) for part, dtype in zip(parts, types, strict=True)]


@kernel
def _accumulate(
    values: Array,
    columns: Array,
    starts: Array,
    others: Array,
    places: Array,
    tops: Array,
    manhattan: bool,
    out: Array,
) -> None:
    for i in range(len(out)):
        cells = out[i]
        for k in range(starts[i], starts[i + 1]):
            x, top, bottom = values[k], tops[columns[k]], tops[columns[k] + 1]
            column, their_places = others[top:bottom], places[top:bottom]
            if manhattan:
                size, sign = abs(x), np.sign(x)
                for t in range(len(column)):
                    cells[np.uint32(their_places[t])] += min(size, max(sign * column[t], 0.0))
            else:
                for t in range(len(column)):
                    cells[np.uint32(their_places[t])] += x * column[t]
