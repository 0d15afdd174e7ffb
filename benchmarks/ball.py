"""The enclosing ball and SVDD, beside NumPy and scikit-learn."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize
from sklearn.ensemble import IsolationForest
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import SGDOneClassSVM
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

from benchmarks.harness import Settings, best_time, show
from hedgerow import SVDD, enclosing_ball
from hedgerow.core.types import Array

NU = 0.05


def numpy_ball(points: Array, tol: float = 1e-9, refill: int = 200) -> float:
    """Return the radius by a plain working-set method: one product a pass, and SciPy's NNLS on the set."""
    norms = np.einsum("ij,ij->i", points, points)
    center, support, lower = points[:1000].mean(axis=0), np.empty(0, int), 0.0
    while True:
        squares = norms - 2 * (points @ center)
        upper = np.sqrt(squares.max() + center @ center)
        if upper <= lower * (1 + tol):
            return float(upper)
        working = np.union1d(support, np.argpartition(squares, -refill)[-refill:])
        offsets = (points[working] - center) / upper
        lengths = (offsets**2).sum(axis=1)
        # The dual as least squares over weights ≥ 0; a heavy last row makes them add up to 1.
        gram = offsets @ offsets.T + 1e4 + 1e-10 * np.eye(len(working))
        factor = np.linalg.cholesky(gram)
        weights = optimize.nnls(factor.T, np.linalg.solve(factor, (lengths - lengths.max()) / 2 + 1e4))[0]
        weights /= weights.sum()
        shift, support = weights @ offsets, working[weights > 0]
        center, lower = center + upper * shift, upper * np.sqrt(weights @ lengths - shift @ shift)


def bench_enclosing(settings: Settings) -> None:
    def rows() -> Iterator[list[Any]]:
        rng = np.random.default_rng(0)
        for shape in [(1_000_000, 10), (1_000_000, 100), (10_000, 1000)]:
            for name, draw in [("Gaussian", rng.standard_normal), ("uniform", rng.random)]:
                points = draw(shape)
                ours, ball = best_time(partial(enclosing_ball, points, n_jobs=settings.threads), 20, 1)
                product, _ = best_time(partial(np.dot, points, ball.center), 20, 0.3)
                theirs, radius = best_time(partial(numpy_ball, points), 5, 0.6)
                assert abs(radius / ball.radius - 1) < 3e-9
                times = [1e3 * ours, 1e3 * product, ours / product, 1e3 * theirs, theirs / ours]
                yield [f"{shape[0]:,} x {shape[1]:,}, {name}", len(ball.support), *times]

    show(["Points", "Support", "Ours, ms", "X @ v, ms", "Products", "NumPy solver, ms", "Speed-up"], rows())


def bench_rbf(settings: Settings) -> None:
    """One objective for both. OneClassSVM has its shrinking on and off, and all the cache that it can use."""
    X, fresh = np.random.default_rng(0).normal(size=(2, 100_000, 10))

    def objective(support: Array, weights: Array) -> float:
        weights = weights / weights.sum()
        return float(1 - weights @ rbf_kernel(support, gamma=0.1) @ weights)

    model = SVDD(nu=NU, gamma=0.1, standardize=False, n_jobs=settings.threads)
    fit, score = best_time(lambda: model.fit(X), 5)[0], best_time(lambda: model.score_samples(fresh), 5)[0]
    rows = [["SVDD", fit, 1.0, score, 1.0, f"{objective(X[model.support_], model.dual_coef_):.10f}"]]
    their_score = None
    for shrinking, tol in [(True, 1e-3), (False, 1e-3), (False, 0.1)]:
        peer = OneClassSVM(nu=NU, gamma=0.1, cache_size=6000, shrinking=shrinking, tol=tol)
        their_fit = best_time(partial(peer.fit, X), 1)[0]
        their_score = their_score or best_time(partial(peer.score_samples, fresh), 1)[0]
        value = f"{objective(peer.support_vectors_, peer.dual_coef_[0]):.10f}"
        name = f"OneClassSVM, shrinking={shrinking}, tol={tol}"
        rows.append([name, their_fit, their_fit / fit, their_score, their_score / score, value])
    show(["Solver", "Fit, s", "Over ours", "Scoring, s", "Over ours", "Dual objective"], rows)


