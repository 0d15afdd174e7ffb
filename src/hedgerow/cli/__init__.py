"""The `hedgerow` command.

To keep `--help` fast, modules here import NumPy, Arrow and the solvers inside their functions only.
"""

from hedgerow.cli.app import main

__all__ = ["main"]
