"""From a table file to the features and the target that a model is fitted on."""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from hedgerow.core.errors import InputError
from hedgerow.io.columns import ColumnReader, is_text
from hedgerow.io.labels import level_key
from hedgerow.io.libsvm import sparse_batches
from hedgerow.io.tables import TableFile, convert, tell
from hedgerow.io.training_file import Spelling, TrainingFile

Task: TypeAlias = Literal["classification", "regression"]
MOST_NUMBERED_CLASSES = 20  # A target with more whole numbers than this is taken for a quantity.
_FEWEST_IDS = 20
_ID_NAME = re.compile(r"(?i:(^|[\W_])(u?u?id|index|idx|key|row)$|^unnamed|^__index_level)|[a-z]I[Dd]$")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Training:
    """`features` is an Arrow table, or a sparse matrix from LIBSVM text. `left_out` gives reasons by name."""

    features: Any
    target: Any
    task: Task | None
    notes: TrainingFile
    left_out: dict[str, str]
    readers: Sequence[ColumnReader] = ()  # Of the features.


def read_training(
    file: TableFile,
    target: str | None = None,
    *,
    task: Task | None = None,
    drop: Collection[str] = (),
    keep: Collection[str] = (),
    drop_unlabelled: bool = False,
) -> Training:
    """Read all columns but `target` and `drop` as features, less the ids and free text not in `keep`."""
    if file.format == "libsvm":
        return _read_sparse(file, target, task, [*drop, *keep])
    at = None if target is None else file.find(target)
    dropped, kept = ({file.find(name) for name in names} for names in (drop, keep))
    raw = file.raw()
    labels, label_readers = None, []
    if at is not None:
        labels, task, reader = _read_target(file, raw.column(at), at, task)
        labelled = labelled_rows(labels, file.names[at], drop_unlabelled)
        if labelled is not None:
            labels = labels.filter(labelled)
        label_readers.append(reader)
    positions = [position for position in file.filled(raw) if position != at and position not in dropped]
    for position in positions:
        file.search(file.names[position])  # Refuses a name that two columns have.
    left_out = {file.names[p]: "holds lists or bytes" for p in positions if _is_opaque(raw.field(p).type)}
    positions = [position for position in positions if file.names[position] not in left_out]
    if not positions:
        raise InputError(f"{file.title} has no column to learn from. If it has several, pass --delimiter.")
    readers = [file.reader(position) for position in positions]
    features = convert(raw, positions, readers)
    for position, column in zip(positions, features.columns, strict=True):
        if position not in kept and (reason := _useless(column, file.header[position], file.has_header)):
            left_out[file.names[position]] = reason
    readers = [reader for reader in readers if reader.name not in left_out]
    if not readers:
        name, reason = next(iter(left_out.items()))
        raise InputError(
            f"{file.title} has no column to learn from: {name!r} {reason}. --keep uses it anyway."
        )
    tell([*label_readers, *readers])
    for name, reason in left_out.items():
        _log.warning(f"Column {name!r} is left out: it {reason}. --keep uses it anyway.")
    features = features.select([reader.name for reader in readers])
    if at is not None and labelled is not None:
        features = features.filter(labelled)
    notes = describe(file, [*label_readers, *readers], None if at is None else file.names[at])
    return Training(features, labels, task, notes, left_out, readers)


def describe(
    file: TableFile, readers: Sequence[ColumnReader], target: str | None = None, **roles: str
) -> TrainingFile:
    """Return the notes for a model that was fitted on what `readers` read from `file`."""
    spellings = {}
    for reader in readers:
        decimal: Any = file.options.decimal or reader.decimal if reader.kind == "number" else None
        order: Any = file.options.date_order or reader.date_order if reader.kind == "date" else None
        if decimal or order or reader.unit:
            spellings[reader.name] = Spelling(decimal, order, reader.unit or "")
    spare = file.ends_blank and file.names[-1] not in {target, *roles.values(), *(r.name for r in readers)}
    columns = (*file.names[:-1], "") if spare else tuple(file.names)
    return TrainingFile(columns, file.has_header, target, file.options.missing, spellings, roles)


