"""Default fits and predictions on inputs of unusual shapes and containers, each beside its usual peer."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.ensemble import IsolationForest
from sklearn.metrics import log_loss

import hedgerow
from benchmarks.harness import Settings, best_time, show


def _labelled(X: Any, signal: np.ndarray, shares: Any = (0.5,)) -> tuple[Any, np.ndarray]:
    noisy = signal / signal.std() + 0.4 * np.random.default_rng(1).normal(size=len(signal))
    return X, np.quantile(noisy, shares).searchsorted(noisy)


def _gaussian(rows: int, width: int, change: Callable[[Any], Any] = np.asarray, shares: Any = (0.5,)) -> Any:
    X = np.random.default_rng(0).normal(size=(rows, width))
    return _labelled(change(X), X[:, 0] * X[:, 1] + X[:, 2:8].sum(axis=1) / 2, shares)


def _categories() -> Any:
    rng = np.random.default_rng(0)
    codes = {f"c{at}": rng.integers(levels, size=100_000) for at, levels in enumerate([5, 40, 200, 3000] * 3)}
    signal = sum(rng.normal(size=3000)[column] for column in list(codes.values())[:4])
    return _labelled(pd.DataFrame(codes).astype(str).astype("category"), signal)


def _sparse() -> Any:
    rng = np.random.default_rng(0)
    columns, starts = (
        (5000 * rng.random(50_000 * 30) ** 3).astype(np.int32),
        np.arange(50_001, dtype=np.int32) * 30,
    )
    X = sparse.csr_matrix((rng.random(len(columns)), columns, starts), (50_000, 5000))
    X.sum_duplicates()
    return _labelled(X, X[:, :50] @ rng.normal(size=50))


def _holes(X: np.ndarray) -> np.ndarray:
    return np.where(np.random.default_rng(2).random(X.shape) < 0.9, np.nan, X)


INPUTS: dict[str, Callable[[], Any]] = {
    "100 x 10": partial(_gaussian, 200, 10),
    "2,000 x 20": partial(_gaussian, 4000, 20),
    "50,000 x 20": partial(_gaussian, 100_000, 20),
    "The same, float32 by column": partial(_gaussian, 100_000, 20, partial(np.asfortranarray, dtype="f4")),
    "The same, pandas": partial(_gaussian, 100_000, 20, pd.DataFrame),
    "The same, Polars": partial(_gaussian, 100_000, 20, pl.DataFrame),
    "The same, rounded to whole numbers": partial(_gaussian, 100_000, 20, np.round),
    "The same, 90% missing": partial(_gaussian, 100_000, 20, _holes),
    "The same, labels 1:1000": partial(_gaussian, 100_000, 20, shares=(0.999,)),
    "2M x 20": partial(_gaussian, 4_000_000, 20),
    "2,000 x 5,000": partial(_gaussian, 4000, 5000),
    "10,000 x 20, 200 classes": partial(_gaussian, 20_000, 20, shares=np.arange(1, 200) / 200),
    "50,000 x 12 categories, to 3,000 levels": _categories,
    "25,000 x 5,000 sparse": _sparse,
}


def _halves(make: Callable[[], Any]) -> tuple[Any, ...]:
    X, y = make()
    half = len(y) // 2
    train, test = (X[rows] for rows in (slice(half), slice(half, None)))
    if isinstance(X, np.ndarray) and X.flags.f_contiguous:
        train, test = map(np.asfortranarray, (train, test))
    return train, y[:half], test, y[half:]


def _seconds(job: Callable[..., Any], *arguments: Any) -> float:
    with warnings.catch_warnings(action="ignore"):
        return best_time(partial(job, *arguments), 3, 1.5)[0]


def bench_classifier(settings: Settings) -> None:
    """Beside LightGBM at its defaults. Ratios are its figure over ours, so over 1 is in our favour."""
    from lightgbm import LGBMClassifier

    def rows() -> Iterator[list[Any]]:
        for name, make in INPUTS.items():
            X, y, X_test, y_test = _halves(make)
            figures = []
            for model in hedgerow.AdaBoostClassifier(), LGBMClassifier(verbose=-1):
                model.set_params(n_jobs=settings.threads)
                times = _seconds(model.fit, X, y), _seconds(model.predict_proba, X_test)
                with warnings.catch_warnings(action="ignore"):
                    figures.append([*times, log_loss(y_test, model.predict_proba(X_test))])
            yield [name, *figures[0][:2], *np.divide(figures[1], figures[0]).tolist()]

    show(["Input", "Fit, s", "Predict, s", "Fit ratio", "Predict ratio", "Log loss ratio"], rows())


def bench_others(settings: Settings) -> None:
    """Seconds to fit the other estimators. IsolationForest samples 256 rows a tree."""

    def rows() -> Iterator[list[Any]]:
        for name, make in INPUTS.items():
            X, y, X_test, _ = _halves(make)
            threads = {"n_jobs": settings.threads}
            boosted = (
                hedgerow.AdaBoostRegressor(**threads),
                hedgerow.MarginBoostClassifier(**threads, max_time=20),
            )
            row: list[Any] = [name, *(_seconds(model.fit, X, y) for model in boosted)]
            for model in hedgerow.SVDD(**threads), IsolationForest(**threads):
                takes = isinstance(model, hedgerow.SVDD) or "categories" not in name
                row += [_seconds(model.fit, X), _seconds(model.score_samples, X_test)] if takes else ["", ""]
            yield row

    show(["Input", "Regressor", "Margin", "SVDD", "Its scores", "IsolationForest", "Its scores"], rows())
