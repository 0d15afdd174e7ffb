"""Where the table starts in the rows of a text file or a sheet, and what its columns are called."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from hedgerow.core.errors import InputError
from hedgerow.io.limits import MOST_COLUMNS, refuse_past
from hedgerow.io.names import name_key
from hedgerow.io.numbers import NOT_A_NUMBER
from hedgerow.io.read_options import ReadOptions

# Names that a header would have. None says that no header is expected, so that it takes proof to see one.
Expected: TypeAlias = Collection[str] | None
HEAD_ROWS = 500  # The rows that the layout is judged on.
_BATCH_CELLS = 1 << 18
_COMMENTS = ("#", "%", "@")
_FIGURE = re.compile(r"[-+−($€£]*[.,]?\d[\d.,:/ \xa0+-]*([eET][-+]?[\d:.]+Z?)?[%)]?")
_RULE = re.compile(r"[-–—=+: ]+")
_UNIT = (re.compile(r"[(\[].*[)\]]"), re.compile(r"[(\[].*[)\]]|\D{1,15}\d?"))  # Above text; above numbers.
_log = logging.getLogger(__name__)


class Row(NamedTuple):
    """The cells of a row, and the number of its last line, counting from 1."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    """The table's rows come after line `start`. A column with no name has ""; `sample` is the first rows."""

    start: int
    names: list[str]
    has_header: bool
    sample: list[list[str]]

    def span(self) -> range:
        """Return the columns less those on either side that have no name and, in `sample`, no value."""
        if not self.has_header or (self.names[0] and self.names[-1]):
            return range(len(self.names))
        rows = [self.names, *self.sample]
        used = [at for row in rows for at, cell in enumerate(row[: len(self.names)]) if cell]
        return range(min(used), max(used) + 1)


def is_figure(cell: str) -> bool:
    """Whether a cell looks like a number or a date, however it is spelled."""
    return _FIGURE.fullmatch(cell) is not None


