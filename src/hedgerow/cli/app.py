"""The list of commands, and how any of them ends."""

import logging
import os
import pkgutil
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

import hedgerow
from hedgerow.cli.command import as_command
from hedgerow.cli.display import tell
from hedgerow.core.errors import InputError

# In the order of `--help`. Each is a function that `as_command` describes.
COMMANDS = {
    "demo": "hedgerow.cli.fit:demo",
    "fit": "hedgerow.cli.fit:fit",
    "predict": "hedgerow.cli.predict:predict",
    "evaluate": "hedgerow.cli.predict:evaluate",
    "report": "hedgerow.cli.report:report",
    "export": "hedgerow.cli.export:export",
    "game": "hedgerow.cli.game:game",
    "combine": "hedgerow.cli.combine:combine",
    "complete": "hedgerow.cli.complete:complete",
    "recommend": "hedgerow.cli.complete:recommend",
    "impute": "hedgerow.cli.impute:impute",
    "novelty": "hedgerow.cli.novelty:novelty",
    "plan": "hedgerow.cli.plan:plan",
}


def build_app(arguments: Sequence[str] = ()) -> typer.Typer:
    """Return the application. If `arguments` name a command, no other is imported."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_root)
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        app.command(name)(as_command(pkgutil.resolve_name(COMMANDS[name])))
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 2 for a fault in the input."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    logger, notices = logging.getLogger("hedgerow"), _Notices()
    logger.addHandler(notices)
    # An exception unwinds the stack, which removes drafts and temporary files.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: tell(f"Warning: {message}")
            build_app(arguments)(arguments, prog_name="hedgerow")
    except SystemExit as end:
        return int(end.code or 0)
    except InputError as fault:
        tell(f"Error: {fault}")
    except OSError as fault:
        place = f"{os.fsdecode(fault.filename)}: " if fault.filename else ""
        tell(f"Error: {place}{fault.strerror or fault}.")
    except MemoryError:
        tell("Error: there is not enough memory for this input.")
    finally:
        signal.signal(signal.SIGTERM, before)
        logger.removeHandler(notices)
    return 2


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"hedgerow {hedgerow.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version)
    ] = False,
) -> None:
    """Boosting, zero-sum games, matrix completion and novelty detection, with bounds that you can check."""
