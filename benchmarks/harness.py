"""What every benchmark shares: settings, timing and the table of results."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

Result = TypeVar("Result")


@dataclass(frozen=True)
class Settings:
    """The folder of real data sets, if any, and the thread count that we and the peers all get."""

    data: Path | None
    threads: int

    def folder(self, name: str) -> Path:
        """Return a subfolder of the data, or skip the benchmark that asks for it."""
        if self.data is None or not (self.data / name).is_dir():
            raise SkippedError(f"needs --data with a folder {name}/")
        return self.data / name


class SkippedError(Exception):
    """A benchmark cannot run here."""


def best_time(job: Callable[[], Result], repeats: int = 3, patience: float = 5.0) -> tuple[float, Result]:
    """Return the least seconds over `repeats` runs, and the last result. Slow jobs repeat less often."""
    seconds: list[float] = []
    while len(seconds) < repeats and sum(seconds) < patience:
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))


def show(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print("| " + " | ".join(header) + " |\n" + "| --- " * len(header) + "|", flush=True)
    for row in rows:
        cells = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
    print()
