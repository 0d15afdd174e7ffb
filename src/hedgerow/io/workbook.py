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
from hedgerow.core.schema import level_text, listing
from hedgerow.io.layout import HEAD_ROWS, Expected, Row, find_layout, gather
from hedgerow.io.limits import LARGEST_WORKBOOK, refuse_past
from hedgerow.io.read_options import ReadOptions
from hedgerow.io.sources import Source

_log = logging.getLogger(__name__)


class Workbook:
    """The sheet that `--sheet` names, or else the first visible one."""

    def __init__(
        self, source: Source, options: ReadOptions, expected: Expected, stack: contextlib.ExitStack
    ) -> None:
        try:
            import openpyxl
        except ImportError:
            raise InputError("Reading a workbook needs openpyxl: pip install 'hedgerow[xlsx]'.") from None
        self._title = source.title
        stream = stack.enter_context(source.path.open("rb"))
        with self._faults(), warnings.catch_warnings(action="ignore"):  # They concern styles and drawings.
            size = sum(part.file_size for part in zipfile.ZipFile(stream).infolist())
            refuse_past(LARGEST_WORKBOOK, size, source.title, "bytes when unzipped")
            sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
        self._sheet = self._choose(sheets, options.sheet)
        self._sheet.reset_dimensions()  # Some programs state them wrongly, which would cut rows off.
        head = list(itertools.islice(self._rows(options.skip or 0), HEAD_ROWS))
        self._width = max((len(row.cells) for row in head), default=0)
        self.layout = find_layout(map(self._padded, head), source.title, options, expected)

    def tables(self) -> Iterator[pa.Table]:
        """Yield the rows below the header."""
        return gather(map(self._padded, self._rows(self.layout.start)), self._width, self._title)

    def _choose(self, sheets: list[Any], wanted: str | None) -> Any:
        titles = [sheet.title for sheet in sheets]
        for sheet in sheets:
            if sheet.title.casefold() == wanted.casefold() if wanted else sheet.sheet_state == "visible":
                if not wanted and len(sheets) > 1:
                    _log.warning(
                        f"Reading sheet {sheet.title!r} of {listing(titles)}. --sheet picks another."
                    )
                return sheet
        raise InputError(f"{self._title} has no such sheet. Pass --sheet with one of {listing(titles)}.")

    def _rows(self, above: int) -> Iterator[Row]:
        with self._faults():
            for line, row in enumerate(self._sheet.iter_rows(min_row=above + 1), above + 1):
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
