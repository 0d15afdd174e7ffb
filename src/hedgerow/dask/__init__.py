"""The same solvers on Dask arrays and frames. They use the current client, or else a local cluster."""

from hedgerow.core.extras import needs_extra

with needs_extra("dask", "hedgerow.dask"):
    from hedgerow.dask.boosting import AdaBoostClassifier

__all__ = ["AdaBoostClassifier"]
