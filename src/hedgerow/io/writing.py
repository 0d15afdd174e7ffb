"""The one writer of tables: CSV, TSV or Parquet, whole or not at all, and never with a live formula."""

import contextlib
import csv
import gzip
import io
import itertools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hedgerow.core.errors import InputError
from hedgerow.io.atomic import atomic_output
from hedgerow.io.columns import is_text

# A spreadsheet runs a cell that starts with one of = + - @, unless it is a number or the sign alone.
_FORMULA = r"^[\s\x00-\x1f]*[-+=@＝＋－＠]"
_HARMLESS = r"^[-+]$|^\s*[-+](\d[\d.,]*|\.\d+)([eE][-+]?\d+)?%?\s*$"


def write_table(tables: pa.Table | Iterable[pa.Table], path: str | os.PathLike[str]) -> int:
    """Write a table, or batches of one, in the format that the name ends in. Return the number of rows."""
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xls", ".json"):
        raise InputError(f"Cannot write {path}: tables are written as .csv, .tsv or .parquet.")
    batches = [tables] if isinstance(tables, pa.Table) else tables
    with contextlib.ExitStack() as stack:
        stream: Any = stack.enter_context(atomic_output(path))
        if name.endswith(".gz"):
            stream = stack.enter_context(gzip.GzipFile("", "wb", 3, stream, mtime=0))
        if suffix in (".parquet", ".pq"):
            return _write_parquet(batches, stream)
        return write_text(batches, stream, "\t" if suffix == ".tsv" else ",")


def write_text(tables: Iterable[pa.Table], stream: Any, delimiter: str = ",") -> int:
    """Write UTF-8 text with a header to a binary stream. Return the number of rows."""
    rows = 0
    for at, table in enumerate(tables):
        if at == 0:
            header = io.StringIO()
            csv.writer(header, delimiter=delimiter).writerow(
                _defused(pa.array(table.column_names)).to_pylist()
            )
            stream.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
        columns = table.columns
        if len(columns) == 1 and columns[0].null_count:  # An empty line would not count as a row.
            columns = [columns[0].cast(pa.string()).fill_null("NA")]
        columns = [_defused(column) if is_text(column) else column for column in columns]
        stream.write(_spell(pa.table(columns, table.column_names), delimiter))
        rows += len(table)
    return rows


def _spell(table: pa.Table, delimiter: str) -> Any:
    """Arrow quotes all text or none. Where a semicolon parts cells, a bare one could start a formula."""
    texts = (chunk.dictionary for column in table.columns if is_text(column) for chunk in column.chunks)
    special = any(pc.any(pc.match_substring_regex(text, '[",;\t\r\n]')).as_py() for text in texts)
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=delimiter, quoting_style="needed" if special else "none"
    )
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(table, sink, options)
    return sink.getvalue()


def _defused(column: Any) -> Any:
    """Return text as one dictionary array, with an apostrophe before what a spreadsheet would run."""
    encoded = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
    encoded = encoded.dictionary_encode().combine_chunks()
    texts = encoded.dictionary.cast(pa.string())
    live = pc.and_not(pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _HARMLESS))
    texts = pc.if_else(live, pc.binary_join_element_wise("'", texts, ""), texts)
    return pa.DictionaryArray.from_arrays(encoded.indices, texts)


def _write_parquet(tables: Iterable[pa.Table], stream: Any) -> int:
    import pyarrow.parquet

    remaining, rows = iter(tables), 0
    first = next(remaining)
    with pyarrow.parquet.ParquetWriter(stream, first.schema) as writer:
        for table in itertools.chain([first], remaining):
            writer.write_table(table.cast(first.schema))
            rows += len(table)
    return rows
