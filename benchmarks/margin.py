"""The maximum-margin vote beside column generation on HiGHS, and beside AdaBoost; and pruning."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from benchmarks.boosting import Split, read_split, splits
from benchmarks.harness import Settings, best_time, show
from benchmarks.trees import table
from hedgerow import AdaBoostClassifier, MarginBoostClassifier, prune


def binned(frame: pd.DataFrame) -> np.ndarray:
    """Return a column of bin numbers for each number, and of 0 or 1 for each level of a category."""
    columns = []
    for _, column in pd.get_dummies(frame, dtype=float).items():
        values = column.to_numpy(float)
        edges = np.unique(values if column.nunique() < 256 else np.quantile(values, np.linspace(0, 1, 255)))
        columns.append(edges.searchsorted(values))
    return np.column_stack(columns).astype(np.uint8)


def column_generation(keys: np.ndarray, y: np.ndarray, nu: float, tol: float) -> float:
    """Minimise the largest edge over row weights, adding the best stump as a cut each round."""
    import highspy

    rows, signs, solver = len(y), 2.0 * y - 1, highspy.Highs()
    solver.silent()
    everyone = np.arange(rows + 1, dtype=np.int32)
    solver.addVars(rows + 1, np.r_[np.zeros(rows), -1.0], np.r_[np.full(rows, 1 / (nu * rows)), 1.0])
    solver.changeColCost(rows, 1.0)
    solver.addRow(1.0, 1.0, rows, everyone[:-1], np.ones(rows))
    weights, lower, upper, columns = np.full(rows, 1 / rows), -1.0, 1.0, np.ascontiguousarray(keys.T)
    while True:
        signed = weights * signs
        edges = signed.sum() - 2 * np.cumsum([np.bincount(column, signed, 256) for column in columns], axis=1)
        feature, cut = np.unravel_index(np.abs(edges).argmax(), edges.shape)
        upper = min(upper, abs(edges[feature, cut]))
        if upper - lower <= tol:
            return lower
        payoffs = signs * np.where(columns[feature] > cut, 1, -1) * np.sign(edges[feature, cut])
        solver.addRow(-np.inf, 0.0, rows + 1, everyone, np.r_[payoffs, -1.0])
        solver.run()
        *weights, lower = solver.getSolution().col_value
        weights = np.array(weights)


def bench_highs(settings: Settings) -> None:
    """The soft margin over the same stumps, to a gap of 1e-4. HiGHS starts each solve from its last basis."""

    def rows() -> Iterator[list[Any]]:
        for name, nu in ("spambase", 0.15), ("adult", 0.35), ("magic", 0.35):
            split = read_split(settings.folder("classification") / f"{name}.parquet")
            keys, model = binned(split.X), MarginBoostClassifier(nu=nu, tol=1e-4, n_jobs=settings.threads)
            own = best_time(partial(model.fit, keys, split.y))[0]
            theirs, margin = best_time(partial(column_generation, keys, split.y, nu, 1e-4), 1)
            yield [name, nu, model.certificate_.lower, margin, own, theirs, theirs / own]

    show(["Set", "nu", "Margin", "HiGHS's", "Hedgerow, s", "HiGHS, s", "Faster by"], rows())


def bench_scale(settings: Settings) -> None:
    """Stumps on 28 columns at nu = 0.6, to a gap of 1e-3."""

    def rows() -> Iterator[list[Any]]:
        for count in 100_000, 1_000_000:
            model = MarginBoostClassifier(nu=0.6, n_jobs=settings.threads)
            seconds = best_time(partial(model.fit, *table(count)))[0]
            yield [count, seconds, len(model), model.certificate_.gap]

    show(["Rows", "Seconds", "Stumps", "Gap"], rows())


def _error(model: Any, split: Split) -> float:
    return 100 * (1 - model.score(split.X_test, split.y_test))


def _boosted(split: Split, depth: int, threads: int) -> Any:
    tree = DecisionTreeClassifier(max_depth=depth)
    return AdaBoostClassifier(tree, n_estimators=1000, n_jobs=threads).fit(split.X, split.y)


def _compare(header: list[str], rows: list[list[Any]]) -> None:
    means = np.mean([row[1:] for row in rows], axis=0).tolist()
    show(["Set", *header], [*rows, ["Mean", *means]])


def bench_default(settings: Settings) -> None:
    """The default fit beside 1,000 AdaBoost stumps, on the sets with two classes."""
    rows = []
    for name, split in splits(settings):
        if split.y.max() == 1:
            model = MarginBoostClassifier(n_jobs=settings.threads)
            seconds = best_time(partial(model.fit, split.X, split.y), 1)[0]
            peer = _boosted(split, 1, settings.threads)
            rows.append([name, _error(model, split), _error(peer, split), len(model), model.nu_, seconds])
    _compare(["Test error, %", "AdaBoost's", "Stumps", "nu", "Seconds"], rows)


def bench_prune(settings: Settings) -> None:
    """`prune` on 1,000 textbook rounds of depth 3."""
    rows = []
    for name, split in splits(settings):
        model = _boosted(split, 3, settings.threads)
        seconds, pruned = best_time(partial(prune, model, split.X, split.y), 1)
        rows.append([name, _error(model, split), _error(pruned, split), len(model), len(pruned), seconds])
    _compare(["Test error, %", "Pruned", "Trees", "Kept", "Seconds"], rows)
