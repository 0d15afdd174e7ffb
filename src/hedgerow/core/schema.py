"""The columns that a model was fitted on, and the one way from a user's table to a float matrix.

An estimator calls two functions:

    def fit(self, X, y):
        matrix = learn_columns(self, X)  # Sets schema_, n_features_in_ and feature_names_in_.

    def predict(self, X):
        matrix = encode_columns(self, X)  # Raises NotFittedError before a fit.

The matrix is float32 or float64, contiguous in C or Fortran order, and may be the user's own memory:
never write to it, and expect it to be flagged read-only at times. Sparse input gives a `csr_array`
with sorted indices and no repeats. A category becomes the index of its level, or -1 if it is unseen;
a date becomes days since 1970 in UTC; a boolean becomes 0 or 1; a missing cell becomes NaN.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from hedgerow.core.cells import Cells, Kind, look_up, read_cells
from hedgerow.core.errors import InputError
from hedgerow.core.frames import Frame, as_frame
from hedgerow.core.threads import parallel_map, thread_count
from hedgerow.core.types import Array

UNSEEN = -1
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_EXACT_IN_FLOAT32 = 1 << 24
_SCAN = 1 << 18  # Cells searched for infinities at a time.
_THREADED_ROWS = 20_000
_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, np.int32, np.int16, np.int8, np.uint8})
_PLURALS = {"number": "numbers", "category": "categories", "date": "dates", "boolean": "booleans"}


@dataclass(frozen=True)
class Column:
    """A column's name and kind. A category's `levels` are the texts seen in the fit, in code point order."""

    name: str
    kind: Kind = "number"
    levels: tuple[str, ...] = ()

    @cached_property
    def index(self) -> dict[str, int]:
        """The position of each level."""
        return {level: position for position, level in enumerate(self.levels)}


@dataclass(frozen=True)
class Schema:
    """The fitted columns. `names` is None after a fit on an array.

    `special` holds only the columns that are not numbers, by position, so that a sparse matrix with
    millions of columns costs nothing.
    """

    width: int
    names: tuple[str, ...] | None
    special: dict[int, Column]

    @classmethod
    def learn(cls, X: Any) -> Self:
        """Learn the columns of `X`. To encode it too, `learn_and_encode` reads it only once."""
        return cls._learn(_open(X), 1)[0]

    @classmethod
    def learn_and_encode(cls, X: Any, check_finite: bool = True, n_jobs: int | None = 1) -> tuple[Self, Any]:
        """Return the schema of `X`, and `X` encoded by it."""
        source = _open(X)
        schema, cells = cls._learn(source, n_jobs)
        if cells is None:
            return schema, schema.encode(
                source.matrix() if isinstance(source, Frame) else source, check_finite
            )
        matrix = schema._fill(cells, n_jobs)
        if check_finite:
            schema.refuse_infinite(matrix)
        return schema, matrix

    @classmethod
    def _learn(cls, source: Any, n_jobs: int | None) -> tuple[Self, list[Cells] | None]:
        frame = source if isinstance(source, Frame) else None
        width, names = (frame.width, frame.names) if frame else (source.shape[1], None)
        if names is not None:
            _refuse_repeats(names, names)
        plain = cls(width, names, {})
        if frame.matrix() is not None if frame else sparse.issparse(source) or source.dtype.kind in "fiu":
            return plain, None
        cells = plain._read(frame.columns(range(width)) if frame else list(source.T), n_jobs)
        special = {
            position: Column(plain.name(position), column.kind, _levels(column))
            for position, column in enumerate(cells)
            if column.kind != "number"
        }
        return cls(width, names, special), cells

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """Every column, in the order of the matrix."""
        return tuple(self.special.get(at) or Column(self.name(at)) for at in range(self.width))

    @cached_property
    def level_counts(self) -> Array:
        """The number of levels of each column, as int64, which is 0 unless it is a category."""
        counts = np.zeros(self.width, np.int64)
        counts[list(self.special)] = [len(column.levels) for column in self.special.values()]
        return counts

    def name(self, position: int) -> str:
        """Return a column's name. Those of an array are x0, x1 and so on."""
        return f"x{position}" if self.names is None else self.names[position]

    def encode(self, X: Any, check_finite: bool = True, n_jobs: int | None = 1, owner: str = "Schema") -> Any:
        """Return `X` as a float matrix. Frames are matched by name, and their other columns are ignored.

        With `check_finite=False` infinities pass, and a caller that meets one calls `refuse_infinite`.
        """
        if (
            type(X) is np.ndarray
            and X.dtype in _FLOATS
            and X.ndim == 2
            and X.shape[1] == self.width
            and X.size
            and X.flags.forc
            and not self.special
        ):
            matrix = X
        else:
            matrix = self._convert(_open(X), n_jobs, owner)
        if check_finite:
            self.refuse_infinite(matrix)
        return matrix

    def refuse_infinite(self, matrix: Any) -> None:
        """Raise an `InputError` that names an infinite cell of an encoded matrix, if there is one."""
        dense = type(matrix) is np.ndarray
        values = matrix.ravel("K") if dense else matrix.data
        if len(values) <= _SCAN and not np.count_nonzero(np.isinf(values)):
            return
        for start in range(0, len(values), _SCAN):
            infinite = np.isinf(values[start : start + _SCAN])
            if infinite.any():
                at = start + int(infinite.argmax())
                if dense:
                    row, column = np.unravel_index(at, matrix.shape, "F" if np.isfortran(matrix) else "C")
                else:
                    row, column = matrix.indptr.searchsorted(at, "right") - 1, matrix.indices[at]
                raise InputError(
                    f"Column {self.name(int(column))!r} holds infinity in row {row}, counting from 0. "
                    "Replace it with a number, or with NaN if it is missing."
                )

    def check_state(self) -> None:
        """Refuse a schema from a damaged model file."""
        sound = self.width > 0 and (
            self.names is None or len(set(self.names)) == len(self.names) == self.width
        )
        if not sound or not all(
            0 <= position < self.width
            and column.name == self.name(position)
            and len(column.index) == len(column.levels)
            and (column.kind == "category" or not column.levels)
            for position, column in self.special.items()
        ):
            raise InputError("the columns contradict each other")

    def _convert(self, source: Any, n_jobs: int | None, owner: str) -> Any:
        if isinstance(source, Frame):
            positions = self._match(source, owner)
            stored = None if self.special else source.matrix()
            if stored is not None:
                return _as_floats(stored if isinstance(positions, range) else stored[:, positions])
            row = self._encode_row(source.first_row(positions)) if source.rows == 1 else None
            return self._fill(self._read(source.columns(positions), n_jobs), n_jobs) if row is None else row
        self._check_width(source.shape[1], owner)
        if sparse.issparse(source):
            for column in self.special.values():
                if column.kind != "boolean":
                    raise _changed_kind(column, "number")
            return _as_csr(source)
        if source.dtype.kind in "fiu" and not self.special:
            return _as_floats(source)
        row = self._encode_row(source[0].tolist()) if len(source) == 1 and source.dtype == object else None
        return self._fill(self._read(list(source.T), n_jobs), n_jobs) if row is None else row

    def _check_width(self, width: int, owner: str) -> None:
        if width != self.width:
            raise InputError(
                f"X has {width} features, but {owner} is expecting {self.width} features as input."
            )

    def _match(self, frame: Frame, owner: str) -> Sequence[int]:
        """Return where the frame holds each fitted column."""
        if self.names is None or frame.names is None or frame.names == self.names:
            self._check_width(frame.width, owner)
            return range(self.width)
        found = {name: position for position, name in enumerate(frame.names)}
        missing = [name for name in self.names if name not in found]
        if missing:
            raise InputError(f"Columns that the model was fitted on are missing: {listing(missing)}.")
        if len(found) < frame.width:
            _refuse_repeats(frame.names, self.names)
        return [found[name] for name in self.names]

    def _read(self, columns: list[Any], n_jobs: int | None) -> list[Cells]:
        def read(position: int) -> Cells:
            return read_cells(columns[position], f"column {self.name(position)!r}")

        return _each_column(read, self.width, len(columns[0]), n_jobs)

    def _encode_row(self, row: list[Any]) -> Array | None:
        """Encode one row of ordinary scalars with no array work. None leaves it to the general way."""
        special = self.special
        for position, cell in enumerate(row):
            held = type(cell)
            if cell is None or (held is float and cell != cell):
                row[position] = math.nan
            elif position not in special:
                if held not in _NUMBERS:
                    return None
            elif held is str and special[position].kind == "category":
                row[position] = special[position].index.get(cell, UNSEEN)
            elif held not in (bool, np.bool_) or special[position].kind != "boolean":
                return None
        return np.array([row], np.float64)

    def _fill(self, cells: list[Cells], n_jobs: int | None) -> Array:
        rows = len(cells[0].values)
        cells = [_conform(column, self.columns[position]) for position, column in enumerate(cells)]
        narrow = all(column.kind == "category" or _fits_float32(column.values) for column in cells)
        narrow = narrow and self.level_counts.max() <= _EXACT_IN_FLOAT32
        matrix = np.empty((rows, self.width), np.float32 if narrow else np.float64, order="F")

        def fill(position: int) -> None:
            kind, values, labels = cells[position]
            if kind == "category":
                index = self.special[position].index
                codes = [index.get(level_text(label), UNSEEN) for label in labels]
                look_up(np.array([*codes, np.nan], matrix.dtype), values, matrix[:, position])
            else:
                matrix[:, position] = values

        _each_column(fill, self.width, rows, n_jobs)
        return matrix


