"""Print a command's result, for people or as JSON. Users' text is never markup or a terminal code."""

import dataclasses
import json
import math
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

Result: TypeAlias = dict[str, Any]

_MOST_ROWS = 20
_SPELLED_OUT = {"auc": "AUC", "rmse": "RMSE", "mae": "MAE", "r2": "R squared", "vote_vc_dim": "VC dimension"}
_FIGURE = re.compile(r"-?[\d,.]*(e[-+]\d+)?%?")
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@dataclasses.dataclass(frozen=True)
class Rows:
    """Arrow tables for standard output, which are made only as they are printed."""

    tables: Iterable[Any]


@dataclasses.dataclass(frozen=True)
class Shown:
    """A value of a result that has one form in JSON and another for people. None hides it from them."""

    data: Any
    text: Any = None


def deliver(tables: Any, output: Path | None) -> Result:
    """Write an Arrow table, or batches of one, to `output` or else to standard output."""
    from hedgerow.io.writing import write_table

    if output is None:
        return {"table": Rows([tables] if hasattr(tables, "schema") else tables)}
    return {"rows": write_table(tables, output), "output": str(output)}


def interactive() -> bool:
    """Whether someone is watching, so that a progress bar is of use."""
    return sys.stderr.isatty()


def tell(message: str) -> None:
    """Print a line of progress, a notice or an error on standard error."""
    _print(_printable(message), sys.stderr)


def show(result: Result, as_json: bool) -> None:
    """Print `result`. If it has `Rows`, they are CSV on standard output, and the rest goes beside it."""
    rows = {key: value for key, value in result.items() if isinstance(value, Rows)}
    rest = {key: value for key, value in result.items() if key not in rows}
    if as_json:
        sys.stdout.writelines(_json(rest, rows))
    else:
        for value in rows.values():
            from hedgerow.io.writing import write_text

            write_text(value.tables, sys.stdout.buffer)
        for line in _lines(_plain(rest, people=True)):
            _print(line, sys.stderr if rows else sys.stdout)
    sys.stdout.flush()


def _json(rest: Result, rows: dict[str, Rows]) -> Iterator[str]:
    if not rows:
        yield json.dumps(_plain(rest), indent=2) + "\n"
        return
    ((key, value),) = rows.items()
    opening = json.dumps({**_plain(rest), key: []}).removesuffix("]}")
    for table in value.tables:
        for batch in table.to_batches(10_000):
            if len(batch):
                yield opening + json.dumps(_plain(batch.to_pylist()))[1:-1]
                opening = ", "
    yield opening.removeprefix(", ") + "]}\n"


def _plain(value: Any, people: bool = False) -> Any:
    """Return `value` as what JSON can hold. It has no NaN or infinity, so those become null."""
    if isinstance(value, Shown):
        return _plain(value.text if people else value.data, people)
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)} | (
            {"gap": value.gap} if hasattr(value, "gap") else {}
        )
    elif hasattr(value, "tolist"):
        value = value.tolist()
    elif hasattr(value, "to_pylist"):
        value = value.to_pylist()
    if isinstance(value, dict):
        return {str(key): _plain(item, people) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, people) for item in value]
    if isinstance(value, float):
        return value if people or math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def _lines(result: Result, indent: str = "") -> Iterator[str]:
    """Lay out values beside their names, dicts as sections, and lists of dicts as tables."""
    shown = {_title(key): value for key, value in result.items() if value not in (None, [], {})}
    blocks = {
        title: value
        for title, value in shown.items()
        if isinstance(value, dict) or (isinstance(value, list) and isinstance(value[0], dict))
    }
    yield from _grid([[title, value] for title, value in shown.items() if title not in blocks], indent, False)
    for title, value in blocks.items():
        yield ""
        yield indent + title
        if isinstance(value, dict):
            yield from _lines(value, indent + "  ")
        else:
            header = [_title(key) for key in value[0]]
            yield from _grid(
                [header, *(list(row.values()) for row in value[:_MOST_ROWS])], indent + "  ", True
            )
            if len(value) > _MOST_ROWS:
                yield f"{indent}  and {len(value) - _MOST_ROWS:,} more; --json prints all"


def _grid(rows: list[list[Any]], indent: str, is_table: bool) -> Iterator[str]:
    from rich.cells import cell_len

    texts = [[_spell(value) for value in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    figures = [is_table and all(map(_FIGURE.fullmatch, column[1:])) for column in zip(*texts, strict=True)]
    for row in texts:
        cells = []
        for text, width, to_right in zip(row, widths, figures, strict=True):
            gap = " " * (width - cell_len(text))
            cells.append(gap + text if to_right else text + gap)
        yield (indent + "  ".join(cells)).rstrip()


def _spell(value: Any) -> str:
    if isinstance(value, list):
        more = f" and {len(value) - _MOST_ROWS:,} more" if len(value) > _MOST_ROWS else ""
        return ", ".join(map(_spell, value[:_MOST_ROWS])) + more
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.6g}"
    return "" if value is None else _printable(str(value))


def _title(key: str) -> str:
    return _SPELLED_OUT.get(key) or _printable(key[:1].upper() + key[1:].replace("_", " "))


def _printable(text: str) -> str:
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)


def _print(line: str, stream: Any) -> None:
    encoding = stream.encoding or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding), file=stream)
