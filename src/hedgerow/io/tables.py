"""The one reader of table files: CSV and its relatives, Parquet, workbooks and LIBSVM text.

A file gives raw Arrow tables, which hold text unless the format has types. A `ColumnReader` for each
column that is wanted then turns them into values.
"""

import contextlib
import copy
import itertools
import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.core.errors import InputError
from hedgerow.core.threads import parallel_map, thread_count
from hedgerow.io.columns import ColumnReader
from hedgerow.io.delimited import Delimited, read_head
from hedgerow.io.layout import Expected, Layout, is_figure
from hedgerow.io.libsvm import is_libsvm
from hedgerow.io.limits import MOST_CELLS, refuse_past
from hedgerow.io.names import Names
from hedgerow.io.numbers import decimal_marks
from hedgerow.io.parquet import Parquet
from hedgerow.io.read_options import ReadOptions
from hedgerow.io.sources import Source, open_source
from hedgerow.io.workbook import Workbook

CellTest: TypeAlias = Callable[[Any, int], Any]  # Given a raw column and its position, marks some cells.
_BATCH_BYTES = 1 << 25
_THREADED_ROWS = 5000
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_log = logging.getLogger(__name__)


def read_table(
    path: str | os.PathLike[str], options: ReadOptions | None = None, text: Collection[str | int] = ()
) -> pa.Table:
    """Read a whole file. The columns in `text`, by name or position, are ids: they stay as typed."""
    with open_table(path, options, [name for name in text if isinstance(name, str)]) as file:
        return file.read(text=text)


@contextlib.contextmanager
def open_table(
    path: str | os.PathLike[str], options: ReadOptions | None = None, expected: Expected = ()
) -> Iterator["TableFile"]:
    """Open a file, or standard input for "-". Any `expected` column names help to find the header."""
    with contextlib.ExitStack() as stack:
        yield TableFile(stack.enter_context(open_source(path)), options or ReadOptions(), expected, stack)