def learn_columns(estimator: Any, X: Any, check_finite: bool = True) -> Any:
    """Give `estimator` the schema of `X`, and return `X` encoded."""
    schema, matrix = Schema.learn_and_encode(X, check_finite, getattr(estimator, "n_jobs", None))
    adopt_schema(estimator, schema)
    return matrix


def adopt_schema(estimator: Any, schema: Schema) -> None:
    """Set `schema_`, and from it scikit-learn's `n_features_in_` and `feature_names_in_`."""
    estimator.schema_ = schema
    estimator.n_features_in_ = schema.width
    if schema.names is None:
        vars(estimator).pop("feature_names_in_", None)
    else:
        estimator.feature_names_in_ = np.array(schema.names, object)


def encode_columns(estimator: Any, X: Any, check_finite: bool = True) -> Any:
    """Return `X` encoded by the schema of a fitted `estimator`."""
    owner = type(estimator).__name__
    schema = getattr(estimator, "schema_", None)
    if schema is None:
        from sklearn.exceptions import NotFittedError

        raise NotFittedError(f"This {owner} is not fitted yet. Call `fit` first.")
    return schema.encode(X, check_finite, getattr(estimator, "n_jobs", None), owner)


def level_text(label: Any) -> str:
    """Spell a label, so that 3, 3.0 and "3" are one level."""
    if isinstance(label, float | np.floating) and label.is_integer():
        return str(int(label))
    return str(label)


