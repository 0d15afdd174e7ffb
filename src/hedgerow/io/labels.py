"""Categories and class labels: which texts are one label, and which mark a gap.

The functions here take the distinct texts of a column, and `codes`, the index of each row's text.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.core.schema import listing
from hedgerow.core.types import Array
from hedgerow.io.numbers import NOT_A_VALUE

_MOST_COMPARED = 10_000  # More labels than this are ids or free text, where case may matter.
_EXAMPLES = 3


def level_key(text: str) -> str:
    """Return a form that is the same for "Yes", "yes." and " YES", and for 007, 7 and 7.0."""
    text = unicodedata.normalize("NFKC", text).strip().casefold().removeprefix("'").removesuffix(".")
    whole = re.fullmatch(r"\+?(-?)0*(\d+)(?:[.,]0{1,2})?", text)
    return whole[1] + whole[2] if whole else text


def tidy(texts: Any) -> Any:
    """Remove differences that nobody sees: outer spaces, no-break spaces and how accents are stored."""
    texts = pc.utf8_trim_whitespace(texts)
    if pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        return texts
    composed = (unicodedata.normalize("NFC", text).replace("\xa0", " ") for text in texts.to_pylist())
    return pa.array(composed, pa.string())


def without(texts: Any, gaps: Collection[str]) -> Any:
    """Replace `gaps` by null."""
    return pc.if_else(pc.is_in(texts, pa.array(gaps, pa.string())), None, texts)


def usual_gaps(texts: Any) -> frozenset[str]:
    """Return the texts that mean "missing" in this column. Beside US or EMEA, NA is a place."""
    places = pc.any(pc.match_substring_regex(without(texts, NOT_A_VALUE), "^[A-Z]{2,4}$")).as_py()
    return NOT_A_VALUE - {"NA"} if places else NOT_A_VALUE


def merge_spellings(texts: Any, codes: Any) -> tuple[Any, str | None]:
    """Spell "Yes", "YES" and "yes." as the commonest of them. Return the texts, and a notice if any."""
    if len(texts) > _MOST_COMPARED:
        return texts, None
    labels, notice = texts.to_pylist(), None
    groups = defaultdict(list)
    for at, label in enumerate(labels):
        if label is not None:
            groups[level_key(label)].append(at)
    groups_in_doubt = {key: group for key, group in groups.items() if len({labels[at] for at in group}) > 1}
    counts = _counts(codes, len(labels)) if groups_in_doubt else np.zeros(0)
    for key, group in groups_in_doubt.items():
        spellings = [labels[at] for at in sorted(group, key=lambda at: -counts[at])]
        usual, other = list(dict.fromkeys(spellings))[:2]
        # Case carries meaning in short codes and in genotypes such as AaBb, and zeros do in 007.
        word = (len(key) > 2 or key == "no") and any(map(str.isalpha, key))
        if word and all(
            text in (text.lower(), text.upper(), text.title(), text.capitalize()) for text in spellings
        ):
            for at in group:
                labels[at] = usual
            notice = f"has {other!r}, which is read as {usual!r}. --categories keeps such spellings apart"
        elif len(key) > 1 or not key.isalpha():
            notice = notice or f"has both {usual!r} and {other!r}, which count as different"
    return pa.array(labels, pa.string()), notice


class LevelMatcher:
    """Matches texts to the levels that a model knows: exactly if it can, else by `level_key`."""

    def __init__(self, levels: Sequence[str], missing: Collection[str]) -> None:
        self._levels, self._gaps = levels, {*NOT_A_VALUE, *missing}
        self._known = pa.array(levels, pa.string())
        self._respelled: tuple[str, str] | None = None
        self._unseen: Counter[str] = Counter()

    def match(self, typed: Any, texts: Any, codes: Any) -> Any:
        """Return the label of each text. `texts` are the `typed` ones, tidied."""
        texts = pc.if_else(pc.is_in(typed, self._known), typed, texts)
        strangers = np.flatnonzero(~np.asarray(pc.is_in(texts, self._known)))
        if not len(strangers):
            return texts
        labels, counts = texts.to_pylist(), _counts(codes, len(texts))
        for at in strangers[counts[strangers] > 0].tolist():
            label = labels[at]
            if label in self._gaps:
                labels[at] = None
            elif (level := self._by_key.get(level_key(label))) is not None:
                labels[at] = level
                self._respelled = self._respelled or (label, level)
            else:  # Only a few are remembered, so that memory stays bounded.
                example = label if len(self._unseen) < _EXAMPLES else next(iter(self._unseen))
                self._unseen[example] += int(counts[at])
        return pa.array(labels, pa.string())

    def notices(self, rows: int, unseen: bool) -> list[str]:
        """Say what was respelled in these `rows`, and if asked, what matched no level."""
        notices = []
        if self._respelled:
            notices.append("has {!r}, which is read as {!r}, as spelled in training".format(*self._respelled))
        if unseen and self._unseen:
            examples = listing([label[:40] for label in self._unseen])
            count = f"{self._unseen.total():,} of {rows:,} rows"
            notices.append(f"has values not seen in training, such as {examples}, in {count}")
        return notices

    @cached_property
    def _by_key(self) -> dict[str, str | None]:
        """The level that has each key, or None if several have it."""
        found: dict[str, str | None] = {}
        for level in self._levels:
            key = level_key(level)
            found[key] = None if key in found else level
        return found


def _counts(codes: Any, size: int) -> Array:
    return np.bincount(codes.drop_null().to_numpy(), minlength=size)