class TableFile:
    """An open table file. `format` is "text", "parquet", "workbook" or "libsvm"."""

    def __init__(
        self, source: Source, options: ReadOptions, expected: Expected, stack: contextlib.ExitStack
    ) -> None:
        self.source, self.options, self.title = source, options, source.title
        self._rows: Any
        self._whole = True
        if source.signature.startswith(b"PAR1"):
            self.format, self._rows = "parquet", Parquet(source)
        elif source.signature.startswith(b"PK\x03\x04"):
            self.format, self._rows = "workbook", Workbook(source, options, expected, stack)
        elif source.signature.startswith(b"\xd0\xcf\x11\xe0"):
            raise InputError(f"{self.title} is an .xls or locked workbook. Save it as plain .xlsx or CSV.")
        elif is_libsvm(head := read_head(source, options)) and not options.delimiter:
            self.format, self._rows = "libsvm", None
        else:
            self.format, self._rows = "text", Delimited(source, head, options, expected)
        layout = self._rows.layout if self._rows else Layout(0, ["label"], False, [])
        self.has_header: bool = layout.has_header
        self._span = layout.span()
        self.sample: list[list[str]] = [row[self._span.start :] for row in layout.sample]
        self.header: list[str] = layout.names[self._span.start : self._span.stop]
        self._names = Names(self.header, self.title)
        self.names: list[str] = self._names.all
        self.search, self.find = self._names.search, self._names.find

    def read(self, columns: Iterable[str | int] | None = None, text: Collection[str | int] = ()) -> pa.Table:
        """Return some or all columns, each as the kind that its cells show, and those in `text` as typed."""
        raw = self.raw()
        ids = {self.find(name) for name in text}
        positions = self.filled(raw) if columns is None else [self.find(name) for name in columns]
        readers = [self.reader(at, kind="text") if at in ids else self.reader(at) for at in positions]
        table = convert(raw, positions, readers)
        tell(readers)
        return table

    def filled(self, raw: pa.Table) -> list[int]:
        """Return the position of each column, less a last one that has neither a name nor a value."""
        spare = not self.header[-1] and raw.columns[-1].null_count == len(raw)
        return list(range(len(self.names) - spare))

    def reader(self, position: int, **known: Any) -> ColumnReader:
        """Return a reader for a column. `known` sets its fields, where a model or the command knows them."""
        known = {"name": self.names[position], "kind": self._kinds.get(position), **known}
        if len(self._marks) == 1:  # The first rows prove one decimal mark for the whole file.
            (known["decimal"],) = self._marks
        wary = (
            self.format == "workbook" or getattr(self._rows, "delimiter", None) == ";" or "," in self._marks
        )
        literal, typed = self._kinds.get(position) == "category", self.format == "parquet"
        return ColumnReader(
            title=self.title, options=self.options, typed=typed, wary=wary, literal=literal, **known
        )

    @property
    def ends_blank(self) -> bool:
        """Whether the first rows all end in a delimiter, with no name above it."""
        return not self.header[-1] and bool(self.sample) and not any(row[-1] for row in self.sample)

    def parquet(self) -> Parquet:
        """Return the Parquet behind this table, or refuse a job that needs it."""
        if self.format != "parquet":
            raise InputError(
                f"{self.title} is not Parquet, and only a Parquet file or folder is read in parts."
            )
        return self._rows  # type: ignore[no-any-return]

    def head(self) -> "TableFile":
        """Return the same file, of which `raw` gives only the first batch of rows."""
        head = copy.copy(self)
        head._whole = False
        return head

    def raw(self) -> pa.Table:
        """Return all rows, not yet converted."""
        if not self._whole:
            return next(self.raw_batches())
        if self.format == "parquet":
            refuse_past(MOST_CELLS, self._rows.cells, self.title, "cells")
        tables, cells = [], 0
        for table in self.raw_batches():
            tables.append(table)
            cells += table.num_rows * table.num_columns
            refuse_past(MOST_CELLS, cells, self.title, "cells")
        return pa.concat_tables(tables)

    def raw_batches(self) -> Iterator[pa.Table]:
        """Yield the rows, not yet converted, some tens of megabytes at a time."""
        if self.format == "libsvm":
            raise InputError(f"{self.title} is LIBSVM text, and this command needs a table with columns.")
        held: list[pa.Table] = []
        size, dropped = 0, Counter[str]()
        for table in self._rows.tables():
            for what, matches in self._fillers.items():
                rows = len(table)
                table = _without_rows(table, matches)
                dropped[what] += rows - len(table)
            if len(table):
                if size >= _BATCH_BYTES:
                    yield self._joined(held)
                    held, size = [], 0
                held.append(table)
                size += table.get_total_buffer_size()
        if not held:
            raise InputError(f"{self.title} has no rows.")
        for what, count in (+dropped).items():
            _log.warning(f"{self.title}: rows {what} are left out ({count:,}).")
        yield self._joined(held) if self.format == "parquet" else self._check_end(self._joined(held))

    def _joined(self, tables: list[pa.Table]) -> pa.Table:
        return pa.concat_tables(tables).select(self._span)

    def _check_end(self, table: pa.Table) -> pa.Table:
        """Refuse a quote that swallowed the end of the file, and drop a row of totals."""
        last = table.columns[-1][-1].as_py() or ""
        if self.format == "text" and re.search(rf"\n.*{re.escape(self._rows.delimiter)}.*\n\Z", last):
            raise InputError(f"{self.title}: the quote before {last[:40]!r} is never closed.")
        first = table.column(0)
        word = first[-1].as_py() or ""
        if (
            len(table) > 1
            and _TOTAL.fullmatch(word.strip())
            and pc.index(first, word).as_py() == len(table) - 1
        ):
            _log.warning(f"{self.title}: the last row, {word!r}, is taken for totals and left out.")
            return table[:-1]
        return table

    @cached_property
    def _fillers(self) -> dict[str, CellTest]:
        """The kinds of row that are no data, each with the test that all their cells pass."""
        names = self._rows.layout.names
        if self.format == "parquet" or len(names) == 1:  # There an empty cell is a row with a missing value.
            return {}
        tests: dict[str, CellTest] = {"with only empty cells": lambda cells, _: pc.ascii_is_space(cells)}
        if self.has_header and any(map(is_figure, self.sample[0])) and not any(map(is_figure, names)):
            tests["that repeat the header"] = lambda cells, at: pc.equal(
                pc.utf8_trim(cells.fill_null(""), " \ufeff"), names[at]
            )
        return tests

    @cached_property
    def _kinds(self) -> dict[int, str]:
        chosen = {"number": self.options.numbers, "category": self.options.categories}
        return {self.find(name): kind for kind, names in chosen.items() for name in names}

    @cached_property
    def _marks(self) -> set[str]:
        return decimal_marks(itertools.chain.from_iterable(self.sample))


def convert(raw: pa.Table, positions: Sequence[int], readers: Sequence[ColumnReader]) -> pa.Table:
    """Return the columns of `raw` at `positions`, each read by its reader and under its reader's name."""

    def read(at: int) -> Any:
        try:
            return readers[at].read(raw.column(positions[at]))
        except InputError as fault:  # The leftmost fault is reported, whichever thread met it first.
            return fault

    columns = parallel_map(read, range(len(readers)), thread_count(None) if len(raw) > _THREADED_ROWS else 1)
    for column in columns:
        if isinstance(column, InputError):
            raise column
    return pa.table(columns, [reader.name for reader in readers])


def tell(readers: Iterable[ColumnReader]) -> None:
    """Log the notices of readers that have finished."""
    for reader in readers:
        for notice in reader.closing_notices():
            _log.warning(notice)


def _without_rows(table: pa.Table, matches: CellTest) -> pa.Table:
    found = np.ones(len(table), bool)
    for at in range(table.num_columns):
        found &= np.asarray(matches(table.column(at), at).fill_null(True))
        if not found.any():
            return table
    return table.filter(~found)
