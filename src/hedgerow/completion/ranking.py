"""The highest-scoring columns of each row, in memory that does not grow with rows times columns."""

import numpy as np

from hedgerow.core.blas import serial_blas
from hedgerow.core.kernel import kernel
from hedgerow.core.threads import parallel_map
from hedgerow.core.types import Array

_SCORES = 1 << 19  # Held at once by one thread.
_LEAST_ROWS = 32  # Fewer rows than this in a product do not repay reading the columns' table.
_RUN = 32  # Scores tested together against the worst one kept.


@kernel
def select_best(out: Array, scores: Array, rows: Array, starts: Array, barred: Array, kept: Array) -> None:
    """Write the columns of each row's highest scores to `out`, best first, and -1 when they run out.

    Row i may not have the columns `barred[starts[rows[i]] : starts[rows[i] + 1]]`, unless `rows[i]` is -1.
    Ties go to the earlier column. `kept` is work space, as long as a row of `out`.
    """
    last, size = out.shape[1] - 1, scores.shape[1]
    for i in range(out.shape[0]):
        line, best = scores[i], out[i]
        if rows[i] >= 0:
            for t in range(starts[rows[i]], starts[rows[i] + 1]):
                line[barred[t]] = -np.inf
        for at in range(last + 1):
            best[at], kept[at] = -1, -np.inf
        for start in range(0, size, _RUN):
            run, worst, better = line[start : start + _RUN], kept[last], False
            for j in range(run.size):
                better |= run[j] > worst
            for j in range(run.size * better):
                if run[j] > kept[last]:
                    at = last
                    while at and run[j] > kept[at - 1]:
                        best[at], kept[at] = best[at - 1], kept[at - 1]
                        at -= 1
                    best[at], kept[at] = start + j, run[j]


def best_columns(
    own: Array, table: Array, rows: Array, barred: tuple[Array, Array], count: int, threads: int
) -> Array:
    """Return, for each of `rows`, the `count` columns j with the largest own[row]·table[j], or -1 for none.

    `barred` is the CSR offsets and indices of the columns to leave out. Row -1 has only the columns' offsets.
    """
    out = np.empty((len(rows), count), np.int32)
    step = max(_LEAST_ROWS, _SCORES // len(table))

    def rank(start: int) -> None:
        batch = rows[start : start + step]
        queries = own[batch]
        queries[batch < 0] = np.arange(own.shape[1]) == 1
        scores = queries @ table.T
        select_best(out[start : start + step], scores, batch, *barred, np.empty(count, scores.dtype))

    if len(rows) <= _LEAST_ROWS:
        rank(0)
    else:
        with serial_blas():
            parallel_map(rank, range(0, len(rows), step), threads)
    return out
