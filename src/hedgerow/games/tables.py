"""A user's table of numbers as one array and its labels, and results labelled in the same way."""

import re
import sys
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from hedgerow.core.cells import is_instance, read_cells
from hedgerow.core.device import to_host
from hedgerow.core.errors import InputError
from hedgerow.core.frames import Frame, as_frame
from hedgerow.core.types import Array

_NUMBER = re.compile(r"[-+.\deE ]+")


class Table(NamedTuple):
    """A 2-D array and its labels, which are ranges where none were given. Missing cells are NaN."""

    values: Any
    rows: Sequence[Any]
    columns: Sequence[Any]

    def cell(self, row: int, column: int) -> str:
        """Name a cell for a message."""
        return f"row {plain(self.rows[row])!r}, column {plain(self.columns[column])!r}"


def plain(label: Any) -> Any:
    """Return a NumPy scalar as Python's own."""
    return label.item() if isinstance(label, np.generic) else label


def unlabelled(values: Any) -> Table:
    return Table(values, range(values.shape[0]), range(values.shape[1]))


def as_table(data: Any, title: str) -> Table:
    """Read an array, nested lists or a frame, whose first column may hold the labels of the rows."""
    if isinstance(data, Table):
        return data
    if (frame := as_frame(data)) is not None:
        return _from_frame(frame, title)
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    try:
        values = np.asarray(to_host(data))
    except ValueError:
        raise InputError(_ragged(data, title)) from None
    if values.ndim != 2:
        found = f"the shape {values.shape}" if values.ndim else f"a {type(data).__name__}"
        raise InputError(f"The {title} must be a table with rows and columns; got {found}.")
    if values.dtype.kind not in "fiub":
        values = _from_objects(unlabelled(np.asarray(data, dtype=object)), title)
    return unlabelled(values)


def _ragged(rows: Any, title: str) -> str:
    lengths = [len(row) if hasattr(row, "__len__") else 1 for row in rows]
    for row, length in enumerate(lengths):
        if length != lengths[0]:
            return (
                f"The {title} are ragged: row {row} has {length} entries and row 0 has {lengths[0]}, "
                f"so the cell in row {row if length < lengths[0] else 0}, "
                f"column {min(length, lengths[0])} is missing."
            )
    return f"The {title} must be a table with one number in each cell."


def _from_objects(table: Table, title: str) -> Array:
    values = np.empty(table.values.shape)
    for (row, column), cell in np.ndenumerate(table.values):
        try:
            if isinstance(cell, str | bytes | complex):
                raise TypeError
            values[row, column] = np.nan if cell is None else float(cell)
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"The {title} must be numbers; {table.cell(row, column)} is {cell!r}.") from None
    return values


def _from_frame(frame: Frame, title: str) -> Table:
    data = frame.frame
    indexed = is_instance(data, "pandas", "DataFrame")
    rows, columns = (data.index, data.columns) if indexed else (range(frame.rows), frame.names or ())
    if (values := frame.matrix()) is not None:
        return Table(values, rows, columns)
    cells = [
        read_cells(column, f"column {name!r}")
        for name, column in zip(columns, frame.columns(range(frame.width)), strict=True)
    ]
    if len(cells) > 1 and cells[0].kind == "category" and (cells[0].values >= 0).all():
        first, cells, columns = cells[0], cells[1:], columns[1:]
        rows = [first.labels[code] for code in first.values]
        if indexed:
            rows = sys.modules["pandas"].Index(rows, name=data.columns[0])
    table = Table(np.full((len(cells), frame.rows), np.nan).T, rows, columns)
    for place, column in enumerate(cells):
        if column.kind in ("number", "boolean"):
            table.values[:, place] = column.values
        elif column.kind == "date":
            raise InputError(f"The {title} must be numbers; column {columns[place]!r} holds dates.")
        elif not column.all_missing():
            # In a column that one typing error turned into text, name that cell.
            words = [not _NUMBER.fullmatch(str(label)) for label in column.labels]
            row = int(np.argmax(np.append(np.add(words, 1), 0)[column.values]))
            text = column.labels[column.values[row]]
            raise InputError(f"The {title} must be numbers; {table.cell(row, place)} is {text!r}.")
    return table


def as_vector(data: Any, labels: Sequence[Any], title: str, absent: float) -> Array:
    """Return one float for each label. A dict, or a Series where there are labels, is matched by label.

    Labels that it leaves out get `absent`.
    """
    keyed = isinstance(data, dict)
    if is_instance(data, "pandas", "Series") and not isinstance(labels, range):
        keyed = list(data.index) != list(labels)
    if keyed:
        data = _by_label(data, labels, title, absent)
    try:
        vector = np.asarray(to_host(data), np.float64)
    except (TypeError, ValueError):
        raise InputError(f"The {title} must be numbers.") from None
    if vector.shape != (len(labels),):
        raise InputError(f"The {title} must be {len(labels)} numbers; got the shape {vector.shape}.")
    return vector


def _by_label(data: Any, labels: Sequence[Any], title: str, absent: float) -> list[Any]:
    given = list(data.items())
    values: list[Any] = [absent] * len(labels)
    for place, (_, value) in zip(positions_of([key for key, _ in given], labels, title), given, strict=True):
        values[place] = value
    return values


def positions_of(wanted: Sequence[Any], labels: Sequence[Any], title: str) -> list[int]:
    """Return where each of the `wanted` labels stands among `labels`."""
    places = {label: place for place, label in enumerate(labels)}
    if len(places) < len(labels) or len(set(wanted)) < len(wanted):
        raise InputError(f"The {title} cannot be matched by label, since labels repeat.")
    for label in wanted:
        if label not in places:
            known = ", ".join(repr(plain(name)) for name in labels[:5]) + ", ..." * (len(labels) > 5)
            raise InputError(f"{plain(label)!r} in the {title} is not one of {known}.")
    return [places[label] for label in wanted]


def as_distribution(data: Any, labels: Sequence[Any], title: str) -> Array:
    """Return weights that sum to 1, in proportion to the given ones."""
    weights = as_vector(data, labels, title, absent=0.0)
    # Other solvers' strategies often have entries just under 0.
    bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= -1e-9 * abs(np.nan_to_num(weights)).max())))
    if len(bad):
        label, weight = plain(labels[bad[0]]), weights[bad[0]]
        raise InputError(f"The {title} must be finite and not negative; {label!r} has {weight}.")
    if not weights.any():
        raise InputError(f"The {title} must not be 0 throughout.")
    weights = np.maximum(weights / weights.max(), 0)
    return weights / weights.sum()


def labelled(values: Array, rows: Sequence[Any], columns: Sequence[Any] = ()) -> Any:
    """Return a pandas Series or DataFrame if the labels came from pandas, and else the array."""
    if not is_instance(rows, "pandas", "Index"):
        return values
    pandas = sys.modules["pandas"]
    if values.ndim == 1:
        return pandas.Series(values, rows, copy=False)
    return pandas.DataFrame(values, rows, columns, copy=False)


def check_number(name: str, value: Any, low: float, high: float, wanted: str) -> float:
    """Return an option as a float, if it lies in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"{name} must be {wanted}; got {value!r}.")
    return float(value)


def check_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
