"""Checks of what comes with the rows: class labels, numeric targets and sample weights."""

import warnings
from numbers import Real
from typing import Any

import numpy as np

from hedgerow.core.cells import Cells, CellTypeError, look_up, read_cells
from hedgerow.core.errors import InputError
from hedgerow.core.frames import as_frame
from hedgerow.core.schema import level_text, listing
from hedgerow.core.types import Array

MOST_CLASSES = 4096
_WIDEST_SPAN = 1 << 16  # Whole-number labels closer than this are counted in a table, with no sort.
_CHUNK = 1 << 16


def encode_labels(y: Any, rows: int, title: str = "y") -> tuple[Array, Array]:
    """Return the sorted classes of `y`, in its own type, and each row's index among them as int32."""
    classes, codes = factorize_labels(y, rows, title)
    if len(classes) < 2:
        raise InputError(
            f"{title} has only one class, {classes.tolist()[0]!r}. A classifier needs two or more."
        )
    return classes, codes


def match_labels(y: Any, classes: Array, rows: int, title: str = "y") -> Array:
    """Return the index of each label of `y` among fitted `classes`, as int32."""
    found, codes = factorize_labels(y, rows, title)
    known = {label: position for position, label in enumerate(classes.tolist())}
    unknown = [label for label in found.tolist() if label not in known]
    if unknown:
        raise InputError(
            f"{title} has labels that the model was not fitted on: {listing(unknown)}. "
            f"Its classes are {listing(classes.tolist())}."
        )
    look_up(np.array([known[label] for label in found.tolist()], np.int32), codes, codes)
    return codes


def check_numbers(y: Any, rows: int, title: str = "y") -> Array:
    """Return one finite float64 a row, contiguous. It may be the user's memory, so never write to it."""
    cells = read_cells(_one_column(y, rows, title), title)
    if cells.kind in ("category", "date") and not cells.all_missing():
        held = f"text or categories, such as {cells.labels[0]!r}" if cells.labels else "dates"
        raise InputError(f"{title} must hold numbers, but holds {held}.")
    _refuse_gaps(cells, title)
    return np.ascontiguousarray(cells.values, np.float64)


def check_weights(sample_weight: Any, rows: int, title: str = "sample_weight") -> Array | None:
    """Return weights as `check_numbers` does, none negative and some positive. None stays None."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(rows, sample_weight)
    weights = check_numbers(sample_weight, rows, title)
    if weights.min() < 0:
        row = int((weights < 0).argmax())
        raise InputError(f"{title} is negative ({weights[row]:g}) in row {row}, counting from 0.")
    if weights.max() == 0:
        raise InputError(f"{title} is zero in every row. At least one weight must be positive.")
    return weights


def _one_column(y: Any, rows: int, title: str) -> Any:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    frame = as_frame(y)
    if frame is None and not (hasattr(y, "to_numpy") and getattr(y, "ndim", 1) == 1):
        array = np.asarray(y)
        # Among texts, NumPy would spell a missing label "nan".
        y = np.asarray(y, object) if array.dtype.kind == "U" and not isinstance(y, np.ndarray) else array
    shape = (frame.rows, frame.width) if frame else y.shape if isinstance(y, np.ndarray) else (len(y),)
    if shape[1:] == (1,):
        from sklearn.exceptions import DataConversionWarning

        message = f"A column-vector {title} was passed when a 1d array was expected. Its one column is used."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        y = frame.columns([0])[0] if frame else y[:, 0]
    elif len(shape) != 1:
        raise InputError(f"{title} should be a 1d array, with one value a row; got the shape {shape}.")
    if len(y) != rows:
        raise InputError(f"X has {rows:,} rows, but {title} has {len(y):,}.")
    return y


def _refuse_gaps(cells: Cells, title: str) -> None:
    values = cells.values
    if cells.kind == "category":
        if values.min() >= 0:
            return
        bad = values < 0
    else:
        if values.dtype.kind != "f" or (np.isfinite(values.min()) and np.isfinite(values.max())):
            return
        bad = ~np.isfinite(values)
    row = int(bad.argmax())
    fault = "infinity" if np.isinf(values[row]) else "a missing value (NaN)"
    raise InputError(
        f"{title} contains {fault} in row {row}, counting from 0. "
        f"Drop or mend such rows; there are {np.count_nonzero(bad):,}."
    )


def factorize_labels(y: Any, rows: int, title: str) -> tuple[Array, Array]:
    """`encode_labels` for some of a table's rows, which may all be of one class."""
    y = _one_column(y, rows, title)
    try:
        cells = read_cells(y, title)
    except CellTypeError as error:
        raise InputError(f"Unknown label type. {error}") from None
    _refuse_gaps(cells, title)
    if cells.kind == "date":
        raise InputError(
            f"Unknown label type: {title} holds dates. To use them as classes, turn them into text."
        )
    dtype: Any = y.dtype if isinstance(y, np.ndarray) and y.dtype.kind == "U" else None
    if cells.kind != "category":
        dtype = cells.values.dtype
        cells = _number_labels(cells.values, title)
    used = cells.used_labels()
    if len(used) > MOST_CLASSES:
        raise InputError(
            f"{title} has {len(used):,} different labels, and the limit is {MOST_CLASSES:,} classes. "
            "Is it an id, free text or a quantity?"
        )
    labels = [cells.labels[position] for position in used.tolist()]
    if dtype is None and not all(isinstance(label, Real) for label in labels):
        dtype, labels = object, [level_text(label) for label in labels]
    classes, ranks = np.unique(np.array(labels, dtype), return_inverse=True)
    table = np.zeros(len(cells.labels), np.int32)
    table[used] = ranks
    ours = isinstance(cells.labels, range)  # Then `_number_labels` made the codes, and they can be reused.
    codes = cells.values if ours else np.empty(rows, np.int32)
    if not ours or len(used) < len(table):
        look_up(table, cells.values, codes)
    return classes, codes


def _number_labels(values: Array, title: str) -> Cells:
    """Turn whole numbers into a category, some of whose labels may be unused."""
    if values.dtype.kind == "f":
        for start in range(0, len(values), _CHUNK):
            chunk = values[start : start + _CHUNK]
            fractions = chunk[chunk != np.rint(chunk)]
            if len(fractions):
                raise InputError(
                    f"Unknown label type: {title} is continuous, with values such as {fractions[0]:g}. "
                    "A classifier needs classes; for a quantity, use a regressor."
                )
    low, high = int(values.min()), int(values.max())
    if high - low >= _WIDEST_SPAN or max(-low, high) >= 1 << 31:
        labels, codes = np.unique(values, return_inverse=True)
        return Cells("category", codes, labels.tolist())
    codes = values.astype(np.int32)
    if low:
        codes -= low
    return Cells("category", codes, range(low, high + 1))
