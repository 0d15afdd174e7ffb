"""The dual simplex method on a dense tableau, with exact steepest-edge pricing.

A tableau T stands for max over x ≥ 0 of min over y ≥ 0 of (1, x)ᵀ T (1, y). The point x = y = 0
solves it once T[1:, 0] ≤ 0 and T[0, 1:] ≥ 0, and a pivot exchanges a row's variable for a column's.
The players trade places in −Tᵀ, so one method serves as both the dual and the primal simplex.
"""

import numpy as np

from hedgerow.core.budget import Budget
from hedgerow.core.kernel import kernel, subkernel
from hedgerow.core.types import Array

_FEASIBLE = 1e-14  # A violation that passes, against first-row and first-column entries of size 1.
_SMALLEST_PIVOT = 1e-10  # As a share of its row's norm.
_PERTURBATIONS = (1e-6, 1e-9, 1e-12, 1e-15, 0.0, 0.0)
_ENTRIES_A_CALL = 1 << 27  # Python regains control this often, for `max_time` and Ctrl-C.
_NOISE = np.random.default_rng(0).uniform(1, 2, 4099)


def optimise(tableau: Array, most_pivots: int, budget: Budget) -> tuple[Array, int]:
    """Pivot towards a solution, overwriting `tableau`.

    Returns a mask of the rows and then the columns whose variables changed sides, and the count of pivots.
    """
    height, width = tableau.shape
    labels = np.arange(height + width)
    own, other = labels[:height], labels[height:]
    pivots = 0
    for perturbation in _PERTURBATIONS:
        if tableau[1:, 0].max() > _FEASIBLE:
            # Any start will do with made-up costs of the right sign, and noise in them breaks ties. What
            # they leave wrong in the true costs is the other player's to mend, with less noise.
            costs = abs(tableau[0]) + perturbation * np.resize(_NOISE, len(other))
            norms, lead = np.empty(len(own)), np.empty(len(other))
            done = chunk = 0
            while done == chunk and pivots < most_pivots and not budget.expired:
                chunk = min(most_pivots - pivots, 1 + _ENTRIES_A_CALL // tableau.size)
                done = _dual_simplex(tableau, costs, own, other, norms, lead, chunk)
                pivots += done
        if tableau[0, 1:].min() >= -_FEASIBLE or pivots >= most_pivots:
            break
        tableau, own, other = np.negative(tableau.T, order="C"), other, own
    moved = np.zeros(height + width, bool)
    moved[labels] = (labels < height) != (np.arange(height + width) < height)
    return np.delete(moved, [0, height]), pivots


@kernel(fastmath={"reassoc", "contract"})
def _dual_simplex(
    tableau: Array, costs: Array, rows: Array, columns: Array, norms: Array, lead: Array, limit: int
) -> int:
    """Pivot until no row is violated, keeping `costs` ≥ 0. Returns the count of pivots.

    `rows` and `columns` label the variables; `norms` and `lead` are scratch.
    """
    for i in range(len(tableau)):
        row, norm = tableau[i], 0.0
        for j in range(len(row)):
            norm += row[j] * row[j]
        norms[i] = norm
    pivots = 0
    while pivots < limit:
        leaving, steepest = 0, 0.0
        for i in range(1, len(tableau)):
            violation = tableau[i, 0]
            if violation > _FEASIBLE and violation * violation > steepest * (1 + norms[i]):
                leaving, steepest = i, violation * violation / (1 + norms[i])
        if leaving == 0:
            break
        entering = _ratio_test(tableau[leaving], costs, _SMALLEST_PIVOT * np.sqrt(1 + norms[leaving]))
        if entering == 0:
            norms[leaving] = np.inf  # Nothing can mend this row for now.
            continue
        _pivot(tableau, costs, norms, lead, leaving, entering)
        rows[leaving], columns[entering] = columns[entering], rows[leaving]
        pivots += 1
    return pivots


@subkernel
def _ratio_test(row: Array, costs: Array, smallest: float) -> int:
    """Harris's rule: of the columns whose cost reaches 0 first, give or take rounding, the largest entry."""
    reach = np.inf
    for j in range(1, len(row)):
        if (row[j] < -smallest) & (costs[j] + _FEASIBLE < -row[j] * reach):
            reach = (costs[j] + _FEASIBLE) / -row[j]
    entering = 0
    for j in range(1, len(row)):
        if (-row[j] > smallest) & (costs[j] <= -row[j] * reach):
            entering, smallest = j, -row[j]
    return entering


@subkernel(fastmath={"reassoc", "contract"})
def _pivot(tableau: Array, costs: Array, norms: Array, lead: Array, leaving: int, entering: int) -> None:
    """`lead` takes a copy of the pivot row: read from the tableau, it would keep the loops scalar."""
    row = tableau[leaving]
    inverse = 1 / row[entering]
    row[entering] = 1.0
    cost, costs[entering] = costs[entering], 0.0
    norm = 0.0
    for j in range(len(lead)):
        row[j] = lead[j] = row[j] * inverse
        norm += lead[j] * lead[j]
        costs[j] = max(costs[j] - cost * lead[j], 0.0)
    norms[leaving] = norm
    for i in range(len(tableau)):
        row = tableau[i]
        factor = row[entering]
        if i != leaving and factor != 0:
            row[entering] = norm = 0.0
            for j in range(len(row)):
                row[j] -= factor * lead[j]
                norm += row[j] * row[j]
            norms[i] = norm
