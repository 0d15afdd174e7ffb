"""Numbers as people and spreadsheets spell them: 1,234.5 and 1.234,5, (12), 45% and 3 kg."""

import re
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_SHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
# Missing in any column, and missing only among numbers, dates or booleans.
NOT_A_VALUE = frozenset(
    {"", "?", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "null", "\\N", *_SHEET_ERRORS}
)
NOT_A_NUMBER = NOT_A_VALUE | {
    "na",
    "N/a",
    "n.a.",
    "NAN",
    "NaT",
    "Null",
    "None",
    "none",
    "-",
    "--",
    "–",
    "—",
    ".",
}

_CURRENCY = "[$€£¥₹]"
_UNIT = re.compile(
    rf"[-+(]?({_CURRENCY}) ?[-\d.,' ]+\)?|[-+(]?[\d.,' ]*\d(?: ?(%|{_CURRENCY})| ([^\W\d]\S*))\)?"
)
LOOKS_NUMERIC = (
    rf"^[-+(<>~]?{_CURRENCY}? ?-?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?( ?%| ?{_CURRENCY}| \pL\S*)?[-)]?$"
)


def _pattern(mark: str | None) -> str:
    """With no mark known, the point is taken as decimal, and nothing as a separator of thousands."""
    point, groups = {".": (r"\.", ", '"), ",": (",", ". '"), None: (r"\.", " '")}[mark]
    whole = rf"\d+|[1-9]\d{{0,2}}([{groups}]\d{{3}})+"
    return rf"^[-+]?((({whole})({point}\d*)?|{point}\d+)([eE][-+]?\d+)?|[iI]nf|[iI]nfinity)$"


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return each mark that some cell can be read with only."""
    texts = pa.array([cell for cell in cells if "," in cell or "." in cell], pa.string())
    point, comma = (pc.match_substring_regex(texts, _pattern(mark)) for mark in ".,")
    proofs = {".": pc.and_not(point, comma), ",": pc.and_not(comma, point)}
    return {mark for mark, proof in proofs.items() if pc.any(proof).as_py()}


def find_unit(texts: list[str]) -> str:
    """Return the one currency sign, % or unit that stands beside most of these numbers, or ""."""
    units = [match[match.lastindex or 0] for text in texts if (match := _UNIT.fullmatch(text))]
    return units[0] if len(set(units)) == 1 and 2 * len(units) > len(texts) else ""


def plain_spelling(texts: Any) -> Any:
    """Replace full-width digits, no-break spaces and the typographic minus."""
    return pc.replace_substring(pc.utf8_normalize(texts, "NFKC"), "−", "-")


def parse_numbers(texts: Any, mark: str | None, unit: str) -> Any:
    """Return float64, with null where a text is no number. A percentage must carry its sign."""
    if unit:
        bare = pc.replace_substring_regex(texts, rf" ?\Q{unit}\E ?", "", max_replacements=1)
        texts = pc.if_else(pc.equal(bare, texts), None, bare) if unit == "%" else bare
    texts = pc.replace_substring_regex(texts, r"^\((.*)\)$|^(.*)-$", r"-\1\2")
    texts = pc.if_else(pc.match_substring_regex(texts, _pattern(mark)), texts, None)
    texts = pc.replace_substring_regex(texts, "[. ']" if mark == "," else "[, ']", "")
    return pc.replace_substring(texts, ",", ".").cast(pa.float64())


def quick_numbers(column: Any, mark: str | None, gaps: list[str]) -> Any:
    """Return a column of ordinary numbers and `gaps` as float64 with no regular expression, or else None."""

    def as_is(texts: Any) -> Any:
        return texts

    def cleaned(texts: Any) -> Any:
        texts = pc.ascii_trim_whitespace(texts)
        texts = pc.if_else(pc.is_in(texts, pa.array(gaps)), None, texts)
        return pc.replace_substring(texts, ",", ".") if mark == "," else texts

    if mark == "," and pc.any(pc.match_substring(column, ".")).as_py():
        return None
    for prepare in (as_is, cleaned):
        try:
            prepare(column[:64]).cast(pa.float64())  # A cast that fails still visits every cell.
            return prepare(column).cast(pa.float64())
        except pa.ArrowInvalid:
            continue
    return None


def zero_padded(texts: Any) -> str | None:
    """Return a code such as 007 if there is one, and all the texts are digits."""
    padded = texts.filter(pc.and_(pc.greater_equal(texts, "00"), pc.less(texts, "0:")))
    if len(padded) == 0 or pc.any(pc.match_substring_regex(texts, r"\d[.,]|-\d")).as_py():
        return None
    return padded[0].as_py()
