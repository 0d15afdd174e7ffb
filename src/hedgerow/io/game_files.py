"""A payoff matrix from a file: a table with or without labels, NumPy's .npy, or Gambit's .nfg."""

import contextlib
import io
import os
import tokenize
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow.core.errors import InputError
from hedgerow.games.tables import Table
from hedgerow.io import nfg
from hedgerow.io.columns import is_text
from hedgerow.io.layout import is_figure
from hedgerow.io.limits import refuse_past
from hedgerow.io.numbers import NOT_A_NUMBER
from hedgerow.io.read_options import ReadOptions
from hedgerow.io.sources import Source, open_source
from hedgerow.io.tables import TableFile, convert, tell


def read_game(
    path: str | os.PathLike[str], options: ReadOptions | None = None, row_labels: bool | None = None
) -> Table:
    """Return the row player's payoffs, for `solve_game`. Strategies without a label count from 1.

    `row_labels` says whether a table's first column names the rows, where the file leaves that in doubt.
    """
    with _open(path, options or ReadOptions()) as opened:
        return opened if isinstance(opened, Table) else _matrix(opened, opened.raw(), row_labels)


def read_results(
    path: str | os.PathLike[str], options: ReadOptions | None = None, row_labels: bool | None = None
) -> Any:
    """Return a square table or a list of matches, for `nash_average`."""
    with _open(path, options or ReadOptions()) as opened:
        if isinstance(opened, Table):
            return opened
        raw = opened.raw()
        if raw.num_columns >= 2 and holds_words(raw.column(0)) and holds_words(raw.column(1)):
            return opened.read(text=[0, 1])
        return _matrix(opened, raw, row_labels)


def holds_words(column: Any) -> bool:
    """Whether most of a raw column's first cells are words, and not numbers or gaps."""
    if not is_text(column):
        return False
    cells = [cell.strip() for cell in column.drop_null()[:500].to_pylist()]
    cells = [cell for cell in cells if cell not in NOT_A_NUMBER]
    return 2 * sum(is_figure(cell.lstrip("'")) for cell in cells) < len(cells)


@contextlib.contextmanager
def _open(path: str | os.PathLike[str], options: ReadOptions) -> Iterator[Table | TableFile]:
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(open_source(path))
        start = source.signature.removeprefix(b"\xef\xbb\xbf").split()[:2]
        suffixes = {suffix.lower() for suffix in source.path.suffixes[-2:]}
        if source.signature.startswith(b"\x93NUMPY"):
            yield _npy(source)
        elif start == [b"EFG", b"2"]:
            raise InputError(f"{source.title} is a game tree. Export it from Gambit as .nfg.")
        elif start == [b"NFG", b"1"] or ".nfg" in suffixes:
            yield nfg.parse_nfg(_text(source, options.encoding), source.title)
        else:
            yield _with_header_settled(source, options, stack)


def _npy(source: Source) -> Table:
    try:
        with np.errstate(over="ignore"):
            matrix = np.load(source.path, mmap_mode="r", allow_pickle=False)
    except (ValueError, TypeError, EOFError, OverflowError, SyntaxError, tokenize.TokenError) as fault:
        raise InputError(f"{source.title} is damaged, or is no .npy file of numbers: {fault}") from None
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiub":
        raise InputError(
            f"{source.title} holds {matrix.dtype} in the shape {matrix.shape}, not a real matrix."
        )
    return Table(matrix, _counted(matrix.shape[0]), _counted(matrix.shape[1]))


def _text(source: Source, encoding: str) -> str:
    try:
        with io.TextIOWrapper(source.open(), encoding) as stream:
            text = stream.read(nfg.MOST_CHARACTERS + 1)
    except UnicodeError:
        raise InputError(
            f"{source.title} is not {encoding} text. Name its encoding with --encoding."
        ) from None
    refuse_past(nfg.MOST_CHARACTERS, len(text), source.title, "characters")
    return text.removeprefix("\ufeff")


def _counted(count: int) -> range:
    return range(1, count + 1)


def _counts_up(cells: Sequence[Any]) -> bool:
    """Whether cells read 0, 1, 2, ... or 1, 2, 3, ..., as when a program numbers the strategies."""
    texts = [str(cell).strip() for cell in cells]
    return len(texts) > 1 and any(texts == [str(at + start) for at in range(len(texts))] for start in (0, 1))


def _with_header_settled(source: Source, options: ReadOptions, stack: contextlib.ExitStack) -> TableFile:
    """Open a table. A header with numbers in it looks like a row of payoffs, so it is not guessed."""
    if options.header is not None or source.signature.startswith(b"PAR1"):
        return TableFile(source, options, (), stack)
    bare = TableFile(source, replace(options, header=False), (), stack)
    if not bare.sample:
        return bare  # It is LIBSVM text, as reading it will say.
    first, *rest = bare.sample
    first = first[: max(place for row in bare.sample for place, cell in enumerate(row, 1) if cell)]
    figures = [is_figure(cell) or cell in NOT_A_NUMBER or cell in options.missing for cell in first]
    cornered = len(first) > 2 and not is_figure(first[0]) and all(first[1:])
    if not any(figures[1:]) and not is_figure(first[0]) and (len(first) > 1 or not figures[0]):
        header = True
    elif cornered and (not first[0] or (rest and all(is_figure(row[0]) for row in rest))):
        header = True  # Numbered strategies, around a corner that is empty or has a title.
    elif all(figures[1:]) and not _counts_up(first[not figures[0] :]):
        header = False
    elif all(figures[1:]) and len(rest) + 1 == len(first) - (not figures[0]):
        header = False  # The game is square with that row.
    else:
        raise InputError(
            f"{source.title} starts with {', '.join(cell[:20] for cell in first[:4])}, which may be names or "
            "payoffs. Say which with --header or --no-header."
        )
    return TableFile(source, replace(options, header=True), (), stack) if header else bare


def _has_row_labels(file: TableFile, raw: Any, width: int) -> bool:
    header, first = file.header, raw.column(0)
    if width == 1:
        return False
    if holds_words(first):
        return True
    if file.has_header and (not header[0] or (not is_figure(header[0]) and all(map(is_figure, header[1:])))):
        return True
    if file.has_header and width == len(raw) + 1 and len(raw) > 2 and _counts_up(first.to_pylist()):
        raise InputError(
            f"{file.title}: column {header[0]!r} may number the rows or hold payoffs. "
            "Say which with --row-labels or --no-row-labels."
        )
    return False


def _matrix(file: TableFile, raw: Any, row_labels: bool | None) -> Table:
    places = file.filled(raw)
    rows: Sequence[Any] = _counted(len(raw))
    if file.format == "parquet" and file.names[-1] == "__index_level_0__":  # Where pandas keeps an index.
        places, row_labels = [places[-1], *places[:-1]], True
    if _has_row_labels(file, raw, len(places)) if row_labels is None else row_labels:
        at = places.pop(0)
        names = file.reader(at, kind="text").read(raw.column(at)).to_pylist()
        rows = [name or str(number) for number, name in enumerate(names, 1)]
    readers = [file.reader(at, kind="number") for at in places]
    matrix = np.empty((len(places), len(raw)))
    for line, reader, column in zip(matrix, readers, convert(raw, places, readers).columns, strict=True):
        values = column.to_numpy()
        if values.dtype.kind not in "fiub":
            raise InputError(f"{file.title}: column {reader.name!r} holds {column.type}, not numbers.")
        line[:] = values
    tell(readers)
    return Table(
        matrix.T, rows, [file.names[at] for at in places] if file.has_header else _counted(len(places))
    )