def listing(names: Sequence[Any], most: int = 10) -> str:
    """Quote the first few of `names` for a message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest


def _open(X: Any) -> Any:
    """Return a `Frame`, a sparse matrix or a 2-D array, none of them empty."""
    source: Any = as_frame(X)
    if source is not None:
        shape = (source.rows, source.width)
    else:
        source = X if sparse.issparse(X) else _as_array(X)
        shape = source.shape
    if len(shape) != 2:
        raise InputError(
            f"X must be a table of rows and columns; got a {type(X).__name__} of shape {shape}. Reshape your "
            "data with X.reshape(1, -1) if it is one row, or X.reshape(-1, 1) if it is one column."
        )
    if 0 in shape:
        lack = "rows: 0 sample(s)" if shape[0] == 0 else "columns: 0 feature(s)"
        raise InputError(f"X has no {lack} (shape={shape}) while a minimum of 1 is required.")
    return source


def _as_array(X: Any) -> Array:
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.nan if X.dtype.kind in "fiub" else np.array(None), X.data)
    try:
        array = np.asarray(X)
    except ValueError:
        raise InputError("The rows of X differ in length.") from None
    # Given lists, NumPy would turn the numbers that stand beside text into text.
    return np.asarray(X, object) if array.dtype.kind in "US" and not isinstance(X, np.ndarray) else array


def _fits_float32(values: Array) -> bool:
    if values.dtype.kind == "f" or values.itemsize <= 2 or not values.size:
        return values.itemsize <= 4
    return bool(values.min() >= -_EXACT_IN_FLOAT32 and values.max() <= _EXACT_IN_FLOAT32)


def _as_floats(values: Array) -> Array:
    if values.dtype in _FLOATS and values.flags.forc:
        return values
    return values.astype(np.float32 if _fits_float32(values) else np.float64)


def _as_csr(X: Any) -> Any:
    if X.dtype.kind == "c":
        raise InputError("Complex data not supported: X holds complex numbers.")
    matrix = sparse.csr_array(X)
    matrix.data = _as_floats(matrix.data)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _levels(cells: Cells) -> tuple[str, ...]:
    if cells.kind != "category":
        return ()
    return tuple(sorted({level_text(cells.labels[used]) for used in cells.used_labels().tolist()}))


def _conform(cells: Cells, column: Column) -> Cells:
    """Return `cells` as the kind that `column` was fitted as, where that changes no meaning."""
    if cells.kind == column.kind or (cells.kind, column.kind) == ("boolean", "number"):
        return cells
    values = cells.values
    if cells.all_missing():
        return Cells("number", np.full(len(values), np.nan, np.float32))
    if (cells.kind, column.kind) == ("number", "boolean") and np.isin(values[values == values], (0, 1)).all():
        return cells
    if column.kind == "category" and all(_spells(level, cells.kind) for level in column.levels):
        labels, codes = np.unique(values, return_inverse=True)
        spelled = (labels != 0 if cells.kind == "boolean" else labels).tolist()
        return Cells("category", np.where(np.isnan(values), -1, codes), spelled)
    raise _changed_kind(column, cells.kind)


def _spells(level: str, kind: Kind) -> bool:
    """Whether a cell of this kind can have `level` as its text: no number has "007"."""
    try:
        return (
            level in ("True", "False")
            if kind == "boolean"
            else (kind == "number" and level_text(float(level)) == level)
        )
    except ValueError:
        return False


def _changed_kind(column: Column, kind: Kind) -> InputError:
    return InputError(
        f"Column {column.name!r} held {_PLURALS[column.kind]} when the model was fitted, "
        f"but now holds {_PLURALS[kind]}."
    )


def _refuse_repeats(names: Sequence[str], wanted: Sequence[str]) -> None:
    counts = Counter(names)
    repeated = [name for name in dict.fromkeys(wanted) if counts[name] > 1]
    if repeated:
        raise InputError(f"More than one column is named {listing(repeated)}. Rename or drop the repeats.")


def _each_column(job: Callable[[int], Any], width: int, rows: int, n_jobs: int | None) -> list[Any]:
    return parallel_map(job, range(width), thread_count(n_jobs) if rows >= _THREADED_ROWS else 1)
