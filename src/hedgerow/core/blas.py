"""Keep the BLAS to one thread while ours work, since its idle threads spin and take their cores."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import Any


@functools.cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _Holders:
    """The limit belongs to the process, so the first caller in sets it and the last one out lifts it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.count = 0
        self.limit: Any = None


_holders = _Holders()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_holders.reset)


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """Run the block with one BLAS thread. It may be nested, and entered from many threads at once."""
    with _holders.lock:
        if not _holders.count:
            _holders.limit = _controller().limit(limits=1)
        _holders.count += 1
    try:
        yield
    finally:
        with _holders.lock:
            _holders.count -= 1
            if not _holders.count:
                _holders.limit.restore_original_limits()
