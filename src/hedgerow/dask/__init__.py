"""The same solvers on Dask arrays and frames. They use the current client, or else a local cluster."""

from hedgerow.core.extras import needs_extra

with needs_extra("dask", "hedgerow.dask"):
    from hedgerow.dask.ball import SVDD, enclosing_ball
    from hedgerow.dask.boosting import AdaBoostClassifier, MarginBoostClassifier
    from hedgerow.dask.completion import MatrixCompleter
    from hedgerow.dask.games import solve_game

__all__ = [
    "SVDD",
    "AdaBoostClassifier",
    "MarginBoostClassifier",
    "MatrixCompleter",
    "enclosing_ball",
    "solve_game",
]
