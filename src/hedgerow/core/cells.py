"""Read one column of any container (NumPy, pandas, Polars, Arrow) into plain arrays.

Arrow does the type inference and the hashing of text. It is imported only when a column needs it.
"""

import sys
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from hedgerow.core.errors import InputError
from hedgerow.core.types import Array

Kind: TypeAlias = Literal["number", "category", "date", "boolean"]


class CellTypeError(InputError, TypeError):
    """A cell holds an object of no usable type, which scikit-learn expects to be a `TypeError`."""


class Cells(NamedTuple):
    """A column's values, with NaN where missing. A category's are indices into `labels`, -1 where missing."""

    kind: Kind
    values: Array
    labels: Sequence[Any] = ()

    def all_missing(self) -> bool:
        return bool((self.values < 0 if self.kind == "category" else np.isnan(self.values)).all())

    def used_labels(self) -> Array:
        """Return the indices of the labels that some row has."""
        used = np.zeros(len(self.labels) + 1, bool)
        for start in range(0, len(self.values), _CHUNK):
            used[self.values[start : start + _CHUNK].astype(np.intp)] = True
            if used[:-1].all():
                break
        return np.flatnonzero(used[:-1])


_CHUNK = 1 << 14  # Rows whose indices, widened to 64 bits, stay in the cache.


def look_up(table: Array, codes: Array, out: Array) -> None:
    """Set `out` to `table[codes]`, without a temporary as long as `codes`. Code -1 takes the last entry."""
    for start in range(0, len(codes), _CHUNK):
        table.take(codes[start : start + _CHUNK], out=out[start : start + _CHUNK], mode="wrap")


def is_instance(value: Any, library: str, name: str) -> bool:
    """`isinstance` for a class of a library that may not be installed, and is never imported here."""
    return isinstance(value, getattr(sys.modules.get(library), name, ()))


def read_cells(column: Any, title: str) -> Cells:
    """Read a 1-D array, series or Arrow array. Errors call it `title`."""
    if not isinstance(column, np.ndarray):
        if is_instance(column, "pandas", "Series") or is_instance(column, "pandas", "Index"):
            column = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
        if is_instance(column, "pandas", "Categorical"):
            return Cells("category", column.codes, column.categories.tolist())
        if is_instance(column, "polars", "Series"):
            column = column.to_arrow()
        elif is_instance(column, "pandas.arrays", "SparseArray"):
            column = column.to_dense()
    if isinstance(column, np.ndarray):
        kind = column.dtype.kind
        if kind in "fiu":
            return Cells("number", column)
        if kind == "b":
            return Cells("boolean", column)
        if kind in "Mm":
            return Cells("date" if kind == "M" else "number", _days(column))
        if kind == "c":
            raise InputError(f"Complex data not supported: {title} holds complex numbers.")
        if kind in "ST":
            column = column.astype(str if kind == "S" else object)
    return _read_arrow(_to_arrow(column, title), title)


def _days(times: Array) -> Array:
    """Count days from 1970, or in a duration. The same instant gives the same float in every unit."""
    day = np.timedelta64(1, "D")
    if times.dtype.kind == "M":
        times = times - np.datetime64(0, "D")
    with np.errstate(invalid="ignore"):  # NaT becomes NaN.
        whole, rest = np.divmod(times, day)
        return whole + rest / day


def _to_arrow(column: Any, title: str) -> Any:
    import pyarrow as pa

    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        pass
    # Python objects of several types: these are fine only if all of them are numbers.
    texts = [cell for cell in column if isinstance(cell, str)]
    if texts:
        raise InputError(
            f"{title[0].upper()}{title[1:]} mixes text, such as {texts[0]!r}, with other values. "
            "Convert it to numbers, with NaN where missing, or to text."
        )
    try:
        return pa.array(np.asarray(column).astype(np.float64))
    except (TypeError, ValueError, OverflowError) as error:
        raise CellTypeError(f"Cannot use {title}: {error}.") from None


def _read_arrow(column: Any, title: str) -> Cells:
    import pyarrow as pa
    from pyarrow import types

    held = column.type
    if types.is_null(held):
        return Cells("category", np.full(len(column), -1, np.int8))
    if types.is_string(held) or types.is_large_string(held) or types.is_string_view(held):
        column = column.dictionary_encode()
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if types.is_dictionary(column.type):
        if column.dictionary.null_count:
            return _read_arrow(column.dictionary_decode(), title)
        codes = column.indices
        if codes.null_count or types.is_unsigned_integer(codes.type):
            codes = codes.cast(pa.int32()).fill_null(-1)
        return Cells("category", codes.to_numpy(), column.dictionary.to_pylist())
    if types.is_boolean(held):
        column = column.cast(pa.float32()) if column.null_count else column
        return Cells("boolean", column.to_numpy(zero_copy_only=False))
    if types.is_decimal(held):  # Through text, since the direct cast can miss the nearest float.
        column = column.cast(pa.string()).cast(pa.float64())
    elif types.is_time(held):
        column = column.cast(pa.time64("ns")).view(pa.duration("ns"))
    elif not (types.is_integer(held) or types.is_floating(held) or types.is_temporal(held)):
        raise CellTypeError(f"Cannot use {title}: it holds {held}, not numbers, text, dates or booleans.")
    values = column.to_numpy(zero_copy_only=False)
    if values.dtype == object:
        raise CellTypeError(f"Cannot use {title}: it holds {held}, which has no length in days.")
    return read_cells(values, title)
