"""Parquet that need not fit in memory, as parts. How its columns are read is judged on its first rows."""

import copy
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from hedgerow.core.errors import InputError
from hedgerow.core.threads import thread_count
from hedgerow.io.columns import ColumnReader, is_text
from hedgerow.io.tables import TableFile, open_table
from hedgerow.io.training import Task, Training, labelled_rows, read_training
from hedgerow.streaming.boosting import boost_here
from hedgerow.streaming.parts import LocalParts, Part

Model = TypeVar("Model")
_PART_CELLS = 1 << 22  # Smaller row groups are joined up to this size.


class Field(NamedTuple):
    """A column by position. Without a `reader`, it is taken as the file has it."""

    position: int
    reader: ColumnReader | None

    def read(self, raw: pa.Table) -> Any:
        """Return the column of some rows."""
        column = raw.column(self.position)
        return column if self.reader is None else copy.deepcopy(self.reader).read(column)


@dataclass(frozen=True)
class Selection:
    """Which columns are X and y. A `share` of the rows is left out, or with `aside`, is all that is read."""

    features: dict[str, Field]
    target: Field | None = None
    drop_unlabelled: bool = False
    share: float = 0.0
    seed: int = 0
    aside: bool = False


@dataclass(frozen=True)
class RowGroups:
    """Some row groups of one file, which yield one `Part` wherever they are read."""

    number: int
    fragment: Any
    schema: pa.Schema
    selection: Selection

    def __iter__(self) -> Iterator[Part]:
        chosen, title = (
            self.selection,
            f"{self.fragment.path}, from row group {self.fragment.row_groups[0].id}",
        )
        try:
            raw = self.fragment.to_table(schema=self.schema, use_threads=False)
            if chosen.share:
                drawn = np.random.default_rng([chosen.seed, self.number]).random(len(raw)) < chosen.share
                raw = raw.filter(drawn == chosen.aside)
            if chosen.target is not None:
                name = self.schema.names[chosen.target.position]
                labelled = labelled_rows(chosen.target.read(raw), name, chosen.drop_unlabelled)
                raw = raw if labelled is None else raw.filter(labelled)
            X = pa.table({name: field.read(raw) for name, field in chosen.features.items()})
            y = chosen.target and chosen.target.read(raw)
        except (pa.ArrowException, OSError, InputError) as fault:
            raise InputError(f"In {title}: {fault}") from None
        yield Part(self.number, title, X, y)


def parquet_sources(file: TableFile, selection: Selection) -> list[RowGroups]:
    """Cut an open Parquet file or folder into parts."""
    data, sources = file.parquet().dataset(), list[RowGroups]()
    for fragment in data.get_fragments():
        fragment.ensure_complete_metadata()
        groups, cells = [], 0
        for group in fragment.row_groups:
            groups.append(group.id)
            cells += group.num_rows * len(data.schema)
            if cells >= _PART_CELLS or group.id == fragment.num_row_groups - 1:
                sources.append(
                    RowGroups(len(sources), fragment.subset(row_group_ids=groups), data.schema, selection)
                )
                groups, cells = [], 0
    return sources


def set_aside(sources: Sequence[RowGroups]) -> list[RowGroups]:
    """Return the sources of the rows that these leave out."""
    return [replace(source, selection=replace(source.selection, aside=True)) for source in sources]


def typed_field(file: TableFile, position: int, reader: Callable[[], ColumnReader]) -> Field:
    """Return a column of labels or ids. Only text needs a reader."""
    return Field(position, reader() if is_text(file.parquet().dataset().schema.field(position)) else None)


def plan_training(
    file: TableFile,
    target: str | None,
    *,
    task: Task | None = None,
    drop: Collection[str] = (),
    keep: Collection[str] = (),
    drop_unlabelled: bool = False,
) -> tuple[Training, Selection]:
    """Return `read_training` of the first rows, and the selection that reads all the others alike."""
    file.parquet()
    head = read_training(file.head(), target, task=task, drop=drop, keep=keep, drop_unlabelled=True)
    features = {reader.name: Field(file.find(reader.name), reader) for reader in head.readers}
    at = None if target is None else file.find(target)
    labels = None if at is None else typed_field(file, at, lambda: file.reader(at, kind="category"))
    return head, Selection(features, labels, drop_unlabelled)


def fit_parquet(
    model: Model,
    path: str | os.PathLike[str],
    target: str,
    *,
    drop: Collection[str] = (),
    keep: Collection[str] = (),
) -> Model:
    """Fit a boosted classifier to a Parquet file or folder that is larger than memory, and return it.

    The rows are read a row group at a time, three times over, and only a byte a cell is kept. The model is
    that of `fit` on the whole table. Columns in `drop` are left out, as are ids and free text not in `keep`.
    """
    with open_table(path) as file:
        selection = plan_training(file, target, task="classification", drop=drop, keep=keep)[1]
        threads = thread_count(getattr(model, "n_jobs", None))
        boost_here(model, LocalParts(parquet_sources(file, selection), threads))
    return model
