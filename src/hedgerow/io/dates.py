"""Dates as people spell them. Those with no time zone are taken as UTC."""

import itertools
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

TIMESTAMP = pa.timestamp("us")
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_DAYS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    r"\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d",
    rf"\d\d?\.?[- /]?{_MONTH}[- /,]*(\d\d|\d{{4}})",
    rf"{_MONTH}\.? \d\d?,? \d{{4}}",
)
LOOKS_LIKE_A_DATE = rf"^({'|'.join(_DAYS)})(,?[ T]\d\d?:\d\d.*)?$"
_ISO = r"^\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?$"
# A year comes in two digits first, since %Y would take 24 for the year 24.
_NAMED = ("%d %b %y", "%d %b %Y", "%d%b%y", "%d%b%Y", "%b %d %Y")
_ORDERED = {"dmy": ("%d %m %y", "%d %m %Y"), "mdy": ("%m %d %y", "%m %d %Y"), "ymd": ("%y %m %d",), None: ()}
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def parse_dates(texts: Any, order: str | None) -> Any:
    """Return timestamps, with null where a text is no date. With no `order`, 01/02/2024 is none."""
    iso = pc.match_substring_regex(texts, _ISO)
    dates = _parse_iso(pc.if_else(iso, texts, None))
    if dates.null_count == texts.null_count:
        return dates
    texts = pc.if_else(pc.and_not(pc.match_substring_regex(texts, LOOKS_LIKE_A_DATE), iso), texts, None)
    texts = pc.replace_substring_regex(texts, "[-/., ]+", " ")
    year_first = pc.match_substring_regex(texts, r"^\d{4} ")
    for formats, chosen in ((("%Y %m %d",), year_first), (_ORDERED[order] + _NAMED, pc.invert(year_first))):
        left = pc.if_else(chosen, texts, None)
        for day, time in itertools.product(formats, _TIMES):
            if left.null_count == len(left):
                break
            found = pc.strptime(left, day + time, "us", error_is_null=True)
            dates, left = pc.coalesce(dates, _real(found, left)), pc.if_else(found.is_null(), left, None)
    return dates


def _real(dates: Any, texts: Any) -> Any:
    """Drop 31 February, which `strptime` rolls over into March."""
    if dates.null_count == len(dates):
        return dates
    late = pc.match_substring_regex(texts, r"^(\w+ )?(29|3[01]) \w+( |$)|^\d{4} \d+ (29|3[01])")
    rolled = pc.and_(
        pc.and_(late, pc.less(pc.day(dates), 4)), pc.is_in(pc.month(dates), pa.array([3, 5, 7, 10, 12]))
    )
    return pc.if_else(rolled, None, dates)


def _parse_iso(texts: Any) -> Any:
    texts = pc.replace_substring_regex(texts, r"(\.\d{6})\d+", r"\1")
    zoned = pc.match_substring_regex(texts, r":.*[-+Z]")
    try:
        local = pc.if_else(zoned, None, texts).cast(TIMESTAMP)
        return pc.coalesce(
            local, pc.if_else(zoned, texts, None).cast(pa.timestamp("us", "UTC")).cast(TIMESTAMP)
        )
    except pa.ArrowInvalid:  # Some day does not exist. Halve the texts to find the first.
        if len(texts) == 1:
            return pa.nulls(1, TIMESTAMP)
        half = len(texts) // 2
        first = _parse_iso(texts[:half])
        sound = first.null_count == texts[:half].null_count
        return pa.concat_arrays(
            [first, _parse_iso(texts[half:]) if sound else pa.nulls(len(texts) - half, TIMESTAMP)]
        )
