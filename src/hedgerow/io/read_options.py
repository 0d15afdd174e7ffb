"""What a user can say about a table file where it is ambiguous. Light enough for `hedgerow --help`."""

import io
from dataclasses import dataclass

from hedgerow.core.errors import InputError

DATE_ORDERS = ("dmy", "mdy", "ymd")


@dataclass(frozen=True)
class ReadOptions:
    """Each field is a command-line option of the same name. None leaves the matter to the file."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    missing: tuple[str, ...] = ()
    header: bool | None = None
    skip: int | None = None
    sheet: str | None = None
    date_order: str | None = None
    numbers: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.delimiter is not None and (not self.delimiter or set(self.delimiter) & set('"\r\n\0')):
            raise InputError(f"--delimiter cannot be {self.delimiter!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ','; got {self.decimal!r}.")
        if self.date_order not in (None, *DATE_ORDERS):
            raise InputError(f"--date-order must be dmy, mdy or ymd; got {self.date_order!r}.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise InputError(f"--encoding {self.encoding!r} is unknown. Try cp1252 or utf-16.") from None
