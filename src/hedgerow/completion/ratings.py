"""Read observations in each form that users hold them: pairs with values, a sparse matrix, a wide table."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hedgerow.completion.ids import Ids, as_column, factorize, id_array
from hedgerow.completion.observations import Cells
from hedgerow.core.cells import is_instance, read_cells
from hedgerow.core.errors import InputError
from hedgerow.core.frames import as_frame
from hedgerow.core.schema import Schema, listing
from hedgerow.core.threads import parallel_map
from hedgerow.core.types import Array

TITLES = ("row ids", "column ids")
_LARGEST = 1e140  # Beyond this, or under its inverse, a sum of squares leaves the range of float64.
_CHUNK = 1 << 16
_SEQUENCES = (list, tuple, np.ndarray)


class Ratings(NamedTuple):
    """The cells, the ids of their rows and columns, and the names of the id columns in a frame."""

    cells: Cells
    ids: tuple[Ids, Ids]
    names: tuple[str, ...] | None = None


def read_ratings(X: Any, y: Any, threads: int, names: tuple[str, ...] | None = None) -> Ratings:
    """Read the arguments of `fit`. A NaN is no observation."""
    if sparse.issparse(X):
        if y is not None:
            raise InputError("A sparse matrix holds its own values, so y must be None.")
        ratings = _from_sparse(X)
    else:
        ratings = _from_wide(X) if y is None else read_pair_values(X, y, threads, names)
    if not ratings.cells.count:
        raise InputError("No value is observed: every one is missing.")
    return ratings


def read_pair_values(X: Any, y: Any, threads: int, names: tuple[str, ...] | None) -> Ratings:
    """Read two columns of ids and their values, which may all be missing."""
    columns, names = read_pairs(X, names)
    values = read_values(y)
    if len(values) != len(columns[0]):
        raise InputError(f"X has {len(columns[0]):,} rows, but y has {len(values):,}.")
    if not len(values):
        raise InputError("X has no rows, so there is nothing to complete.")
    threads = threads if len(values) > _CHUNK else 1
    rows, others = parallel_map(lambda side: factorize(columns[side], TITLES[side]), (0, 1), threads)
    cells = observed_cells(rows[1], others[1], values, (len(rows[0]), len(others[0])))
    return Ratings(cells, (Ids(rows[0]), Ids(others[0])), names)


def read_pairs(X: Any, names: tuple[str, ...] | None) -> tuple[list[Any], tuple[str, ...] | None]:
    """Return the two columns of ids, and their names. A frame is matched by `names` if there are any."""
    frame = None if type(X) is np.ndarray else as_frame(X)
    if frame is not None:
        if names is not None and frame.names is not None:
            if missing := [name for name in names if name not in frame.names]:
                raise InputError(f"Columns that the model was fitted on are missing: {listing(missing)}.")
            positions = [frame.names.index(name) for name in names]
            return [as_column(column) for column in frame.columns(positions)], names
        if frame.width == 2:
            distinct = frame.names if len(set(frame.names or ())) == 2 else None
            return [as_column(column) for column in frame.columns((0, 1))], distinct
    elif isinstance(X, np.ndarray):
        if X.ndim == 2 and X.shape[1] == 2:
            return list(np.asarray(X).T), None
    elif isinstance(X, list | tuple) and all(isinstance(pair, _SEQUENCES) and len(pair) == 2 for pair in X):
        # NumPy would turn the numbers beside text into text.
        return [as_column([pair[side] for pair in X]) for side in (0, 1)], None
    shape = f" of shape {X.shape}" if hasattr(X, "shape") else ""
    raise InputError(f"X must have two columns, of row ids and column ids; got a {type(X).__name__}{shape}.")


def read_values(y: Any) -> Array:
    """Return `y` as a flat array of numbers, with NaN where one is missing."""
    frame = as_frame(y)
    if frame is not None and frame.width == 1:
        y = frame.columns([0])[0]
    elif frame is not None or not hasattr(y, "to_numpy"):
        y = np.ma.filled(y.astype(float), np.nan) if np.ma.isMaskedArray(y) else np.asarray(y)
        if y.ndim == 0 or y.shape[1:] not in ((), (1,)):
            raise InputError(f"y should be a 1d array, with one value a row; got the shape {y.shape}.")
        y = y.reshape(-1)
    cells = read_cells(y, "y")
    if cells.kind in ("number", "boolean"):
        return cells.values
    if cells.all_missing():
        return np.full(len(cells.values), np.nan)
    held = f"text or categories, such as {cells.labels[0]!r}" if cells.labels else "dates"
    raise InputError(f"y must hold numbers, but holds {held}.")


def _from_sparse(X: Any) -> Ratings:
    if X.ndim != 2 or X.dtype.kind == "c" or max(X.shape) >= 2**31:
        raise InputError(f"X must be a real matrix with under 2³¹ rows and columns; got {X!r}.")
    entries = X.tocoo(copy=False)  # Keeps stored zeros, and does not add up repeats.
    rows, columns = (np.ascontiguousarray(index, np.int32) for index in (entries.row, entries.col))
    cells = observed_cells(rows, columns, entries.data, X.shape)
    return Ratings(cells, (Ids(np.arange(X.shape[0])), Ids(np.arange(X.shape[1]))))


def _from_wide(X: Any) -> Ratings:
    schema, table = Schema.learn_and_encode(X)
    words = [column.name for column in schema.special.values() if column.levels or column.kind == "date"]
    if words or (schema.width <= 4 and not np.isnan(table[:, :2]).any()):
        fault = f"has text in {listing(words)}" if words else "looks like a list of ids and values"
        raise InputError(
            f"Without y, X must be the matrix itself, but it {fault}. Call fit(X, y) with two columns of "
            "ids and their values, or pass a sparse matrix."
        )
    labels = [np.arange(len(table)), id_array(list(schema.names or range(schema.width)))]
    if is_instance(X, "pandas", "DataFrame"):
        for side, index in enumerate((X.index, X.columns)):
            distinct, codes = factorize(as_column(index), TITLES[side])
            if len(distinct) < len(codes):
                raise InputError(f"The table's {TITLES[side]} are not unique.")
            labels[side] = distinct[codes]
    cells = Cells.from_table(table)
    return Ratings(
        observed_cells(cells.rows, cells.columns, cells.values, cells.shape), (Ids(labels[0]), Ids(labels[1]))
    )


def observed_cells(rows: Array, columns: Array, values: Array, shape: tuple[int, int]) -> Cells:
    """Drop the NaN, refuse what cannot be squared, and store the values in float32 if that is exact."""
    values = _narrowed(values)
    if values.size and np.isnan(values.min()):
        seen = ~np.isnan(values)
        rows, columns, values = rows[seen], columns[seen], values[seen]
    largest = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    if largest and not 1 / _LARGEST <= largest <= _LARGEST:
        raise InputError(
            f"The values reach {largest:g} in size. They must be finite, and the largest must lie between "
            f"{1 / _LARGEST:g} and {_LARGEST:g}. Use NaN for a missing value."
        )
    return Cells(rows, columns, values, shape)


def _narrowed(values: Array) -> Array:
    if values.dtype == np.float32:
        return np.ascontiguousarray(values)
    narrow = np.empty(values.size, np.float32)
    with np.errstate(over="ignore"):
        for start in range(0, values.size, _CHUNK):
            chunk = slice(start, start + _CHUNK)
            narrow[chunk] = values[chunk]
            if not ((narrow[chunk] == values[chunk]) | np.isnan(narrow[chunk])).all():
                return np.ascontiguousarray(values, np.float64)
    return narrow