def clusters(rows: int, seed: int, spread: float = 1.0) -> Array:
    """Draw from five Gaussian clusters in 10 dimensions. Outliers come from the same, with more spread."""
    rng, centers = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(5, 10)) * 2
    points = rng.standard_normal((rows, 10))
    points *= spread
    points += centers[rng.integers(5, size=rows)]
    return points


def bench_large(settings: Settings) -> None:
    fresh = np.vstack([clusters(50_000, 1), clusters(5000, 2, spread=1.8)])
    novel = np.arange(len(fresh)) >= 50_000

    def row(name: str, model: Any, X: Array) -> list[Any]:
        seconds = best_time(partial(model.fit, X), 3, 2)[0]
        scores = model.decision_function(fresh)
        return [name, f"{len(X):,}", seconds, roc_auc_score(novel, -scores), np.mean(scores[~novel] < 0)]

    def rows() -> Iterator[list[Any]]:
        for count in (100_000, 1_000_000, 10_000_000):
            yield row("SVDD", SVDD(n_jobs=settings.threads), clusters(count, 0))
        X = clusters(1_000_000, 0)
        for landmarks in (100, 300):
            features = Nystroem(n_components=landmarks, random_state=0)
            peer = make_pipeline(StandardScaler(), features, SGDOneClassSVM(nu=NU, random_state=0))
            yield row(f"Nystroem({landmarks}) + SGDOneClassSVM", peer, X)
        yield row("IsolationForest", IsolationForest(random_state=0, n_jobs=settings.threads), X)

    show(["Model", "Rows", "Fit, s", "AUC", "False alarms"], rows())


def outlier_splits(settings: Settings, seed: int = 0) -> Iterator[tuple[str, Array, Array, Array]]:
    """Yield each set's name, half its inliers, all its other rows, and which of those are outliers."""
    for path in sorted(settings.folder("outliers").glob("*.parquet")):
        frame = pd.read_parquet(path)
        novel, X = frame.pop("target").to_numpy() == 1, frame.to_numpy(np.float64)
        inliers = np.random.default_rng(seed).permutation(np.flatnonzero(~novel))
        train = inliers[: len(inliers) // 2]
        yield path.stem, X[train], np.delete(X, train, axis=0), np.delete(novel, train)


def bench_outliers(settings: Settings) -> None:
    """AUC and false alarms at defaults. OneClassSVM gets standardised columns, and nu of 0.05 and 0.5."""
    models = {
        "SVDD": SVDD(n_jobs=settings.threads),
        "IsolationForest": IsolationForest(random_state=0),
        "OneClassSVM(nu=0.05)": make_pipeline(StandardScaler(), OneClassSVM(nu=NU)),
        "OneClassSVM": make_pipeline(StandardScaler(), OneClassSVM()),
    }

    def rows() -> Iterator[list[Any]]:
        table = []
        for name, train, test, novel in outlier_splits(settings):
            if len(test) > 40_000:  # So that OneClassSVM, at nu = 0.5, scores them within minutes.
                test, novel = test[::5], novel[::5]
            aucs, alarms = [], []
            for label, model in models.items():
                scores = model.fit(train[: 30_000 if label == "OneClassSVM" else None]).decision_function(
                    test
                )
                aucs.append(roc_auc_score(novel, -scores))
                alarms.append(np.mean(scores[~novel] < 0))
            table.append([*aucs, alarms[0], alarms[2]])
            error = np.sqrt(NU * (1 - NU) * (1 / len(train) + 1 / np.count_nonzero(~novel)))
            yield [name, *table[-1], error]
        yield ["mean", *np.mean(table, axis=0), ""]

    show(
        ["Set", *(f"AUC, {name}" for name in models), "Alarms, SVDD", "Alarms, OneClassSVM", "Error"], rows()
    )
