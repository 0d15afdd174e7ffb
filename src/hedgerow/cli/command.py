"""What all commands have in common: `--json`, the reader's options and the care of their files."""

import contextlib
import functools
import inspect
import os
import stat
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import hedgerow
from hedgerow.cli.display import Result, show
from hedgerow.cli.options import read_options
from hedgerow.core.errors import InputError

_Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def as_command(function: Callable[..., Result]) -> Callable[..., None]:
    """Wrap a function whose parameters Typer understands, and which returns its result as a dict.

    A parameter `reading` becomes the reader's options, and receives a `ReadOptions`. A path whose
    parameter is named `output` or `*_output` is checked before any work; every other path is an input.
    The function runs inside the checkpoint that `checkpoint_output` names.
    """
    parameters = dict(inspect.signature(function, eval_str=True).parameters)
    shared = dict(inspect.signature(read_options).parameters) if parameters.pop("reading", None) else {}
    json = inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=_Json)

    @functools.wraps(function, assigned=("__name__", "__doc__"))
    def command(as_json: bool, **given: Any) -> None:
        if shared:
            given["reading"] = read_options(**{name: given.pop(name) for name in shared})
        _check_paths(given)
        with _saving_progress(given.get("checkpoint_output")):
            result = function(**given)
        show(result, as_json)

    everything = [item.replace(kind=json.kind) for item in (*parameters.values(), json, *shared.values())]
    command.__signature__ = inspect.Signature(everything)  # type: ignore[attr-defined]
    command.__annotations__ = {item.name: item.annotation for item in everything}
    return command


def _saving_progress(path: Path | None) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext() if path is None else hedgerow.checkpoint(path)


def _check_paths(given: dict[str, Any]) -> None:
    from hedgerow.io.atomic import check_writable

    inputs: list[Path] = []
    outputs: list[Path] = []
    for name, value in given.items():
        paths = [path for path in (value if isinstance(value, list) else [value]) if isinstance(path, Path)]
        if not name.endswith("output"):
            inputs += paths
        elif paths == [Path("-")]:
            given[name] = None
        else:
            outputs += paths
    read = {_identity(sys.stdin if path == Path("-") else path) for path in inputs} - {None}
    for path in outputs:
        if _identity(path) in read:
            raise InputError(f"{path} is an input of this command. Write the output to another file.")
        if folders := [given for given in inputs if given.resolve() in path.resolve().parents]:
            raise InputError(
                f"The folder {folders[0]} is an input of this command. Write {path.name} elsewhere."
            )
        check_writable(path)
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError("Two outputs have the same name. Give each its own file.")


def _identity(file: Any) -> tuple[int, int] | None:
    """Return what is the same for all names of a regular file, and for a stream that is open on it."""
    with contextlib.suppress(OSError):
        status = os.stat(file if isinstance(file, Path) else file.fileno())  # noqa: PTH116
        return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
    return None
