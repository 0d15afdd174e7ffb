"""Read a new file as a model's training file was read: by name, by kind and by spelling."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from hedgerow.core.errors import InputError
from hedgerow.core.schema import Schema, listing
from hedgerow.io.columns import ColumnReader
from hedgerow.io.libsvm import sparse_batches
from hedgerow.io.read_options import ReadOptions
from hedgerow.io.tables import TableFile, convert, open_table, tell
from hedgerow.io.training_file import Spelling, TrainingFile

_PLAIN = Spelling(None, None, "")
_log = logging.getLogger(__name__)


@contextlib.contextmanager
def open_matched(
    path: str | os.PathLike[str], options: ReadOptions, schema: Schema | None, notes: TrainingFile | None
) -> Iterator["MatchedFile"]:
    """Open a file for a model. `notes` is None if the model was saved from Python."""
    if notes is not None:
        options = dataclasses.replace(options, missing=(*notes.missing, *options.missing))
    expected = (schema.names or ()) if schema else tuple(notes.roles.values()) if notes else ()
    with open_table(path, options, None if notes and not notes.has_header else expected) as file:
        yield MatchedFile(file, notes)


class MatchedFile:
    """A table file, seen through the columns of a training file."""

    def __init__(self, file: TableFile, notes: TrainingFile | None) -> None:
        self.file, self._notes = file, notes

    def locate(self, names: Sequence[str]) -> list[int]:
        """Return where the file has these training columns: by name, or by place if a header is lacking."""
        file, notes = self.file, self._notes
        if notes is not None and not (file.has_header and notes.has_header):
            order = self._order(notes, names)
            found = list(map({name: at for at, name in enumerate(order)}.get, names))
        elif file.has_header:
            found = [file.search(name) for name in names]
        else:
            raise InputError(f"{file.title} needs a header that names {listing(names)}.")
        absent = [name for name, at in zip(names, found, strict=True) if at is None]
        if absent:
            raise InputError(
                f"{file.title} lacks columns that the model needs: {listing(absent)}. "
                f"It has {listing(file.names)}."
            )
        return [at for at in found if at is not None]

    def _order(self, notes: TrainingFile, names: Sequence[str]) -> Sequence[str]:
        """Name the file's columns: all those of training, all but the target, or only those needed."""
        columns = [name for name in notes.columns if name]
        width = len(self.file.names)
        width -= self.file.ends_blank and (width > len(columns) or "" in notes.columns)
        for order in (columns, [name for name in columns if name != notes.target], names):
            if len(order) == width:
                return order
        raise InputError(
            f"{self.file.title} has {width:,} columns, and the training file had {len(columns):,}. "
            "Without a header in both, columns are matched by their place."
        )

    def reader(self, position: int, name: str, **known: Any) -> ColumnReader:
        """Return a reader for the column at `position` that follows the training column `name`."""
        spelling = self._notes.spellings.get(name, _PLAIN) if self._notes else _PLAIN
        return self.file.reader(position, name=name, **vars(spelling), **known)

    def batches(self, schema: Schema, target: int | None = None) -> Iterator[tuple[Any, pa.Table]]:
        """Yield features that a model with this `schema` takes, and the raw rows that they came from."""
        if self.file.format == "libsvm":
            yield from self._sparse_batches(schema)
            return
        if schema.names is None:
            positions = [at for at in range(len(self.file.names)) if at != target]
            if len(positions) != schema.width:
                raise InputError(
                    f"The model was fitted on {schema.width:,} columns with no names, so they are matched by "
                    f"their place, but {self.file.title} has {len(positions):,}."
                )
        else:
            positions = self.locate(schema.names)
        readers = [
            self.reader(at, column.name, kind=column.kind, levels=column.levels)
            for at, column in zip(positions, schema.columns, strict=True)
        ]
        for raw in self.file.raw_batches():
            yield convert(raw, positions, readers), raw
        tell(readers)

    def _sparse_batches(self, schema: Schema) -> Iterator[tuple[Any, pa.Table]]:
        if schema.names is not None:
            raise InputError(f"{self.file.title} is LIBSVM text, but the model needs named columns.")
        # Python's loader makes index 1 the first column unless the file uses index 0, and so do we.
        shift, beyond = None if self._notes is None else 0, 0
        for matrix, labels in sparse_batches(self.file.source, self.file.options.encoding):
            uses_zero = bool((matrix.indices == 0).any())
            shift = int(not uses_zero) if shift is None else shift
            if shift and uses_zero:
                raise InputError(f"{self.file.title} counts its columns from 1 at first, and later from 0.")
            beyond += int((matrix.indices >= schema.width + shift).sum())
            matrix.resize(len(labels), schema.width + shift)
            if len(labels):
                yield matrix[:, shift:], pa.table([labels], ["0"])
        if beyond:
            _log.warning(f"Values in columns that training never had are ignored ({beyond:,}).")
