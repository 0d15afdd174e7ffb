"""Checkpoint files, which have the envelope of a model file: arrays, a version and a checksum."""

import contextlib
import functools
import os
from collections.abc import Iterator
from numbers import Real
from pathlib import Path

from hedgerow.core.checkpoint import Progress, State
from hedgerow.core.errors import InputError
from hedgerow.core.types import Array
from hedgerow.io.atomic import atomic_output, check_writable
from hedgerow.io.model_file import seal, unseal
from hedgerow.io.packing import pack, unpack


@contextlib.contextmanager
def checkpoint(path: str | os.PathLike[str], every: float = 30.0) -> Iterator[None]:
    """Save the progress of the fits in this block to a file, and resume those that the file already holds.

    A fit is recognised by its data and settings. The file is never deleted.

    Parameters
    ----------
    path : path
    every : float
        Seconds between writes. The file is also written when the block ends, even by an error or Ctrl-C.

    Raises
    ------
    InputError
        If `path` cannot be written, or holds anything other than a checkpoint.
    """
    if not (isinstance(every, Real) and every >= 0):
        raise InputError(f"every must be a number of seconds, 0 or more; got {every!r}.")
    check_writable(path)
    saved = _read(path) if Path(path).exists() else {}
    with Progress(saved, functools.partial(_write, Path(path).absolute()), float(every)).recording():
        yield


def _write(path: Path, states: dict[str, State]) -> None:
    tensors: dict[str, Array] = {}
    tree = {"checkpoint": pack(states, tensors)}
    with atomic_output(path) as stream:
        stream.write(seal(tree, tensors))


def _read(path: str | os.PathLike[str]) -> dict[str, State]:
    try:
        tree, tensors = unseal(path)
        return unpack(tree["checkpoint"], tensors, dict[str, State])
    except (ValueError, LookupError, TypeError) as fault:
        raise InputError(
            f"{path} is not a checkpoint, or is damaged. Name another file, or delete it to start again."
        ) from fault
