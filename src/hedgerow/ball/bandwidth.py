"""The kernel's rate, `gamma`, chosen from the data.

A narrow kernel follows the data's shape, holes included. But a row can hold a weight of 1/(νn), and once
that exceeds the kernel sum at the boundary, even a lone far row buys its way into the ball. So the kernel
is the narrowest under which the data fill few enough cells, of the kernel's size, for νn rows to outline.
"""

import math

import numpy as np

from hedgerow.ball.embedding import FAR, column_statistics
from hedgerow.ball.kernels import Exponential
from hedgerow.ball.rows import Picked, RowBlock
from hedgerow.core.blocks import Blocks
from hedgerow.core.errors import InputError

WIDEST, _NARROWEST = 0.5, 8.0  # Rates, as multiples of the plain one.
_CELLS_PER_ROW = 0.27  # Cells allowed for each row that may stay outside.
_MOST_CELLS = 75.0  # The solver's work grows as the square of this.
_PILOT = 1000


def plain_rate(blocks: Blocks[RowBlock], manhattan: bool) -> float:
    """Return 1 over the sum of the coordinates' variances or, with `manhattan`, standard deviations."""
    deviation = column_statistics(blocks).deviation
    spread = float(deviation.sum() if manhattan else deviation @ deviation)
    if deviation.any() and spread < FAR**-2:
        raise InputError("The values of X are so small that their squares vanish. Use standardize=True.")
    return 1 / spread if spread else 1.0


def sharpness(blocks: Blocks[RowBlock], plain: Exponential, nu: float, threads: int) -> float:
    """Return the multiple of the `plain` kernel's rate to use."""
    masses, copies, divisors = zip(*blocks.run(RowBlock.totals), strict=True)
    allowed = min(_CELLS_PER_ROW * nu * sum(copies) / math.gcd(*divisors), _MOST_CELLS)
    if allowed <= 1:
        return WIDEST
    pilot = Picked.join(blocks.run(_pilot, sum(masses) / _PILOT))
    shares = pilot.values / pilot.values.sum()

    def log_cells(multiple: float) -> float:
        """A row's kernel sum is the share of the data in its cell, so the mean reciprocal counts cells."""
        kernel = Exponential(multiple * plain.gamma, plain.manhattan)
        return math.log(shares @ (1 / kernel.rough_sums(pilot.rows, pilot.rows, shares, threads)[0]))

    multiples, counts = [WIDEST], [log_cells(WIDEST)]
    while counts[-1] < math.log(allowed) and multiples[-1] < _NARROWEST:
        multiples.append(2 * multiples[-1])
        counts.append(log_cells(multiples[-1]))
    return round(math.exp(np.interp(math.log(allowed), counts, np.log(multiples))), 2)


def _pilot(block: RowBlock, step: float) -> Picked:
    """Draw a row for about every `step` of mass, with the mass that it then stands for."""
    positions = np.flatnonzero(block.draws * step < block.mass)
    return Picked(block.start + positions, block.rows[positions], np.maximum(block.mass[positions], step))
