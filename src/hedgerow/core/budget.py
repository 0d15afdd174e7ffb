"""The time allowance and the progress bar of an iterative solver."""

import math
import time
from numbers import Real
from typing import Any, Self

from hedgerow.core.errors import InputError


class Budget:
    """Counts seconds from its creation and, inside a `with` block, shows progress on standard error."""

    def __init__(self, task: str, max_time: float | None = None, verbose: bool | int = False) -> None:
        if max_time is not None and not (isinstance(max_time, Real) and max_time > 0):
            raise InputError(f"max_time must be a positive number of seconds, or None; got {max_time!r}.")
        self._task = task
        self._verbose = verbose
        self._deadline = math.inf if max_time is None else time.monotonic() + max_time
        self._bar: Any = None

    @property
    def remaining(self) -> float:
        """Seconds left, which is infinity without a `max_time`."""
        return max(0.0, self._deadline - time.monotonic())

    @property
    def expired(self) -> bool:
        """Whether `max_time` has passed."""
        return time.monotonic() >= self._deadline

    def report(self, done: float, total: float | None = None, note: str = "") -> None:
        """Move the bar to `done` of `total`; without a total it pulses."""
        if self._bar is not None:
            self._bar.update(self._bar.task_ids[0], completed=done, total=total, note=note)

    def __enter__(self) -> Self:
        if self._verbose:
            from rich import progress
            from rich.console import Console

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TimeElapsedColumn(),
                progress.TextColumn("{task.fields[note]}", markup=False),
                console=Console(stderr=True),
                redirect_stdout=False,
            )
            self._bar.add_task(self._task, total=None, note="")
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None
