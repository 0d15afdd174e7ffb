"""An HTML page that needs no other file, and runs no script. Whatever goes into it is escaped here."""

import base64
import io
import warnings
from collections.abc import Callable
from html import escape
from importlib import resources
from typing import Any

from matplotlib import rc_context, rcParamsDefault
from matplotlib.figure import Figure

import hedgerow
from hedgerow.cli.display import Result, _plain, _spell, _title
from hedgerow.core.display import Listing, Printable, printable

_MOST_ROWS = 300
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_LOOK = {
    "font.size": 9.5,
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.edgecolor": "0.6",
    "svg.fonttype": "none",  # The browser has the letters of every script.
    "svg.hashsalt": "hedgerow",  # The same input gives the same page.
}


class Page:
    """Parts are added in reading order."""

    def __init__(self, title: str) -> None:
        self._title = printable(title)
        self._parts: list[str] = []

    def heading(self, text: str) -> None:
        """Start a section."""
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def text(self, text: str) -> None:
        """Add a paragraph."""
        self._parts.append(f"<p>{escape(printable(text))}</p>")

    def summary(self, result: Printable) -> None:
        """Add a result as a notebook shows it."""
        self._parts.append(f'<div class="panel">{result.to_html(_MOST_ROWS)}</div>')

    def table(self, table: Listing) -> None:
        """Add a table."""
        self._parts.append(f'<div class="panel">{table.to_html()}</div>')

    def figures(self, result: Result) -> None:
        """Add a command's result: a tile for each single value, and a table for each list of records."""
        values = {key: value for key, value in _plain(result, people=True).items() if value not in (None, [])}
        tables = [value for value in values.values() if isinstance(value, list)]
        tiles = (
            f"<div><dt>{escape(_title(key))}</dt><dd>{escape(_brief(value))}</dd></div>"
            for key, value in values.items()
            if not isinstance(value, list)
        )
        self._parts.append(f"<dl>{''.join(tiles)}</dl>")
        for records in tables:
            rows = [list(map(_brief, record.values())) for record in records[:_MOST_ROWS]]
            self.table(Listing(list(map(_title, records[0])), rows, len(records) - len(rows)))

    def plot(self, caption: str, draw: Callable[..., Any], *arguments: Any, **options: Any) -> None:
        """Add the picture that `draw(*arguments, ax=axes, **options)` makes."""
        picture = io.BytesIO()
        # A user's own settings could ask for LaTeX, or for white ink.
        look: Any = {key: value for key, value in dict.items(rcParamsDefault) if key != "backend"} | _LOOK
        with rc_context(look), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            figure = Figure((5.2, 3.5), layout="constrained")
            title = draw(*arguments, ax=figure.add_subplot(), **options).get_title("left")
            figure.savefig(
                picture, format="svg", dpi=160, metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
            )
        source = "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
        words = f"<figcaption>{escape(caption)}</figcaption>" if caption else ""
        self._parts.append(f'<figure><img alt="{escape(title)}" src="{source}">{words}</figure>')

    def to_html(self) -> str:
        """Return the whole document."""
        style = resources.files(__package__).joinpath("page.css").read_text("utf-8")
        return "\n".join(
            [
                '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
                f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
                '<meta name="viewport" content="width=device-width, initial-scale=1">',
                f"<title>{escape(self._title)}</title><style>{style}</style></head>",
                f"<body><main><h1>{escape(self._title)}</h1>",
                *self._parts,
                f"<footer>Hedgerow {hedgerow.__version__}</footer></main></body></html>\n",
            ]
        )


def _brief(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) and abs(value) < 1e4 else _spell(value)
