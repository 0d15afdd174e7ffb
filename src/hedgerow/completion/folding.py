"""Fit new rows to fixed column factors. Each row is a ridge regression that no other row affects."""

import numpy as np

from hedgerow.completion.descent import refit_block
from hedgerow.completion.factors import OFFSETS, blank_table
from hedgerow.completion.observations import CellBlock
from hedgerow.core.blocks import ThreadBlocks
from hedgerow.core.types import Array

_ACCURACY = 1e-14  # The share of its squared gradient that a row is left with.


def fold_rows(
    block: CellBlock,
    table: Array,
    terms: Array,
    weights: Array,
    mean: float,
    scale: float,
    threads: int,
) -> Array:
    """Return the table of rows with these cells, given the columns' and the terms of `refit_rows`."""
    rows = blank_table(0, weights.size, table.shape[1] - OFFSETS, table.dtype)
    blocks = ThreadBlocks(block.split(threads), threads)
    fitted = blocks.run(refit_block, (rows, table), mean, scale, "all", weights, terms, _ACCURACY, 1.0)
    return np.concatenate([result[0] for result in fitted], out=rows)