def labelled_rows(labels: Any, name: str, drop_unlabelled: bool, above: int = 0) -> Any:
    """Return a mask of the rows that have a label, or None if all have. `above` rows came before these."""
    missing = pc.is_null(labels, nan_is_null=True)
    count = pc.sum(missing).as_py()
    if not count:
        return None
    if not drop_unlabelled:
        raise InputError(
            f"The target {name!r} is missing in row {above + pc.index(missing, True).as_py() + 1:,}. "
            "Fill it in, or pass --drop-unlabelled to leave such rows out."
        )
    _log.warning(f"Rows with no {name!r} are left out ({count:,}).")
    return pc.invert(missing)


def _read_target(file: TableFile, column: Any, at: int, task: Task | None) -> tuple[Any, Task, ColumnReader]:
    if task != "classification":
        reader = file.reader(at, kind="number") if task else file.reader(at)
        values = reader.read(column)
        numeric = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
        if task or pa.types.is_decimal(values.type) or (numeric and _is_quantity(values)):
            return values, "regression", reader
        if pa.types.is_temporal(values.type):
            raise InputError(
                f"The target {reader.name!r} holds dates. --task classification makes them classes."
            )
    reader = file.reader(at, kind="category")
    labels = reader.read(column)
    return (
        (
            column
            if column.type == pa.bool_()
            else _as_classes(labels, is_text(column) and reader.typed, reader)
        ),
        "classification",
        reader,
    )


def _is_quantity(values: Any) -> bool:
    distinct = pc.unique(values).drop_null().to_numpy()
    distinct = distinct[distinct == distinct]
    return len(distinct) > (2 if (distinct % 1).any() else MOST_NUMBERED_CLASSES)


def _as_classes(labels: Any, stay_text: bool, reader: ColumnReader) -> Any:
    """Labels stay as typed. They become integers if that changes no spelling, or if 1 is also typed 1.0."""
    texts = labels.dictionary
    if stay_text or not pc.all(pc.match_substring_regex(texts, r"^[-+]?(0|[1-9]\d{0,17})(\.0)?$")).as_py():
        return labels
    keys = [level_key(text) for text in texts.to_pylist()]
    if keys != texts.to_pylist() and len(set(keys)) == len(keys):
        return labels
    reader.notices.clear()
    return pa.array(map(int, keys), pa.int64()).take(labels.indices)


def _is_opaque(held: Any) -> bool:
    return pa.types.is_nested(held) or held in (pa.binary(), pa.large_binary())


def _useless(column: Any, name: str, has_header: bool) -> str | None:
    """Say why a column cannot help on new rows, if so."""
    filled = len(column) - column.null_count
    if not filled:
        return "is empty"
    named_id = _ID_NAME.search(name) is not None or (has_header and not name)
    if pa.types.is_dictionary(column.type):
        levels = column.chunk(0).dictionary
        if len(levels) > max(_FEWEST_IDS, filled / 2) or (named_id and len(levels) == len(column)):
            return f"looks like an id or free text, with {len(levels):,} different values in {filled:,} rows"
    elif pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        start = column[:_FEWEST_IDS].to_numpy()
        counts = len(start) == _FEWEST_IDS and start[0] in (0, 1) and (np.diff(start) == 1).all()
        if counts or named_id:
            values = column.to_numpy()
            if counts and (np.diff(values) == 1).all():
                return "only numbers the rows"
            if named_id and not (values % 1).any() and len(pc.unique(column)) == len(column):
                return "looks like an id, with another number in each row"
    return None


def _read_sparse(file: TableFile, target: str | None, task: Task | None, named: list[str]) -> Training:
    if named:
        raise InputError(f"{file.title} is LIBSVM text, whose columns cannot be chosen by name.")
    matrices, labels = zip(*sparse_batches(file.source, file.options.encoding), strict=True)
    width = max(matrix.shape[1] for matrix in matrices)
    for matrix in matrices:
        matrix.resize(matrix.shape[0], width)
    if target is not None:
        file.find(target)
    column = pa.chunked_array(labels)
    values, task, _ = _read_target(file, column, 0, task)
    labelled_rows(values, "label", False)
    return Training(sparse.vstack(matrices, "csr"), values, task, describe(file, [], "label"), {})
