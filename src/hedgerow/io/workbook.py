"""One sheet of an .xlsx workbook, as tables of text. Formulas give their last saved value."""

import contextlib
import itertools
import logging
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from hedgerow.core.errors import InputError
from hedgerow.core.extras import needs_extra
from hedgerow.core.schema import level_text, listing
from hedgerow.io.layout import HEAD_ROWS, Expected, Row, find_layout, gather
from hedgerow.io.limits import LARGEST_WORKBOOK, refuse_past
from hedgerow.io.names import name_key
from hedgerow.io.read_options import ReadOptions
from hedgerow.io.sources import Source

_log = logging.getLogger(__name__)


class Workbook:
    """The sheet that `--sheet` names, or else the first visible one that holds a table."""

    def __init__(
        self, source: Source, options: ReadOptions, expected: Expected, stack: contextlib.ExitStack
    ) -> None:
        with needs_extra("xlsx", "Reading a workbook"):
            import openpyxl
        self._title = source.title
        stream = stack.enter_context(source.path.open("rb"))
        with self._faults(), warnings.catch_warnings(action="ignore"):  # They concern styles and drawings.
            size = sum(part.file_size for part in zipfile.ZipFile(stream).infolist())
            refuse_past(LARGEST_WORKBOOK, size, source.title, "bytes when unzipped")
            sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
        self._sheet = self._choose(sheets, options.sheet, expected)
        head = list(itertools.islice(self._rows(self._sheet, options.skip or 0), HEAD_ROWS))
        self._width = max((len(row.cells) for row in head), default=0)
        self.layout = find_layout(map(self._padded, head), source.title, options, expected)

    def tables(self) -> Iterator[pa.Table]:
        """Yield the rows below the header."""
        rows = self._rows(self._sheet, self.layout.start)
        return gather(map(self._padded, rows), self._width, self._title)

    def _choose(self, sheets: list[Any], wanted: str | None, expected: Expected) -> Any:
        titles, names = [sheet.title for sheet in sheets], set(map(name_key, expected or ()))

        def promise(sheet: Any) -> tuple[bool, bool]:
            """Whether the sheet has the expected names, and whether it is more than a cover or notes."""
            top = [row.cells for row in itertools.islice(self._rows(sheet, 0), 20)]
            return (
                any(names <= set(map(name_key, cells)) for cells in top),
                sum(sum(map(bool, cells)) > 1 for cells in top) > 1,
            )

        if wanted:
            choices = [sheet for sheet in sheets if sheet.title.casefold() == wanted.casefold()]
        else:
            choices = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        if not choices:
            raise InputError(f"{self._title} has no such sheet. Pass --sheet with one of {listing(titles)}.")
        sheet = max(choices, key=promise)
        if not wanted and len(sheets) > 1:
            _log.warning(f"Reading sheet {sheet.title!r} of {listing(titles)}. --sheet picks another.")
        return sheet

    def _rows(self, sheet: Any, above: int) -> Iterator[Row]:
        sheet.reset_dimensions()  # Some programs state them wrongly, which would cut rows off.
        with self._faults():
            for line, row in enumerate(sheet.iter_rows(min_row=above + 1), above + 1):
                cells = [_text(cell) for cell in row]
                while cells and not cells[-1]:
                    cells.pop()
                if cells:
                    yield Row(line, cells)

    def _padded(self, row: Row) -> Row:
        return Row(row.line, row.cells + [""] * (self._width - len(row.cells)))

    @contextlib.contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as fault:  # The zip, XML and workbook layers each raise their own.
            raise InputError(
                f"{self._title} is a zip file, but no readable .xlsx workbook: {fault}"
            ) from None


def _text(cell: Any) -> str:
    value = cell.value
    if type(value) is int and not cell.number_format.strip("0"):  # The format 00000 shows a code's zeros.
        return str(value).zfill(len(cell.number_format))
    text = "" if value is None else level_text(value)
    # A true number must not look like the text 1.234, which may be over a thousand.
    return text + "0" if type(value) is float and text[-4:-3] == "." else text
