"""What the estimators of this package share: they predict lazily, and are saved as the ordinary ones."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import dask
import dask.array as da
import numpy as np

from hedgerow.dask.parts import is_lazy, partitions


class ClusterModel:
    """A mixin for a subclass of the estimator `ordinary`."""

    ordinary: ClassVar[type]

    def to_local(self) -> Any:
        """Return the same model as the class of the same name in `hedgerow`, which needs no Dask."""
        model: Any = object.__new__(self.ordinary)
        vars(model).update(vars(self))
        return model


def lazily(
    method: Callable[..., Any], dtype: Callable[[Any], Any], columns: Callable[[Any], tuple[int, ...]]
) -> Callable[..., Any]:
    """Return a method that maps a Dask collection to a Dask array, and other input as `method` does.

    The array's type, and its shape past the first axis, are the given functions of the model.
    """

    @functools.wraps(method)
    def mapped(self: Any, X: Any, **options: Any) -> Any:
        if not is_lazy(X):
            return method(self, X, **options)
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(self)
        empty, model = np.zeros((0, *columns(self)), dtype(self)), self.to_local()
        model.n_jobs = 1  # Dask runs a partition on each thread.
        job = dask.delayed(
            functools.partial(_predict, functools.partial(method, **options), model, empty), traverse=False
        )
        pieces = partitions(X)
        lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(pieces)
        return da.concatenate(
            [
                da.from_delayed(job(piece), (length, *empty.shape[1:]), meta=empty)
                for piece, length in zip(pieces, lengths, strict=True)
            ]
        )

    return mapped


def _predict(method: Callable[..., Any], model: Any, empty: Any, rows: Any) -> Any:
    return method(model, rows) if rows.shape[0] else empty


def floats(model: Any) -> Any:
    """The type of scores."""
    return np.float64


def one_column(model: Any) -> tuple[int, ...]:
    """The shape of one number a row."""
    return ()