def usual_width(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """Return the commonest number of cells below any comments, and its count. Later rows win a tie."""
    table = list(itertools.dropwhile(lambda cells: cells[0].startswith(_COMMENTS), rows)) or rows
    return Counter(map(len, reversed(table))).most_common(1)[0]


def find_layout(head: Iterable[Row], title: str, options: ReadOptions, expected: Expected) -> Layout:
    """Tell title rows, the header and data apart. A row that has the `expected` names is the header."""
    rows = [Row(line, [cell.strip() for cell in cells]) for line, cells in head]
    rows = [row for row in rows if any(row.cells)]
    if not rows:
        raise InputError(f"{title} has no rows.")
    width, _ = usual_width([row.cells for row in rows])
    refuse_past(MOST_COLUMNS, width, title, "columns")
    body = [row.cells for row in rows if len(row.cells) == width]
    judge = _Judge(body, expected, options.missing)
    first = 0 if options.skip is not None else judge.count_titles(rows)
    has_header = judge.is_header(rows[first].cells) if options.header is None else options.header
    in_data = not has_header and not judge.heads_figures(rows[first].cells)
    if in_data:  # Above data, a row of the right width is data too, with empty cells.
        first = next(at for at, row in enumerate(rows) if at == first or len(row.cells) == width)
    if first and rows[first - 1].line + 1 == rows[first].line:
        above = rows[first - 1]
        if len(above.cells) != width and in_data and not above.cells[0].startswith(_COMMENTS):
            raise _ragged(title, above, width)
    if first:
        _log.warning(f"{title}: the table starts in line {rows[first].line}. --skip sets the lines above it.")
    if not has_header:
        if options.header is None:
            _log.warning(f"{title} seems to have no header: columns go by number. If it has, pass --header.")
        start = rows[first - 1].line if first else options.skip or 0
        return Layout(start, [""] * width, False, [row.cells for row in rows[first:]])
    header = rows[first]
    if len(rows) > first + 2 and judge.holds_units(rows[first + 1].cells):
        first += 1
        _log.warning(f"{title}: line {rows[first].line} is taken for units or a rule, and left out.")
    sample = [row.cells for row in rows[first + 1 :]]
    if not sample:
        raise InputError(f"{title} has a header but no rows. If its one line is a row, pass --no-header.")
    return Layout(rows[first].line, _align(header, sample, width, title), True, sample)


class _Judge:
    """Compares a row near the top with the columns below it."""

    def __init__(self, body: list[list[str]], expected: Expected, missing: Collection[str]) -> None:
        self.expected, self.wants_proof = {name_key(name) for name in expected or ()}, expected is None
        self.missing, self.gaps = missing, {*NOT_A_NUMBER, *missing}
        # Files that are joined end to end repeat their header, which is no guide to what a column holds.
        numeric = any(is_figure(cell) for cells in body[1:3] for cell in cells)
        titled = numeric and len(body[0]) > 1 and not any(map(is_figure, body[0]))
        below = [cells for cells in body[1:] if not titled or cells[1:] != body[0][1:]]
        self.columns = list(zip(*(below or body[1:] or body), strict=True))
        self.used = sum(map(any, zip(*body, strict=True)))
        lower = [
            [cell for cell in column[len(column) // 2 :][-20:] if cell not in self.gaps]
            for column in self.columns
        ]
        self.figures = [2 * sum(map(is_figure, cells)) > len(cells) for cells in lower]

    def count_titles(self, rows: list[Row]) -> int:
        """Count the rows above the first that fills the table's width."""
        width = len(self.columns)
        for at, (row, below) in enumerate(itertools.pairwise(rows)):
            filled = sum(map(bool, row.cells))
            if len(row.cells) == width and filled >= self.used:
                return at
            # A header may lack a name or two; so may a title, but then a fuller header follows it.
            wide = len(row.cells) >= width - 1 and filled > max(1, self.used / 2)
            corner = len(row.cells) == width and not row.cells[0] and filled == self.used - 1
            fuller = sum(map(bool, below.cells)) > filled and self.heads_figures(below.cells)
            if (wide or corner or self._is_expected(row.cells)) and not fuller:
                return at
        return len(rows) - 1 if self.is_header(rows[-1].cells) and len(rows[0].cells) != width else 0

    def is_header(self, cells: list[str]) -> bool:
        if self._is_expected(cells) or self.heads_figures(cells):
            return True
        if self.wants_proof:
            return False
        pairs = list(zip(self._padded(cells), self.columns, self.figures, strict=False))
        numbered = [(cell, column) for cell, column, figures in pairs if figures and cell]
        if numbered:  # Years or 0, 1, 2 are names if they count up above numbers of another form.
            first = numbered[0][0]
            counting = first.isdecimal() and all(
                cell == str(int(first[:18]) + step) for step, (cell, _) in enumerate(numbered)
            )
            alike = all(
                len(below) == len(cell) or (below.isdecimal() and len(cell) < 4)
                for cell, column in numbered
                for below in column
                if below
            )
            return counting and len(numbered) >= 3 and not alike
        recurring = sum(cell in column for cell, column, _ in pairs if cell)
        return 2 * recurring < len(pairs) or (len(self.columns[0]) == 1 and not self.expected)

    def holds_units(self, cells: list[str]) -> bool:
        """Whether a row below the header has only units above numbers, and dashes or brackets elsewhere."""
        if len(cells) != len(self.columns) or len(cells) < 2:
            return False
        own = [  # What recurs below is data.
            bool(_RULE.fullmatch(cell) or (cell not in self.gaps and _UNIT[figures].fullmatch(cell)))
            and cell not in self.missing
            and column.count(cell) < 2
            for cell, column, figures in zip(cells, self.columns, self.figures, strict=True)
            if cell
        ]
        return all(own)

    def _is_expected(self, cells: list[str]) -> bool:
        found = self.expected.intersection(map(name_key, cells))
        words = sum(not is_figure(name) for name in found)
        return 2 * words > len(self.expected) or len(found) == len(self.expected) > 1

    def heads_figures(self, cells: list[str]) -> bool:
        """Whether words stand above numbers, and are more than a slip in a row of data."""
        above = [cell for cell, figures in zip(self._padded(cells), self.figures, strict=False) if figures]
        numbers = [cell for cell in above if is_figure(cell)]
        words = sum(cell not in self.gaps for cell in above) - len(numbers)
        ids = all(map(str.isdecimal, numbers)) and len(set(numbers)) == len(numbers)
        return words > len(numbers) or (words > 0 and ids)

    def _padded(self, cells: list[str]) -> list[str]:
        return ["", *cells] if len(cells) + 1 == len(self.columns) and any(self.columns[-1]) else cells


def _align(header: Row, sample: list[list[str]], width: int, title: str) -> list[str]:
    """Return a name for each of `width` cells."""
    names, rows = header.cells, [cells for cells in sample if len(cells) == width]
    if not any(names[width:]) and not any(any(cells[len(names) :]) for cells in rows):
        return (names + [""] * width)[:width]
    leading = [cells[0] for cells in rows]
    counted = leading == [str(row + 1) for row in range(len(rows))]
    if len(names) + 1 != width or not (counted or not any(map(is_figure, leading))):
        raise _ragged(title, header, width)
    _log.warning(f"{title}: the header is one name short, so the first column is called column1.")
    return ["", *names]


def _ragged(title: str, row: Row, width: int) -> InputError:
    return InputError(
        f"{title}: line {row.line:,} has a cell count of {len(row.cells):,}, but other rows have {width:,}. "
        f"It starts with {row.cells[0][:40]!r}. Mend the line, or check --delimiter and --skip."
    )


def gather(rows: Iterable[Row], width: int, title: str) -> Iterator[pa.Table]:
    """Turn rows into tables of text, with null for an empty cell. A row of another width is refused."""

    def fitted() -> Iterator[list[str]]:
        for row in rows:
            if len(row.cells) == width:
                yield row.cells
            elif "".join(row.cells).strip():
                if len(row.cells) < width or "".join(row.cells[width:]).strip():
                    raise _ragged(title, row, width)
                yield row.cells[:width]

    remaining = fitted()
    while batch := list(itertools.islice(remaining, max(64, _BATCH_CELLS // width))):
        cells = [cell or None for row in batch for cell in row]
        columns = [pa.array(cells[at::width], pa.string()) for at in range(width)]
        yield pa.table(columns, [str(at) for at in range(width)])
