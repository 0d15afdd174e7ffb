"""Limits on table files. docs/limits.md gives them to users."""

from hedgerow.core.errors import InputError

MOST_COLUMNS = 100_000
MOST_SPARSE_COLUMNS = 1 << 24
LONGEST_LINE = 1 << 22
MOST_CELLS = 2_000_000_000  # Of a table that is held in memory. One that is streamed has no limit.
LARGEST_WORKBOOK = 1 << 32  # Bytes, unzipped.


def refuse_past(limit: int, count: int, title: str, things: str) -> None:
    """Refuse a file that has more `things` than `limit`."""
    if count > limit:
        raise InputError(f"{title} has {count:,} {things} or more, and the limit is {limit:,}.")
