"""One small pool of threads for kernels that release the GIL.

Numba's own `parallel=True` aborts under concurrent callers or after a fork, depending on its threading
layer. This pool is safe in both cases, and when nested, because the caller always works too and never
waits for a task that has not started.
"""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from numbers import Integral
from typing import Any, TypeVar

import joblib

from hedgerow.core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 256


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="hedgerow")


@functools.cache
def _usable_cores() -> int:
    return int(joblib.cpu_count())  # Respects affinity and container quotas, and is slow enough to cache.


if hasattr(os, "register_at_fork"):  # A forked child has the pool's books but none of its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`. None is the usable cores, capped by OMP_NUM_THREADS; -1 is all, -2 all but one."""
    if n_jobs is None:
        cap = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return max(1, min(_usable_cores(), int(cap))) if cap.isdecimal() else _usable_cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a whole number other than 0, or None; got {n_jobs!r}.")
    return min(int(n_jobs), _MOST_THREADS) if n_jobs > 0 else max(1, _usable_cores() + 1 + int(n_jobs))


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """Return `[function(item) for item in items]`, computed on up to `threads` threads."""
    helpers = min(threads, len(items)) - 1
    if helpers <= 0:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = list(reversed(range(len(items))))

    def work() -> None:
        while True:
            try:
                index = waiting.pop()
            except IndexError:
                return
            results[index] = function(items[index])

    futures = [_pool().submit(work) for _ in range(helpers)]
    try:
        work()
    finally:
        waiting.clear()  # After an error or Ctrl-C, no further item starts.
        started = [future for future in futures if not future.cancel()]
        wait(started)
    for future in started:
        future.result()
    return results
