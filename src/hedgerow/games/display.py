"""How results print: a few facts and tables, as text in a terminal and as HTML in a notebook."""

import html
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hedgerow.core.types import Array

SHOWN = 12  # Rows of a table.


class Listing(NamedTuple):
    """A table of names and numbers, and the count of rows left out."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    more: int = 0

    def cells(self) -> list[list[str]]:
        lines = [list(self.header)]
        lines += [[printable(row[0]), *(f"{cell:.6g}" for cell in row[1:])] for row in self.rows]
        if self.more:
            lines.append([f"and {self.more:,} more", *[""] * (len(self.header) - 1)])
        return lines


def printable(label: Any) -> str:
    """Spell a label on one line, with no character that a terminal would obey."""
    text = str(label)
    return text if text.isprintable() else repr(text)


def listing(
    header: Sequence[str], labels: Sequence[Any], order: Array, limit: int, *columns: Array
) -> Listing:
    """List the first `limit` of the positions in `order`."""
    rows = [[labels[i], *(float(column[i]) for column in columns)] for i in order[:limit]]
    return Listing(header, rows, len(order) - len(rows))


def support_listing(player: str, labels: Sequence[Any], strategy: Array, limit: int) -> Listing:
    """List the strategies that are played, heaviest first."""
    played = np.flatnonzero(strategy)
    order = played[np.argsort(-strategy[played].round(12), kind="stable")]
    return listing([player, "probability"], labels, order, limit, strategy)


class Printable(ABC):
    """A result that prints its summary."""

    @abstractmethod
    def _summary(self, limit: int) -> tuple[list[str], list[Listing]]:
        """Return sentences, and tables of at most `limit` rows."""

    def to_text(self, limit: int = SHOWN) -> str:
        """Return the summary, with at most `limit` rows in each table."""
        facts, listings = self._summary(limit)
        parts = ["\n".join(facts)]
        for table in listings:
            lines = table.cells()
            widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
            parts.append("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))
        return "\n\n".join(parts)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        facts, listings = self._summary(SHOWN)
        tables = []
        for table in listings:
            header, *body = table.cells()
            rows = [_html_row("th", header), *(_html_row("td", line) for line in body)]
            tables.append(f"<table>{''.join(rows)}</table>")
        return (
            f"<p>{'<br>'.join(map(html.escape, facts))}</p>"
            f'<div style="display:flex;gap:2em;align-items:flex-start">{"".join(tables)}</div>'
        )


def _html_row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"
