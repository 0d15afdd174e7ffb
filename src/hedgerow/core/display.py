"""How results print: a few facts and tables, as text in a terminal and as HTML in a notebook."""

import html
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from hedgerow.core.types import Array


class Listing(NamedTuple):
    """A table, and the count of rows left out. The first column holds labels; others, numbers or text."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    more: int = 0

    def cells(self) -> list[list[str]]:
        """Return the header and the rows, spelled."""
        lines = [list(map(printable, self.header))]
        lines += [[printable(row[0]), *map(_spell, row[1:])] for row in self.rows]
        if self.more:
            lines.append([f"and {self.more:,} more", *[""] * (len(self.header) - 1)])
        return lines

    def to_text(self) -> str:
        """Return the table in columns of fixed width."""
        from rich.cells import cell_len, set_cell_size

        lines = self.cells()
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(set_cell_size, line, widths)).rstrip() for line in lines)

    def to_html(self) -> str:
        """Return the table as an HTML element."""
        header, *body = self.cells()
        rows = "".join(_html_row("td", line) for line in body)
        return f"<table><thead>{_html_row('th', header)}</thead><tbody>{rows}</tbody></table>"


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


class Printable(ABC):
    """A result that prints its summary."""

    shown: ClassVar[int] = 12  # Rows of each table, unless a limit is given.

    @abstractmethod
    def _summary(self, limit: int) -> tuple[list[str], list[Listing]]:
        """Return sentences, and tables of at most `limit` rows."""

    def to_text(self, limit: int | None = None) -> str:
        """Return the summary, with at most `limit` rows in each table."""
        facts, listings = self._summary(self.shown if limit is None else limit)
        return "\n\n".join(["\n".join(map(printable, facts)), *map(Listing.to_text, listings)])

    def to_html(self, limit: int | None = None) -> str:
        """Return the summary as a piece of HTML."""
        facts, listings = self._summary(self.shown if limit is None else limit)
        tables = "".join(map(Listing.to_html, listings))
        # Notebooks typeset whatever stands between two dollar signs, outside these classes.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{"<br>".join(map(html.escape, facts))}</p>'
            f'<div style="display:flex;flex-wrap:wrap;gap:0 2em;align-items:flex-start">{tables}</div></div>'
        )

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()


def _spell(cell: Any) -> str:
    if isinstance(cell, str):
        return printable(cell)
    return f"{cell:,}" if isinstance(cell, int) else f"{cell:.6g}"


def _html_row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"
