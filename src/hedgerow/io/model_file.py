"""Model files: one safetensors file with a version and a checksum, and no pickle."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from hedgerow.core.errors import InputError
from hedgerow.core.state import require
from hedgerow.core.types import Array
from hedgerow.io.atomic import atomic_output
from hedgerow.io.packing import pack, unpack
from hedgerow.io.training_file import TrainingFile

FORMAT_VERSION = 1
# What a value of the wrong form can raise on its way through NumPy, a constructor or a `check_state`.
_MALFORMED = (
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    AttributeError,
    RecursionError,
    MemoryError,
)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to one file, which replaces any file at `path` only once it is whole.

    Raises
    ------
    InputError
        If the model holds a learner or other object that is not Hedgerow's. Use pickle for those.
    """
    write_model(model, path, None)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or a command wrote. No code in the file is run.

    Raises
    ------
    InputError
        If the file is no model file, is damaged or inconsistent, or has a newer format.
    """
    return read_model(path)[0]


def write_model(model: Any, path: str | os.PathLike[str], notes: TrainingFile | None) -> None:
    """`save`, with `notes` beside the model on how the command line read the training file."""
    if not hasattr(model, "saved_state"):
        raise InputError(f"`save` takes a Hedgerow model, not a {type(model).__name__}. Use pickle for that.")
    tensors: dict[str, Array] = {}
    tree = {"model": pack(model, tensors), "notes": pack(notes, tensors)}
    try:
        _rebuild(tree, tensors)
    except InputError as fault:
        raise InputError(f"This {type(model).__name__} cannot be saved: {fault}.") from fault
    with atomic_output(path) as stream:
        stream.write(seal(tree, tensors))


def read_model(path: str | os.PathLike[str]) -> tuple[Any, TrainingFile | None]:
    """Return the model and the notes of a file."""
    tree, tensors = unseal(path)
    try:
        return _rebuild(tree, tensors)
    except _MALFORMED as fault:
        raise InputError(f"{path} is not a usable model: {str(fault)[:300].rstrip('.')}.") from fault


def seal(tree: Any, tensors: dict[str, Array]) -> bytes:
    """Return the bytes of a file. The JSON is a tensor too, since a safetensors header is limited in size."""
    text = json.dumps(tree, separators=(",", ":"), allow_nan=False).encode()
    tensors = {**tensors, "json": np.frombuffer(text, np.uint8)}
    # One metadata entry, because several are written in random order.
    stamp = json.dumps({"format": FORMAT_VERSION, "sha256": _checksum(tensors)})
    return safetensors.numpy.save(tensors, {"hedgerow": stamp})


def unseal(path: str | os.PathLike[str]) -> tuple[Any, dict[str, Array]]:
    """Return the JSON and the arrays of a file whose version and checksum are right."""
    if Path(path).exists() and not Path(path).is_file():
        raise InputError(f"{path} is not a model file: it is a folder, a pipe or a device.")
    Path(path).open("rb").close()  # Python's errors name the path and the cause.
    try:
        with safetensors.safe_open(os.fspath(path), "np") as file:
            stamp = json.loads(file.metadata()["hedgerow"])
            version, checksum = stamp["format"], stamp["sha256"]
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, *_MALFORMED) as fault:
        raise InputError(f"{path} is not a Hedgerow model file, or is damaged or cut short.") from fault
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version!r}, not {FORMAT_VERSION}. Upgrade Hedgerow to read it."
        )
    if checksum != _checksum(tensors):
        raise InputError(f"{path} is damaged: its checksum does not match its contents.")
    try:
        return json.loads(tensors.pop("json").tobytes()), tensors
    except _MALFORMED as fault:
        raise InputError(f"{path} is damaged: its description of the model cannot be read.") from fault


def _rebuild(tree: Any, tensors: dict[str, Array]) -> tuple[Any, TrainingFile | None]:
    model = unpack(tree["model"], tensors)
    require(hasattr(model, "saved_state") and tree["model"][3] is not None, "it holds no fitted model")
    return model, unpack(tree["notes"], tensors, TrainingFile | None)


def _checksum(tensors: dict[str, Array]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.name} {tensor.size}\n".encode())
        digest.update(tensor.ravel().view(np.uint8).data)
    return digest.hexdigest()
