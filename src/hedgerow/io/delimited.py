"""CSV and its relatives, as tables of text.

Arrow splits regular UTF-8 files at full speed. Python's `csv` takes what Arrow cannot express (runs of
spaces, a space before a quote) and takes over at an irregular row, where it can name the line.
"""

import codecs
import contextlib
import csv
import itertools
import re
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.csv

from hedgerow.core.errors import InputError
from hedgerow.io.layout import HEAD_ROWS, Expected, Row, find_layout, gather, is_figure, usual_width
from hedgerow.io.limits import LONGEST_LINE
from hedgerow.io.read_options import ReadOptions
from hedgerow.io.sources import Source

# In a tie the earlier one wins: a comma may also be a decimal mark.
_DELIMITERS = ("\t", ";", "|", "::", ",")
_ALIASES = {"tab": "\t", "\\t": "\t", "space": " "}


def read_head(source: Source, options: ReadOptions) -> list[str]:
    """Return the first lines that `--skip` leaves."""
    head: list[str] = []
    size = 0
    for line in itertools.islice(source.lines(options.encoding), options.skip, None):
        head.append(line)
        size += len(line)
        if len(head) >= HEAD_ROWS or (size > 1 << 19 and len(head) >= 20):
            break
    return head


class Delimited:
    """A text file whose cells are separated by a delimiter."""

    def __init__(self, source: Source, head: list[str], options: ReadOptions, expected: Expected) -> None:
        csv.field_size_limit(LONGEST_LINE)
        self.source, self._encoding = source, options.encoding
        given = options.delimiter
        self.delimiter = _ALIASES.get(given, given) if given else self._choose_delimiter(head)
        rows = list(self._split(head, self.delimiter, options.skip or 0))
        self.layout = find_layout(rows, source.title, options, expected)
        self._regular = (
            len(self.delimiter.encode()) == 1
            and self.delimiter != " "
            and codecs.lookup(options.encoding).name.startswith("utf-8")
            and not any(f'{self.delimiter} "' in line for line in head)
        )

    def tables(self) -> Iterator[pa.Table]:
        """Yield the rows below the header."""
        done, start = 0, self.layout.start
        if self._regular:
            with contextlib.suppress(pa.ArrowInvalid, OSError):
                for table in self._arrow_tables():
                    done += len(table)
                    yield table
                return
        lines = itertools.islice(self.source.lines(self._encoding), start, None)
        rows = itertools.islice(self._split(lines, self.delimiter, start), done, None)
        yield from gather(rows, len(self.layout.names), self.source.title)

    def _arrow_tables(self) -> Iterator[pa.Table]:
        names = [str(at) for at in range(len(self.layout.names))]
        reader = pyarrow.csv.open_csv(
            self.source.open(),
            pyarrow.csv.ReadOptions(skip_rows=self.layout.start, column_names=names, block_size=1 << 20),
            pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )
        with reader:
            for batch in reader:
                yield pa.Table.from_batches([batch])

    def _split(self, lines: Iterable[str], delimiter: str, above: int) -> Iterator[Row]:
        if delimiter == " ":
            lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
        elif len(delimiter) > 1:
            separator, delimiter = delimiter, "\x1f"
            lines = (line.replace(separator, "\x1f") for line in lines)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        try:
            yield from (Row(above + reader.line_num, cells) for cells in reader if cells)
        except csv.Error as fault:
            line = above + reader.line_num
            raise InputError(
                f"{self.source.title}: a quote above line {line:,} is not closed: {fault}."
            ) from None

    def _choose_delimiter(self, head: list[str]) -> str:
        """Return the delimiter that cuts the most rows into the same number of cells."""
        if head and (declared := re.fullmatch(r'"?sep=(.)"?\s*', head[0])):  # A line that Excel obeys.
            return declared[1]

        def agreement(delimiter: str) -> float:
            rows = [row.cells for row in self._split(head, delimiter, 0) if "".join(row.cells).strip()]
            width, count = usual_width(rows) if rows else (0, 0)
            # Spaces also part the words of a single column, so they count only between numbers.
            if width < 2 or (delimiter == " " and not any(map(is_figure, rows[-1]))):
                return 0.0
            return count / len(rows) / (2 if delimiter == " " else 1)

        text = "".join(head)
        scores = {mark: agreement(mark) for mark in (*_DELIMITERS, " ") if mark in text}
        return max(scores, key=scores.__getitem__) if any(scores.values()) else ","
