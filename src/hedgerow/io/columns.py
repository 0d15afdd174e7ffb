"""From a column of text to numbers, dates, booleans or categories, without a silent misread."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NoReturn

import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.core.cells import Kind
from hedgerow.core.errors import InputError
from hedgerow.core.schema import level_text
from hedgerow.io import dates, labels, numbers
from hedgerow.io.read_options import DATE_ORDERS, ReadOptions

_SAMPLE = 1000  # The cells that a column's kind is judged on. All cells must then fit that kind.
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False, "1.0": True, "0.0": False}
_FEW = 10


def is_text(column: Any) -> bool:
    """Whether an Arrow column holds text, dictionary-encoded or not."""
    held = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return held in (pa.string(), pa.large_string(), pa.string_view())


@dataclass
class ColumnReader:
    """Reads one column, in one batch or several. What the first batch settles holds for the rest.

    Without a `kind` it finds one. "text" keeps ids as they were typed. `decimal` and `date_order` start as
    what to assume where the cells allow two readings, and `levels` are the categories that a model knows.
    """

    name: str
    title: str
    options: ReadOptions
    kind: Kind | Literal["text"] | None = None
    decimal: str | None = None
    date_order: str | None = None
    unit: str | None = None
    levels: Sequence[str] | None = None
    typed: bool = False  # The file has types of its own, so that its text is not numbers.
    wary: bool = False  # The file may come from where 1.234 is over a thousand.
    literal: bool = False  # The user asked for categories, so "a" and "A" are two.
    notices: list[str] = field(default_factory=list)
    _rows: int = 0

    def read(self, column: Any) -> Any:
        """Return the next batch as float64, timestamps, booleans or a dictionary of text."""
        values = self._read_text(column) if is_text(column) else self._read_typed(column)
        if pa.types.is_floating(values.type):
            values = self._finite(values)
        self._rows += len(column)
        return values

    def _read_typed(self, column: Any) -> Any:
        if pa.types.is_nested(column.type) or column.type in (pa.binary(), pa.large_binary()):
            raise InputError(f"{self._where} holds {column.type}, not numbers, text, dates or booleans.")
        if self.kind in ("category", "text") or pa.types.is_dictionary(column.type):
            if pa.types.is_floating(column.type):
                column = pc.if_else(pc.is_nan(column), None, column)
            encoded = _encode(column)
            spelled = pa.array(map(level_text, encoded.dictionary.to_pylist()), pa.string())
            return self._read_text(
                pa.chunked_array([pa.DictionaryArray.from_arrays(encoded.indices, spelled)])
            )
        if self._marked and pa.types.is_integer(column.type):
            return column.cast(pa.float64(), safe=False)
        return column

    def _read_text(self, column: Any) -> Any:
        if (values := self._plain_numbers(column)) is not None:
            self.kind, self.unit = "number", ""
            return values
        encoded = _encode(column)
        typed, codes = encoded.dictionary.cast(pa.string()), encoded.indices
        texts = labels.tidy(typed)
        if self.kind not in ("category", "text"):
            figures = numbers.plain_spelling(labels.without(texts, self._gaps(numbers.NOT_A_NUMBER)))
            guessed = self.kind is None
            self.kind = self.kind or self._judge(figures, codes)
            if self.kind != "category":
                values = {"number": self._numbers, "date": self._dates, "boolean": _booleans}[self.kind](
                    figures
                )
                misfits = pc.and_(figures.is_valid(), values.is_null())
                if pc.any(misfits).as_py():
                    self._refuse(texts, codes, misfits, guessed)
                return values.take(codes)
        named = (
            self._new_labels(texts, codes)
            if self.levels is None
            else self._matcher.match(typed, texts, codes)
        )
        distinct = named.dictionary_encode()
        return pa.DictionaryArray.from_arrays(distinct.indices.take(codes), distinct.dictionary)

    def _plain_numbers(self, column: Any) -> Any:
        """The fast way, for the usual column. None leaves the column to the general way."""
        guessing = self.kind is None and not self.typed
        if not (guessing or self.kind == "number") or self.unit or column.type != pa.string():
            return None
        if self._doubtful and pc.any(pc.match_substring(column, ".")).as_py():
            return None
        values = numbers.quick_numbers(column, self._mark, self._gaps(numbers.NOT_A_NUMBER))
        return (
            None
            if values is None or (guessing and _whole(values) and numbers.zero_padded(column))
            else values
        )

    def _judge(self, figures: Any, codes: Any) -> Kind:
        present = codes.filter(figures.is_valid().take(codes))
        if len(present) == 0:
            return "category" if self.typed else "number"
        sample = figures.take(present[:: max(1, len(present) // _SAMPLE)])
        if len(distinct := figures.drop_null()) > _FEW:  # Rows that all say "unknown" must not hide numbers.
            sample = distinct[:: max(1, len(distinct) // _SAMPLE)]

        def share(pattern: str) -> float:
            return pc.mean(pc.match_substring_regex(sample, pattern)).as_py()

        if share(dates.LOOKS_LIKE_A_DATE) > 0.5 and any(
            2 * dates.parse_dates(sample, order).null_count < len(sample) for order in DATE_ORDERS
        ):
            return "date"
        if self.typed:
            return "category"
        if pc.all(pc.is_in(pc.utf8_lower(distinct), pa.array(["true", "false"]))).as_py():
            return "boolean"
        if share(numbers.LOOKS_NUMERIC) <= 0.5:
            return "category"
        if code := numbers.zero_padded(figures):
            self.notices.append(
                f"has codes such as {code!r}, so it is read as categories. --numbers overrides that"
            )
            return "category"
        unit = numbers.find_unit(sample.to_pylist())
        fits = pc.or_(*(numbers.parse_numbers(figures, mark, unit).is_valid() for mark in ".,"))
        others, fitting = figures.filter(pc.invert(fits)).drop_null(), pc.sum(fits).as_py()
        # A few stray words do not make categories of numbers, but "2, 3, 4, more" are categories.
        if pc.mean(fits.take(present)).as_py() >= 0.9 or (len(others) <= 3 and fitting > _FEW):
            self.unit = unit
            return "number"
        self.notices.append(
            f"mixes numbers with text such as {others[0].as_py()!r}, so it is read as categories"
        )
        return "category"

    @property
    def _mark(self) -> str | None:
        return self.options.decimal or self.decimal

    @property
    def _doubtful(self) -> bool:
        return self.wary and not self._mark

    def _numbers(self, figures: Any) -> Any:
        if self.unit is None:
            self.unit = numbers.find_unit(figures.drop_null()[:_SAMPLE].to_pylist())
        values = numbers.parse_numbers(figures, self._mark, self.unit)
        if (
            self.options.decimal
            or self._rows
            or (values.null_count == figures.null_count and not self._doubtful)
        ):
            return values
        readings = {mark: numbers.parse_numbers(figures, mark, self.unit) for mark in ".,"}
        mark = self._choose(figures, readings, self.decimal, "--decimal . or --decimal ,")
        self.decimal = mark or self.decimal
        return readings[mark or "."]

    def _dates(self, figures: Any) -> Any:
        order = self.options.date_order or (self.date_order if self._rows else None)
        values = dates.parse_dates(figures, order)
        if order or values.null_count == figures.null_count:
            return values
        readings = {order: dates.parse_dates(figures, order) for order in DATE_ORDERS}
        order = self._choose(figures, readings, self.date_order, "--date-order dmy, mdy or ymd")
        self.date_order = order or self.date_order
        return (
            min(readings.values(), key=lambda reading: reading.null_count)
            if order is None
            else readings[order]
        )

    def _choose(self, figures: Any, readings: dict[str, Any], assumed: str | None, option: str) -> str | None:
        """Return the reading that fits the most cells, or None if those that do all agree."""
        fewest = min(reading.null_count for reading in readings.values())
        best = [key for key, reading in readings.items() if reading.null_count == fewest]
        if len(best) == 1 or assumed in best:
            return best[0] if len(best) == 1 else assumed
        for other in best[1:]:
            differing = figures.filter(pc.not_equal(readings[best[0]], readings[other]))
            if len(differing):
                raise InputError(
                    f"{self._where} has {differing[0].as_py()!r}, which can be read in two ways. "
                    f"Choose with {option}"
                )
        return None

    @cached_property
    def _marked(self) -> list[float]:
        """The numbers among `--missing`: 99 also marks 99.00."""
        marked = numbers.parse_numbers(pa.array(self.options.missing, pa.string()), self._mark, "")
        return marked.drop_null().to_pylist()

    def _finite(self, values: Any) -> Any:
        if self._marked:
            values = pc.if_else(pc.is_in(values, pa.array(self._marked, values.type)), None, values)
        infinite = pc.is_inf(values.cast(pa.float32()) if values.type == pa.float16() else values)
        if pc.any(infinite).as_py():
            row = pc.index(infinite, True).as_py()
            raise InputError(
                f"{self._where} is infinite in row {self._rows + row + 1:,}. "
                f"Mend it, or pass --missing={values[row].as_py()} to treat it as missing."
            )
        return values

    def _refuse(self, texts: Any, codes: Any, misfits: Any, guessed: bool) -> NoReturn:
        row = pc.index(misfits.take(codes), True).as_py()
        cell = texts[codes[row].as_py()].as_py()[:60]
        few = pc.sum(misfits).as_py() <= 3
        advice = [f"pass --missing {cell!r} if it marks a gap"] if few else []
        if self.kind == "number" and re.fullmatch(r"[-+]?\d+[.,][\d.,]+", cell):
            advice = ["name the decimal mark with --decimal"]
        elif self.kind == "date" and re.match(r"\d\d?[-/.]\d\d?[-/.]", cell):
            advice = ["check --date-order"]
        elif self.kind == "date" and re.fullmatch(r"\d{5}(\.\d+)?", cell):
            advice = ["give the column a date format in the spreadsheet"]
        if guessed:
            advice.append(f"pass --categories {self.name!r}")
        held = f"{self.kind}s" + (f" in {self.unit}" if self.unit else "")
        verb = "holds" if guessed else "must hold"
        raise InputError(
            f"{self._where} {verb} {held}, but row {self._rows + row + 1:,} has {cell!r}. "
            f"{', or '.join(['Mend such cells', *advice])}."
        )

    def _new_labels(self, texts: Any, codes: Any) -> Any:
        if self.kind == "text" or self.typed:
            return labels.without(texts, self._gaps({""}))
        texts = labels.without(texts, self._gaps(labels.usual_gaps(texts)))
        if not self.literal:
            texts, notice = labels.merge_spellings(texts, codes)
            if notice:
                self.notices.append(notice)
        return texts

    @cached_property
    def _matcher(self) -> labels.LevelMatcher:
        return labels.LevelMatcher(self.levels or (), self.options.missing)

    def closing_notices(self, unseen: bool = True) -> list[str]:
        """Return what a user should know of the batches read, with or without the values outside `levels`."""
        matched = self._matcher.notices(self._rows, unseen) if self.levels else []
        return [f"Column {self.name!r} {text}." for text in dict.fromkeys([*self.notices, *matched])]

    def _gaps(self, markers: Collection[str]) -> list[str]:
        return [*markers, *self.options.missing]

    @property
    def _where(self) -> str:
        return f"{self.title}: column {self.name!r}"


def _encode(column: Any) -> Any:
    encoded = column.dictionary_encode().combine_chunks()
    return encoded.dictionary_decode().dictionary_encode() if encoded.dictionary.null_count else encoded


def _whole(values: Any) -> bool:
    return pc.all(pc.equal(values[:64], pc.floor(values[:64]))).as_py() is not False


def _booleans(figures: Any) -> Any:
    found = pc.index_in(pc.utf8_lower(figures), pa.array(list(_BOOLEANS)))
    return pa.array(list(_BOOLEANS.values())).take(found)
