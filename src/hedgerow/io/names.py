"""Find columns by the names that people type, whatever their letter case and spacing."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from hedgerow.core.errors import InputError
from hedgerow.core.schema import listing


def name_key(name: str) -> str:
    """Return a form that is the same for "Unit Price", "unit_price" and " UNIT  PRICE"."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


class Names:
    """The columns of one file. One with no name is called column1, column2 and so on, by its place."""

    def __init__(self, header: Sequence[str], title: str) -> None:
        self.all = [name or f"column{at + 1}" for at, name in enumerate(header)]
        self._title = title
        self._alike: dict[str, list[int]] = defaultdict(list)
        for at, name in enumerate(self.all):
            self._alike[name_key(name)].append(at)

    def search(self, name: str) -> int | None:
        """Return the position of the column called `name`, or None. An exact match comes first."""
        alike = self._alike.get(name_key(name), [])
        found = [at for at in alike if self.all[at] == name] or alike
        if len(found) > 1:
            places = listing([at + 1 for at in found])
            raise InputError(f"{self._title}: columns {places} are all called {name!r}. Rename the repeats.")
        return found[0] if found else None

    def find(self, name: str | int) -> int:
        """Return the position of a column that a user gave by name, or by number from 1, or from -1."""
        width = len(self.all)
        if isinstance(name, int):
            if -width <= name < width:
                return name % width
            raise InputError(f"{self._title} has too few columns: only {listing(self.all)}.")
        found = self.search(name)
        if found is not None:
            return found
        if re.fullmatch(r"-?[1-9]\d{0,8}", name) and abs(int(name)) <= width:
            return int(name) - 1 if int(name) > 0 else width + int(name)
        close = difflib.get_close_matches(name, self.all, 1, 0.75)
        advice = f"Did you mean {close[0]!r}?" if close else f"Its columns are {listing(self.all)}."
        if width == 1:
            advice += " If that is several columns in one, pass --delimiter."
        raise InputError(f"{self._title} has no column {name!r}. {advice}")
