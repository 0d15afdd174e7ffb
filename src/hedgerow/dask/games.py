"""Games whose rows stay on the workers. Strategies, their payoffs and small blocks for pivoting travel."""

from typing import Any

import numpy as np

from hedgerow.core.errors import InputError
from hedgerow.core.types import Array
from hedgerow.dask.parts import ClusterParts, parts_of
from hedgerow.dask.session import open_session
from hedgerow.games import solve
from hedgerow.games.dense import DensePayoff, PayoffRows
from hedgerow.games.solution import GameSolution
from hedgerow.games.tables import Table, as_table
from hedgerow.streaming.parts import Part

_ROUND_TRIP = 2e6  # Nanoseconds, about, for a message to every worker and back.


def solve_game(payoff: Any, **options: Any) -> GameSolution:
    """`hedgerow.solve_game` of a dense Dask array, or of a frame, whose labels carry over."""
    with open_session(options.get("n_jobs")) as session:
        return solve.solve_game(spread_game(parts_of(session, payoff, title="payoff")), **options)


def spread_game(parts: ClusterParts) -> Table:
    """Return the game whose rows are these parts."""
    labels = list(filter(None, parts.run(_labels)))
    if not labels:
        raise InputError("The payoffs are empty: they have no rows.")
    rows, columns = [label for own, _ in labels for label in own], labels[0][1]
    payoff = DensePayoff(parts.resident(_payoff_rows, parts.starts()), (len(rows), len(columns)))
    payoff.cost += 2 * _ROUND_TRIP
    return Table(
        payoff,
        rows if len(set(rows)) == len(rows) and isinstance(rows[0], str) else range(len(rows)),
        columns,
    )


def _labels(part: Part) -> Any:
    return as_table(part.X, "payoffs")[1:] if part.rows else None


def _payoff_rows(part: Part, starts: Array) -> PayoffRows:
    values = as_table(part.X, "payoffs").values if part.rows else np.zeros(part.X.shape)
    matrix = np.require(values, np.float32 if values.dtype == np.float32 else np.float64, ["C", "A"]).view()
    matrix.flags.writeable = False
    return PayoffRows(slice(*starts[part.number : part.number + 2].tolist()), matrix)
