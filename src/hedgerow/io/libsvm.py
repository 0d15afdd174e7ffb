"""LIBSVM text: on each line a label, then index:value pairs."""

import io
import re
from collections.abc import Iterator
from typing import Any

from hedgerow.core.errors import InputError
from hedgerow.core.types import Array
from hedgerow.io.limits import MOST_SPARSE_COLUMNS, refuse_past
from hedgerow.io.sources import Source

_NUMBER = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_START = re.compile(rf"\s*{_NUMBER}\s+(qid:\d+\s+)?\d+:{_NUMBER}(\s+\d+:|\s*$|\s+#)")
_BATCH_BYTES = 1 << 24


def is_libsvm(head: list[str]) -> bool:
    """Whether most of these lines start as LIBSVM rows do. A row of zeros is a bare label."""
    rows = [line for line in head if len(line.split(None, 1)) > 1 and not line.startswith("#")]
    return 2 * sum(_START.match(line) is not None for line in rows) > len(rows)


def sparse_batches(source: Source, encoding: str) -> Iterator[tuple[Any, Array]]:
    """Yield matrices and their labels. Index i is column i, so that no guess about the base is needed."""
    batch = io.BytesIO()
    for line in source.lines(encoding):
        batch.write(line.rstrip().encode() + b"\n")
        if batch.tell() >= _BATCH_BYTES:
            yield _parse(batch, source.title)
            batch = io.BytesIO()
    if batch.tell():
        yield _parse(batch, source.title)


def _parse(batch: io.BytesIO, title: str) -> tuple[Any, Array]:
    from sklearn.datasets import load_svmlight_file

    batch.seek(0)
    try:
        matrix, labels = load_svmlight_file(batch, zero_based=True)
    except (ValueError, OverflowError) as fault:
        raise InputError(f"{title} is not valid LIBSVM text: {str(fault).rstrip('.')}.") from None
    refuse_past(MOST_SPARSE_COLUMNS, matrix.shape[1], title, "columns")
    return matrix, labels
