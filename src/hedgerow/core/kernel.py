"""The decorators that turn a Python function into cached machine code.

`kernel` marks a function that Python calls, and `subkernel` one that only other kernels call, which
compiles faster. Both release the GIL and divide by zero as NumPy does. Neither may allocate unless it
says `allocates=True`: without allocation Numba needs no reference counts, so passing and slicing
arrays costs nothing.
"""

import contextlib
import functools
import hashlib
import inspect
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

_PACKAGE = __name__.partition(".")[0]


@functools.cache
def _file_digest(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


@functools.cache
def _fingerprint(function: Any) -> bytes:
    """Hash all that is frozen into the machine code: the source of callees, and global constants."""
    digest = hashlib.sha256(_file_digest(function.__code__.co_filename))
    for name in function.__code__.co_names:
        used = function.__globals__.get(name)
        if isinstance(used, int | float):
            digest.update(repr(used).encode())
        elif callable(used):
            callee = inspect.unwrap(used)
            if (
                inspect.isfunction(callee)
                and callee is not function
                and callee.__module__.startswith(_PACKAGE)
            ):
                digest.update(_fingerprint(callee))
    return digest.digest()


@functools.cache
def _announce_compilation() -> None:
    logging.getLogger(_PACKAGE).warning(
        "hedgerow: compiling kernels for this machine. This takes some seconds; later runs reuse them."
    )


class _Cache(FunctionCache):
    """Numba's disk cache, which by itself misses edits to a callee in another file."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        checked = numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
        return (*super()._index_key(sig, codegen), _fingerprint(self._py_func), checked)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        compiled = super().load_overload(sig, target_context)
        if compiled is None:
            _announce_compilation()
        return compiled


def _compile(function: Callable[..., Any], allocates: bool, options: dict[str, Any]) -> Any:
    options = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": allocates, **options}
    return numba.njit(nogil=True, **options)(function)


def kernel(function: Callable[..., Any] | None = None, *, allocates: bool = False, **options: Any) -> Any:
    """Compile a function that Python calls, and keep the result on disk. `options` go to `numba.njit`."""
    if function is None:
        return functools.partial(kernel, allocates=allocates, **options)
    dispatcher = _compile(function, allocates, options)
    with contextlib.suppress(RuntimeError):  # No folder is writable: each process compiles for itself.
        dispatcher._cache = _Cache(function)
    return dispatcher


def subkernel(function: Callable[..., Any] | None = None, *, allocates: bool = False, **options: Any) -> Any:
    """Compile a function that only kernels call. It is cached as part of its callers.

    It has no Python entry point, so tests reach it through a kernel, or as `.py_func`.
    """
    if function is None:
        return functools.partial(subkernel, allocates=allocates, **options)
    return _compile(function, allocates, {"no_cpython_wrapper": True, **options})
