"""Checkpoints of completion: the factors, and where the search for the penalty has got to."""

from typing import Any

import numpy as np

from hedgerow.completion.factors import Factors, copy_table, padded_width
from hedgerow.completion.observations import Observations
from hedgerow.core.checkpoint import Slot, State, open_slot
from hedgerow.core.state import require_array


def completion_slot(data: Observations, *settings: Any) -> Slot:
    """Return the slot of a fit. Any factors are a valid start, so a summary of the data tells fits apart."""
    sides = [array for side in data.sides for array in (side.counts, side.weights)]
    return open_slot(
        "completion", lambda: (*sides, f"{data.mean:.9g}", data.value_range, data.bias_ridge, *settings)
    )


def keep(slot: Slot, factors: dict[str, Factors], **figures: Any) -> None:
    """Note some factors by name, and numbers or lists of them."""
    state = {name: np.array(value, np.float64) for name, value in figures.items()}
    for name, own in factors.items():
        parts = *own.tables, np.array(own.mean), own.spectrum
        state |= {f"{name} {at}": part for at, part in enumerate(parts)}
    slot.keep(lambda: state)


def recall(state: State, name: str, data: Observations) -> Factors:
    """Return the factors that `keep` noted under `name`."""
    rows, columns, mean, spectrum = (state[f"{name} {at}"] for at in range(4))
    for table, side in zip((rows, columns), data.sides, strict=True):  # The kernels trust these shapes.
        shape = len(side.counts), padded_width(len(spectrum))
        require_array(table, "a table of factors", (np.float32, np.float64), shape, finite=True)
    rows, columns = (copy_table(table, len(spectrum), rows.dtype) for table in (rows, columns))
    return Factors((rows, columns), float(mean), spectrum)
