"""Gambit's .nfg format for games in strategic form, with a list of payoffs or a list of outcomes.

    NFG 1 R "title" { "Row" "Column" } { 2 2 }  or  { { "a" "b" } { "c" "d" } }   "optional comment"

Then come both players' payoffs for each cell, or else { { "name" 1, -1 } ... } and the number of each
cell's outcome, where 0 pays nothing. Cells run down the first column, then the second.
"""

import math
import re
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from hedgerow.core.errors import InputError
from hedgerow.core.types import Array
from hedgerow.games.tables import Table

MOST_CELLS = 25_000_000
MOST_CHARACTERS = 1 << 28

_TEXT = r'"(?:[^"\\]++|\\.)*+"'
_OUTCOME = re.compile(rf'\s*+\{{\s*+{_TEXT}\s*+([^\s,{{}}"]++)[\s,]++([^\s,{{}}"]++)[\s,]*+\}}', re.DOTALL)


class _Scanner:
    def __init__(self, text: str, title: str) -> None:
        self.text, self.title, self.at = text, title, 0

    def take(self, pattern: str) -> str | None:
        """Step over the next token and return it, if it fits `pattern`."""
        match = re.compile(rf"\s*+({pattern})", re.DOTALL).match(self.text, self.at)
        if match:
            self.at = match.end()
        return match and match[1]

    def need(self, pattern: str, wanted: str) -> str:
        return self.take(pattern) or self.fail(wanted)

    def fail(self, wanted: str) -> NoReturn:
        self.take("")
        line, rest = self.text.count("\n", 0, self.at) + 1, self.text[self.at : self.at + 30].splitlines()
        found = repr(rest[0]) if rest else "the end of the file"
        raise InputError(f"{self.title}: expected {wanted} in line {line:,}, but found {found}.")

    def names(self) -> list[str]:
        """Read quoted names up to a closing brace."""
        names = []
        while name := self.take(_TEXT):
            names.append(re.sub(r'\\(["\\])', r"\1", name[1:-1]))
        self.need(r"\}", "a quoted name or }")
        return names


def parse_nfg(text: str, title: str) -> Table:
    """Return the first player's payoffs in a two-player, constant-sum game. Errors call the file `title`."""
    scanner = _Scanner(text, title)
    scanner.need(r"NFG\s+1\s+[RD]", "NFG 1 R")
    scanner.need(_TEXT, "a quoted title")
    scanner.need(r"\{", "{ before the players")
    if (players := len(scanner.names())) != 2:
        raise InputError(f"{title} has {players} players; a zero-sum game here has 2.")
    scanner.need(r"\{", "{ before the strategies")
    rows, columns = _strategies(scanner), _strategies(scanner)
    scanner.need(r"\}", "} after two players' strategies")
    cells = len(rows) * len(columns)
    if not 0 < cells <= MOST_CELLS:
        raise InputError(
            f"{title} claims {len(rows):,} x {len(columns):,} strategies; "
            f"a game in this format must have from 1 to {MOST_CELLS:,} cells."
        )
    scanner.take(_TEXT)
    if scanner.take(r"\{"):
        pairs = _by_outcomes(scanner, cells)
    else:
        pairs = _numbers(_rest(scanner, 2 * cells, "payoffs"), title, "payoff").reshape(-1, 2)
    own, other = pairs.reshape(len(columns), len(rows), 2).T
    table = Table(np.ascontiguousarray(own), rows, columns)
    _check_constant_sum(table, other, title)
    return table


def _strategies(scanner: _Scanner) -> Sequence[Any]:
    if scanner.take(r"\{"):
        return [name or str(place) for place, name in enumerate(scanner.names(), 1)]
    return range(1, int(scanner.need(r"[0-9]{1,18}(?![0-9])", "a count or a list of strategies")) + 1)


def _rest(scanner: _Scanner, count: int, things: str) -> list[str]:
    words = scanner.text[scanner.at :].replace(",", " ").split(maxsplit=count)
    if len(words) != count:
        found = "more" if len(words) > count else f"{len(words):,}"
        raise InputError(f"{scanner.title} needs {count:,} {things} for its strategies, but has {found}.")
    return words


def _by_outcomes(scanner: _Scanner, cells: int) -> Array:
    words: list[str] = []
    while match := _OUTCOME.match(scanner.text, scanner.at):
        words += match.groups()
        scanner.at = match.end()
    scanner.need(r"\}", 'an outcome such as { "" 1, -1 }, or }')
    outcomes = np.vstack([[0, 0], _numbers(words, scanner.title, "payoff").reshape(-1, 2)])
    chosen = _numbers(_rest(scanner, cells, "outcome numbers"), scanner.title, "outcome number")
    for cell in np.flatnonzero((chosen < 0) | (chosen >= len(outcomes)) | (chosen % 1 != 0))[:1]:
        raise InputError(
            f"{scanner.title}: cell {cell + 1:,} has outcome {chosen[cell]:g}, "
            f"but there are {len(outcomes) - 1:,}."
        )
    return outcomes[chosen.astype(np.intp)]


def _numbers(words: list[str], title: str, thing: str) -> Array:
    values = np.fromiter(map(_number, words), np.float64, len(words))
    for place in np.flatnonzero(~(abs(values) < 1e300))[:1]:
        raise InputError(f"{title}: {thing} {place + 1:,} is {words[place][:40]!r}, not a finite number.")
    return values


def _number(word: str) -> float:
    try:
        if "/" not in word:
            return float(word)
        above, below = word.split("/")
        return int(above) / int(below)
    except (ValueError, ArithmeticError):
        return math.nan


def _check_constant_sum(table: Table, other: Array, title: str) -> None:
    sums, rounding = table.values + other, 1e-15 * (abs(table.values) + abs(other))
    surest = np.unravel_index(rounding.argmin(), rounding.shape)
    for odd in np.argwhere(abs(sums - sums[surest]) > rounding + rounding[surest])[:1]:
        raise InputError(
            f"{title} is not constant-sum: the payoffs add up to {sums[surest]:.15g} in "
            f"{table.cell(*map(int, surest))}, but to {sums[tuple(odd)]:.15g} in {table.cell(*odd)}."
        )
